//! Our encoder against the models' own code, and on the folders that people have.

use std::{fs, path::Path};

use serde_json::{Value, json};
use teamlore_core::search::vectors::dot;
use teamlore_models::{Embedder, LocalEmbedder, Prefixes, Priority, Published, Reranker};

use crate::harness::cache_folder;

const SHORT: &str = "Warm the price cache before switching traffic.";
const POOLING: &str = "1_Pooling/config.json";

/// Those of the English and then the multilingual model, for [`SHORT`] and for a text past the window.
/// sentence-transformers 5.3 made them in float32, with `max_seq_length` 256.
fn reference_vectors() -> Vec<Vec<f32>> {
    serde_json::from_str(include_str!("reference_vectors.json")).unwrap()
}

async fn assert_matches(folder: &Path, wanted: &[Vec<f32>]) {
    let steps = (0..60)
        .map(|n| format!("Step {n} moves the orders of region {} to the new table.", n * 7 % 13));
    let texts = vec![SHORT.into(), Vec::from_iter(steps).join(" ")];
    let embedder = LocalEmbedder::load(folder, Prefixes::default()).unwrap();
    let vectors = embedder.embed(texts, Priority::Query).await.unwrap();
    let cosines =
        Vec::from_iter(vectors.iter().zip(wanted).map(|(ours, theirs)| dot(ours, theirs)));
    assert!(cosines.len() == 2 && cosines.iter().all(|&cosine| cosine > 0.995), "{cosines:?}");
}

#[tokio::test]
async fn each_family_of_model_agrees_with_its_reference() {
    for (model, wanted) in
        [Published::ENGLISH, Published::MULTILINGUAL].iter().zip(reference_vectors().chunks(2))
    {
        assert_matches(&model.fetch(&cache_folder()).await.unwrap(), wanted).await;
    }
    let texts = [SHORT, "Checkout times out after a release if the price cache is cold."];
    let reranker = Reranker::built_in(cache_folder());
    let logits = reranker
        .logits(
            "why does checkout time out after a release?".into(),
            texts.map(String::from).into(),
        )
        .await
        .unwrap();
    assert!((logits[0] + 11.40).abs() < 0.3 && (logits[1] - 7.14).abs() < 0.3, "{logits:?}");
}

#[tokio::test]
async fn a_folder_from_newer_libraries_loads_and_one_that_we_cannot_run_is_refused() {
    let published = Published::MULTILINGUAL.fetch(&cache_folder()).await.unwrap();
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path();
    fs::create_dir(folder.join("1_Pooling")).unwrap();
    for file in ["model.safetensors", "tokenizer.json"] {
        std::os::unix::fs::symlink(published.join(file), folder.join(file)).unwrap();
    }
    let write = |file: &str, value: Value| fs::write(folder.join(file), value.to_string()).unwrap();
    let mut config: Value =
        serde_json::from_slice(&fs::read(published.join("config.json")).unwrap()).unwrap();
    config["rope_parameters"] = json!({
    "full_attention": { "rope_theta": config["global_rope_theta"].take() },
    "sliding_attention": { "rope_theta": config["local_rope_theta"].take() },
    });
    config["global_attn_every_n_layers"].take();
    config["layer_types"] =
        json!(["full_attention", "sliding_attention", "sliding_attention"].repeat(4));
    config["hidden_act"] = "gelu".into();
    write("config.json", config);
    write(POOLING, json!({ "pooling_mode": "cls" }));
    assert_matches(folder, &reference_vectors()[2..]).await;

    let refusal = || LocalEmbedder::load(folder, Prefixes::default()).err().unwrap().to_string();
    write(POOLING, json!({ "pooling_mode_cls_token": false, "pooling_mode_max_tokens": true }));
    assert!(refusal().contains("max_tokens"));
    write("modules.json", json!([{ "type": "sentence_transformers.models.Dense" }]));
    assert!(refusal().contains("a Dense layer"));
}

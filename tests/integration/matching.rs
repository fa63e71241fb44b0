//! Strong and weak matches, with any model and in any language.

use std::{sync::Arc, time::Duration};

use axum::{Json, Router};
use serde_json::{Value, json};
use teamlore_models::{Endpoint, LocalEmbedder, Prefixes, Priority, Published, RemoteEmbedder};

use crate::harness::*;

const MIGRATIONS: &str = "Staging deploys fail until the migrations have run.";

async fn assert_tells_answers_from_noise(owner: &Caller) {
    let wanted = owner.remember(MIGRATIONS).await;
    let loose = owner.remember(PRICE_CACHE).await;
    let unrelated =
        owner.ok("remember", json!({ "content": "Invoices are numbered by calendar year." })).await;
    assert_eq!([&unrelated["similar"], &unrelated["candidates"]], [&json!([]); 2]);

    let reply = owner
        .tool("recall", json!({ "query": "why does the staging deploy fail?" }))
        .await
        .unwrap();
    assert_eq!(
        (ids(&reply["results"]), text(&reply["results"][0]["match"])),
        (vec![&*wanted], "strong")
    );
    assert!(reply["note"].is_null() && reply["results"][0]["author"].is_null(), "{reply}");

    let reply = owner
        .tool("recall", json!({ "query": "why is paying slow right after a release?" }))
        .await
        .unwrap();
    assert!(
        reply.to_string().starts_with(r#"{"note":"No strong match"#)
            && ids(&reply["results"]).contains(&&*loose),
        "{reply}"
    );
    assert_eq!(owner.recall("recipe for banana bread").await, [""; 0]);
}

#[tokio::test]
async fn an_agent_gets_strong_hits_or_is_told_that_there_is_none() {
    let (server, owner) = Server::start().await;
    assert_tells_answers_from_noise(&owner).await;
    server.write_usage().await;
    assert_eq!(
        owner.ok("health_report", json!({})).await["unanswered"].as_array().unwrap().len(),
        2
    );
}

#[tokio::test]
async fn a_model_whose_cosines_are_all_high_and_that_wants_prefixes_needs_no_tuning() {
    // The real model's vector beside a constant, which puts unrelated texts at over 0.9.
    let answer = async |Json(request): Json<Value>| {
        let bare = |input: &Value| {
            ["query: ", "passage: "]
                .iter()
                .find_map(|it| text(input).strip_prefix(it))
                .unwrap()
                .to_owned()
        };
        let texts = request["input"].as_array().unwrap().iter().map(bare).collect();
        let vectors = embedder().await.embed(texts, Priority::Query).await.unwrap();
        let item = |(index, vector): (usize, &Vec<f32>)| json!({ "index": index, "embedding": ([&vector[..], &[2.5]].concat()) });
        Json(json!({ "data": Vec::from_iter(vectors.iter().enumerate().map(item)) }))
    };
    let url = stand_in(|_| Router::new().fallback(answer)).await;
    let endpoint =
        Endpoint::new(url.parse().unwrap(), "narrow".into(), None, Duration::from_secs(60))
            .unwrap();
    let narrow = RemoteEmbedder::new(
        endpoint,
        Prefixes { query: "query: ".into(), passage: "passage: ".into() },
    );
    let (_server, owner) =
        Server::with(Setup { embedder: Some(Arc::new(narrow)), ..Setup::default() }).await;
    assert_tells_answers_from_noise(&owner).await;
}

#[tokio::test]
async fn the_english_model_leaves_other_scripts_to_keywords_and_the_multilingual_one_reads_them() {
    let texts = [
        "ステージングへのデプロイはマイグレーションの後に行います。",
        "請求書の番号は暦年ごとに振ります。",
        PRICE_CACHE,
    ];
    let items = texts.map(|content| json!({ "content": content }));

    let (_server, owner) = Server::start().await;
    let stored = owner.remember_all(items.clone()).await;
    assert_eq!(owner.recall("請求書の番号").await, stored[1..2]);
    assert_eq!(owner.recall("今日の昼ご飯は何を食べますか").await, [""; 0]);
    assert_eq!(owner.ok("list_links", json!({ "id": stored[1] })).await["items"], json!([]));

    let folder = Published::MULTILINGUAL.fetch(&cache_folder()).await.unwrap();
    let multilingual = LocalEmbedder::load(&folder, Prefixes::default()).unwrap();
    let (_server, owner) =
        Server::with(Setup { embedder: Some(Arc::new(multilingual)), ..Setup::default() }).await;
    let stored = owner.remember_all(items).await;
    for (query, wanted) in [
        ("как нумеруются счета?", 1),
        ("¿hay que calentar la caché de precios?", 2),
        ("deploy to staging", 0),
    ] {
        assert_eq!(owner.recall(query).await[0], stored[wanted], "{query}");
    }
}

#[tokio::test]
async fn a_memory_is_found_by_its_id_and_by_when_it_was_stored_or_what_date_it_names() {
    let (server, owner) = Server::start().await;
    let day = server.in_days(0)[..10].to_owned();
    let old = owner.remember(MIGRATIONS).await;
    server.pass_days(70);
    let new =
        owner.remember(format!("The outage of {day} came from an expired certificate.")).await;
    assert_eq!(owner.recall(&*old).await, [&*old]);
    assert_eq!(owner.recall("what changed recently?").await, [&*new]);
    assert_eq!(owner.recall(format!("what happened on {day}")).await, [new, old]);
}

#[tokio::test]
async fn neither_a_crowd_of_drafts_nor_a_long_document_hides_a_confirmed_memory() {
    let query = json!({ "query": "why do staging deploys fail?" });

    let (_server, owner) = Server::start().await;
    let confirmed = owner
        .confirmed("A deploy to staging fails if the schema has not been migrated first.")
        .await;
    owner
        .remember_all((0..300).map(|n| json!({ "content": format!("Staging deploys fail {n}") })))
        .await;
    assert!(owner.recall(query.clone()).await.contains(&confirmed));
    assert!(
        ids(&owner.tool("recall", query.clone()).await.unwrap()["results"]).contains(&&*confirmed)
    );

    // By keywords alone, since embedding so long a text would be slow.
    let (server, owner) = Server::start().await;
    server.set_embedder_down(true);
    let draft = owner
        .remember(format!("{MIGRATIONS} {}", "Ask the release manager about it. ".repeat(30)))
        .await;
    let page = format!("{}\n\n", "Staging deploys fail. ".repeat(40));
    owner.confirmed(json!({ "content": page.repeat(250), "kind": "document" })).await;
    assert!(owner.recall(query).await.contains(&draft));
}

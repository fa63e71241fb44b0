//! Scores texts against a query, with the built-in cross-encoder or a rerank endpoint.

use std::{
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use anyhow::{Result, ensure};
use serde::Deserialize;
use serde_json::json;
use teamlore_core::search::vectors::Script;
use tokio::{sync::OnceCell, task::spawn_blocking};

use crate::{
    Endpoint, Priority, Published, cross_encoder::CrossEncoder, endpoint::objects_to, threads,
};

/// The built-in model's logits stay within this.
const MAX_LOGIT: f32 = 11.0;

pub struct Reranker(Source);

enum Source {
    BuiltIn(Arc<BuiltIn>),
    Remote {
        endpoint: Box<Endpoint>,
        /// It takes `texts` in place of `documents`, as Text Embeddings Inference does.
        takes_texts: AtomicBool,
    },
}

struct BuiltIn {
    cache_dir: PathBuf,
    model: OnceCell<Arc<CrossEncoder>>,
}

impl BuiltIn {
    async fn model(self: Arc<Self>) -> Result<Arc<CrossEncoder>> {
        let load = || async {
            let folder = Published::RERANKER.fetch(&self.cache_dir).await?;
            spawn_blocking(move || CrossEncoder::load(&folder).map(Arc::new)).await?
        };
        self.model.get_or_try_init(load).await.cloned()
    }
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Reply {
    Cohere {
        results: Vec<Scored>,
    },
    /// Text Embeddings Inference's.
    Bare(Vec<Scored>),
}

#[derive(Deserialize)]
struct Scored {
    index: usize,
    #[serde(alias = "score")]
    relevance_score: f32,
}

impl Reranker {
    /// Uses the built-in cross-encoder, which is downloaded and loaded on first use.
    pub fn built_in(cache_dir: PathBuf) -> Self {
        Self(Source::BuiltIn(Arc::new(BuiltIn { cache_dir, model: OnceCell::new() })))
    }

    /// Uses an endpoint that takes Cohere's `/rerank` request, as Jina, vLLM and llama.cpp do.
    pub fn remote(endpoint: Endpoint) -> Self {
        Self(Source::Remote { endpoint: Box::new(endpoint), takes_texts: false.into() })
    }

    /// The built-in model reads English only. An endpoint's is trusted with any query.
    pub fn can_read(&self, query: &str) -> bool {
        match self.0 {
            Source::Remote { .. } => true,
            Source::BuiltIn(_) => Script::of(query).is_none() && !is_surely_not_english(query),
        }
    }

    /// A logit for each text, in order.
    pub async fn logits(&self, query: String, texts: Vec<String>) -> Result<Vec<f32>> {
        match &self.0 {
            Source::Remote { endpoint, takes_texts } => {
                ask(endpoint, takes_texts, &query, &texts).await
            }
            Source::BuiltIn(built_in) => {
                // Loading runs in its own task, so that a caller who stops waiting does not cancel
                // the download.
                let model = tokio::spawn(Arc::clone(built_in).model()).await??;
                let query: Arc<str> = query.into();
                threads::map(Priority::Query, texts, move |text| model.logit(&query, text)).await
            }
        }
    }
}

async fn ask(
    endpoint: &Endpoint,
    takes_texts: &AtomicBool,
    query: &str,
    texts: &[String],
) -> Result<Vec<f32>> {
    let send = |field: &str| {
        endpoint.post("rerank", json!({ "query": query, field: texts }), endpoint.timeout)
    };
    let field = if takes_texts.load(Ordering::Relaxed) { "texts" } else { "documents" };
    let mut reply = send(field).await;
    if reply.as_ref().is_err_and(|error| objects_to(error, &["`texts`"])) {
        reply = send("texts").await;
        takes_texts.store(reply.is_ok(), Ordering::Relaxed);
    }
    let (Reply::Cohere { mut results } | Reply::Bare(mut results)) = reply?;
    results.sort_by_key(|scored| scored.index);
    ensure!(
        results.iter().map(|scored| scored.index).eq(0..texts.len()),
        "it did not score each text once"
    );
    // Some servers give probabilities, and others logits.
    let are_probabilities =
        results.iter().all(|scored| (0.0..=1.0).contains(&scored.relevance_score));
    let logit = |score: f32| if are_probabilities { (score / (1.0 - score)).ln() } else { score };
    let logits = results.iter().map(|scored| logit(scored.relevance_score));
    Ok(logits.map(|logit| logit.clamp(-MAX_LOGIT, MAX_LOGIT)).collect())
}

/// A short query seldom shows which language it is in, but its likeliest one can be told from English.
fn is_surely_not_english(query: &str) -> bool {
    use whatlang::{Detector, Lang};
    let Some(likeliest) = whatlang::detect_lang(query) else { return false };
    if likeliest == Lang::Eng {
        return false;
    }
    let of_the_two = Detector::with_allowlist(vec![Lang::Eng, likeliest]).detect(query);
    of_the_two.is_some_and(|detected| detected.lang() != Lang::Eng && detected.is_reliable())
}

#[test]
fn only_a_query_that_is_surely_in_another_language_is_not_reranked() {
    assert!(is_surely_not_english(
        "¿Por qué falla el despliegue cuando la base de datos está llena?"
    ));
    for query in ["why does the deploy fail?", "pandas dataframe merge", "ECONNRESET", ""] {
        assert!(!is_surely_not_english(query), "{query}");
    }
}

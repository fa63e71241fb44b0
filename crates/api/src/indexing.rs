//! Turns text into passages and embeddings. A failing embedder never fails a request.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use teamlore_core::{
    Error, Result,
    memories::State,
    recall::{Embedding, Passage, embedding_input},
    text::{shorten, terms::Terms},
};
use teamlore_models::{Embedder, Piece, Priority};

use crate::App;

/// A longer text is embedded in the background, so that its writer is not kept waiting.
const EMBEDDED_AT_ONCE: usize = 32;
const PATIENCE: Duration = Duration::from_secs(20);
/// More than the embedder's window holds.
const QUERY_CHARS_EMBEDDED: usize = 4_000;

pub(crate) struct Indexer {
    embedder: Arc<dyn Embedder>,
    dimensions: Arc<OnceLock<usize>>,
}

impl App {
    pub(crate) fn indexer(&self) -> Indexer {
        Indexer { embedder: Arc::clone(&self.embedder), dimensions: Arc::clone(&self.dimensions) }
    }
}

impl Indexer {
    /// Passages with no embeddings yet.
    pub async fn split(&self, state: &State) -> Result<Vec<Passage>> {
        let embedder = Arc::clone(&self.embedder);
        let (title, content, labels) = (state.title.clone(), state.content.clone(), state.labels());
        let split = move || -> Vec<Passage> {
            let index = |Piece { heading, body }| Passage {
                terms: Terms::of(&format!("{heading}\n{body}\n{labels}")),
                heading,
                body,
                embedding: None,
            };
            embedder.split(title.as_deref(), &content).into_iter().map(index).collect()
        };
        tokio::task::spawn_blocking(split).await.map_err(Error::internal)
    }

    pub async fn passages(&self, state: &State, priority: Priority) -> Result<Vec<Passage>> {
        let mut passages = self.split(state).await?;
        let texts: Vec<String> = (passages.iter().take(EMBEDDED_AT_ONCE))
            .map(|passage| embedding_input(&passage.heading, &passage.body))
            .collect();
        let priority = if texts.len() > 1 { Priority::Bulk } else { priority };
        let embeddings = self.embed(texts, priority).await.unwrap_or_default();
        for (passage, embedding) in passages.iter_mut().zip(embeddings) {
            passage.embedding = Some(embedding);
        }
        Ok(passages)
    }

    pub async fn query(&self, query: &str) -> Option<Embedding> {
        self.embed(vec![shorten(query, QUERY_CHARS_EMBEDDED)], Priority::Query).await?.pop()
    }

    /// What its vectors are stored under, once it has made one. Two sizes of one model do not compare either.
    pub fn model(&self) -> Option<Arc<str>> {
        Some(format!("{}:{}", self.embedder.model(), self.dimensions.get()?).into())
    }

    /// One embedding for each text, or `None` if the embedder is down.
    pub async fn embed(&self, texts: Vec<String>, priority: Priority) -> Option<Vec<Embedding>> {
        let wanted = texts.len();
        let is_usual =
            |vector: &Vec<f32>| vector.len() == *self.dimensions.get_or_init(|| vector.len());
        let failure = match tokio::time::timeout(PATIENCE, self.embedder.embed(texts, priority))
            .await
        {
            Ok(Ok(vectors)) if vectors.len() == wanted && vectors.iter().all(is_usual) => {
                return vectors
                    .into_iter()
                    .map(|vector| Some(Embedding { model: self.model()?, vector }))
                    .collect();
            }
            Ok(Ok(vectors)) => {
                format!("{} vectors for {wanted} texts, or vectors of another size", vectors.len())
            }
            Ok(Err(error)) => format!("{error:#}"),
            Err(elapsed) => elapsed.to_string(),
        };
        tracing::warn!("The embedder failed: {failure}");
        None
    }
}

//! Turns text into passages and embeddings. A failing embedder never fails a request.

use std::{
    sync::{Arc, OnceLock},
    time::Duration,
};

use chrono::Utc;
use moka::sync::Cache;
use teamlore_core::{
    Error, Result,
    id::OrgId,
    memories::State,
    recall::{Embedding, Passage, embedding_input},
    text::{shorten, terms::Terms},
};
use teamlore_models::{Embedder, Piece, Priority};
use teamlore_store::{Store, Unembedded, Viewer};

use crate::{App, Models};

/// A longer text is embedded in the background, so that its writer is not kept waiting.
const EMBEDDED_AT_ONCE: usize = 32;
const PATIENCE: Duration = Duration::from_secs(20);
/// More than the embedder's window holds.
const QUERY_CHARS_EMBEDDED: usize = 4_000;

/// An embedder, and the size of its first vector.
struct Loaded(Arc<dyn Embedder>, OnceLock<usize>);

pub(crate) struct Embedders {
    current: Loaded,
    previous: Option<Loaded>,
    /// Orgs that no longer need the previous one.
    moved_on: Cache<OrgId, ()>,
}

impl Embedders {
    pub fn of(models: &Models) -> Self {
        let loaded = |it: &Arc<dyn Embedder>| Loaded(Arc::clone(it), OnceLock::new());
        let moved_on =
            Cache::builder().max_capacity(100_000).time_to_live(Duration::from_secs(60)).build();
        Self {
            current: loaded(&models.embedder),
            previous: models.previous_embedder.as_ref().map(loaded),
            moved_on,
        }
    }
}

pub(crate) struct Indexer {
    embedders: Arc<Embedders>,
    store: Store,
    /// With none, it always uses the current embedder.
    org: Option<OrgId>,
}

impl App {
    /// Embeds with the model that made the org's vectors, if that is still loaded.
    pub(crate) fn indexer(&self, org: impl Into<Option<OrgId>>) -> Indexer {
        Indexer {
            embedders: Arc::clone(&self.embedders),
            store: self.store.clone(),
            org: org.into(),
        }
    }
}

impl Indexer {
    /// Passages with no embeddings yet.
    pub async fn split(&self, state: &State) -> Result<Vec<Passage>> {
        let embedder = Arc::clone(&self.embedders.current.0);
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

    async fn serving(&self) -> &Loaded {
        let Embedders { current, previous, moved_on } = &*self.embedders;
        let Some((previous, org)) =
            previous.as_ref().zip(self.org).filter(|(_, org)| !moved_on.contains_key(org))
        else {
            return current;
        };
        let in_use =
            async { self.store.begin(Viewer::Server(org), Utc::now()).await?.model_in_use().await };
        match in_use.await {
            Ok(Some(model))
                if model.rsplit_once(':').is_some_and(|(name, _)| *name == *previous.0.model()) =>
            {
                return previous;
            }
            Ok(_) => moved_on.insert(org, ()),
            Err(_) => {}
        }
        current
    }

    pub async fn model_name(&self) -> Arc<str> {
        self.serving().await.0.model()
    }

    pub async fn embed_passages(&self, passages: &[Unembedded]) -> Option<Vec<(i64, Embedding)>> {
        let texts = passages.iter().map(|it| embedding_input(&it.heading, &it.body)).collect();
        Some(
            passages.iter().map(|it| it.id).zip(self.embed(texts, Priority::Bulk).await?).collect(),
        )
    }

    /// One embedding for each text, or `None` if the embedder is down.
    pub async fn embed(&self, texts: Vec<String>, priority: Priority) -> Option<Vec<Embedding>> {
        if texts.is_empty() {
            return Some(Vec::new());
        }
        let Loaded(embedder, dimensions) = self.serving().await;
        let wanted = texts.len();
        let is_usual = |vector: &Vec<f32>| vector.len() == *dimensions.get_or_init(|| vector.len());
        let failure = match tokio::time::timeout(PATIENCE, embedder.embed(texts, priority)).await {
            Ok(Ok(vectors)) if vectors.len() == wanted && vectors.iter().all(is_usual) => {
                // Two sizes of one model do not compare either.
                let model: Arc<str> = format!("{}:{}", embedder.model(), vectors[0].len()).into();
                return Some(
                    vectors
                        .into_iter()
                        .map(|vector| Embedding { model: Arc::clone(&model), vector })
                        .collect(),
                );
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

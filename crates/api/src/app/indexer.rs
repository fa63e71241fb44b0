//! Turns text into passages and embeddings. A failing embedder never fails a request.

use std::{sync::Arc, time::Duration};

use chrono::Utc;
use moka::sync::Cache;
use teamlore_core::{
    Error, Result,
    id::OrgId,
    memories::State,
    search::recall::{Embedding, Passage, embedding_input},
    text::{shorten, terms::Terms},
};
use teamlore_models::{Piece, Priority};
use teamlore_store::{Store, Unembedded, Viewer};

use crate::{App, Models, app::embedder::GuardedEmbedder};

/// How many passages are embedded during a write. The rest are embedded in the background, so that
/// the writer is not kept waiting.
const EMBEDDED_AT_ONCE: usize = 32;
/// More than the embedder's window holds.
const QUERY_CHARS_EMBEDDED: usize = 4_000;

/// What became of passages that were sent to the embedder.
#[derive(Default)]
pub(crate) struct Embedded {
    pub embeddings: Vec<(i64, Embedding)>,
    pub refused: Vec<i64>,
}

impl Embedded {
    pub fn count(&self) -> usize {
        self.embeddings.len() + self.refused.len()
    }
}

/// The terms that keyword search finds a passage by. `labels` are its memory's.
pub(crate) fn passage_terms(heading: &str, body: &str, labels: &str) -> Terms {
    Terms::of(&format!("{heading}\n{body}\n{labels}"))
}

pub(crate) struct Embedders {
    pub current: Arc<GuardedEmbedder>,
    previous: Option<Arc<GuardedEmbedder>>,
    /// Orgs that no longer need the previous embedder.
    reembedded_orgs: Cache<OrgId, ()>,
}

impl Embedders {
    pub fn of(models: &Models) -> Self {
        let reembedded_orgs =
            Cache::builder().max_capacity(100_000).time_to_live(Duration::from_secs(60)).build();
        Self {
            current: GuardedEmbedder::new(&models.embedder),
            previous: models.previous_embedder.as_ref().map(GuardedEmbedder::new),
            reembedded_orgs,
        }
    }
}

pub(crate) struct Indexer {
    embedders: Arc<Embedders>,
    store: Store,
    /// With `None`, the indexer always uses the current embedder.
    org: Option<OrgId>,
}

impl App {
    /// Returns an indexer that embeds with the model that made the org's vectors, if that is still
    /// loaded.
    pub(crate) fn indexer(&self, org: impl Into<Option<OrgId>>) -> Indexer {
        Indexer {
            embedders: Arc::clone(&self.embedders),
            store: self.store.clone(),
            org: org.into(),
        }
    }
}

impl Indexer {
    /// Splits a memory's text into passages, which have no embeddings yet.
    pub async fn split(&self, state: &State) -> Result<Vec<Passage>> {
        let embedder = Arc::clone(&self.embedders.current.model);
        let title = state.title.clone();
        let content = state.content.clone();
        let labels = state.labels();
        let split = move || -> Vec<Passage> {
            let index = |Piece { heading, body }| Passage {
                terms: passage_terms(&heading, &body, &labels),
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

    /// The embedder that made the org's vectors.
    pub async fn serving(&self) -> &Arc<GuardedEmbedder> {
        let Embedders { current, previous, reembedded_orgs } = &*self.embedders;
        let Some((previous, org)) =
            previous.as_ref().zip(self.org).filter(|(_, org)| !reembedded_orgs.contains_key(org))
        else {
            return current;
        };
        let in_use =
            async { self.store.begin(Viewer::Server(org), Utc::now()).await?.model_in_use().await };
        match in_use.await {
            Ok(Some(model))
                if model
                    .rsplit_once(':')
                    .is_some_and(|(name, _)| *name == *previous.model.model()) =>
            {
                return previous;
            }
            Ok(_) => reembedded_orgs.insert(org, ()),
            Err(_) => {}
        }
        current
    }

    /// Returns the configured embedder, which each org moves to in the background.
    pub fn current(&self) -> &Arc<GuardedEmbedder> {
        &self.embedders.current
    }

    /// Returns `None` if the embedder is down.
    pub async fn embed_passages(&self, passages: &[Unembedded]) -> Option<Embedded> {
        let texts = passages.iter().map(|it| embedding_input(&it.heading, &it.body)).collect();
        let mut embedded = Embedded::default();
        for (passage, embedding) in
            passages.iter().zip(self.serving().await.embed_each(texts).await?)
        {
            match embedding {
                Some(embedding) => embedded.embeddings.push((passage.id, embedding)),
                None => embedded.refused.push(passage.id),
            }
        }
        Some(embedded)
    }

    async fn embed(&self, texts: Vec<String>, priority: Priority) -> Option<Vec<Embedding>> {
        self.serving().await.embed(texts, priority).await
    }
}

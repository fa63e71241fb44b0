//! Turns text into passages and embeddings. A failing embedder never fails a request.

use std::{collections::HashMap, sync::Arc, time::Duration};

use chrono::Utc;
use moka::sync::Cache;
use teamlore_core::{
    Error, Result,
    id::{MemoryId, OrgId},
    memories::State,
    search::{
        recall::{Embedding, Passage, embedding_input},
        vectors::Scale,
    },
    text::{shorten, terms::Terms},
};
use teamlore_models::{Piece, Priority};
use teamlore_store::{OrgShares, OrgTx, Store, Unembedded, Viewer};

use crate::{
    App, Models,
    app::embedder::{GuardedEmbedder, Role},
};

/// How many passages are embedded during a write. The rest are embedded in the background, so that
/// the writer is not kept waiting.
const EMBEDDED_AT_ONCE: usize = 32;
/// A text of more passages than this is bulk work, whoever waits for it.
const SHORT_PASSAGES: usize = 4;
/// More than the embedder's window holds.
const QUERY_CHARS_EMBEDDED: usize = 4_000;

/// What became of passages that were sent to the embedder.
#[derive(Default)]
pub(crate) struct Embedded {
    /// Each with its passage's id.
    pub embeddings: Vec<(i64, Embedding)>,
    pub refused: Vec<i64>,
}

impl Embedded {
    pub fn count(&self) -> usize {
        self.embeddings.len() + self.refused.len()
    }
}

/// The terms that keyword search finds a commit by. The names in a sweeping change say nothing about it.
pub(crate) fn commit_terms(heading: &str, message: &str, paths: &[String]) -> Terms {
    const FEW_PATHS: usize = 5;
    let names = if paths.len() <= FEW_PATHS { paths.join("\n") } else { String::new() };
    Terms::of_passage(heading, message, &names)
}

pub(crate) struct Embedders {
    pub current: Arc<GuardedEmbedder>,
    previous: Vec<Arc<GuardedEmbedder>>,
    /// Orgs that no longer need the previous embedder.
    reembedded_orgs: Cache<OrgId, ()>,
    /// How many calls one org may have under way, so that another's waits behind only a few.
    query_shares: OrgShares,
    bulk_shares: OrgShares,
}

impl Embedders {
    pub fn of(models: &Models) -> Self {
        let reembedded_orgs =
            Cache::builder().max_capacity(100_000).time_to_live(Duration::from_secs(60)).build();
        Self {
            current: GuardedEmbedder::new(&models.embedder),
            previous: models.previous_embedders.iter().map(GuardedEmbedder::new).collect(),
            reembedded_orgs,
            query_shares: OrgShares::new(models.embedder.concurrency()),
            bulk_shares: OrgShares::new(2 * models.embedder.concurrency()),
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
        let when = state.when.join("\n");
        let split = move || {
            let mut passages = Vec::new();
            for Piece { mut heading, body } in embedder.split(title.as_deref(), &content) {
                let is_first = passages.is_empty();
                // The `when` lines stand above the first passage, so both searches find it by them
                // and no reply shows them.
                if is_first && !when.is_empty() {
                    heading = format!("{when}\n{heading}").trim().into();
                }
                let terms = Terms::of_passage(&heading, &body, if is_first { &labels } else { "" });
                passages.push(Passage { terms, heading, body, embedding: None });
            }
            passages
        };
        tokio::task::spawn_blocking(split).await.map_err(Error::internal)
    }

    pub async fn passages(&self, state: &State, priority: Priority) -> Result<Vec<Passage>> {
        let mut passages = self.split(state).await?;
        let texts: Vec<String> = passages
            .iter()
            .take(EMBEDDED_AT_ONCE)
            .map(|passage| embedding_input(&passage.heading, &passage.body))
            .collect();
        let priority = if texts.len() > SHORT_PASSAGES { Priority::Bulk } else { priority };
        let embeddings = self.embed(texts, Role::Passage, priority).await.unwrap_or_default();
        for (passage, embedding) in passages.iter_mut().zip(embeddings) {
            passage.embedding = Some(embedding);
        }
        Ok(passages)
    }

    /// Returns `None` if the embedder is down, or cannot read the query's script.
    pub async fn query(&self, query: &str) -> Option<Embedding> {
        self.one(query, Role::Query).await.filter(|embedding| embedding.scale != Scale::UNREADABLE)
    }

    pub async fn one(&self, text: &str, role: Role) -> Option<Embedding> {
        self.embed(vec![shorten(text, QUERY_CHARS_EMBEDDED)], role, Priority::Query).await?.pop()
    }

    /// Measures the org's model, so that stored vectors can be put on its scale. Call it before a
    /// transaction begins, since it may wait for the embedder. Returns false if that is down.
    pub async fn calibrate(&self) -> bool {
        self.serving().await.calibrate().await
    }

    /// Returns what stands for each of these memories in comparisons, if it has been embedded.
    pub async fn stored(
        &self,
        tx: &mut OrgTx,
        ids: &[&MemoryId],
    ) -> Result<HashMap<MemoryId, Embedding>> {
        let Embedders { current, previous, .. } = &*self.embedders;
        let scale = |model: &str, text: &str| {
            let maker = [current].into_iter().chain(previous).find(|embedder| embedder.made(model));
            maker.and_then(|maker| maker.scale(Role::Passage, text)).unwrap_or_default()
        };
        tx.passages().embeddings_of(ids, scale).await
    }

    /// The embedder that made the org's vectors.
    pub async fn serving(&self) -> &Arc<GuardedEmbedder> {
        let Embedders { current, previous, reembedded_orgs, .. } = &*self.embedders;
        let Some(org) = self.org else { return current };
        if previous.is_empty() || reembedded_orgs.contains_key(&org) {
            return current;
        }
        let in_use = async {
            let mut tx = self.store.begin(Viewer::Server(org), Utc::now()).await?;
            tx.reembedding().model_in_use().await
        };
        let Ok(in_use) = in_use.await else { return current };
        let maker = previous
            .iter()
            .find(|embedder| in_use.as_ref().is_some_and(|model| embedder.made(model)));
        if maker.is_none() {
            reembedded_orgs.insert(org, ());
        }
        maker.unwrap_or(current)
    }

    /// Returns the configured embedder, which each org moves to in the background.
    pub fn current(&self) -> &Arc<GuardedEmbedder> {
        &self.embedders.current
    }

    /// Returns `None` if the embedder is down.
    pub async fn embed_passages(&self, passages: &[Unembedded]) -> Option<Embedded> {
        let texts = passages.iter().map(|it| embedding_input(&it.heading, &it.body)).collect();
        let mut embedded = Embedded::default();
        let _share = self.share(Priority::Bulk).await;
        let embeddings = self.serving().await.embed_each(texts).await?;
        for (passage, embedding) in passages.iter().zip(embeddings) {
            match embedding {
                Some(embedding) => embedded.embeddings.push((passage.id, embedding)),
                None => embedded.refused.push(passage.id),
            }
        }
        Some(embedded)
    }

    async fn embed(
        &self,
        texts: Vec<String>,
        role: Role,
        priority: Priority,
    ) -> Option<Vec<Embedding>> {
        let _share = self.share(priority).await;
        self.serving().await.embed(texts, role, priority).await
    }

    /// Waits until the org may make another call to the embedder. With no org, there is no limit.
    async fn share(&self, priority: Priority) -> Option<tokio::sync::OwnedSemaphorePermit> {
        let Embedders { query_shares, bulk_shares, .. } = &*self.embedders;
        let shares = if priority == Priority::Query { query_shares } else { bulk_shares };
        Some(shares.acquire(self.org?).await)
    }
}

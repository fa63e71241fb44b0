//! Passages that wait for an embedding, and memories that wait for their links.

use std::{sync::Arc, time::Duration};

use chrono::TimeDelta;
use moka::sync::Cache;
use teamlore_core::{
    Result,
    id::{MemoryId, OrgId},
};
use teamlore_store::WriteTx;
use tokio::time::timeout;

use crate::{App, links};

pub(crate) const RETRY: TimeDelta = TimeDelta::seconds(10);
/// How long other orgs' jobs wait for one org's turn.
const PATIENCE: Duration = Duration::from_secs(1);
const AFTER_AN_IMPORT: TimeDelta = TimeDelta::seconds(2);
const LINKED_A_TURN: usize = 8;
/// Small enough that orgs take turns.
pub(crate) const PASSAGES_A_TURN: i64 = 32;

/// An org's linking waits for its own imports, to leave them the processor.
pub(crate) struct Imports(Cache<OrgId, Arc<()>>);

impl Default for Imports {
    fn default() -> Self {
        Self(Cache::new(10_000))
    }
}

impl Imports {
    /// It counts as running while the result is held.
    pub fn start(&self, org: OrgId) -> Arc<()> {
        self.0.get_with(org, Arc::default)
    }

    fn is_running(&self, org: OrgId) -> bool {
        // The cache holds one, and this another.
        self.0.get(&org).is_some_and(|it| Arc::strong_count(&it) > 2)
    }
}

/// Embeds some waiting passages, then links some waiting memories: of one memory, or of any.
/// Returns how soon to go on, if at all.
pub(crate) async fn work(
    app: &App,
    org: OrgId,
    memory: Option<&MemoryId>,
) -> Result<Option<TimeDelta>> {
    let Some(embedded) = embed_waiting(app, org, memory).await? else { return Ok(Some(RETRY)) };
    if memory.is_none() && app.imports.is_running(org) {
        return Ok(Some(if embedded > 0 { TimeDelta::zero() } else { AFTER_AN_IMPORT }));
    }
    let mut linked = 0;
    while linked < LINKED_A_TURN {
        // In the org's turn, or an edit in between would get the links of the text it replaced.
        let patience = if memory.is_some() { Duration::MAX } else { PATIENCE };
        let Ok(turn) = timeout(patience, app.begin_write(org)).await else {
            return Ok(Some(AFTER_AN_IMPORT));
        };
        if !link_next(turn?, memory).await? {
            break;
        }
        linked += 1;
    }
    if linked == LINKED_A_TURN || embedded > 0 {
        return Ok(Some(TimeDelta::zero()));
    }
    let retries = memory.is_none() && app.begin(org).await?.has_refused_passages().await?;
    Ok(retries.then(|| TimeDelta::days(1)))
}

/// How many passages it embedded, or `None` if the embedder is down.
pub(crate) async fn embed_waiting(
    app: &App,
    org: OrgId,
    memory: Option<&MemoryId>,
) -> Result<Option<usize>> {
    let waiting = app.begin(org).await?.unembedded(memory, PASSAGES_A_TURN).await?;
    let Some(embedded) = app.indexer(org).embed_passages(&waiting).await else { return Ok(None) };
    if embedded.count() > 0 {
        let mut tx = app.begin(org).await?;
        tx.set_embeddings(&embedded.embeddings).await?;
        tx.mark_refused(&embedded.refused).await?;
        tx.commit().await?;
    }
    Ok(Some(embedded.count()))
}

async fn link_next(mut tx: WriteTx, memory: Option<&MemoryId>) -> Result<bool> {
    let Some(id) = tx.next_to_link(memory).await? else { return Ok(false) };
    let (memory, policy) = (tx.memory(&id).await?, tx.policy().await?);
    if let Some(embedding) = tx.embedding_of(&id).await?.filter(|_| memory.state.is_live()) {
        links::relate(&mut tx, &memory, &embedding, &policy).await?;
    }
    tx.commit().await?;
    Ok(true)
}

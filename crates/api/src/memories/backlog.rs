//! Passages that wait for an embedding, and memories that wait for their links.

use std::time::Duration;

use chrono::TimeDelta;
use teamlore_core::{
    Result,
    id::{MemoryId, OrgId},
};
use teamlore_store::WriteTx;
use tokio::time::timeout;

use crate::{App, app::indexer::Indexer, memories::neighbours};

pub(crate) const RETRY: TimeDelta = TimeDelta::seconds(10);
/// How long a background job waits for an org's write lock, since other orgs' jobs wait behind it.
const TIMEOUT: Duration = Duration::from_secs(1);
const WAIT_FOR_IMPORT: TimeDelta = TimeDelta::seconds(2);
const MEMORIES_PER_STEP: usize = 8;
/// Kept small, so that one org's backlog does not hold up the others.
pub(crate) const PASSAGES_PER_STEP: i64 = 32;

/// Embeds some waiting passages, then links some waiting memories, for `memory` alone if given.
/// Returns how soon to run again, or `None` if no work is left.
pub(crate) async fn work(
    app: &App,
    org: OrgId,
    memory: Option<&MemoryId>,
) -> Result<Option<TimeDelta>> {
    let Some(embedded) = embed_waiting(app, org, memory).await? else { return Ok(Some(RETRY)) };
    if memory.is_none() && app.imports.is_running(org) {
        return Ok(Some(if embedded > 0 { TimeDelta::zero() } else { WAIT_FOR_IMPORT }));
    }
    let indexer = app.indexer(org);
    if !indexer.calibrate().await {
        return Ok(Some(RETRY));
    }
    let mut linked = 0;
    while linked < MEMORIES_PER_STEP {
        // Hold the write lock, or a concurrent edit would get the links of the text it replaced.
        let max_wait = if memory.is_some() { Duration::MAX } else { TIMEOUT };
        let Ok(write_tx) = timeout(max_wait, app.begin_write(org)).await else {
            return Ok(Some(WAIT_FOR_IMPORT));
        };
        if !link_next(write_tx?, &indexer, memory).await? {
            break;
        }
        linked += 1;
    }
    if linked == MEMORIES_PER_STEP || embedded > 0 {
        return Ok(Some(TimeDelta::zero()));
    }
    let retries = memory.is_none() && app.begin(org).await?.has_refused_passages().await?;
    Ok(retries.then(|| TimeDelta::days(1)))
}

/// Embeds one batch of waiting passages. Returns how many it handled, or `None` if the embedder is
/// down.
pub(crate) async fn embed_waiting(
    app: &App,
    org: OrgId,
    memory: Option<&MemoryId>,
) -> Result<Option<usize>> {
    let waiting = app.begin(org).await?.unembedded(memory, PASSAGES_PER_STEP).await?;
    let Some(embedded) = app.indexer(org).embed_passages(&waiting).await else { return Ok(None) };
    if embedded.count() > 0 {
        let mut tx = app.begin(org).await?;
        tx.set_embeddings(&embedded.embeddings).await?;
        tx.mark_refused(&embedded.refused).await?;
        tx.commit().await?;
    }
    Ok(Some(embedded.count()))
}

async fn link_next(mut tx: WriteTx, indexer: &Indexer, memory: Option<&MemoryId>) -> Result<bool> {
    let Some(id) = tx.take_next_to_link(memory).await? else { return Ok(false) };
    let memory = tx.memory(&id).await?;
    let policy = tx.policy().await?;
    if let Some(embedding) =
        indexer.stored(&mut tx, &[&id]).await?.remove(&id).filter(|_| memory.state.is_live())
    {
        neighbours::relate(&mut tx, &memory, &embedding, &policy).await?;
    }
    tx.commit().await?;
    Ok(true)
}

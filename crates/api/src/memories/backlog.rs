//! Passages that wait for an embedding, and memories that wait for their links.

use chrono::TimeDelta;
use teamlore_core::{
    Result,
    id::{MemoryId, OrgId},
    limits,
};

use crate::{App, memories::neighbours};

pub(crate) const RETRY: TimeDelta = TimeDelta::seconds(10);
const WAIT_FOR_IMPORT: TimeDelta = TimeDelta::seconds(2);
const RETRY_REFUSED: TimeDelta = TimeDelta::days(1);
/// Kept small, since memories are linked under the write lock, which a reviewer may be waiting for.
const LINKED_TOGETHER: usize = 8;
const GROUPS_PER_STEP: usize = 4;
/// Kept small, so that one org's backlog does not hold up the others.
pub(crate) const PASSAGES_PER_STEP: i64 = 32;

/// Embeds some waiting passages, then links some waiting memories. Returns how soon to run again, or
/// `None` if no work is left.
pub(crate) async fn step(app: &App, org: OrgId) -> Result<Option<TimeDelta>> {
    let Some(embedded) = embed_waiting(app, org, None).await? else { return Ok(Some(RETRY)) };
    if app.imports.is_running(org) {
        return Ok(Some(if embedded > 0 { TimeDelta::zero() } else { WAIT_FOR_IMPORT }));
    }
    if !app.indexer(org).calibrate().await {
        return Ok(Some(RETRY));
    }
    let mut groups = 0;
    while groups < GROUPS_PER_STEP && link_next(app, org, None).await? {
        groups += 1;
    }
    if groups == GROUPS_PER_STEP || embedded > 0 {
        return Ok(Some(TimeDelta::zero()));
    }
    let has_refused_passages = app.begin(org).await?.passages().has_refused().await?;
    Ok(has_refused_passages.then_some(RETRY_REFUSED))
}

/// Does the same at once for these memories, so that a reply can name their conflicts. The rest of a long
/// document is left to the background, and so is everything if the embedder is down.
pub(crate) async fn catch_up(app: &App, org: OrgId, memories: &[MemoryId]) -> Result<()> {
    for group in memories.chunks(LINKED_TOGETHER) {
        if embed_waiting(app, org, Some(group)).await?.is_none()
            || !app.indexer(org).calibrate().await
        {
            break;
        }
        link_next(app, org, Some(group)).await?;
    }
    Ok(())
}

/// Embeds one batch of waiting passages. Returns how many it handled, or `None` if the embedder is
/// down.
pub(crate) async fn embed_waiting(
    app: &App,
    org: OrgId,
    among: Option<&[MemoryId]>,
) -> Result<Option<usize>> {
    let waiting = app.begin(org).await?.passages().unembedded(among, PASSAGES_PER_STEP).await?;
    let Some(embedded) = app.indexer(org).embed_passages(&waiting).await else { return Ok(None) };
    if embedded.count() > 0 {
        let mut tx = app.begin(org).await?;
        tx.passages().set_embeddings(&embedded.embeddings).await?;
        tx.passages().mark_refused(&embedded.refused).await?;
        tx.commit().await?;
    }
    Ok(Some(embedded.count()))
}

/// Returns whether any memory was waiting.
async fn link_next(app: &App, org: OrgId, among: Option<&[MemoryId]>) -> Result<bool> {
    // Hold the write lock, or a concurrent edit would get the links of the text it replaced.
    let mut tx = app.begin_write(org).await?;
    let taken = tx.links().take_next_to_link(among, LINKED_TOGETHER).await?;
    if taken.is_empty() {
        return Ok(false);
    }
    let ids = Vec::from_iter(&taken);
    let policy = tx.this_org().policy().await?;
    let memories = tx.memories().by_id(&ids, limits::DOCUMENT_CHARS).await?;
    let embeddings = app.indexer(org).stored(&mut tx, &ids).await?;
    for id in ids {
        if let Some(memory) = memories.get(id)
            && let Some(embedding) = embeddings.get(id)
            && memory.state.is_live()
        {
            neighbours::relate(&mut tx, memory, embedding, &policy).await?;
        }
    }
    tx.commit().await?;
    Ok(true)
}

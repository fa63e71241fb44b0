//! Rebuilds an org's keyword index, a few passages at a time, while searches go on.

use chrono::TimeDelta;
use teamlore_core::{Result, id::OrgId, text::terms::Terms};
use teamlore_store::Source;

use crate::{App, app::indexer::commit_terms};

const PASSAGES_PER_STEP: i64 = 100;

/// Returns how soon to go on, or `None` when every passage is up to date.
pub(crate) async fn step(app: &App, org: OrgId) -> Result<Option<TimeDelta>> {
    // Most runs find nothing, and need not wait for the write lock.
    if app.begin(org).await?.reindexing().outdated(1).await?.is_empty() {
        return Ok(None);
    }
    let mut tx = app.begin_write(org).await?;
    let mut of_memories = Vec::new();
    let mut of_commits = Vec::new();
    for passage in tx.reindexing().outdated(PASSAGES_PER_STEP).await? {
        let Some(memory_id) = &passage.memory_id else {
            let paths = passage.paths.unwrap_or_default();
            of_commits.push((passage.id, commit_terms(&passage.heading, &passage.body, &paths)));
            continue;
        };
        let labels = match passage.version {
            Some(version) => tx.history().version(memory_id, version).await?.state.labels(),
            None => String::new(),
        };
        of_memories.push((passage.id, Terms::of_passage(&passage.heading, &passage.body, &labels)));
    }
    tx.passages().replace_terms(&of_memories, Source::Memory).await?;
    tx.passages().replace_terms(&of_commits, Source::Commit).await?;
    tx.commit().await?;
    Ok(Some(TimeDelta::zero()))
}

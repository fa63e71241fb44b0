//! Rebuilds an org's keyword index, a few passages at a time, while searches go on.

use std::collections::HashMap;

use chrono::TimeDelta;
use teamlore_core::{Result, id::OrgId, text::terms::Terms};

use crate::{
    App,
    app::indexer::{commit_terms, passage_terms},
};

const PASSAGES_PER_STEP: i64 = 500;

/// Returns how soon to go on, or `None` when every passage is up to date.
pub(crate) async fn step(app: &App, org: OrgId) -> Result<Option<TimeDelta>> {
    // Most runs find nothing, and need not wait for the write lock.
    if app.begin(org).await?.passages_to_reindex(1).await?.is_empty() {
        return Ok(None);
    }
    let mut tx = app.begin_write(org).await?;
    let mut labels = HashMap::new();
    let mut terms = Vec::<(i64, Terms)>::new();
    let mut of_commits = Vec::new();
    for passage in tx.passages_to_reindex(PASSAGES_PER_STEP).await? {
        let Some(text) = passage.memory_id.zip(passage.version) else {
            of_commits.push((
                passage.id,
                commit_terms(&passage.body, &passage.paths.unwrap_or_default()),
            ));
            continue;
        };
        if !labels.contains_key(&text) {
            let memory = tx.memory_version(&text.0, text.1).await?;
            labels.insert(text.clone(), memory.state.labels());
        }
        terms.push((passage.id, passage_terms(&passage.heading, &passage.body, &labels[&text])));
    }
    let [of_memories, of_commits] =
        [&terms, &of_commits].map(|all| Vec::from_iter(all.iter().map(|(id, terms)| (*id, terms))));
    tx.replace_postings(&of_memories, &of_commits).await?;
    tx.commit().await?;
    Ok(Some(TimeDelta::zero()))
}

//! Brings an org's vectors to the current embedding model, a few at a time. It can stop anywhere and go on later.

use std::sync::Arc;

use chrono::TimeDelta;
use teamlore_core::{Code, Error, Result, id::OrgId};
pub use teamlore_store::Coverage;
use teamlore_store::Job;

use crate::{
    App,
    memories::backlog::{self, PASSAGES_PER_STEP},
};

/// A write that began before the switch may still bring an old vector.
pub(crate) const RECHECK_DELAY: TimeDelta = TimeDelta::minutes(1);

pub enum Reembedding {
    Embedded(usize),
    Switched,
    Done,
}

fn embedder_is_down() -> Error {
    Error::new(Code::Unavailable, "The embedder does not answer.")
}

/// What the current embedder's vectors are stored under.
pub async fn target(app: &App) -> Result<Arc<str>> {
    let probe =
        async { Ok(app.embedders.current.probe().await.ok_or_else(embedder_is_down)?.model) };
    app.target_model.get_or_try_init(|| probe).await.cloned()
}

/// The model that recall uses, and how far the current one has got.
pub async fn status(app: &App, org: OrgId) -> Result<(Option<String>, Coverage)> {
    let target = target(app).await?;
    let mut tx = app.begin(org).await?;
    Ok((tx.reembedding().model_in_use().await?, tx.reembedding().coverage(&target).await?))
}

pub async fn step(app: &App, org: OrgId) -> Result<Reembedding> {
    let target = target(app).await?;
    let outdated =
        app.begin(org).await?.reembedding().embedded_by_another(&target, PASSAGES_PER_STEP).await?;
    if outdated.is_empty() {
        let mut tx = app.begin_write(org).await?;
        if !tx.switch_embeddings(&target).await? {
            return Ok(Reembedding::Done);
        }
        tx.schedule(Job::Reembed, app.clock.now() + RECHECK_DELAY);
        tx.commit().await?;
        return Ok(Reembedding::Switched);
    }
    let embedded =
        app.indexer(None).embed_passages(&outdated).await.ok_or_else(embedder_is_down)?;
    let mut tx = app.begin(org).await?;
    tx.reembedding().stage(&embedded.embeddings).await?;
    tx.passages().mark_refused(&embedded.refused).await?;
    if !embedded.refused.is_empty() {
        tx.schedule_now(Job::Embed);
    }
    tx.commit().await?;
    Ok(Reembedding::Embedded(embedded.count()))
}

/// Works until every passage has a vector of the current model, and calls `progress` with the size
/// of each batch.
pub async fn backfill(app: &App, org: OrgId, progress: impl Fn(usize)) -> Result<()> {
    loop {
        match step(app, org).await? {
            Reembedding::Embedded(count) => progress(count),
            Reembedding::Switched => {}
            Reembedding::Done => {
                match backlog::embed_waiting(app, org, None).await?.ok_or_else(embedder_is_down)? {
                    0 => return Ok(()),
                    count => progress(count),
                }
            }
        }
    }
}

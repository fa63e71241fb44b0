//! Work that no request waits for. Every job is idempotent, and any replica may run it.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

use chrono::{DateTime, TimeDelta, Utc};
use teamlore_core::{
    Result,
    id::{MemoryId, OrgId},
    recall::embedding_input,
};
use teamlore_models::Priority;
use teamlore_store::{Job, Sighting, Tx, Viewer};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::{App, dispatch::report};

const PAUSE: Duration = Duration::from_millis(500);
const RETRY: TimeDelta = TimeDelta::seconds(10);
/// Small enough that orgs take turns.
const PASSAGES_A_TURN: i64 = 32;

/// What recalls returned since the last write to the database.
#[derive(Default)]
pub(crate) struct UsageBuffer(Mutex<HashMap<OrgId, Vec<Sighting>>>);

impl UsageBuffer {
    pub fn saw<'a>(&self, org: OrgId, ids: impl Iterator<Item = &'a MemoryId>, at: DateTime<Utc>) {
        let mut orgs = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        orgs.entry(org).or_default().extend(ids.map(|id| Sighting { memory: id.clone(), at }));
    }

    fn take(&self) -> HashMap<OrgId, Vec<Sighting>> {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

/// Runs until `stop`, then writes what is still buffered.
pub async fn run(app: Arc<App>, stop: CancellationToken) {
    let jobs = async {
        loop {
            if !run_next_job(&app).await.map_err(report).unwrap_or(false) {
                sleep(PAUSE).await;
            }
        }
    };
    let usage = async {
        while !stop.is_cancelled() {
            stop.run_until_cancelled(sleep(PAUSE)).await;
            write_usage(&app).await;
        }
    };
    tokio::join!(stop.run_until_cancelled(jobs), usage);
    write_usage(&app).await;
}

pub async fn write_usage(app: &App) {
    for (org, sightings) in app.usage.take() {
        let write = async {
            let mut tx = begin(app, org).await?;
            tx.record_sightings(&sightings).await?;
            tx.commit().await
        };
        write.await.map_err(report).ok();
    }
}

/// Returns whether a job was due.
pub async fn run_next_job(app: &App) -> Result<bool> {
    let Some(lease) = app.store.lease_job(app.clock.now()).await? else { return Ok(false) };
    let outcome = match lease.job {
        Job::Embed => embed(app, lease.org).await,
        Job::Tidy => tidy(app, lease.org).await,
    };
    let again = outcome.map_err(report).unwrap_or(Some(RETRY));
    let now = app.clock.now();
    app.store.finish_job(lease, again.map(|wait| now + wait), now).await?;
    Ok(true)
}

async fn begin(app: &App, org: OrgId) -> Result<Tx> {
    app.store.begin(Viewer::Server(org), app.clock.now()).await
}

/// How soon a job wants to run again, if at all.
type Again = Option<TimeDelta>;

async fn embed(app: &App, org: OrgId) -> Result<Again> {
    let waiting = begin(app, org).await?.unembedded(PASSAGES_A_TURN).await?;
    if waiting.is_empty() {
        return Ok(None);
    }
    let (ids, texts): (Vec<i64>, Vec<String>) =
        waiting.iter().map(|it| (it.id, embedding_input(&it.heading, &it.body))).unzip();
    let Some(embeddings) = app.indexer().embed(texts, Priority::Bulk).await else {
        return Ok(Some(RETRY));
    };
    let vectors: Vec<Vec<f32>> = embeddings.into_iter().map(|it| it.vector).collect();
    let mut tx = begin(app, org).await?;
    tx.set_embeddings(&app.embedder.model(), &ids, &vectors).await?;
    tx.commit().await?;
    Ok(Some(TimeDelta::zero()))
}

async fn tidy(app: &App, org: OrgId) -> Result<Again> {
    let mut tx = begin(app, org).await?;
    let any_left = tx.delete_old_requests().await?;
    tx.commit().await?;
    Ok(any_left.then(|| TimeDelta::hours(1)))
}

//! Work that no request waits for. Every job is idempotent, and any replica may run it.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use chrono::TimeDelta;
use futures::{
    FutureExt, StreamExt,
    stream::{self, FuturesUnordered},
};
use teamlore_core::{Error, Result, id::OrgId, memories::ProjectScope};
use teamlore_store::{Job, Lease, UsageEntry};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::{
    App,
    app::dispatch::report,
    memories::{backlog, neighbours},
    review::{curator, digest},
    search::{
        reembedding::{self, Reembedding},
        reindexing,
    },
};

/// How often due jobs are looked for, and the usage log is written.
const PAUSE: Duration = Duration::from_millis(500);
/// Each serves another org, so a slow job holds up only its own.
const WORKERS: usize = 4;
/// How often a running job's lease is renewed.
const RENEWAL: Duration = Duration::from_secs(30);

/// Runs until `stop`, then writes what is still buffered.
pub async fn run(app: Arc<App>, stop: CancellationToken) {
    let jobs = async {
        // The database may be out of reach at first.
        while surviving(check_indexes(&app)).await.map_err(report).is_err() {
            sleep(10 * PAUSE).await;
        }
        work(&app).await;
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

async fn work(app: &Arc<App>) {
    let mut busy = Vec::new();
    let mut running = FuturesUnordered::new();
    loop {
        if busy.len() < WORKERS
            && let Ok(Some(lease)) =
                app.store.lease_job(&busy, app.clock.now()).await.map_err(report)
        {
            busy.push(lease.org);
            let app = Arc::clone(app);
            let job = tokio::spawn(async move { run_job(&app, lease).await.map_err(report).ok() });
            running.push(tokio_util::task::AbortOnDropHandle::new(job).map(move |_| lease.org));
            continue;
        }
        tokio::select! {
            Some(finished) = running.next() => busy.retain(|&org| org != finished),
            () = sleep(PAUSE) => {}
        }
    }
}

/// Turns a panic into an error, so that it costs one step and not all background work.
async fn surviving<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    let outcome = AssertUnwindSafe(work).catch_unwind().await;
    outcome.unwrap_or_else(|_| Err(Error::internal("background work panicked")))
}

/// The embedding model or the tokenizer may have changed since the last start.
pub async fn check_indexes(app: &App) -> Result<()> {
    app.store.request_everywhere(Job::Reembed, app.clock.now()).await?;
    app.store.request_everywhere(Job::Reindex, app.clock.now()).await
}

pub async fn write_usage(app: &App) {
    /// More than one, so that an org whose connections are all in use holds up no other.
    const ORGS_AT_ONCE: usize = 4;
    let write_for = |(org, recalls): (OrgId, Vec<UsageEntry>)| async move {
        let write = async {
            let mut tx = app.begin(org).await?;
            tx.usage().record(&recalls).await?;
            tx.commit().await
        };
        surviving(write).await.map_err(report).ok();
    };
    stream::iter(app.usage.take()).for_each_concurrent(ORGS_AT_ONCE, write_for).await;
}

/// Returns whether a job was due.
pub async fn run_next_job(app: &App) -> Result<bool> {
    let Some(lease) = app.store.lease_job(&[], app.clock.now()).await? else { return Ok(false) };
    run_job(app, lease).await?;
    Ok(true)
}

async fn run_job(app: &App, lease: Lease) -> Result<()> {
    let job = async {
        match lease.job {
            Job::Embed => backlog::step(app, lease.org).await,
            Job::Reembed => reembed(app, lease.org).await,
            Job::Reindex => reindexing::step(app, lease.org).await,
            Job::RecheckConflicts => neighbours::withdraw_false_alarms(app, lease.org).await,
            Job::Curate => curate(app, lease.org).await,
            Job::Digest => digest::send_if_due(app, lease.org).await,
            Job::Tidy => tidy(app, lease.org).await,
        }
    };
    let renew = async {
        loop {
            sleep(RENEWAL).await;
            app.store.renew_job(lease, app.clock.now()).await.map_err(report).ok();
        }
    };
    let outcome = tokio::select! {
        outcome = surviving(job) => outcome,
        never = renew => never,
    };
    app.failing_jobs.record(lease.org, lease.job, outcome.is_err());
    let again = outcome.map_err(report).unwrap_or(Some(backlog::RETRY));
    let now = app.clock.now();
    app.store.finish_job(lease, again.map(|wait| now + wait), now).await
}

/// How soon a job wants to run again, if at all.
type Again = Option<TimeDelta>;

async fn reembed(app: &App, org: OrgId) -> Result<Again> {
    Ok(match reembedding::step(app, org).await? {
        Reembedding::Embedded(_) => Some(TimeDelta::zero()),
        Reembedding::Switched => Some(reembedding::RECHECK_DELAY),
        Reembedding::Done => None,
    })
}

async fn tidy(app: &App, org: OrgId) -> Result<Again> {
    let mut tx = app.begin(org).await?;
    let any_requests_left = tx.requests().delete_old().await?;
    let any_usage_left = tx.usage().delete_old().await?;
    tx.commit().await?;
    Ok(if any_requests_left || any_usage_left { Some(TimeDelta::hours(1)) } else { None })
}

async fn curate(app: &App, org: OrgId) -> Result<Again> {
    let reading = app.begin(org).await?;
    let findings = curator::find(reading, app.models.chat.as_ref(), &ProjectScope::Active).await?;
    let mut tx = app.begin_write(org).await?;
    curator::raise(&mut tx, findings).await?;
    tx.proposals().close_outdated().await?;
    tx.commit().await?;
    Ok(Some(TimeDelta::days(1)))
}

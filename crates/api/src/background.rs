//! Work that no request waits for. Every job is idempotent, and any replica may run it.

use std::{sync::Arc, time::Duration};

use chrono::TimeDelta;
use teamlore_core::{
    Result,
    id::{MemoryId, OrgId},
    memories::Place,
    recall::embedding_input,
};
use teamlore_models::Priority;
use teamlore_store::{Job, Tx, Unembedded, Viewer};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use crate::{App, curator, digest, dispatch::report, links};

const PAUSE: Duration = Duration::from_millis(500);
const RETRY: TimeDelta = TimeDelta::seconds(10);
/// Small enough that orgs take turns.
const PASSAGES_A_TURN: i64 = 32;

/// Runs until `stop`, then writes what is still buffered.
pub async fn run(app: Arc<App>, stop: CancellationToken) {
    let jobs = async {
        check_embeddings(&app).await.map_err(report).ok();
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

/// The operator may have changed the embedding model since the last start.
pub async fn check_embeddings(app: &App) -> Result<()> {
    app.store.request_everywhere(Job::Reembed, app.clock.now()).await
}

pub async fn write_usage(app: &App) {
    for (org, recalls) in app.usage.take() {
        let write = async {
            let mut tx = begin(app, org).await?;
            tx.record_recalls(&recalls).await?;
            tx.commit().await
        };
        write.await.map_err(report).ok();
    }
}

/// Returns whether a job was due.
pub async fn run_next_job(app: &App) -> Result<bool> {
    let Some(lease) = app.store.lease_job(app.clock.now()).await? else { return Ok(false) };
    let outcome = match lease.job {
        Job::Embed => index(app, lease.org, None).await,
        Job::Reembed => reembed(app, lease.org).await,
        Job::Curate => curate(app, lease.org).await,
        Job::Digest => digest::send_if_due(app, lease.org).await,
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

async fn begin_turn(app: &App, org: OrgId) -> Result<Tx> {
    app.store.begin_turn(Viewer::Server(org), || app.clock.now()).await
}

/// How soon a job wants to run again, if at all.
type Again = Option<TimeDelta>;

/// Embeds some waiting passages, then links a waiting memory: of one memory, or of any.
pub(crate) async fn index(app: &App, org: OrgId, memory: Option<&MemoryId>) -> Result<Again> {
    let waiting = begin(app, org).await?.unembedded(memory, PASSAGES_A_TURN).await?;
    if !embed(app, org, &waiting).await? {
        return Ok(Some(RETRY));
    }
    let linked_one = link_next(app, org, memory).await?;
    Ok((linked_one || !waiting.is_empty()).then(TimeDelta::zero))
}

async fn reembed(app: &App, org: OrgId) -> Result<Again> {
    let indexer = app.indexer();
    if indexer.model().is_none() {
        indexer.query("What size are this model's vectors?").await;
    }
    let Some(model) = indexer.model() else { return Ok(Some(RETRY)) };
    let outdated = begin(app, org).await?.embedded_by_another(&model, PASSAGES_A_TURN).await?;
    Ok(if embed(app, org, &outdated).await? {
        (!outdated.is_empty()).then(TimeDelta::zero)
    } else {
        Some(RETRY)
    })
}

/// Returns false if the embedder is down.
async fn embed(app: &App, org: OrgId, passages: &[Unembedded]) -> Result<bool> {
    if passages.is_empty() {
        return Ok(true);
    }
    let (ids, texts): (Vec<i64>, Vec<String>) =
        passages.iter().map(|it| (it.id, embedding_input(&it.heading, &it.body))).unzip();
    let Some(embeddings) = app.indexer().embed(texts, Priority::Bulk).await else {
        return Ok(false);
    };
    let model = Arc::clone(&embeddings[0].model);
    let vectors: Vec<Vec<f32>> = embeddings.into_iter().map(|it| it.vector).collect();
    let mut tx = begin(app, org).await?;
    tx.set_embeddings(&model, &ids, &vectors).await?;
    tx.commit().await.map(|()| true)
}

/// In the org's turn, or an edit in between would get the links of the text it replaced.
async fn link_next(app: &App, org: OrgId, memory: Option<&MemoryId>) -> Result<bool> {
    let mut tx = begin_turn(app, org).await?;
    let Some(id) = tx.next_to_link(memory).await? else { return Ok(false) };
    let (memory, policy) = (tx.memory(&id).await?, tx.policy().await?);
    if let Some(embedding) = tx.embedding_of(&id).await?.filter(|_| memory.state.is_live()) {
        links::relate(&mut tx, &memory, &embedding, &policy).await?;
    }
    tx.commit().await?;
    Ok(true)
}

async fn tidy(app: &App, org: OrgId) -> Result<Again> {
    let mut tx = begin(app, org).await?;
    let any_left = tx.delete_old_requests().await? | tx.delete_old_recalls().await?;
    tx.commit().await?;
    Ok(any_left.then(|| TimeDelta::hours(1)))
}

async fn curate(app: &App, org: OrgId) -> Result<Again> {
    let findings = curator::find(begin(app, org).await?, app.chat.as_ref(), &Place::Active).await?;
    let mut tx = begin_turn(app, org).await?;
    curator::raise(&mut tx, findings).await?;
    tx.close_outdated_proposals().await?;
    tx.commit().await?;
    Ok(Some(TimeDelta::days(1)))
}

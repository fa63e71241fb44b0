//! Prometheus metrics. They are served only on an address of their own.

use std::{sync::Arc, time::Duration};

use axum::{Router, extract::State, http::header, response::IntoResponse, routing::get};
use prometheus_client::{
    encoding::text::encode,
    metrics::{counter::ConstCounter, gauge::ConstGauge, info::Info},
    registry::Registry,
};
use teamlore_core::{Error, Result};

use tokio::time::timeout;

use crate::{App, report, transport::http::Failure};

/// Prometheus gives up on a slow answer, and would then never see that something is down.
const CHECK_TIMEOUT: Duration = Duration::from_secs(2);

pub fn router(app: Arc<App>) -> Router {
    Router::new().route("/metrics", get(scrape)).with_state(app)
}

async fn embedding_backlog(app: &App) -> Result<i64> {
    let mut tx = app.begin_global().await?;
    let mut backlog = 0;
    for org in tx.orgs_waiting_for(teamlore_store::Job::Embed).await? {
        let mut in_org = tx.enter(org).await?;
        backlog += in_org.status().of_database().await?.embedding_backlog;
        tx = in_org.leave().await?;
    }
    Ok(backlog)
}

/// Returns `None` if the check fails or hangs.
async fn in_time<T>(check: impl Future<Output = Result<T>>) -> Option<T> {
    timeout(CHECK_TIMEOUT, check).await.ok()?.map_err(report).ok()
}

async fn scrape(State(app): State<Arc<App>>) -> Result<impl IntoResponse, Failure> {
    let indexer = app.indexer(None);
    let (last_backup, backlog, embedded) = tokio::join!(
        in_time(async { app.begin_global().await?.backups().last_taken().await }),
        in_time(embedding_backlog(&app)),
        timeout(CHECK_TIMEOUT, indexer.current().probe()),
    );
    let backup_age = last_backup.flatten().map(|then| (app.clock.now() - then).num_seconds());

    let mut all = Registry::with_prefix("teamlore");
    all.register("build", "The version", Info::new([("version", env!("CARGO_PKG_VERSION"))]));
    all.register("requests", "Requests answered", app.metrics.requests.clone());
    all.register("request_seconds", "Time to answer", app.metrics.seconds.clone());
    all.register("database_queries", "Queries sent", ConstCounter::new(app.store.queries()));
    let embedder_up = matches!(embedded, Ok(Some(_)));
    let connections = app.store.connections_in_use() as i64;
    for (name, help, value) in [
        ("database_up", "Whether the database answers", Some(last_backup.is_some().into())),
        ("database_connections", "Connections in use", Some(connections)),
        ("embedder_up", "Whether the embedder answers", Some(embedder_up.into())),
        ("embedding_backlog", "Passages that wait to be embedded, in all orgs", backlog),
        ("failing_jobs", "Jobs whose last run here failed", Some(app.failing_jobs.count() as i64)),
        ("last_backup_age_seconds", "Time since the last recorded backup", backup_age),
    ] {
        if let Some(value) = value {
            all.register(name, help, ConstGauge::new(value));
        }
    }
    let mut text = String::new();
    encode(&mut text, &all).map_err(Error::internal)?;
    Ok((
        [(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")],
        text,
    ))
}

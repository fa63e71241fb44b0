//! Prometheus metrics. They are served only on an address of their own.

use std::sync::Arc;

use axum::{Router, extract::State, http::header, response::IntoResponse, routing::get};
use prometheus_client::{
    encoding::text::encode,
    metrics::{counter::ConstCounter, gauge::ConstGauge},
    registry::Registry,
};
use teamlore_core::{Error, Result};

use crate::{App, report, transport::http::Failure};

pub fn router(app: Arc<App>) -> Router {
    Router::new().route("/metrics", get(scrape)).with_state(app)
}

async fn embedding_backlog(app: &App) -> Result<i64> {
    let mut tx = app.begin_global().await?;
    let mut backlog = 0;
    for org in tx.orgs_waiting_for(teamlore_store::Job::Embed).await? {
        let mut in_org = tx.enter(org).await?;
        backlog += in_org.database_status().await?.embedding_backlog;
        tx = in_org.leave().await?;
    }
    Ok(backlog)
}

async fn scrape(State(app): State<Arc<App>>) -> Result<impl IntoResponse, Failure> {
    let backlog = embedding_backlog(&app).await.map_err(report).ok();
    let mut all = Registry::with_prefix("teamlore");
    all.register("requests", "Requests answered", app.metrics.requests.clone());
    all.register("request_seconds", "Time to answer", app.metrics.seconds.clone());
    all.register(
        "database_up",
        "Whether the database answers",
        ConstGauge::new(i64::from(backlog.is_some())),
    );
    all.register("database_queries", "Queries sent", ConstCounter::new(app.store.queries()));
    all.register(
        "database_connections",
        "Connections in use",
        ConstGauge::new(app.store.connections_in_use() as i64),
    );
    if let Some(backlog) = backlog {
        all.register(
            "embedding_backlog",
            "Passages that wait to be embedded, in all orgs",
            ConstGauge::new(backlog),
        );
    }
    let mut text = String::new();
    encode(&mut text, &all).map_err(Error::internal)?;
    Ok((
        [(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")],
        text,
    ))
}

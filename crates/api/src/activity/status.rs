//! The server's settings and versions, and an org's storage.

use std::sync::Arc;

use futures::future::OptionFuture;
use teamlore_core::{
    Result,
    activity::status::{GetStatus, ListStorage, ProjectStorage, ServerStatus},
    page::{Page, PageRequest},
};

use crate::app::{context::Context, rate_limits};

pub(crate) async fn get(cx: Context, _: GetStatus) -> Result<ServerStatus> {
    let settings = cx.settings();
    let indexer = cx.indexer();
    let serving = indexer.serving().await;
    let current = indexer.current();
    // The org's vectors may still be those of an earlier model.
    let next = if Arc::ptr_eq(current, serving) { None } else { Some(current) };
    let probe_next = OptionFuture::from(next.map(|next| next.probe()));
    let (answer, next_answer) = tokio::join!(serving.probe(), probe_next);
    Ok(ServerStatus {
        version: env!("CARGO_PKG_VERSION").into(),
        public_url: settings.base().into(),
        embedder: serving.name().into(),
        embedder_works: answer.is_some(),
        next_embedder: next.map(|next| next.name().into()),
        next_embedder_works: next_answer.map(|answer| answer.is_some()),
        write_fault: cx.write_fault().await,
        failing_job: cx.failing_job().map(|job| job.to_string()),
        chat_model: cx.chat().map(|chat| chat.endpoint.model.clone()),
        sign_on: settings.providers.iter().map(|provider| provider.name.clone()).collect(),
        rate_limit: settings.rate_limit.map(Into::into),
        org_rate_limit: rate_limits::org_limit(settings, &cx.actor).map(Into::into),
        memory_quota: cx.actor.memory_quota,
        database: cx.begin().await?.status().of_database().await?,
    })
}

pub(crate) async fn storage(cx: Context, input: ListStorage) -> Result<Page<ProjectStorage>> {
    let page_request = PageRequest::new(input.cursor.as_deref(), input.limit)?;
    cx.begin().await?.status().storage(page_request).await
}

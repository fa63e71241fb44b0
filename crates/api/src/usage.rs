//! The usage log and the health report. Recalls are buffered, and written off the request path.

use std::{
    collections::HashMap,
    sync::{Mutex, PoisonError},
};

use teamlore_core::{
    Result,
    access::Scope,
    id::OrgId,
    page::{Page, Window},
    usage::{ClientUsage, Health, HealthReport, ListUsage, SumUsage, Usage},
};
use teamlore_store::Recollection;

use crate::{context::Context, projects};

#[derive(Default)]
pub(crate) struct UsageBuffer(Mutex<HashMap<OrgId, Vec<Recollection>>>);

impl UsageBuffer {
    pub fn push(&self, org: OrgId, recall: Recollection) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(org).or_default().push(recall);
    }

    pub fn take(&self) -> HashMap<OrgId, Vec<Recollection>> {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

pub(crate) async fn list(cx: Context, input: ListUsage) -> Result<Page<Usage>> {
    let window = Window::new(input.cursor.as_deref(), input.limit)?;
    let mut tx = cx.begin().await?;
    let place = projects::place_to_list(&cx, &mut tx, &input.project).await?;
    tx.usage(&place, input.member.as_ref(), input.session.as_deref(), window).await
}

pub(crate) async fn health(cx: Context, input: HealthReport) -> Result<Health> {
    let mut tx = cx.begin().await?;
    let place = projects::place_to_list(&cx, &mut tx, &input.project).await?;
    tx.health(place).await
}

pub(crate) async fn sum(cx: Context, input: SumUsage) -> Result<Page<ClientUsage>> {
    let window = Window::new(input.cursor.as_deref(), input.limit)?;
    let mut tx = cx.begin().await?;
    let place = projects::place_to_list(&cx, &mut tx, &input.project).await?;
    tx.usage_by_client(&place, (!cx.actor.can(Scope::Admin)).then_some(&cx.actor.member), window)
        .await
}

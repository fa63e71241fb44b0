//! How healthy the memory is.

use std::cmp::Reverse;

use maud::html;
use teamlore_core::{activity::usage::HealthReport, memories::MemorySummary};

use super::{OrgRequest, welcome};
use crate::{
    layout::Page,
    parts::{
        charts::{bars, figure, weeks},
        one_line, text,
    },
};

pub async fn show(org: OrgRequest) -> Page {
    let health = org.call_with_filters::<HealthReport>().await?;
    let summary = org.call_with_filters::<MemorySummary>().await?;
    if summary.total == 0 {
        return org
            .page(
                "overview",
                "Overview",
                welcome::or_empty(&org, "There are no memories here yet.").await?,
            )
            .await;
    }
    let listed = |field, value: &str| html! { a href=(org.url_with("memories", &[(field, value)])) { (value) } };
    let mut kinds = Vec::from_iter(&summary.by_kind);
    kinds.sort_by_key(|it| Reverse(it.1));
    let tiers = ["hot", "warm", "cold", "noise"]
        .map(|tier| (listed("tier", tier), health.tiers.get(tier).copied().unwrap_or(0)));
    let ages = [("Oldest", health.queue.oldest_days), ("Median", health.queue.median_days)]
        .map(|(name, days)| (text(name), days.unwrap_or(0.0).ceil() as i64));
    let body = html! {
        div.figures {
            (figure("confirmed", summary.by_status.get("confirmed").unwrap_or(&0), &org.url_with("memories", &[("status", "confirmed")])))
            (figure("to review", health.queue.all, &org.url("review")))
            (figure("in conflict", health.queue.in_conflict, &org.url_with("review", &[("conflicts", "true")])))
            (figure("stale", health.queue.stale, &org.url_with("review", &[("type", "stale")])))
        }
        div.grid {
            section { h2 { "Stored each week " small { "solid: now confirmed" } } (weeks("Memories stored", health.growth.iter().map(|it| (it.monday, it.stored, it.confirmed)))) }
            section { h2 { "Kinds" } (bars(kinds.iter().map(|(kind, count)| (listed("kinds", kind), **count)))) }
            section { h2 { "Tiers " small { "by last use" } } (bars(tiers)) }
            section { h2 { "Project health " small { "the lowest, out of 100" } } (bars(health.projects.iter().take(8).map(|it| (text(&it.project), it.score)))) }
            section { h2 { "Days in the queue" } (bars(ages)) }
            section { h2 { "Questions that found nothing" } (bars(health.unanswered.iter().map(|it| (text(one_line(&it.query, 120)), it.times)))) }
        }
    };
    org.page("overview", "Overview", body).await
}

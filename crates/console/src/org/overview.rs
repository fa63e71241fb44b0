//! How healthy the memory is.

use std::cmp::Reverse;

use maud::html;
use teamlore_core::{
    access::Scope,
    activity::{
        health::HealthReport,
        hooks::{HookReport, SentAt, SentMemory},
    },
    memories::MemorySummary,
};

use super::{OrgRequest, plans, welcome};
use crate::{
    layout::Page,
    parts::{
        charts::{bars, bars_out_of, figure, weeks},
        empty, one_line,
    },
};

pub async fn show(org: OrgRequest) -> Page {
    let health = org.call_with_filters::<HealthReport>().await?;
    let summary = org.call_with_filters::<MemorySummary>().await?;

    let listed = |field, value: &str| html! { a href=(org.url_with("memories", &[(field, value)])) { (value) } };
    let mut kinds = Vec::from_iter(&summary.by_kind);
    kinds.sort_by_key(|it| Reverse(it.1));
    let tiers = ["hot", "warm", "cold", "noise"]
        .map(|tier| (listed("tier", tier), health.tiers.get(tier).copied().unwrap_or(0)));
    let stuck = plans::tasks::stuck(&org).await?.len();
    let open_failures: i64 = health.projects.iter().map(|it| it.open_failures).sum();
    let scores = health.projects.iter().take(8).map(|it| {
        (html! { a href=(org.url(&format!("projects/{}", it.project))) { (it.project) } }, it.score)
    });
    let asked = |query: &str| html! { a href=(org.url_with("memories", &[("query", query), ("looking", "true")])) { (one_line(query, 120)) } };
    let is_admin = org.can(Scope::Admin);
    let hooks = org.call_with_filters::<HookReport>().await?;
    let warnings =
        hooks.moments.iter().find(|it| it.moment == SentAt::Warning).map_or(0, |it| it.times);
    let sent = |memory: &SentMemory| {
        let moments =
            Vec::from_iter(memory.moments.iter().map(|moment| moment.in_words())).join(", ");
        (
            html! { a href=(org.url(&format!("memories/{}", memory.id))) title=(moments) { (one_line(&memory.content, 120)) } },
            memory.times,
        )
    };
    let body = html! {
        div.figures {
            (figure("confirmed", summary.by_status.get("confirmed").unwrap_or(&0), &org.url_with("memories", &[("status", "confirmed")])))
            (figure("to review", health.queue.all, &org.url("review")))
            (figure("in conflict", health.queue.in_conflict, &org.url_with("review", &[("conflicts", "true")])))
            (figure("stale", health.queue.stale, &org.url_with("review", &[("type", "stale")])))
            (figure("open failures", open_failures, &org.url_with("failures", &[("open", "true")])))
            (figure("stuck tasks", stuck, &org.url("tasks/stuck")))
        }
        @if summary.total == 0 { (welcome::or_empty(&org, "There are no memories here yet.").await?) }
        div.grid hidden[summary.total == 0 && health.unanswered.is_empty()] {
            section { h2 { "Stored each week " small { "solid: now confirmed" } } (weeks("Memories stored", health.growth.iter().map(|it| (it.monday, it.stored, it.confirmed)))) }
            section { h2 { "Kinds" } (bars(kinds.iter().map(|(kind, count)| (listed("kinds", kind), **count)))) }
            section { h2 { "Tiers " small { "by last use" } } (bars(tiers)) }
            section { h2 { "Project health " small { "the lowest, out of 100" } } (bars_out_of(100, scores.collect())) }
            section {
                h2 { "Days in the queue" }
                @if let (Some(oldest), Some(median)) = (health.queue.oldest_days, health.queue.median_days) {
                    div.figures { (figure("the median item", median, &org.url("review"))) (figure("the oldest", oldest, &org.url("review"))) }
                } @else { (empty("Nothing waits.")) }
            }
            section {
                h2 { @if is_admin { "What hooks sent " } @else { "What hooks sent you " } small { "tokens, in " (hooks.days) " days" } }
                div.figures {
                    (figure("tokens a session", hooks.tokens_per_session, &org.url("usage")))
                    (figure("warnings", warnings, &org.url("usage")))
                }
                (bars(hooks.moments.iter().map(|it| (html! { (it.moment.in_words()) }, it.tokens))))
            }
            section {
                h2 { "Most sent" }
                (bars(hooks.most_sent.iter().map(sent)))
                @if !hooks.called_useless.is_empty() {
                    h3 { "Sent, and called useless" }
                    (bars(hooks.called_useless.iter().map(sent)))
                }
            }
            section {
                h2 { @if is_admin { "Questions with no good answer" } @else { "Your questions with no good answer" } }
                (bars(health.unanswered.iter().map(|it| (asked(&it.query), it.times))))
                @if !is_admin { p.muted { "Only admins see what other members asked." } }
            }
        }
    };
    org.page("overview", "Overview", body).await
}

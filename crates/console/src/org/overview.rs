//! How healthy the memory is.

use std::cmp::Reverse;

use maud::{Markup, html};
use teamlore_core::{
    access::Scope,
    activity::{
        health::{Health, HealthReport},
        hooks::{HookReport, HookUsage, SentAt, SentMemory},
    },
    memories::{MemorySummary, Summary},
};

use super::{OrgRequest, plans, welcome};
use crate::{
    layout::Page,
    parts::{
        charts::{Week, bars, bars_out_of, figure, weeks},
        empty, joined, one_line,
    },
};

const PROJECTS_SHOWN: usize = 8;

fn figures(org: &OrgRequest, health: &Health, summary: &Summary, stuck_tasks: usize) -> Markup {
    let confirmed = summary.by_status.get("confirmed").unwrap_or(&0);
    let open_failures: i64 = health.projects.iter().map(|project| project.open_failures).sum();
    let filtered = |page, field, value| org.url_with(page, &[(field, value)]);
    let queue = &health.queue;
    html! {
        div.figures {
            (figure("confirmed", confirmed, &filtered("memories", "status", "confirmed")))
            (figure("to review", queue.all, &org.url("review")))
            (figure("in conflict", queue.in_conflict, &filtered("review", "conflicts", "true")))
            (figure("stale", queue.stale, &filtered("review", "type", "stale")))
            (figure("open failures", open_failures, &filtered("failures", "open", "true")))
            (figure("stuck tasks", stuck_tasks, &org.url("tasks/stuck")))
        }
    }
}

fn memory_charts(org: &OrgRequest, health: &Health, summary: &Summary) -> Markup {
    let growth = health.growth.iter().map(|week| Week {
        monday: week.monday,
        total: week.stored,
        solid: week.confirmed,
    });
    let list_link = |field, value: &str| {
        html! { a href=(org.url_with("memories", &[(field, value)])) { (value) } }
    };
    let mut kinds = Vec::from_iter(&summary.by_kind);
    kinds.sort_by_key(|&(_, count)| Reverse(count));
    let kinds = kinds.into_iter().map(|(kind, count)| (list_link("kinds", kind), *count));
    let tiers = ["hot", "warm", "cold", "noise"]
        .map(|tier| (list_link("tier", tier), health.tiers.get(tier).copied().unwrap_or(0)));
    let scores = health.projects.iter().take(PROJECTS_SHOWN).map(|entry| {
        let url = org.url(&format!("projects/{}", entry.project));
        (html! { a href=(url) { (entry.project) } }, entry.score)
    });
    html! {
        section {
            h2 { "Stored each week " small { "solid: now confirmed" } }
            (weeks("Memories stored", growth))
        }
        section { h2 { "Kinds" } (bars(kinds)) }
        section { h2 { "Tiers " small { "by last use" } } (bars(tiers)) }
        section {
            h2 { "Project health " small { "the lowest, out of 100" } }
            (bars_out_of(100, scores.collect()))
        }
    }
}

fn queue_age(org: &OrgRequest, health: &Health) -> Markup {
    let queue = &health.queue;
    html! {
        section {
            h2 { "Days in the queue" }
            @if let (Some(oldest), Some(median)) = (queue.oldest_days, queue.median_days) {
                div.figures {
                    (figure("the median item", median, &org.url("review")))
                    (figure("the oldest", oldest, &org.url("review")))
                }
            } @else { (empty("Nothing waits.")) }
        }
    }
}

fn hook_charts(org: &OrgRequest, hooks: &HookUsage) -> Markup {
    let warnings =
        hooks.moments.iter().find(|it| it.moment == SentAt::Warning).map_or(0, |it| it.times);
    let tokens = hooks.moments.iter().map(|it| (html! { (it.moment.in_words()) }, it.tokens));
    let memory_bar = |memory: &SentMemory| {
        let url = org.url(&format!("memories/{}", memory.id));
        let moments = joined(memory.moments.iter().map(|moment| moment.in_words()));
        (html! { a href=(url) title=(moments) { (one_line(&memory.content, 120)) } }, memory.times)
    };
    html! {
        section {
            h2 {
                @if org.can(Scope::Admin) { "What hooks sent " } @else { "What hooks sent you " }
                small { "tokens, in " (hooks.days) " days" }
            }
            div.figures {
                (figure("tokens a session", hooks.tokens_per_session, &org.url("usage")))
                (figure("warnings", warnings, &org.url("usage")))
            }
            (bars(tokens))
        }
        section {
            h2 { "Most sent" }
            (bars(hooks.most_sent.iter().map(memory_bar)))
            @if !hooks.called_useless.is_empty() {
                h3 { "Sent, and called useless" }
                (bars(hooks.called_useless.iter().map(memory_bar)))
            }
        }
    }
}

fn unanswered(org: &OrgRequest, health: &Health) -> Markup {
    let is_admin = org.can(Scope::Admin);
    let questions = health.unanswered.iter().map(|asked| {
        // `looking` keeps this search from counting as one more question.
        let url = org.url_with("memories", &[("query", &asked.query), ("looking", "true")]);
        (html! { a href=(url) { (one_line(&asked.query, 120)) } }, asked.times)
    });
    html! {
        section {
            h2 {
                @if is_admin {
                    "Questions with no good answer"
                } @else {
                    "Your questions with no good answer"
                }
            }
            (bars(questions))
            @if !is_admin { p.muted { "Only admins see what other members asked." } }
        }
    }
}

pub async fn show(org: OrgRequest) -> Page {
    let health = org.call_with_filters::<HealthReport>().await?;
    let summary = org.call_with_filters::<MemorySummary>().await?;
    let stuck_tasks = plans::tasks::stuck(&org).await?.len();
    let hooks = org.call_with_filters::<HookReport>().await?;
    let body = html! {
        (figures(&org, &health, &summary, stuck_tasks))
        @if summary.total == 0 {
            (welcome::or_empty(&org, "There are no memories here yet.").await?)
        }
        div.grid hidden[summary.total == 0 && health.unanswered.is_empty()] {
            (memory_charts(&org, &health, &summary))
            (queue_age(&org, &health))
            (hook_charts(&org, &hooks))
            (unanswered(&org, &health))
        }
    };
    org.page("overview", "Overview", body).await
}

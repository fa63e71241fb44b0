//! CI's failures, with their hotspots, trend and fixes.

use maud::{Markup, html};
use serde_json::json;
use teamlore_core::{
    access::Scope,
    activity::usage::HealthReport,
    code::failures::{Failure, GetFailure, ListFailures, ResolveFailure},
};

use super::Org;
use crate::{
    layout::Page,
    parts::{
        badge,
        charts::{bars, weeks},
        copyable, empty, facts,
        forms::input,
        markdown, one_line, optional, table, text, when, {self},
    },
};

fn standing(it: &Failure) -> Markup {
    badge(if it.resolved {
        "resolved"
    } else if it.returns > 0 {
        "back_again"
    } else {
        "unresolved"
    })
}

pub async fn list(org: Org) -> Page {
    let page = org.ask::<ListFailures>().await?;
    let health = org.ask::<HealthReport>().await?.failures;
    if page.items.is_empty() && health.categories.is_empty() {
        let how = html! { section { p { "No failures have been reported. When a build fails, have it run:" } (copyable("teamlore failures report test.log")) } };
        return org.page("failures", "Failures", how).await;
    }
    let tabs = [("All", ""), ("Unresolved", "false"), ("Resolved", "true")]
        .map(|(words, value)| (text(words), org.to_with("failures", &[("resolved", value)])));
    let rows = html! {
        @for it in &page.items {
            tr {
                td { a href=(org.to(&format!("failures/{}", it.id))) { (one_line(&it.message, 120)) } div.muted { (optional(it.test.as_ref().or(it.file.as_ref()))) } }
                td { (it.project) } td { (standing(it)) } td { (it.count) "×" } td { (when(it.last_seen_at)) }
            }
        }
    };
    let body = html! {
        div.grid {
            section { h2 { "Each week" } (weeks("Failures", health.trend.iter().map(|it| (it.monday, it.count, it.count)))) }
            section {
                h2 { "Hotspots" } (bars(health.hotspots.iter().map(|it| (text(format!("{}: {}", it.project, it.place)), it.count))))
                h2 { "Categories" } (bars(health.categories.iter().map(|(name, count)| (text(name), *count))))
            }
        }
        (org.tabs(&tabs))
        section { (table("Failures", &["Error", "Project", "State", "Seen", "Last"], rows)) (org.pager(page.next_cursor.as_ref())) }
    };
    org.page("failures", "Failures", body).await
}

pub async fn show(org: Org) -> Page {
    let it = org.call::<GetFailure>(json!({ "id": org.id })).await?;
    let body = html! {
        section {
            p.meta { (standing(&it)) span { (it.category) " in " (it.project) } span { "seen " (it.count) "×" } span { "first " (when(it.first_seen_at)) } span { "last " (when(it.last_seen_at)) } }
            pre { (it.excerpt) }
            (facts(&[("Test", optional(it.test.as_ref())), ("File", optional(it.file.as_ref())), ("Run", it.source_ref.as_deref().map(parts::source).unwrap_or_default())]))
        }
        section {
            h2 { "Fixes" }
            @if it.fixes.is_empty() { (empty("No confirmed memory has fixed it yet.")) }
            @for fix in &it.fixes {
                p.meta { (org.memory_link(&fix.id, if fix.exact { "Fixed this failure" } else { "Fixed a similar failure" })) @if fix.stale { (badge("stale")) } }
                (markdown(&fix.content))
            }
            @if !it.resolved && org.can(Scope::Write) {
                form.row method="post" action=(org.action::<ResolveFailure>(&[("id", &org.id)])) {
                    (input("The id of the memory that fixed it, if any", "memory", "")) button { "Resolve" }
                }
            }
        }
    };
    org.page("failures", &one_line(&it.message, 120), body).await
}

//! CI's failures, with their hotspots, trend and fixes.

use maud::{Markup, html};
use teamlore_core::{
    access::Scope,
    activity::usage::HealthReport,
    code::failures::{Failure, GetFailure, ListFailures, ResolveFailure},
};

use super::OrgRequest;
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

fn status_summary(failure: &Failure) -> Markup {
    badge(if failure.resolved {
        "resolved"
    } else if failure.returns > 0 {
        "back_again"
    } else {
        "unresolved"
    })
}

pub async fn list(org: OrgRequest) -> Page {
    let page = org.call_with_filters::<ListFailures>().await?;
    let health = org.call_with_filters::<HealthReport>().await?.failures;
    if page.items.is_empty() && health.categories.is_empty() {
        let how = html! { section { p { "No failures have been reported. When a build fails, have it run:" } (copyable("teamlore failures report test.log")) } };
        return org.page("failures", "Failures", how).await;
    }
    let tabs = [("All", ""), ("Unresolved", "false"), ("Resolved", "true")]
        .map(|(words, value)| (text(words), org.url_with("failures", &[("resolved", value)])));
    let rows = html! {
        @for failure in &page.items {
            tr {
                td { a href=(org.url(&format!("failures/{}", failure.id))) { (one_line(&failure.message, 120)) } div.muted { (optional(failure.test.as_ref().or(failure.file.as_ref()))) } }
                td { (failure.project) } td { (status_summary(failure)) } td { (failure.count) "×" } td { (when(failure.last_seen_at)) }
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

pub async fn show(org: OrgRequest) -> Page {
    let failure = org.call(GetFailure { id: org.path_id()? }).await?;
    let body = html! {
        section {
            p.meta { (status_summary(&failure)) span { (failure.category) " in " (failure.project) } span { "seen " (failure.count) "×" } span { "first " (when(failure.first_seen_at)) } span { "last " (when(failure.last_seen_at)) } }
            pre { (failure.excerpt) }
            (facts(&[("Test", optional(failure.test.as_ref())), ("File", optional(failure.file.as_ref())), ("Run", failure.source_ref.as_deref().map(parts::source).unwrap_or_default())]))
        }
        section {
            h2 { "Fixes" }
            @if failure.fixes.is_empty() { (empty("No confirmed memory has fixed it yet.")) }
            @for fix in &failure.fixes {
                p.meta { (org.memory_link(&fix.id, if fix.exact { "Fixed this failure" } else { "Fixed a similar failure" })) @if fix.stale { (badge("stale")) } }
                (markdown(&fix.content))
            }
            @if !failure.resolved && org.can(Scope::Write) {
                form.row method="post" action=(org.action::<ResolveFailure>(&[("id", &org.id)])) {
                    (input("The id of the memory that fixed it, if any", "memory", "")) button { "Resolve" }
                }
            }
        }
    };
    org.page("failures", &one_line(&failure.message, 120), body).await
}

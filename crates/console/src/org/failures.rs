//! CI's failures, with their hotspots, trend and fixes.

use maud::{Markup, html};
use teamlore_core::{
    Result,
    access::Scope,
    activity::health::FailureReport,
    code::failures::{
        Failure, FailureHealth, Fix, GetFailure, ListFailures, ReopenFailure, ResolveFailure,
    },
    search::recall::Recall,
};

use super::OrgRequest;
use crate::{
    layout::Page,
    parts::{
        self, badge,
        charts::{Week, bars, weeks},
        copyable, empty, facts,
        forms::{Fields, input},
        markdown, one_line, optional, question, table, text, when,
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

fn row(org: &OrgRequest, failure: &Failure) -> Markup {
    html! {
        tr {
            td {
                a href=(org.url(&format!("failures/{}", failure.id))) {
                    (one_line(&failure.message, 120))
                }
                div.muted { (optional(failure.test.as_ref().or(failure.file.as_ref()))) }
            }
            td { (failure.project) }
            td { (status_summary(failure)) }
            td { (failure.count) "×" }
            td { (when(failure.last_seen_at)) }
        }
    }
}

fn charts(org: &OrgRequest, health: &FailureHealth) -> Markup {
    let trend = health.trend.iter().map(|week| Week {
        monday: week.monday,
        total: week.count,
        solid: week.count,
    });
    let hotspots = health.hotspots.iter().map(|spot| {
        let filter = [("project", spot.project.as_str()), ("query", &spot.place)];
        let url = org.url_with("failures", &filter);
        (html! { a href=(url) { (spot.project) ": " (spot.place) } }, spot.count)
    });
    let categories = health.categories.iter().map(|(name, count)| {
        let url = org.url_with("failures", &[("category", name)]);
        (html! { a href=(url) { (name) } }, *count)
    });
    html! {
        div.grid {
            section { h2 { "Each week" } (weeks("Failures", trend)) }
            section { h2 { "Hotspots" } (bars(hotspots)) h2 { "Categories" } (bars(categories)) }
        }
    }
}

pub async fn list(org: OrgRequest) -> Page {
    let page = org.call_with_filters::<ListFailures>().await?;
    let health = org.call_with_filters::<FailureReport>().await?.failures;
    if page.items.is_empty() && health.categories.is_empty() {
        let how = html! {
            section {
                p { "No failures have been reported. When a build fails, have it run:" }
                (copyable("teamlore failures report test.log"))
            }
        };
        return org.page("failures", "Failures", how).await;
    }
    let query = org.query.get("query");
    // Each tab is a label, and the field and value that it filters by.
    let tabs = [
        ("All", "open", ""),
        ("Unresolved", "resolved", "false"),
        ("Unresolved, last 14 days", "open", "true"),
        ("Resolved", "resolved", "true"),
    ]
    .map(|(words, name, value)| {
        (text(words), org.url_with("failures", &[("query", query), (name, value)]))
    });
    let rows = html! { @for failure in &page.items { (row(&org, failure)) } };
    let body = html! {
        form.row.filters role="search" {
            (org.query.clone().without(&["query", "cursor"]).as_hidden())
            input.grow type="search" name="query" value=(query)
                placeholder="An error, a test or a file" aria-label="Search" data-key="/";
            button { "Search" }
        }
        (org.tabs(&tabs))
        section {
            @if page.items.is_empty() {
                (empty("No failure passes these filters."))
            } @else {
                (table("Failures", &["Error", "Project", "State", "Seen", "Last"], rows))
            }
            (org.pager(page.next_cursor.as_ref()))
        }
        (charts(&org, &health))
    };
    org.page("failures", "Failures", body).await
}

/// Finds the memory that fixed a failure. A search is logged as a question, so one is made only when asked for.
async fn fix_picker(org: &OrgRequest, failure: &Failure) -> Result<Markup> {
    let query = org.query.get("query").trim();
    let mut found = Vec::new();
    if !query.is_empty() {
        let search = Fields::default().with("query", query).with("limit", "5");
        found = org.submit::<Recall>(&search).await?.results;
        found.retain(|hit| !hit.private);
    }
    let has_no_match = found.is_empty() && !query.is_empty();
    found.retain(|hit| !failure.fixes.iter().any(|fix| fix.id == hit.id));
    let typed = if query.is_empty() { &failure.message } else { query };
    let this = ("id", org.id.as_str());
    Ok(html! {
        section {
            h2 { "What fixed it?" }
            form.row.filters role="search" {
                (org.project_field())
                (input("Search the memories", "query", typed))
                button.quiet { "Search" }
            }
            @if has_no_match { (empty("No memory matches.")) }
            @for hit in &found {
                div.inline.spread {
                    span {
                        (badge(hit.status)) " "
                        (org.memory_link(&hit.id, &hit.content)) " "
                        small { (parts::place(hit.project.as_ref())) }
                    }
                    @let attach = [this, ("memory", hit.id.as_str())];
                    (org.button::<ResolveFailure>("This fixed it", &attach, None))
                }
            }
            div.row {
                @if failure.resolved { (org.button::<ReopenFailure>("Reopen it", &[this], None)) }
                @else { (org.button::<ResolveFailure>("Resolve it with no fix", &[this], None)) }
            }
        }
    })
}

fn confirmed_fix(org: &OrgRequest, failure: &Failure, fix: &Fix) -> Markup {
    let relation = if fix.failure.is_none() {
        "Quotes this error"
    } else if fix.exact {
        "Fixed this failure"
    } else {
        "Fixed a similar failure"
    };
    // An exact fix is detached from the failure that it is attached to. Otherwise the same failure
    // in another project would go on offering it.
    let attached_to = match &fix.failure {
        Some(id) if fix.exact => id,
        _ => &failure.id,
    };
    let attach = [("id", org.id.as_str()), ("memory", fix.id.as_str())];
    let detach = [("id", attached_to.as_str()), ("detach", fix.id.as_str())];
    let consequence = "Builds with this failure will no longer be told of it.";
    let ask = question("Stop offering", &fix.content, consequence);
    html! {
        p.meta { (org.memory_link(&fix.id, relation)) @if fix.stale { (badge("stale")) } }
        (markdown(&fix.content))
        @if org.can(Scope::Write) {
            div.row {
                @if fix.failure.as_ref() != Some(&failure.id) {
                    (org.button::<ResolveFailure>("This fixed it", &attach, None))
                }
                (org.button::<ReopenFailure>("Detach it", &detach, Some(&ask)))
            }
        }
    }
}

pub async fn show(org: OrgRequest) -> Page {
    let failure = org.call(GetFailure { id: org.path_id()? }).await?;
    let picker = if org.can(Scope::Write) {
        fix_picker(&org, &failure).await?
    } else {
        html! {}
    };
    let drafts = org.memories(failure.unconfirmed_fixes.clone()).await?;
    let body = html! {
        section {
            p.meta {
                (status_summary(&failure))
                span { (failure.category) " in " (failure.project) }
                span { "seen " (failure.count) "×" }
                span { "first " (when(failure.first_seen_at)) }
                span { "last " (when(failure.last_seen_at)) }
            }
            pre { (failure.excerpt) }
            (facts(&[
                ("Test", optional(failure.test.as_ref())),
                ("File", optional(failure.file.as_ref())),
                ("Run", failure.source_ref.as_deref().map(parts::source).unwrap_or_default()),
            ]))
        }
        section {
            h2 { "Fixes" }
            @if failure.fixes.is_empty() { (empty("No confirmed memory has fixed it yet.")) }
            @for draft in failure.unconfirmed_fixes.iter().filter_map(|id| drafts.get(id)) {
                div.inline.spread {
                    span { (badge("draft")) " " (org.memory_link(&draft.id, &draft.state.content)) }
                    @if org.can(Scope::Write) {
                        @let detach = [("id", org.id.as_str()), ("detach", draft.id.as_str())];
                        (org.button::<ReopenFailure>("Detach it", &detach, None))
                    }
                }
            }
            @for fix in &failure.fixes { (confirmed_fix(&org, &failure, fix)) }
        }
        (picker)
    };
    org.page("failures", &one_line(&failure.message, 120), body).await
}

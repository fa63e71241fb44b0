//! Searching and listing memories.

use maud::{Markup, html};
use teamlore_core::{
    Result,
    access::Scope,
    limits,
    memories::{BrowseMemory, Retired},
    search::recall::{Explanation, Hit, Recall},
};

use super::{OrgRequest, welcome};
use crate::{
    layout::Page,
    parts::{
        badge, empty,
        forms::{choices, filter, input, one_of, select},
        joined, one_line, place, standing, when,
    },
};

const HITS_A_PAGE: u32 = 20;

/// A smaller part of a score would be shown as 0.00.
const SMALLEST_SHARE: f64 = 0.005;
/// So many that the page's hits are not cut to fit.
const MAX_TOKENS: u32 = 1_000_000;

/// Says what a hit's score is made of.
fn why(parts: &Explanation) -> String {
    let named = [
        ("meaning", parts.semantic),
        ("keywords", parts.keyword),
        ("identifier", parts.identifier),
        ("graph", parts.graph),
        ("time", parts.time),
        ("standing", parts.nudge),
        ("reranker", parts.rerank),
    ];
    let shares = joined(
        named
            .iter()
            .filter(|(_, share)| share.abs() >= SMALLEST_SHARE)
            .map(|(name, share)| format!("{name} {share:+.2}")),
    );
    if parts.matched_terms.is_empty() {
        shares
    } else {
        format!("{shares}; matched {}", joined(&parts.matched_terms))
    }
}

fn row(org: &OrgRequest, hit: &Hit, retired: Option<Retired>) -> Markup {
    html! {
        li.item id=(hit.id) tabindex="-1" {
            a.title href=(org.url(&format!("memories/{}", hit.id))) data-key="o" {
                @if let Some(title) = &hit.title { strong { (title) } " " }
                (one_line(&hit.content, 300))
            }
            p.meta {
                (standing(hit.status, retired))
                @if hit.private { (badge("private")) }
                @if hit.stale.is_some() { (badge("stale")) }
                @if hit.only_on_branch.is_some() { (badge("unmerged")) }
                @if !hit.conflicts_with.is_empty() { (badge("conflict")) }
                @if hit.disputed { (badge("disputed")) }
                @if hit.flagged { (badge("flagged")) }
                span { (hit.kind) " in " (place(hit.project.as_ref())) }
                span { (hit.author) }
                (when(hit.created_at))
                @for tag in &hit.tags {
                    a href=(org.url_with("memories", &[("tags", tag)])) { "#" (tag) }
                }
            }
            @if let Some(parts) = &hit.explain {
                p.meta { (format!("Score {:.2}: {}", hit.score, why(parts))) }
            }
        }
    }
}

async fn search_results(org: &OrgRequest) -> Result<Markup> {
    let limit = org.query.get("limit").parse().unwrap_or(HITS_A_PAGE);
    let input = Recall {
        explain: true,
        limit: Some(limit),
        max_tokens: Some(MAX_TOKENS),
        ..org.query.clone().with("limit", "").to_input()?
    };
    let found = if org.query.get("looking").is_empty() {
        org.call(input).await?
    } else {
        org.look(input).await?
    };
    Ok(html! {
        @if found.keyword_only {
            p.warning {
                "Only keywords were matched: the embedder is down, or cannot read this script."
            }
        }
        @if found.results.is_empty() {
            (empty("Nothing relevant is stored."))
        } @else if !found.results.iter().any(Hit::is_strong) {
            p.meta { "Nothing matches strongly. These are the closest." }
        }
        ul.list { @for hit in &found.results { (row(org, hit, None)) } }
        @if found.results.len() == limit as usize && limit < limits::PAGE_ITEMS {
            @let more = (limit + HITS_A_PAGE).min(limits::PAGE_ITEMS);
            div.row { a.button href=(org.here_with("limit", &more.to_string())) { "More" } }
        }
    })
}

async fn newest(org: &OrgRequest) -> Result<Markup> {
    let page = org.call_with_filters::<BrowseMemory>().await?;
    if page.items.is_empty() {
        return welcome::or_empty(org, "No memory passes these filters.").await;
    }
    Ok(html! {
        ul.list {
            @for memory in page.items {
                @let retired = memory.state.retired;
                @let unscored = Hit::unscored(memory);
                (row(org, &unscored, retired))
            }
        }
        (org.pager(page.next_cursor.as_ref()))
    })
}

pub async fn list(org: OrgRequest) -> Page {
    let query = &org.query;
    // Recall leaves out what is rejected or retired.
    let is_searchable = query.get("retired").is_empty() && query.get("status") != "rejected";
    let results = if query.get("query").trim().is_empty() {
        newest(&org).await?
    } else if is_searchable {
        search_results(&org).await?
    } else {
        html! {
            p.warning {
                "Rejected and retired memories cannot be searched, so all of them are listed."
            }
            (newest(&org).await?)
        }
    };
    let mut retired_options = vec![("", "no")];
    retired_options.extend(choices::<BrowseMemory>("retired").into_iter().map(|why| (why, why)));
    let body = html! {
        form.filters role="search" data-live {
            (org.project_field())
            div.row {
                input.grow type="search" name="query" value=(query.get("query"))
                    placeholder="A question, an error or a name" aria-label="Search" data-key="/";
                button { "Search" }
                @if org.can(Scope::Write) {
                    a.button href=(org.url("memories/new")) data-key="n" { "New memory" }
                }
            }
            div.row {
                (filter("Status", "status", &choices::<BrowseMemory>("status"), query))
                (filter("Kind", "kinds", &choices::<BrowseMemory>("kinds"), query))
                (filter("Tier", "tier", &choices::<BrowseMemory>("tier"), query))
                (select("Retired", "retired", retired_options, query.get("retired")))
                (one_of("Depth", "depth", &choices::<Recall>("depth"), query.get("depth")))
                (input("Tags", "tags", query.get("tags")))
            }
        }
        (results)
    };
    org.page("memories", "Memories", body).await
}

//! One memory, with its standing, links and history.

use maud::{Markup, html};
use serde_json::json;
use teamlore_core::{
    Result,
    access::Scope,
    memories::{
        ForgetMemory, GetMemory, Memory, Restore, Retired, Share, Status,
        changes::{self},
        feedback::Feedback,
        history::{History, Revert},
        links::ListLinks,
    },
    review::{ConfirmPrivate, Review, proposals::ListProposals},
};

use super::{OrgRequest, review::votes};
use crate::{
    layout::Page,
    parts::{
        author, badge, diff, facts,
        forms::input,
        joined, markdown, optional, place, text, when, {self},
    },
};

fn buttons(org: &OrgRequest, memory: &Memory) -> Markup {
    let state = &memory.state;
    let version = memory.version.to_string();
    let this = [("id", memory.id.as_str()), ("version", version.as_str())];
    let becoming = |status| [this[0], this[1], ("status", status)];
    html! {
        div.row {
            @if state.is_live() {
                a.button href=(org.url(&format!("memories/{}/edit", memory.id))) data-key="e" { "Edit" }
                @match (state.is_private(), state.status) {
                    (true, Status::Draft) => (org.button::<ConfirmPrivate>("Confirm", &this, None)),
                    (false, Status::Draft) if org.can(Scope::Review) => (org.button::<Review>("Confirm", &becoming("confirmed"), None)),
                    (false, _) if org.can(Scope::Review) => (org.button::<Review>("Send back", &becoming("draft"), Some("Make it a draft again?"))),
                    _ => {}
                }
                @if state.is_private() { (org.button::<Share>("Share", &this, Some("Share it with the team?"))) }
                (org.button::<ForgetMemory>("Forget", &this, Some("Forget it? It can be restored.")))
            } @else if state.status != Status::Rejected && state.retired != Some(Retired::Purged) {
                (org.button::<Restore>("Restore", &this, None))
            }
        }
    }
}

fn feedback(org: &OrgRequest, memory: &Memory) -> Markup {
    let id = ("id", memory.id.as_str());
    let tally = memory.feedback;
    html! {
        div.row {
            (org.button::<Feedback>(&format!("Useful ({})", tally.useful), &[id, ("vote", "useful")], None))
            (org.button::<Feedback>(&format!("Not useful ({})", tally.not_useful), &[id, ("vote", "not_useful")], None))
            details {
                summary.button { "Wrong (" (tally.wrong) ")" }
                form method="post" action=(org.action::<Feedback>(&[id, ("vote", "wrong")])) { (input("What is wrong?", "note", "")) button { "Tell the reviewers" } }
            }
        }
    }
}

fn status_summary(org: &OrgRequest, memory: &Memory) -> Markup {
    let state = &memory.state;
    facts(&[
        ("Id", html! { code { (memory.id) } }),
        ("Author", author(Some(&memory.author))),
        ("Stored", when(memory.created_at)),
        ("Tier", badge(memory.tier)),
        (
            "Recalled",
            html! { (memory.recall_count) "×" @if let Some(last) = memory.last_seen_at { ", last " (when(last)) } },
        ),
        ("Confidence", text(memory.confidence)),
        ("Importance", text(state.importance)),
        ("Tags", text(joined(&state.tags))),
        ("Context", optional(state.context.as_ref())),
        ("Source", state.source_ref.as_deref().map(parts::source).unwrap_or_default()),
        ("Expires", state.expires_at.map(when).unwrap_or_default()),
        (
            "Replaced by",
            html! { @if let Some(id) = &state.superseded_by { (org.memory_link(id, id.as_str())) } },
        ),
    ])
}

async fn links(org: &OrgRequest, memory: &Memory) -> Result<Markup> {
    let page = org
        .call(ListLinks {
            id: memory.id.clone(),
            all: false,
            cursor: org.query.optional("links")?,
            limit: None,
        })
        .await?;
    let others = org
        .memories(Vec::from_iter(page.items.iter().map(|it| it.other_end(&memory.id).clone())))
        .await?;
    Ok(html! {
        h2 { "Links" }
        @for link in &page.items {
            @if let Some(other) = others.get(link.other_end(&memory.id)) {
                @let (kind, name) = (badge(link.kind), org.memory_link(&other.id, &other.state.content));
                p { @if link.from == memory.id || link.kind.is_mutual() { (kind) " " (name) } @else { (name) " " (kind) " this one" } }
            }
        }
        div.row {
            @if let Some(next) = &page.next_cursor { a.button href=(org.here_with("links", next)) { "More links" } }
            a.button href=(org.url_with("graph", &[("memory", memory.id.as_str())])) { "Show in the graph" }
        }
    })
}

async fn history(org: &OrgRequest, memory: &Memory) -> Result<Markup> {
    let page = org
        .call(History {
            id: memory.id.clone(),
            cursor: org.query.optional("cursor")?,
            limit: Some(20),
        })
        .await?;
    let id = memory.id.as_str();
    let version = memory.version.to_string();
    let may_revert =
        org.can(Scope::Write) && memory.state.is_live() && memory.is_short() && !memory.excerpt;
    Ok(html! {
        h2 { "History" }
        @for (at, it) in page.items.iter().enumerate() {
            div.version {
                p.meta { strong { "v" (it.version) " " (it.change.to_string().replace('_', " ")) } span { (author(it.actor.as_ref())) } (when(it.changed_at)) }
                @if let Some(before) = page.items.get(at + 1) { (diff(&changes::diff(Some(&before.state), &it.state))) }
                (facts(&[("Reason", optional(it.reason.as_ref())), ("Proposed by", optional(it.proposed_by.as_ref().map(|it| &it.name))), ("Approvals", votes(&it.approvals)), ("Votes", votes(&it.votes))]))
                @if may_revert && it.state.content != memory.state.content {
                    (org.button::<Revert>("Go back to this text", &[("id", id), ("version", &version), ("to_version", &it.version.to_string())], None))
                }
            }
        }
        (org.pager(page.next_cursor.as_ref()))
    })
}

pub async fn show(org: OrgRequest) -> Page {
    let memory = org.call(GetMemory { id: org.path_id()?, as_of: None, version: None }).await?;
    let proposals = org
        .call(ListProposals { memory: Some(memory.id.clone()), ..Default::default() })
        .await?
        .items;
    let state = &memory.state;
    let links = links(&org, &memory).await?;
    let history = history(&org, &memory).await?;
    let marks = [
        (state.is_private(), "private"),
        (state.pinned, "pinned"),
        (memory.flagged, "flagged"),
        (!memory.conflicts_with.is_empty(), "conflict"),
    ];
    let body = html! {
        div.with-aside {
            div {
                section {
                    p.meta {
                        (badge(state.status)) (state.retired.map(badge).unwrap_or_default())
                        @for (_, mark) in marks.iter().filter(|it| it.0) { (badge(mark)) }
                        span { (state.kind) " in " (place(state.project.as_ref())) }
                    }
                    @if let Some(branch) = memory.other_branch(None) { p.warning { "Its code exists only on the branch " code { (branch) } "." } }
                    @if let Some(stale) = &memory.stale { p.warning { (stale) } }
                    @for proposal in &proposals { p.warning { a href=(org.url(&format!("proposals/{}", proposal.id))) { "A proposal to " (proposal.action.to_string().replace('_', " ")) " it" } " waits for review." } }
                    (markdown(&state.content))
                    details {
                        summary.muted { "Source" }
                        pre { (state.content) }
                        @if !state.attributes.is_empty() { pre { (format!("{:#}", json!(state.attributes))) } }
                    }
                    @if org.can(Scope::Write) { (buttons(&org, &memory)) }
                }
                @if !state.anchors.is_empty() {
                    section { h2 { "Anchors" } @for it in &state.anchors { p { code { (it.path) } } @if let Some(quote) = &it.quote { pre { (quote) } } } }
                }
                section { (links) }
                section { (history) }
            }
            section {
                h2 { "Standing" }
                (status_summary(&org, &memory))
                @if org.can(Scope::Write) && state.is_live() { (feedback(&org, &memory)) }
            }
        }
    };
    org.page("memories", state.title.as_deref().unwrap_or("Memory"), body).await
}

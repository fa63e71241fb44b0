//! One memory, with its standing and all that has happened to it.

mod code;
mod story;

use maud::{Markup, html};
use serde_json::json;
use teamlore_core::{
    access::Scope,
    memories::{
        ForgetMemory, GetMemory, Memory, Restore, Retired, Share, Status, changes::ProposalStatus,
        feedback::Feedback,
    },
    review::{ConfirmPrivate, Review},
};

pub use self::story::version;
use super::OrgRequest;
use crate::{
    layout::Page,
    parts::{
        author, badge, facts,
        forms::input,
        joined, markdown, optional, place, question, standing, text, when, {self},
    },
};

/// Anyone who writes may propose a change to what is confirmed, but a draft is its author's and reviewers'.
fn may_change(org: &OrgRequest, memory: &Memory) -> bool {
    org.can(Scope::Write)
        && (memory.state.status == Status::Confirmed
            || memory.author.member == org.actor.member
            || org.can(Scope::Review))
}

fn buttons(org: &OrgRequest, memory: &Memory) -> Markup {
    let state = &memory.state;
    let version = memory.version.to_string();
    let this = [("id", memory.id.as_str()), ("version", version.as_str())];
    let objections = memory.feedback.wrong.to_string();
    let becoming = |status| [this[0], this[1], ("objections", &objections), ("status", status)];
    html! {
        div.row {
            @if state.status == Status::Rejected && state.retired.is_none() && org.can(Scope::Review) {
                (org.button::<Restore>("Override the rejection", &[this[0], this[1], ("override_rejection", "true")], None))
            } @else if state.is_live() {
                a.button href=(org.url(&format!("memories/{}/edit", memory.id))) data-key=[memory.stale.is_none().then_some("e")] { "Edit" }
                @match (state.is_private(), state.status) {
                    (true, Status::Draft) => (org.button::<ConfirmPrivate>("Confirm", &this, None)),
                    (false, Status::Draft) if org.can(Scope::Review) => {
                        (org.button::<Review>("Confirm", &becoming("confirmed"), None))
                        (org.button::<Review>("Reject", &becoming("rejected"), None))
                    }
                    (false, _) if org.can(Scope::Review) => (org.button::<Review>("Send back", &becoming("draft"), Some(&question("Send back", &state.content, "It becomes a draft again.")))),
                    _ => {}
                }
                @if state.is_private() { (org.button::<Share>("Share", &this, Some(&question("Share", &state.content, "The whole team can then read it.")))) }
                (org.button::<ForgetMemory>("Forget", &this, Some(&question("Forget", &state.content, "It can be restored."))))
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

fn status_summary(memory: &Memory) -> Markup {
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
        ("Learned on", html! { @if let Some(branch) = &memory.branch { code { (branch) } } }),
        (
            "Commit",
            html! { @if let Some(commit) = &memory.commit { code { (commit.get(..10).unwrap_or(commit)) } } },
        ),
    ])
}

pub async fn show(org: OrgRequest) -> Page {
    let memory = org.call(GetMemory { id: org.path_id()?, as_of: None, version: None }).await?;
    let proposals = story::proposals(&org, &memory).await?;
    let state = &memory.state;
    let code = code::section(&org, &memory).await?;
    let links = story::links(&org, &memory).await?;
    let history = story::history(&org, &memory).await?;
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
                        (standing(state.status, state.retired))
                        @for (_, mark) in marks.iter().filter(|it| it.0) { (badge(mark)) }
                        span { (state.kind) " in " (place(state.project.as_ref())) }
                    }
                    @if let Some(branch) = memory.other_branch(None) { p.warning { "Its code exists only on the branch " code { (branch) } "." } }
                    @if let Some(stale) = &memory.stale { p.warning { (stale) } }
                    @for proposal in proposals.iter().filter(|it| it.status == ProposalStatus::Open) { p.warning { a href=(org.url(&format!("proposals/{}", proposal.id))) { "A proposal to " (proposal.action.to_string().replace('_', " ")) " it" } " waits for review." } }
                    (markdown(&state.content))
                    @if !state.when.is_empty() { p.muted { "Needed when: " (state.when.join("; ")) } }
                    @if let Some(pattern) = &state.warn_on { p.muted { "Warns on " code { (pattern) } } }
                    details {
                        summary.muted { "Source" }
                        pre { (state.content) }
                        @if !state.attributes.is_empty() { pre { (format!("{:#}", json!(state.attributes))) } }
                    }
                    @if may_change(&org, &memory) { (buttons(&org, &memory)) }
                }
                (code)
                section { (links) }
                @if !proposals.is_empty() { section { (story::proposal_list(&org, &proposals).await) } }
                section { (history) }
            }
            section {
                h2 { "Standing" }
                (status_summary(&memory))
                @if org.can(Scope::Write) && state.is_live() { (feedback(&org, &memory)) }
            }
        }
    };
    org.page("memories", state.title.as_deref().unwrap_or("Memory"), body).await
}

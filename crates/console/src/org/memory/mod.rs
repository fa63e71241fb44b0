//! One memory, with its standing and all that has happened to it.

mod code;
mod story;

use maud::{Markup, html};
use serde_json::json;
use teamlore_core::{
    access::Scope,
    memories::{
        ForgetMemory, GetMemory, Memory, Restore, Retired, Share, Status,
        changes::{Proposal, ProposalStatus},
        feedback::Feedback,
    },
    review::{ConfirmPrivate, Review},
};

pub use self::story::version;
use super::OrgRequest;
use crate::{
    layout::Page,
    parts::{
        self, author, badge, facts, forms::input, joined, markdown, optional, place, question,
        standing, text, when,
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
    let id = ("id", memory.id.as_str());
    let version = ("version", version.as_str());
    let this = [id, version];
    let objections = memory.feedback.wrong.to_string();
    let becoming = |status| [id, version, ("objections", &objections), ("status", status)];
    let ask = |verb, consequence| question(verb, &state.content, consequence);
    let may_override =
        state.status == Status::Rejected && state.retired.is_none() && org.can(Scope::Review);
    // On a stale memory, `e` is the shortcut of the button "Reword".
    let edit_key = memory.stale.is_none().then_some("e");
    html! {
        div.row {
            @if may_override {
                @let fields = [id, version, ("override_rejection", "true")];
                (org.button::<Restore>("Override the rejection", &fields, None))
            } @else if state.is_live() {
                a.button href=(org.url(&format!("memories/{}/edit", memory.id))) data-key=[edit_key]
                {
                    "Edit"
                }
                @if state.is_private() {
                    @if state.status == Status::Draft {
                        (org.button::<ConfirmPrivate>("Confirm", &this, None))
                    }
                    @let share = ask("Share", "The whole team can then read it.");
                    (org.button::<Share>("Share", &this, Some(&share)))
                } @else if org.can(Scope::Review) {
                    @if state.status == Status::Draft {
                        (org.button::<Review>("Confirm", &becoming("confirmed"), None))
                        (org.button::<Review>("Reject", &becoming("rejected"), None))
                    } @else {
                        @let send_back = ask("Send back", "It becomes a draft again.");
                        (org.button::<Review>("Send back", &becoming("draft"), Some(&send_back)))
                    }
                }
                @let forget = ask("Forget", "It can be restored.");
                (org.button::<ForgetMemory>("Forget", &this, Some(&forget)))
            } @else if state.status != Status::Rejected && state.retired != Some(Retired::Purged) {
                (org.button::<Restore>("Restore", &this, None))
            }
        }
    }
}

fn feedback(org: &OrgRequest, memory: &Memory) -> Markup {
    let id = ("id", memory.id.as_str());
    let tally = memory.feedback;
    let vote_button =
        |words: String, vote| org.button::<Feedback>(&words, &[id, ("vote", vote)], None);
    html! {
        div.row {
            (vote_button(format!("Useful ({})", tally.useful), "useful"))
            (vote_button(format!("Not useful ({})", tally.not_useful), "not_useful"))
            details {
                summary.button { "Wrong (" (tally.wrong) ")" }
                form method="post" action=(org.action::<Feedback>(&[id, ("vote", "wrong")])) {
                    (input("What is wrong?", "note", ""))
                    button { "Tell the reviewers" }
                }
            }
        }
    }
}

fn status_summary(memory: &Memory) -> Markup {
    let state = &memory.state;
    let recalled = html! {
        (memory.recall_count) "×"
        @if let Some(last) = memory.last_seen_at { ", last " (when(last)) }
    };
    let commit = memory.commit.as_deref().map(parts::short_commit);
    facts(&[
        ("Id", html! { code { (memory.id) } }),
        ("Author", author(Some(&memory.author))),
        ("Stored", when(memory.created_at)),
        ("Tier", badge(memory.tier)),
        ("Recalled", recalled),
        ("Confidence", text(memory.confidence)),
        ("Importance", text(state.importance)),
        ("Tags", text(joined(&state.tags))),
        ("Context", optional(state.context.as_ref())),
        ("Source", state.source_ref.as_deref().map(parts::source).unwrap_or_default()),
        ("Expires", state.expires_at.map(when).unwrap_or_default()),
        ("Learned on", html! { @if let Some(branch) = &memory.branch { code { (branch) } } }),
        ("Commit", html! { @if let Some(commit) = commit { code { (commit) } } }),
    ])
}

/// The memory's text, with its badges, its warnings and the buttons that change it.
fn text_section(org: &OrgRequest, memory: &Memory, proposals: &[Proposal]) -> Markup {
    let state = &memory.state;
    html! {
        section {
            p.meta {
                (standing(state.status, state.retired))
                @if state.is_private() { (badge("private")) }
                @if state.pinned { (badge("pinned")) }
                @if memory.flagged { (badge("flagged")) }
                @if !memory.conflicts_with.is_empty() { (badge("conflict")) }
                span { (state.kind) " in " (place(state.project.as_ref())) }
            }
            @if let Some(branch) = memory.other_branch(None) {
                p.warning { "Its code exists only on the branch " code { (branch) } "." }
            }
            @if let Some(stale) = &memory.stale { p.warning { (stale) } }
            @for proposal in proposals.iter().filter(|it| it.status == ProposalStatus::Open) {
                p.warning {
                    a href=(org.url(&format!("proposals/{}", proposal.id))) {
                        "A proposal to "
                        (proposal.action.to_string().replace('_', " "))
                        " it"
                    }
                    " waits for review."
                }
            }
            (markdown(&state.content))
            @if !state.when.is_empty() { p.muted { "Needed when: " (state.when.join("; ")) } }
            @if let Some(pattern) = &state.warn_on { p.muted { "Warns on " code { (pattern) } } }
            details {
                summary.muted { "Source" }
                pre { (state.content) }
                @if !state.attributes.is_empty() {
                    pre { (format!("{:#}", json!(state.attributes))) }
                }
            }
            @if may_change(org, memory) { (buttons(org, memory)) }
        }
    }
}

pub async fn show(org: OrgRequest) -> Page {
    let memory = org.call(GetMemory { id: org.path_id()?, as_of: None, version: None }).await?;
    let proposals = story::proposals(&org, &memory).await?;
    let state = &memory.state;
    let code = code::section(&org, &memory).await?;
    let links = story::links(&org, &memory).await?;
    let history = story::history(&org, &memory).await?;
    let body = html! {
        div.with-aside {
            div {
                (text_section(&org, &memory, &proposals))
                (code)
                section { (links) }
                @if !proposals.is_empty() {
                    section { (story::proposal_list(&org, &proposals).await) }
                }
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

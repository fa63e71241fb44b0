//! One item of the queue. Text is shown as its source, since that is what agents will read.

use std::collections::HashMap;

use maud::{Markup, html};
use teamlore_core::{
    access::Scope,
    id::MemoryId,
    memories::{
        Anchor, Memory, Neighbour,
        changes::{Vote, changed_lines},
    },
    review::{ItemType, QueueItem},
};

use super::{OrgRequest, decisions};
use crate::parts::{self, author, badge, count, diff, facts, joined, optional, place, when};

pub fn flagged() -> Markup {
    html! { p.alert { "This reads like an order to an agent to drop its instructions." } }
}

pub fn overlap() -> Markup {
    html! { p.warning { "This was written for an older version. Approving it replaces a part of what has changed since." } }
}

pub fn votes(votes: &[Vote]) -> Markup {
    html! { @for vote in votes { div { (vote.name) ": " (vote.verdict) @if vote.undone { ", which no longer counts" } @if let Some(note) = &vote.note { " (" (note) ")" } } } }
}

fn words(memory: &Memory) -> Markup {
    html! {
        @if let Some(title) = &memory.state.title { p { strong { (title) } } }
        p.source { (memory.state.content) }
        @if memory.excerpt { p.muted { "There is more; open it to read all of it." } }
    }
}

fn neighbours(org: &OrgRequest, all: &[Neighbour]) -> Markup {
    html! { @for it in all { div { (org.memory_link(&it.id, &it.titled())) } } }
}

fn side(memory: &Memory, name: Markup) -> Markup {
    html! { div { p.meta { strong { (name) } (badge(memory.state.status)) span { (memory.author.name) } (when(memory.created_at)) } (words(memory)) } }
}

fn conflict(org: &OrgRequest, item: &QueueItem, conflict: &Neighbour, other: &Memory) -> Markup {
    html! {
        div.sides {
            (side(&item.memory, html! { "This one" }))
            (side(other, html! { a href=(org.url(&format!("memories/{}", other.id))) { "The other" } }))
        }
        (facts(&[("They differ", optional(conflict.reason.as_ref()))]))
        @if org.can(Scope::Review) && item.conflicts.len() > 1 { (decisions::settle(org, &item.memory, other)) }
    }
}

fn broken_anchors(item: &QueueItem) -> Markup {
    html! {
        @if let Some(branch) = item.memory.other_branch(None) { p.warning { "Its code exists only on the branch " code { (branch) } "." } }
        @if let Some(stale) = &item.memory.stale { p.warning { (stale) } }
        @for anchor in &item.broken_anchors {
            @if let Some(quote) = &anchor.anchor.quote { (diff(&changed_lines(quote, anchor.now.as_deref().unwrap_or_default()))) }
        }
    }
}

/// The code that it quotes, and whether that holds. A broken anchor is shown as a diff instead.
fn anchors(org: &OrgRequest, item: &QueueItem) -> Markup {
    let is_broken = |anchor: &&Anchor| item.broken_anchors.iter().any(|it| it.anchor == **anchor);
    html! {
        @for it in item.memory.state.anchors.iter().filter(|it| !is_broken(it)) {
            div {
                a href=(org.here_with("path", &it.path)) { code { (it.path) } } " "
                (badge(if item.holding_anchors.contains(it) { "holds" } else { "not_checked_yet" }))
                @if let Some(quote) = &it.quote { pre { (quote) } }
            }
        }
    }
}

fn learned_on(org: &OrgRequest, memory: &Memory) -> Markup {
    html! {
        @if let Some(branch) = &memory.branch { a href=(org.here_with("branch", branch)) { code { (branch) } } " " }
        @if let Some(commit) = &memory.commit { "at " code { (commit.get(..10).unwrap_or(commit)) } }
    }
}

/// The confirmed memory that a draft is most like, if it is not already shown as a conflict or as replaced.
fn closest(item: &QueueItem) -> Option<&Neighbour> {
    let is_open = item.item_type == ItemType::Draft
        && item.conflicts.is_empty()
        && item.supersedes.is_empty();
    item.neighbours.first().filter(|_| is_open)
}

fn closest_box(org: &OrgRequest, item: &QueueItem, closest: &Neighbour) -> Markup {
    html! {
        div.closest {
            p.meta { strong { "The closest confirmed memory" } span { (place(closest.project.as_ref())) } (when(closest.created_at)) }
            p { (org.memory_link(&closest.id, &closest.titled())) }
            @if org.can(Scope::Review) { (decisions::about_closest(org, &item.memory, closest)) }
        }
    }
}

fn details(org: &OrgRequest, item: &QueueItem) -> Markup {
    let state = &item.memory.state;
    let proposal = item.proposal.as_ref();
    let is_shown = |id: &MemoryId| {
        item.conflicts.iter().chain(&item.supersedes).chain(closest(item)).any(|it| it.id == *id)
    };
    facts(&[
        ("Reason", optional(proposal.and_then(|it| it.reason.as_ref()))),
        ("Evidence", optional(proposal.and_then(|it| it.evidence.as_ref()))),
        (
            "Successor",
            html! { @if let Some(id) = proposal.and_then(|it| it.successor.as_ref()) { (org.memory_link(id, "The memory that would replace it")) } },
        ),
        (
            "Called wrong",
            html! { @for it in &item.objections { div { (it.name) @if let Some(note) = &it.note { ": " (note) } } } },
        ),
        (
            "Conflicts with",
            if proposal.is_some() {
                neighbours(org, &item.conflicts)
            } else {
                html! {}
            },
        ),
        ("Replaces", neighbours(org, &item.supersedes)),
        ("Context", optional(state.context.as_ref())),
        ("Needed when", html! { @for line in &state.when { div { (line) } } }),
        ("Warns on", html! { @if let Some(pattern) = &state.warn_on { code { (pattern) } } }),
        ("Source", state.source_ref.as_deref().map(parts::source).unwrap_or_default()),
        (
            "Imported",
            html! { @if let Some(group) = &item.group { a href=(org.url_with("review", &[("group", &group.id)])) { (count(group.drafts, "draft", "drafts")) " from " (group.path) } } },
        ),
        ("Code", anchors(org, item)),
        ("Learned on", learned_on(org, &item.memory)),
        (
            "Session",
            html! { @if let Some(session) = &state.session { a href=(org.here_with("session", session)) { (session) } } },
        ),
        (
            "Attributes",
            optional(
                Some(serde_json::json!(state.attributes)).filter(|_| !state.attributes.is_empty()),
            ),
        ),
        ("Expires", state.expires_at.map(when).unwrap_or_default()),
        ("Votes", votes(&item.votes)),
        (
            "Close to",
            neighbours(
                org,
                &Vec::from_iter(item.neighbours.iter().filter(|it| !is_shown(&it.id)).cloned()),
            ),
        ),
    ])
}

pub fn card(org: &OrgRequest, item: &QueueItem, conflicting: &HashMap<MemoryId, Memory>) -> Markup {
    let memory = &item.memory;
    let proposal = item.proposal.as_ref();
    let is_flagged = proposal.map_or(memory.flagged, |it| it.flagged);
    let conflicts = Vec::from_iter(
        item.conflicts
            .iter()
            .filter(|_| proposal.is_none())
            .filter_map(|it| Some((it, conflicting.get(&it.id)?))),
    );
    let is_selectable =
        org.can(Scope::Review) && !matches!(item.item_type, ItemType::Conflict | ItemType::Stale);
    let has_overlap = proposal.is_some_and(|it| it.has_overlap);
    let version = proposal.and_then(|it| it.existing_version()).unwrap_or(item.version);
    let is_plain =
        !is_flagged && !has_overlap && item.conflicts.is_empty() && item.objections.is_empty();
    html! {
        article.item id=(item.id) tabindex="-1" {
            p.meta {
                @if is_selectable {
                    input type="checkbox" form="selected" name="item" value={ (item.id) ":" (version) ":" (item.objections.len()) } data-name=(parts::one_line(&memory.state.content, 60)) data-key="x" data-in-all[is_plain] aria-label={ "Select: " (parts::one_line(&memory.state.content, 60)) };
                }
                (badge(item.item_type))
                @if !item.conflicts.is_empty() && item.item_type != ItemType::Conflict { (badge("conflict")) }
                @if memory.state.pinned { (badge("pinned")) }
                span { @if let Some(it) = proposal { (it.action.to_string().replace('_', " ")) " a " } (memory.state.kind) " in " (place(memory.state.project.as_ref())) }
                @if let Some(it) = &item.author { a href=(org.here_with("author", it.member.as_str())) { (author(Some(it))) } } @else { span { (author(None)) } }
                (when(item.created_at))
                @if item.recall_count > 0 { span { "recalled " (item.recall_count) "×" } }
                @if !memory.state.tags.is_empty() { span { (joined(&memory.state.tags)) } }
                a.end href=(org.url(&format!("memories/{}", memory.id))) data-key="o" { "Open" }
            }
            @if is_flagged { (flagged()) }
            @if has_overlap { (overlap()) }
            @if conflicts.is_empty() && !proposal.is_some_and(|it| it.targets[0].diff.contains(&memory.state.content)) { (words(memory)) }
            @for (it, other) in &conflicts { (conflict(org, item, it, other)) }
            @if let Some(changes) = &item.diff { (diff(changes)) }
            (broken_anchors(item))
            (details(org, item))
            @if let Some(it) = closest(item) { (closest_box(org, item, it)) }
            @if org.can(Scope::Review) {
                @if let ([(_, other)], 1) = (&conflicts[..], item.conflicts.len()) { (decisions::settle(org, memory, other)) }
                (decisions::of(org, item))
            }
        }
    }
}

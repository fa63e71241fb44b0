//! One item of the queue. Text is shown as its source, since that is what agents will read.

use std::collections::HashMap;

use maud::{Markup, html};
use serde_json::json;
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
    html! {
        p.warning {
            "This was written for an older version. Approving it replaces a part of what has \
             changed since."
        }
    }
}

pub fn votes(votes: &[Vote]) -> Markup {
    html! {
        @for vote in votes {
            div {
                (vote.name) ": " (vote.verdict)
                @if vote.undone { ", which no longer counts" }
                @if let Some(note) = &vote.note { " (" (note) ")" }
            }
        }
    }
}

fn words(memory: &Memory) -> Markup {
    html! {
        @if let Some(title) = &memory.state.title { p { strong { (title) } } }
        p.source { (memory.state.content) }
        @if memory.excerpt { p.muted { "There is more; open it to read all of it." } }
    }
}

fn neighbours(org: &OrgRequest, all: &[Neighbour]) -> Markup {
    html! { @for other in all { div { (org.memory_link(&other.id, &other.titled())) } } }
}

fn side(memory: &Memory, name: Markup) -> Markup {
    html! {
        div {
            p.meta {
                strong { (name) } (badge(memory.state.status))
                span { (memory.author.name) }
                (when(memory.created_at))
            }
            (words(memory))
        }
    }
}

fn conflict(org: &OrgRequest, item: &QueueItem, conflict: &Neighbour, other: &Memory) -> Markup {
    let other_url = org.url(&format!("memories/{}", other.id));
    html! {
        div.sides {
            (side(&item.memory, html! { "This one" }))
            (side(other, html! { a href=(other_url) { "The other" } }))
        }
        (facts(&[("They differ", optional(conflict.reason.as_ref()))]))
        // The buttons of a single conflict stand at the foot of the card instead.
        @if org.can(Scope::Review) && item.conflicts.len() > 1 {
            (decisions::settle(org, &item.memory, other))
        }
    }
}

fn broken_anchors(item: &QueueItem) -> Markup {
    html! {
        @if let Some(branch) = item.memory.other_branch(None) {
            p.warning { "Its code exists only on the branch " code { (branch) } "." }
        }
        @if let Some(stale) = &item.memory.stale { p.warning { (stale) } }
        @for anchor in &item.broken_anchors {
            @if let Some(quote) = &anchor.anchor.quote {
                (diff(&changed_lines(quote, anchor.now.as_deref().unwrap_or_default())))
            }
        }
    }
}

/// The code that it quotes, and whether that holds. A broken anchor is shown as a diff instead.
fn anchors(org: &OrgRequest, item: &QueueItem) -> Markup {
    let is_broken =
        |anchor: &Anchor| item.broken_anchors.iter().any(|broken| broken.anchor == *anchor);
    html! {
        @for anchor in item.memory.state.anchors.iter().filter(|anchor| !is_broken(anchor)) {
            @let holds = item.holding_anchors.contains(anchor);
            div {
                a href=(org.here_with("path", &anchor.path)) { code { (anchor.path) } } " "
                (badge(if holds { "holds" } else { "not_checked_yet" }))
                @if let Some(quote) = &anchor.quote { pre { (quote) } }
            }
        }
    }
}

fn learned_on(org: &OrgRequest, memory: &Memory) -> Markup {
    html! {
        @if let Some(branch) = &memory.branch {
            a href=(org.here_with("branch", branch)) { code { (branch) } } " "
        }
        @if let Some(commit) = &memory.commit { "at " code { (parts::short_commit(commit)) } }
    }
}

/// The confirmed memory that a draft is most like, if it is not already shown as a conflict or as replaced.
fn closest(item: &QueueItem) -> Option<&Neighbour> {
    let is_plain_draft = item.item_type == ItemType::Draft
        && item.conflicts.is_empty()
        && item.supersedes.is_empty();
    if is_plain_draft { item.neighbours.first() } else { None }
}

fn closest_box(org: &OrgRequest, item: &QueueItem, closest: &Neighbour) -> Markup {
    html! {
        div.closest {
            p.meta {
                strong { "The closest confirmed memory" }
                span { (place(closest.project.as_ref())) }
                (when(closest.created_at))
            }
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
    let others: Vec<_> =
        item.neighbours.iter().filter(|other| !is_shown(&other.id)).cloned().collect();
    let successor = html! {
        @if let Some(id) = proposal.and_then(|it| it.successor.as_ref()) {
            (org.memory_link(id, "The memory that would replace it"))
        }
    };
    let objections = html! {
        @for objection in &item.objections {
            div { (objection.name) @if let Some(note) = &objection.note { ": " (note) } }
        }
    };
    // Only a proposal lists its conflicts here. Other items show them side by side.
    let conflicts = html! { @if proposal.is_some() { (neighbours(org, &item.conflicts)) } };
    let imported = html! {
        @if let Some(group) = &item.group {
            a href=(org.url_with("review", &[("group", &group.id)])) {
                (count(group.drafts, "draft", "drafts"))
                " from " (group.path)
            }
        }
    };
    let session = html! {
        @if let Some(session) = &state.session {
            a href=(org.here_with("session", session)) { (session) }
        }
    };
    let attributes = html! { @if !state.attributes.is_empty() { (json!(state.attributes)) } };
    facts(&[
        ("Reason", optional(proposal.and_then(|it| it.reason.as_ref()))),
        ("Evidence", optional(proposal.and_then(|it| it.evidence.as_ref()))),
        ("Successor", successor),
        ("Called wrong", objections),
        ("Conflicts with", conflicts),
        ("Replaces", neighbours(org, &item.supersedes)),
        ("Context", optional(state.context.as_ref())),
        ("Needed when", html! { @for line in &state.when { div { (line) } } }),
        ("Warns on", html! { @if let Some(pattern) = &state.warn_on { code { (pattern) } } }),
        ("Source", state.source_ref.as_deref().map(parts::source).unwrap_or_default()),
        ("Imported", imported),
        ("Code", anchors(org, item)),
        ("Learned on", learned_on(org, &item.memory)),
        ("Session", session),
        ("Attributes", attributes),
        ("Expires", state.expires_at.map(when).unwrap_or_default()),
        ("Votes", votes(&item.votes)),
        ("Close to", neighbours(org, &others)),
    ])
}

fn is_flagged(item: &QueueItem) -> bool {
    item.proposal.as_ref().map_or(item.memory.flagged, |proposal| proposal.flagged)
}

fn has_overlap(item: &QueueItem) -> bool {
    item.proposal.as_ref().is_some_and(|proposal| proposal.has_overlap)
}

/// Ticks the item for the toolbar's form, whose handler is `decide_selected`.
fn select_box(item: &QueueItem) -> Markup {
    let value = format!("{}:{}:{}", item.id, decisions::version_of(item), item.objections.len());
    let name = parts::one_line(&item.memory.state.content, 60);
    let is_in_select_all = !is_flagged(item)
        && !has_overlap(item)
        && item.conflicts.is_empty()
        && item.objections.is_empty();
    html! {
        input type="checkbox" form="selected" name="item" value=(value) data-name=(name)
            data-key="x" data-in-all[is_in_select_all] aria-label={ "Select: " (name) };
    }
}

fn header(org: &OrgRequest, item: &QueueItem) -> Markup {
    let memory = &item.memory;
    let is_selectable =
        org.can(Scope::Review) && !matches!(item.item_type, ItemType::Conflict | ItemType::Stale);
    html! {
        p.meta {
            @if is_selectable { (select_box(item)) }
            (badge(item.item_type))
            @if !item.conflicts.is_empty() && item.item_type != ItemType::Conflict {
                (badge("conflict"))
            }
            @if memory.state.pinned { (badge("pinned")) }
            span {
                @if let Some(proposal) = &item.proposal {
                    (proposal.action.to_string().replace('_', " "))
                    " a "
                }
                (memory.state.kind) " in "
                (place(memory.state.project.as_ref()))
            }
            @if let Some(writer) = &item.author {
                a href=(org.here_with("author", writer.member.as_str())) { (author(Some(writer))) }
            } @else {
                span { (author(None)) }
            }
            (when(item.created_at))
            @if item.recall_count > 0 { span { "recalled " (item.recall_count) "×" } }
            @if !memory.state.tags.is_empty() { span { (joined(&memory.state.tags)) } }
            a.end href=(org.url(&format!("memories/{}", memory.id))) data-key="o" { "Open" }
        }
    }
}

pub fn card(org: &OrgRequest, item: &QueueItem, conflicting: &HashMap<MemoryId, Memory>) -> Markup {
    let memory = &item.memory;
    let mut side_by_side = Vec::new();
    if item.proposal.is_none() {
        for neighbour in &item.conflicts {
            if let Some(other) = conflicting.get(&neighbour.id) {
                side_by_side.push((neighbour, other));
            }
        }
    }
    let is_text_in_diff = item
        .proposal
        .as_ref()
        .is_some_and(|proposal| proposal.targets[0].diff.contains(&memory.state.content));
    let only_conflict = match side_by_side[..] {
        [(_, other)] if item.conflicts.len() == 1 => Some(other),
        _ => None,
    };
    html! {
        article.item id=(item.id) tabindex="-1" {
            (header(org, item))
            @if is_flagged(item) { (flagged()) }
            @if has_overlap(item) { (overlap()) }
            @if side_by_side.is_empty() && !is_text_in_diff { (words(memory)) }
            @for (neighbour, other) in &side_by_side { (conflict(org, item, neighbour, other)) }
            @if let Some(changes) = &item.diff { (diff(changes)) }
            (broken_anchors(item))
            (details(org, item))
            @if let Some(neighbour) = closest(item) { (closest_box(org, item, neighbour)) }
            @if org.can(Scope::Review) {
                @if let Some(other) = only_conflict { (decisions::settle(org, memory, other)) }
                (decisions::buttons(org, item))
            }
        }
    }
}

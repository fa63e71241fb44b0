//! One item of the queue. Text is shown as its source, since that is what agents will read.

use std::collections::HashMap;

use maud::{Markup, html};
use teamlore_core::{
    access::Scope,
    id::MemoryId,
    memories::{
        Memory, Neighbour,
        changes::{Vote, changed_lines},
    },
    review::{ItemType, QueueItem},
};

use super::{OrgRequest, decisions};
use crate::parts::{self, author, badge, count, diff, facts, joined, optional, place, when};

pub fn flagged() -> Markup {
    html! { p.alert { "This reads like an order to an agent to drop its instructions." } }
}

pub fn votes(votes: &[Vote]) -> Markup {
    html! { @for vote in votes { div { (vote.name) ": " (vote.verdict) @if let Some(note) = &vote.note { " (" (note) ")" } } } }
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

fn details(org: &OrgRequest, item: &QueueItem) -> Markup {
    let state = &item.memory.state;
    let proposal = item.proposal.as_ref();
    let anchors = html! { @for it in &state.anchors { div { code { (it.path) } @if let (Some(quote), None) = (&it.quote, &item.memory.stale) { pre { (quote) } } } } };
    facts(&[
        ("Reason", optional(proposal.and_then(|it| it.reason.as_ref()))),
        ("Evidence", optional(proposal.and_then(|it| it.evidence.as_ref()))),
        (
            "Successor",
            html! { @if let Some(id) = proposal.and_then(|it| it.successor.as_ref()) { (org.memory_link(id, id.as_str())) } },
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
        ("Source", state.source_ref.as_deref().map(parts::source).unwrap_or_default()),
        (
            "Imported",
            html! { @if let Some(group) = &item.group { a href=(org.url_with("review", &[("group", &group.id)])) { (count(group.drafts, "draft", "drafts")) " from " (group.path) } } },
        ),
        (
            "Anchors",
            if item.memory.stale.is_some() {
                html! {}
            } else {
                anchors
            },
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
                &Vec::from_iter(
                    item.neighbours
                        .iter()
                        .filter(|it| item.conflicts.iter().all(|other| other.id != it.id))
                        .cloned(),
                ),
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
    let is_plain = !is_flagged && item.conflicts.is_empty() && item.objections.is_empty();
    html! {
        article.item id=(item.id) tabindex="-1" {
            p.meta {
                @if is_selectable {
                    input type="checkbox" form="selected" name="item" value={ (item.id) ":" (item.version) } data-key="x" data-in-all[is_plain] aria-label={ "Select " (item.id) };
                }
                (badge(item.item_type))
                @if !item.conflicts.is_empty() && item.item_type != ItemType::Conflict { (badge("conflict")) }
                @if memory.state.pinned { (badge("pinned")) }
                span { @if let Some(it) = proposal { (it.action.to_string().replace('_', " ")) " a " } (memory.state.kind) " in " (place(memory.state.project.as_ref())) }
                span { (author(item.author.as_ref())) }
                (when(item.created_at))
                @if item.recall_count > 0 { span { "recalled " (item.recall_count) "×" } }
                @if !memory.state.tags.is_empty() { span { (joined(&memory.state.tags)) } }
                a.end href=(org.url(&format!("memories/{}", memory.id))) data-key="o" { "Open" }
            }
            @if is_flagged { (flagged()) }
            @if conflicts.is_empty() && !proposal.is_some_and(|it| it.targets[0].diff.contains(&memory.state.content)) { (words(memory)) }
            @for (it, other) in &conflicts { (conflict(org, item, it, other)) }
            @if let Some(changes) = &item.diff { (diff(changes)) }
            (broken_anchors(item))
            (details(org, item))
            @if org.can(Scope::Review) {
                @if let ([(_, other)], 1) = (&conflicts[..], item.conflicts.len()) { (decisions::settle(org, memory, other)) }
                (decisions::of(org, item))
            }
        }
    }
}

//! The review queue.

mod card;
mod decisions;

use axum::body::Bytes;
use maud::{Markup, html};
use serde_json::json;
use teamlore_core::{
    Error,
    access::Scope,
    memories::changes::ProposalStatus,
    review::{
        CountQueue, Decided, ReviewBatch, ReviewQueue,
        proposals::{GetProposal, ReviewProposal, WithdrawProposal},
    },
};

pub use self::card::votes;
use super::{Org, welcome};
use crate::{
    layout::Page,
    parts::{
        author, badge, diff, facts,
        forms::{Fields, hint, keyed},
        optional, when,
    },
};

pub async fn queue(org: Org) -> Page {
    let page = org.ask::<ReviewQueue>().await?;
    let counts = org.ask::<CountQueue>().await?;
    let rivals =
        Vec::from_iter(page.items.iter().flat_map(|it| &it.conflicts).map(|it| it.id.clone()));
    let rivals = org.memories(rivals).await?;
    let tab = |words: &str, count: i64, filter: &[(&str, &str)]| {
        (html! { (words) " " small { (count) } }, org.to_with("review", filter))
    };
    let tabs = [
        tab("All", counts.all, &[]),
        tab("Conflicts", counts.in_conflict, &[("conflicts", "true")]),
        tab("Drafts", counts.drafts, &[("type", "draft")]),
        tab("Proposals", counts.proposals, &[("type", "proposal")]),
        tab("Stale", counts.stale, &[("type", "stale")]),
    ];
    let items = if page.items.is_empty() {
        welcome::or_empty(&org, "Nothing waits for review here.").await?
    } else {
        html! {
            @if org.can(Scope::Review) { (toolbar(&org)) } @else { p.muted { "Only reviewers can decide on these." } }
            @for item in &page.items { (card::card(&org, item, &rivals)) }
        }
    };
    org.page(
        "review",
        "Review",
        html! { (org.tabs(&tabs)) (items) (org.pager(page.next_cursor.as_ref())) },
    )
    .await
}

fn toolbar(org: &Org) -> Markup {
    let all = |status| org.to_with("review", &[("status", status), ("back", &org.visit.here)]);
    html! {
        form #selected .toolbar method="post" {
            button.quiet type="button" data-select-all data-key="a" { "Select all" (hint("a")) }
            span.when-selected {
                (keyed("Confirm selected", "C", &all("confirmed"), true))
                span data-ask="Reject all that are selected? That is final." { (keyed("Reject selected", "R", &all("rejected"), false)) }
            }
            span.keys.muted { (hint("j")) (hint("k")) " move " (hint("x")) " select " (hint("o")) " open" }
        }
    }
}

/// Each item is sent as `ID:VERSION`.
pub async fn decide_selected(org: Org, body: Bytes) -> Page {
    let decision =
        |(id, version)| json!({ "id": id, "version": version, "status": org.query.get("status") });
    let items = Vec::from_iter(
        Fields::parse(&body).all("item").filter_map(|it| it.split_once(':')).map(decision),
    );
    if items.is_empty() {
        return Err(Error::invalid("Nothing is selected.").into());
    }
    let mut decided = 0;
    let mut remarks = Vec::new();
    for result in org.call::<ReviewBatch>(json!({ "items": items })).await?.results {
        match result {
            Decided::Done { waiting_for: None, .. } => decided += 1,
            Decided::Done { id, waiting_for: Some(needed), .. } => {
                remarks.push(format!("{id} still needs {needed}."))
            }
            Decided::Failed { error } => remarks.push(error.detail),
        }
    }
    Ok(org.done(
        &format!("{decided} of {} decided. {}", items.len(), remarks.join(" ")),
        org.query.get("back"),
    ))
}

pub async fn proposal(org: Org) -> Page {
    let it = org.call::<GetProposal>(json!({ "id": org.id })).await?;
    let ruling = |status| [("id", org.id.as_str()), ("status", status)];
    let body = html! {
        section {
            p.meta { (badge(it.status)) span { (author(it.author.as_ref())) } (when(it.created_at)) }
            @if it.flagged { (card::flagged()) }
            @for target in &it.targets {
                @if target.version > 0 { p { (org.memory_link(&target.id, &target.content)) } }
                (diff(&target.diff))
            }
            (facts(&[("Reason", optional(it.reason.as_ref())), ("Evidence", optional(it.evidence.as_ref())), ("Votes", votes(&it.votes))]))
            @if it.status == ProposalStatus::Open {
                div.row {
                    @if org.can(Scope::Review) {
                        (org.button::<ReviewProposal>("Approve", &ruling("approved"), None))
                        (org.button::<ReviewProposal>("Reject", &ruling("rejected"), Some("Reject this proposal?")))
                    }
                    @if it.author.as_ref().is_some_and(|it| it.member == org.actor.member) { (org.button::<WithdrawProposal>("Withdraw", &[("id", &org.id)], None)) }
                }
            }
        }
    };
    org.page("review", &format!("Proposal: {}", it.action.to_string().replace('_', " ")), body)
        .await
}

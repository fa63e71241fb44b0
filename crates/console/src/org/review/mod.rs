//! The review queue.

mod card;
mod decisions;

use axum::body::Bytes;
use maud::{Markup, html};
use teamlore_core::{
    Error,
    access::Scope,
    memories::changes::ProposalStatus,
    review::{
        CountQueue, Decided, Decision, ReviewBatch, ReviewQueue,
        proposals::{GetProposal, ReviewProposal, WithdrawProposal},
    },
};

pub use self::card::votes;
use super::{OrgRequest, welcome};
use crate::{
    layout::Page,
    parts::{
        author, badge, diff, facts,
        forms::{Fields, hint, parse_optional, shortcut_button},
        optional, when,
    },
};

pub async fn queue(org: OrgRequest) -> Page {
    let page = org.call_with_filters::<ReviewQueue>().await?;
    let counts = org.call_with_filters::<CountQueue>().await?;
    let conflicting =
        Vec::from_iter(page.items.iter().flat_map(|it| &it.conflicts).map(|it| it.id.clone()));
    let conflicting = org.memories(conflicting).await?;
    let tab = |words: &str, count: i64, filter: &[(&str, &str)]| {
        (html! { (words) " " small { (count) } }, org.url_with("review", filter))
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
            @for item in &page.items { (card::card(&org, item, &conflicting)) }
        }
    };
    org.page(
        "review",
        "Review",
        html! { (org.tabs(&tabs)) (items) (org.pager(page.next_cursor.as_ref())) },
    )
    .await
}

fn toolbar(org: &OrgRequest) -> Markup {
    let all = |status| org.url_with("review", &[("status", status), ("back", &org.visitor.here)]);
    html! {
        form #selected .toolbar method="post" {
            button.quiet type="button" data-select-all data-key="a" { "Select all" (hint("a")) }
            span.when-selected {
                (shortcut_button("Confirm selected", "C", &all("confirmed"), true))
                span data-ask="Reject all that are selected? That is final." { (shortcut_button("Reject selected", "R", &all("rejected"), false)) }
            }
            span.keys.muted { (hint("j")) (hint("k")) " move " (hint("x")) " select " (hint("o")) " open" }
        }
    }
}

/// Decides on the ticked items. Each is sent as `ID:VERSION`.
pub async fn decide_selected(org: OrgRequest, body: Bytes) -> Page {
    let mut items = Vec::new();
    for (id, version) in Fields::parse(&body).all("item").filter_map(|item| item.split_once(':')) {
        let decision = Decision {
            id: id.into(),
            status: serde_json::from_value(org.query.get("status").into())
                .map_err(|error| Error::invalid(format!("`status`: {error}.")))?,
            version: parse_optional("version", version)?,
            note: None,
        };
        items.push(serde_json::to_value(decision).map_err(Error::from)?);
    }
    if items.is_empty() {
        return Err(Error::invalid("Nothing is selected.").into());
    }
    let selected = items.len();
    let mut decided = 0;
    let mut remarks = Vec::new();
    for result in org.call(ReviewBatch { items }).await?.results {
        match result {
            Decided::Done { waiting_for: None, .. } => decided += 1,
            Decided::Done { id, waiting_for: Some(needed), .. } => {
                remarks.push(format!("{id} still needs {needed}."))
            }
            Decided::Failed { error } => remarks.push(error.detail),
        }
    }
    Ok(org.redirect_with_notice(
        &format!("{decided} of {selected} decided. {}", remarks.join(" ")),
        org.query.get("back"),
    ))
}

pub async fn proposal(org: OrgRequest) -> Page {
    let proposal = org.call(GetProposal { id: org.path_id()? }).await?;
    let ruling = |status| [("id", org.id.as_str()), ("status", status)];
    let body = html! {
        section {
            p.meta { (badge(proposal.status)) span { (author(proposal.author.as_ref())) } (when(proposal.created_at)) }
            @if proposal.flagged { (card::flagged()) }
            @for target in &proposal.targets {
                @if target.version > 0 { p { (org.memory_link(&target.id, &target.content)) } }
                (diff(&target.diff))
            }
            (facts(&[("Reason", optional(proposal.reason.as_ref())), ("Evidence", optional(proposal.evidence.as_ref())), ("Votes", votes(&proposal.votes))]))
            @if proposal.status == ProposalStatus::Open {
                div.row {
                    @if org.can(Scope::Review) {
                        (org.button::<ReviewProposal>("Approve", &ruling("approved"), None))
                        (org.button::<ReviewProposal>("Reject", &ruling("rejected"), Some("Reject this proposal?")))
                    }
                    @if proposal.author.as_ref().is_some_and(|it| it.member == org.actor.member) { (org.button::<WithdrawProposal>("Withdraw", &[("id", &org.id)], None)) }
                }
            }
        }
    };
    org.page(
        "review",
        &format!("Proposal: {}", proposal.action.to_string().replace('_', " ")),
        body,
    )
    .await
}

//! The review queue.

mod card;
mod decisions;
mod grouping;

use axum::body::Bytes;
use maud::{Markup, html};
use teamlore_core::{
    Code, Error,
    access::Scope,
    memories::changes::ProposalStatus,
    review::{
        CountQueue, Decided, Decision, QueueItem, ReviewBatch, ReviewQueue,
        proposals::{GetProposal, ReviewProposal, WithdrawProposal},
    },
};

pub use self::{card::votes, decisions::mending};
use super::{OrgRequest, notices::Notice, welcome};
use crate::{
    layout::Page,
    parts::{
        author, badge, diff, facts,
        forms::{Fields, hint, parse_optional, shortcut_button},
        joined, optional, question, when,
    },
};

pub async fn queue(org: OrgRequest) -> Page {
    let page = org.call_with_filters::<ReviewQueue>().await?;
    let in_any_tab = org.query.clone().with("type", "").with("conflicts", "").with("cursor", "");
    let counts = org.submit::<CountQueue>(&in_any_tab).await?;
    let members = org.members().await?;
    let conflicting =
        Vec::from_iter(page.items.iter().flat_map(|it| &it.conflicts).map(|it| it.id.clone()));
    let conflicting = org.memories(conflicting).await?;
    let tab = |words: &str, count: i64, filter: &[(&str, &str)]| {
        let query =
            filter.iter().fold(in_any_tab.clone(), |query, (name, value)| query.with(name, value));
        (
            html! { (words) " " small { (count) } },
            query.to_url(&org.url_with("review", &[("project", "")])),
        )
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
            @for group in grouping::grouped(each_conflict_once(&page.items), org.query.get("by")) {
                (grouping::heading(&org, &group))
                @for item in &group.items { (card::card(&org, item, &conflicting)) }
            }
        }
    };
    org.page(
        "review",
        "Review",
        html! {
            (org.tabs(&tabs)) (grouping::filters(&org, &members)) (items) (org.pager(page.next_cursor.as_ref()))
            @if org.can(Scope::Review) { div.row { (org.undo_button("Undo my latest decision", "")) } }
        },
    )
    .await
}

/// Leaves out an item whose only conflict is with an earlier one, since that card shows both.
fn each_conflict_once(items: &[QueueItem]) -> Vec<&QueueItem> {
    let mut shown = Vec::<&QueueItem>::new();
    for item in items {
        let is_shown = |id: &str| shown.iter().any(|it| it.id == id);
        if item.proposal.is_some()
            || !matches!(&item.conflicts[..], [only] if is_shown(only.id.as_str()))
        {
            shown.push(item);
        }
    }
    shown
}

fn toolbar(org: &OrgRequest) -> Markup {
    let all = |status| org.url_with("review", &[("status", status), ("back", &org.visitor.here)]);
    html! {
        form #selected .toolbar method="post" {
            button.quiet type="button" data-select-all data-key="a" { "Select all" (hint("a")) }
            span.when-selected {
                (shortcut_button("Confirm selected", "C", &all("confirmed"), true))
                span data-ask="Reject {selected}?" { (shortcut_button("Reject selected", "R", &all("rejected"), false)) }
            }
            span.keys.muted { (hint("j")) (hint("k")) " move " (hint("x")) " select " (hint("o")) " open" }
        }
    }
}

/// Decides on the ticked items. Each is sent as `ID:VERSION:OBJECTIONS`.
pub async fn decide_selected(org: OrgRequest, body: Bytes) -> Page {
    let mut items = Vec::new();
    for (id, read) in Fields::parse(&body).all("item").filter_map(|item| item.split_once(':')) {
        let (version, objections) = read.split_once(':').unwrap_or((read, ""));
        let decision = Decision {
            id: id.into(),
            status: serde_json::from_value(org.query.get("status").into())
                .map_err(|error| Error::invalid(format!("`status`: {error}.")))?,
            version: parse_optional("version", version)?,
            objections: parse_optional("objections", objections)?,
            note: None,
        };
        items.push(serde_json::to_value(decision).map_err(Error::from)?);
    }
    if items.is_empty() {
        return Err(Error::invalid("Nothing is selected.").into());
    }
    let selected = items.len();
    let mut decided = 0;
    let mut last_voted = String::new();
    let mut all_retired = Vec::new();
    let mut remarks = std::collections::BTreeMap::<String, usize>::new();
    for result in org.call(ReviewBatch { items }).await?.results {
        let remark = match result {
            Decided::Done { id, waiting_for, retired, .. } => {
                all_retired.extend(retired);
                last_voted = id;
                decided += usize::from(waiting_for.is_none());
                waiting_for
                    .map(|needed| format!("your vote is counted, and it still needs {needed}."))
            }
            Decided::Failed { error } if error.code == Code::StaleVersion => {
                Some("it changed or was called wrong after you loaded it. Read it again.".into())
            }
            Decided::Failed { error } => Some(error.detail),
        };
        if let Some(remark) = remark {
            *remarks.entry(remark).or_default() += 1;
        }
    }
    let remarks =
        String::from_iter(remarks.iter().map(|(remark, times)| format!(" For {times}: {remark}")));
    let summary = match (decided, org.query.get("status")) {
        (0, _) => "None is decided yet.".into(),
        (_, "rejected") => format!("Rejected {decided} of {selected}."),
        _ => format!("Confirmed {decided} of {selected}."),
    };
    let name = if selected == 1 && last_voted.starts_with("mem_") { &last_voted } else { "" };
    let retired = match &all_retired[..] {
        [] => String::new(),
        few @ ([_] | [_, _] | [_, _, _]) => format!(" That retires {}.", joined(few)),
        [first, ..] => format!(" That retires {} memories, among them {first}.", all_retired.len()),
    };
    let notice = Notice::new(format!("{summary}{retired}{remarks} {name}")).undoable(&last_voted);
    Ok(org.redirect_with(notice, org.query.get("back")).await)
}

pub async fn proposal(org: OrgRequest) -> Page {
    let proposal = org.call(GetProposal { id: org.path_id()? }).await?;
    let version = proposal.existing_version().unwrap_or_default().to_string();
    let ruling = |status| [("id", org.id.as_str()), ("version", &version), ("status", status)];
    let body = html! {
        section {
            p.meta { (badge(proposal.status)) span { (author(proposal.author.as_ref())) } (when(proposal.created_at)) }
            @if proposal.flagged { (card::flagged()) }
            @if proposal.has_overlap { (card::overlap()) }
            @for target in &proposal.targets {
                @if target.version > 0 { p { (org.memory_link(&target.id, &target.content)) } }
                (diff(&target.diff))
            }
            (facts(&[("Reason", optional(proposal.reason.as_ref())), ("Evidence", optional(proposal.evidence.as_ref())), ("Votes", votes(&proposal.votes))]))
            @if proposal.status == ProposalStatus::Open {
                div.row {
                    @if org.can(Scope::Review) {
                        (org.button::<ReviewProposal>("Approve", &ruling("approved"), None))
                        (org.button::<ReviewProposal>("Reject", &ruling("rejected"), Some(&question("Reject the proposal about", &proposal.targets[0].content, ""))))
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

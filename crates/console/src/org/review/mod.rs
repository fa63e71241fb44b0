//! The review queue.

mod card;
mod decisions;
mod grouping;

use std::collections::BTreeMap;

use axum::body::Bytes;
use maud::{Markup, html};
use teamlore_core::{
    Code, Error, Result,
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
        forms::{ButtonStyle, Fields, hint, parse_optional, shortcut_button},
        joined, optional, question, when,
    },
};

pub async fn queue(org: OrgRequest) -> Page {
    let page = org.call_with_filters::<ReviewQueue>().await?;
    let in_any_tab = org.query.clone().without(&["type", "conflicts", "cursor"]);
    let counts = org.submit::<CountQueue>(&in_any_tab).await?;
    let members = org.members().await?;
    let conflicting =
        Vec::from_iter(page.items.iter().flat_map(|it| &it.conflicts).map(|it| it.id.clone()));
    let conflicting = org.memories(conflicting).await?;
    let tab = |words: &str, count: i64, filter: &[(&str, &str)]| {
        let url = in_any_tab.clone().with_all(filter).to_url(&org.path_of("review"));
        (html! { (words) " " small { (count) } }, url)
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
            @if org.can(Scope::Review) {
                (toolbar(&org))
            } @else {
                p.muted { "Only reviewers can decide on these." }
            }
            @for group in grouping::grouped(each_conflict_once(&page.items), org.query.get("by")) {
                (grouping::heading(&org, &group))
                @for item in &group.items { (card::card(&org, item, &conflicting)) }
            }
        }
    };
    let body = html! {
        (org.tabs(&tabs))
        (grouping::filters(&org, &members))
        (items)
        (org.pager(page.next_cursor.as_ref()))
        @if org.can(Scope::Review) { div.row { (org.undo_button("Undo my latest decision", "")) } }
    };
    org.page("review", "Review", body).await
}

/// Leaves out an item whose only conflict is with an earlier one, since that card shows both.
fn each_conflict_once(items: &[QueueItem]) -> Vec<&QueueItem> {
    let mut shown = Vec::<&QueueItem>::new();
    for item in items {
        let is_on_earlier_card = match &item.conflicts[..] {
            [only] => shown.iter().any(|earlier| earlier.id == only.id.as_str()),
            _ => false,
        };
        if item.proposal.is_some() || !is_on_earlier_card {
            shown.push(item);
        }
    }
    shown
}

fn toolbar(org: &OrgRequest) -> Markup {
    let action =
        |status| org.url_with("review", &[("status", status), ("back", &org.visitor.here)]);
    let confirm = shortcut_button("Confirm selected", "C", &action("confirmed"), ButtonStyle::Main);
    let reject = shortcut_button("Reject selected", "R", &action("rejected"), ButtonStyle::Quiet);
    html! {
        form #selected .toolbar method="post" {
            button.quiet type="button" data-select-all data-key="a" { "Select all" (hint("a")) }
            span.when-selected {
                (confirm)
                // forms.js replaces `{selected}` with the first words of the ticked items.
                span data-ask="Reject {selected}?" { (reject) }
            }
            span.keys.muted {
                (hint("j")) (hint("k")) " move " (hint("x")) " select " (hint("o")) " open"
            }
        }
    }
}

/// Returns a decision for each ticked item, which is sent as `ID:VERSION:OBJECTIONS`.
fn ticked_decisions(form: &Fields, status: &str) -> Result<Vec<serde_json::Value>> {
    let mut items = Vec::new();
    for (id, rest) in form.all("item").filter_map(|item| item.split_once(':')) {
        let (version, objections) = rest.split_once(':').unwrap_or((rest, ""));
        let decision = Decision {
            id: id.into(),
            status: serde_json::from_value(status.into())
                .map_err(|error| Error::invalid(format!("`status`: {error}.")))?,
            version: parse_optional("version", version)?,
            objections: parse_optional("objections", objections)?,
            note: None,
        };
        items.push(serde_json::to_value(decision)?);
    }
    Ok(items)
}

/// Decides on the ticked items, and sums up what became of them.
pub async fn decide_selected(org: OrgRequest, body: Bytes) -> Page {
    let status = org.query.get("status");
    let items = ticked_decisions(&Fields::parse(&body), status)?;
    if items.is_empty() {
        return Err(Error::invalid("Nothing is selected.").into());
    }
    let selected = items.len();
    let mut decided = 0;
    let mut last_voted = String::new();
    let mut all_retired = Vec::new();
    // Why items are still undecided, each reason with the number of items that it applies to.
    let mut remarks = BTreeMap::<String, usize>::new();
    for result in org.call(ReviewBatch { items }).await?.results {
        let remark = match result {
            Decided::Done { id, waiting_for, retired, .. } => {
                all_retired.extend(retired);
                last_voted = id;
                let Some(needed) = waiting_for else {
                    decided += 1;
                    continue;
                };
                format!("your vote is counted, and it still needs {needed}.")
            }
            Decided::Failed { error } if error.code == Code::StaleVersion => {
                "it changed or was called wrong after you loaded it. Read it again.".into()
            }
            Decided::Failed { error } => error.detail,
        };
        *remarks.entry(remark).or_default() += 1;
    }
    let remarks =
        String::from_iter(remarks.iter().map(|(remark, times)| format!(" For {times}: {remark}")));
    let summary = match (decided, status) {
        (0, _) => "None is decided yet.".into(),
        (_, "rejected") => format!("Rejected {decided} of {selected}."),
        _ => format!("Confirmed {decided} of {selected}."),
    };
    // The notice shows a memory's id as its first words.
    let name = if selected == 1 && last_voted.starts_with("mem_") { &last_voted } else { "" };
    let retired = match &all_retired[..] {
        [] => String::new(),
        few if few.len() <= 3 => format!(" That retires {}.", joined(few)),
        [first, ..] => format!(" That retires {} memories, among them {first}.", all_retired.len()),
    };
    let notice = Notice::new(format!("{summary}{retired}{remarks} {name}")).undoable(&last_voted);
    Ok(org.redirect_with(notice, org.query.get("back")).await)
}

pub async fn proposal(org: OrgRequest) -> Page {
    let proposal = org.call(GetProposal { id: org.path_id()? }).await?;
    let version = proposal.existing_version().unwrap_or_default().to_string();
    let ruling = |status| [("id", org.id.as_str()), ("version", &version), ("status", status)];
    let is_own = proposal.author.as_ref().is_some_and(|author| author.member == org.actor.member);
    let body = html! {
        section {
            p.meta {
                (badge(proposal.status))
                span { (author(proposal.author.as_ref())) }
                (when(proposal.created_at))
            }
            @if proposal.flagged { (card::flagged()) }
            @if proposal.has_overlap { (card::overlap()) }
            @for target in &proposal.targets {
                // Version 0 is a memory that a merge would create, which has no page yet.
                @if target.version > 0 { p { (org.memory_link(&target.id, &target.content)) } }
                (diff(&target.diff))
            }
            (facts(&[
                ("Reason", optional(proposal.reason.as_ref())),
                ("Evidence", optional(proposal.evidence.as_ref())),
                ("Votes", votes(&proposal.votes)),
            ]))
            @if proposal.status == ProposalStatus::Open {
                div.row {
                    @if org.can(Scope::Review) {
                        (org.button::<ReviewProposal>("Approve", &ruling("approved"), None))
                        @let about = &proposal.targets[0].content;
                        @let ask = question("Reject the proposal about", about, "");
                        (org.button::<ReviewProposal>("Reject", &ruling("rejected"), Some(&ask)))
                    }
                    @if is_own {
                        (org.button::<WithdrawProposal>("Withdraw", &[("id", &org.id)], None))
                    }
                }
            }
        }
    };
    let title = format!("Proposal: {}", proposal.action.to_string().replace('_', " "));
    org.page("review", &title, body).await
}

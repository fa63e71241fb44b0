//! What has happened to a memory: its links, its proposals and its versions, in words.

use std::cmp::Reverse;

use maud::{Markup, html};
use teamlore_core::{
    Result,
    memories::{
        GetMemory, Memory, State,
        changes::{self, Proposal, ProposalStatus},
        history::{History, Revert},
        links::{Link, LinkKind, ListLinks},
    },
    review::proposals::ListProposals,
};

use super::may_change;
use crate::{
    layout::Page,
    org::{OrgRequest, review::votes},
    parts::{author, badge, diff, facts, optional, standing, when},
};

/// Returns the words that lead up to the `other` end of a link.
fn relation(link: &Link, memory: &Memory, other: &Memory) -> &'static str {
    let is_outgoing = link.from == memory.id;
    let replaced = if is_outgoing { other } else { memory };
    match (link.kind, is_outgoing) {
        (LinkKind::Related, _) => "It is related to",
        (LinkKind::Contradicts, _) if link.settled => {
            "A reviewer settled its conflict, and kept it beside"
        }
        (LinkKind::Contradicts, _) if memory.state.is_live() && other.state.is_live() => {
            "It conflicts with"
        }
        (LinkKind::Contradicts, _) => "It was in conflict with",
        (LinkKind::Supersedes, true) if replaced.state.is_live() => {
            "In its project, it is an exception to"
        }
        (LinkKind::Supersedes, false) if replaced.state.is_live() => {
            "One project has this exception to it:"
        }
        (LinkKind::Supersedes, true) => "It replaced",
        (LinkKind::Supersedes, false) => "It was replaced by",
        (LinkKind::DerivedFrom, true) => "It was drawn from",
        (LinkKind::DerivedFrom, false) => "It went into",
        (LinkKind::DependsOn, true) => "It depends on",
        (LinkKind::DependsOn, false) => "It is needed by",
    }
}

pub async fn links(org: &OrgRequest, memory: &Memory) -> Result<Markup> {
    let cursor = org.query.optional("links")?;
    let mut page =
        org.call(ListLinks { id: memory.id.clone(), all: true, cursor, limit: None }).await?;
    // Links that only say "related" come last.
    page.items.sort_by_key(|link| link.kind == LinkKind::Related);
    let others = org
        .memories(Vec::from_iter(page.items.iter().map(|it| it.other_end(&memory.id).clone())))
        .await?;
    let linked =
        page.items.iter().filter_map(|link| Some((link, others.get(link.other_end(&memory.id))?)));
    let shown =
        linked.filter(|(link, other)| link.kind != LinkKind::Related || other.state.is_live());
    Ok(html! {
        h2 { "Links" }
        @for (link, other) in shown {
            p {
                span.muted { (relation(link, memory, other)) } " "
                (org.memory_link(&other.id, &other.state.content))
                @if !other.state.is_live() {
                    " "
                    (standing(other.state.status, other.state.retired))
                }
                @if let Some(note) = &link.note { " " small { "(" (note) ")" } }
            }
        }
        div.row {
            @if let Some(next) = &page.next_cursor {
                a.button href=(org.here_with("links", next)) { "More links" }
            }
            a.button href=(org.url_with("graph", &[("memory", memory.id.as_str())])) {
                "Show in the graph"
            }
        }
    })
}

/// Returns the proposals that name the memory, whatever became of them, newest first.
pub async fn proposals(org: &OrgRequest, memory: &Memory) -> Result<Vec<Proposal>> {
    use ProposalStatus::{Approved, Open, OutOfDate, Rejected, Withdrawn};
    let mut all = Vec::new();
    for status in [Open, Approved, Rejected, Withdrawn, OutOfDate] {
        let wanted = ListProposals {
            memory: Some(memory.id.clone()),
            status: Some(status),
            ..Default::default()
        };
        all.extend(org.call(wanted).await?.items);
    }
    all.sort_by_key(|proposal| Reverse(proposal.created_at));
    Ok(all)
}

pub async fn proposal_list(org: &OrgRequest, proposals: &[Proposal]) -> Markup {
    let successors =
        proposals.iter().filter_map(|proposal| Some(proposal.successor.as_ref()?.as_str()));
    let names = org
        .names_in(
            proposals.iter().filter_map(|proposal| proposal.reason.as_deref()).chain(successors),
        )
        .await;
    html! {
        h2 { "Proposals" }
        @for proposal in proposals {
            @let reason = proposal.reason.as_ref().map(|reason| names.put_into(reason));
            div.version {
                p.meta {
                    (badge(proposal.status))
                    a href=(org.url(&format!("proposals/{}", proposal.id))) {
                        (author(proposal.author.as_ref()))
                        " proposed to "
                        (proposal.action.to_string().replace('_', " "))
                    }
                    (when(proposal.created_at))
                }
                @for target in proposal.targets.iter().take(3) {
                    (diff(&names.put_into(&target.diff)))
                }
                (facts(&[
                    ("Reason", optional(reason)),
                    ("Evidence", optional(proposal.evidence.as_ref())),
                    ("Votes", votes(&proposal.votes)),
                ]))
            }
        }
    }
}

fn revert_button(org: &OrgRequest, memory: &Memory, earlier: &State, version: i32) -> Markup {
    let differs = memory.state.reverted_to(earlier.clone()) != memory.state;
    let fields = [
        ("id", memory.id.as_str()),
        ("version", &memory.version.to_string()),
        ("to_version", &version.to_string()),
    ];
    html! {
        @if differs && memory.state.is_live() && may_change(org, memory) {
            (org.button::<Revert>("Go back to this version", &fields, None))
        }
    }
}

pub async fn history(org: &OrgRequest, memory: &Memory) -> Result<Markup> {
    let page = org
        .call(History {
            id: memory.id.clone(),
            cursor: org.query.optional("cursor")?,
            limit: Some(20),
        })
        .await?;
    let successors = page
        .items
        .iter()
        .filter_map(|version| Some(version.state.superseded_by.as_ref()?.as_str()));
    let names = org
        .names_in(
            page.items.iter().filter_map(|version| version.reason.as_deref()).chain(successors),
        )
        .await;
    let versions_page = format!("memories/{}/versions", memory.id);
    Ok(html! {
        h2 { "History" }
        @for (at, entry) in page.items.iter().enumerate() {
            @let number = entry.version.to_string();
            @let url = org.url_with(&versions_page, &[("version", &number)]);
            @let reason = entry.reason.as_ref().map(|reason| names.put_into(reason));
            div.version {
                p.meta {
                    strong { "v" (number) " " (entry.change.to_string().replace('_', " ")) }
                    span { (author(entry.actor.as_ref())) }
                    (when(entry.changed_at))
                    a.end href=(url) { "Read it whole" }
                }
                // The newest version comes first, so the next entry is the one before this.
                @if let Some(before) = page.items.get(at + 1) {
                    (diff(&names.put_into(&changes::diff(Some(&before.state), &entry.state))))
                }
                @let objections = html! {
                    @for remark in &entry.objections {
                        div {
                            "by " (remark.name)
                            @if let Some(note) = &remark.note { ": " (note) }
                        }
                    }
                };
                (facts(&[
                    ("Reason", optional(reason)),
                    ("Proposed by", optional(entry.proposed_by.as_ref().map(|it| &it.name))),
                    ("Approvals", votes(&entry.approvals)),
                    ("Votes", votes(&entry.votes)),
                    ("Called wrong", objections),
                ]))
                @if !entry.excerpt { (revert_button(org, memory, &entry.state, entry.version)) }
            }
        }
        (org.pager(page.next_cursor.as_ref()))
    })
}

/// One version in full, however long it is.
pub async fn version(org: OrgRequest) -> Page {
    let current = org.call(GetMemory { id: org.path_id()?, as_of: None, version: None }).await?;
    let earlier = org
        .call(GetMemory {
            id: org.path_id()?,
            as_of: None,
            version: org.query.optional("version")?,
        })
        .await?;
    let state = &earlier.state;
    let body = html! {
        section {
            p.meta {
                (standing(state.status, state.retired))
                span { (state.kind) }
                (when(earlier.updated_at))
                (org.memory_link(&current.id, "The memory as it is now"))
            }
            @if let Some(title) = &state.title { h2 { (title) } }
            pre { (state.content) }
            @if !state.attributes.is_empty() {
                pre { (format!("{:#}", serde_json::json!(state.attributes))) }
            }
            (revert_button(&org, &current, state, earlier.version))
        }
        @if *state != current.state {
            section {
                h2 { "What has changed since" }
                (diff(&changes::diff(Some(state), &current.state)))
            }
        }
    };
    org.page("memories", &format!("Version {} of {}", earlier.version, current.version), body).await
}

//! Deciding on proposals.

use teamlore_core::{
    Error, Result,
    id::{MemoryId, ProposalId},
    memories::{
        Memory, Status,
        changes::{Action, ChangeSet, Proposal, ProposalStatus, Verdict},
        links::LinkKind,
    },
    page::{Page, PageRequest},
    policy::Voters,
    review::proposals::{GetProposal, ListProposals, ReviewProposal, Ruling, WithdrawProposal},
};
use teamlore_store::{Subject, VersionCause, Writer};

use crate::{app::context::Context, memories::changes::Changes, projects, review};

pub(crate) async fn get(cx: Context, input: GetProposal) -> Result<Proposal> {
    cx.begin().await?.proposals().get(&input.id).await
}

pub(crate) async fn list(cx: Context, input: ListProposals) -> Result<Page<Proposal>> {
    let page_request = PageRequest::new(input.cursor.as_deref(), input.limit)?;
    let mut tx = cx.begin().await?;
    let project_scope = projects::scope_to_list(&cx, &mut tx, &input.project).await?;
    let status = input.status.unwrap_or(ProposalStatus::Open);
    tx.proposals().list(&project_scope, status, input.memory.as_ref(), page_request).await
}

pub(crate) async fn review(cx: Context, input: ReviewProposal) -> Result<Proposal> {
    let mut changes = Changes::begin_decision(&cx).await?;
    if input.status == Ruling::Approved {
        changes.tx.proposals().get(&input.id).await?.require_read_at(input.version)?;
    }
    let proposal =
        decide_proposal(&mut changes, &input.id, input.status, input.note.as_deref()).await?;
    changes.commit().await?;
    Ok(proposal)
}

pub(crate) async fn withdraw(cx: Context, input: WithdrawProposal) -> Result<Proposal> {
    let mut changes = Changes::begin(&cx).await?;
    let (proposal, change_set) = read_open(&mut changes, &input.id).await?;
    if !change_set.is_private()
        && proposal.author.is_none_or(|author| author.member != cx.actor.member)
    {
        return Err(Error::forbidden(
            "Only its author withdraws a proposal. A reviewer can reject it.",
        ));
    }
    changes.tx.proposals().close(&input.id, ProposalStatus::Withdrawn, None).await?;
    let proposal = changes.tx.proposals().get(&input.id).await?;
    changes.commit().await?;
    Ok(proposal)
}

/// Returns a proposal and its change set, if it is open and the caller may write to its projects.
async fn read_open(changes: &mut Changes<'_>, id: &ProposalId) -> Result<(Proposal, ChangeSet)> {
    let proposal = changes.tx.proposals().get(id).await?;
    proposal.require_open()?;
    let change_set = changes.tx.proposals().change_set_of(id).await?;
    changes.require_writable(&change_set).await?;
    Ok((proposal, change_set))
}

/// Casts the vote of someone who has the `review` scope, and acts on it if it is the last one needed.
pub(crate) async fn decide_proposal(
    changes: &mut Changes<'_>,
    id: &ProposalId,
    ruling: Ruling,
    note: Option<&str>,
) -> Result<Proposal> {
    let (proposal, change_set) = read_open(changes, id).await?;
    let actor = &changes.cx.actor;
    if change_set.is_private() {
        actor.require_person("review a private memory")?;
    }
    let mut waiting_for = None;
    match ruling {
        Ruling::Rejected => reject(changes, &proposal, &change_set, note).await?,
        // Whoever merged it has not seen what it would now replace.
        Ruling::Approved if proposal.carried_over && changes.is_merge() => {
            waiting_for = Some("a reviewer, since the memory has changed".into());
        }
        Ruling::Approved => {
            let voters = changes.vote(Subject::Proposal(id), Verdict::Approved, note).await?;
            if !change_set.is_private() {
                let proposer = proposal.author.as_ref().map(|author| &author.member);
                let drafts = change_set.confirmed_drafts().collect();
                waiting_for = review::still_needed(changes, &voters, proposer, drafts).await?;
            }
            if waiting_for.is_none() {
                if let Some(refusal) = successor_error(changes, &change_set).await? {
                    return Err(refusal);
                }
                carry_out(changes, &proposal, &change_set, voters.count()).await?;
            }
        }
    }
    Ok(Proposal { waiting_for, ..changes.tx.proposals().get(id).await? })
}

async fn reject(
    changes: &mut Changes<'_>,
    proposal: &Proposal,
    change_set: &ChangeSet,
    note: Option<&str>,
) -> Result<()> {
    changes.vote(Subject::Proposal(&proposal.id), Verdict::Rejected, note).await?;
    changes.tx.proposals().close(&proposal.id, ProposalStatus::Rejected, None).await?;
    let target = &change_set.steps[0].id;
    // The curator asked which side of a conflict is right, and the answer is both.
    let is_by_curator = proposal.author.is_none();
    if is_by_curator
        && let Some(successor) = change_set.successor()
        && let Some(conflict) =
            changes.tx.links().find(successor, LinkKind::Contradicts, target).await?
    {
        changes.tx.links().settle(&conflict, note).await?;
    }
    if change_set.action == Action::Deprecate {
        changes.tx.feedback().answer_objections(target).await?;
    }
    Ok(())
}

/// Returns why the change set's successor cannot replace the old memory, or `None` if it can. A
/// successor is named without a version, so it has to be checked again here.
async fn successor_error(
    changes: &mut Changes<'_>,
    change_set: &ChangeSet,
) -> Result<Option<Error>> {
    let (Some(successor), Some(old)) = (change_set.successor(), &change_set.steps[0].before) else {
        return Ok(None);
    };
    let successor = changes.tx.memories().get(successor).await?;
    if successor.state.status != Status::Confirmed {
        return Ok(Some(Error::invalid_state(format!(
            "{} would replace {}, but is still a draft. Confirm it first.",
            successor.id, old.id
        ))));
    }
    Ok(ChangeSet::supersede(old.clone(), &successor).err())
}

async fn carry_out(
    changes: &mut Changes<'_>,
    proposal: &Proposal,
    change_set: &ChangeSet,
    approvals: usize,
) -> Result<()> {
    let reason = match (proposal.reason.clone(), changes.merge_note()) {
        (Some(reason), Some(merge_note)) => Some(format!("{reason} {merge_note}")),
        (reason, merge_note) => reason.or(merge_note),
    };
    let cause = VersionCause {
        proposal: Some(&proposal.id),
        approvals: Some(approvals),
        writer: proposal.author.as_ref().map_or(Writer::Curator, Writer::Proposer),
        ..VersionCause::new(change_set.action.change(), reason.as_deref())
    };
    changes.apply(change_set, cause).await?;
    let created = change_set.steps.iter().find(|step| step.before.is_none()).map(|step| &step.id);
    changes.tx.proposals().close(&proposal.id, ProposalStatus::Approved, created).await
}

/// A vote to confirm a draft is also one for what it supersedes, as far as this reviewer can see
/// and change that. `confirmers` are those whose votes have just confirmed it, if they have.
/// A linked proposal that lacks votes of its own stays behind as an ordinary proposal.
pub(crate) async fn approve_linked_proposals(
    changes: &mut Changes<'_>,
    draft: &Memory,
    confirmers: Option<&Voters>,
) -> Result<Vec<MemoryId>> {
    let mut superseded = Vec::new();
    for proposal in changes.tx.proposals().linked_to(&draft.id).await? {
        let change_set = changes.tx.proposals().change_set_of(&proposal.id).await?;
        if !changes.is_writable(&change_set).await? {
            continue;
        }
        let mut voters =
            changes.vote(Subject::Proposal(&proposal.id), Verdict::Approved, None).await?;
        let Some(confirmers) = confirmers else { continue };
        voters.members.retain(|voter| confirmers.members.contains(voter));
        voters.merge &= confirmers.merge;
        let lacks_votes =
            review::still_needed(changes, &voters, None, vec![draft]).await?.is_some();
        if (change_set.is_private() || !lacks_votes)
            && successor_error(changes, &change_set).await?.is_none()
        {
            carry_out(changes, &proposal, &change_set, voters.count()).await?;
            superseded.extend(proposal.existing().cloned());
        }
    }
    Ok(superseded)
}

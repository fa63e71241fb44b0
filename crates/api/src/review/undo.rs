//! Takes back a member's latest decision. Each memory gets a new version, so history keeps both.

use itertools::Itertools;
use teamlore_core::{
    Code, Error, Result,
    id::{MemoryId, ProposalId},
    limits,
    memories::{
        Change, Preview, Retired, WholeMemory,
        changes::{Action, ChangeSet, ProposalStatus, Step, Target},
    },
    review::undo::{UndoReview, Undone},
};
use teamlore_store::{Effect, LatestDecision, Subject, VersionCause};

use crate::{app::context::Context, memories::changes::Changes};

fn built_on(id: &str) -> Error {
    Error::invalid_state(format!(
        "Your latest decision cannot be undone, since it has been built on: \
         {id} has a newer version, proposal or vote."
    ))
}

pub(crate) async fn undo(cx: Context, input: UndoReview) -> Result<Undone> {
    let mut changes = Changes::begin(&cx).await?;
    let decision = changes.tx.decisions().take_latest().await?;
    let decision = decision.ok_or_else(|| Error::invalid_state("You have no decision to undo."))?;
    if let Some(item) = &input.item
        && !is_about(&mut changes, &decision, item).await?
    {
        return Err(Error::invalid_state(
            "You have decided on something else since. Only your latest decision can be undone.",
        ));
    }
    require_within_reach(&mut changes, &decision).await?;
    let changed = changed_memories(&mut changes, &decision).await?;
    for effect in decision.effects.iter().rev() {
        changes.tx.decisions().reverse(effect).await?;
    }
    let mut restored = Vec::new();
    let mut steps = Vec::new();
    for (memory, earlier) in changed {
        restored.push((memory.id.clone(), earlier));
        steps.push(restore(&mut changes, memory, earlier).await?);
    }
    require_none_rejected_since(&mut changes, &steps, &decision).await?;
    let proposals = reopen_proposals(&mut changes, &decision).await?;
    rebase_outdated_proposals(&mut changes, &restored).await?;
    let mut memories = Vec::new();
    for id in memory_ids(&decision) {
        memories.push(Preview::from(&*changes.tx.memories().get(&id).await?));
    }
    changes.commit().await?;
    Ok(Undone { memories, proposals })
}

/// Makes the proposals that the decision put out of date hold again. `restored` has each memory with the
/// version that it went back to.
async fn rebase_outdated_proposals(
    changes: &mut Changes<'_>,
    restored: &[(MemoryId, i32)],
) -> Result<()> {
    let is_as_proposed = |(step, target): (&Step, &Target)| {
        step.before.as_ref().is_none_or(|memory| memory.version == target.version)
            || restored.contains(&(target.id.clone(), target.version))
    };
    for (id, version) in restored {
        for proposal in changes.tx.proposals().for_version(id, *version).await? {
            let change_set = changes.tx.proposals().change_set_of(&proposal.id).await?;
            if change_set.steps.iter().zip(&proposal.targets).all(is_as_proposed) {
                changes
                    .tx
                    .proposals()
                    .rebase(&proposal.id, &change_set, proposal.has_overlap)
                    .await?;
            }
        }
    }
    Ok(())
}

/// A vote on a proposal is also about the memories that it would change.
async fn is_about(
    changes: &mut Changes<'_>,
    decision: &LatestDecision,
    item: &String,
) -> Result<bool> {
    if decision.subjects.contains(item) {
        return Ok(true);
    }
    for id in decision.subjects.iter().filter_map(|id| id.parse::<ProposalId>().ok()) {
        if changes.tx.proposals().get(&id).await?.existing().any(|target| target.as_str() == item) {
            return Ok(true);
        }
    }
    Ok(false)
}

fn memory_ids(decision: &LatestDecision) -> Vec<MemoryId> {
    decision.subjects.iter().unique().filter_map(|id| id.parse().ok()).collect()
}

/// The member may be using a narrower key than the one that they decided with.
async fn require_within_reach(changes: &mut Changes<'_>, decision: &LatestDecision) -> Result<()> {
    for id in memory_ids(decision) {
        let memory = changes.tx.memories().by_id(&[&id], limits::NO_CONTENT).await?.remove(&id);
        let memory = memory.ok_or_else(|| {
            Error::forbidden("Your latest decision is about something that you cannot reach now.")
        })?;
        if memory.state.is_private() {
            changes.cx.actor.require_person("review a private memory")?;
        }
    }
    Ok(())
}

/// Returns each memory that the decision changed, with the version that it had before. That is 0 for a
/// memory that the decision created. Fails if anything has built on the decision.
async fn changed_memories(
    changes: &mut Changes<'_>,
    decision: &LatestDecision,
) -> Result<Vec<(WholeMemory, i32)>> {
    let saved = decision.effects.iter().filter_map(|effect| match effect {
        Effect::Saved { id, version } => Some((id, *version)),
        _ => None,
    });
    let saved = saved.into_group_map();
    let changed_proposals = changed_proposals(decision);
    for effect in &decision.effects {
        // A vote that decided nothing may since have been counted towards someone else's decision.
        match effect {
            Effect::VotedOnMemory { id, version, .. } if !saved.contains_key(id) => {
                // When that decision was undone, the vote went on to the version that the undo made.
                let current = changes.read(id, None).await?;
                let votes = changes.tx.votes().list(Subject::Version(&current)).await?;
                if current.version != *version
                    && votes.iter().all(|vote| vote.member != changes.cx.actor.member)
                {
                    return Err(built_on(id.as_str()));
                }
            }
            Effect::VotedOnProposal { id, .. } | Effect::ChangedProposal { id, .. } => {
                let proposal = changes.tx.proposals().get(id).await?;
                let is_closed_here = changed_proposals.iter().any(|changed| changed.id == id)
                    && !decision.is_before(proposal.decided_at);
                if proposal.status != ProposalStatus::Open && !is_closed_here {
                    return Err(built_on(id.as_str()));
                }
            }
            _ => {}
        }
    }
    let mut changed = Vec::new();
    for (id, versions) in saved.into_iter().sorted() {
        let memory = changes.read(id, None).await?;
        let earlier = versions[0] - 1;
        let has_newer_version = memory.version != earlier + versions.len() as i32;
        if has_newer_version || changes.tx.decisions().is_built_on(&memory, decision).await? {
            return Err(built_on(id.as_str()));
        }
        changed.push((memory, earlier));
    }
    Ok(changed)
}

/// A later rejection of the same words stands, though it was of another memory.
async fn require_none_rejected_since(
    changes: &mut Changes<'_>,
    steps: &[Step],
    decision: &LatestDecision,
) -> Result<()> {
    for step in steps.iter().filter(|step| step.serves_new_text()) {
        let Some(copy) = changes.tx.memories().rejected_copy(&step.after).await? else { continue };
        let copy = changes.tx.memories().by_id(&[&copy], limits::NO_CONTENT).await?.remove(&copy);
        if copy.is_none_or(|copy| decision.is_before(Some(copy.updated_at))) {
            let detail = format!(
                "Your latest decision cannot be undone, \
                 since the earlier text of {} has since been rejected.",
                step.id
            );
            return Err(Error::new(Code::AlreadyRejected, detail));
        }
    }
    Ok(())
}

async fn restore(changes: &mut Changes<'_>, memory: WholeMemory, earlier: i32) -> Result<Step> {
    const REASON: &str = "The reviewer took their decision back.";
    let was_created_by_decision = earlier == 0;
    if was_created_by_decision {
        let step = Step::retire(memory, Retired::Forgotten);
        changes.save(&step, VersionCause::new(Change::Forgotten, Some(REASON))).await?;
        return Ok(step);
    }
    let state = changes.tx.history().version(&memory.id, earlier).await?.state.clone();
    let step = Step::new(memory, state);
    let memory = changes.save(&step, VersionCause::new(Change::Reverted, Some(REASON))).await?;
    changes.link_to_successor(Action::Supersede, &step).await?;
    changes.tx.decisions().restore_standing(&memory, earlier).await?;
    Ok(step)
}

/// A proposal as it was before the decision closed it or carried it over.
struct ChangedProposal<'a> {
    id: &'a ProposalId,
    steps: &'a str,
    had_overlap: bool,
}

fn changed_proposals(decision: &LatestDecision) -> Vec<ChangedProposal<'_>> {
    let changed = decision.effects.iter().filter_map(|effect| match effect {
        Effect::ChangedProposal { id, steps, had_overlap, .. } => {
            Some(ChangedProposal { id, steps, had_overlap: *had_overlap })
        }
        _ => None,
    });
    changed.unique_by(|proposal| proposal.id).collect()
}

/// Withdraws the proposals that the decision made, and puts back those that it closed or carried over.
async fn reopen_proposals(
    changes: &mut Changes<'_>,
    decision: &LatestDecision,
) -> Result<Vec<ProposalId>> {
    let mut made = Vec::new();
    for effect in &decision.effects {
        if let Effect::Proposed { id } = effect {
            changes.tx.proposals().close(id, ProposalStatus::Withdrawn, None).await?;
            made.push(id);
        }
    }
    let mut reopened = Vec::new();
    for ChangedProposal { id, steps, had_overlap } in changed_proposals(decision) {
        if made.contains(&id) {
            continue;
        }
        let proposal = changes.tx.proposals().get(id).await?;
        let change_set = changes.tx.proposals().change_set_from(proposal.action, steps).await?;
        let change_set = with_new_ids(change_set);
        changes.require_writable(&change_set).await?;
        // A rejection changed no memory, but something else may have since.
        let versions_now = Vec::from_iter(change_set.steps.iter().map(Step::version));
        let versions_then = Vec::from_iter(proposal.targets.iter().map(|target| target.version));
        if proposal.status == ProposalStatus::Rejected && versions_now != versions_then {
            return Err(built_on(proposal.targets[0].id.as_str()));
        }
        changes.tx.proposals().rebase(id, &change_set, had_overlap).await?;
        reopened.push(id.clone());
    }
    Ok(reopened)
}

/// A memory that an approved merge made keeps its id, so approving the merge again needs another.
fn with_new_ids(mut change_set: ChangeSet) -> ChangeSet {
    if let Some(created) = change_set.steps.iter_mut().find(|step| step.before.is_none()) {
        let new = MemoryId::random();
        let old = std::mem::replace(&mut created.id, new.clone());
        for step in &mut change_set.steps {
            if step.after.superseded_by.as_ref() == Some(&old) {
                step.after.superseded_by = Some(new.clone());
            }
        }
    }
    change_set
}

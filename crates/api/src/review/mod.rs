//! Deciding on drafts and conflicts.

mod batch;
pub(crate) mod curator;
pub(crate) mod digest;
pub(crate) mod edits;
pub(crate) mod policy;
pub(crate) mod proposals;
mod queue;
pub(crate) mod undo;

use teamlore_core::{
    Code, Error, Result,
    access::Scope,
    id::MemberId,
    memories::{
        Change, Memory, State, Status, WholeMemory,
        changes::{ChangeSet, Changed, Verdict},
        links::{Link, LinkKind},
    },
    policy::Voters,
    review::{
        ConfirmPrivate, Review, Reviewed, SettleConflict, Settled, Settlement, proposals::Ruling,
        transition,
    },
};
use teamlore_store::{Subject, VersionCause};

pub(crate) use self::{
    batch::review_batch,
    queue::{count, queue},
};
use crate::{
    app::context::Context,
    memories::{
        changes::{BlockedBy, Changes, justification},
        neighbours,
    },
};

pub(crate) async fn review(cx: Context, input: Review) -> Result<Reviewed> {
    let mut changes = Changes::begin_decision(&cx).await?;
    let memory = changes.read(&input.id, input.version).await?;
    if input.status == Status::Confirmed
        && input.objections.is_some_and(|objections_read| memory.feedback.wrong > objections_read)
    {
        let detail = format!(
            "Someone has called {} wrong since you read it. Read it again first.",
            memory.id
        );
        return Err(Error::new(Code::StaleVersion, detail).with_current(&*memory));
    }
    let reviewed = decide(&mut changes, memory, input.status, input.note.as_deref()).await?;
    changes.commit().await?;
    Ok(reviewed)
}

pub(crate) async fn confirm_private(cx: Context, input: ConfirmPrivate) -> Result<Reviewed> {
    let ConfirmPrivate { id, version } = input;
    if !cx.begin().await?.memories().get(&id).await?.state.is_private() {
        return Err(Error::invalid_state(format!("{id} is not private; a reviewer confirms it.")));
    }
    review(cx, Review { id, version, status: Status::Confirmed, objections: None, note: None })
        .await
}

/// Casts a vote on this version of a memory, and changes its status if that is the last one needed.
pub(crate) async fn decide(
    changes: &mut Changes<'_>,
    memory: WholeMemory,
    status: Status,
    note: Option<&str>,
) -> Result<Reviewed> {
    let actor = &changes.cx.actor;
    if memory.state.is_private() {
        actor.require_person("review a private memory")?;
    } else if !changes.is_merge() {
        actor.require(Scope::Review)?;
    }
    let votes = changes.tx.votes().list(Subject::Version(&memory)).await?;
    let disputed =
        memory.feedback.wrong > 0 || votes.iter().any(|vote| vote.verdict != Verdict::Confirmed);
    let change = transition(&memory, status, disputed)?;
    let previous_status = memory.state.status;
    let voters = changes.vote(Subject::Version(&memory), status.into(), note).await?;
    // The policy governs only what enters or leaves the team's confirmed knowledge.
    let is_under_policy =
        !memory.state.is_private() && [previous_status, status].contains(&Status::Confirmed);
    let mut waiting_for = None;
    if is_under_policy {
        waiting_for = still_needed(changes, &voters, None, vec![&memory]).await?;
    }

    let is_decided = waiting_for.is_none();
    if is_decided {
        if status == Status::Confirmed {
            changes.tx.feedback().answer_objections(&memory.id).await?;
        }
        let merge_note = changes.merge_note();
        let reason = merge_note.as_deref().or(note);
        let cause =
            VersionCause { approvals: Some(voters.count()), ..VersionCause::new(change, reason) };
        let after = State { status, ..memory.state.clone() };
        changes.tx.save_memory(&memory, &after, None, cause).await?;
    }
    let mut superseded = Vec::new();
    if change == Change::Confirmed {
        let confirmers = is_decided.then_some(&voters);
        superseded = proposals::approve_linked_proposals(changes, &memory, confirmers).await?;
    }
    if is_decided && change == Change::Confirmed && memory.state.kind.states_a_claim() {
        let stored = changes.cx.indexer().stored(&mut changes.tx, &[&memory.id]).await?;
        if let Some(embedding) = stored.get(&memory.id) {
            neighbours::check_for_conflicts(&mut changes.tx, &memory, embedding).await?;
        }
    }
    let memory = changes.tx.memories().get(&memory.id).await?;
    Ok(Reviewed {
        previous_status,
        new_status: memory.state.status,
        waiting_for,
        superseded,
        memory: memory.into(),
    })
}

/// Returns what the org's policy still needs for a decision on `memories`, given those who are for it.
pub(crate) async fn still_needed(
    changes: &mut Changes<'_>,
    voters: &Voters,
    proposer: Option<&MemberId>,
    memories: Vec<&Memory>,
) -> Result<Option<String>> {
    let policy = &changes.cx.actor.policy;
    let mut writers = Vec::from_iter(proposer.cloned());
    for memory in memories {
        writers.push(memory.author.member.clone());
        if policy.other_than_author && memory.state.status == Status::Draft {
            writers.extend(changes.tx.history().draft_writers(memory).await?);
        }
    }
    Ok(policy.waiting_for(voters, &Vec::from_iter(&writers)))
}

pub(crate) async fn settle(cx: Context, input: SettleConflict) -> Result<Settled> {
    let mut changes = Changes::begin_decision(&cx).await?;
    let memory = changes.read_live(&input.id, input.version).await?;
    let other = changes.tx.memories().get(&input.other).await?;
    // An exception leaves the org-wide memory as it is, so it takes no right to change that.
    let other = if memory.is_exception_to(&other) && !input.keep_both {
        other.require_version(input.other_version)?;
        other.require_live()?;
        other
    } else {
        changes.read_live(&input.other, input.other_version).await?
    };
    let waiting_for = if input.keep_both {
        let conflict =
            changes.tx.links().find(&memory.id, LinkKind::Contradicts, &other.id).await?;
        let conflict = conflict.filter(|link| !link.settled).ok_or_else(|| {
            Error::invalid_state(format!("{} and {} have no open conflict.", memory.id, other.id))
        })?;
        changes.tx.links().settle(&conflict, input.note.as_deref()).await?;
        None
    } else {
        prefer(&mut changes, memory, other, input.note).await?
    };
    let memory = changes.tx.memories().get(&input.id).await?;
    let other = changes.tx.memories().get(&input.other).await?;
    changes.commit().await?;
    let outcome = if other.state.retired.is_some() {
        Settlement::Superseded
    } else if other.state.status == Status::Rejected {
        Settlement::Rejected
    } else if !input.keep_both && waiting_for.is_none() {
        Settlement::Excepted
    } else {
        Settlement::Kept
    };
    Ok(Settled { outcome, memory: memory.into(), other: other.into(), waiting_for })
}

/// Confirms a project's draft over an org-wide memory, which still holds in every other project.
async fn make_exception(
    changes: &mut Changes<'_>,
    draft: WholeMemory,
    rule: &Memory,
    note: Option<String>,
) -> Result<Option<String>> {
    let id = draft.id.clone();
    let waiting_for = decide(changes, draft, Status::Confirmed, note.as_deref()).await?.waiting_for;
    if waiting_for.is_none() {
        let link = Link::new(&id, LinkKind::Supersedes, &rule.id, changes.tx.now());
        changes.tx.links().insert(&link).await?;
        if let Some(conflict) =
            changes.tx.links().find(&id, LinkKind::Contradicts, &rule.id).await?
        {
            changes.tx.links().settle(&conflict, note.as_deref()).await?;
        }
    }
    Ok(waiting_for)
}

/// Votes both to confirm `kept` and to remove the `other`. Returns what those still wait for.
async fn prefer(
    changes: &mut Changes<'_>,
    kept: WholeMemory,
    other: WholeMemory,
    note: Option<String>,
) -> Result<Option<String>> {
    if kept.id == other.id {
        return Err(Error::invalid("Name two different memories."));
    }
    if kept.is_exception_to(&other) {
        return make_exception(changes, kept, &other, note).await;
    }
    let kept_id = kept.id.clone();
    let mut waiting_for = None;
    let supersession = if other.state.status == Status::Confirmed {
        Some(ChangeSet::supersede(other.clone(), &kept)?)
    } else {
        None
    };
    if kept.state.status == Status::Draft {
        let reviewed = decide(changes, kept, Status::Confirmed, note.as_deref()).await?;
        if reviewed.superseded.contains(&other.id) {
            return Ok(None);
        }
        waiting_for = reviewed.waiting_for;
    }
    let Some(change_set) = supersession else {
        // Rejected rather than retired, so that the same claim cannot be stored again.
        if waiting_for.is_none() {
            let note = note.unwrap_or_else(|| format!("{kept_id} was kept instead."));
            decide(changes, other, Status::Rejected, Some(&note)).await?;
        }
        return Ok(waiting_for);
    };
    let changed =
        changes.submit(change_set, justification(&note, &None), BlockedBy::Nothing).await?;
    let Changed::Proposed { proposal } = changed else { return Ok(None) };
    let decided =
        proposals::decide_proposal(changes, &proposal.id, Ruling::Approved, note.as_deref())
            .await?;
    Ok(decided.waiting_for)
}

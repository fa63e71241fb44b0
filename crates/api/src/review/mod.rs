//! Deciding on drafts and conflicts.

mod queue;

use teamlore_core::{
    Error, Result,
    access::Scope,
    links::LinkKind,
    memories::{Memory, State, Status},
    proposals::{Changed, Route, Ruling},
    review::{ConfirmPrivate, Review, Reviewed, SettleConflict, Settled, transition},
};
use teamlore_store::{Cause, Subject};

pub(crate) use self::queue::*;
use crate::{
    changes::{Barred, Changes, case, plan_supersession},
    context::Context,
    proposals,
};

pub(crate) async fn review(cx: Context, input: Review) -> Result<Reviewed> {
    let mut changes = Changes::begin(&cx).await?;
    let memory = changes.read(&input.id, input.version).await?;
    let reviewed = decide(&mut changes, memory, input.status, input.note.as_deref()).await?;
    changes.commit().await?;
    Ok(reviewed)
}

pub(crate) async fn confirm_private(cx: Context, input: ConfirmPrivate) -> Result<Reviewed> {
    let ConfirmPrivate { id, version } = input;
    if !cx.begin().await?.memory(&id).await?.state.is_private() {
        return Err(Error::invalid_state(format!("{id} is not private; a reviewer confirms it.")));
    }
    review(cx, Review { id, version, status: Status::Confirmed, note: None }).await
}

/// Casts a vote on this version of a memory, and changes its status if that is the last one needed.
pub(crate) async fn decide(
    changes: &mut Changes<'_>,
    memory: Memory,
    status: Status,
    note: Option<&str>,
) -> Result<Reviewed> {
    let actor = &changes.cx.actor;
    if memory.state.is_private() {
        actor.require_person("review a private memory")?;
    } else {
        actor.require(Scope::Review)?;
    }
    let change = transition(&memory, status)?;
    let previous_status = memory.state.status;
    let voters = changes.tx.vote(Subject::Version(&memory), status.into(), note).await?;
    let is_weighty =
        !memory.state.is_private() && [previous_status, status].contains(&Status::Confirmed);
    let waiting_for =
        actor.policy.waiting_for(&voters, &[&memory.author.member]).filter(|_| is_weighty);

    let (mut memory, mut superseded) = (memory, Vec::new());
    if waiting_for.is_none() {
        let cause = Cause { approvals: Some(voters.len()), ..Cause::new(change, note) };
        memory = changes
            .tx
            .save_memory(&memory.id, &State { status, ..memory.state }, None, cause)
            .await?;
        if status == Status::Confirmed {
            superseded = proposals::approve_riders(changes, &memory).await?;
            memory.conflicts_with.retain(|id| !superseded.contains(id));
        }
    }
    Ok(Reviewed {
        previous_status,
        new_status: memory.state.status,
        waiting_for,
        superseded,
        memory,
    })
}

pub(crate) async fn settle(cx: Context, input: SettleConflict) -> Result<Settled> {
    let mut changes = Changes::begin(&cx).await?;
    let memory = changes.read_live(&input.id, input.version).await?;
    let other = changes.read_live(&input.other, None).await?;
    let conflict = changes.tx.link(&memory.id, LinkKind::Contradicts, &other.id).await?;
    let conflict = conflict.filter(|link| !link.settled).ok_or_else(|| {
        Error::invalid_state(format!("{} and {} have no open conflict.", memory.id, other.id))
    })?;
    let waiting_for = if input.keep_both {
        changes.tx.settle_link(&conflict, input.note.as_deref()).await?;
        changes.tx.record_link_change("settled", &memory, &other);
        None
    } else {
        prefer(&mut changes, memory, &input).await?
    };
    let (memory, other) =
        (changes.tx.memory(&input.id).await?, changes.tx.memory(&input.other).await?);
    changes.commit().await?;
    Ok(Settled { memory, other, waiting_for })
}

/// Votes both to confirm `kept` and to let it supersede the other. Returns what those still wait for.
async fn prefer(
    changes: &mut Changes<'_>,
    mut kept: Memory,
    input: &SettleConflict,
) -> Result<Option<String>> {
    let (note, mut waiting_for) = (input.note.as_deref(), None);
    if kept.state.status == Status::Draft {
        let reviewed = decide(changes, kept, Status::Confirmed, note).await?;
        if reviewed.superseded.contains(&input.other) {
            return Ok(None);
        }
        (kept, waiting_for) = (reviewed.memory, reviewed.waiting_for);
    }
    let other = changes.tx.memory(&input.other).await?;
    let plan = plan_supersession(&mut changes.tx, other, &kept).await?;
    if waiting_for.is_some() && plan.route(&changes.cx.actor)? == Route::Direct {
        return Ok(waiting_for);
    }
    Ok(match changes.submit(plan, case(&input.note, &None), Barred::Never).await? {
        Changed::Done(_) => None,
        Changed::Proposed { proposal } => {
            proposals::rule(changes, &proposal.id, Ruling::Approved, note).await?.waiting_for
        }
    })
}

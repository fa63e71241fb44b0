//! Editing and sharing memories.

use teamlore_core::{
    Code, Error, Result,
    access::Scope,
    memories::{Revise, Share, Status},
    proposals::{Action, Changed, Plan, ProposalStatus, Ruling, Step},
};
use teamlore_store::Case;

use crate::{
    changes::{Barred, Changes, case},
    context::Context,
    projects, proposals, review,
};

pub(crate) async fn revise(cx: Context, input: Revise) -> Result<Changed> {
    if input.confirm {
        cx.actor.require(Scope::Review)?;
    }
    let mut changes = Changes::begin(&cx).await?;
    let memory = changes.read_live(&input.id, input.version).await?;
    let mut state = input.apply(&memory.state)?;
    if input.project.is_some() {
        state.move_to(
            projects::to_write_in(&cx, &mut changes.tx, input.project.as_ref()).await?.as_ref(),
        );
    }
    changes.overrides_rejection =
        state.content != memory.state.content && cx.actor.can(Scope::Review);
    let mut changed = if state == memory.state {
        Changed::Done(Box::new(memory))
    } else {
        let barred = if input.confirm { Barred::Never } else { Barred::ByAny };
        let plan = Plan::of(Action::Edit, Step::new(memory, state));
        changes.submit(plan, case(&input.reason, &input.evidence), barred).await?
    };
    if input.confirm {
        changed = approve(&mut changes, changed).await?;
    }
    changes.commit_with(changed).await
}

/// Casts the caller's vote for a change that they have just made or proposed.
pub(crate) async fn approve(changes: &mut Changes<'_>, changed: Changed) -> Result<Changed> {
    let memory = match changed {
        Changed::Done(memory) if memory.state.status == Status::Confirmed => *memory,
        Changed::Done(draft) => {
            review::decide(changes, *draft, Status::Confirmed, None).await?.memory
        }
        Changed::Proposed { proposal } => {
            let proposal = proposals::rule(changes, &proposal.id, Ruling::Approved, None).await?;
            if proposal.status == ProposalStatus::Open {
                return Ok(Changed::Proposed { proposal: Box::new(proposal) });
            }
            changes.tx.memory(&proposal.targets[0].id).await?
        }
    };
    Ok(Changed::Done(Box::new(memory)))
}

pub(crate) async fn share(cx: Context, input: Share) -> Result<Changed> {
    let mut changes = Changes::begin(&cx).await?;
    let memory = changes.read_live(&input.id, input.version).await?;
    if !memory.state.is_private() {
        return Err(Error::invalid_state(format!("{} is already the team's.", memory.id)));
    }
    let mut step = Step::share(memory);
    if input.project.is_some() {
        let project = projects::to_write_in(&cx, &mut changes.tx, input.project.as_ref()).await?;
        step.after.move_to(project.as_ref());
    }
    if let Some(twin) = super::live_twin(&mut changes.tx, &step.after, false).await? {
        return Err(Error::new(
            Code::AlreadyExists,
            format!("The team already has this text, as {}.", twin.id),
        ));
    }
    changes.finish(Plan::of(Action::Share, step), Case::default()).await
}

//! Edits that a reviewer approves as they make them.

use teamlore_core::{
    Result,
    memories::{
        Revise, Status,
        changes::{Changed, ProposalStatus},
    },
    review::proposals::Ruling,
};

use crate::{
    app::context::Context, memories, memories::changes::Changes, review, review::proposals,
};

pub(crate) async fn revise(cx: Context, input: Revise) -> Result<Changed> {
    let mut changes = if input.confirm {
        Changes::begin_decision(&cx).await?
    } else {
        Changes::begin(&cx).await?
    };
    let mut changed = memories::submit_revision(&mut changes, &input).await?;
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
            let draft = changes.tx.memories().get(&draft.id).await?;
            review::decide(changes, draft, Status::Confirmed, None).await?.memory
        }
        Changed::Proposed { proposal } => {
            let proposal =
                proposals::decide_proposal(changes, &proposal.id, Ruling::Approved, None).await?;
            if proposal.status == ProposalStatus::Open {
                return Ok(Changed::Proposed { proposal: Box::new(proposal) });
            }
            changes.tx.memories().get(&proposal.targets[0].id).await?.into()
        }
    };
    Ok(Changed::Done(Box::new(memory)))
}

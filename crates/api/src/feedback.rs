//! Taking feedback.

use teamlore_core::{
    Code, Result,
    feedback::{Feedback, Noted, Opinion},
    memories::{Retired, Status},
    proposals::{Action, Plan, Step},
};
use teamlore_store::Case;

use crate::{
    changes::{Barred, Changes, propose},
    context::Context,
};

pub(crate) async fn give(cx: Context, input: Feedback) -> Result<Noted> {
    let mut changes = Changes::begin(&cx).await?;
    let memory = changes.read_live(&input.id, None).await?;
    changes.tx.give_feedback(&memory, input.vote, input.note.as_deref()).await?;
    let memory = changes.tx.memory(&memory.id).await?;

    // A draft is before the reviewers already.
    let mut proposal = None;
    if input.vote == Opinion::Wrong
        && memory.feedback.wrong > 0
        && memory.state.status == Status::Confirmed
        && !memory.state.is_private()
    {
        let plan = Plan::of(Action::Deprecate, Step::retire(memory.clone(), Retired::Deprecated));
        let case = Case {
            reason: Some("A member says that it is wrong."),
            evidence: input.note.as_deref(),
            ..Case::default()
        };
        proposal = match propose(&cx, &mut changes.tx, &plan, case, Barred::ByOwn).await {
            Ok(proposal) => Some(proposal.id),
            // It is in the queue all the same, as disputed.
            Err(error) if error.code == Code::AlreadyRejected => None,
            Err(error) => return Err(error),
        };
    }
    changes.commit().await?;
    Ok(Noted { id: memory.id, feedback: memory.feedback, confidence: memory.confidence, proposal })
}

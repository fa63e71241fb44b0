//! Taking feedback.

use teamlore_core::{
    Result,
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
        let savepoint = changes.tx.savepoint().await?;
        let proposed = propose(&cx, &mut changes.tx, &plan, case, Barred::ByOwn).await;
        // If the member's proposal was rejected before, the memory is still in the queue, as disputed.
        proposal = changes.tx.end_savepoint(savepoint, proposed).await?.ok().map(|it| it.id);
    }
    changes.commit().await?;
    Ok(Noted { id: memory.id, feedback: memory.feedback, confidence: memory.confidence, proposal })
}

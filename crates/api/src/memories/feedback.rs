//! Taking feedback.

use teamlore_core::{
    Result,
    memories::{
        Retired, Status,
        changes::{Action, ChangeSet, Step},
        feedback::{Feedback, Noted, Opinion},
    },
};
use teamlore_store::Justification;

use crate::{
    app::context::Context,
    memories::changes::{BlockedBy, Changes},
};

pub(crate) async fn give(cx: Context, input: Feedback) -> Result<Noted> {
    let mut changes = Changes::begin(&cx).await?;
    let memory = changes.read_live(&input.id, None).await?;
    changes.tx.feedback().give(&memory, input.vote, input.note.as_deref()).await?;
    let memory = changes.tx.memories().get(&memory.id).await?;

    let mut proposal = None;
    // Only a confirmed memory gets a proposal, since a draft is in the review queue already.
    if input.vote == Opinion::Wrong
        && memory.feedback.wrong > 0
        && memory.state.status == Status::Confirmed
        && !memory.state.is_private()
    {
        let change_set =
            ChangeSet::of(Action::Deprecate, Step::retire(memory.clone(), Retired::Deprecated));
        let justification = Justification {
            reason: Some("A member says that it is wrong."),
            evidence: input.note.as_deref(),
            ..Justification::default()
        };
        let savepoint = changes.tx.savepoint().await?;
        let proposed = changes.propose(&change_set, justification, BlockedBy::OwnRejection).await;
        // If the member's proposal was rejected before, the memory is still in the queue, as disputed.
        if let Ok(raised) = changes.tx.end_savepoint(savepoint, proposed).await? {
            proposal = Some(raised.id);
        }
    }
    changes.commit().await?;
    Ok(Noted { id: input.id, feedback: memory.feedback, confidence: memory.confidence, proposal })
}

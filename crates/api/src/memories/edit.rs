//! Editing and sharing memories.

use teamlore_core::{
    Code, Error, Result,
    access::Scope,
    memories::{
        Revise, Share,
        changes::{Action, ChangeSet, Changed, Step},
    },
};
use teamlore_store::Justification;

use crate::{
    app::context::Context,
    memories::{
        IfRejected,
        changes::{BlockedBy, Changes, justification},
    },
    projects,
};

/// Applies an edit, or proposes it if the memory is confirmed. `review::edits::revise` is the operation.
pub(crate) async fn submit_revision(changes: &mut Changes<'_>, input: &Revise) -> Result<Changed> {
    let cx = changes.cx;
    let memory = changes.read_live(&input.id, input.version).await?;
    let mut state = input.apply(&memory.state)?;
    if input.project.is_some() {
        let project =
            projects::project_for_write(cx, &mut changes.tx, input.project.as_ref()).await?;
        state.move_to(project.as_ref());
    }
    if state == memory.state {
        return Ok(Changed::Done(Box::new(memory.into())));
    }
    changes.overrides_rejection =
        state.content != memory.state.content && cx.actor.can(Scope::Review);
    let blocked_by = if input.confirm { BlockedBy::Nothing } else { BlockedBy::AnyRejection };
    let change_set = ChangeSet::of(Action::Edit, Step::new(memory, state));
    changes.submit(change_set, justification(&input.reason, &input.evidence), blocked_by).await
}

pub(crate) async fn share(cx: Context, input: Share) -> Result<Changed> {
    let mut changes = Changes::begin(&cx).await?;
    let memory = changes.read_live(&input.id, input.version).await?;
    if !memory.state.is_private() {
        return Err(Error::invalid_state(format!("{} is already the team's.", memory.id)));
    }
    let mut step = Step::share(memory);
    if input.project.is_some() {
        let project =
            projects::project_for_write(&cx, &mut changes.tx, input.project.as_ref()).await?;
        step.after.move_to(project.as_ref());
    }
    let duplicate = super::live_duplicate(&mut changes.tx, &step.after, IfRejected::Fail).await?;
    if let Some(duplicate) = duplicate {
        return Err(Error::new(
            Code::AlreadyExists,
            format!("The team already has this text, as {}.", duplicate.id),
        ));
    }
    changes.finish(ChangeSet::of(Action::Share, step), Justification::default()).await
}

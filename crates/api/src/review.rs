//! Deciding on drafts.

use teamlore_core::{
    Error, Result,
    access::Scope,
    memories::{Filter, Memory, State, Status, Visibility},
    page::{Page, Window},
    review::{ConfirmPrivate, Review, ReviewQueue, Reviewed, transition},
};

use crate::{context::Context, memories::lock_for_change, projects};

pub(crate) async fn review(cx: Context, input: Review) -> Result<Reviewed> {
    let mut tx = cx.begin().await?;
    let memory = lock_for_change(&cx, &mut tx, &input.id, input.version).await?;
    if memory.state.is_private() {
        cx.actor.require_person("review a private memory")?;
    } else {
        cx.actor.require(Scope::Review)?;
    }
    let change = transition(&memory, input.status)?;
    let previous_status = memory.state.status;
    let state = State { status: input.status, ..memory.state };
    let memory = tx.save_memory(&memory.id, &state, None, change, input.note.as_deref()).await?;
    tx.commit().await?;
    Ok(Reviewed { previous_status, new_status: memory.state.status, memory })
}

pub(crate) async fn confirm_private(cx: Context, input: ConfirmPrivate) -> Result<Reviewed> {
    let ConfirmPrivate { id, version } = input;
    if !cx.begin().await?.memory(&id).await?.state.is_private() {
        return Err(Error::invalid_state(format!("{id} is not private; a reviewer confirms it.")));
    }
    review(cx, Review { id, version, status: Status::Confirmed, note: None }).await
}

pub(crate) async fn queue(cx: Context, input: ReviewQueue) -> Result<Page<Memory>> {
    let window = Window::new(input.cursor.as_deref(), input.limit)?;
    let mut tx = cx.begin().await?;
    let filter = Filter {
        place: projects::place_to_list(&cx, &mut tx, &input.project).await?.without_archived(),
        status: Some(Status::Draft),
        visibility: Some(Visibility::Team),
        ..Filter::default()
    };
    tx.memories(&filter, false, window).await
}

//! A memory's versions: reading them, and going back to one.

use teamlore_core::{
    Error, Result,
    memories::{
        changes::{Action, ChangeSet, Changed, Step},
        history::{History, Revert, Version},
    },
    page::{Page, PageRequest},
};

use crate::{
    app::context::Context,
    memories::changes::{Changes, justification},
};

pub(crate) async fn list(cx: Context, input: History) -> Result<Page<Version>> {
    let page_request = PageRequest::new(input.cursor.as_deref(), input.limit)?;
    let mut tx = cx.begin().await?;
    // This fails if the caller cannot see the memory.
    tx.memories().get(&input.id).await?;
    tx.history().list(&input.id, page_request).await
}

pub(crate) async fn revert(cx: Context, input: Revert) -> Result<Changed> {
    let mut changes = Changes::begin(&cx).await?;
    let memory = changes.read_live(&input.id, input.version).await?;
    let earlier = changes.tx.history().version(&input.id, input.to_version).await?;
    let state = memory.state.reverted_to(earlier.state.clone());
    if state == memory.state {
        let detail = format!(
            "{} already has the text and fields of version {}.",
            memory.id, input.to_version
        );
        return Err(Error::invalid_state(detail));
    }
    let reason = input.reason.or_else(|| Some(format!("Back to version {}.", input.to_version)));
    let change_set = ChangeSet::of(Action::Revert, Step::new(memory, state));
    changes.finish(change_set, justification(&reason, &None)).await
}

//! Reading the event log.

use teamlore_core::{
    Result,
    activity::events::{Event, ListEvents},
    page::{Page, PageRequest},
};

use crate::{app::context::Context, projects};

pub(crate) async fn list(cx: Context, input: ListEvents) -> Result<Page<Event>> {
    let page_request = PageRequest::new(input.cursor.as_deref(), input.limit)?;
    let mut tx = cx.begin().await?;
    let project_scope = projects::scope_to_list(&cx, &mut tx, &input.project).await?;
    tx.events().list(&input, &project_scope, page_request).await
}

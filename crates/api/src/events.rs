//! Reading the event log.

use teamlore_core::{
    Result,
    events::{Event, ListEvents},
    page::{Page, Window},
};

use crate::{context::Context, projects};

pub(crate) async fn list(cx: Context, input: ListEvents) -> Result<Page<Event>> {
    let window = Window::new(input.cursor.as_deref(), input.limit)?;
    let mut tx = cx.begin().await?;
    let place = projects::place_to_list(&cx, &mut tx, &input.project).await?;
    tx.events(&place, input.subject.as_deref(), input.newest_first, window).await
}

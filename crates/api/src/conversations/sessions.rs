//! Conversations, by their label.

use teamlore_core::{
    Error, Result,
    conversations::{GetSession, ListSessions, Session, SessionDetail},
    limits,
    memories::{Filter, Glimpse, Life, Place},
    page::{Page, Window},
    text::quote,
};

use crate::{context::Context, projects};

pub(crate) async fn list_sessions(cx: Context, input: ListSessions) -> Result<Page<Session>> {
    let window = Window::new(input.cursor.as_deref(), input.limit)?;
    let mut tx = cx.begin().await?;
    let place = projects::place_to_list(&cx, &mut tx, &input.project).await?;
    tx.sessions(&place, window).await
}

pub(crate) async fn get_session(
    cx: Context,
    GetSession { session }: GetSession,
) -> Result<SessionDetail> {
    let (mut tx, window) = (cx.begin().await?, Window::new(None, Some(limits::PAGE_ITEMS))?);
    let filter = Filter { session: Some(session.clone()), life: Life::Any, ..Filter::default() };
    let stored: Vec<Glimpse> =
        tx.memories(&filter, true, window).await?.items.iter().map(Glimpse::from).collect();
    let recalls = tx.usage(&Place::Everywhere, None, Some(&session), window).await?.items;
    if stored.is_empty() && recalls.is_empty() {
        return Err(Error::not_found(format!(
            "No conversation is labelled `{}`.",
            quote(&session)
        )));
    }
    Ok(SessionDetail { session, stored, recalls })
}

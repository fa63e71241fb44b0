//! Listing and reading conversations, which are grouped by their session label.

use teamlore_core::{
    Error, Result,
    activity::usage::ListUsage,
    limits,
    memories::{Filter, Liveness, Preview, ProjectScope},
    page::{Page, PageRequest},
    sources::conversations::{GetSession, ListSessions, Session, SessionDetail},
    text::quote,
};
use teamlore_store::Order;

use crate::{app::context::Context, projects};

pub(crate) async fn list_sessions(cx: Context, input: ListSessions) -> Result<Page<Session>> {
    let page_request = PageRequest::new(input.cursor.as_deref(), input.limit)?;
    let mut tx = cx.begin().await?;
    let project_scope = projects::scope_to_list(&cx, &mut tx, &input.project).await?;
    tx.usage().sessions(&project_scope, page_request).await
}

pub(crate) async fn get_session(
    cx: Context,
    GetSession { session }: GetSession,
) -> Result<SessionDetail> {
    let mut tx = cx.begin().await?;
    let page_request = PageRequest::new(None, Some(limits::PAGE_ITEMS))?;
    let filter =
        Filter { session: Some(session.clone()), liveness: Liveness::Any, ..Filter::default() };
    let memories = tx.memories().list(&filter, Order::Descending, page_request).await?.items;
    let stored: Vec<Preview> = memories.iter().map(Preview::from).collect();
    let in_session = ListUsage { session: Some(session.clone()), ..ListUsage::default() };
    let recalls =
        tx.usage().list(&ProjectScope::Everywhere, &in_session, page_request).await?.items;
    if stored.is_empty() && recalls.is_empty() {
        return Err(Error::not_found(format!(
            "No conversation is labelled `{}`.",
            quote(&session)
        )));
    }
    Ok(SessionDetail { session, stored, recalls })
}

//! The event log, with new events arriving as they happen.

use std::sync::Arc;

use axum::{
    http::HeaderMap,
    response::{IntoResponse, Sse, sse},
};
use futures::StreamExt;
use maud::{Markup, html};
use serde_json::json;
use teamlore_api::people;
use teamlore_core::{
    Result,
    events::{Event, ListEvents},
};

use super::Org;
use crate::{
    layout::Page,
    parts::{one_line, optional, when},
    visit::SESSION,
};

const PAGES: [(&str, &str); 4] =
    [("prp_", "proposals"), ("pln_", "plans"), ("tsk_", "tasks"), ("flr_", "failures")];

async fn rows(org: &Org, events: &[Event]) -> Result<Markup> {
    let memories = org
        .memories(Vec::from_iter(events.iter().filter_map(|it| it.subject.parse().ok())))
        .await?;
    Ok(html! {
        @for event in events {
            @let (subject, change) = event.kind.split_once('.').unwrap_or_default();
            li {
                p.meta { strong { (subject) " " (change.replace('_', " ")) } span { (event.actor_name.as_deref().unwrap_or("The server")) } span { (optional(event.project.as_ref())) } span.end { (when(event.created_at)) } }
                @if let Some(memory) = event.subject.parse().ok().and_then(|id| memories.get(&id)) { (org.memory_link(&memory.id, &one_line(&memory.state.content, 140))) }
                @else if let Some((_, page)) = PAGES.iter().find(|it| event.subject.starts_with(it.0)) { a href=(org.to(&format!("{page}/{}", event.subject))) { (event.subject) } }
                @else { span.muted { (event.subject) } }
            }
        }
    })
}

pub async fn show(org: Org) -> Page {
    let page = org.submit::<ListEvents>(&org.query, &[("newest_first", json!(true))]).await?;
    let latest = page.items.first().map_or(0, |it| it.seq).to_string();
    let stream = org
        .query
        .get("cursor")
        .is_empty()
        .then(|| org.to_with("timeline/stream", &[("cursor", &latest)]));
    let body = html! {
        @if stream.is_some() { p.muted #connection { "Not live" } }
        ul.list data-stream=[stream] { (rows(&org, &page.items).await?) }
        (org.pager(page.next_cursor.as_ref()))
    };
    org.page("timeline", "Timeline", body).await
}

/// Each message is the newest rows as HTML. A browser that reconnects names the last that it got.
pub async fn stream(org: Org, headers: HeaderMap) -> Page {
    let cursor = headers
        .get("last-event-id")
        .and_then(|it| it.to_str().ok())
        .unwrap_or(org.query.get("cursor"));
    let input = json!({ "cursor": cursor, "project": Some(org.query.get("project")).filter(|it| !it.is_empty()) });
    let session = org.visit.cookie(SESSION).unwrap_or_default().into();
    let batches = people::follow_events(
        Arc::clone(&org.visit.app),
        session,
        org.actor.org_slug.clone(),
        input,
    )
    .await?;
    let org = Arc::new(org);
    let messages = batches.then(move |mut events| {
        let org = Arc::clone(&org);
        async move {
            events.reverse();
            let rows = rows(&org, &events).await?.0.replace('\r', "");
            Result::<_>::Ok(sse::Event::default().id(events[0].seq.to_string()).data(rows))
        }
    });
    Ok(([("x-accel-buffering", "no")], Sse::new(messages).keep_alive(sse::KeepAlive::default()))
        .into_response())
}

//! The event log, with new events arriving as they happen.

use std::{convert::Infallible, sync::Arc};

use axum::{
    http::HeaderMap,
    response::{IntoResponse, Sse, sse},
};
use futures::{StreamExt, stream};
use maud::{Markup, html};
use serde_json::json;
use teamlore_api::transport::browser;
use teamlore_core::activity::events::{Event, ListEvents};

use super::Org;
use crate::{
    layout::Page,
    parts::{one_line, optional, when},
    visit::SESSION,
};

const PAGES: [(&str, &str); 6] = [
    ("mem_", "memories"),
    ("prp_", "proposals"),
    ("pln_", "plans"),
    ("tsk_", "tasks"),
    ("flr_", "failures"),
    ("prj_", "projects"),
];

fn row(org: &Org, event: &Event) -> Markup {
    let about =
        one_line(event.about.as_ref().filter(|it| !it.is_empty()).unwrap_or(&event.subject), 140);
    let page = PAGES.iter().find(|it| event.about.is_some() && event.subject.starts_with(it.0));
    html! {
        li {
            p.meta {
                strong { (event.kind.replace(['.', '_'], " ")) }
                span { (event.actor_name.as_deref().unwrap_or("The server")) }
                span { (optional(event.project.as_ref())) }
                span.end { (when(event.created_at)) }
            }
            @if let Some((_, page)) = page { a href=(org.to(&format!("{page}/{}", event.subject))) { (about) } } @else { (about) }
        }
    }
}

pub async fn show(org: Org) -> Page {
    let page = org
        .submit::<ListEvents>(
            &org.query,
            &[("newest_first", json!(true)), ("describe", json!(true))],
        )
        .await?;
    let latest = page.items.first().map_or(0, |it| it.seq).to_string();
    let stream = org
        .query
        .get("cursor")
        .is_empty()
        .then(|| org.to_with("timeline/stream", &[("cursor", &latest)]));
    let body = html! {
        @if stream.is_some() { p.muted #connection { "Not live" } }
        ul.list data-stream=[stream] { @for event in &page.items { (row(&org, event)) } }
        (org.pager(page.next_cursor.as_ref()))
    };
    org.page("timeline", "Timeline", body).await
}

/// Each message is a row as HTML. A browser that reconnects names the last that it got.
pub async fn stream(org: Org, headers: HeaderMap) -> Page {
    let cursor = headers
        .get("last-event-id")
        .and_then(|it| it.to_str().ok())
        .unwrap_or(org.query.get("cursor"));
    let input = json!({ "cursor": cursor, "describe": true, "project": Some(org.query.get("project")).filter(|it| !it.is_empty()) });
    let session = org.visit.cookie(SESSION).unwrap_or_default().into();
    let batches = browser::follow_events(
        Arc::clone(&org.visit.app),
        session,
        org.actor.org_slug.clone(),
        input,
    )
    .await?;
    let messages = batches.flat_map(stream::iter).map(move |event| {
        Ok::<_, Infallible>(
            sse::Event::default()
                .id(event.seq.to_string())
                .data(row(&org, &event).0.replace('\r', "")),
        )
    });
    Ok(([("x-accel-buffering", "no")], Sse::new(messages).keep_alive(sse::KeepAlive::default()))
        .into_response())
}

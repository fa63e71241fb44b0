//! The event log, with new events arriving as they happen.

use std::{convert::Infallible, sync::Arc};

use axum::{
    http::HeaderMap,
    response::{IntoResponse, Sse, sse},
};
use futures::{StreamExt, stream};
use maud::{Markup, html};
use teamlore_api::transport::browser;
use teamlore_core::{
    Result,
    activity::events::{Event, ListEvents},
    identity::keys::ListKeys,
};

use super::OrgRequest;
use crate::{
    layout::Page,
    parts::{forms::picker, one_line, optional, when},
    visitor::SESSION,
};

const PAGES: [(&str, &str); 6] = [
    ("mem_", "memories"),
    ("prp_", "proposals"),
    ("pln_", "plans"),
    ("tsk_", "tasks"),
    ("flr_", "failures"),
    ("prj_", "projects"),
];

fn row(org: &OrgRequest, event: &Event) -> Markup {
    let about = one_line(event.about.as_deref().unwrap_or_default(), 140);
    let filtered = |name, value: &str| org.url_with("timeline", &[(name, value)]);
    let page = PAGES.iter().find(|it| event.about.is_some() && event.subject.starts_with(it.0));
    html! {
        li data-type=(event.kind) {
            p.meta {
                strong { (event.kind.replace(['.', '_'], " ")) }
                @if let (Some(id), Some(name)) = (&event.actor, &event.actor_name) { a href=(filtered("actor", id.as_str())) { (name) } } @else { span { "The server" } }
                @if let (Some(id), Some(name)) = (&event.credential, &event.credential_name) { a href=(filtered("credential", id.as_str())) { "with " (one_line(name, 40)) } }
                span { (optional(event.project.as_ref())) }
                span.end { (when(event.created_at)) }
            }
            @if let Some((_, page)) = page { a href=(org.url(&format!("{page}/{}", event.subject))) { (about) } }
            @else if event.about.is_some() && event.kind.starts_with("entity.") { a href=(org.url_with("graph", &[("entity", &event.subject)])) { (about) } }
            @else { (about) }
        }
    }
}

/// Returns the address of a stream of all events from now on.
pub async fn stream_from_now(org: &OrgRequest) -> Result<String> {
    let latest =
        org.call(ListEvents { newest_first: true, limit: Some(1), ..Default::default() }).await?;
    let latest = latest.items.first().map_or(0, |it| it.seq).to_string();
    Ok(org.url_with("timeline/stream", &[("project", ""), ("cursor", &latest)]))
}

pub async fn show(org: OrgRequest) -> Page {
    let page = org
        .call(ListEvents { newest_first: true, describe: true, ..org.query.to_input()? })
        .await?;
    let latest = page.items.first().map_or(0, |it| it.seq).to_string();
    let stream = org.query.get("cursor").is_empty().then(|| {
        org.query
            .clone()
            .with("cursor", &latest)
            .to_url(&org.url_with("timeline/stream", &[("project", "")]))
    });
    let members = org.members().await?;
    let members = [("", "anyone")]
        .into_iter()
        .chain(members.iter().map(|it| (it.id.as_str(), it.name.as_str())));
    let keys = org.every(|cursor, limit| ListKeys { cursor, limit }).await?;
    let chosen_key = org.query.get("credential");
    let unlisted = Some((chosen_key, "the chosen one"))
        .filter(|it| !it.0.is_empty() && keys.iter().all(|key| key.id.as_str() != it.0));
    let keys = [("", "any")]
        .into_iter()
        .chain(unlisted)
        .chain(keys.iter().map(|it| (it.id.as_str(), it.name.as_str())));
    let body = html! {
        form.row.filters data-live {
            (org.project_field())
            (picker("Member", "actor", members, org.query.get("actor"))) (picker("Key or app", "credential", keys, chosen_key))
            noscript { button.quiet { "Show" } }
        }
        @if stream.is_some() { p.muted #connection { "Not live" } }
        ul.list data-stream=[stream] { @for event in &page.items { (row(&org, event)) } }
        (org.pager(page.next_cursor.as_ref()))
    };
    org.page("timeline", "Timeline", body).await
}

/// Sends each new event as a row of HTML. A browser that reconnects resumes from `Last-Event-ID`.
pub async fn stream(org: OrgRequest, headers: HeaderMap) -> Page {
    let cursor = headers
        .get("last-event-id")
        .and_then(|it| it.to_str().ok())
        .unwrap_or(org.query.get("cursor"));
    let input = ListEvents { cursor: Some(cursor.into()), describe: true, ..org.query.to_input()? };
    let session = org.visitor.cookie(SESSION).unwrap_or_default().into();
    let batches = browser::follow_events(
        Arc::clone(&org.visitor.app),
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

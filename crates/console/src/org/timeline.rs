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

/// The prefix of an id, and the page that shows what has such an id.
const PAGES: [(&str, &str); 6] = [
    ("mem_", "memories"),
    ("prp_", "proposals"),
    ("pln_", "plans"),
    ("tsk_", "tasks"),
    ("flr_", "failures"),
    ("prj_", "projects"),
];

/// Returns the page of what an event is about, if it has one.
fn subject_url(org: &OrgRequest, event: &Event) -> Option<String> {
    let subject = &event.subject;
    match PAGES.iter().find(|(prefix, _)| subject.starts_with(prefix)) {
        Some((_, page)) => Some(org.url(&format!("{page}/{subject}"))),
        None if event.kind.starts_with("entity.") => {
            Some(org.url_with("graph", &[("entity", subject)]))
        }
        None => None,
    }
}

fn row(org: &OrgRequest, event: &Event) -> Markup {
    let about = one_line(event.about.as_deref().unwrap_or_default(), 140);
    let url = if event.about.is_some() { subject_url(org, event) } else { None };
    let filtered = |name, value: &str| org.url_with("timeline", &[(name, value)]);
    html! {
        li data-type=(event.kind) {
            p.meta {
                strong { (event.kind.replace(['.', '_'], " ")) }
                @if let (Some(id), Some(name)) = (&event.actor, &event.actor_name) {
                    a href=(filtered("actor", id.as_str())) { (name) }
                } @else {
                    span { "The server" }
                }
                @if let (Some(id), Some(name)) = (&event.credential, &event.credential_name) {
                    a href=(filtered("credential", id.as_str())) { "with " (one_line(name, 40)) }
                }
                span { (optional(event.project.as_ref())) }
                span.end { (when(event.created_at)) }
            }
            @if let Some(url) = url {
                a href=(url) { (about) }
            } @else {
                (about)
            }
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
    // Only the first page is live.
    let stream = if org.query.get("cursor").is_empty() {
        Some(org.query.clone().with("cursor", &latest).to_url(&org.path_of("timeline/stream")))
    } else {
        None
    };
    let members = org.members().await?;
    let members = [("", "anyone")]
        .into_iter()
        .chain(members.iter().map(|it| (it.id.as_str(), it.name.as_str())));
    let keys = org.every(|cursor, limit| ListKeys { cursor, limit }).await?;
    let chosen_key = org.query.get("credential");
    let mut key_options = vec![("", "any")];
    if !chosen_key.is_empty() && keys.iter().all(|key| key.id.as_str() != chosen_key) {
        key_options.push((chosen_key, "the chosen one"));
    }
    key_options.extend(keys.iter().map(|key| (key.id.as_str(), key.name.as_str())));
    let body = html! {
        form.row.filters data-live {
            (org.project_field())
            (picker("Member", "actor", members, org.query.get("actor")))
            (picker("Key or app", "credential", key_options, chosen_key))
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
        let html = row(&org, &event).into_string().replace('\r', "");
        Ok::<_, Infallible>(sse::Event::default().id(event.seq.to_string()).data(html))
    });
    // The header tells nginx to pass each event on at once.
    Ok(([("x-accel-buffering", "no")], Sse::new(messages).keep_alive(sse::KeepAlive::default()))
        .into_response())
}

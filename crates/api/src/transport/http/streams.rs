//! The routes that stream their replies.

use std::sync::Arc;

use axum::{
    Extension, Router,
    body::Body,
    extract::{RawQuery, State},
    http::{HeaderMap, header},
    response::{IntoResponse, Sse, sse},
    routing::get,
};
use futures::{StreamExt, stream};
use serde_json::{Map, json};
use teamlore_core::{access::Scope, activity::events::Audit};

use super::{Failure, bearer, guard, header_text, rest::add_query};
use crate::{
    App,
    app::context::{Context, Resource},
    identity::authentication,
    operator::archive,
    report,
    transport::follow::follow,
};

pub(super) fn routes() -> Router<Arc<App>> {
    Router::new().route("/v1/events/stream", get(event_stream)).route("/v1/export", get(export))
}

async fn event_stream(
    State(app): State<Arc<App>>,
    Extension(cx): Extension<Context>,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
) -> Result<impl IntoResponse, Failure> {
    let mut input = Map::from_iter([("project".into(), json!(cx.default_project))]);
    // The query is parsed apart, so that its `project` replaces the default instead of making a list.
    let mut given = Map::new();
    add_query(&mut given, query.as_deref().unwrap_or_default());
    input.extend(given);
    if let Some(last) = header_text(&headers, "Last-Event-ID")? {
        input.insert("cursor".into(), last.into());
    }
    let key = bearer(&headers)?;
    let is_narrowed = cx.actor.is_narrowed;
    let authenticate = move |app| {
        let key = key.clone();
        async move {
            let mut cx = authentication::authenticate(app, &key, Resource::All).await?;
            if is_narrowed {
                cx.actor.narrow();
            }
            Ok(cx)
        }
    };
    let events = follow(app, input.into(), authenticate).await?.flat_map(stream::iter);
    let events =
        events.map(|event| sse::Event::default().id(event.seq.to_string()).json_data(event));
    // The header tells nginx to pass each event on at once.
    Ok(([("x-accel-buffering", "no")], Sse::new(events).keep_alive(sse::KeepAlive::default())))
}

async fn export(
    State(app): State<Arc<App>>,
    Extension(cx): Extension<Context>,
) -> Result<impl IntoResponse, Failure> {
    cx.actor.require(Scope::Admin)?;
    if !cx.actor.policy.drafts_visible {
        // Without `review`, the export could silently lack the drafts.
        cx.actor.require(Scope::Review)?;
    }
    let permit =
        Arc::clone(&app.capacity.exports).try_acquire_owned().map_err(|_| guard::busy())?;
    let mut tx = cx.begin().await?;
    tx.audit(Audit::Exported, &"org");
    tx.commit().await?;
    let snapshot = cx.begin_snapshot().await?;
    let by_operator = false;
    let lines = archive::lines(snapshot, cx.actor.org_slug.parse()?, by_operator, permit);
    Ok((
        [(header::CONTENT_TYPE, "application/jsonl")],
        Body::from_stream(lines.map(|line| line.map_err(|error| report(error).detail))),
    ))
}

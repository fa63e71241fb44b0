//! What applies to every request: a concurrency limit, a time limit, an id, a log line and a limit
//! on its body.

use std::{
    net::{IpAddr, SocketAddr},
    sync::{Arc, OnceLock},
    time::{Duration, Instant},
};

use axum::{
    body::{Body, HttpBody},
    extract::{ConnectInfo, MatchedPath, Request, State},
    http::{HeaderMap, HeaderValue, header::CONNECTION},
    middleware::Next,
    response::{IntoResponse, Response},
};
use futures::StreamExt;
use itertools::Itertools;
use teamlore_core::{
    Code, Error, Result,
    id::{OrgId, random_text},
    limits,
};
use tokio::{sync::OwnedSemaphorePermit, time::timeout};
use tracing::Instrument;

use super::{Failure, header_text};
use crate::{
    App,
    app::{
        capacity::Capacity,
        context::CALLER,
        rate_limits::{CLIENT_ADDRESS, client_address},
    },
};

const TIME_LIMIT: Duration = Duration::from_secs(600);
const BODY_TIME_LIMIT: Duration = Duration::from_secs(120);
/// A body larger than this needs a permit, which bounds the memory that all requests hold together.
const LARGE_BYTES: usize = 256 * 1024;

pub(super) fn busy() -> Error {
    Error::new(Code::Unavailable, "The server is busy. Try again shortly.")
}

/// Returns the caller's `X-Request-Id` if it is safe to log, or else a new id.
fn request_id(headers: &HeaderMap) -> String {
    let is_safe =
        |id: &str| id.len() <= 64 && id.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    match header_text(headers, "X-Request-Id") {
        Ok(Some(id)) if is_safe(id) => id.into(),
        _ => random_text(16),
    }
}

fn client_of(request: &Request) -> Option<IpAddr> {
    let peer = request.extensions().get::<ConnectInfo<SocketAddr>>()?.ip();
    let forwarded_for = request.headers().get_all("X-Forwarded-For");
    let forwarded_for = forwarded_for.iter().filter_map(|value| value.to_str().ok()).join(",");
    Some(client_address(peer, &forwarded_for))
}

/// Runs the request, unless too many are running already or it takes too long.
async fn run_within_limits(app: &App, request: Request, next: Next) -> Result<Response> {
    let _permit = app.capacity.running.try_acquire().map_err(|_| busy())?;
    timeout(TIME_LIMIT, next.run(request)).await.map_err(|_| {
        Error::new(
            Code::Unavailable,
            format!("The request took over {TIME_LIMIT:?}. Send less at once."),
        )
    })
}

pub(super) async fn guard(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    // The log gets the route's pattern, because a path or a query string can hold users' text.
    let route =
        request.extensions().get::<MatchedPath>().map_or("unknown", MatchedPath::as_str).to_owned();
    if ["/healthz", "/readyz"].contains(&route.as_str()) {
        return next.run(request).await;
    }
    let id = request_id(request.headers());
    let span = tracing::info_span!("request", id, method = %request.method(), route);
    let started = Instant::now();
    let client = client_of(&request);
    let has_body = !request.body().is_end_stream();
    let caller = Arc::new(OnceLock::new());
    let run = CLIENT_ADDRESS.scope(client, run_within_limits(&app, request, next));
    let result = CALLER.scope(Arc::clone(&caller), run).instrument(span.clone()).await;
    let mut response = result.map_err(Failure).into_response();
    let status = response.status().as_u16();
    let took = started.elapsed();
    tracing::info!(
        target: "teamlore::requests", parent: &span,
        status,
        ms = took.as_millis() as u64,
        org = caller.get().map(|caller| caller.org.as_str()),
        credential = caller.get().map(|caller| caller.credential.as_str()),
        client = client.map(tracing::field::display),
    );
    app.metrics.count(route, status, took);
    // A refusal may leave the body unread, which ends the connection. A client must be told, or it reuses it.
    if has_body && status >= 400 {
        response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    }
    if let Ok(id) = HeaderValue::try_from(id) {
        response.headers_mut().insert("x-request-id", id);
    }
    response
}

/// Values are counted before parsing, because a parsed value takes far more memory than its text.
fn holds_too_many_values(json: &[u8]) -> bool {
    // A comma or an opening bracket outside a string comes before about one value.
    let mut values = 0;
    let mut in_string = false;
    let mut escaped = false;
    for &byte in json {
        match byte {
            b',' | b'[' | b'{' if !in_string => values += 1,
            b'"' if !escaped => in_string = !in_string,
            _ => {}
        }
        escaped = byte == b'\\' && !escaped;
    }
    values > limits::BODY_VALUES
}

impl Capacity {
    /// Reads the body. A large one comes with permits, which the caller must hold until it has
    /// replied.
    pub(super) async fn read_body(
        &self,
        org: OrgId,
        headers: &HeaderMap,
        body: Body,
    ) -> Result<(Vec<u8>, Vec<OwnedSemaphorePermit>)> {
        let stated =
            header_text(headers, "Content-Length")?.and_then(|it| it.parse().ok()).unwrap_or(0);
        let read = async {
            let mut chunks = body.into_data_stream();
            let mut bytes = Vec::new();
            let mut size = 0;
            let mut permits = Vec::new();
            // A client that is cut off while it sends never sees the refusal, so some excess is read and dropped.
            while size <= 8 * limits::BODY_BYTES
                && let Some(chunk) = chunks.next().await
            {
                let chunk = chunk.map_err(|_| Error::invalid("The request's body was cut off."))?;
                size += chunk.len();
                if size.max(stated) <= limits::BODY_BYTES {
                    if size > LARGE_BYTES && permits.is_empty() {
                        permits.push(self.large_shares.acquire(org).await);
                        permits.extend(Arc::clone(&self.large).acquire_owned().await);
                        bytes.reserve_exact(stated.saturating_sub(bytes.len()));
                    }
                    bytes.extend_from_slice(&chunk);
                }
            }
            Ok::<_, Error>((bytes, size, permits))
        };
        let (bytes, size, permits) = timeout(BODY_TIME_LIMIT, read).await.map_err(|_| busy())??;
        let is_raw = header_text(headers, "Content-Type")?
            .is_some_and(|it| it.starts_with("text/") || it.contains("xml"));
        let limit = if size > limits::BODY_BYTES {
            format!("{} MiB", limits::BODY_BYTES / (1024 * 1024))
        } else if !is_raw && holds_too_many_values(&bytes) {
            format!("{} JSON values", limits::BODY_VALUES)
        } else {
            return Ok((bytes, permits));
        };
        Err(Error::new(Code::BodyTooLarge, format!("A request body is limited to {limit}.")))
    }
}

//! What every request passes: a place among those that run, a time limit, an id, a log line and a bound on its body.

use std::{
    net::SocketAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    body::Body,
    extract::{ConnectInfo, MatchedPath, Request, State},
    http::{HeaderMap, HeaderName, HeaderValue},
    middleware::Next,
    response::{IntoResponse, Response},
};
use futures::StreamExt;
use itertools::Itertools;
use teamlore_core::{Code, Error, Result, id::random_text, limits};
use tokio::{sync::SemaphorePermit, time::timeout};
use tracing::Instrument;

use super::{Failure, header_text};
use crate::{
    App,
    app::{
        capacity::Capacity,
        rate_limits::{CLIENT_ADDRESS, client_address},
    },
};

const TIME_LIMIT: Duration = Duration::from_secs(600);
const BODY_TIME_LIMIT: Duration = Duration::from_secs(120);
/// Requests with more than this take turns, which bounds the memory that all hold.
const LARGE_BYTES: usize = 256 * 1024;

pub(super) fn busy() -> Error {
    Error::new(Code::Unavailable, "The server is busy. Try again shortly.")
}

pub(super) async fn guard(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    // The route, since a path or a query string can hold users' text.
    let route =
        request.extensions().get::<MatchedPath>().map_or("unknown", MatchedPath::as_str).to_owned();
    if ["/healthz", "/readyz"].contains(&route.as_str()) {
        return next.run(request).await;
    }
    let is_plain =
        |id: &&str| id.len() <= 64 && id.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'-');
    let id = header_text(request.headers(), "X-Request-Id")
        .ok()
        .flatten()
        .filter(is_plain)
        .map_or_else(|| random_text(16), String::from);
    let span = tracing::info_span!("request", id, method = %request.method(), route);
    let started = Instant::now();
    let peer = request.extensions().get::<ConnectInfo<SocketAddr>>().map(|peer| peer.ip());
    let forwarded_for = request
        .headers()
        .get_all("X-Forwarded-For")
        .iter()
        .filter_map(|it| it.to_str().ok())
        .join(",");
    let client = peer.map(|peer| client_address(peer, &forwarded_for));
    let answer = async {
        let _place = app.capacity.running.try_acquire().map_err(|_| busy())?;
        let late = |_| {
            Error::new(
                Code::Unavailable,
                format!("The request took over {TIME_LIMIT:?}. Send less at once."),
            )
        };
        timeout(TIME_LIMIT, CLIENT_ADDRESS.scope(client, next.run(request))).await.map_err(late)
    };
    let mut response = answer.instrument(span.clone()).await.map_err(Failure).into_response();
    let status = response.status().as_u16();
    let took = started.elapsed();
    tracing::info!(target: "teamlore::requests", parent: &span, status, ms = took.as_millis() as u64);
    app.metrics.count(route, status, took);
    response.headers_mut().extend(
        HeaderValue::try_from(id).ok().map(|it| (HeaderName::from_static("x-request-id"), it)),
    );
    response
}

/// Parsed, each value takes far more memory than its text.
fn holds_too_many_values(json: &[u8]) -> bool {
    let mut values = 0;
    let mut in_string = false;
    let mut escaped = false;
    for &byte in json {
        values += usize::from(!in_string && matches!(byte, b',' | b'[' | b'{'));
        in_string ^= byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
    }
    values > limits::BODY_VALUES
}

impl Capacity {
    /// The body, and for a large one its turn, which must be held until it is answered.
    pub(super) async fn read(
        &self,
        headers: &HeaderMap,
        body: Body,
    ) -> Result<(Vec<u8>, Option<SemaphorePermit<'_>>)> {
        let stated =
            header_text(headers, "Content-Length")?.and_then(|it| it.parse().ok()).unwrap_or(0);
        let read = async {
            let mut chunks = body.into_data_stream();
            let mut bytes = Vec::new();
            let mut size = 0;
            let mut turn = None;
            // A client that is cut off while it sends never sees the refusal, so some excess is read and dropped.
            while size <= 8 * limits::BODY_BYTES
                && let Some(chunk) = chunks.next().await
            {
                let chunk = chunk.map_err(|_| Error::invalid("The request's body was cut off."))?;
                size += chunk.len();
                if size.max(stated) <= limits::BODY_BYTES {
                    if size > LARGE_BYTES && turn.is_none() {
                        turn = self.large.acquire().await.ok();
                        bytes.reserve_exact(stated.saturating_sub(bytes.len()));
                    }
                    bytes.extend_from_slice(&chunk);
                }
            }
            Ok::<_, Error>((bytes, size, turn))
        };
        let (bytes, size, turn) = timeout(BODY_TIME_LIMIT, read).await.map_err(|_| busy())??;
        let is_raw = header_text(headers, "Content-Type")?
            .is_some_and(|it| it.starts_with("text/") || it.contains("xml"));
        let limit = match size > limits::BODY_BYTES {
            true => format!("{} MiB", limits::BODY_BYTES >> 20),
            false if !is_raw && holds_too_many_values(&bytes) => {
                format!("{} JSON values", limits::BODY_VALUES)
            }
            false => return Ok((bytes, turn)),
        };
        Err(Error::new(Code::BodyTooLarge, format!("A request body is limited to {limit}.")))
    }
}

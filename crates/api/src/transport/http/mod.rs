//! The HTTP server: its routes, bearer authentication, and errors as problems.

mod guard;
mod idempotency;
mod openapi;
mod rest;
mod streams;

use std::{sync::Arc, time::Duration};

use axum::{
    Extension, Json, Router,
    extract::{Request, State},
    http::{HeaderMap, HeaderValue, Method, StatusCode, Uri, header},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::get,
};
use serde_json::{Value, json};
use teamlore_core::{Code, Error, Result, identity::keys::Secret, text::quote};
use tower_http::{
    catch_panic::CatchPanicLayer,
    cors::{AllowHeaders, Any, CorsLayer},
};

use crate::{
    App,
    app::{context::Resource, dispatch::report},
    identity::{authentication, oauth},
    transport::mcp,
};

/// The API's routes, beside the console's `pages`.
pub fn router(app: Arc<App>, pages: Router) -> Router {
    let authentication = middleware::from_fn_with_state(Arc::clone(&app), authenticate);
    let authenticated = rest::routes()
        .merge(streams::routes().with_state(Arc::clone(&app)))
        .route_layer(authentication.clone());
    // For MCP clients that run in a browser. None of these routes reads a cookie, so a page gains nothing by them.
    let any_origin = CorsLayer::new()
        .allow_origin(Any)
        .allow_methods(Any)
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers([header::WWW_AUTHENTICATE]);
    let for_mcp_clients = mcp::routes(&app.settings)
        .route_layer(authentication)
        .merge(oauth::routes().with_state(Arc::clone(&app)))
        // Set here, so that the layer covers it: a preflight is a method that these routes lack.
        .method_not_allowed_fallback(wrong_method)
        .layer(any_origin);
    Router::new()
        .merge(pages)
        .merge(for_mcp_clients)
        .route("/healthz", get(Json(json!({ "status": "ok" }))))
        .route("/readyz", get(ready).with_state(Arc::clone(&app)))
        .merge(openapi::routes())
        .merge(authenticated)
        .fallback(no_route)
        .method_not_allowed_fallback(wrong_method)
        .layer(CatchPanicLayer::custom(|_| Failure(Error::internal("a panic")).into_response()))
        .layer(middleware::from_fn_with_state(app, guard::guard))
}

/// An error on its way out as an RFC 9457 problem.
pub(crate) struct Failure(Error);

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let wait_seconds = self.0.retry_after.or(match self.0.code {
            Code::RateLimited => Some(60),
            Code::Unavailable | Code::InProgress => Some(2),
            _ => None,
        });
        let problem = report(self.0);
        let retry_after = wait_seconds.map(|seconds| [(header::RETRY_AFTER, seconds.to_string())]);
        let content_type = [(header::CONTENT_TYPE, "application/problem+json")];
        // `authenticate` reads the code from the extension, to choose its `WWW-Authenticate` header.
        (status(problem.status), content_type, retry_after, Extension(problem.code), Json(problem))
            .into_response()
    }
}

fn status(code: u16) -> StatusCode {
    StatusCode::from_u16(code).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR)
}

async fn ready(State(app): State<Arc<App>>) -> Result<Json<Value>, Failure> {
    let answered = tokio::time::timeout(Duration::from_secs(2), app.store.ping()).await;
    answered.map_err(|_| Error::new(Code::Unavailable, "The database does not answer."))??;
    Ok(Json(json!({ "status": "ready" })))
}

async fn no_route(uri: Uri) -> Failure {
    Error::not_found(format!("Nothing is at {}; /docs lists the routes.", quote(uri.path()))).into()
}

async fn wrong_method(method: Method) -> Failure {
    let detail = format!("This route does not take {method}; /docs lists the routes.");
    Error::new(Code::MethodNotAllowed, detail).into()
}

fn header_text<'a>(headers: &'a HeaderMap, name: &str) -> Result<Option<&'a str>> {
    let Some(value) = headers.get(name) else { return Ok(None) };
    let text = str::from_utf8(value.as_bytes())
        .map_err(|_| Error::invalid(format!("The {name} header is not UTF-8.")))?
        .trim();
    Ok(if text.is_empty() { None } else { Some(text) })
}

/// Authenticates a request. A refusal gets a `WWW-Authenticate` header that tells the client how to
/// sign in.
async fn authenticate(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    let resource = if request.uri().path() == "/mcp" { Resource::Mcp } else { Resource::All };
    let metadata = oauth::resource_metadata_url(&app.settings, request.headers(), resource);
    let had_token = request.headers().contains_key(header::AUTHORIZATION);
    let mut response = admit(app, resource, request, next).await.into_response();
    let problem = match response.extensions().get() {
        Some(Code::Unauthenticated) if had_token => r#"error="invalid_token", scope="read write""#,
        Some(Code::Unauthenticated) => r#"scope="read write""#,
        Some(Code::InsufficientScope) => r#"error="insufficient_scope""#,
        _ => return response,
    };
    let challenge =
        HeaderValue::try_from(format!(r#"Bearer resource_metadata="{metadata}", {problem}"#));
    if let Ok(challenge) = challenge {
        response.headers_mut().insert(header::WWW_AUTHENTICATE, challenge);
    }
    response
}

fn bearer(headers: &HeaderMap) -> Result<Secret> {
    let given = header_text(headers, "Authorization")?.and_then(|value| value.split_once(' '));
    match given {
        Some((scheme, key)) if scheme.eq_ignore_ascii_case("bearer") => Ok(key.into()),
        _ => Err(Error::new(
            Code::Unauthenticated,
            "Send a key in the header `Authorization: Bearer KEY`.",
        )),
    }
}

/// Builds the caller's `Context` from the headers, reads the body within its limits, and runs the route.
async fn admit(
    app: Arc<App>,
    resource: Resource,
    request: Request,
    next: Next,
) -> Result<Response, Failure> {
    let (mut parts, body) = request.into_parts();
    let headers = &parts.headers;
    let key = bearer(headers)?;
    let mut context =
        authentication::authenticate(Arc::clone(&app), &key, resource).await?.counted()?;
    if let Ok(Some(agent)) = header_text(headers, "User-Agent") {
        context.name_client(agent);
    }
    if headers.contains_key("Teamlore-For-Agent") {
        context.actor.narrow();
    }
    let project = header_text(headers, "Teamlore-Project")?.map(str::parse).transpose();
    context.default_project = project
        .map_err(|error| Error::invalid(format!("The Teamlore-Project header: {error}.")))?;
    context.head.branch = header_text(headers, "Teamlore-Branch")?.map(String::from);
    context.head.commit = header_text(headers, "Teamlore-Commit")?.map(String::from);
    context.head.check()?;
    let org = context.actor.org;
    parts.extensions.insert(context);
    let (body, _permits) = app.capacity.read_body(org, &parts.headers, body).await?;
    Ok(next.run(Request::from_parts(parts, body.into())).await)
}

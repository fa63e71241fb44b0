//! Teamlore as the OAuth 2.1 authorization server for its own MCP and REST. The console asks for consent.

mod clients;
mod consent;
mod grants;
pub(crate) mod tokens;

use std::sync::Arc;

use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, State},
    http::{HeaderMap, StatusCode, header},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use serde_json::{Value, json};
use teamlore_core::{
    Error,
    identity::oauth::{DEVICE_GRANT, is_loopback},
};

pub use self::consent::{Authorization, Choice, Parameters, decide_device};
pub(crate) use self::grants::disconnect_apps;
use crate::{
    App, Settings,
    app::{context::Resource, dispatch::report},
};

pub(crate) fn routes() -> Router<Arc<App>> {
    let resource = |resource| {
        get(move |State(app): State<Arc<App>>, headers| async move {
            resource_metadata(&app.settings, &headers, resource)
        })
    };
    Router::new()
        .route("/.well-known/oauth-protected-resource", resource(Resource::All))
        .route("/.well-known/oauth-protected-resource/mcp", resource(Resource::Mcp))
        .route("/.well-known/oauth-authorization-server", get(server_metadata))
        .route("/oauth/register", post(clients::register))
        .route("/oauth/token", post(grants::token))
        .route("/oauth/revoke", post(grants::revoke))
        .route("/oauth/device", post(grants::start_device))
        .layer(DefaultBodyLimit::max(64 * 1024))
}

/// The public URL, spelt as the client spells it if both say loopback: clients compare it byte for byte.
pub fn issuer(settings: &Settings, headers: &HeaderMap) -> String {
    let host = headers.get(header::HOST).and_then(|it| it.to_str().ok());
    let asked = host.and_then(|host| format!("http://{host}").parse().ok());
    match asked.filter(|asked| is_local_alias(settings, asked)) {
        Some(asked) => asked.origin().ascii_serialization(),
        None => settings.base().to_owned(),
    }
}

/// Whether `url` is another spelling of a public URL on this machine, as `localhost` is of `127.0.0.1`.
fn is_local_alias(settings: &Settings, url: &url::Url) -> bool {
    let own = &settings.public_url;
    let is_local = is_loopback(own) || matches!(own.host_str(), Some("0.0.0.0" | "[::]"));
    is_local && is_loopback(url) && (url.scheme(), url.port()) == (own.scheme(), own.port())
}

pub(crate) fn resource_metadata_url(
    settings: &Settings,
    headers: &HeaderMap,
    resource: Resource,
) -> String {
    format!("{}/.well-known/oauth-protected-resource{}", issuer(settings, headers), resource.path())
}

fn resource_metadata(settings: &Settings, headers: &HeaderMap, resource: Resource) -> Json<Value> {
    let issuer = issuer(settings, headers);
    Json(json!({
        "resource": format!("{issuer}{}", resource.path()),
        "resource_name": "Teamlore",
        "authorization_servers": [issuer],
        "scopes_supported": ["read", "write"],
        "bearer_methods_supported": ["header"],
    }))
}

async fn server_metadata(State(app): State<Arc<App>>, headers: HeaderMap) -> Json<Value> {
    let issuer = issuer(&app.settings, &headers);
    let at = |path: &str| format!("{issuer}/oauth/{path}");
    Json(json!({
        "issuer": issuer,
        "authorization_endpoint": at("authorize"),
        "token_endpoint": at("token"),
        "registration_endpoint": at("register"),
        "revocation_endpoint": at("revoke"),
        "device_authorization_endpoint": at("device"),
        "scopes_supported": ["read", "write", "review", "admin"],
        "response_types_supported": ["code"],
        "grant_types_supported": ["authorization_code", "refresh_token", DEVICE_GRANT],
        "code_challenge_methods_supported": ["S256"],
        "token_endpoint_auth_methods_supported": ["none"],
        "revocation_endpoint_auth_methods_supported": ["none"],
        // Client ID metadata documents work, but are not advertised. Agents would then send one that
        // a server behind a firewall cannot fetch, although they can all register.
        "authorization_response_iss_parameter_supported": app.settings.advertises_iss,
    }))
}

/// An error in OAuth's response format.
struct Refusal {
    status: StatusCode,
    code: &'static str,
    description: String,
}

impl Refusal {
    fn new(code: &'static str, description: impl ToString) -> Self {
        // A client that gets a 401 here registers again.
        let status = if code == "invalid_client" {
            StatusCode::UNAUTHORIZED
        } else {
            StatusCode::BAD_REQUEST
        };
        Self { status, code, description: description.to_string() }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let problem = report(error);
        let is_callers_fault = problem.status < StatusCode::TOO_MANY_REQUESTS.as_u16();
        let code = if is_callers_fault { "invalid_request" } else { "temporarily_unavailable" };
        Self {
            status: StatusCode::from_u16(problem.status).unwrap_or_default(),
            code,
            description: problem.detail,
        }
    }
}

fn uncached(status: StatusCode, body: impl serde::Serialize) -> Response {
    (status, [(header::CACHE_CONTROL, "no-store")], Json(body)).into_response()
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        uncached(self.status, json!({ "error": self.code, "error_description": self.description }))
    }
}

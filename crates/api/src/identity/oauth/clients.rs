//! Identifies an OAuth client: the command line, one that registered, or one whose id is the URL of
//! its metadata.

use std::sync::Arc;

use axum::{body::Bytes, extract::State, http::StatusCode, response::Response};
use chrono::TimeDelta;
use serde_json::json;
use teamlore_core::{
    Error, Result,
    id::random_text,
    identity::oauth::{CLI, Client, ClientMetadata},
    text::quote,
};
use url::Url;

use super::{Refusal, uncached};
use crate::{
    App,
    app::{outbound, rate_limits::Anonymous},
};

/// How long a client's metadata document is used before it is fetched again.
const DOCUMENT_LIFETIME: TimeDelta = TimeDelta::hours(1);
const MAX_ID_BYTES: usize = 500;

/// Every client is public: PKCE protects its code, and it gets no secret.
pub(super) async fn register(
    State(app): State<Arc<App>>,
    body: Bytes,
) -> Result<Response, Refusal> {
    app.limiters.count_anonymous(Anonymous::Registration)?;
    let metadata = serde_json::from_slice(&body).map_err(|_| {
        Refusal::new("invalid_client_metadata", "Send a JSON object with `redirect_uris`.")
    })?;
    let client = Client::new(format!("app_{}", random_text(24)), metadata)
        .map_err(|error| Refusal::new("invalid_redirect_uri", error))?;
    let mut tx = app.begin_global().await?;
    tx.oauth().save_client(&client).await?;
    tx.commit().await?;
    let registered = json!({
        "client_id": client.id,
        "client_id_issued_at": app.clock.now().timestamp(),
        "client_name": client.name,
        "redirect_uris": client.redirect_uris,
        "grant_types": ["authorization_code", "refresh_token"],
        "response_types": ["code"],
        "token_endpoint_auth_method": "none",
    });
    Ok(uncached(StatusCode::CREATED, registered))
}

pub(super) async fn is_known(app: &App, id: &str) -> Result<bool> {
    if id == CLI {
        return Ok(true);
    }
    // PostgreSQL refuses text that holds a NUL.
    if id.contains('\0') {
        return Ok(false);
    }
    Ok(app.begin_global().await?.oauth().client(id, None).await?.is_some())
}

pub(super) async fn find(app: &App, id: &str) -> Result<Client> {
    let unknown = || {
        Error::invalid(
            "This app is not registered here. Remove the server from it, and add it again.",
        )
    };
    if id == CLI {
        return Ok(Client::cli());
    }
    if id.len() > MAX_ID_BYTES || id.contains(char::is_control) {
        return Err(unknown());
    }
    let document = Url::parse(id).ok();
    let fresh_since = document.as_ref().map(|_| app.clock.now() - DOCUMENT_LIFETIME);
    if let Some(client) = app.begin_global().await?.oauth().client(id, fresh_since).await? {
        return Ok(client);
    }
    let document = document.ok_or_else(unknown)?;
    app.limiters.count_anonymous(Anonymous::Fetch)?;
    let metadata = fetch(app, id, document).await;
    let metadata = metadata.map_err(|error| {
        Error::invalid(format!("The app's document at {} is of no use: {error}.", quote(id)))
    })?;
    let client = Client::new(id.into(), metadata)?;
    let mut tx = app.begin_global().await?;
    tx.oauth().save_client(&client).await?;
    tx.commit().await?;
    Ok(client)
}

async fn fetch(app: &App, id: &str, url: Url) -> anyhow::Result<ClientMetadata> {
    let is_plain = url.as_str() == id
        && url.path() != "/"
        && url.fragment().is_none()
        && url.username().is_empty()
        && url.password().is_none();
    anyhow::ensure!(is_plain, "its URL needs a path, and no user or fragment");
    let http = outbound::guarded(&url, &app.settings).await?;
    let metadata: ClientMetadata = outbound::json(http.get(url)).await?;
    anyhow::ensure!(
        metadata.client_id.as_deref() == Some(id),
        "its `client_id` is not its own URL"
    );
    Ok(metadata)
}

//! The token endpoint: codes, device codes and refresh tokens, and revoking them.

use std::sync::Arc;

use axum::{
    Form,
    extract::{State, rejection::FormRejection},
    http::{HeaderMap, StatusCode},
    response::Response,
};
use chrono::TimeDelta;
use serde::{Deserialize, Serialize};
use serde_json::json;
use teamlore_core::{
    Result,
    access::Scope,
    id::{KeyId, MemberId, OrgId, random_text},
    identity::{
        keys::{CredentialKind, Grant, Secret},
        oauth::{CLI, DEVICE_GRANT, DeviceAuthorization, Tokens, challenge, scope_text, scopes_in},
    },
};
use teamlore_store::{GlobalTx, OrgTx, Taken, Ticket};
use url::Url;

use super::{Refusal, clients, issuer, tokens, uncached};
use crate::{
    App,
    app::{context::Resource, rate_limits::Anonymous},
};

/// How long a used refresh token still works. An editor's parallel sessions share one, and a slow
/// session retries a minute later.
const GRACE: TimeDelta = TimeDelta::minutes(2);

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Consent {
    pub client: String,
    pub org: OrgId,
    /// The id of the credential that is created when the app collects its tokens.
    pub credential: KeyId,
    pub resource: Resource,
    pub grant: Grant,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Code {
    pub consent: Consent,
    pub redirect: String,
    pub challenge: String,
}

impl Ticket for Code {
    const KIND: &str = "code";
    const LIFETIME: TimeDelta = TimeDelta::minutes(5);

    fn subject(&self) -> &str {
        self.consent.grant.member.as_str()
    }
}

#[derive(Serialize, Deserialize)]
struct Refresh(Consent);

impl Ticket for Refresh {
    const KIND: &str = "refresh";
    const LIFETIME: TimeDelta = TimeDelta::days(90);
}

/// The device code that the command line polls with. It points to where the person's decision will
/// be stored.
#[derive(Serialize, Deserialize)]
struct DeviceCode {
    answer: Secret,
}

impl Ticket for DeviceCode {
    const KIND: &str = "device";
    const LIFETIME: TimeDelta = TimeDelta::minutes(10);
}

/// The user code that the person types. It points to where their decision must be stored.
#[derive(Serialize, Deserialize)]
pub(super) struct UserCode {
    pub answer: Secret,
}

impl Ticket for UserCode {
    const KIND: &str = "user_code";
    const LIFETIME: TimeDelta = DeviceCode::LIFETIME;
}

impl UserCode {
    /// A code has no `o`, `i` or `l`, so each is read as the digit that it looks like.
    pub fn secret(typed: &str) -> Secret {
        let plain =
            typed.to_lowercase().replace(['-', ' '], "").replace('o', "0").replace(['i', 'l'], "1");
        plain.as_str().into()
    }
}

/// The person's decision on a device code. `None` is a refusal.
#[derive(Serialize, Deserialize)]
pub(super) struct DeviceAnswer(pub Option<Consent>);

impl Ticket for DeviceAnswer {
    const KIND: &str = "device_answer";
    const LIFETIME: TimeDelta = DeviceCode::LIFETIME;

    fn subject(&self) -> &str {
        self.0.as_ref().map_or("", |consent| consent.grant.member.as_str())
    }
}

/// Disconnects a member's apps, including those that were allowed but have not collected their
/// tokens yet.
pub(crate) async fn disconnect_apps(tx: &mut OrgTx, member: &MemberId) -> Result<()> {
    tx.tickets().void::<Code>(member.as_str()).await?;
    tx.tickets().void::<DeviceAnswer>(member.as_str()).await?;
    tx.keys().disconnect_apps(member).await
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Request {
    grant_type: String,
    client_id: String,
    code: String,
    code_verifier: String,
    redirect_uri: Option<String>,
    refresh_token: String,
    device_code: String,
    token: String,
    resource: String,
    scope: String,
}

type Posted = Result<Form<Request>, FormRejection>;

fn read(posted: Posted) -> Result<Request, Refusal> {
    posted
        .map(|Form(request)| request)
        .map_err(|error| Refusal::new("invalid_request", error.body_text()))
}

fn invalid_grant(why: &str) -> Refusal {
    Refusal::new("invalid_grant", why)
}

pub(super) async fn token(
    State(app): State<Arc<App>>,
    posted: Posted,
) -> Result<Response, Refusal> {
    let request = read(posted)?;
    if !clients::is_known(&app, &request.client_id).await? {
        return Err(Refusal::new("invalid_client", "This `client_id` is not registered."));
    }
    let asked_resource = Resource::named(&request.resource, &app.settings);
    if !request.resource.is_empty() && asked_resource.is_none() {
        return Err(Refusal::new("invalid_target", "`resource` is not this server."));
    }
    let (consent, mut tx) = redeem(&app, &request).await?;
    if consent.client != request.client_id {
        return Err(invalid_grant("It was issued to another client."));
    }
    let Some(actor) = tx.keys().actor(&consent.credential).await? else {
        return Err(invalid_grant("This app was disconnected. Sign in again."));
    };
    let mut scopes = actor.granted.clone();
    let asked = scopes_in(&request.scope);
    // Clients repeat the scopes that they first asked for, which must not undo what the person ticked.
    if asked == [Scope::Read] {
        scopes.retain(|scope| asked.contains(scope));
    }
    let resource =
        if asked_resource == Some(Resource::Mcp) { Resource::Mcp } else { consent.resource };
    let tokens = Tokens {
        access_token: tokens::issue(&mut tx, &app.settings, &actor, &scopes, resource).await?,
        token_type: "Bearer".into(),
        expires_in: tokens::LIFETIME.num_seconds(),
        refresh_token: tx.tickets().issue(&Refresh(consent)).await?,
        scope: scope_text(&scopes),
    };
    tx.commit().await?;
    Ok(uncached(StatusCode::OK, tokens))
}

/// Uses up the request's code or refresh token. Returns the consent behind it, and the open
/// transaction, which has entered that consent's org.
async fn redeem(app: &App, request: &Request) -> Result<(Consent, OrgTx), Refusal> {
    let mut tx = app.begin_global().await?;
    let redeemed = match request.grant_type.as_str() {
        "authorization_code" => redeem_code(&mut tx, request).await,
        "refresh_token" => redeem_refresh(&mut tx, request).await,
        DEVICE_GRANT => redeem_device(&mut tx, request).await,
        _ => Err(Refusal::new(
            "unsupported_grant_type",
            "Use `authorization_code` or `refresh_token`.",
        )),
    };
    match redeemed {
        Ok(Redeemed::New(consent)) => {
            let mut tx = tx.enter(consent.org).await?;
            tx.keys()
                .insert_credential(&consent.credential, CredentialKind::App, &consent.grant)
                .await?;
            Ok((consent, tx))
        }
        Ok(Redeemed::Refreshed(consent)) => {
            let tx = tx.enter(consent.org).await?;
            Ok((consent, tx))
        }
        Ok(Redeemed::Replayed(consent, why)) => {
            disconnect(tx, consent.org, &consent.credential).await?;
            Err(invalid_grant(why))
        }
        Err(refusal) => {
            // The transaction commits on a refusal too, so that the code cannot be tried again.
            tx.commit().await?;
            Err(refusal)
        }
    }
}

enum Redeemed {
    /// The app has no credential yet.
    New(Consent),
    Refreshed(Consent),
    /// The code or token was used before, so it may be stolen. The string is the message for the
    /// app.
    Replayed(Consent, &'static str),
}

/// Revokes an app's credential, and commits.
async fn disconnect(tx: GlobalTx, org: OrgId, credential: &KeyId) -> Result<()> {
    let mut tx = tx.enter(org).await?;
    if tx.keys().actor(credential).await?.is_some() {
        tx.keys().revoke(credential).await?;
    }
    tx.commit().await
}

async fn redeem_code(tx: &mut GlobalTx, request: &Request) -> Result<Redeemed, Refusal> {
    let taken = tx.tickets().take::<Code>(&request.code.as_str().into()).await?;
    let Taken { ticket: code, used_at } =
        taken.ok_or_else(|| invalid_grant("This code is unknown or has expired."))?;
    let is_same_redirect = request
        .redirect_uri
        .as_ref()
        .is_none_or(|given| Url::parse(given).is_ok_and(|url| url.as_str() == code.redirect));
    if challenge(&request.code_verifier) != code.challenge || !is_same_redirect {
        return Err(invalid_grant(
            "`code_verifier` or `redirect_uri` is not the one that the code was made for.",
        ));
    }
    if used_at.is_some() {
        return Ok(Redeemed::Replayed(code.consent, "This code was already used."));
    }
    Ok(Redeemed::New(code.consent))
}

async fn redeem_refresh(tx: &mut GlobalTx, request: &Request) -> Result<Redeemed, Refusal> {
    let taken = tx.tickets().take(&request.refresh_token.as_str().into()).await?;
    let Taken { ticket: Refresh(consent), used_at } =
        taken.ok_or_else(|| invalid_grant("This refresh token is unknown or has expired."))?;
    if used_at.is_some_and(|then| tx.now() - then > GRACE) {
        let why = "This refresh token was already used, so the app is disconnected. Sign in again.";
        return Ok(Redeemed::Replayed(consent, why));
    }
    Ok(Redeemed::Refreshed(consent))
}

async fn redeem_device(tx: &mut GlobalTx, request: &Request) -> Result<Redeemed, Refusal> {
    let secret = request.device_code.as_str().into();
    let code = tx
        .tickets()
        .peek::<DeviceCode>(&secret)
        .await?
        .ok_or_else(|| Refusal::new("expired_token", "The code has expired."))?;
    let answer = tx.tickets().take_once(&code.answer).await?;
    let DeviceAnswer(consent) =
        answer.ok_or_else(|| Refusal::new("authorization_pending", "Nobody has answered yet."))?;
    tx.tickets().take::<DeviceCode>(&secret).await?;
    consent
        .map(Redeemed::New)
        .ok_or_else(|| Refusal::new("access_denied", "The sign-in was refused."))
}

pub(super) async fn start_device(
    State(app): State<Arc<App>>,
    headers: HeaderMap,
    posted: Posted,
) -> Result<Response, Refusal> {
    if read(posted)?.client_id != CLI {
        return Err(Refusal::new(
            "unauthorized_client",
            "Only Teamlore's command line signs in with a device code.",
        ));
    }
    app.limiters.count_anonymous(Anonymous::DeviceCode)?;
    let answer = Secret::random();
    let user_code = format!("{}-{}", random_text(4), random_text(4)).to_uppercase();
    let mut tx = app.begin_global().await?;
    tx.tickets()
        .issue_as(&UserCode::secret(&user_code), &UserCode { answer: answer.clone() })
        .await?;
    let device_code = tx.tickets().issue(&DeviceCode { answer }).await?;
    tx.commit().await?;
    let verification_uri = format!("{}/device", issuer(&app.settings, &headers));
    let started = DeviceAuthorization {
        device_code,
        user_code,
        verification_uri,
        expires_in: DeviceCode::LIFETIME.num_seconds(),
        interval: 2,
    };
    Ok(uncached(StatusCode::OK, started))
}

/// Disconnects the app that an access or refresh token belongs to. An unknown token is not an
/// error.
pub(super) async fn revoke(
    State(app): State<Arc<App>>,
    posted: Posted,
) -> Result<Response, Refusal> {
    let token = read(posted)?.token.as_str().into();
    // A narrowed token must not end the sign-in or the key that it came from.
    let by_access =
        tokens::verify(&app, &token, Resource::Mcp).await?.filter(|(actor, _)| !actor.is_narrowed);
    let mut tx = app.begin_global().await?;
    let by_refresh = tx
        .tickets()
        .take(&token)
        .await?
        .map(|Taken { ticket: Refresh(consent), .. }| (consent.org, consent.credential));
    match by_refresh.or(by_access.map(|(actor, _)| (actor.org, actor.credential))) {
        Some((org, credential)) => {
            let mut tx = tx.enter(org).await?;
            if let Some(actor) = tx.keys().actor(&credential).await? {
                crate::identity::sign_in::keep_invitations(&mut tx, &actor).await?;
            }
            disconnect(tx.leave().await?, org, &credential).await?;
        }
        None => tx.commit().await?,
    }
    Ok(uncached(StatusCode::OK, json!({})))
}

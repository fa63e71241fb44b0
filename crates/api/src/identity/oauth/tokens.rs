//! Access tokens. One only points at a credential, which is read afresh, so revoking takes effect at once.

use chrono::{DateTime, TimeDelta};
use jsonwebtoken::{Algorithm, DecodingKey, EncodingKey, Header, Validation};
use serde::{Deserialize, Serialize};
use teamlore_core::{
    Error, Result,
    access::{Actor, Scope},
    id::{KeyId, MemberId, OrgId, random_text},
    identity::{
        keys::{AgentToken, Secret},
        oauth::{scope_text, scopes_in},
    },
};
use teamlore_store::GlobalTx;
use url::Url;

use crate::{
    App, Settings,
    app::context::{Bounds, Resource},
};

pub(crate) const LIFETIME: TimeDelta = TimeDelta::hours(1);

impl Resource {
    pub fn path(self) -> &'static str {
        match self {
            Self::Mcp => "/mcp",
            Self::All => "",
        }
    }

    fn audience(self, settings: &Settings) -> String {
        format!("{}{}", settings.base(), self.path())
    }

    /// Parses a `resource` URL. Returns `None` if it is not one of this server's.
    pub fn named(text: &str, settings: &Settings) -> Option<Self> {
        let url = Url::parse(text).ok().filter(|url| {
            url.origin() == settings.public_url.origin() || super::is_local_alias(settings, url)
        })?;
        [Self::Mcp, Self::All].into_iter().find(|it| url.path().trim_end_matches('/') == it.path())
    }
}

#[derive(Serialize, Deserialize)]
struct Claims {
    iss: String,
    aud: String,
    sub: MemberId,
    jti: String,
    iat: i64,
    exp: i64,
    scope: String,
    org: OrgId,
    credential: KeyId,
    narrowed: bool,
}

async fn sign(
    tx: &mut GlobalTx,
    settings: &Settings,
    actor: &Actor,
    scopes: &[Scope],
    bounds: Bounds,
    narrowed: bool,
) -> Result<Secret> {
    let claims = Claims {
        iss: settings.base().into(),
        aud: bounds.resource.audience(settings),
        sub: actor.member.clone(),
        jti: random_text(12),
        iat: tx.now().timestamp(),
        exp: bounds.expires_at.timestamp(),
        scope: scope_text(scopes),
        org: actor.org,
        credential: actor.credential.clone(),
        narrowed,
    };
    let (id, key) = tx.oauth().signing_key().await?;
    // Only this server verifies them, so one shared key is enough.
    let header = Header {
        kid: Some(id.to_string()),
        typ: Some("at+jwt".into()),
        ..Header::new(Algorithm::HS256)
    };
    let token = EncodingKey::from_secret(key.expose().as_bytes())
        .and_then(|key| jsonwebtoken::encode(&header, &claims, &key));
    Ok(token.map_err(Error::internal)?.as_str().into())
}

pub(super) async fn issue(
    tx: &mut GlobalTx,
    settings: &Settings,
    actor: &Actor,
    scopes: &[Scope],
    resource: Resource,
) -> Result<Secret> {
    let bounds = Bounds { resource, expires_at: tx.now() + LIFETIME };
    let narrowed = false;
    sign(tx, settings, actor, scopes, bounds, narrowed).await
}

/// Issues a short-lived token for an agent. It never outlives the token that requested it, so a
/// token cannot renew itself.
pub(crate) async fn narrowed(
    tx: &mut GlobalTx,
    settings: &Settings,
    actor: &Actor,
    from: Option<Bounds>,
) -> Result<AgentToken> {
    let bounds =
        from.unwrap_or(Bounds { resource: Resource::All, expires_at: tx.now() + LIFETIME });
    let scopes: Vec<Scope> =
        Scope::FOR_AGENTS.iter().copied().filter(|&scope| actor.can(scope)).collect();
    let narrowed = true;
    let token = sign(tx, settings, actor, &scopes, bounds, narrowed).await?;
    Ok(AgentToken { token, expires_in: (bounds.expires_at - tx.now()).num_seconds() })
}

/// Returns `None` unless we signed the token for `resource`, it has not expired, and its credential
/// still works.
pub(crate) async fn verify(
    app: &App,
    token: &Secret,
    resource: Resource,
) -> Result<Option<(Actor, Bounds)>> {
    let Ok(header) = jsonwebtoken::decode_header(token.expose()) else { return Ok(None) };
    let Some(id) = header.kid.and_then(|kid| kid.parse().ok()) else { return Ok(None) };
    let mut tx = app.begin_global().await?;
    let Some(key) = tx.oauth().verifying_key(id).await? else { return Ok(None) };
    let mut validation = Validation::new(Algorithm::HS256);
    validation.set_required_spec_claims(&["exp", "aud", "iss"]);
    validation.set_issuer(&[app.settings.base()]);
    validation.set_audience(&[resource, Resource::All].map(|it| it.audience(&app.settings)));
    // Expiry is checked below against the server's clock, which tests can move.
    validation.validate_exp = false;
    let decoded = DecodingKey::from_secret(key.expose().as_bytes())
        .and_then(|key| jsonwebtoken::decode::<Claims>(token.expose(), &key, &validation));
    let Ok(claims) = decoded.map(|it| it.claims) else { return Ok(None) };
    let Some(expires_at) = DateTime::from_timestamp(claims.exp, 0) else { return Ok(None) };
    if expires_at <= tx.now() {
        return Ok(None);
    }

    // The org is now known. A new transaction makes the rest count against its share of connections.
    drop(tx);
    let mut tx = app.begin(claims.org).await?;
    let Some(mut actor) = tx.keys().actor(&claims.credential).await? else { return Ok(None) };
    actor.granted.retain(|scope| scopes_in(&claims.scope).contains(scope));
    if claims.narrowed {
        actor.narrow();
    }
    // A token for `All` keeps that reach when it is used at `/mcp`.
    let Some(reach) = Resource::named(&claims.aud, &app.settings) else { return Ok(None) };
    Ok(Some((actor, Bounds { resource: reach, expires_at })))
}

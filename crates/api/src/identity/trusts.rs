//! Trusting a CI system, and verifying its tokens.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use jsonwebtoken::{Algorithm, dangerous::insecure_decode_claims};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use teamlore_core::{
    Code, Error, Result,
    access::{Actor, MemberKind},
    id::KeyId,
    identity::{
        keys::{CreateKey, CredentialKind, Secret},
        trusts::{CreateTrust, ListTrusts, Trust, audience},
    },
    page::{Page, PageRequest},
};
use url::Url;

use crate::{
    App,
    app::{
        context::Context,
        oidc::{Discovery, Keys, discovery_url},
        outbound,
        rate_limits::Anonymous,
    },
    projects,
};

/// A token signed with an unknown key makes us fetch its issuer's keys again, but no more often
/// than this.
const REFETCH_AFTER: Duration = Duration::from_secs(30);

fn with_audience(cx: &Context, trust: Trust) -> Trust {
    Trust { audience: audience(cx.settings().base(), &cx.actor.org_slug), ..trust }
}

pub(crate) async fn create(cx: Context, input: CreateTrust) -> Result<Trust> {
    let mut tx = cx.begin().await?;
    let member = tx.members().get(&input.member).await?;
    let project = projects::existing(&mut tx, &input.project).await?;
    if member.kind != MemberKind::Service {
        return Err(Error::invalid(
            "`member` must be a service: `teamlore members add ci --kind service`.",
        ));
    }
    let key = CreateKey {
        name: format!("CI of {}", project.slug),
        scopes: input.scopes.clone(),
        ..CreateKey::default()
    };
    let id = KeyId::random();
    let grant = key.grant(&cx.actor, &member, Some(vec![project.id]), tx.now())?;
    tx.keys().insert_credential(&id, CredentialKind::Trust, &grant).await?;
    let trust = tx.trusts().insert(&id, &input).await?;
    tx.commit().await?;
    Ok(with_audience(&cx, trust))
}

pub(crate) async fn list(cx: Context, input: ListTrusts) -> Result<Page<Trust>> {
    let page_request = PageRequest::new(input.cursor.as_deref(), input.limit)?;
    Ok(cx.begin().await?.trusts().list(page_request).await?.map(|trust| with_audience(&cx, trust)))
}

/// Whether the token is a JWT that is not signed with our algorithm, and so may be a CI system's.
pub(crate) fn is_foreign(token: &Secret) -> bool {
    jsonwebtoken::decode_header(token.expose()).is_ok_and(|header| header.alg != Algorithm::HS256)
}

/// Returns a claim's text, or the first one if it is a list. PostgreSQL refuses text with a NUL.
fn text_claim<'a>(claims: &'a Map<String, Value>, name: &str) -> Option<&'a str> {
    let claim = claims.get(name)?;
    let text = claim.get(0).unwrap_or(claim).as_str()?;
    if text.contains('\0') { None } else { Some(text) }
}

/// Verifies a CI system's token. Until the signature is checked, its claims only select the rules
/// and keys to check it against.
pub(crate) async fn verify(app: &App, token: &Secret) -> Result<Actor> {
    let prefix = audience(app.settings.base(), "");
    let refusal = || {
        let detail = format!(
            "No trust admits this token. Its audience must be {prefix}ORG, \
             and its claims those of `teamlore trust list`."
        );
        Error::new(Code::Unauthenticated, detail)
    };
    let claims: Map<String, Value> =
        insecure_decode_claims(token.expose()).map_err(|_| refusal())?;
    let issuer = text_claim(&claims, "iss").ok_or_else(refusal)?;
    let meant_for = text_claim(&claims, "aud").ok_or_else(refusal)?;

    let slug = meant_for.strip_prefix(&prefix).ok_or_else(refusal)?;
    let org = app.begin_global().await?.org_named(slug).await?;
    let mut tx = app.begin(org.ok_or_else(refusal)?).await?;
    let mut actor = None;
    for trust in tx.trusts().in_issuer(issuer).await? {
        if actor.is_none() && trust.admits(&claims) {
            actor = tx.keys().actor(&trust.id).await?;
        }
    }
    drop(tx);
    let actor = actor.ok_or_else(refusal)?;
    let keys = keys_of(app, issuer, token).await?;
    keys.verify(token.expose(), issuer, meant_for).map_err(|error| {
        Error::new(Code::Unauthenticated, format!("This CI token is not valid: {error}."))
    })?;
    Ok(actor)
}

async fn keys_of(app: &App, issuer: &str, token: &Secret) -> Result<Arc<Keys>> {
    if let Some((keys, fetched_at)) = app.issuer_keys.0.get(issuer)
        && (keys.has_key_for(token.expose()) || fetched_at.elapsed() < REFETCH_AFTER)
    {
        return Ok(keys);
    }
    app.limiters.count_anonymous(Anonymous::Fetch)?;
    let fetched = async {
        let found: Discovery = fetch(app, discovery_url(issuer)?).await?;
        fetch::<Keys>(app, found.of(issuer)?.jwks_uri.parse()?).await
    };
    let keys = Arc::new(fetched.await.map_err(|error| {
        let detail = format!(
            "Cannot get the keys of this token's issuer: {error}. \
             A host on a private network must be in TEAMLORE_ALLOWED_HOSTS."
        );
        Error::new(Code::Unavailable, detail)
    })?);
    app.issuer_keys.0.insert(issuer.into(), (Arc::clone(&keys), Instant::now()));
    Ok(keys)
}

async fn fetch<T: DeserializeOwned>(app: &App, url: Url) -> anyhow::Result<T> {
    let http = outbound::guarded(&url, &app.settings).await?;
    outbound::json(http.get(url)).await
}

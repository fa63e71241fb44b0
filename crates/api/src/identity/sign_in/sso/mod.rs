//! Single sign-on. An identity is its provider and subject: an address never finds an account.

mod github;
mod openid;
mod providers;

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};
use teamlore_core::{
    Code, Error, Result,
    access::Actor,
    activity::events::{Audit, EventKind},
    id::AccountId,
    identity::{
        accounts::{Identity, domain_of},
        keys::Secret,
    },
};
use teamlore_store::{GlobalTx, Ticket};
use url::Url;

use super::{Person, SignedInBy, invitation, open_session, record_in_each_org};
use crate::{App, Provider, app::rate_limits::Anonymous};

/// A sign-in that has been sent to a provider and has not come back yet.
#[derive(Serialize, Deserialize)]
pub(super) struct Attempt {
    provider: String,
    /// The PKCE verifier. The nonce is derived from it too.
    verifier: String,
    purpose: Purpose,
}

impl Ticket for Attempt {
    const KIND: &str = "sso";
    const LIFETIME: TimeDelta = TimeDelta::minutes(15);

    fn subject(&self) -> &str {
        match &self.purpose {
            Purpose::Link(account) => account.as_str(),
            Purpose::SignIn { .. } => "",
        }
    }
}

#[derive(Serialize, Deserialize)]
enum Purpose {
    /// If `invited` is set, someone without an account gets one.
    SignIn {
        invited: bool,
    },
    Link(AccountId),
}

fn provider<'a>(app: &'a App, id: &str) -> Result<&'a Provider> {
    let found = app.settings.providers.iter().find(|it| it.id() == id);
    found.ok_or_else(|| Error::not_found("This server has no such way to sign in."))
}

fn failed(provider: &Provider) -> impl FnOnce(anyhow::Error) -> Error {
    move |error| {
        let name = &provider.name;
        let detail =
            format!("Signing in with {name} failed. Try again; the server's log has the cause.");
        Error::new(Code::Unavailable, detail)
            .caused_by(format!("Signing in with {name} failed: {error:#}"))
    }
}

fn callback(app: &App) -> String {
    format!("{}/sso/callback", app.settings.base())
}

/// Returns where to send the browser, and the `state` that it must come back with. If a `person` is
/// signed in, the provider is linked to their account.
pub async fn start_sso(
    app: &App,
    id: &str,
    person: Option<&Person>,
    invite: Option<&Secret>,
) -> Result<(Url, Secret)> {
    app.limiters.count_anonymous(Anonymous::SingleSignOn)?;
    let provider = provider(app, id)?;
    if let Some(token) = invite {
        invitation(app, token).await?;
    }
    let purpose = match person {
        Some(person) => Purpose::Link(person.account.id.clone()),
        None => Purpose::SignIn { invited: invite.is_some() },
    };
    let attempt =
        Attempt { provider: id.into(), verifier: Secret::random().expose().into(), purpose };
    let mut tx = app.begin_global().await?;
    let state = tx.tickets().issue(&attempt).await?;
    tx.commit().await?;
    let url = provider
        .authorization_url(&callback(app), &state, &attempt.verifier)
        .await
        .map_err(failed(provider))?;
    Ok((url, state))
}

/// Keeps a member of an `sso_only` org from adding a way in that outlasts their account at its provider.
async fn require_linkable(
    mut tx: GlobalTx,
    account: &AccountId,
    identity: &Identity,
) -> Result<GlobalTx> {
    let is_first = !tx.accounts().has_identity(account).await?;
    let email = identity.verified_email.as_deref().unwrap_or_default();
    for membership in tx.accounts().memberships(account).await? {
        let mut in_org = tx.enter(membership.org_id).await?;
        if let Some(Actor { policy, org_slug, .. }) =
            in_org.keys().actor(&membership.credential_id).await?
            && policy.sso_only
        {
            let is_allowed = policy.allows_domain(domain_of(email))
                || (is_first && policy.allowed_domains.is_empty());
            if !is_allowed {
                return Err(Error::forbidden(format!(
                    "The org {org_slug} takes only single sign-on, \
                     so this needs a verified address in a domain that it allows."
                )));
            }
        }
        tx = in_org.leave().await?;
    }
    Ok(tx)
}

/// Handles the provider's callback, and returns the secret of a new session.
pub async fn finish_sso(app: &App, state: &Secret, code: &str) -> Result<Secret> {
    let mut tx = app.begin_global().await?;
    let attempt: Attempt = tx
        .tickets()
        .take_once(state)
        .await?
        .ok_or_else(|| Error::invalid("This sign-in took too long. Start it again."))?;
    tx.commit().await?;
    let provider = provider(app, &attempt.provider)?;
    let mut identity = provider
        .identify(&callback(app), code, &attempt.verifier)
        .await
        .map_err(failed(provider))?;

    let mut tx = app.begin_global().await?;
    // An identity keeps one address: the first that some org allows, or else the primary one.
    for email in identity.verified_email.iter().chain(&identity.other_verified_emails) {
        if !tx.accounts().orgs_allowing(domain_of(email)).await?.is_empty() {
            identity.verified_email = Some(email.clone());
            break;
        }
    }
    let account = match (tx.accounts().known_as(&identity).await?, attempt.purpose) {
        (Some(known), Purpose::Link(own)) if known != own => {
            return Err(Error::invalid_state(format!(
                "That {} account already signs in as someone else here.",
                provider.name
            )));
        }
        (Some(known), _) => return open_session(tx, known, SignedInBy::Provider).await,
        (None, Purpose::Link(own)) => {
            tx = require_linkable(tx, &own, &identity).await?;
            tx = record_in_each_org(tx, &own, EventKind::Audit(Audit::ProviderLinked)).await?;
            own
        }
        (None, Purpose::SignIn { invited }) => {
            let domain = domain_of(identity.verified_email.as_deref().unwrap_or_default());
            if !invited && tx.accounts().orgs_allowing(domain).await?.is_empty() {
                return Err(Error::forbidden(
                    "You need an invitation, or a verified address in a domain that an org allows. \
                     If you already have a password here, sign in with it and add this from your account page.",
                ));
            }
            tx.accounts().insert(&identity.name).await?
        }
    };
    tx.accounts().add_identity(&account, &identity).await?;
    open_session(tx, account, SignedInBy::Provider).await
}

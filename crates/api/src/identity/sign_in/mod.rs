//! Signing in from a browser. The console calls these, and then operations as the member that a person is.

mod joining;
mod passwords;
mod sso;

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Deserialize, Serialize};
use teamlore_core::{
    Code, Error, Result,
    access::Actor,
    activity::events::{Audit, EventKind},
    id::AccountId,
    identity::{accounts::Account, keys::Secret},
};
use teamlore_store::{GlobalTx, Ticket};

use self::joining::used_link_error;
pub use self::{
    joining::{accept, invitation, join, joinable, sign_up},
    passwords::{change_password, reset_of, reset_password, sign_in},
    sso::{finish_sso, start_sso},
};
pub(crate) use self::{
    joining::{invite, keep_invitations},
    passwords::offer_reset,
};
use crate::App;

const MAX_GUESSES: i32 = 10;
const GUESSING_PERIOD: TimeDelta = TimeDelta::minutes(15);

#[derive(Serialize, Deserialize)]
struct BrowserSession {
    account: AccountId,
    /// It began at a single sign-on provider, and not with a password.
    by_provider: bool,
    started_at: DateTime<Utc>,
}

impl BrowserSession {
    /// Applies the org's policy on sign-ins. Whatever `actor` then makes expires with the session.
    fn admit(&self, mut actor: Actor, now: DateTime<Utc>) -> Result<Actor, Refusal> {
        actor.expires_at = actor.policy.latest_expiry(self.started_at);
        actor.is_in_console = true;
        let reason = if actor.policy.sso_only && !self.by_provider {
            "takes only single sign-on. Use a provider's button on your account page"
        } else if actor.expires_at.is_some_and(|end| end <= now) {
            "needs a newer sign-in. Sign out, and in again"
        } else {
            return Ok(actor);
        };
        let detail = format!("The org {} {reason}.", actor.org_slug);
        Err(Refusal { org: actor.org_slug, detail })
    }
}

/// Why a session does not open one of its person's orgs.
pub struct Refusal {
    org: String,
    pub detail: String,
}

impl Ticket for BrowserSession {
    const KIND: &str = "session";
    const LIFETIME: TimeDelta = TimeDelta::days(14);

    fn subject(&self) -> &str {
        self.account.as_str()
    }
}

/// Writes the event in the log of each org that the account belongs to.
async fn record_in_each_org(
    mut tx: GlobalTx,
    account: &AccountId,
    kind: EventKind,
) -> Result<GlobalTx> {
    for membership in tx.accounts().memberships(account).await? {
        let mut in_org = tx.enter(membership.org_id).await?;
        // An org that removed them must not learn what they do afterwards.
        if in_org.keys().actor(&membership.credential_id).await?.is_some() {
            in_org.members().record_sign_in_change(kind, &membership.member_id);
        }
        tx = in_org.leave().await?;
    }
    Ok(tx)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum SignedInBy {
    Password,
    Provider,
}

/// Commits, and returns the secret for the browser's cookie.
async fn open_session(tx: GlobalTx, account: AccountId, by: SignedInBy) -> Result<Secret> {
    let by_provider = by == SignedInBy::Provider;
    let mut tx = record_in_each_org(tx, &account, EventKind::Audit(Audit::SignedIn)).await?;
    let started_at = tx.now();
    let session = tx.tickets().issue(&BrowserSession { account, by_provider, started_at }).await?;
    tx.commit().await?;
    Ok(session)
}

/// Deletes an account that is a present member of no org, and says whether it did.
pub(crate) async fn delete_account_if_unused(
    mut tx: GlobalTx,
    account: &AccountId,
) -> Result<(GlobalTx, bool)> {
    for membership in tx.accounts().memberships(account).await? {
        let mut in_org = tx.enter(membership.org_id).await?;
        let is_member = in_org.keys().actor(&membership.credential_id).await?.is_some();
        tx = in_org.leave().await?;
        if is_member {
            return Ok((tx, false));
        }
    }
    tx.accounts().delete(account).await?;
    Ok((tx, true))
}

pub async fn sign_out(app: &App, session: &Secret) -> Result<()> {
    let mut tx = app.begin_global().await?;
    tx.tickets().take::<BrowserSession>(session).await?;
    tx.commit().await
}

/// Counts an attempt before it is checked, so that sending many at once does not get past the
/// limit. Returns which attempt of this period it is.
pub(crate) async fn count_guess(app: &App, target: &str) -> Result<i32> {
    let mut tx = app.begin_global().await?;
    let guesses = tx.tickets().count_guess(target, GUESSING_PERIOD).await?;
    tx.commit().await?;
    if guesses > MAX_GUESSES {
        return Err(Error::new(Code::RateLimited, "Too many tries. Wait a quarter of an hour."));
    }
    Ok(guesses)
}

/// Someone who is signed in.
pub struct Person {
    pub account: Account,
    /// Who they are in each of their orgs.
    pub members: Vec<Actor>,
    pub refusals: Vec<Refusal>,
}

impl Person {
    pub async fn in_session(app: &App, session: &Secret) -> Result<Option<Self>> {
        let mut tx = app.begin_global().await?;
        let Some(session) = tx.tickets().peek::<BrowserSession>(session).await? else {
            return Ok(None);
        };
        let account = tx.accounts().get(&session.account).await?;
        let memberships = tx.accounts().memberships(&session.account).await?;
        drop(tx);
        let mut members = Vec::new();
        let mut refusals = Vec::new();
        for membership in memberships {
            let mut in_org = app.begin(membership.org_id).await?;
            if let Some(actor) = in_org.keys().actor(&membership.credential_id).await? {
                match session.admit(actor, in_org.now()) {
                    Ok(actor) => members.push(actor),
                    Err(refusal) => refusals.push(refusal),
                }
            }
        }
        Ok(Some(Self { account, members, refusals }))
    }

    pub fn in_org(&self, slug: &str) -> Result<&Actor> {
        if let Some(refusal) = self.refusals.iter().find(|it| it.org == slug) {
            return Err(Error::forbidden(&refusal.detail));
        }
        let member = self.members.iter().find(|it| it.org_slug == slug);
        member.ok_or_else(|| Error::not_found("You are not a member of that org."))
    }
}

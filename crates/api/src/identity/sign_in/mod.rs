//! Signing in from a browser. The console calls these, and then operations as the member that a person is.

mod joining;
mod passwords;
mod sso;

use chrono::TimeDelta;
use serde::{Deserialize, Serialize};
use teamlore_core::{
    Code, Error, Result,
    access::Actor,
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
struct BrowserSession(AccountId);

impl Ticket for BrowserSession {
    const KIND: &str = "session";
    const LIFETIME: TimeDelta = TimeDelta::days(14);

    fn subject(&self) -> &str {
        self.0.as_str()
    }
}

/// Commits, and returns the secret for the browser's cookie.
async fn open_session(mut tx: GlobalTx, account: AccountId) -> Result<Secret> {
    let session = tx.issue(&BrowserSession(account)).await?;
    tx.commit().await?;
    Ok(session)
}

pub async fn sign_out(app: &App, session: &Secret) -> Result<()> {
    let mut tx = app.begin_global().await?;
    tx.take::<BrowserSession>(session).await?;
    tx.commit().await
}

/// Counts an attempt before it is checked, so that sending many at once does not get past the
/// limit.
pub(crate) async fn count_guess(app: &App, target: &str) -> Result<()> {
    let mut tx = app.begin_global().await?;
    let guesses = tx.count_guess(target, GUESSING_PERIOD).await?;
    tx.commit().await?;
    if guesses > MAX_GUESSES {
        return Err(Error::new(Code::RateLimited, "Too many tries. Wait a quarter of an hour."));
    }
    Ok(())
}

/// Someone who is signed in.
pub struct Person {
    pub account: Account,
    /// Who they are in each of their orgs.
    pub members: Vec<Actor>,
}

impl Person {
    pub async fn in_session(app: &App, session: &Secret) -> Result<Option<Self>> {
        let mut tx = app.begin_global().await?;
        let Some(BrowserSession(id)) = tx.peek(session).await? else { return Ok(None) };
        let mut members = Vec::new();
        for membership in tx.memberships(&id).await? {
            let mut in_org = tx.enter(membership.org_id).await?;
            members.extend(in_org.actor(&membership.credential_id).await?);
            tx = in_org.leave().await?;
        }
        Ok(Some(Self { account: tx.account(&id).await?, members }))
    }

    pub fn in_org(&self, slug: &str) -> Result<&Actor> {
        let member = self.members.iter().find(|it| it.org_slug == slug);
        member.ok_or_else(|| Error::not_found("You are not a member of that org."))
    }
}

//! Signing in from a browser. The console calls these, and then operations as the member that a person is.

mod joining;
mod passwords;
mod sso;

use std::sync::Arc;

use chrono::TimeDelta;
use futures::stream::BoxStream;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use teamlore_core::{
    Code, Error, Result, access::Actor, events::Event, id::AccountId, keys::Secret,
    operation::Operation, people::Account,
};
use teamlore_store::{GlobalTx, Ticket};

pub use self::{joining::*, passwords::*, sso::*};
use crate::{App, context::Context, events, operations};

const MOST_GUESSES: i32 = 10;
const GUESSING_PERIOD: TimeDelta = TimeDelta::minutes(15);

#[derive(Serialize, Deserialize)]
struct BrowserSession(AccountId);

impl Ticket for BrowserSession {
    const KIND: &str = "session";
    const LIFE: TimeDelta = TimeDelta::days(14);

    fn subject(&self) -> &str {
        self.0.as_str()
    }
}

/// Commits, and returns the secret for the browser's cookie.
async fn open_session(mut tx: GlobalTx, account: AccountId) -> Result<Secret> {
    let session = tx.issue(&BrowserSession(account)).await?;
    tx.commit().await.map(|()| session)
}

pub async fn sign_out(app: &App, session: &Secret) -> Result<()> {
    let mut tx = app.begin_global().await?;
    tx.take::<BrowserSession>(session).await?;
    tx.commit().await
}

/// Counted before the guess is checked, so that many at once gain nothing.
pub(crate) async fn count_guess(app: &App, target: &str) -> Result<()> {
    let mut tx = app.begin_global().await?;
    let guesses = tx.count_guess(target, GUESSING_PERIOD).await?;
    tx.commit().await?;
    if guesses > MOST_GUESSES {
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

    /// Calls an operation through the dispatcher, as their member in `org`.
    pub async fn call<O: Operation>(
        &self,
        app: &Arc<App>,
        org: &str,
        input: Value,
    ) -> Result<O::Output> {
        Ok(serde_json::from_value(self.call_named(app, org, O::SPEC.name, input).await?)?)
    }

    pub async fn call_named(
        &self,
        app: &Arc<App>,
        org: &str,
        operation: &str,
        input: Value,
    ) -> Result<Value> {
        let mut cx = Context::of(Arc::clone(app), self.in_org(org)?.clone()).counted()?;
        cx.name_client("console");
        Ok(operations::named(operation)?.call(cx, input).await?.body)
    }
}

/// An org's events as they happen, for as long as this browser's session may see them.
pub async fn follow_events(
    app: Arc<App>,
    session: Secret,
    org: String,
    input: Value,
) -> Result<BoxStream<'static, Vec<Event>>> {
    let who = move |app: Arc<App>| {
        let (session, org) = (session.clone(), org.clone());
        async move {
            let person = Person::in_session(&app, &session)
                .await?
                .ok_or_else(|| Error::forbidden("You are signed out."))?;
            Ok(Context::of(app, person.in_org(&org)?.clone()))
        }
    };
    events::follow(app, input, who).await
}

//! Passwords: signing in with one, changing it, and resetting it.

use argon2::{
    Argon2,
    password_hash::{PasswordHasher, PasswordVerifier, phc::PasswordHash},
};
use chrono::TimeDelta;
use serde::{Deserialize, Serialize};
use teamlore_core::{
    Code, Error, Result,
    activity::events::{Audit, EventKind},
    id::AccountId,
    identity::{accounts::check_password, keys::Secret},
    text::quote,
};
use teamlore_store::{GlobalTx, Ticket};
use tokio::sync::Semaphore;

use super::{
    BrowserSession, Person, SignedInBy, count_guess, open_session, record_in_each_org,
    sso::Attempt, used_link_error,
};
use crate::{App, app::rate_limits::Anonymous, identity::oauth};

/// Runs a password hash on a blocking thread. Each takes 19 MiB and a core, so only a few run at
/// once.
async fn hashing<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    static AT_ONCE: Semaphore = Semaphore::const_new(2);
    let permit = AT_ONCE.acquire().await.map_err(Error::internal)?;
    let run = move || {
        // The thread holds the permit, because it goes on even if the request ends.
        let _permit = permit;
        work()
    };
    tokio::task::spawn_blocking(run).await.map_err(Error::internal)
}

pub(super) async fn hash(password: &str) -> Result<String> {
    check_password(password)?;
    let password = password.to_owned();
    let hash = hashing(move || {
        Argon2::default().hash_password(password.as_bytes()).map(|it| it.to_string())
    });
    hash.await?.map_err(|error| Error::internal(error.to_string()))
}

fn tidy(login: &str) -> String {
    login.trim().to_lowercase().replace('\0', "")
}

async fn verify(app: &App, login: &str, password: &str) -> Result<AccountId> {
    let attempt = count_guess(app, login).await?;
    let (account, stored) = app.begin_global().await?.accounts().password_of(login).await?.unzip();
    let password = password.to_owned();
    let check = move || match stored.and_then(|it| PasswordHash::new(&it).ok()) {
        Some(hash) => Argon2::default().verify_password(password.as_bytes(), &hash).is_ok(),
        // An unknown address costs a hash too, so that timing does not reveal who has an account.
        None => {
            Argon2::default().hash_password(password.as_bytes()).ok();
            false
        }
    };
    let is_right = hashing(check).await?;
    if let Some(account) = account {
        if is_right {
            return Ok(account);
        }
        // Only the first failure of a period is recorded, so that a flood of them cannot fill the log.
        if attempt == 1 {
            let failed = EventKind::Audit(Audit::SignInFailed);
            record_in_each_org(app.begin_global().await?, &account, failed).await?.commit().await?;
        }
    }
    Err(Error::new(Code::Unauthenticated, "The address or the password is wrong."))
}

pub async fn sign_in(app: &App, login: &str, password: &str) -> Result<Secret> {
    app.limiters.count_anonymous(Anonymous::Password)?;
    let login = tidy(login);
    let account = verify(app, &login, password).await?;
    let mut tx = app.begin_global().await?;
    tx.tickets().forget_guesses(&login).await?;
    open_session(tx, account, SignedInBy::Password).await
}

/// Replaces the password, ends every session, and returns a new one.
async fn replace(mut tx: GlobalTx, account: AccountId, hash: &str) -> Result<Secret> {
    let login = tx.accounts().get(&account).await?.login.unwrap_or_default();
    tx.accounts().set_password(&account, &login, hash).await?;
    tx.tickets().forget_guesses(&login).await?;
    tx.tickets().void::<BrowserSession>(account.as_str()).await?;
    tx.tickets().void::<Attempt>(account.as_str()).await?;
    tx.tickets().void::<Reset>(account.as_str()).await?;
    open_session(tx, account, SignedInBy::Password).await
}

pub async fn change_password(
    app: &App,
    person: &Person,
    current: &str,
    new: &str,
) -> Result<Secret> {
    let account = verify(app, person.account.login.as_deref().unwrap_or_default(), current).await?;
    let hash = hash(new).await?;
    let tx = app.begin_global().await?;
    let tx = record_in_each_org(tx, &account, EventKind::MemberPasswordChanged).await?;
    replace(tx, account, &hash).await
}

#[derive(Serialize, Deserialize)]
struct Reset(AccountId);

impl Ticket for Reset {
    const KIND: &str = "reset";
    const LIFETIME: TimeDelta = TimeDelta::days(1);

    fn subject(&self) -> &str {
        self.0.as_str()
    }
}

pub(crate) async fn offer_reset(mut tx: GlobalTx, base: &str, login: &str) -> Result<String> {
    let found = tx.accounts().password_of(&tidy(login)).await?;
    let (account, _) = found.ok_or_else(|| {
        Error::not_found(format!("Nobody signs in with a password as `{}`.", quote(login)))
    })?;
    tx.tickets().void::<Reset>(account.as_str()).await?;
    let token = tx.tickets().issue(&Reset(account.clone())).await?;
    record_in_each_org(tx, &account, EventKind::MemberResetOffered).await?.commit().await?;
    Ok(format!("{base}/reset?token={}", token.expose()))
}

/// Returns the address whose password this link resets.
pub async fn reset_of(app: &App, token: &Secret) -> Result<String> {
    let mut tx = app.begin_global().await?;
    let Reset(account) = tx.tickets().peek(token).await?.ok_or_else(used_link_error)?;
    Ok(tx.accounts().get(&account).await?.login.unwrap_or_default())
}

/// Sets a new password. Someone else may have had the old one, so connected apps and linked sign-on
/// accounts are removed too.
pub async fn reset_password(app: &App, token: &Secret, password: &str) -> Result<Secret> {
    // The link is checked first, so that a wrong one costs no hash.
    reset_of(app, token).await?;
    let hash = hash(password).await?;
    let mut tx = app.begin_global().await?;
    let Reset(account) = tx.tickets().take_once(token).await?.ok_or_else(used_link_error)?;
    tx.accounts().drop_identities(&account).await?;
    for membership in tx.accounts().memberships(&account).await? {
        let mut in_org = tx.enter(membership.org_id).await?;
        oauth::disconnect_apps(&mut in_org, &membership.member_id).await?;
        in_org
            .members()
            .record_sign_in_change(EventKind::MemberPasswordReset, &membership.member_id);
        tx = in_org.leave().await?;
    }
    replace(tx, account, &hash).await
}

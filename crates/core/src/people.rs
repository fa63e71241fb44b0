//! People, who sign in once and may be members of several orgs.

use crate::{Error, Result, id::AccountId, limits};

const SHORTEST_PASSWORD: usize = 12;
const LONGEST_PASSWORD: usize = 1_000;

#[derive(Clone, Debug)]
#[cfg_attr(feature = "sqlx", derive(sqlx::FromRow))]
pub struct Account {
    pub id: AccountId,
    pub name: String,
    /// The address that goes with their password, if they have one. Nobody has verified it.
    pub login: Option<String>,
    /// As their single sign-on providers vouch.
    pub verified_emails: Vec<String>,
}

/// Who a single sign-on provider says that someone is.
#[derive(Clone, Debug)]
pub struct Identity {
    pub issuer: String,
    pub subject: String,
    pub name: String,
    pub verified_email: Option<String>,
}

pub fn domain_of(email: &str) -> &str {
    email.rsplit_once('@').map_or("", |(_, domain)| domain)
}

pub fn check_password(password: &str) -> Result<()> {
    if password.chars().count() < SHORTEST_PASSWORD {
        return Err(Error::invalid(format!(
            "A password needs at least {SHORTEST_PASSWORD} characters."
        )));
    }
    limits::chars("password", password, LONGEST_PASSWORD)
}

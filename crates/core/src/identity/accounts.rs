//! People, who sign in once and may be members of several orgs.

use crate::{Error, Result, id::AccountId, limits};

const MIN_PASSWORD_CHARS: usize = 12;
const MAX_PASSWORD_CHARS: usize = 1_000;

#[derive(Clone, Debug)]
pub struct Account {
    pub id: AccountId,
    pub name: String,
    /// The address that goes with their password, if they have one. Nobody has verified it.
    pub login: Option<String>,
    /// The addresses that their single sign-on providers have verified.
    pub verified_emails: Vec<String>,
}

/// Who a single sign-on provider says that someone is.
#[derive(Clone, Debug)]
pub struct Identity {
    pub issuer: String,
    pub subject: String,
    pub name: String,
    pub verified_email: Option<String>,
    /// At GitHub, a work address need not be the primary one.
    pub other_verified_emails: Vec<String>,
}

pub fn domain_of(email: &str) -> &str {
    email.rsplit_once('@').map_or("", |(_, domain)| domain)
}

pub fn check_password(password: &str) -> Result<()> {
    if password.chars().count() < MIN_PASSWORD_CHARS {
        return Err(Error::invalid(format!(
            "A password needs at least {MIN_PASSWORD_CHARS} characters."
        )));
    }
    limits::chars("password", password, MAX_PASSWORD_CHARS)
}

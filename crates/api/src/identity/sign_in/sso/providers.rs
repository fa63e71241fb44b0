//! The providers that a person can sign in with: any OpenID Connect provider, or GitHub.

use anyhow::Result;
use teamlore_core::{
    identity::{accounts::Identity, keys::Secret},
    limits,
    text::shorten,
};
use url::Url;

use super::{github, openid};
use crate::{Protocol, Provider};

/// Builds an identity under the first of `names` that is not blank.
pub(super) fn identity<'a>(
    issuer: &str,
    subject: String,
    names: [Option<&str>; 3],
    verified_emails: impl Iterator<Item = &'a str>,
) -> Identity {
    // Only ASCII is lower-cased: Unicode's rules would map a Kelvin sign to someone else's `k`.
    let mut verified_emails = verified_emails.map(str::to_ascii_lowercase);
    let name =
        names.into_iter().flatten().find(|name| !name.trim().is_empty()).unwrap_or("Someone");
    Identity {
        issuer: issuer.into(),
        subject,
        name: shorten(&name.replace(char::is_control, ""), limits::NAME_CHARS),
        verified_email: verified_emails.next(),
        other_verified_emails: verified_emails.collect(),
    }
}

impl Provider {
    pub fn id(&self) -> &'static str {
        match self.protocol {
            Protocol::OpenId => "oidc",
            Protocol::GitHub => "github",
        }
    }

    /// Returns the provider's sign-in page, which sends the browser back to `callback` with a code.
    pub(super) async fn authorization_url(
        &self,
        callback: &str,
        state: &Secret,
        verifier: &str,
    ) -> Result<Url> {
        match self.protocol {
            Protocol::OpenId => openid::authorization_url(self, callback, state, verifier).await,
            Protocol::GitHub => github::authorization_url(self, callback, state, verifier),
        }
    }

    /// Exchanges the code that the browser brought back for the person's identity.
    pub(super) async fn identify(
        &self,
        callback: &str,
        code: &str,
        verifier: &str,
    ) -> Result<Identity> {
        match self.protocol {
            Protocol::OpenId => openid::identify(self, callback, code, verifier).await,
            Protocol::GitHub => github::identify(self, callback, code, verifier).await,
        }
    }
}

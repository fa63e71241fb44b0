//! Finds an OpenID Connect issuer's keys, and verifies the tokens that a CI system signed with them.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use jsonwebtoken::{AlgorithmFamily, DecodingKey, Validation, jwk::Jwk};
use moka::sync::Cache;
use serde::Deserialize;
use serde_json::{Map, Value};
use url::Url;

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Discovery {
    pub issuer: String,
    pub jwks_uri: String,
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Keys {
    /// The keys stay raw JSON, so that a key of an unknown type does not make the whole set
    /// unreadable.
    keys: Vec<Value>,
}

pub(crate) fn discovery_url(issuer: &str) -> Result<Url> {
    Ok(format!("{}/.well-known/openid-configuration", issuer.trim_end_matches('/')).parse()?)
}

/// Operators write an issuer with or without its trailing slash, so the comparison ignores it.
pub(crate) fn require_same_issuer(published: &str, configured: &str) -> Result<()> {
    ensure!(
        published.trim_end_matches('/') == configured.trim_end_matches('/'),
        "it calls itself {published}"
    );
    Ok(())
}

impl Discovery {
    /// Returns the document, or an error if it describes another issuer.
    pub fn of(self, issuer: &str) -> Result<Self> {
        require_same_issuer(&self.issuer, issuer)?;
        Ok(self)
    }
}

impl Keys {
    pub fn has_key_for(&self, token: &str) -> bool {
        let kid = jsonwebtoken::decode_header(token).ok().and_then(|header| header.kid);
        kid.is_none_or(|kid| self.keys.iter().any(|key| key["kid"] == kid))
    }

    /// Returns the claims of a token that has not expired, and that `issuer` signed for `audience`.
    pub fn verify(&self, token: &str, issuer: &str, audience: &str) -> Result<Map<String, Value>> {
        let header = jsonwebtoken::decode_header(token)?;
        let is_signing_key = |key: &&Value| {
            key["use"] != "enc" && header.kid.as_ref().is_none_or(|kid| key["kid"] == kid.as_str())
        };
        let key =
            self.keys.iter().find(is_signing_key).context("no key of the issuer's signed it")?;
        let key: Jwk = serde_json::from_value(key.clone())?;
        let key = DecodingKey::from_jwk(&key)?;
        ensure!(key.family() != AlgorithmFamily::Hmac, "a published secret proves nothing");
        let mut validation = Validation::new_for_family(key.family());
        validation.set_required_spec_claims(&["exp", "aud", "iss", "sub"]);
        validation.set_issuer(&[issuer]);
        validation.set_audience(&[audience]);
        validation.validate_nbf = true;
        Ok(jsonwebtoken::decode(token, &key, &validation)?.claims)
    }
}

/// Each issuer's keys, and when they were fetched.
pub(crate) struct IssuerKeys(pub Cache<String, (Arc<Keys>, Instant)>);

impl Default for IssuerKeys {
    fn default() -> Self {
        Self(Cache::builder().max_capacity(1_000).time_to_live(Duration::from_secs(900)).build())
    }
}

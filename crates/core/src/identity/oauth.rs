//! The rules of OAuth that the server and the command line share.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::{
    Error, Result,
    access::Scope,
    identity::keys::Secret,
    limits,
    text::{quote, sha256, shorten},
};

/// The command line's client id. It alone acts in person, and may use a device code.
pub const CLI: &str = "teamlore-cli";
pub const DEVICE_GRANT: &str = "urn:ietf:params:oauth:grant-type:device_code";
/// Cursor registers it beside its others, and fails as a whole if it is refused.
const CURSOR_CALLBACK: &str = "cursor://anysphere.cursor-mcp/oauth/callback";
const MAX_REDIRECT_URIS: usize = 20;
const MAX_REDIRECT_URI_BYTES: usize = 500;
const MAX_CLIENT_NAME_CHARS: usize = 80;

#[derive(Clone, Debug)]
pub struct Client {
    pub id: String,
    /// As it names itself.
    pub name: String,
    pub redirect_uris: Vec<String>,
}

/// What we use of a registration, or of a client ID metadata document.
#[derive(Debug, Deserialize)]
pub struct ClientMetadata {
    pub client_id: Option<String>,
    pub client_name: Option<String>,
    pub redirect_uris: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Tokens {
    pub access_token: Secret,
    pub token_type: String,
    pub expires_in: i64,
    pub refresh_token: Secret,
    pub scope: String,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DeviceAuthorization {
    pub device_code: Secret,
    pub user_code: String,
    pub verification_uri: String,
    pub expires_in: i64,
    pub interval: u64,
}

pub fn is_loopback(url: &Url) -> bool {
    matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"))
}

/// Parses a redirect URI. Returns `None` if it is not safe to send a browser there.
fn safe_redirect_uri(text: &str) -> Option<Url> {
    if text.len() > MAX_REDIRECT_URI_BYTES || text.contains(char::is_control) {
        return None;
    }
    let url = Url::parse(text).ok()?;
    if url.fragment().is_some() || !url.username().is_empty() || url.password().is_some() {
        return None;
    }
    let is_safe = url.scheme() == "https"
        || (url.scheme() == "http" && is_loopback(&url))
        || text == CURSOR_CALLBACK;
    is_safe.then_some(url)
}

/// Returns `None` unless `text` is a safe redirect URI on this machine.
fn loopback_without_port(text: &str) -> Option<Url> {
    let mut url = safe_redirect_uri(text).filter(is_loopback)?;
    url.set_port(None).ok()?;
    Some(url)
}

/// False for control characters, zero-width ones, and those that change the direction of text.
fn is_shown(c: char) -> bool {
    let is_invisible =
        matches!(c, '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    !c.is_control() && !is_invisible
}

impl Client {
    pub fn cli() -> Self {
        Self {
            id: CLI.into(),
            name: "Teamlore's command line".into(),
            redirect_uris: vec!["http://127.0.0.1/callback".into()],
        }
    }

    /// Keeps the redirect URIs that are safe, and fails if none is.
    pub fn new(id: String, metadata: ClientMetadata) -> Result<Self> {
        limits::items("redirect_uris", &metadata.redirect_uris, MAX_REDIRECT_URIS)?;
        let mut redirect_uris = metadata.redirect_uris;
        let first = redirect_uris.first().map(|uri| quote(uri)).unwrap_or_default();
        redirect_uris.retain(|uri| safe_redirect_uri(uri).is_some());
        if redirect_uris.is_empty() {
            return Err(Error::invalid(format!(
                "A redirect URI must be https, or http on this machine; `{first}` is not."
            )));
        }
        let name = metadata.client_name.map(|name| name.chars().filter(|&c| is_shown(c)).collect());
        let name = crate::text::tidy(name).unwrap_or_else(|| "An unnamed app".into());
        Ok(Self { id, name: shorten(&name, MAX_CLIENT_NAME_CHARS), redirect_uris })
    }

    /// Returns the redirect URI if it is registered. On loopback any port matches, because a
    /// desktop app picks a free one.
    pub fn redirect(&self, asked: &str) -> Option<Url> {
        let url = safe_redirect_uri(asked)?;
        let portless = loopback_without_port(asked);
        let is_registered = self.redirect_uris.iter().any(|known| {
            known == asked || (portless.is_some() && loopback_without_port(known) == portless)
        });
        is_registered.then_some(url)
    }
}

/// Returns the PKCE challenge for a verifier, by the S256 method.
pub fn challenge(verifier: &str) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(sha256(verifier))
}

/// Returns our scopes in a `scope` parameter, and ignores others such as `offline_access`.
pub fn scopes_in(text: &str) -> Vec<Scope> {
    Scope::ALL
        .iter()
        .copied()
        .filter(|scope| text.split(' ').any(|word| word == scope.to_string()))
        .collect()
}

pub fn scope_text(scopes: &[Scope]) -> String {
    scopes.iter().map(Scope::to_string).join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn redirects_match_exactly_but_for_a_loopback_port() {
        let uris = [
            "http://localhost/callback",
            "https://app.example.com/cb",
            CURSOR_CALLBACK,
            "javascript:alert(1)",
            "http://example.com/",
        ];
        let metadata = ClientMetadata {
            client_id: None,
            client_name: None,
            redirect_uris: uris.map(String::from).into(),
        };
        let client = Client::new("id".into(), metadata).unwrap();
        for (asked, allowed) in [
            ("http://localhost:8123/callback", true),
            ("https://app.example.com/cb", true),
            (CURSOR_CALLBACK, true),
            ("http://localhost:8123/other", false),
            ("http://localhost.example.com/callback", false),
            ("http://localhost:1@example.com/callback", false),
            ("https://app.example.com:444/cb", false),
            ("https://app.example.com/cb?next=1", false),
            ("javascript:alert(1)", false),
            ("http://example.com/", false),
        ] {
            assert_eq!(client.redirect(asked).is_some(), allowed, "{asked}");
        }
    }

    #[test]
    fn the_challenge_is_that_of_rfc_7636() {
        assert_eq!(
            challenge("dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk"),
            "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM"
        );
    }
}

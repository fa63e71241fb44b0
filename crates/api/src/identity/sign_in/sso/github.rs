//! Signing in with GitHub, which offers OAuth but not OpenID Connect.

use anyhow::{Context, Result};
use serde_json::Value;
use teamlore_core::identity::{accounts::Identity, keys::Secret, oauth::challenge};
use url::Url;

use super::providers::identity;
use crate::{
    Provider,
    app::outbound::{json, trusting},
};

pub(super) fn authorization_url(
    provider: &Provider,
    callback: &str,
    state: &Secret,
    verifier: &str,
) -> Result<Url> {
    let parameters = [
        ("response_type", "code"),
        ("client_id", &provider.client_id),
        ("redirect_uri", callback),
        ("scope", "user:email"),
        ("state", state.expose()),
        ("code_challenge", &challenge(verifier)),
        ("code_challenge_method", "S256"),
    ];
    Ok(Url::parse_with_params(&format!("{}/login/oauth/authorize", provider.url), parameters)?)
}

pub(super) async fn identify(
    provider: &Provider,
    callback: &str,
    code: &str,
    verifier: &str,
) -> Result<Identity> {
    let http = trusting()?;
    let form = [
        ("grant_type", "authorization_code"),
        ("code", code),
        ("redirect_uri", callback),
        ("code_verifier", verifier),
        ("client_id", &provider.client_id),
        ("client_secret", provider.client_secret.expose()),
    ];
    let token_url = format!("{}/login/oauth/access_token", provider.url);
    let tokens: Value = json(http.post(token_url).form(&form)).await?;
    let token = tokens["access_token"]
        .as_str()
        .with_context(|| format!("it answered {}", tokens["error"]))?;

    let api = if provider.url == "https://github.com" {
        "https://api.github.com".into()
    } else {
        format!("{}/api/v3", provider.url)
    };
    let user: Value = json(http.get(format!("{api}/user")).bearer_auth(token)).await?;
    let mut emails: Vec<Value> =
        json(http.get(format!("{api}/user/emails")).bearer_auth(token)).await?;
    // The primary address comes first.
    emails.sort_by_key(|entry| entry["primary"] != true);
    let verified_emails = emails
        .iter()
        .filter(|entry| entry["verified"] == true)
        .filter_map(|entry| entry["email"].as_str());
    // The numeric id is the subject, because a login can be renamed and then taken by someone else.
    let subject = user["id"].as_u64().context("it named no user")?.to_string();
    let names = ["name", "login", "email"].map(|field| user[field].as_str());
    Ok(identity(&provider.url, subject, names, verified_emails))
}

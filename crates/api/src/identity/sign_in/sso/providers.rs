//! Talking to an OpenID Connect provider, or to GitHub, which is not one.

use anyhow::{Context, Result, ensure};
use reqwest::Client;
use serde_json::{Map, Value};
use teamlore_core::{
    identity::{
        accounts::{Identity, domain_of},
        keys::Secret,
        oauth::challenge,
    },
    limits,
    text::shorten,
};
use url::Url;

use crate::{
    Protocol, Provider,
    app::{
        oidc::{Discovery, Keys, discovery_url},
        outbound::{json, trusting},
    },
};

fn nonce(verifier: &str) -> String {
    challenge(&format!("nonce {verifier}"))
}

fn identity(issuer: &str, subject: String, names: [&Value; 3], email: Option<&str>) -> Identity {
    let name = names
        .iter()
        .find_map(|it| it.as_str().filter(|it| !it.trim().is_empty()))
        .unwrap_or("Someone");
    let name = shorten(&name.replace(char::is_control, ""), limits::NAME_CHARS);
    // Unicode's lower-casing would turn a Kelvin sign into someone else's `k`.
    Identity {
        issuer: issuer.into(),
        subject,
        name,
        verified_email: email.map(str::to_ascii_lowercase),
    }
}

/// The address in `claims`, if the provider vouches that this account holds it today.
fn vouched_email<'a>(issuer: &str, claims: &'a Value) -> Option<&'a str> {
    let email = claims["email"].as_str()?;
    // Amazon Cognito writes it as a string.
    let is_verified = claims["email_verified"] == true || claims["email_verified"] == "true";
    // A personal Google account keeps a work address that it verified years ago. Only a Workspace account has `hd`.
    let is_personal_google = issuer.trim_end_matches('/').ends_with("accounts.google.com")
        && claims["hd"].as_str().is_none_or(str::is_empty)
        && !["gmail.com", "googlemail.com"].contains(&domain_of(&email.to_ascii_lowercase()));
    (is_verified && !is_personal_google).then_some(email)
}

impl Provider {
    pub fn id(&self) -> &'static str {
        match self.protocol {
            Protocol::OpenId => "oidc",
            Protocol::GitHub => "github",
        }
    }

    async fn discover(&self, http: &Client) -> Result<Discovery> {
        json::<Discovery>(http.get(discovery_url(&self.url)?))
            .await
            .and_then(|it| it.of(&self.url))
            .context("discovery")
    }

    pub(super) async fn authorization_url(
        &self,
        callback: &str,
        state: &Secret,
        verifier: &str,
    ) -> Result<Url> {
        let (endpoint, scope) = match self.protocol {
            Protocol::OpenId => (
                self.discover(&trusting()?)
                    .await?
                    .authorization_endpoint
                    .context("it has no authorization endpoint")?,
                "openid email profile",
            ),
            Protocol::GitHub => (format!("{}/login/oauth/authorize", self.url), "user:email"),
        };
        let parameters = [
            ("response_type", "code"),
            ("client_id", &self.client_id),
            ("redirect_uri", callback),
            ("scope", scope),
            ("state", state.expose()),
            ("nonce", &nonce(verifier)),
            ("code_challenge", &challenge(verifier)),
            ("code_challenge_method", "S256"),
        ];
        Ok(Url::parse_with_params(&endpoint, parameters)?)
    }

    pub(super) async fn identify(
        &self,
        callback: &str,
        code: &str,
        verifier: &str,
    ) -> Result<Identity> {
        let form = vec![
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", callback),
            ("code_verifier", verifier),
        ];
        match self.protocol {
            Protocol::OpenId => self.identify_by_openid(form, verifier).await,
            Protocol::GitHub => self.identify_by_github(form).await,
        }
    }

    async fn identify_by_openid(
        &self,
        form: Vec<(&str, &str)>,
        verifier: &str,
    ) -> Result<Identity> {
        let http = trusting()?;
        let found = self.discover(&http).await?;
        let encoded =
            |text: &str| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>();
        let request =
            http.post(found.token_endpoint.context("it has no token endpoint")?).form(&form);
        let request = request
            .basic_auth(encoded(&self.client_id), Some(encoded(self.client_secret.expose())));
        let tokens: Value = json(request).await.context("the token endpoint")?;
        let keys: Keys = json(http.get(found.jwks_uri)).await.context("its keys")?;
        let mut claims = keys.verify(
            tokens["id_token"].as_str().context("it gave no ID token")?,
            &found.issuer,
            &self.client_id,
        )?;
        ensure!(
            claims.get("nonce").is_some_and(|it| *it == nonce(verifier)),
            "the ID token is for another sign-in"
        );

        if let (None, Some(endpoint)) = (claims.get("email_verified"), found.userinfo_endpoint) {
            let access = tokens["access_token"].as_str().unwrap_or_default();
            let more: Map<String, Value> =
                json(http.get(endpoint).bearer_auth(access)).await.context("userinfo")?;
            ensure!(more.get("sub") == claims.get("sub"), "userinfo is about someone else");
            claims = more;
        }
        let claims = Value::Object(claims);
        let email = vouched_email(&found.issuer, &claims);
        let subject = claims["sub"].as_str().context("it named no subject")?.into();
        Ok(identity(
            &found.issuer,
            subject,
            [&claims["name"], &claims["preferred_username"], &claims["email"]],
            email,
        ))
    }

    async fn identify_by_github(&self, form: Vec<(&str, &str)>) -> Result<Identity> {
        let http = trusting()?;
        let client = [
            ("client_id", self.client_id.as_str()),
            ("client_secret", self.client_secret.expose()),
        ];
        let tokens: Value = json(
            http.post(format!("{}/login/oauth/access_token", self.url))
                .form(&[&form[..], &client].concat()),
        )
        .await?;
        let token = tokens["access_token"]
            .as_str()
            .with_context(|| format!("it answered {}", tokens["error"]))?;
        let api = if self.url == "https://github.com" {
            "https://api.github.com".into()
        } else {
            format!("{}/api/v3", self.url)
        };
        let user: Value = json(http.get(format!("{api}/user")).bearer_auth(token)).await?;
        let emails: Vec<Value> =
            json(http.get(format!("{api}/user/emails")).bearer_auth(token)).await?;
        let email = emails
            .iter()
            .find(|it| it["primary"] == true && it["verified"] == true)
            .and_then(|it| it["email"].as_str());
        // A login can be renamed and taken by another; the number stays.
        let subject = user["id"].as_u64().context("it named no user")?.to_string();
        Ok(identity(&self.url, subject, [&user["name"], &user["login"], &user["email"]], email))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn google_vouches_for_an_address_outside_gmail_only_in_a_workspace() {
        const GOOGLE: &str = "https://accounts.google.com";
        for (issuer, email, hd, is_vouched) in [
            (GOOGLE, "ann@example.com", None, false),
            (GOOGLE, "ann@example.com", Some("example.com"), true),
            (GOOGLE, "ann@Gmail.com", None, true),
            ("https://sso.example.com", "ann@example.com", None, true),
        ] {
            let claims = json!({ "email": email, "email_verified": true, "hd": hd });
            assert_eq!(vouched_email(issuer, &claims).is_some(), is_vouched, "{issuer} {claims}");
        }
    }
}

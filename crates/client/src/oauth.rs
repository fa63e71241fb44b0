//! The command line's side of OAuth.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde_json::Value;
use teamlore_core::identity::{
    keys::Secret,
    oauth::{CLI, DEVICE_GRANT, DeviceAuthorization, Tokens, challenge},
};
use url::Url;

use crate::{Error, Result};

/// Short enough that a retry falls within the time for which the server accepts a refresh token
/// twice.
const TIMEOUT: Duration = Duration::from_secs(30);

pub struct OAuth {
    http: reqwest::Client,
    server: Url,
}

impl OAuth {
    pub fn new(server: &Url) -> Result<Self> {
        Ok(Self { http: crate::http(server)?, server: server.clone() })
    }

    fn endpoint(&self, name: &str) -> Url {
        let mut url = self.server.clone();
        url.set_path(&format!("/oauth/{name}"));
        url
    }

    async fn send<T: DeserializeOwned>(&self, request: reqwest::RequestBuilder) -> Result<T> {
        let unreachable =
            |error: reqwest::Error| Error::Unreachable(self.server.clone(), error.without_url());
        let response = request.timeout(TIMEOUT).send().await.map_err(unreachable)?;
        let status = response.status();
        let not_teamlore = |_| Error::NotTeamlore(self.server.clone(), status);
        let body: Value = serde_json::from_slice(&response.bytes().await.map_err(unreachable)?)
            .map_err(not_teamlore)?;
        match (body["error"].as_str(), body["error_description"].as_str()) {
            (Some(code), description) => Err(Error::OAuth {
                code: code.into(),
                description: description.unwrap_or(code).into(),
            }),
            _ => serde_json::from_value(body).map_err(not_teamlore),
        }
    }

    async fn post<T: DeserializeOwned>(&self, name: &str, fields: &[(&str, &str)]) -> Result<T> {
        self.send(
            self.http.post(self.endpoint(name)).form(&[fields, &[("client_id", CLI)]].concat()),
        )
        .await
    }

    /// Returns the server's issuer URL, which may differ from the address that reaches it.
    pub async fn issuer(&self) -> Result<String> {
        let mut url = self.server.clone();
        url.set_path("/.well-known/oauth-authorization-server");
        let metadata: Value = self.send(self.http.get(url)).await?;
        metadata["issuer"]
            .as_str()
            .map(String::from)
            .ok_or_else(|| Error::Request(format!("{} is not a Teamlore server", self.server)))
    }

    pub fn authorization_url(&self, redirect: &str, state: &str, verifier: &Secret) -> Url {
        let mut url = self.endpoint("authorize");
        url.query_pairs_mut().extend_pairs([
            ("response_type", "code"),
            ("client_id", CLI),
            ("redirect_uri", redirect),
            ("resource", self.server.as_str()),
            ("state", state),
            ("code_challenge", &challenge(verifier.expose())),
            ("code_challenge_method", "S256"),
        ]);
        url
    }

    pub async fn redeem(&self, code: &str, redirect: &str, verifier: &Secret) -> Result<Tokens> {
        self.post(
            "token",
            &[
                ("grant_type", "authorization_code"),
                ("code", code),
                ("redirect_uri", redirect),
                ("code_verifier", verifier.expose()),
            ],
        )
        .await
    }

    pub async fn refresh(&self, token: &Secret) -> Result<Tokens> {
        self.post("token", &[("grant_type", "refresh_token"), ("refresh_token", token.expose())])
            .await
    }

    pub async fn start_device(&self) -> Result<DeviceAuthorization> {
        self.post("device", &[]).await
    }

    /// Returns the tokens, or `None` if the person has not answered yet.
    pub async fn poll(&self, device: &DeviceAuthorization) -> Result<Option<Tokens>> {
        match self
            .post(
                "token",
                &[("grant_type", DEVICE_GRANT), ("device_code", device.device_code.expose())],
            )
            .await
        {
            Err(Error::OAuth { code, .. }) if code == "authorization_pending" => Ok(None),
            answer => answer.map(Some),
        }
    }

    pub async fn revoke(&self, token: &Secret) -> Result<()> {
        self.post::<Value>("revoke", &[("token", token.expose())]).await.map(drop)
    }
}

/// Asks GitHub Actions, at the address and with the token that it gives a job, to vouch for that job.
pub async fn github_id_token(mut url: Url, request_token: &str, audience: &str) -> Result<Secret> {
    let actions = OAuth::new(&url)?;
    url.query_pairs_mut().append_pair("audience", audience);
    let reply: Value = actions.send(actions.http.get(url).bearer_auth(request_token)).await?;
    reply["value"]
        .as_str()
        .map(Secret::from)
        .ok_or_else(|| Error::Request("GitHub Actions gave no ID token".into()))
}

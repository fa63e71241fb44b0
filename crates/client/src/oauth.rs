//! The command line's side of OAuth.

use std::{borrow::Cow, pin::Pin, time::Duration};

use oauth2::{
    AsyncHttpClient, AuthUrl, AuthorizationCode, ClientId, CsrfToken, DeviceAuthorizationUrl,
    EndpointNotSet, EndpointSet, ErrorResponseType, HttpRequest, HttpResponse, PkceCodeChallenge,
    PkceCodeVerifier, RedirectUrl, RefreshToken, RequestTokenError,
    StandardDeviceAuthorizationResponse, StandardErrorResponse, TokenResponse, TokenUrl,
    basic::{BasicClient, BasicTokenResponse},
};
use serde_json::Value;
use teamlore_core::identity::{keys::Secret, oauth::CLI};
use url::Url;

use crate::{Error, Result};

/// Short enough that a retry falls within the time for which the server accepts a refresh token
/// twice.
const TIMEOUT: Duration = Duration::from_secs(30);

pub struct OAuth {
    http: reqwest::Client,
    server: Url,
    /// It has the endpoints for authorization, devices and tokens.
    client: BasicClient<EndpointSet, EndpointSet, EndpointNotSet, EndpointNotSet, EndpointSet>,
}

pub struct Tokens {
    pub access_token: Secret,
    pub expires_in: Duration,
    pub refresh_token: Secret,
}

/// A sign-in that waits for the browser to come back.
pub struct BrowserSignIn {
    pub url: Url,
    pub state: String,
    redirect: RedirectUrl,
    verifier: PkceCodeVerifier,
}

fn with_path(server: &Url, path: &str) -> Url {
    let mut url = server.clone();
    url.set_path(path);
    url
}

impl OAuth {
    pub fn new(server: &Url) -> Result<Self> {
        let client = BasicClient::new(ClientId::new(CLI.into()))
            .set_auth_uri(AuthUrl::from_url(with_path(server, "/oauth/authorize")))
            .set_device_authorization_url(DeviceAuthorizationUrl::from_url(with_path(
                server,
                "/oauth/device",
            )))
            .set_token_uri(TokenUrl::from_url(with_path(server, "/oauth/token")));
        Ok(Self { http: crate::http(server)?, server: server.clone(), client })
    }

    fn unreachable(&self, error: reqwest::Error) -> Error {
        Error::Unreachable(self.server.clone(), error.without_url())
    }

    async fn send(&self, mut request: reqwest::Request) -> Result<HttpResponse> {
        *request.timeout_mut() = Some(TIMEOUT);
        let response = self.http.execute(request).await.map_err(|error| self.unreachable(error))?;
        let (status, headers) = (response.status(), response.headers().clone());
        let body = response.bytes().await.map_err(|error| self.unreachable(error))?;
        if serde_json::from_slice::<Value>(&body).is_err() {
            return Err(Error::NotTeamlore(self.server.clone(), status));
        }
        let mut reply = HttpResponse::new(body.into());
        *reply.status_mut() = status;
        *reply.headers_mut() = headers;
        Ok(reply)
    }

    async fn json(&self, request: reqwest::RequestBuilder) -> Result<Value> {
        let reply = self.send(request.build().map_err(|error| self.unreachable(error))?).await?;
        Ok(serde_json::from_slice(reply.body())?)
    }

    /// Returns the server's issuer URL, which may differ from the address that reaches it.
    pub async fn issuer(&self) -> Result<String> {
        let url = with_path(&self.server, "/.well-known/oauth-authorization-server");
        let metadata = self.json(self.http.get(url)).await?;
        metadata["issuer"]
            .as_str()
            .map(String::from)
            .ok_or_else(|| Error::Request(format!("{} is not a Teamlore server", self.server)))
    }

    pub fn start_in_browser(&self, redirect: Url) -> BrowserSignIn {
        let redirect = RedirectUrl::from_url(redirect);
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let (url, state) = self
            .client
            .authorize_url(CsrfToken::new_random)
            .set_redirect_uri(Cow::Borrowed(&redirect))
            .set_pkce_challenge(challenge)
            .add_extra_param("resource", self.server.as_str())
            .url();
        BrowserSignIn { url, state: state.into_secret(), redirect, verifier }
    }

    pub async fn redeem(&self, code: String, sign_in: BrowserSignIn) -> Result<Tokens> {
        let exchange = self
            .client
            .exchange_code(AuthorizationCode::new(code))
            .set_redirect_uri(Cow::Owned(sign_in.redirect))
            .set_pkce_verifier(sign_in.verifier);
        tokens(exchange.request_async(self).await?)
    }

    pub async fn refresh(&self, token: &Secret) -> Result<Tokens> {
        let token = RefreshToken::new(token.expose().into());
        tokens(self.client.exchange_refresh_token(&token).request_async(self).await?)
    }

    /// Gives `show` the address to open and the code to type there, and waits for the person's answer.
    pub async fn with_device_code(&self, show: impl FnOnce(&str, &str)) -> Result<Tokens> {
        let device: StandardDeviceAuthorizationResponse =
            self.client.exchange_device_code().request_async(self).await?;
        show(device.verification_uri(), device.user_code().secret());
        let exchange = self.client.exchange_device_access_token(&device);
        tokens(exchange.request_async(self, tokio::time::sleep, None).await?)
    }

    /// `oauth2` revokes only over HTTPS, and a server on this machine has none.
    pub async fn revoke(&self, token: &Secret) -> Result<()> {
        let request = self.http.post(with_path(&self.server, "/oauth/revoke"));
        let reply =
            self.json(request.form(&[("token", token.expose()), ("client_id", CLI)])).await?;
        match reply["error"].as_str() {
            Some(code) => Err(Error::Request(format!("the server refused: {code}"))),
            None => Ok(()),
        }
    }
}

impl<'c> AsyncHttpClient<'c> for OAuth {
    type Error = Error;
    type Future = Pin<Box<dyn Future<Output = Result<HttpResponse>> + Send + 'c>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        Box::pin(async {
            self.send(request.try_into().map_err(|error| self.unreachable(error))?).await
        })
    }
}

impl<Code> From<RequestTokenError<Error, StandardErrorResponse<Code>>> for Error
where
    Code: ErrorResponseType + std::fmt::Display + 'static,
{
    fn from(error: RequestTokenError<Error, StandardErrorResponse<Code>>) -> Self {
        match error {
            RequestTokenError::Request(error) => error,
            RequestTokenError::ServerResponse(refusal) => {
                let code = refusal.error().to_string();
                Self::OAuth {
                    description: refusal.error_description().unwrap_or(&code).clone(),
                    code,
                }
            }
            other => Self::Request(other.to_string()),
        }
    }
}

fn tokens(reply: BasicTokenResponse) -> Result<Tokens> {
    let refresh_token = reply
        .refresh_token()
        .ok_or_else(|| Error::Request("the server gave no refresh token".into()))?;
    Ok(Tokens {
        access_token: reply.access_token().secret().as_str().into(),
        expires_in: reply.expires_in().unwrap_or_default(),
        refresh_token: refresh_token.secret().as_str().into(),
    })
}

/// Asks GitHub Actions, at the address and with the token that it gives a job, to vouch for that job.
pub async fn github_id_token(mut url: Url, request_token: &str, audience: &str) -> Result<Secret> {
    let actions = OAuth::new(&url)?;
    url.query_pairs_mut().append_pair("audience", audience);
    let reply = actions.json(actions.http.get(url).bearer_auth(request_token)).await?;
    reply["value"]
        .as_str()
        .map(Secret::from)
        .ok_or_else(|| Error::Request("GitHub Actions gave no ID token".into()))
}

//! Signing in with an OpenID Connect provider: the authorization code flow, with PKCE and a nonce.

use anyhow::{Context, Result, ensure};
use chrono::{TimeDelta, Utc};
use openidconnect::{
    AdditionalClaims, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointMaybeSet,
    EndpointNotSet, EndpointSet, IdToken, IdTokenClaims, Nonce, OAuth2TokenResponse,
    PkceCodeChallenge, PkceCodeVerifier, RedirectUrl, Scope, TokenResponse, UserInfoClaims,
    core::{
        CoreAuthenticationFlow, CoreClient, CoreGenderClaim, CoreIdToken, CoreIdTokenVerifier,
        CoreJweContentEncryptionAlgorithm, CoreJwsSigningAlgorithm, CoreProviderMetadata,
    },
};
use serde::{Deserialize, Serialize};
use teamlore_core::identity::{
    accounts::{Identity, domain_of},
    keys::Secret,
    oauth::challenge,
};
use url::Url;

use super::providers::identity;
use crate::{
    Provider,
    app::{
        oidc::{discovery_url, require_same_issuer},
        outbound::{OpenIdHttp, json, trusting},
    },
};

/// How far the provider's clock may differ from ours.
const CLOCK_SKEW: TimeDelta = TimeDelta::seconds(60);

/// A client made by discovery: it has an authorization endpoint, and may have token and userinfo endpoints.
type Client = CoreClient<
    EndpointSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointNotSet,
    EndpointMaybeSet,
    EndpointMaybeSet,
>;

/// The claims that we read besides OpenID Connect's standard ones.
#[derive(Clone, Debug, Deserialize, Serialize)]
struct ExtraClaims {
    /// The domain of a Google Workspace account.
    hd: Option<String>,
    /// Entra's word that the address is in a domain that its tenant has proved to own. It may be a string.
    xms_edov: Option<serde_json::Value>,
    /// The Unix time before which the token is not valid.
    nbf: Option<f64>,
}

impl AdditionalClaims for ExtraClaims {}

impl ExtraClaims {
    fn is_domain_verified(&self) -> Option<bool> {
        self.xms_edov.as_ref().map(|claim| *claim == true || *claim == "1" || *claim == "true")
    }
}

type UserInfo = UserInfoClaims<ExtraClaims, CoreGenderClaim>;

/// What the provider says about a person, in the ID token or at the userinfo endpoint.
#[derive(Debug, Default)]
struct Profile<'a> {
    name: Option<&'a str>,
    username: Option<&'a str>,
    email: Option<&'a str>,
    email_verified: Option<bool>,
    workspace_domain: Option<&'a str>,
}

impl<'a> Profile<'a> {
    fn from_id_token(claims: &'a IdTokenClaims<ExtraClaims, CoreGenderClaim>) -> Self {
        Self {
            name: claims.name().and_then(|name| name.get(None)).map(|name| name.as_str()),
            username: claims.preferred_username().map(|name| name.as_str()),
            email: claims.email().map(|email| email.as_str()),
            email_verified: claims
                .email_verified()
                .or(claims.additional_claims().is_domain_verified()),
            workspace_domain: claims.additional_claims().hd.as_deref(),
        }
    }

    fn from_user_info(claims: &'a UserInfo) -> Self {
        Self {
            name: claims.name().and_then(|name| name.get(None)).map(|name| name.as_str()),
            username: claims.preferred_username().map(|name| name.as_str()),
            email: claims.email().map(|email| email.as_str()),
            email_verified: claims.email_verified(),
            workspace_domain: claims.additional_claims().hd.as_deref(),
        }
    }

    /// Returns the address, if the provider vouches that this account holds it today.
    fn vouched_email(&self, issuer: &str) -> Option<&'a str> {
        let email = self.email?;
        // A personal Google account keeps a work address that it verified years ago, so outside
        // Gmail only a Workspace account counts.
        let is_personal_google = issuer.trim_end_matches('/').ends_with("accounts.google.com")
            && self.workspace_domain.is_none_or(str::is_empty)
            && !["gmail.com", "googlemail.com"].contains(&domain_of(&email.to_ascii_lowercase()));
        (self.email_verified == Some(true) && !is_personal_google).then_some(email)
    }
}

/// The nonce is derived from the PKCE verifier, so that a sign-in has only one secret to store.
fn nonce(verifier: &str) -> Nonce {
    Nonce::new(challenge(&format!("nonce {verifier}")))
}

/// The crate's own discovery is not used, because it refuses an issuer that differs by a trailing slash.
async fn discover(provider: &Provider, http: &reqwest::Client) -> Result<CoreProviderMetadata> {
    let metadata: CoreProviderMetadata = json(http.get(discovery_url(&provider.url)?)).await?;
    require_same_issuer(metadata.issuer(), &provider.url)?;
    Ok(metadata)
}

fn client(provider: &Provider, metadata: CoreProviderMetadata, callback: &str) -> Result<Client> {
    let id = ClientId::new(provider.client_id.clone());
    let secret = ClientSecret::new(provider.client_secret.expose().into());
    let client = CoreClient::from_provider_metadata(metadata, id, Some(secret));
    Ok(client.set_redirect_uri(RedirectUrl::new(callback.into())?))
}

pub(super) async fn authorization_url(
    provider: &Provider,
    callback: &str,
    state: &Secret,
    verifier: &str,
) -> Result<Url> {
    let metadata = discover(provider, &trusting()?).await.context("discovery")?;
    let state = CsrfToken::new(state.expose().into());
    let nonce = nonce(verifier);
    let pkce =
        PkceCodeChallenge::from_code_verifier_sha256(&PkceCodeVerifier::new(verifier.into()));
    let (url, _, _) = client(provider, metadata, callback)?
        .authorize_url(CoreAuthenticationFlow::AuthorizationCode, || state, || nonce)
        .add_scopes(["email", "profile"].map(|scope| Scope::new(scope.into())))
        .set_pkce_challenge(pkce)
        .url();
    Ok(url)
}

/// Returns the claims of a token that the provider signed, for this client and this sign-in.
fn verify(
    id_token: &CoreIdToken,
    provider: &Provider,
    metadata: &CoreProviderMetadata,
    nonce: &Nonce,
) -> Result<IdTokenClaims<ExtraClaims, CoreGenderClaim>> {
    // Without the client secret, the verifier accepts only signatures made with a private key.
    let verifier = CoreIdTokenVerifier::new_public_client(
        ClientId::new(provider.client_id.clone()),
        metadata.issuer().clone(),
        metadata.jwks().clone(),
    )
    .allow_any_alg()
    // Some providers list other audiences beside the client, such as its project.
    .set_other_audience_verifier_fn(|_| true)
    .set_time_fn(|| Utc::now() - CLOCK_SKEW);
    // `CoreIdToken` has no place for the extra claims, so the token is parsed again.
    let id_token: IdToken<
        ExtraClaims,
        CoreGenderClaim,
        CoreJweContentEncryptionAlgorithm,
        CoreJwsSigningAlgorithm,
    > = id_token.to_string().parse()?;
    let claims = id_token.into_claims(&verifier, nonce)?;
    let latest_start = (Utc::now() + CLOCK_SKEW).timestamp() as f64;
    ensure!(
        claims.additional_claims().nbf.is_none_or(|start| start <= latest_start),
        "it is not valid yet"
    );
    Ok(claims)
}

pub(super) async fn identify(
    provider: &Provider,
    callback: &str,
    code: &str,
    verifier: &str,
) -> Result<Identity> {
    let http = trusting()?;
    let metadata = discover(provider, &http).await.context("discovery")?;
    let keys = json(http.get(metadata.jwks_uri().as_str())).await.context("its keys")?;
    let metadata = metadata.set_jwks(keys);
    let client = client(provider, metadata.clone(), callback)?;
    let http = OpenIdHttp(http);

    let tokens = client
        .exchange_code(AuthorizationCode::new(code.into()))?
        .set_pkce_verifier(PkceCodeVerifier::new(verifier.into()))
        .request_async(&http)
        .await
        .context("the token endpoint")?;
    let id_token = tokens.id_token().context("it gave no ID token")?;
    let claims = verify(id_token, provider, &metadata, &nonce(verifier)).context("the ID token")?;

    // Many providers leave the address out of the ID token, and give it only at the userinfo endpoint.
    let user_info: UserInfo;
    let mut profile = Profile::from_id_token(&claims);
    if profile.email_verified.is_none() && metadata.userinfo_endpoint().is_some() {
        let request =
            client.user_info(tokens.access_token().clone(), Some(claims.subject().clone()))?;
        user_info = request.request_async(&http).await.context("userinfo")?;
        profile = Profile::from_user_info(&user_info);
    }
    if provider.trusts_addresses {
        profile.email_verified = Some(true);
    }
    let issuer = metadata.issuer().as_str();
    let names = [profile.name, profile.username, profile.email];
    Ok(identity(
        issuer,
        claims.subject().as_str().into(),
        names,
        profile.vouched_email(issuer).into_iter(),
    ))
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
    use axum::{
        Form, Json, Router,
        http::HeaderMap,
        routing::{get, post},
    };
    use jsonwebtoken::{Algorithm, EncodingKey, Header, jwk::Jwk};
    use serde_json::{Value, json};

    use super::*;
    use crate::Protocol;

    #[test]
    fn google_vouches_for_an_address_outside_gmail_only_in_a_workspace() {
        const GOOGLE: &str = "https://accounts.google.com";
        for (issuer, email, workspace_domain, is_vouched) in [
            (GOOGLE, "ann@example.com", None, false),
            (GOOGLE, "ann@example.com", Some("example.com"), true),
            (GOOGLE, "ann@Gmail.com", None, true),
            ("https://sso.example.com", "ann@example.com", None, true),
        ] {
            let profile = Profile {
                email: Some(email),
                email_verified: Some(true),
                workspace_domain,
                ..Profile::default()
            };
            assert_eq!(profile.vouched_email(issuer).is_some(), is_vouched, "{issuer} {profile:?}");
        }
    }

    /// Signs in at a mock provider, whose issuer ends in a slash that the settings lack.
    /// `overrides` replace claims of an otherwise valid ID token.
    async fn sign_in(overrides: Value) -> Result<Identity> {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        let url = format!("http://{}", listener.local_addr()?);
        let verifier = Secret::random().expose().to_owned();
        let now = Utc::now().timestamp();
        let mut claims = json!({
            "iss": format!("{url}/"), "aud": ["app", "project"], "sub": "ann",
            "iat": now, "exp": now + 300, "nonce": nonce(&verifier).secret(),
        });
        claims.as_object_mut().unwrap().extend(overrides.as_object().unwrap().clone());
        let pair = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING)?;
        let key = EncodingKey::from_ec_der(pair.to_pkcs8v1()?.as_ref());
        let id_token = jsonwebtoken::encode(&Header::new(Algorithm::ES256), &claims, &key)?;

        let metadata = json!({
            "issuer": format!("{url}/"),
            "authorization_endpoint": format!("{url}/authorize"),
            "token_endpoint": format!("{url}/token"),
            "userinfo_endpoint": format!("{url}/userinfo"),
            "jwks_uri": format!("{url}/keys"),
            "response_types_supported": ["code"],
            "subject_types_supported": ["public"],
            "id_token_signing_alg_values_supported": ["ES256"],
        });
        let keys = json!({ "keys": [Jwk::from_encoding_key(&key, Algorithm::ES256)?] });
        let user_info = json!({ "sub": "ann", "name": "Ann", "email": "Ann@example.org", "email_verified": true });
        let expected_verifier = verifier.clone();
        let token = |headers: HeaderMap, Form(form): Form<HashMap<String, String>>| async move {
            // The header holds `app:secret`.
            assert_eq!(headers["authorization"], "Basic YXBwOnNlY3JldA==");
            assert_eq!(form["code_verifier"], expected_verifier);
            Json(json!({ "access_token": "access", "token_type": "Bearer", "id_token": id_token }))
        };
        let routes = Router::new()
            .route("/.well-known/openid-configuration", get(Json(metadata)))
            .route("/keys", get(Json(keys)))
            .route("/userinfo", get(Json(user_info)))
            .route("/token", post(token));
        tokio::spawn(axum::serve(listener, routes).into_future());

        let provider = Provider {
            trusts_addresses: false,
            protocol: Protocol::OpenId,
            name: "Mock".into(),
            url,
            client_id: "app".into(),
            client_secret: "secret".into(),
        };
        let callback = "http://127.0.0.1/sso/callback";
        let page = authorization_url(&provider, callback, &"state".into(), &verifier).await?;
        let query: HashMap<_, _> = page.query_pairs().collect();
        assert_eq!(query["scope"], "openid email profile");
        assert_eq!(query["code_challenge"], challenge(&verifier));
        assert_eq!(query["nonce"], *nonce(&verifier).secret());
        identify(&provider, callback, "code", &verifier).await
    }

    #[tokio::test]
    async fn an_id_token_without_an_address_falls_back_to_userinfo() {
        let identity = sign_in(json!({})).await.unwrap();
        assert_eq!(identity.name, "Ann");
        assert_eq!(identity.verified_email.as_deref(), Some("ann@example.org"));
    }

    #[tokio::test]
    async fn entra_vouches_for_an_address_by_its_domain() {
        for (claim, expected) in [
            (json!(true), Some("ann@example.com")),
            (json!("1"), Some("ann@example.com")),
            (json!(false), None),
        ] {
            let identity = sign_in(json!({ "email": "ann@example.com", "xms_edov": claim })).await;
            assert_eq!(identity.unwrap().verified_email.as_deref(), expected);
        }
    }

    #[tokio::test]
    async fn email_verified_may_be_a_string_as_cognito_writes_it() {
        for (verified, expected) in [("true", Some("ann@example.com")), ("false", None)] {
            let identity =
                sign_in(json!({ "email": "ann@example.com", "email_verified": verified })).await;
            assert_eq!(identity.unwrap().verified_email.as_deref(), expected);
        }
    }

    #[tokio::test]
    async fn a_token_for_another_sign_in_client_issuer_time_or_person_is_refused() {
        for (overrides, failing_step) in [
            (json!({ "nonce": "another" }), "the ID token"),
            (json!({ "aud": "another" }), "the ID token"),
            (json!({ "iss": "https://example.com" }), "the ID token"),
            (json!({ "exp": 1 }), "the ID token"),
            (json!({ "nbf": Utc::now().timestamp() + 600 }), "the ID token"),
            (json!({ "sub": "bob" }), "userinfo"),
        ] {
            let error = sign_in(overrides.clone()).await.err().map(|error| error.to_string());
            assert_eq!(error.as_deref(), Some(failing_step), "{overrides}");
        }
    }
}

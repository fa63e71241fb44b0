//! CI tokens, from a stand-in for GitHub Actions.

use std::collections::HashMap;

use axum::{Json, Router, extract::Query, routing::get};
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use serde_json::{Value, json};

use crate::harness::{Server, Setup, Terminal, stand_in};

/// The test key of RFC 8037.
const SEED: &str = "9d61b19deffd5a60ba844af492ec2cc44449c5697b326919703bac031cae7f60";
const PUBLIC: &str = "11qYAYKxCrfVS_7TyWQHOg7hcvPapiMlrwIaaPcHURo";

fn claims(issuer: &str, audience: &str) -> Value {
    let exp = chrono::Utc::now().timestamp() + 300;
    json!({ "iss": issuer, "aud": audience, "exp": exp, "sub": "job", "repository_id": "42", "ref": "refs/heads/main" })
}

fn signed(claims: &Value, seed: &str) -> String {
    let key = hex::decode(format!("302e020100300506032b657004220420{seed}")).unwrap();
    jsonwebtoken::encode(&Header::new(Algorithm::EdDSA), claims, &EncodingKey::from_ed_der(&key))
        .unwrap()
}

fn actions(url: String) -> Router {
    let discovery = json!({ "issuer": url, "jwks_uri": format!("{url}/keys") });
    let token = async move |Query(query): Query<HashMap<String, String>>| {
        Json(json!({ "value": signed(&claims(&url, &query["audience"]), SEED) }))
    };
    Router::new()
        .route("/.well-known/openid-configuration", get(Json(discovery)))
        .route(
            "/keys",
            get(Json(json!({ "keys": [{ "kty": "OKP", "crv": "Ed25519", "x": PUBLIC }] }))),
        )
        .route("/token", get(token))
}

#[tokio::test]
async fn only_the_trusted_job_gets_in() {
    let (server, owner) = Server::with(Setup { trusts_loopback: true, ..Setup::default() }).await;
    let issuer = stand_in(actions).await;
    let org = owner.org().await;
    owner
        .ok("create_project", json!({ "slug": "shop", "remotes": ["example.com/acme/shop"] }))
        .await;
    let ci = owner
        .ok("create_member", json!({ "name": "ci", "role": "member", "kind": "service" }))
        .await;
    let rules = |claims| json!({ "issuer": issuer, "claims": claims, "member": ci["id"], "project": "shop", "scopes": ["read", "report"] });
    owner
        .call("create_trust", rules(json!({ "ref": "refs/heads/main" })))
        .await
        .is("invalid_input", "name the repository");
    let trust = owner
        .ok("create_trust", rules(json!({ "repository_id": 42, "ref": "refs/heads/main" })))
        .await;

    let job =
        Terminal::new().in_checkout().with("TEAMLORE_URL", &owner.url).with("TEAMLORE_ORG", &org);
    let job = job
        .with("ACTIONS_ID_TOKEN_REQUEST_URL", &format!("{issuer}/token?api-version=2"))
        .with("ACTIONS_ID_TOKEN_REQUEST_TOKEN", "request");
    job.commit();
    assert_eq!(
        job.json(&["check", "--report", "--require-server"]).await["reported"]["outdated"],
        false
    );
    job.fails(&["remember", "A fact."], "`write` scope").await;

    let genuine = claims(&issuer, &format!("{}/orgs/{org}", owner.url));
    let whoami = async |claims: &Value, seed: &str| {
        owner.with_key(&signed(claims, seed)).call("whoami", json!({})).await
    };
    assert_eq!(whoami(&genuine, SEED).await.body["member"], ci["id"]);
    let other_org = format!("{}/orgs/{}", owner.url, server.new_org().await.org().await);
    for (name, value) in [
        ("repository_id", json!("43")),
        ("ref", json!("refs/heads/feature")),
        ("aud", json!("sts.example.com")),
        ("aud", json!(other_org)),
        ("iss", json!("https://example.com")),
        ("exp", json!(1_000)),
    ] {
        let mut claims = genuine.clone();
        claims[name] = value;
        whoami(&claims, SEED).await.is("unauthenticated", "");
    }
    whoami(&genuine, &"1".repeat(64)).await.is("unauthenticated", "not valid");
    owner.ok("revoke_key", json!({ "id": trust["id"] })).await;
    whoami(&genuine, SEED).await.is("unauthenticated", "No trust");
}

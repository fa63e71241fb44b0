//! The authorization server. The official clients run the whole flow in `tests/clients`.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use axum::{Json, Router, http::Uri, response::Redirect, routing::get};
use chrono::TimeDelta;
use jsonwebtoken::{EncodingKey, dangerous::insecure_decode};
use serde_json::{Value, json};
use teamlore_core::identity::oauth::challenge;

use crate::harness::*;

const REDIRECT: &str = "http://localhost:8123/callback";
const VERIFIER: &str = "a-verifier-of-forty-three-characters-or-more";

struct Flow {
    server: Server,
    owner: Caller,
    browser: Browser,
    member: String,
    client: String,
}

impl Flow {
    async fn start(setup: Setup) -> Self {
        let (server, owner) = Server::with(setup).await;
        let (browser, member) = Browser::invited(&owner, "admin").await;
        let metadata =
            json!({ "client_name": "<b>Editor", "redirect_uris": ["http://localhost/callback"] });
        let registered = Reply::to(owner.request("POST", "/oauth/register").json(&metadata)).await;
        Self { server, owner, browser, member, client: text(&registered.body["client_id"]).into() }
    }

    fn url(&self, changes: &[(&str, &str)]) -> String {
        let challenge = challenge(VERIFIER);
        let resource = format!("{}/", self.server.url);
        let mut fields = std::collections::BTreeMap::from([
            ("response_type", "code"),
            ("client_id", &self.client),
            ("redirect_uri", REDIRECT),
            ("code_challenge", &challenge),
            ("code_challenge_method", "S256"),
            ("scope", "read write review admin offline_access"),
            ("resource", &resource),
            ("state", "a&b"),
        ]);
        fields.extend(changes.iter().copied());
        reqwest::Url::parse_with_params(&format!("{}/oauth/authorize", self.server.url), fields)
            .unwrap()
            .into()
    }

    async fn code(&self, changes: &[(&str, &str)], ticked: &[(&str, &str)]) -> String {
        let org = self.owner.org().await;
        let reply = self
            .browser
            .post(&self.url(changes), &[&[("decision", "allow"), ("org", &org)], ticked].concat())
            .await;
        assert_eq!(
            [parameter(reply.location(), "state"), parameter(reply.location(), "iss")],
            ["a&b", &self.server.url]
        );
        parameter(reply.location(), "code")
    }

    async fn token(&self, fields: &[(&str, &str)]) -> Value {
        self.browser
            .post("/oauth/token", &[fields, &[("client_id", &self.client)]].concat())
            .await
            .body
    }

    async fn redeem(&self, code: &str, verifier: &str) -> Value {
        self.token(&[
            ("grant_type", "authorization_code"),
            ("code", code),
            ("code_verifier", verifier),
            ("redirect_uri", REDIRECT),
        ])
        .await
    }

    async fn tokens(&self) -> Value {
        self.redeem(&self.code(&[], &[]).await, VERIFIER).await
    }

    async fn refresh(&self, tokens: &Value) -> Value {
        self.token(&[
            ("grant_type", "refresh_token"),
            ("refresh_token", text(&tokens["refresh_token"])),
        ])
        .await
    }

    fn with(&self, tokens: &Value) -> Caller {
        self.owner.with_key(text(&tokens["access_token"]))
    }

    async fn works(&self, tokens: &Value) -> bool {
        self.with(tokens).call("whoami", json!({})).await.status == 200
    }
}

#[tokio::test]
async fn an_app_gets_review_and_admin_only_if_they_are_ticked() {
    let flow = Flow::start(Setup::default()).await;
    flow.browser.get(&flow.url(&[])).await.says(200, "Connect &lt;b&gt;Editor?");
    assert_eq!(flow.tokens().await["scope"], "read write");
    let tokens = flow.redeem(&flow.code(&[], &[("review", "on")]).await, VERIFIER).await;
    let identity = flow.with(&tokens).ok("whoami", json!({})).await;
    assert_eq!(
        (&identity["scopes"], &identity["holder"]),
        (&json!(["read", "write", "review"]), &json!("agent"))
    );
    let refused =
        flow.with(&tokens).call("create_member", json!({ "name": "x", "role": "admin" })).await;
    assert!(refused.headers["www-authenticate"].to_str().unwrap().contains("insufficient_scope"));

    let denied = flow.browser.post(&flow.url(&[]), &[("decision", "deny")]).await;
    assert_eq!(parameter(denied.location(), "error"), "access_denied");
    let foreign_org = flow.server.new_org().await.org().await;
    flow.browser
        .post(&flow.url(&[]), &[("decision", "allow"), ("org", &foreign_org)])
        .await
        .says(404, "not a member");
    let forged = flow
        .browser
        .form(&flow.url(&[]), &[("decision", "allow")])
        .header("Sec-Fetch-Site", "same-site");
    flow.browser.send(forged).await.says(403, "another site");
}

#[tokio::test]
async fn a_code_works_once_for_its_own_verifier_and_redirect() {
    let flow = Flow::start(Setup::default()).await;
    flow.browser
        .get(&flow.url(&[("redirect_uri", "https://example.com/callback")]))
        .await
        .says(400, "not registered");
    for (change, error) in [
        (("code_challenge_method", "plain"), "invalid_request"),
        (("resource", "https://example.com/mcp"), "invalid_target"),
    ] {
        assert_eq!(
            parameter(flow.browser.get(&flow.url(&[change])).await.location(), "error"),
            error
        );
    }
    let code = flow.code(&[], &[]).await;
    assert_eq!(flow.redeem(&code, "wrong").await["error"], "invalid_grant");
    assert_eq!(flow.redeem(&code, VERIFIER).await["error"], "invalid_grant");
    let for_another_port = flow.code(&[("redirect_uri", "http://localhost:9/callback")], &[]).await;
    assert_eq!(flow.redeem(&for_another_port, VERIFIER).await["error"], "invalid_grant");

    let code = flow.code(&[], &[]).await;
    let tokens = flow.redeem(&code, VERIFIER).await;
    assert!(flow.works(&tokens).await);
    assert_eq!(flow.redeem(&code, VERIFIER).await["error"], "invalid_grant");
    assert!(!flow.works(&tokens).await);
    assert_eq!(flow.browser.post("/oauth/token", &[("client_id", "app_gone")]).await.status, 401);
}

#[tokio::test]
async fn a_refresh_token_rotates_and_its_late_reuse_disconnects_the_app() {
    let flow = Flow::start(Setup::default()).await;
    let first = flow.tokens().await;
    flow.server.app.clock.advance(TimeDelta::hours(2));
    assert!(!flow.works(&first).await);
    let (second, parallel) = tokio::join!(flow.refresh(&first), flow.refresh(&first));
    assert!(flow.works(&second).await && flow.works(&parallel).await);
    flow.server.app.clock.advance(TimeDelta::minutes(3));
    assert_eq!(flow.refresh(&first).await["error"], "invalid_grant");
    assert!(!flow.works(&second).await);
    assert_eq!(flow.refresh(&second).await["error"], "invalid_grant");
}

#[tokio::test]
async fn a_token_needs_our_signature_and_audience() {
    let database = new_database().await;
    let flow = Flow::start(Setup { database: Some(database.clone()), ..Setup::default() }).await;
    let tokens = flow.tokens().await;
    let real = insecure_decode::<Value>(text(&tokens["access_token"])).unwrap();
    let key: String = sqlx::query_scalar("SELECT secret FROM signing_keys")
        .fetch_one(&mut connect(&database).await)
        .await
        .unwrap();
    let signed = |key: &str, audience: Option<&str>| {
        let mut claims = real.claims.clone();
        claims.as_object_mut().unwrap().remove("aud");
        claims.as_object_mut().unwrap().extend(audience.map(|it| ("aud".to_owned(), it.into())));
        json!({ "access_token": jsonwebtoken::encode(&real.header, &claims, &EncodingKey::from_secret(key.as_bytes()).unwrap()).unwrap() })
    };
    let own = Some(flow.server.url.as_str());
    assert!(flow.works(&signed(&key, own)).await);
    // {"alg":"none","kid":"1"}
    let unsigned = format!(
        "eyJhbGciOiJub25lIiwia2lkIjoiMSJ9.{}.",
        text(&tokens["access_token"]).split('.').nth(1).unwrap()
    );
    for forged in [
        signed(&key, None),
        signed(&key, Some("https://example.com")),
        signed(&key.to_uppercase(), own),
        json!({ "access_token": unsigned }),
    ] {
        assert!(!flow.works(&forged).await, "{forged}");
    }

    let for_mcp = flow.redeem(&flow.code(&[("resource", "")], &[]).await, VERIFIER).await;
    let derived = flow.with(&for_mcp).tool("agent_token", json!({})).await.unwrap();
    assert!(
        !flow.works(&for_mcp).await
            && !flow.works(&json!({ "access_token": derived["token"] })).await
    );

    for at_once in [false, true] {
        teamlore_api::operator::orgs::rotate_signing_key(&flow.server.store, at_once)
            .await
            .unwrap();
        assert_eq!(flow.works(&tokens).await, !at_once);
    }
    assert!(flow.works(&flow.refresh(&tokens).await).await);
}

#[tokio::test]
async fn revoking_an_app_or_removing_its_member_takes_effect_at_once() {
    let flow = Flow::start(Setup::default()).await;
    let by_app = flow.tokens().await;
    let by_person = flow.tokens().await;
    let by_removal = flow.tokens().await;
    flow.browser.post("/oauth/revoke", &[("token", text(&by_app["refresh_token"]))]).await;
    let app = flow.with(&by_person).ok("whoami", json!({})).await;
    flow.browser.get("/account").await.says(200, text(&app["credential"]));
    flow.browser
        .post("/account/revoke", &[("org", text(&app["org"])), ("id", text(&app["credential"]))])
        .await
        .location();
    assert!(
        !flow.works(&by_app).await
            && !flow.works(&by_person).await
            && flow.works(&by_removal).await
    );
    flow.owner.ok("remove_member", json!({ "id": flow.member })).await;
    assert!(!flow.works(&by_removal).await);
    assert_eq!(flow.refresh(&by_removal).await["error"], "invalid_grant");
}

#[tokio::test]
async fn a_narrowed_token_only_reads_and_writes_and_cannot_renew_itself() {
    let (server, owner) = Server::start().await;
    let narrow = async |from: &Caller| {
        from.with_key(text(&from.ok("agent_token", json!({})).await["token"]))
    };
    let agent = narrow(&owner).await;
    let identity = agent.ok("whoami", json!({})).await;
    assert_eq!(identity["scopes"], json!(["read", "write"]));
    agent.call("create_key", json!({ "name": "x" })).await.is("forbidden", "agent");
    agent
        .call("revoke_key", json!({ "id": identity["credential"] }))
        .await
        .is("forbidden", "agent");
    Browser::new(&server.url).post("/oauth/revoke", &[("token", &agent.key)]).await;

    server.app.clock.advance(TimeDelta::minutes(50));
    let renewed = narrow(&agent).await;
    server.app.clock.advance(TimeDelta::minutes(11));
    renewed.call("whoami", json!({})).await.is("unauthenticated", "");
    owner.ok("whoami", json!({})).await;
}

#[tokio::test]
async fn a_request_for_an_agent_only_reads_and_writes() {
    let (_server, owner) = Server::start().await;
    let agent = owner.with_header("Teamlore-For-Agent", "true");
    assert_eq!(agent.ok("whoami", json!({})).await["scopes"], json!(["read", "write"]));
    agent.call("create_key", json!({ "name": "x" })).await.is("forbidden", "agent");
}

#[tokio::test]
async fn a_clients_document_is_fetched_once_and_never_from_a_private_address() {
    let requests = Arc::new(AtomicUsize::new(0));
    let counted = Arc::clone(&requests);
    let host = stand_in(|url| {
        let document = move |path: Uri| async move {
            counted.fetch_add(1, Ordering::Relaxed);
            let name = if path == "/huge" { "x".repeat(300_000) } else { "Editor".into() };
            let id = format!("{url}{}", path.path().replace("/impostor", "/client"));
            Json(json!({ "client_id": id, "client_name": name, "redirect_uris": [REDIRECT], "grant_types": ["other"] }))
        };
        Router::new().route("/moved", get(Redirect::temporary("/client"))).fallback(document)
    })
    .await;
    let guarded = Flow::start(Setup::default()).await;
    let secure = host.replace("http:", "https:");
    for (host, words) in [
        (&host, "not an https URL"),
        (&secure, "no public address"),
        (&secure.replace("127.0.0.1", "localhost"), "no public address"),
    ] {
        guarded
            .browser
            .get(&guarded.url(&[("client_id", &format!("{host}/client"))]))
            .await
            .says(400, words);
    }
    assert_eq!(requests.load(Ordering::Relaxed), 0);
    drop(guarded);

    let flow = Flow {
        client: format!("{host}/client"),
        ..Flow::start(Setup { trusts_loopback: true, ..Setup::default() }).await
    };
    flow.browser.get(&flow.url(&[])).await.says(200, "Its name comes from");
    assert!(flow.works(&flow.tokens().await).await);
    assert_eq!(requests.load(Ordering::Relaxed), 1);
    for (path, words) in [("impostor", "not its own URL"), ("moved", "307"), ("huge", "KiB")] {
        flow.browser
            .get(&flow.url(&[("client_id", &format!("{host}/{path}"))]))
            .await
            .says(400, words);
    }
}

#[tokio::test]
async fn an_invitation_outlives_its_makers_sign_out_on_the_command_line() {
    let flow = Flow { client: "teamlore-cli".into(), ..Flow::start(Setup::default()).await };
    let redirect = ("redirect_uri", "http://127.0.0.1:8123/callback");
    let code = flow.code(&[redirect], &[("review", "on"), ("admin", "on")]).await;
    let tokens = flow
        .token(&[
            ("grant_type", "authorization_code"),
            ("code", &code),
            ("code_verifier", VERIFIER),
            redirect,
        ])
        .await;
    let (_, link) = flow.with(&tokens).invite("member").await;
    flow.browser.post("/oauth/revoke", &[("token", text(&tokens["refresh_token"]))]).await;
    assert!(!flow.works(&tokens).await);
    Browser::new(&flow.server.url).get(&link).await.says(200, "This link makes you");
}

//! Invitations, passwords and single sign-on. OpenID Connect meets a real provider in `tests/clients`.

use std::collections::HashMap;

use axum::{
    Form, Json, Router,
    http::HeaderMap,
    routing::{get, post},
};
use serde_json::json;
use teamlore_api::{Protocol, Provider, operator::orgs};

use crate::harness::*;

pub async fn sign_in(url: &str, email: &str, password: &str) -> (Browser, Reply) {
    let browser = Browser::new(url);
    let reply = browser
        .post("/sign-in", &[("email", email), ("password", password), ("next", "//example.com")])
        .await;
    (browser, reply)
}

#[tokio::test]
async fn an_invitation_works_once_and_lapses_with_its_issuer() {
    let (server, owner) = Server::start().await;
    let (id, link) = owner.invite("reviewer").await;
    let ann = Browser::new(&server.url);
    let stranger = Browser::new(&server.url);
    ann.post(&link, &[("name", "Ann"), ("email", &ann.email), ("password", "short")])
        .await
        .says(400, "12 characters");
    ann.post(&link, &[("name", "Ann"), ("email", &ann.email), ("password", PASSWORD)])
        .await
        .location();
    ann.get("/account").await.says(200, "reviewer");
    stranger.get(&link).await.says(404, "has been used");
    for (operation, input) in [
        ("invite_member", json!({ "id": id })),
        ("create_key", json!({ "name": "x", "member": id })),
    ] {
        assert!(text(&owner.call(operation, input).await.body["detail"]).contains("sign in"));
    }

    let admin = owner.person("admin").await;
    let (other, link) = admin.invite("member").await;
    stranger
        .post(&link, &[("name", "X"), ("email", &ann.email), ("password", PASSWORD)])
        .await
        .says(409, "already has an account");
    let issued = admin.ok("create_key", json!({ "name": "for another", "member": other })).await;
    let removed = owner.ok("remove_member", json!({ "id": admin.member_id().await })).await;
    assert_eq!(ids(&removed["issued_keys"]), [text(&issued["id"])]);
    stranger.get(&link).await.says(404, "expired");

    let weak = owner.key(json!({ "holder": "person" })).await;
    weak.call("invite_member", json!({ "id": owner.member_id().await }))
        .await
        .is("insufficient_scope", "review");
}

#[tokio::test]
async fn one_person_joins_a_second_org_while_signed_in() {
    let (server, owner) = Server::start().await;
    let (ann, _) = Browser::invited(&owner, "member").await;
    ann.post(&owner.invite("admin").await.1, &[]).await.says(409, "already a member");
    let second = server.new_org().await;
    ann.post(&second.invite("viewer").await.1, &[]).await.location();
    for org in [owner.org().await, second.org().await] {
        ann.get("/account").await.says(200, &org);
    }
    ann.post("/account/keys", &[("org", &owner.org().await), ("name", "mine")])
        .await
        .says(200, "tlk_");
    ann.post("/account/keys", &[("org", &second.org().await), ("name", "mine")])
        .await
        .says(403, "viewer");
}

#[tokio::test]
async fn guessing_is_throttled_and_a_reset_ends_other_sessions() {
    let (server, owner) = Server::start().await;
    let (ann, _) = Browser::invited(&owner, "member").await;
    assert_eq!(sign_in(&server.url, &ann.email.to_uppercase(), PASSWORD).await.1.location(), "/");
    sign_in(&server.url, "nobody@example.com", PASSWORD).await.1.says(403, "is wrong");
    for _ in 0..10 {
        sign_in(&server.url, &ann.email, "a wrong guess").await.1.says(403, "is wrong");
    }
    sign_in(&server.url, &ann.email, PASSWORD).await.1.says(429, "Too many");

    let link = orgs::reset_link(&server.store, &ann.email, &server.url).await.unwrap();
    let elsewhere = Browser::new(&server.url);
    elsewhere.post(&link, &[("password", "another long password")]).await.location();
    elsewhere.get(&link).await.says(404, "has been used");
    assert!(!ann.is_signed_in().await && elsewhere.is_signed_in().await);
    elsewhere
        .post("/account/password", &[("current", "another long password"), ("password", PASSWORD)])
        .await
        .location();
    let (again, _) = sign_in(&server.url, &ann.email, PASSWORD).await;
    assert!(again.is_signed_in().await);
    again.post("/sign-out", &[]).await;
    assert!(!again.is_signed_in().await);
}

/// GitHub, where a code is its own token, and reads `ID EMAIL VERIFIED`.
pub async fn github() -> Provider {
    let word = |headers: &HeaderMap, at: usize| {
        headers["authorization"].to_str().unwrap().split(' ').nth(at + 1).unwrap().to_owned()
    };
    let token = |Form(form): Form<HashMap<String, String>>| async move {
        Json(json!({ "access_token": form["code"] }))
    };
    let user = move |headers| async move {
        Json(json!({ "id": word(&headers, 0).parse::<u64>().unwrap(), "login": "octo" }))
    };
    let emails = move |headers| async move {
        Json(json!([
            { "email": word(&headers, 1), "primary": false, "verified": word(&headers, 2) == "yes" },
            { "email": "octo@home.example", "primary": true, "verified": true },
        ]))
    };
    let routes = Router::new()
        .route("/login/oauth/access_token", post(token))
        .route("/api/v3/user", get(user))
        .route("/api/v3/user/emails", get(emails));
    Provider {
        trusts_addresses: false,
        protocol: Protocol::GitHub,
        name: "GitHub".into(),
        url: stand_in(|_| routes).await,
        client_id: "id".into(),
        client_secret: "secret".into(),
    }
}

pub async fn through_github(browser: &Browser, next: &str, code: &str) -> Reply {
    let away = browser.post("/sso", &[("provider", "github"), ("next", next)]).await;
    browser
        .get(&format!("/sso/callback?code={code}&state={}", parameter(away.location(), "state")))
        .await
}

#[tokio::test]
async fn only_a_verified_address_in_an_allowed_domain_joins_uninvited() {
    let (server, owner) =
        Server::with(Setup { providers: vec![github().await], ..Setup::default() }).await;
    let org = owner.org().await;
    let domain = unique("team") + ".example.com";
    owner.ok("update_policy", json!({ "allowed_domains": [format!("@{domain}")] })).await;
    for code in [format!("1 bo@{domain} no"), format!("1 bo@not{domain} yes")] {
        through_github(&Browser::new(&server.url), "/", &code)
            .await
            .says(403, "need an invitation");
    }

    // An invitation to another org does not verify the address that its holder types.
    let squatter = Browser::new(&server.url);
    let address = format!("bo@{domain}");
    let link = server.new_org().await.invite("member").await.1;
    squatter
        .post(&link, &[("name", "Squatter"), ("email", &address), ("password", PASSWORD)])
        .await
        .location();
    squatter.post("/account/join", &[("org", &org)]).await.says(403, "invitation");

    let bo = Browser::new(&server.url);
    through_github(&bo, "/", &format!("1 {address} yes")).await.location();
    assert!(!text(&bo.get("/account").await.body).contains("Squatter"));
    bo.post("/account/join", &[("org", &org)]).await.location();
    let joined = owner.ok("list_members", json!({})).await["items"][1].take();
    assert_eq!([&joined["email"], &joined["role"]], [&address, "member"]);
    owner.ok("remove_member", json!({ "id": joined["id"] })).await;
    bo.post("/account/join", &[("org", &org)]).await.says(403, "invitation");
}

#[tokio::test]
async fn single_sign_on_takes_an_invitation_or_joins_an_account_in_the_browser_that_began_it() {
    let (server, owner) =
        Server::with(Setup { providers: vec![github().await], ..Setup::default() }).await;
    let cy = Browser::new(&server.url);
    let link = owner.invite("member").await.1;
    let back =
        through_github(&cy, link.trim_start_matches(&server.url), "2 cy@example.org no").await;
    cy.post(back.location(), &[]).await.location();
    cy.get("/account").await.says(200, &owner.org().await);

    let (ann, _) = Browser::invited(&owner, "member").await;
    through_github(&ann, "/account#linked", "2 cy@example.org no").await.says(409, "someone else");
    through_github(&ann, "/account#linked", "3 ann@example.org yes").await.location();
    let later = Browser::new(&server.url);
    through_github(&later, "/", "3 ann@example.org yes").await.location();
    later.get("/account").await.says(200, &ann.email);

    let away = cy.post("/sso", &[("provider", "github")]).await;
    let planted =
        format!("/sso/callback?code=2 a no&state={}", parameter(away.location(), "state"));
    Browser::new(&server.url).get(&planted).await.says(400, "another browser");
}

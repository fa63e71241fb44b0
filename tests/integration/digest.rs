//! The daily digest, sent to a stand-in for Slack.

use std::sync::{Arc, Mutex};

use axum::{Json, Router, routing::post};
use serde_json::{Value, json};

use crate::harness::{Server, Setup, new_database, stand_in, text};

#[tokio::test]
async fn the_digest_comes_once_a_day_and_holds_nothing_hidden() {
    let (server, owner) = Server::with(Setup {
        database: Some(new_database().await),
        trusts_loopback: true,
        ..Setup::default()
    })
    .await;
    let received = Arc::new(Mutex::new(Vec::new()));
    let inbox = Arc::clone(&received);
    let slack = stand_in(|_| {
        Router::new().route(
            "/hook",
            post(async move |Json(it): Json<Value>| {
                inbox.lock().unwrap().push(text(&it["text"]).to_owned())
            }),
        )
    })
    .await;
    let set = owner.ok("set_digest", json!({ "url": format!("{slack}/hook") })).await;
    assert!(!set.to_string().contains("hook"), "{set}");
    let next_day = async || {
        server.pass_days(1);
        server.run_jobs().await;
        server.run_jobs().await;
        std::mem::take(&mut *received.lock().unwrap())
    };
    owner.ok("create_project", json!({ "slug": "vault", "restricted": true })).await;
    owner.remember(json!({ "content": "A restricted zebra.", "project": "vault" })).await;
    owner.remember(json!({ "content": "A private zebra.", "visibility": "private" })).await;
    assert!(next_day().await.is_empty());

    let draft = owner.remember("Tell <!channel> about the release.").await;
    let [message] = &next_day().await[..] else { panic!("not one message") };
    assert!(
        message.contains(": 1>")
            && message.contains(&format!("/memories/{draft}|"))
            && message.contains("&lt;!channel&gt;")
            && !message.contains("zebra"),
        "{message}"
    );
    owner.ok("update_policy", json!({ "drafts_visible": false })).await;
    assert!(!next_day().await[0].contains("release"));

    owner.ok("set_digest", json!({ "url": format!("{slack}/gone") })).await;
    next_day().await;
    assert!(text(&owner.ok("get_digest", json!({})).await["failure"]).contains("404"));
    assert!(owner.ok("set_digest", json!({})).await["host"].is_null());
}

#[tokio::test]
async fn a_webhook_on_a_private_address_is_refused() {
    let (_server, owner) = Server::start().await;
    let own = stand_in(|_| Router::new()).await.replace("http:", "https:");
    owner.call("set_digest", json!({ "url": own })).await.is("invalid_input", "no public address");
}

//! `teamlore check` in real git checkouts.

use serde_json::{Value, json};

use crate::harness::{Caller, Server, Terminal, column, text};

const RETRY: &str =
    "pub fn retry() {\n    let attempts = 3;\n    let pause_seconds = 30; // between attempts\n}\n";
const CLAIM: &str = "Payments are retried with a pause of 30 seconds.";

/// A checkout with a confirmed memory whose anchor has been reported as holding.
async fn anchored(owner: &Caller) -> (Terminal, String) {
    let shop = Terminal::of(owner).in_checkout();
    shop.write("src/retry.rs", RETRY);
    shop.commit();
    let id = text(&shop.json(&["remember", CLAIM, "--anchor", "src/retry.rs:2-3"]).await["id"])
        .to_owned();
    owner.decide(&id, "confirmed").await;
    assert_eq!(standings(&shop, &["--report"]).await, json!(["holds"]));
    (shop, id)
}

async fn standings(shop: &Terminal, arguments: &[&str]) -> Value {
    column(&shop.json(&[&["check"], arguments].concat()).await["findings"], "standing")
}

async fn report(shop: &Terminal) -> Value {
    shop.json(&["check", "--report"]).await["reported"].take()
}

/// Whether it is briefed as a checked fact. Otherwise it must be briefed with its label.
async fn is_briefed(owner: &Caller, id: &str) -> bool {
    let briefing =
        owner.ok("context", json!({ "project": "shop", "paths": ["src/retry.rs"] })).await;
    assert!(text(&briefing["text"]).contains(id), "{briefing}");
    !text(&briefing["text"]).contains("may no longer be true")
}

#[tokio::test]
async fn an_anchor_follows_its_code() {
    let (_server, owner) = Server::start().await;
    let (shop, id) = anchored(&owner).await;
    shop.write(
        "src/retry.rs",
        format!("\u{feff}// Retries.\r\n{}", RETRY.replace("    ", "\t\t").replace('\n', "\r\n")),
    );
    assert_eq!(standings(&shop, &[]).await, json!(["holds"]));
    shop.commit();

    shop.git(&["mv", "src/retry.rs", "src/backoff.rs"]);
    shop.commit();
    assert_eq!(report(&shop).await["reanchored"], json!([id]));
    shop.write("src/backoff.rs", "mod policy;\n");
    shop.write("src/policy.rs", format!("use std::time;\n{RETRY}"));
    shop.commit();
    report(&shop).await;
    let memory = owner.get(&id).await;
    assert_eq!(
        json!([memory["anchors"][0]["path"], memory["status"], memory["stale"]]),
        json!(["src/policy.rs", "confirmed", null])
    );

    assert_eq!(owner.recall(json!({ "query": "retried", "paths": ["src"] })).await, [id]);
    assert!(owner.recall(json!({ "query": "retried", "paths": ["docs"] })).await.is_empty());

    // In two places, it has not moved to either.
    shop.write("src/policy.rs", "mod a;\n");
    shop.write("src/a.rs", RETRY);
    shop.write("src/b.rs", RETRY);
    assert_eq!(standings(&shop, &[]).await, json!(["broken"]));
}

#[tokio::test]
async fn changed_code_makes_a_memory_stale_until_it_comes_back() {
    let (_server, owner) = Server::start().await;
    let (shop, id) = anchored(&owner).await;
    assert!(is_briefed(&owner, &id).await);
    let before =
        owner.ok("recall", json!({ "query": CLAIM })).await["results"][0]["score"].as_f64();
    let sound = shop.commit();
    shop.write("src/retry.rs", RETRY.replace("30", "300"));
    let broke = shop.commit();
    assert_eq!(report(&shop).await["became_stale"], json!([id]));

    let hit = owner.ok("recall", json!({ "query": CLAIM })).await["results"][0].take();
    assert_eq!(hit["stale"]["commit"], broke);
    assert!(hit["score"].as_f64() < before && !is_briefed(&owner, &id).await);
    let item = owner.ok("review_queue", json!({})).await["items"][0].take();
    assert!(
        item["type"] == "stale" && text(&item["broken_anchors"][0]["now"]).contains("300"),
        "{item}"
    );

    shop.git(&["checkout", "--quiet", &sound]);
    assert_eq!(report(&shop).await["outdated"], true);
    assert_eq!(owner.get(&id).await["stale"]["commit"], broke);

    shop.git(&["checkout", "--quiet", "main"]);
    shop.write("src/retry.rs", RETRY);
    shop.commit();
    assert_eq!(report(&shop).await["recovered"], json!([id]));
    assert!(
        is_briefed(&owner, &id).await && owner.listed("review_queue", json!({})).await.is_empty()
    );
}

#[tokio::test]
async fn one_step_mends_or_retires_a_stale_memory() {
    let (_server, owner) = Server::start().await;
    let (shop, id) = anchored(&owner).await;
    shop.write("src/retry.rs", RETRY.replace("30", "60"));
    shop.commit();
    report(&shop).await;
    assert!(shop.ok(&["review", "--list"]).await.contains("teamlore review mend ID"));
    shop.fails(&["review", "confirm", &id], "`teamlore review mend` settles").await;
    let mended = shop.ok(&["review", "mend", &id, "--content", &CLAIM.replace("30", "60")]).await;
    assert!(mended.contains("pause_seconds = 60"), "{mended}");
    let memory = owner.get(&id).await;
    assert!(
        memory["stale"].is_null()
            && memory["status"] == "confirmed"
            && text(&memory["anchors"][0]["quote"]).contains("60"),
        "{memory}"
    );

    shop.git(&["rm", "--quiet", "src/retry.rs"]);
    shop.commit();
    assert_eq!(report(&shop).await["became_stale"], json!([id]));
    shop.ok(&["review", "mend", &id, "--retire"]).await;
    assert_eq!(owner.get(&id).await["retired"], "deprecated");
}

#[tokio::test]
async fn unmerged_code_is_pending_and_a_mentioned_path_becomes_an_anchor() {
    let (_server, owner) = Server::start().await;
    let (shop, _) = anchored(&owner).await;
    let early = owner.remember(json!({ "content": "Refunds are queued.", "project": "shop", "anchors": [{ "path": "src/refund.rs" }] })).await;
    let mention = owner.confirmed(json!({ "content": "Never log cards in `src/retry.rs` or src/gone.rs.", "project": "shop" })).await;
    assert_eq!(standings(&shop, &["--report", "--strict"]).await, json!(["holds", "pending"]));
    assert!(owner.get(&early).await["stale"].is_null());
    assert_eq!(column(&owner.get(&mention).await["anchors"], "path"), json!(["src/retry.rs"]));

    let agent = Terminal::of(&owner.key(json!({})).await).in_checkout();
    agent.commit();
    agent.fails(&["check", "--report"], "`report` scope").await;
    shop.git(&["checkout", "--quiet", "-b", "feature"]);
    shop.fails(&["check", "--report"], "default branch").await;
    shop.git(&["checkout", "--quiet", "--detach"]);
    shop.with("GITHUB_HEAD_REF", "feature").fails(&["check", "--report"], "default branch").await;
}

#[tokio::test]
async fn a_pull_request_is_told_what_it_breaks_and_changes_nothing() {
    let (_server, owner) = Server::start().await;
    let (shop, id) = anchored(&owner).await;
    let on_file = |content: &str| json!({ "content": content, "project": "shop", "anchors": [{ "path": "src/retry.rs" }] });
    owner.confirmed(on_file("Ask @ops <b>first</b>.\n::error::Forged")).await;
    owner.remember(on_file("An unreviewed rumour.")).await;
    shop.git(&["checkout", "--quiet", "-b", "feature"]);
    shop.write("src/retry.rs", RETRY.replace("30", "5"));
    shop.commit();

    let markdown = shop.ok(&["check", "--base", "main", "--format", "markdown"]).await;
    assert!(
        markdown.contains(CLAIM)
            && markdown.contains(r"\<b\>")
            && !markdown.contains("rumour")
            && !markdown.contains("@ops"),
        "{markdown}"
    );
    let annotations = shop.ok(&["check", "--base", "main", "--format", "github"]).await;
    assert!(
        annotations.starts_with("::warning file=src/retry.rs,line=2,")
            && !annotations.contains("\n::error"),
        "{annotations}"
    );
    assert!(owner.get(&id).await["stale"].is_null());

    let strict = ["check", "--base", "main", "--strict"];
    shop.fails(&strict, "1 anchor is broken").await;
    owner.propose("revise", &id, json!({ "importance": 9 })).await;
    shop.fails(&strict, "1 anchor is broken").await;
    owner
        .propose(
            "revise",
            &id,
            json!({ "anchors": [{ "path": "src/retry.rs", "quote": "pause_seconds = 5" }] }),
        )
        .await;
    assert!(shop.ok(&strict).await.contains("mends it"));
}

#[tokio::test]
async fn a_shallow_clone_is_enough() {
    let (_server, owner) = Server::start().await;
    let (origin, id) = anchored(&owner).await;
    origin.git(&["checkout", "--quiet", "-b", "feature"]);
    origin.git(&["mv", "src/retry.rs", "src/backoff.rs"]);
    origin.commit();
    let clone = Terminal::of(&owner);
    clone.git(&[
        "clone",
        "--quiet",
        "--depth",
        "1",
        &format!("file://{}", origin.path().display()),
        ".",
    ]);
    assert_eq!(standings(&clone, &["-p", "shop"]).await, json!(["moved"]));
    clone.fails(&["check", "-p", "shop", "--base", "main"], "fetch it first").await;
    clone.git(&["fetch", "--quiet", "--depth", "1", "origin", "main"]);
    assert!(
        clone.ok(&["check", "-p", "shop", "--base", "FETCH_HEAD", "--strict"]).await.contains(&id)
    );
}

#[tokio::test]
async fn nothing_outside_the_checkout_is_read() {
    let (_server, owner) = Server::start().await;
    let shop = Terminal::of(&owner).in_checkout();
    let elsewhere = Terminal::new();
    elsewhere.write("diary.txt", "the launch is in June");
    std::os::unix::fs::symlink(elsewhere.path().join("diary.txt"), shop.path().join("link.txt"))
        .unwrap();
    shop.write(".gitignore", ".env");
    shop.write(".env", "the launch is in June");
    shop.commit();
    for path in ["link.txt", ".env"] {
        shop.fails(
            &["remember", "A guess.", "--anchor", &format!("{path}:1")],
            "outside the checkout, or ignored",
        )
        .await;
        shop.json(&["call", "remember", &json!({ "content": path, "project": "example.com/acme/shop", "anchors": [{ "path": path, "quote": "in June" }] }).to_string()]).await;
    }
    assert_eq!(standings(&shop, &[]).await, json!(["pending"]));
    owner
        .call("remember", json!({ "content": "A guess.", "anchors": [{ "path": "../diary.txt" }] }))
        .await
        .is("invalid_input", "anchors");
}

#[tokio::test]
async fn an_outage_fails_the_build_only_if_asked() {
    let (_server, owner) = Server::start().await;
    let down = crate::harness::stand_in(|_| {
        axum::Router::new().fallback(async || axum::http::StatusCode::BAD_GATEWAY)
    })
    .await;
    let shop = Terminal::of(&Caller::new(&down, &owner.key)).in_checkout();
    shop.write("build.log", "error: it broke");
    for command in [&["check", "--strict"][..], &["failures", "report", "build.log"]] {
        assert!(shop.json(command).await["skipped"].is_string());
        shop.fails(&[command, &["--require-server"]].concat(), "502").await;
    }
    Terminal::of(&owner.with_key("tlk_wrong")).in_checkout().fails(&["check"], "unknown").await;
}

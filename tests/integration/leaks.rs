//! Text that must not end up where others read it, or stay after a purge.

use serde_json::json;

use crate::harness::*;

const SAID: &str = "User: Remember that the `checkout` service depends on the `ledger` service.";

#[tokio::test]
async fn extraction_in_a_restricted_project_relates_no_org_wide_entities() {
    let (_server, owner) = Server::start().await;
    for name in ["checkout", "ledger"] {
        owner.ok("create_entity", json!({ "name": name, "type": "service" })).await;
    }
    owner.ok("create_project", json!({ "slug": "vault", "restricted": true })).await;
    let outsider = owner.person("member").await;
    let relationships = async || {
        outsider.ok("get_entity", json!({ "entity": "checkout" })).await["relationships"].take()
    };
    let extracted = owner.ok("extract", json!({ "transcript": SAID, "project": "vault" })).await;
    assert!(extracted["results"][0]["id"].is_string(), "{extracted}");
    assert_eq!(relationships().await, json!([]));
    owner.ok("extract", json!({ "transcript": SAID, "project": "example.com/a/open" })).await;
    assert_eq!(column(&relationships().await, "to_name"), json!(["ledger"]));
}

#[tokio::test]
async fn a_fork_finds_its_upstreams_project_and_makes_no_open_one() {
    let (_server, owner) = Server::start().await;
    let vault =
        json!({ "slug": "vault", "restricted": true, "remotes": ["example.com/acme/vault"] });
    owner.ok("create_project", vault).await;
    let outsider = owner.person("member").await;
    for names_upstream_in_git in [true, false] {
        for caller in [&owner, &outsider] {
            let fork = Terminal::of(caller).in_checkout();
            if names_upstream_in_git {
                fork.git(&["remote", "add", "upstream", "https://example.com/acme/vault.git"]);
            } else {
                fork.ok(&["init", "--ide", "codex", "--project", "vault"]).await;
            }
            if caller.key == owner.key {
                assert_eq!(
                    fork.json(&["remember", "The vault opens at nine."]).await["project"],
                    "vault"
                );
                assert!(fork.ok(&["recall", "vault"]).await.contains("opens at nine"));
            } else {
                fork.fails(&["remember", "The vault opens at nine."], "No project").await;
            }
        }
    }
    assert_eq!(owner.listed("list_projects", json!({})).await.len(), 1);
}

#[tokio::test]
async fn extraction_uploads_only_what_was_said() {
    let uploaded = std::sync::Arc::new(std::sync::Mutex::new(String::new()));
    let seen = uploaded.clone();
    let record =
        axum::routing::post(async move |body: String| seen.lock().unwrap().push_str(&body));
    let url = stand_in(|_| axum::Router::new().fallback(record)).await;
    let terminal = Terminal::of(&Caller::new(&url, "key"));
    let turn = |kind: &str, content: &str| {
        json!({ "type": kind, "message": { "role": "user", "content": content } }).to_string()
    };
    let injected = "<system-reminder>zebra</system-reminder><ide_selection>zebra</ide_selection>We always use tabs.";
    terminal.write(
        "session.jsonl",
        [turn("api-request-blob", "zebra"), turn("user", injected)].join("\n"),
    );
    terminal.run(&["extract", "session.jsonl"], b"").await;
    let uploaded = uploaded.lock().unwrap();
    assert!(uploaded.contains("always use tabs") && !uploaded.contains("zebra"), "{uploaded}");
}

#[tokio::test]
async fn a_purge_names_every_copy_and_can_take_them_all() {
    let (_server, owner) = Server::start().await;
    owner.ok("create_project", json!({ "slug": "blog" })).await;
    let leak = owner.remember("The zebra is the password.").await;
    let other = owner.remember("Another part.").await;
    let same_words =
        owner.remember(json!({ "content": "The zebra is the password.", "project": "blog" })).await;
    let merged = text(&owner.ok("merge", json!({ "ids": [&leak, &other] })).await["id"]).to_owned();
    let third = owner.remember("A third part.").await;
    let merged_again =
        text(&owner.ok("merge", json!({ "ids": [&merged, &third] })).await["id"]).to_owned();

    let preview = owner.change("purge", &merged, json!({ "dry_run": true })).await.body;
    assert_eq!(ids(&preview["copies"]), [&leak, &other, &merged_again]);
    Terminal::of(&owner).fails(&["purge", &leak], &merged_again).await;

    let first = owner.change("purge", &leak, json!({})).await.body;
    assert_eq!(first["derived"], json!([merged, merged_again]));
    assert_eq!(ids(&first["copies"]), [&same_words, &merged, &merged_again]);
    owner.change("purge", &same_words, json!({})).await;
    Terminal::of(&owner).ok(&["purge", &leak, "--with-copies", "--yes"]).await;
    let terminal = Terminal::of(&owner);
    terminal.ok(&["export", "all.jsonl"]).await;
    let stored = terminal.read("all.jsonl");
    assert!(
        !stored.contains("zebra")
            && stored.contains("Another part.")
            && stored.contains("A third part.")
    );
}

#[tokio::test]
async fn a_purge_erases_the_entities_that_extraction_took_from_that_memory_alone() {
    let (_server, owner) = Server::start().await;
    let extracted = owner.ok("extract", json!({ "transcript": SAID })).await;
    owner.remember("The ledger closes at midnight.").await;
    owner.change("purge", text(&extracted["results"][0]["id"]), json!({})).await;
    assert_eq!(
        column(&owner.ok("list_entities", json!({})).await["items"], "name"),
        json!(["ledger"])
    );
}

#[tokio::test]
async fn only_its_owner_in_person_purges_a_private_memory() {
    let (_server, owner) = Server::start().await;
    let member = owner.person("member").await;
    let private = member.remember(json!({ "content": "A zebra.", "visibility": "private" })).await;
    let shared = member.remember("A zebra.").await;
    owner.call("purge", json!({ "id": private, "version": 1 })).await.is("not_found", "");
    member.key(json!({})).await.change("purge", &private, json!({})).await.is("forbidden", "agent");
    member.change("purge", &shared, json!({})).await.is("insufficient_scope", "admin");
    let purged = member.change("purge", &private, json!({ "with_copies": true })).await.body;
    assert_eq!((&purged["erased"], ids(&purged["copies"])), (&json!([private]), vec![&*shared]));
}

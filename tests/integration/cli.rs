use std::process::Command;

use serde_json::{Value, json};

use crate::harness::*;

#[tokio::test]
async fn the_loop_runs_from_the_command_line() {
    let (_server, owner) = Server::start().await;
    let terminal = Terminal::of(&owner);
    let stored =
        terminal.json(&["remember", PRICE_CACHE, "--kind", "gotcha", "--tag", "a,b"]).await;
    let id = text(&stored["id"]);
    assert!(terminal.ok(&["review"]).await.contains(PRICE_CACHE));
    assert!(
        terminal
            .ok(&["recall", "price", "cache", "--status", "confirmed"])
            .await
            .starts_with("No strong match")
    );
    assert!(terminal.ok(&["review", "confirm", id]).await.contains("draft → confirmed"));
    assert_eq!(
        terminal.json(&["recall", "price cache", "--status", "confirmed"]).await["results"][0]["id"],
        id
    );
    assert!(terminal.ok(&["show", id]).await.contains("Tags: a, b"));
    assert!(terminal.ok(&["log", id]).await.contains("memory.confirmed"));
    assert!(terminal.ok(&["summary"]).await.contains("confirmed 1"));

    terminal.ok(&["review", "send-back", id, "--note", "Check it."]).await;
    terminal.ok(&["edit", id, "--importance", "8"]).await;
    terminal.fails(&["review", "confirm", id], "--version 4").await;
    assert!(
        terminal.ok(&["forget", "price cache"]).await.contains(&format!("teamlore forget {id}"))
    );
    terminal.ok(&["forget", id]).await;
    assert!(!terminal.ok(&["list"]).await.contains(id));
    terminal.ok(&["restore", id]).await;
    assert!(terminal.ok(&["list", "--tag", "a"]).await.contains(id));
}

#[tokio::test]
async fn the_org_is_managed_from_the_command_line() {
    let (_server, owner) = Server::start().await;
    let terminal = Terminal::of(&owner);
    let member = terminal.json(&["members", "add", "Ann", "--role", "reviewer"]).await;
    let member = text(&member["id"]);
    terminal
        .ok(&["projects", "create", "shop", "--restricted", "--remote", "example.com/a/b"])
        .await;
    terminal.ok(&["projects", "update", "example.com/a/b", "--add-member", member]).await;
    let key = terminal
        .ok(&["keys", "create", "laptop", "--member", member, "--scopes", "read,review"])
        .await;
    let ann = Terminal::of(&owner.with_key(key.trim()));
    assert!(
        ann.ok(&["projects"]).await.contains("shop") && ann.ok(&["whoami"]).await.contains("Ann")
    );
    terminal.ok(&["keys", "revoke", text(&ann.json(&["keys"]).await["items"][0]["id"])]).await;
    ann.fails(&["members"], "revoked").await;
    terminal.ok(&["members", "update", member, "--role", "viewer"]).await;
    assert!(terminal.ok(&["members", "remove", member]).await.contains("Removed Ann"));
}

#[tokio::test]
async fn call_reaches_any_operation_and_failures_exit_non_zero() {
    let (_server, owner) = Server::start().await;
    let terminal = Terminal::of(&owner);
    let listed = terminal.ok(&["call", "--list"]).await;
    assert!(teamlore_api::operations().iter().all(|entry| listed.contains(entry.spec.name)));
    assert_eq!(
        terminal.json(&["call", "revise", "--describe"]).await["route"],
        "PATCH /v1/memories/{id}"
    );
    let stored = terminal.json(&["call", "remember", r#"{"content":"a=b"}"#, "tags=x"]).await;
    let memory =
        terminal.json(&["call", "get_memory", &format!("id={}", text(&stored["id"]))]).await;
    assert_eq!((text(&memory["content"]), &memory["tags"]), ("a=b", &json!(["x"])));

    terminal.fails(&["call", "remembr"], "nearest are: remember").await;
    let refused = terminal.run(&["remember", " ", "--json"], b"").await;
    assert!(!refused.status.success());
    assert_eq!(serde_json::from_slice::<Value>(&refused.stdout).unwrap()["code"], "invalid_input");
    assert!(terminal.ok(&["completions", "bash"]).await.contains("remember"));
}

#[tokio::test]
async fn in_a_checkout_the_project_comes_from_the_remote() {
    let (_server, owner) = Server::start().await;
    let terminal = Terminal::of(&owner);
    for arguments in
        [&["init", "-q"][..], &["remote", "add", "origin", "git@example.com:acme/shop.git"]]
    {
        assert!(
            Command::new("git")
                .args(arguments)
                .current_dir(terminal.path())
                .status()
                .unwrap()
                .success()
        );
    }
    assert_eq!(terminal.json(&["remember", "Here."]).await["project"], "shop");
    assert_eq!(
        terminal.json(&["remember", "Everywhere.", "--project", "*"]).await["project"],
        Value::Null
    );
}

#[tokio::test]
async fn piped_text_is_read_as_saved_and_stored_text_cannot_drive_the_terminal() {
    let (_server, owner) = Server::start().await;
    let terminal = Terminal::of(&owner);
    terminal.typing(&["remember", "-"], "\u{feff}One\r\nTwo\r\n").await;
    assert_eq!(terminal.json(&["list"]).await["items"][0]["content"], "One\nTwo");
    let latin1 = terminal.run(&["remember", "-"], b"caf\xe9").await;
    assert!(String::from_utf8_lossy(&latin1.stderr).contains("not UTF-8"));

    let content = "Safe\u{1b}[2J\r\u{9b}text";
    let id = owner.remember(content).await;
    assert!(terminal.ok(&["show", &id]).await.contains(r"Safe\u001b[2J\u000d\u009btext"));
    assert_eq!(terminal.json(&["show", &id]).await["content"], content);
}

#[tokio::test]
async fn the_owners_key_goes_to_no_other_server() {
    let (_server, owner) = Server::start().await;
    let terminal = Terminal::new().with("TEAMLORE_URL", &owner.url);
    std::fs::write(terminal.path().join("owner.key"), &owner.key).unwrap();
    std::fs::write(terminal.path().join("server.url"), "http://teamlore.invalid").unwrap();
    terminal.fails(&["whoami"], "TEAMLORE_TOKEN").await;
    std::fs::write(terminal.path().join("server.url"), &owner.url).unwrap();
    assert!(terminal.ok(&["whoami"]).await.contains("owner"));
}

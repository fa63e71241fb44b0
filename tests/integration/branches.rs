//! Memories follow their branch, and are tested against the checkout that uses them.

use serde_json::json;

use crate::harness::{
    Server, Terminal, column,
    repository::{RETRY, Repository},
    text,
};

const BREAKER: &str = "The circuit breaker opens after five failed payments.";
const PAUSE: &str = "Payments are retried with a pause of 30 seconds.";

#[tokio::test]
async fn a_memory_about_unmerged_code_stays_with_its_branch_until_the_code_arrives() {
    let (_server, owner) = Server::start().await;
    let repository = Repository::new(&owner, false).await;
    let (breaker, other) = (repository.branch("feat/brëaker"), repository.branch("other"));
    breaker.write("src/breaker.rs", "const OPENS_AFTER: u32 = 5;\n");
    let commit = breaker.commit();
    let new = breaker.remember(&[BREAKER, "--anchor", "src/breaker.rs:1"]).await;
    let about_old_code = breaker.remember(&[PAUSE, "--anchor", "src/retry.rs:3"]).await;
    let general = breaker.remember(&["Failed payments are logged without the card number."]).await;
    for id in [&new, &about_old_code, &general] {
        owner.decide(id, "confirmed").await;
    }
    let memory = owner.get(&new).await;
    assert_eq!(
        json!([memory["branch"], memory["commit"], memory["branch_only"]]),
        json!(["feat/brëaker", commit, true])
    );

    let task = "retry failed payments, with the circuit breaker";
    assert!(breaker.briefing(task).await.contains(&new));
    let elsewhere = other.briefing(task).await;
    assert!(
        !elsewhere.contains(&new)
            && elsewhere.contains(&about_old_code)
            && elsewhere.contains(&general),
        "{elsewhere}"
    );
    assert_eq!(
        other.json(&["recall", BREAKER]).await["results"][0]["only_on_branch"],
        "feat/brëaker"
    );
    assert!(breaker.json(&["recall", BREAKER]).await["results"][0]["only_on_branch"].is_null());
    for (checkout, holds_here) in [(&breaker, true), (&other, false)] {
        checkout.ok(&["md", "export", "MEMORIES.md"]).await;
        assert_eq!(checkout.read("MEMORIES.md").contains(BREAKER), holds_here);
        std::fs::remove_file(checkout.path().join("MEMORIES.md")).unwrap();
    }
    let over_rest = async |branch: Option<&str>| {
        let briefing =
            owner.ok("context", json!({ "project": "shop", "task": task, "branch": branch })).await;
        text(&briefing["text"]).contains(&new)
    };
    assert!(
        over_rest(Some("feat/brëaker")).await
            && !over_rest(Some("main")).await
            && !over_rest(None).await
    );

    repository.report().await;
    assert!(!over_rest(None).await);
    repository.squash("feat/brëaker");
    assert_eq!(
        repository.main.json(&["check", "--report"]).await["reported"]["arrived"],
        json!([new])
    );
    assert!(over_rest(None).await);
}

#[tokio::test]
async fn a_memory_from_an_abandoned_branch_goes_before_a_reviewer_after_30_days() {
    let (server, owner) = Server::start().await;
    let repository = Repository::new(&owner, false).await;
    let abandoned = repository.branch("abandoned");
    abandoned.write("src/breaker.rs", "const OPENS_AFTER: u32 = 5;\n");
    abandoned.commit();
    let id = abandoned.remember(&[BREAKER, "--anchor", "src/breaker.rs"]).await;
    owner.decide(&id, "confirmed").await;
    let queue_after = async |days| {
        server.pass_days(days);
        server.run_jobs().await;
        owner.ok("review_queue", json!({})).await["items"].take()
    };
    assert_eq!(queue_after(29).await, json!([]));
    let item = queue_after(2).await[0].take();
    assert!(
        item["memory"]["id"] == id && text(&item["proposal"]["evidence"]).contains("abandoned"),
        "{item}"
    );

    repository.squash("abandoned");
    repository.report().await;
    assert_eq!(queue_after(0).await, json!([]));
}

#[tokio::test]
async fn a_checkout_marks_what_it_has_changed_with_no_pipeline() {
    let (_server, owner) = Server::start().await;
    let repository = Repository::new(&owner, false).await;
    let work = repository.branch("work");
    let quoted = work.remember(&[PAUSE, "--anchor", "src/retry.rs:3"]).await;
    let whole_file = work
        .remember(&["Retried payments keep their idempotency key.", "--anchor", "src/retry.rs"])
        .await;
    for id in [&quoted, &whole_file] {
        owner.decide(id, "confirmed").await;
    }
    work.write("src/retry.rs", RETRY.replace("30", "60"));
    let briefing = work.json(&["context", "how payments are retried"]).await;
    assert_eq!(
        json!([briefing["memory_ids"], briefing["changed_here"]]),
        json!([[quoted, whole_file], [quoted]])
    );
    let is_labelled = |said: &str| {
        said.split_once("may no longer be true").is_some_and(|(checked, rest)| {
            checked.contains("idempotency") && rest.contains("30 seconds")
        })
    };
    assert!(is_labelled(text(&briefing["text"])), "{briefing}");
    assert!(
        work.ok(&["recall", PAUSE]).await.contains("src/retry.rs does not have the quoted lines")
    );

    let event = json!({ "hook_event_name": "UserPromptSubmit", "session_id": "s", "prompt": "how payments are retried" });
    let hook = work.typing(&["hook", "--wait"], &event.to_string()).await;
    assert!(is_labelled(&hook), "{hook}");

    std::fs::remove_file(work.path().join("src/retry.rs")).unwrap();
    assert_eq!(
        work.json(&["context", "how payments are retried"]).await["changed_here"],
        json!([quoted, whole_file])
    );
    assert!(owner.get(&quoted).await["stale"].is_null());
    assert!(repository.main.briefing("how payments are retried").await.contains("30 seconds"));
}

#[tokio::test]
async fn the_bridge_checks_anchors_and_names_the_branch() {
    let (_server, owner) = Server::start().await;
    let repository = Repository::new(&owner, false).await;
    let work = repository.branch("work");
    let call = async |name: &str, arguments: serde_json::Value| {
        let message = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": { "name": name, "arguments": arguments } });
        let reply: serde_json::Value =
            serde_json::from_str(&work.typing(&["mcp"], &format!("{message}\n")).await).unwrap();
        serde_json::from_str::<serde_json::Value>(text(&reply["result"]["content"][0]["text"]))
            .unwrap()
    };
    let remember =
        async |anchor| call("remember", json!({ "content": PAUSE, "anchors": [anchor] })).await;
    let wrong_quote =
        remember(json!({ "path": "src/retry.rs", "quote": "let pause_seconds = 31;" })).await;
    assert!(text(&wrong_quote["detail"]).contains("does not have the quoted lines"));
    assert!(
        text(&remember(json!({ "path": "src/retry.rs", "lines": "2-3" })).await["detail"])
            .contains("lines")
    );

    let id = remember(json!("src/retry.rs:3")).await["id"].take();
    assert_eq!(owner.get(text(&id)).await["branch"], "work");
    work.write("src/retry.rs", RETRY.replace("30", "60"));
    assert!(
        call("recall", json!({ "query": PAUSE })).await["results"][0]["changed_here"].is_string()
    );

    let mistyped =
        call("remember", json!({ "content": BREAKER, "anchors": ["src/retyr.rs"] })).await;
    assert_eq!(
        mistyped["warnings"],
        json!(["src/retyr.rs is not in this checkout; perhaps src/retry.rs is meant."])
    );
    let remote = owner
        .tool("remember", json!({ "content": "Over plain MCP.", "anchors": ["src/retry.rs:2-3"] }))
        .await;
    assert!(text(&remote.unwrap()["warnings"][0]).contains("src/retry.rs:2-3"));
}

#[tokio::test]
async fn a_briefing_counts_matching_drafts_and_a_policy_lets_some_in() {
    let (_server, owner) = Server::start().await;
    let repository = Repository::new(&owner, false).await;
    let work = repository.branch("work");
    let quoted = work.remember(&[PAUSE, "--anchor", "src/retry.rs:3"]).await;
    work.remember(&["Retried payments keep their idempotency key."]).await;
    work.remember(&["The office plants are watered on Fridays."]).await;
    let own = owner
        .remember(
            json!({ "content": "Payments that are retried are counted once.", "project": "shop" }),
        )
        .await;
    let brief = async || {
        owner.ok("context", json!({ "project": "shop", "task": "how payments are retried" })).await
    };

    let briefing = brief().await;
    assert_eq!(json!([briefing["drafts_matching"], briefing["memory_ids"]]), json!([3, []]));
    assert!(
        text(&briefing["text"]).contains("3 unreviewed drafts")
            && !text(&briefing["text"]).contains("pause")
    );

    owner.ok("update_policy", json!({ "drafts_in_briefings": true })).await;
    assert_eq!(brief().await["memory_ids"], json!([own]));
    repository.report().await;
    let briefing = brief().await;
    assert_eq!(text(&briefing["text"]).matches(", draft]").count(), 2);
    assert!(
        text(&briefing["text"]).contains(&quoted)
            && text(&briefing["text"]).contains("1 unreviewed draft ")
    );
}

#[tokio::test]
async fn a_report_follows_imported_instructions_and_decision_records() {
    let (_server, owner) = Server::start().await;
    let repository = Repository::new(&owner, false).await;
    let main = &repository.main;
    main.write("AGENTS.md", "# Rules\n\n- Run the migrations with `make migrate` before the tests.\n- Never log a card number, even in part.\n");
    main.write(
        "docs/adr/0001-queue.md",
        "# Use a queue\n\n## Context\n\nSpikes.\n\n## Decision\n\nPayments go through a queue.\n",
    );
    main.commit();
    let mut import = main.command(&["md", "import", "AGENTS.md", "docs/adr", "--confirm"]);
    import.env("TEAMLORE_TOKEN", &owner.key);
    assert!(tokio::process::Command::from(import).output().await.unwrap().status.success());
    assert_eq!(repository.report().await, json!([]));

    main.replace_in("AGENTS.md", "make migrate", "just migrate");
    assert_eq!(repository.report().await, json!([]), "what is not committed is not merged");
    let commit = main.commit();
    let changed = repository.report().await;
    assert_eq!(column(&changed, "outcome"), json!(["waiting"]));
    let rule = text(&changed[0]["id"]);
    assert_eq!(owner.get(rule).await["stale"]["commit"], commit);
    assert!(main.briefing("run the migrations").await.contains("may no longer be true"));
    assert_eq!(repository.report().await, json!([]));

    owner.ok("update_project", json!({ "project": "shop", "confirm_on_merge": true })).await;
    main.git(&["mv", "AGENTS.md", "CLAUDE.md"]);
    main.write(
        "docs/adr/0002-cache.md",
        "# No cache\n\n## Context\n\nStale prices.\n\n## Decision\n\nPrices are never cached.\n",
    );
    main.commit();
    repository.report().await;
    assert!(main.briefing("run the migrations").await.contains("just migrate"));
    assert!(main.briefing("cache the prices").await.contains("never cached"));

    main.git(&["rm", "--quiet", "CLAUDE.md"]);
    main.commit();
    assert_eq!(column(&repository.report().await, "outcome"), json!(["confirmed", "confirmed"]));
    assert_eq!(owner.get(rule).await["retired"], "forgotten");
}

#[tokio::test]
async fn a_checkout_is_known_by_its_shared_name_and_says_why_git_fails() {
    let (_server, owner) = Server::start().await;
    let repository = Repository::new(&owner, false).await;
    let work = repository.branch("work");
    work.git(&["config", "url.https://mirror.example.org/cache/.insteadOf", "git@example.com:"]);
    assert_eq!(work.json(&["remember", "Through a mirror."]).await["project"], "shop");

    let clone = Terminal::of(&owner).in_checkout();
    let home = clone.path().to_str().unwrap().to_owned();
    clone.write(".ssh/config", "Host work\n  HostName example.com\n");
    clone.git(&["remote", "set-url", "origin", "git@work:acme/shop.git"]);
    let clone = clone.with("HOME", &home);
    assert_eq!(clone.json(&["remember", "Through an alias."]).await["project"], "shop");

    let foreign =
        clone.with("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1").with("GIT_CONFIG_NOSYSTEM", "1");
    foreign.fails(&["check"], "dubious ownership").await;
    foreign.fails(&["remember", "Not for the whole org."], "dubious ownership").await;
    foreign.with("PATH", "").fails(&["check"], "git cannot be run").await;
}

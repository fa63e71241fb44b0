//! The command line's curating verbs.

use serde_json::json;

use crate::harness::*;

#[tokio::test]
async fn a_confirmed_memory_is_edited_deprecated_and_reverted_through_proposals() {
    let (_server, owner) = Server::start().await;
    let terminal = Terminal::of(&owner);
    let id = owner.confirmed("Jobs go to RabbitMQ.").await;
    assert!(
        terminal
            .ok(&["edit", &id, "Jobs go to Kafka.", "-m", "We moved."])
            .await
            .contains("+ Jobs go to Kafka.")
    );
    let proposal = text(&terminal.json(&["proposals"]).await["items"][0]["id"]).to_owned();
    assert!(terminal.ok(&["proposals", "show", &proposal]).await.contains("Reason: We moved."));
    assert!(terminal.ok(&["proposals", "approve", &proposal]).await.contains("approved"));
    assert!(terminal.ok(&["history", &id]).await.contains("- Jobs go to RabbitMQ."));
    assert!(terminal.ok(&["show", &id, "--version", "1"]).await.contains("RabbitMQ"));
    assert!(
        terminal.ok(&["edit", &id, "--pin", "--confirm"]).await.contains("version 4, confirmed")
    );

    let revert = terminal.json(&["revert", &id, "--to", "1"]).await;
    let deprecate = terminal.json(&["deprecate", &id]).await;
    let both =
        ["review", "confirm", text(&revert["proposal"]["id"]), text(&deprecate["proposal"]["id"])];
    terminal.fails(&both, "1 of 2 decisions failed").await;
    assert_eq!(owner.get(&id).await["content"], "Jobs go to RabbitMQ.");
    terminal.fails(&["purge", &id], "--yes").await;
    terminal.ok(&["purge", &id, "--yes"]).await;
}

#[tokio::test]
async fn drafts_are_merged_superseded_shared_and_reported_on() {
    let (server, owner) = Server::start().await;
    let terminal = Terminal::of(&owner);
    let a = owner.remember("Run the migrations before you deploy.").await;
    let b = owner.remember("Always run the migrations before deploying.").await;
    assert!(terminal.ok(&["similar", &a]).await.contains(&b));
    assert!(terminal.ok(&["curate"]).await.contains("Add --execute"));
    let merged = terminal.json(&["merge", &a, &b, "--content", "- Migrate first."]).await;
    terminal.ok(&["merge", "--undo", text(&merged["id"])]).await;
    assert!(terminal.ok(&["supersede", &a, "--by", &b]).await.contains("superseded"));
    assert!(terminal.ok(&["feedback", &b, "useful"]).await.contains("0.67"));
    let private = terminal.json(&["remember", "- Mine.", "--private"]).await;
    assert!(terminal.ok(&["share", text(&private["id"])]).await.contains("Shared"));
    terminal.fails(&["remember", "--privat"], "not an option").await;

    assert!(terminal.ok(&["policy", "approvals_needed=2"]).await.contains("approvals_needed=2"));
    assert!(
        terminal
            .ok(&["review", "confirm", &b, "--version", "3"])
            .await
            .contains("waits for 1 more")
    );
    terminal.ok(&["recall", "banana bread"]).await;
    server.write_usage().await;
    for report in ["health", "usage"] {
        assert!(terminal.ok(&[report]).await.contains("banana bread"));
    }
}

#[tokio::test]
async fn review_steps_through_the_queue() {
    let (_server, owner) = Server::start().await;
    let old = owner.confirmed("The timeout is 30 seconds.").await;
    let texts = [
        "The timeout is 60 seconds.",
        "Skip me.",
        "Invoices are yearly.",
        "Tag teh commit.",
        "Redis is fast.",
        "Unseen.",
    ];
    let drafts = owner.remember_all(texts.map(|it| json!({ "content": it }))).await;
    let terminal = Terminal::of(&owner).with("VISUAL", "perl -pi -e s/teh/the/");
    let said = terminal
        .typing(&["review", "--interactive"], "t\naccept\nr\n-\ns\nc\ne\nr\nToo vague.\nq\n")
        .await;
    assert!(said.contains("“60 seconds” against “30 seconds”"), "{said}");

    let mut statuses = Vec::new();
    for id in &drafts {
        statuses.push(owner.get(id).await["status"].take());
    }
    assert_eq!(statuses, ["confirmed", "draft", "confirmed", "confirmed", "rejected", "draft"]);
    assert_eq!(owner.get(&old).await["retired"], "superseded");
    assert_eq!(owner.get(&drafts[3]).await["content"], "Tag the commit.");
    assert!(terminal.ok(&["history", &drafts[4]]).await.contains("Too vague."));
}

#[tokio::test]
async fn text_typed_in_the_editor_survives_a_refusal() {
    let (_server, owner) = Server::start().await;
    let id = owner.remember("Short.").await;
    let terminal = Terminal::of(&owner).with("VISUAL", "perl -pi -e '$_ x= 4000'");
    let temporary = terminal.path().to_str().unwrap().to_owned();
    let terminal = terminal.with("TMPDIR", &temporary);
    terminal.fails(&["edit", &id], "your text is kept in").await;
    let kept = std::fs::read_dir(temporary).unwrap().next().unwrap().unwrap();
    assert_eq!(kept.metadata().unwrap().len(), 28_000);
}

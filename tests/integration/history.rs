use serde_json::{Value, json};
use sqlx::AssertSqlSafe;

use crate::harness::*;

#[tokio::test]
async fn as_of_finds_a_since_expired_memory_in_the_words_it_had() {
    let (server, owner) = Server::start().await;
    let before = server.in_days(-1);
    let id = owner.remember(json!({ "content": "Jobs go to RabbitMQ.", "tags": ["old"], "anchors": [{ "path": "jobs.rs" }], "expires_at": server.in_days(9) })).await;
    let early = server.in_days(1);
    server.pass_days(2);
    owner
        .change(
            "revise",
            &id,
            json!({ "content": "Jobs go to Kafka.", "tags": [], "confirm": true }),
        )
        .await;
    let late = server.in_days(1);
    server.pass_days(20);

    for (filter, expected) in [
        (json!({}), json!([])),
        (json!({ "as_of": before }), json!([])),
        (json!({ "as_of": early }), json!(["Jobs go to RabbitMQ."])),
        (json!({ "as_of": early, "tags": ["old"] }), json!(["Jobs go to RabbitMQ."])),
        (json!({ "as_of": early, "paths": ["jobs.rs"] }), json!(["Jobs go to RabbitMQ."])),
        (json!({ "as_of": early, "status": "confirmed" }), json!([])),
        (json!({ "as_of": late, "status": "confirmed" }), json!(["Jobs go to Kafka."])),
    ] {
        let mut input = filter.clone();
        input["query"] = "where do jobs go?".into();
        assert_eq!(
            column(&owner.ok("recall", input).await["results"], "content"),
            expected,
            "{filter}"
        );
    }
    let then = owner.ok("get_memory", json!({ "id": id, "as_of": early })).await;
    assert_eq!((&then["version"], &then["retired"]), (&json!(1), &Value::Null));
    owner
        .call("get_memory", json!({ "id": id, "as_of": before }))
        .await
        .is("not_found", "no version from");
}

#[tokio::test]
async fn history_says_who_and_why_and_a_revert_is_a_new_version() {
    let (_server, owner) = Server::start().await;
    let member = owner.person("member").await;
    let id = member.remember("First.").await;
    member.change("revise", &id, json!({ "content": "Second.", "reason": "Typo." })).await;
    owner.decide(&id, "confirmed").await;
    owner.approve(&member.propose("revert", &id, json!({ "to_version": 1 })).await).await;

    let versions = owner.ok("history", json!({ "id": id })).await["items"].take();
    assert_eq!(column(&versions, "change"), json!(["reverted", "confirmed", "edited", "created"]));
    assert_eq!(column(&versions, "content"), json!(["First.", "Second.", "Second.", "First."]));
    assert_eq!(
        (text(&versions[2]["reason"]), &versions[2]["actor"]["member"]),
        ("Typo.", &member.member_id().await)
    );
    assert_eq!(versions[0]["status"], "confirmed");
    owner.change("revert", &id, json!({ "to_version": 9 })).await.is("not_found", "version 9");
}

#[tokio::test]
async fn sharing_makes_a_team_draft_and_keeps_the_private_past_private() {
    let (_server, owner) = Server::start().await;
    let member = owner.person("member").await;
    let id = member
        .remember(json!({ "content": "The zebra team never answers.", "visibility": "private" }))
        .await;
    member.ok("feedback", json!({ "id": id, "vote": "wrong", "note": "zebra" })).await;
    member
        .change(
            "revise",
            &id,
            json!({ "content": "Page the on-call for a quick answer.", "reason": "zebra" }),
        )
        .await;
    let known = owner.confirmed(PRICE_CACHE).await;
    member.ok("link", json!({ "id": id, "kind": "related", "to": known, "note": "zebra" })).await;
    member.change("confirm_private", &id, json!({})).await;
    let shared = member.change("share", &id, json!({})).await.body;
    assert_eq!((text(&shared["visibility"]), text(&shared["status"])), ("team", "draft"));

    assert_eq!(owner.listed("review_queue", json!({})).await, [id.as_str()]);
    for (operation, input) in [
        ("history", json!({ "id": id })),
        ("review_queue", json!({})),
        ("list_links", json!({ "id": id })),
        ("get_memory", json!({ "id": id, "version": 1 })),
        ("recall", json!({ "query": "team never answers", "as_of": shared["created_at"] })),
        ("revert", json!({ "id": id, "version": shared["version"], "to_version": 1 })),
    ] {
        assert!(
            !owner.call(operation, input).await.body.to_string().contains("zebra"),
            "{operation}"
        );
    }
    assert_eq!(
        column(&member.ok("history", json!({ "id": id })).await["items"], "version"),
        json!([4, 3, 2, 1])
    );
}

#[tokio::test]
async fn a_purge_leaves_no_word_of_a_memory_in_any_table() {
    let database = new_database().await;
    let (server, owner) =
        Server::with(Setup { database: Some(database.clone()), ..Setup::default() }).await;
    let member = owner.person("member").await;
    let kept = owner.confirmed("The timeout is 30 seconds.").await;
    let id = member
        .remember(json!({ "content": "zebra", "tags": ["zebra"], "visibility": "private" }))
        .await;
    member
        .change(
            "revise",
            &id,
            json!({ "content": "The zebra timeout is 60 seconds.", "reason": "zebra" }),
        )
        .await;
    member.change("share", &id, json!({})).await;
    owner.change("review", &id, json!({ "status": "confirmed", "note": "zebra" })).await;
    member
        .with_header("Idempotency-Key", "1")
        .propose("revise", &id, json!({ "title": "zebra" }))
        .await;
    member.ok("feedback", json!({ "id": id, "vote": "wrong", "note": "zebra" })).await;
    member.ok("link", json!({ "id": kept, "kind": "depends_on", "to": id, "note": "zebra" })).await;
    let loser = owner.confirmed("Replaced.").await;
    owner
        .approve(&member.propose("supersede", &loser, json!({ "by": id, "reason": "zebra" })).await)
        .await;
    member.ok("merge", json!({ "ids": [kept, id], "versions": [2, 4], "content": "zebra" })).await;
    member.recall("zebra").await;
    server.write_usage().await;
    member.recall("zebra timeout").await;

    let purged = owner.change("purge", &id, json!({ "reason": "Personal data." })).await.body;
    assert_eq!(
        (text(&purged["tombstone"]["retired"]), text(&purged["tombstone"]["content"])),
        ("purged", "")
    );
    server.write_usage().await;
    let db = &mut connect(&database).await;
    let tables =
        sqlx::query_scalar("SELECT tablename::text FROM pg_tables WHERE schemaname = 'public'");
    for table in tables.fetch_all(&mut *db).await.unwrap() as Vec<String> {
        let rows = sqlx::query_scalar(AssertSqlSafe(format!(
            "SELECT t::text FROM {table} t WHERE t::text LIKE '%zebra%'"
        )));
        assert_eq!(rows.fetch_all(&mut *db).await.unwrap() as Vec<String>, [""; 0], "{table}");
    }
    assert_eq!(
        owner.ok("history", json!({ "id": loser })).await["items"][0]["approvals"][0]["verdict"],
        "approved"
    );
    owner.change("restore", &id, json!({})).await.is("invalid_state", "purged");
    assert_eq!(owner.recall("timeout").await, [kept]);
    let events = owner.ok("list_events", json!({ "subject": id, "newest_first": true })).await;
    assert_eq!(events["items"][0]["type"], "memory.purged");
}

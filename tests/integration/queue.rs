use serde_json::{Value, json};

use crate::harness::*;

#[tokio::test]
async fn the_queue_puts_conflicts_first_then_the_most_recalled_and_shows_what_a_decision_needs() {
    let (server, owner) = Server::start().await;
    let member = owner.person("member").await;
    let known = owner.confirmed("The timeout is 30 seconds.").await;
    let quiet =
        member.remember(json!({ "content": "Invoices are yearly.", "kind": "decision" })).await;
    let popular = owner.remember(PRICE_CACHE).await;
    let edit = member
        .propose("revise", &owner.confirmed("Tag releases.").await, json!({ "tags": ["git"] }))
        .await;
    let conflicting = member
        .remember(json!({ "content": "The timeout is 6 seconds.", "source_ref": "pull/7" }))
        .await;
    member.change("revise", &conflicting, json!({ "content": "The timeout is 60 seconds." })).await;
    for _ in 0..2 {
        owner.recall("price cache").await;
    }
    server.write_usage().await;

    let items = owner.ok("review_queue", json!({})).await["items"].take();
    assert_eq!(ids(&items)[..2], [&conflicting, &popular]);
    assert_eq!(column(&items, "recall_count"), json!([0, 2, 0, 0]));
    let first = &items[0];
    assert_eq!(first["diff"], "- The timeout is 6 seconds.\n+ The timeout is 60 seconds.\n");
    assert_eq!(
        (&first["author"]["member"], text(&first["memory"]["source_ref"])),
        (&member.member_id().await, "pull/7")
    );
    assert_eq!([ids(&first["neighbours"]), ids(&first["conflicts"])], [[&known], [&known]]);

    for (filter, expected) in [
        (json!({ "type": "proposal" }), &edit),
        (json!({ "conflicts": true }), &conflicting),
        (json!({ "source_ref": "pull/7" }), &conflicting),
        (json!({ "kinds": ["decision"] }), &quiet),
        (json!({ "author": owner.member_id().await }), &popular),
    ] {
        assert_eq!(
            owner.listed("review_queue", filter.clone()).await,
            [expected.as_str()],
            "{filter}"
        );
    }
}

#[tokio::test]
async fn deciding_while_paging_skips_nothing() {
    let (_server, owner) = Server::start().await;
    let drafts = owner
        .remember_all(["Alpha.", "Bravo.", "Charlie."].map(|it| json!({ "content": it })))
        .await;
    let mut cursor = Value::Null;
    for id in &drafts {
        let mut page = owner
            .ok("review_queue", json!({ "limit": 1, "cursor": cursor.as_str().unwrap_or("") }))
            .await;
        assert_eq!(ids(&page["items"]), [id]);
        owner.decide(id, "confirmed").await;
        cursor = page["next_cursor"].take();
    }
    assert_eq!(cursor, Value::Null);
}

#[tokio::test]
async fn each_of_many_decisions_stands_alone() {
    let (_server, owner) = Server::start().await;
    let drafts = owner.remember_all(["Alpha.", "Bravo."].map(|it| json!({ "content": it }))).await;
    let proposal = owner.propose("deprecate", &owner.confirmed(PRICE_CACHE).await, json!({})).await;
    let items = json!([
        { "id": drafts[0], "version": 1, "status": "confirmed" },
        { "id": drafts[1], "status": "confirmed" },
        { "id": drafts[1], "version": 7, "status": "confirmed" },
        { "id": drafts[1], "version": 1, "status": "rejected", "note": owner.key },
        { "id": "nonsense", "status": "confirmed" },
        { "id": proposal, "status": "approved" },
    ]);
    let results = owner.ok("review_batch", json!({ "items": items })).await["results"].take();
    assert_eq!(
        column(&results, "status"),
        json!(["confirmed", null, null, null, null, "approved"])
    );
    let codes = column(&column(&results, "error"), "code");
    assert_eq!(
        codes,
        json!([null, "invalid_input", "stale_version", "secret_detected", "invalid_input", null])
    );
}

use serde_json::{Value, json};

use crate::harness::*;

const OLD: &str = "The billing service listens on port 8081.";
const NEW: &str = "The billing service listens on port 8091.";

async fn marks(caller: &Caller) -> Vec<Value> {
    let results = caller
        .ok("recall", json!({ "query": "billing port", "only_strong": true }))
        .await["results"]
        .take();
    column(&results, "conflicts_with").as_array().unwrap().clone()
}

#[tokio::test]
async fn a_conflict_shows_in_the_reply_the_queue_and_recall_until_one_is_picked() {
    let (_server, owner) = Server::start().await;
    let agent = owner.key(json!({})).await;
    let old = owner.confirmed(OLD).await;
    let unrelated = agent.remember(PRICE_CACHE).await;
    let stored = agent.ok("remember", json!({ "content": NEW })).await;
    let new = text(&stored["id"]);
    assert_eq!(
        (ids(&stored["conflicts"]), text(&stored["conflicts"][0]["reason"])),
        (vec![old.as_str()], "“8091” against “8081”")
    );
    let queue = owner.ok("review_queue", json!({})).await["items"].take();
    assert_eq!(
        (ids(&queue), text(&queue[0]["conflicts"][0]["content"])),
        (vec![new, &unrelated], OLD)
    );
    assert_eq!(marks(&agent).await, [json!([new]), json!([old])]);
    agent
        .call("unlink", json!({ "id": new, "kind": "contradicts", "to": old }))
        .await
        .is("insufficient_scope", "review");

    let settled = owner
        .change("settle_conflict", new, json!({ "other": old, "other_version": 2 }))
        .await
        .body;
    assert_eq!(
        (text(&settled["memory"]["status"]), text(&settled["other"]["superseded_by"])),
        ("confirmed", new)
    );
    assert_eq!(marks(&agent).await, [Value::Null]);
}

#[tokio::test]
async fn confirming_both_sides_settles_nothing_and_keeping_both_does() {
    let (_server, owner) = Server::start().await;
    let old = owner.confirmed(OLD).await;
    let new = owner.confirmed(NEW).await;
    assert_eq!(
        column(&owner.ok("review_queue", json!({})).await["items"], "type"),
        json!(["conflict"])
    );
    assert_eq!(owner.ok("health_report", json!({})).await["conflicts"], 1);
    owner
        .change(
            "settle_conflict",
            &old,
            json!({ "other": new, "other_version": 2, "keep_both": true }),
        )
        .await;
    assert_eq!(marks(&owner).await, [Value::Null, Value::Null]);
    assert!(owner.listed("review_queue", json!({})).await.is_empty());
    assert_eq!(owner.ok("curate", json!({})).await["results"], json!([]));
}

#[tokio::test]
async fn picking_a_side_obeys_the_quorum() {
    let (_server, owner) = Server::start().await;
    let second = owner.person("reviewer").await;
    let old = owner.confirmed(OLD).await;
    owner.ok("update_policy", json!({ "approvals_needed": 2 })).await;
    let new = owner.remember(NEW).await;
    let first_vote = owner
        .change("settle_conflict", &new, json!({ "other": old, "other_version": 2 }))
        .await
        .body;
    assert_eq!(
        (text(&first_vote["waiting_for"]), &first_vote["other"]["retired"]),
        ("1 more reviewer", &Value::Null)
    );
    assert_eq!(
        second
            .change("settle_conflict", &new, json!({ "other": old, "other_version": 2 }))
            .await
            .body["other"]["retired"],
        "superseded"
    );
}

#[tokio::test]
async fn conflicts_follow_edits_and_late_embeddings_and_stay_in_their_project() {
    let (server, owner) = Server::on_own_database().await;
    let old = owner.remember(json!({ "content": OLD, "project": "example.com/a/shop" })).await;
    let elsewhere =
        owner.ok("remember", json!({ "content": NEW, "project": "example.com/a/blog" })).await;
    assert_eq!(elsewhere["conflicts"], json!([]));

    server.set_embedder_down(true);
    let new = owner.remember(json!({ "content": NEW, "project": "shop" })).await;
    server.set_embedder_down(false);
    server.run_jobs().await;
    assert_eq!(owner.get(&new).await["conflicts_with"], json!([old]));
    for (content, conflicts) in
        [("The shipping service listens on port 8091.", json!([])), (NEW, json!([old]))]
    {
        assert_eq!(
            owner.change("revise", &new, json!({ "content": content })).await.body["conflicts_with"],
            conflicts
        );
    }
}

#[tokio::test]
async fn a_draft_that_loses_cannot_come_back() {
    let (_server, owner) = Server::start().await;
    let member = owner.person("member").await;
    let rule = owner.confirmed(OLD).await;
    let local = json!({ "content": NEW, "project": "example.com/a/shop" });
    let draft = member.remember(local.clone()).await;
    owner
        .change("settle_conflict", &rule, json!({ "other": draft, "other_version": 9 }))
        .await
        .is("stale_version", &draft);
    owner.change("settle_conflict", &rule, json!({ "other": draft, "other_version": 1 })).await;

    member.call("remember", local).await.is("already_rejected", &rule);
    member
        .call("remember", json!({ "content": NEW, "project": "shop", "title": "Ports" }))
        .await
        .is("already_rejected", &rule);
    let harmless = member.remember(json!({ "content": "Harmless.", "project": "shop" })).await;
    member
        .change("revise", &harmless, json!({ "content": NEW }))
        .await
        .is("already_rejected", &rule);
}

#[tokio::test]
async fn a_reviewer_sees_the_conflict_that_a_proposal_or_a_project_merge_would_bring() {
    let (server, owner) = Server::on_own_database().await;
    let old = owner.confirmed(json!({ "content": OLD, "project": "example.com/a/shop" })).await;
    let other =
        owner.confirmed(json!({ "content": "Invoices are yearly.", "project": "shop" })).await;
    owner.propose("revise", &other, json!({ "content": NEW })).await;
    assert_eq!(ids(&owner.ok("review_queue", json!({})).await["items"][0]["conflicts"]), [&old]);

    let incoming =
        owner.remember(json!({ "content": NEW, "project": "example.com/a/store" })).await;
    owner.ok("merge_projects", json!({ "project": "store", "into": "shop" })).await;
    server.run_jobs().await;
    assert_eq!(owner.get(&old).await["conflicts_with"], json!([incoming]));
    owner.call("merge", json!({ "ids": [old, incoming] })).await.is("invalid_input", "conflict");
}

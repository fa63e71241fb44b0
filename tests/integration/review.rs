use serde_json::json;

use crate::harness::*;

#[tokio::test]
async fn an_agent_remembers_a_reviewer_confirms_and_a_teammate_recalls() {
    let (_server, owner) = Server::start().await;
    let agent = owner.key(json!({})).await;
    let teammate = owner.person("member").await;
    agent.remember("Invoices are numbered by calendar year.").await;
    agent.remember("Payroll exports are encrypted before they are sent.").await;
    let stored =
        Reply::to(agent.request("POST", "/v1/memories").json(&json!({ "content": PRICE_CACHE })))
            .await;
    assert_eq!((stored.status, text(&stored.body["status"])), (201, "draft"));
    let id = text(&stored.body["id"]);
    agent
        .change("review", id, json!({ "status": "confirmed" }))
        .await
        .is("insufficient_scope", "review");

    let query = "why is paying slow right after a release?";
    let found = teammate.ok("recall", json!({ "query": query })).await;
    assert_eq!(
        (text(&found["results"][0]["id"]), text(&found["results"][0]["status"])),
        (id, "draft")
    );
    let confirmed_only = json!({ "query": query, "status": "confirmed" });
    assert!(teammate.recall(confirmed_only.clone()).await.is_empty());

    let reviewer = owner.person("reviewer").await;
    assert!(reviewer.listed("review_queue", json!({})).await.contains(&id.into()));
    let reviewed = reviewer.change("review", id, json!({ "status": "confirmed" })).await.body;
    assert_eq!(
        (text(&reviewed["previous_status"]), text(&reviewed["new_status"])),
        ("draft", "confirmed")
    );
    assert_eq!(teammate.recall(confirmed_only).await, [id]);
    assert!(!reviewer.listed("review_queue", json!({})).await.contains(&id.into()));
}

#[tokio::test]
async fn a_draft_edited_after_the_reviewer_read_it_is_not_confirmed() {
    let (_server, owner) = Server::start().await;
    let id = owner.remember("The pool holds 10 connections.").await;
    owner.change("revise", &id, json!({ "content": "The pool holds 99 connections." })).await;
    let stale =
        owner.call("review", json!({ "id": id, "version": 1, "status": "confirmed" })).await;
    stale.is("stale_version", "version 2");
    assert_eq!(stale.body["current"]["content"], "The pool holds 99 connections.");
    assert_eq!(owner.get(&id).await["status"], "draft");
}

#[tokio::test]
async fn a_confirmed_memory_can_be_sent_back_and_a_rejected_one_cannot() {
    let (_server, owner) = Server::start().await;
    let id = owner.remember(PRICE_CACHE).await;
    for status in ["confirmed", "draft", "confirmed", "rejected"] {
        owner.decide(&id, status).await;
        assert_eq!(owner.get(&id).await["status"], status);
    }
    owner
        .change("review", &id, json!({ "status": "draft" }))
        .await
        .is("invalid_state", "was rejected");
    owner.change("restore", &id, json!({})).await.is("invalid_state", "was rejected");
    assert!(owner.recall(PRICE_CACHE).await.is_empty());
    assert_eq!(owner.listed("browse_memory", json!({ "status": "rejected" })).await, [id]);
}

#[tokio::test]
async fn a_rejected_text_is_refused_with_its_reason_unless_a_reviewer_overrides() {
    let (_server, owner) = Server::start().await;
    let agent = owner.key(json!({})).await;
    let id = agent.remember(PRICE_CACHE).await;
    owner.change("review", &id, json!({ "status": "rejected", "note": "It warms itself." })).await;
    agent
        .call("remember", json!({ "content": PRICE_CACHE }))
        .await
        .is("already_rejected", "It warms itself.");

    let reworded = json!({ "content": "Warm the price cache before you switch traffic." });
    let similar = &agent.ok("remember", reworded).await["similar"][0];
    assert_eq!(
        (text(&similar["status"]), text(&similar["reason"])),
        ("rejected", "It warms itself.")
    );

    let again = json!({ "content": PRICE_CACHE, "override_rejection": true });
    agent.call("remember", again.clone()).await.is("insufficient_scope", "review");
    assert_eq!(owner.call("remember", again).await.status, 201);
}

#[tokio::test]
async fn a_service_never_reviews() {
    let (_server, owner) = Server::start().await;
    let ci = owner
        .ok("create_member", json!({ "name": "ci", "role": "admin", "kind": "service" }))
        .await;
    let grant = json!({ "name": "ci", "member": ci["id"], "scopes": ["read", "write", "review"] });
    owner.call("create_key", grant).await.is("invalid_input", "only people");
    let ci = owner.key(json!({ "member": ci["id"] })).await;
    let id = ci.remember(PRICE_CACHE).await;
    ci.change("review", &id, json!({ "status": "confirmed" }))
        .await
        .is("insufficient_scope", "only people");
}

#[tokio::test]
async fn only_its_owner_in_person_confirms_a_private_memory() {
    let (_server, owner) = Server::start().await;
    let member = owner.person("member").await;
    let agent = member.key(json!({})).await;
    let id = agent.remember(json!({ "content": "I prefer tabs.", "visibility": "private" })).await;
    let confirm = json!({ "id": id, "version": 1, "status": "confirmed" });
    owner.call("review", confirm).await.is("not_found", &id);
    agent.change("confirm_private", &id, json!({})).await.is("forbidden", "agent");
    let over_mcp =
        json!({ "operation": "confirm_private", "arguments": { "id": id, "version": 1 } });
    assert_eq!(member.tool("execute", over_mcp).await.unwrap_err()["code"], "forbidden");
    assert_eq!(
        member.change("confirm_private", &id, json!({})).await.body["new_status"],
        "confirmed"
    );

    let edited = agent.change("revise", &id, json!({ "content": "I prefer spaces." })).await;
    assert_eq!(edited.body["status"], "draft");
    let shared = member.remember("The team prefers spaces.").await;
    member.change("confirm_private", &shared, json!({})).await.is("invalid_state", "not private");
}

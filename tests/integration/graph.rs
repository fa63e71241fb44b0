//! The knowledge graph, and the graph and time arms of recall.

use serde_json::{Value, json};

use crate::harness::*;

async fn entity(caller: &Caller, kind: &str, name: &str) -> Value {
    caller.ok("create_entity", json!({ "type": kind, "name": name })).await
}

async fn relate(caller: &Caller, [from, kind, to]: [&str; 3]) {
    caller.ok("relate", json!({ "from": from, "type": kind, "to": to })).await;
}

async fn memories_of(caller: &Caller, entity: &str) -> Vec<String> {
    caller.listed("browse_memory", json!({ "entity": entity })).await
}

#[tokio::test]
async fn a_question_about_a_neighbour_finds_what_only_the_graph_reaches() {
    const QUESTION: &str = "Who owns the service that checkout depends on?";
    let (_server, owner) = Server::start().await;
    let answer = owner.remember("Tallybook pages go to the Falcons rota.").await;
    owner
        .remember_all(
            (0..15).map(
                |n| json!({ "content": format!("The checkout service depends on flag {n}.") }),
            ),
        )
        .await;
    assert!(!owner.recall(QUESTION).await.contains(&answer));

    entity(&owner, "service", "checkout").await;
    entity(&owner, "service", "Tallybook").await;
    relate(&owner, ["checkout", "Depends On", "tallybook"]).await;
    let results = owner.ok("recall", json!({ "query": QUESTION })).await["results"].take();
    let hit =
        results.as_array().unwrap().iter().find(|hit| hit["id"] == answer).expect("it is found");
    assert_eq!(hit["through"], "checkout depends_on Tallybook");
    assert_eq!(
        owner.recall(json!({ "query": "tallybook flag", "method": "graph", "limit": 1 })).await,
        [answer]
    );
    assert!(owner.recall(json!({ "query": "flag", "method": "graph" })).await.is_empty());
}

#[tokio::test]
async fn mentions_follow_edits_and_names_and_give_way_to_a_members_word() {
    let (_server, owner) = Server::start().await;
    let before = owner.remember("Restart CHECKOUT-api's pods one by one.").await;
    let by_alias = owner.remember("支付服务依赖数据库").await;
    entity(&owner, "service", "Checkout API").await;
    let after = owner.remember("The checkout API is rate limited.").await;
    assert_eq!(memories_of(&owner, "checkout api").await, [&*after, &before]);

    owner.change("revise", &after, json!({ "content": "Nothing is rate limited." })).await;
    owner
        .ok(
            "update_entity",
            json!({ "entity": "checkout api", "version": 1, "aliases": "支付服务" }),
        )
        .await;
    assert_eq!(memories_of(&owner, "支付服务").await, [&*by_alias, &before]);
    owner
        .call("update_entity", json!({ "entity": "checkout api", "version": 1 }))
        .await
        .is("stale_version", "2");

    for (memory, linked) in [(&after, true), (&before, false)] {
        owner
            .ok(
                "link_entity",
                json!({ "entity": "checkout api", "memory": memory, "linked": linked }),
            )
            .await;
        owner.change("revise", memory, json!({ "title": "Edited" })).await;
    }
    assert_eq!(memories_of(&owner, "checkout api").await, [after, by_alias]);
}

#[tokio::test]
async fn entities_are_searched_merged_walked_and_deleted() {
    let (_server, owner) = Server::start().await;
    for name in ["web", "checkout", "ledger", "books", "postgres"] {
        entity(&owner, "service", name).await;
    }
    owner
        .call("create_entity", json!({ "type": "Service", "name": "WEB" }))
        .await
        .is("already_exists", "ent_");
    entity(&owner, "team", "web").await;
    owner.call("get_entity", json!({ "entity": "web" })).await.is("invalid_input", "(team)");
    for edge in [
        ["checkout", "calls", "ledger"],
        ["checkout", "calls", "books"],
        ["books", "reads", "postgres"],
        ["books", "is", "ledger"],
    ] {
        relate(&owner, edge).await;
    }
    let walk = async |depth, max_nodes| {
        let graph = owner
            .ok("subgraph", json!({ "entity": "checkout", "depth": depth, "max_nodes": max_nodes }))
            .await;
        json!([
            column(&graph["entities"], "name"),
            column(&graph["relationships"], "type"),
            graph["truncated"]
        ])
    };
    assert_eq!(
        walk(1, 9).await,
        json!([["checkout", "ledger", "books"], ["calls", "calls", "is"], false])
    );
    assert_eq!(walk(2, 2).await, json!([["checkout", "ledger"], ["calls"], true]));

    let memory = owner.remember("Books closes at midnight.").await;
    let member = owner.person("member").await;
    member
        .call("merge_entities", json!({ "entity": "books", "into": "ledger" }))
        .await
        .is("forbidden", "author");
    let merged = owner.ok("merge_entities", json!({ "entity": "books", "into": "ledger" })).await;
    assert_eq!(
        walk(2, 9).await,
        json!([["checkout", "ledger", "postgres"], ["calls", "reads"], false])
    );
    assert_eq!(memories_of(&owner, "ledger").await, [&*memory]);
    assert_eq!(
        owner.listed("list_entities", json!({ "query": "BOOK" })).await,
        [text(&merged["id"])]
    );
    owner.ok("delete_entity", json!({ "entity": "books" })).await;
    assert_eq!(walk(2, 9).await, json!([["checkout"], [], false]));
    assert_eq!(owner.get(&memory).await["retired"], Value::Null);
}

#[tokio::test]
async fn the_graph_reveals_nothing_private_or_restricted() {
    let (_server, owner) = Server::start().await;
    let member = owner.person("member").await;
    owner.ok("create_project", json!({ "slug": "zebra", "restricted": true })).await;
    owner.remember(json!({ "content": "Checkout hides a zebra.", "visibility": "private" })).await;
    owner.remember(json!({ "content": "Checkout feeds the zebra.", "project": "zebra" })).await;
    entity(&member, "service", "checkout").await;
    owner
        .ok("create_entity", json!({ "type": "service", "name": "zebra", "projects": "zebra" }))
        .await;
    relate(&owner, ["checkout", "depends_on", "zebra"]).await;
    assert_eq!(memories_of(&owner, "checkout").await.len(), 2);

    for (operation, input) in [
        ("get_entity", json!({ "entity": "checkout" })),
        ("subgraph", json!({ "entity": "checkout" })),
        ("list_entities", json!({})),
        ("recall", json!({ "query": "what does checkout depend on?" })),
        ("list_events", json!({})),
    ] {
        let reply = member.ok(operation, input).await.to_string();
        assert!(!reply.contains("zebra"), "{operation}: {reply}");
    }
    member.call("get_entity", json!({ "entity": "zebra" })).await.is("not_found", "");
}

#[tokio::test]
async fn a_period_in_the_query_favours_or_lists_what_was_stored_then() {
    let (server, owner) = Server::start().await;
    let old = owner.remember("The deploy failed because the disk was full.").await;
    server.pass_days(30);
    let recent = owner.remember("A deploy broke on an expired certificate.").await;
    server.pass_days(1);
    let other = owner.remember("We chose Kafka for the audit trail.").await;
    assert_eq!(owner.recall("deploy problems").await.len(), 2);
    assert_eq!(owner.recall("deploy problems last week").await, [&*recent, &old]);
    assert_eq!(owner.recall("what did we learn last week?").await, [&*other, &recent]);
    assert_eq!(
        owner.recall(json!({ "query": "deploy failed", "method": "temporal" })).await,
        [recent, old]
    );
}

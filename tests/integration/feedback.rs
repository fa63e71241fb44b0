use serde_json::{Value, json};

use crate::harness::*;

#[tokio::test]
async fn a_member_has_one_vote_whichever_key_they_use() {
    let (_server, owner) = Server::start().await;
    let id = owner.confirmed(PRICE_CACHE).await;
    assert_eq!(owner.get(&id).await["confidence"], 0.75);
    owner.ok("feedback", json!({ "id": id, "vote": "not useful" })).await;
    owner
        .key(json!({}))
        .await
        .tool("feedback", json!({ "id": id, "vote": "useful" }))
        .await
        .unwrap();
    let noted =
        owner.person("member").await.ok("feedback", json!({ "id": id, "vote": "useful" })).await;
    assert_eq!(
        (&noted["feedback"], &noted["confidence"]),
        (&json!({ "useful": 2, "not_useful": 0, "wrong": 0 }), &json!(0.83))
    );
    assert_eq!(owner.get(&id).await["version"], 2);
}

#[tokio::test]
async fn wrong_puts_a_memory_before_a_reviewer_and_keeps_it_in_recall() {
    let (_server, owner) = Server::start().await;
    let first = owner.person("member").await;
    let second = owner.person("member").await;
    owner.remember("An older draft.").await;
    let id = owner.confirmed(PRICE_CACHE).await;
    let wrong = json!({ "id": id, "vote": "wrong", "note": "It warms itself now." });
    let proposal = first.ok("feedback", wrong.clone()).await["proposal"].take();
    let item = &owner.ok("review_queue", json!({})).await["items"][0];
    assert_eq!(
        (&item["id"], text(&item["objections"][0]["note"])),
        (&proposal, "It warms itself now.")
    );
    assert_eq!(
        second.ok("recall", json!({ "query": "price cache" })).await["results"][0]["disputed"],
        true
    );

    owner.rule(text(&proposal), "rejected").await;
    assert_eq!(first.ok("feedback", wrong.clone()).await["proposal"], Value::Null);
    assert_eq!(owner.get(&id).await["confidence"], 0.75);

    first
        .ok("feedback", json!({ "id": id, "vote": "wrong", "note": "See pull request 99." }))
        .await;
    assert_eq!(owner.ok("review_queue", json!({})).await["items"][0]["type"], "disputed");
    owner.decide(&id, "confirmed").await;
    assert_eq!(owner.listed("review_queue", json!({})).await.len(), 1);
    assert!(second.ok("feedback", wrong).await["proposal"].is_string());
    owner
        .change(
            "revise",
            &id,
            json!({ "content": "The price cache warms itself.", "confirm": true }),
        )
        .await;
    assert_eq!(owner.get(&id).await["feedback"]["wrong"], 0);
}

#[tokio::test]
async fn standing_decides_between_equal_matches_and_the_org_sets_its_weight() {
    let (_server, owner) = Server::start().await;
    let store = async |name: &str| {
        owner
            .remember(json!({ "content": PRICE_CACHE, "project": format!("example.com/a/{name}") }))
            .await
    };
    let confirmed = store("a").await;
    let useful = store("b").await;
    let plain = store("c").await;
    let wrong = store("d").await;
    owner.decide(&confirmed, "confirmed").await;
    for (id, vote) in [(&useful, "useful"), (&wrong, "wrong")] {
        owner.ok("feedback", json!({ "id": id, "vote": vote })).await;
    }
    assert_eq!(owner.recall("price cache").await, [confirmed, useful, plain, wrong]);
    owner.ok("update_policy", json!({ "confidence_weight": 0, "semantic_weight": 1 })).await;
    let results =
        owner.ok("recall", json!({ "query": "price cache", "explain": true })).await["results"]
            .take();
    assert_eq!(column(&results, "score"), json!([1.0, 1.0, 1.0, 1.0]));
    assert_eq!(results[0]["explain"]["keyword"], 0.0);
}

#[tokio::test]
async fn tiers_follow_use_and_only_unrecalled_draft_attempts_become_noise() {
    let (server, owner) = Server::start().await;
    let used = owner.remember(json!({ "content": "Tried more retries.", "kind": "attempt" })).await;
    owner.recall("retries").await;
    server.write_usage().await;
    let noise =
        owner.remember(json!({ "content": "Tried a bigger pool.", "kind": "attempt" })).await;
    let fact = owner.remember(PRICE_CACHE).await;
    let tiers = async || column(&owner.ok("browse_memory", json!({})).await["items"], "tier");
    assert_eq!(tiers().await, json!(["hot", "hot", "hot"]));
    server.pass_days(8);
    assert_eq!(tiers().await, json!(["warm", "noise", "warm"]));
    server.pass_days(3_000);
    assert_eq!(tiers().await, json!(["cold", "noise", "cold"]));

    assert_eq!(
        owner.recall(json!({ "query": "price cache", "tier": "cold" })).await,
        [fact.as_str()]
    );
    assert_eq!(owner.recall("tried").await, [used.as_str()]);
    assert_eq!(owner.listed("browse_memory", json!({ "tier": "noise" })).await, [noise]);
    server.write_usage().await;
    assert_eq!(owner.listed("browse_memory", json!({ "tier": "hot" })).await, [fact, used]);
}

#[tokio::test]
async fn recall_filters_by_importance_author_and_session() {
    let (_server, owner) = Server::start().await;
    let member = owner.person("member").await;
    owner.remember("Deploys take a minute.").await;
    let id = member
        .remember(json!({ "content": "Deploys need a tag.", "importance": 8, "session": "s1" }))
        .await;
    for (field, value) in [
        ("min_importance", json!(7)),
        ("author", member.member_id().await),
        ("session", json!("s1")),
    ] {
        assert_eq!(
            owner.recall(json!({ "query": "deploys", field: value })).await,
            [id.as_str()],
            "{field}"
        );
    }
}

use serde_json::json;

use crate::harness::*;

#[tokio::test]
async fn private_and_restricted_memories_leave_no_trace_for_others() {
    let (_server, owner) = Server::start().await;
    let insider = owner.person("member").await;
    let outsider = owner.person("reviewer").await;
    let remote = "example.com/acme/skunkworks";
    let members = [insider.member_id().await];
    let project = json!({ "slug": "skunkworks", "restricted": true, "members": members, "remotes": [remote] });
    owner.ok("create_project", project).await;
    let private =
        insider.remember(json!({ "content": PRICE_CACHE, "visibility": "private" })).await;
    let restricted =
        insider.remember(json!({ "content": PRICE_CACHE, "project": "skunkworks" })).await;
    assert_eq!(insider.recall(PRICE_CACHE).await.len(), 2);
    assert_eq!(owner.recall(PRICE_CACHE).await, [restricted.as_str()]);

    let stored = outsider.call("remember", json!({ "content": PRICE_CACHE })).await;
    assert_eq!((stored.status, &stored.body["similar"]), (201, &json!([])));
    assert_eq!(outsider.ok("memory_summary", json!({})).await["total"], 1);
    let own = text(&stored.body["id"]);
    for hidden in [&private, &restricted] {
        insider.ok("link", json!({ "id": own, "kind": "contradicts", "to": hidden })).await;
        outsider
            .call("link", json!({ "id": own, "kind": "related", "to": hidden }))
            .await
            .is("not_found", hidden);
        outsider.call("merge", json!({ "ids": [own, hidden] })).await.is("not_found", hidden);
    }
    owner.decide(&restricted, "confirmed").await;
    insider.propose("revise", &restricted, json!({ "project": "*" })).await;
    assert_eq!(outsider.ok("health_report", json!({})).await["conflicts"], 0);
    for (operation, input) in [
        ("recall", json!({ "query": PRICE_CACHE })),
        ("recall", json!({ "query": PRICE_CACHE, "project": remote })),
        ("recall", json!({ "query": "x", "project": "skunkwork" })),
        ("forget", json!({ "query": PRICE_CACHE })),
        ("browse_memory", json!({ "all": true })),
        ("memory_summary", json!({})),
        ("review_queue", json!({})),
        ("list_events", json!({})),
        ("list_projects", json!({})),
        ("list_proposals", json!({})),
        ("list_links", json!({ "id": own, "all": true })),
        ("similar", json!({ "id": own })),
        ("similar", json!({ "id": own, "by": "time" })),
        ("get_memory", json!({ "id": own })),
        ("recall", json!({ "query": PRICE_CACHE, "links": true })),
        ("list_usage", json!({})),
        ("hook_report", json!({})),
        ("curate", json!({})),
    ] {
        let said = outsider.call(operation, input).await.body.to_string();
        for hidden in [&private, &restricted, "skunkworks"] {
            assert!(!said.contains(hidden), "{operation}: {said}");
        }
    }
    for id in [&private, &restricted] {
        outsider.call("get_memory", json!({ "id": id })).await.is("not_found", id);
        outsider.call("revise", json!({ "id": id, "version": 9 })).await.is("not_found", id);
    }
    outsider
        .call("remember", json!({ "content": "x", "project": remote }))
        .await
        .is("not_found", "");
}

#[tokio::test]
async fn losing_access_takes_effect_on_the_next_request() {
    let (server, owner) = Server::start().await;
    let key = owner.ok("create_key", json!({ "name": "short-lived" })).await;
    let revoked = owner.with_key(text(&key["key"]));
    revoked.member_id().await;
    owner.ok("revoke_key", json!({ "id": key["id"] })).await;
    revoked.call("whoami", json!({})).await.is("unauthenticated", "revoked");

    let member = owner.person("member").await;
    let id = member.member_id().await;
    let memory = member.remember("Mine.").await;
    owner.ok("update_member", json!({ "id": id, "role": "viewer" })).await;
    member.call("remember", json!({ "content": "x" })).await.is("insufficient_scope", "viewer");
    owner.ok("remove_member", json!({ "id": id })).await;
    member.call("whoami", json!({})).await.is("unauthenticated", "");
    assert_eq!(owner.get(&memory).await["author"]["member"], id);

    let expiring = owner.key(json!({ "expires_at": server.in_days(1) })).await;
    expiring.member_id().await;
    server.pass_days(2);
    expiring.call("whoami", json!({})).await.is("unauthenticated", "expired");
}

#[tokio::test]
async fn a_key_limited_to_projects_stays_in_them() {
    let (_server, owner) = Server::start().await;
    owner.ok("create_project", json!({ "slug": "shop" })).await;
    let elsewhere = owner
        .remember(json!({ "content": "Blog deploys daily.", "project": "example.com/a/blog" }))
        .await;
    let org_wide = owner.remember("Nobody deploys on Friday.").await;
    let limited = owner.key(json!({ "projects": ["shop"] })).await;

    let own = limited.remember(json!({ "content": "Shop uses Redis.", "project": "shop" })).await;
    assert_eq!(limited.recall("deploys").await, [org_wide.as_str()]);
    limited.call("get_memory", json!({ "id": elsewhere })).await.is("not_found", "");
    for refused in [
        limited.call("remember", json!({ "content": "x" })).await,
        limited.call("remember", json!({ "content": "x", "project": "example.com/a/new" })).await,
        limited.call("create_project", json!({ "slug": "new" })).await,
        limited.change("revise", &own, json!({ "project": "*" })).await,
        limited.change("forget_memory", &org_wide, json!({})).await,
    ] {
        refused.is("forbidden", "limited");
    }
}

#[tokio::test]
async fn no_key_makes_a_stronger_one() {
    let (server, owner) = Server::start().await;
    for slug in ["shop", "blog"] {
        owner.ok("create_project", json!({ "slug": slug })).await;
    }
    let agent = owner.key(json!({})).await;
    agent.call("create_key", json!({ "name": "k" })).await.is("forbidden", "agent");

    let limited = owner
        .key(json!({ "holder": "person", "projects": ["shop"], "expires_at": server.in_days(5) }))
        .await;
    let other = owner.person("member").await.member_id().await;
    for (more, code) in [
        (json!({ "name": "k", "scopes": ["review"] }), "insufficient_scope"),
        (json!({ "name": "k", "member": other }), "insufficient_scope"),
        (json!({ "name": "k", "projects": ["blog"] }), "not_found"),
        (json!({ "name": "k", "expires_at": server.in_days(6) }), "forbidden"),
    ] {
        limited.call("create_key", more).await.is(code, "");
    }
    let child = limited.ok("create_key", json!({ "name": "k" })).await;
    assert!(child["projects"] == json!(["shop"]) && child["expires_at"].is_string());
    assert!(!owner.ok("list_keys", json!({})).await.to_string().contains("tlk_"));
}

#[tokio::test]
async fn members_see_and_revoke_only_their_own_keys() {
    let (_server, owner) = Server::start().await;
    let member = owner.person("member").await;
    let owners_key = owner.ok("whoami", json!({})).await["credential"].take();
    assert_eq!(member.listed("list_keys", json!({})).await.len(), 1);
    member.call("revoke_key", json!({ "id": owners_key })).await.is("not_found", "");
    let agent = owner.key(json!({})).await;
    agent.call("revoke_key", json!({ "id": owners_key })).await.is("forbidden", "agent");
}

#[tokio::test]
async fn scores_do_not_tell_of_hidden_words() {
    let (_server, owner) = Server::start().await;
    owner.remember_all(["Zebra", "Okapi"].map(|it| json!({ "content": it }))).await;
    owner
        .person("member")
        .await
        .remember(json!({ "content": "Zebra", "visibility": "private" }))
        .await;
    let scores = column(
        &owner.ok("recall", json!({ "query": "zebra okapi", "method": "keyword" })).await["results"],
        "score",
    );
    assert_eq!(scores[0], scores[1]);
}

#[tokio::test]
async fn a_key_without_read_changes_only_what_it_stored() {
    let (_server, owner) = Server::start().await;
    let pipeline = owner.key(json!({ "scopes": ["write"] })).await;
    let own = pipeline.remember("Mine.").await;
    let other = owner.remember(PRICE_CACHE).await;
    pipeline.ok("revise", json!({ "id": own, "version": 1, "importance": 6 })).await;
    pipeline
        .call("revise", json!({ "id": other, "version": 9 }))
        .await
        .is("insufficient_scope", "read");
}

use futures::future::join_all;
use serde_json::{Value, json};

use crate::harness::*;

#[tokio::test]
async fn every_field_comes_back_as_stored() {
    let (_server, owner) = Server::start().await;
    owner.ok("create_project", json!({ "slug": "shop" })).await;
    let memory = json!({
        "content": "Use `halfvec`.\n\n    indented", "kind": "snippet", "title": "Vectors",
        "context": "Tuning", "tags": ["db", "perf"], "importance": 8, "project": "shop",
        "source_ref": "https://example.com/pull/7", "session": "chat-1", "pinned": true,
        "anchors": [{ "path": "src/db.rs", "quote": "halfvec" }], "visibility": "team",
        "attributes": { "language": "sql", "a": [1] }, "expires_at": "2999-01-01T00:00:00Z",
    });
    let stored =
        owner.get(&owner.with_header("User-Agent", "ci/1").remember(memory.clone()).await).await;
    for (field, value) in memory.as_object().unwrap() {
        assert_eq!(&stored[field], value, "{field}");
    }
    assert_eq!(
        (text(&stored["author"]["name"]), text(&stored["author"]["client"])),
        ("owner", "ci/1")
    );
}

#[tokio::test]
async fn the_same_text_is_one_memory_even_when_sent_at_once() {
    let (_server, owner) = Server::start().await;
    let memory = json!({ "content": PRICE_CACHE, "project": "git@example.com:acme/shop.git" });
    let replies = join_all((0..5).map(|_| owner.call("remember", memory.clone()))).await;
    let mut statuses: Vec<u16> = replies.iter().map(|reply| reply.status).collect();
    statuses.sort();
    assert_eq!(statuses, [200, 200, 200, 200, 201]);
    assert_eq!(owner.listed("browse_memory", json!({})).await.len(), 1);
    assert_eq!(owner.listed("list_projects", json!({})).await.len(), 1);

    for elsewhere in [
        json!({ "content": PRICE_CACHE }),
        json!({ "content": PRICE_CACHE, "visibility": "private" }),
    ] {
        assert_eq!(owner.call("remember", elsewhere).await.status, 201);
    }
}

#[tokio::test]
async fn a_repeated_text_names_the_fields_that_it_did_not_take() {
    let (_server, owner) = Server::start().await;
    let memory = json!({ "content": PRICE_CACHE, "anchors": [{ "path": "src/prices.rs" }] });
    owner.ok("remember", memory.clone()).await;
    assert_eq!(owner.ok("remember", memory.clone()).await["warnings"], Value::Null);

    let mut with_more = memory;
    with_more["warn_on"] = "cache_price".into();
    let reply = owner.ok("remember", with_more).await;
    assert!(text(&reply["warnings"][0]).contains("has not taken your `warn_on`."), "{reply}");
}

#[tokio::test]
async fn a_close_text_is_stored_and_told_of_its_neighbour() {
    let (_server, owner) = Server::start().await;
    let first = owner.remember("The timeout is 30 seconds.").await;
    owner.remember("Invoices are numbered by calendar year.").await;
    let second = owner.call("remember", json!({ "content": "The timeout is 60 seconds." })).await;
    assert_eq!((second.status, ids(&second.body["similar"])), (201, vec![first.as_str()]));

    let write_only = owner.key(json!({ "scopes": ["write"] })).await;
    let third = write_only.ok("remember", json!({ "content": "The timeout is 90 seconds." })).await;
    assert_eq!(third["similar"], json!([]));
}

#[tokio::test]
async fn one_bad_item_in_a_batch_fails_alone() {
    let (_server, owner) = Server::start().await;
    let items = json!([{ "content": "One." }, { "content": "" }, 7, { "contnet": "x" }, { "content": "Two." }]);
    let results = owner.ok("remember_batch", json!({ "items": items })).await["results"].take();
    let failed: Vec<bool> =
        results.as_array().unwrap().iter().map(|it| it["error"].is_object()).collect();
    assert_eq!(failed, [false, true, true, true, false]);
    assert_eq!(owner.get(text(&results[4]["id"])).await["content"], "Two.");
}

#[tokio::test]
async fn a_long_batch_keeps_its_order_around_refused_and_repeated_items() {
    let (_server, owner) = Server::start().await;
    let mut items = Vec::from_iter((0..60).map(|at| json!({ "content": format!("Fact {at}.") })));
    items[3] = json!({ "content": "" });
    items[5] = items[4].clone();
    items[20]["project"] = json!("missing");
    let batch = json!({ "items": items });
    let results = owner.ok("remember_batch", batch).await["results"].take();
    for (at, result) in results.as_array().unwrap().iter().enumerate() {
        match at {
            3 => assert_eq!(result["error"]["code"], "invalid_input"),
            20 => assert_eq!(result["error"]["code"], "not_found"),
            _ => {
                assert_eq!(result["existed"] == true, at == 5, "{result}");
                assert_eq!(owner.get(text(&result["id"])).await["content"], items[at]["content"]);
            }
        }
    }
}

#[tokio::test]
async fn batches_of_the_same_texts_in_opposite_orders_store_each_once() {
    let (_server, owner) = Server::start().await;
    let items = Vec::from_iter((0..16).map(|at| json!({ "content": format!("Fact {at}.") })));
    let batches = [Vec::from_iter(&items), Vec::from_iter(items.iter().rev())];
    let replies =
        join_all(batches.map(|items| owner.ok("remember_batch", json!({ "items": items })))).await;
    for at in 0..16 {
        assert_eq!(text(&replies[0]["results"][at]["id"]), replies[1]["results"][15 - at]["id"]);
    }
}

#[tokio::test]
async fn of_two_edits_from_one_version_one_wins() {
    let (_server, owner) = Server::start().await;
    let id = owner.remember("Original.").await;
    let edit =
        |content| owner.call("revise", json!({ "id": id, "version": 1, "content": content }));
    let mut replies = join_all([edit("Left."), edit("Right.")]).await;
    replies.sort_by_key(|reply| reply.status);
    replies[1].is("stale_version", "version 2");
    assert_eq!(replies[0].body["content"], owner.get(&id).await["content"]);
}

#[tokio::test]
async fn null_unsets_a_field_over_rest_and_changes_nothing_over_mcp() {
    let (_server, owner) = Server::start().await;
    let id = owner.remember(json!({ "content": "Text.", "title": "Title" })).await;
    let same =
        owner.tool("revise", json!({ "id": id, "version": 1, "title": null })).await.unwrap();
    assert_eq!((text(&same["title"]), &same["version"]), ("Title", &json!(1)));
    assert_eq!(
        owner.change("revise", &id, json!({ "title": null })).await.body["title"],
        Value::Null
    );
}

#[tokio::test]
async fn a_draft_is_changed_only_by_its_author_or_a_reviewer() {
    let (_server, owner) = Server::start().await;
    let author = owner.person("member").await;
    let other = owner.person("member").await;
    let id = author.remember(PRICE_CACHE).await;
    other.change("revise", &id, json!({ "importance": 1 })).await.is("forbidden", "author");
    other.change("forget_memory", &id, json!({})).await.is("forbidden", "author");
    assert_eq!(owner.change("revise", &id, json!({ "importance": 9 })).await.status, 200);
}

#[tokio::test]
async fn forgetting_is_reversible() {
    let (_server, owner) = Server::start().await;
    let id = owner.remember(PRICE_CACHE).await;
    assert_eq!(owner.change("forget_memory", &id, json!({})).await.body["retired"], "forgotten");
    assert!(owner.recall(PRICE_CACHE).await.is_empty());
    assert!(owner.listed("browse_memory", json!({})).await.is_empty());
    assert_eq!(
        owner.listed("browse_memory", json!({ "retired": "forgotten" })).await,
        [id.as_str()]
    );
    assert_eq!(owner.change("restore", &id, json!({})).await.body["version"], 3);
    assert_eq!(owner.recall(PRICE_CACHE).await, [id]);
}

#[tokio::test]
async fn forgetting_by_query_shows_the_match_and_acts_only_on_its_id() {
    let (_server, owner) = Server::start().await;
    let id = owner.remember(PRICE_CACHE).await;
    let strict =
        owner.ok("forget", json!({ "query": "price cache warming", "min_score": 0.99 })).await;
    assert_eq!(strict["match"], Value::Null);
    assert_eq!(
        owner.ok("forget", json!({ "query": "price cache warming" })).await["match"]["id"],
        id
    );
    assert_eq!(owner.get(&id).await["retired"], Value::Null);
    assert_eq!(owner.change("forget", &id, json!({})).await.body["retired"], "forgotten");
}

#[tokio::test]
async fn a_memory_expires_on_its_date_and_can_be_restored() {
    let (server, owner) = Server::start().await;
    let id =
        owner.remember(json!({ "content": PRICE_CACHE, "expires_at": server.in_days(2) })).await;
    assert_eq!(owner.recall(PRICE_CACHE).await, [id.as_str()]);
    server.pass_days(3);
    assert!(owner.recall(PRICE_CACHE).await.is_empty());
    assert_eq!(owner.get(&id).await["retired"], "expired");
    owner.change("restore", &id, json!({})).await;
    assert_eq!(owner.recall(PRICE_CACHE).await, [id]);
}

#[tokio::test]
async fn lists_filter_and_page_and_the_summary_counts() {
    let (_server, owner) = Server::start().await;
    owner.ok("create_project", json!({ "slug": "shop" })).await;
    let stored = owner
        .remember_all([
            json!({ "content": "A", "template": "adr", "project": "shop" }),
            json!({ "content": "B", "kind": "playbook", "tags": ["ci", "db"] }),
            json!({ "content": "C", "kind": "attempt", "tags": ["ci"], "importance": 9 }),
        ])
        .await;
    owner.decide(&stored[0], "confirmed").await;
    for (filter, expected) in [
        (json!({ "kinds": "decision", "tags": "adr" }), 0),
        (json!({ "project": "shop" }), 0),
        (json!({ "status": "confirmed" }), 0),
        (json!({ "tags": ["ci", "db"] }), 1),
        (json!({ "category": "procedural" }), 1),
        (json!({ "min_importance": 6 }), 2),
    ] {
        assert_eq!(
            owner.listed("browse_memory", filter.clone()).await,
            [stored[expected].as_str()],
            "{filter}"
        );
    }
    let first = owner.ok("browse_memory", json!({ "limit": 2 })).await;
    let second =
        owner.ok("browse_memory", json!({ "limit": 2, "cursor": first["next_cursor"] })).await;
    assert_eq!(
        [ids(&first["items"]), ids(&second["items"])].concat(),
        [&stored[2], &stored[1], &stored[0]]
    );
    assert_eq!(second["next_cursor"], Value::Null);

    let summary = owner.ok("memory_summary", json!({})).await;
    assert_eq!(summary["by_status"], json!({ "confirmed": 1, "draft": 2 }));
    assert_eq!(summary["by_project"], json!({ "*": 2, "shop": 1 }));
    assert_eq!((&summary["by_kind"]["attempt"], ids(&summary["recent"]).len()), (&json!(1), 3));
}

#[tokio::test]
async fn with_the_embedder_down_a_write_commits_and_is_embedded_later() {
    let (server, owner) = Server::on_own_database().await;
    server.set_embedder_down(true);
    let stored = owner.ok("remember", json!({ "content": PRICE_CACHE })).await;
    assert_eq!(stored["embedding_pending"], true);
    let by_keyword = owner.ok("recall", json!({ "query": "price cache" })).await;
    assert_eq!(
        (&by_keyword["results"][0]["id"], &by_keyword["keyword_only"]),
        (&stored["id"], &json!(true))
    );
    server.run_jobs().await;

    server.set_embedder_down(false);
    let by_meaning = "why is paying slow right after a release?";
    assert!(owner.recall(by_meaning).await.is_empty());
    server.pass_days(1);
    server.run_jobs().await;
    assert_eq!(owner.recall(by_meaning).await, [text(&stored["id"])]);
}

#[tokio::test]
async fn every_change_is_an_event_without_text_and_a_follower_misses_none() {
    let (_server, owner) = Server::start().await;
    let id = owner.remember(PRICE_CACHE).await;
    owner.change("revise", &id, json!({ "importance": 7, "reason": "checkout matters" })).await;
    owner.decide(&id, "confirmed").await;
    let events = owner.ok("list_events", json!({ "subject": id })).await["items"].take();
    let kinds: Vec<&str> = events.as_array().unwrap().iter().map(|it| text(&it["type"])).collect();
    assert_eq!(kinds, ["memory.created", "memory.edited", "memory.voted", "memory.confirmed"]);
    assert!(!events.to_string().contains("checkout"));

    let writers =
        join_all((0..20).map(|n| owner.call("create_project", json!({ "slug": format!("p{n}") }))));
    let follower = async {
        let mut last = events[3]["seq"].as_i64().unwrap();
        let end = last + 20;
        while last < end {
            for event in owner.ok("list_events", json!({ "cursor": last })).await["items"]
                .as_array()
                .unwrap()
            {
                last += 1;
                assert_eq!(event["seq"], last);
            }
        }
    };
    tokio::join!(writers, follower);
}

use serde_json::json;

use crate::harness::*;

#[tokio::test]
async fn the_usage_log_is_masked_and_seen_by_the_asker_and_admins_for_a_set_time() {
    let database = new_database().await;
    let (server, owner) =
        Server::with(Setup { database: Some(database.clone()), ..Setup::default() }).await;
    let asker = owner.person("member").await;
    let reviewer = owner.person("reviewer").await;
    let team = asker.remember(PRICE_CACHE).await;
    asker
        .remember(json!({ "content": PRICE_CACHE, "visibility": "private", "kind": "preference" }))
        .await;
    let found = asker
        .with_header("User-Agent", "editor/2")
        .recall(format!("price cache with {}", asker.key))
        .await;
    server.write_usage().await;

    let log = async |caller: &Caller| caller.ok("list_usage", json!({})).await["items"].take();
    let entry = &log(&asker).await[0];
    assert_eq!(
        (text(&entry["query"]), text(&entry["asker"]["client"])),
        ("price cache with [redacted]", "editor/2")
    );
    assert_eq!((found.len(), &entry["memory_ids"]), (2, &json!(found)));
    assert_eq!(log(&owner).await[0]["memory_ids"], json!([team]));
    assert_eq!(log(&reviewer).await, json!([]));

    asker
        .remember(
            json!({ "content": "My interview elsewhere is on Friday.", "visibility": "private" }),
        )
        .await;
    asker.recall("when is my interview elsewhere?").await;
    server.write_usage().await;
    assert_eq!(log(&owner).await[0]["query"], "[private]");

    // The briefing only says that a draft matches.
    asker.ok("context", json!({ "task": "prepare my interview elsewhere on Friday" })).await;
    server.write_usage().await;
    assert_eq!(column(&log(&owner).await, "query").as_array().unwrap()[..2], ["[private]"; 2]);

    server.pass_days(31);
    assert_eq!(log(&asker).await, json!([]));
    server.run_jobs().await;
    let kept = sqlx::query("SELECT FROM recalls").fetch_all(&mut connect(&database).await).await;
    assert!(kept.unwrap().is_empty());
}

#[tokio::test]
async fn the_health_report_covers_the_org_or_a_project() {
    let (server, owner) = Server::start().await;
    owner.remember("Invoices are yearly.").await;
    server.pass_days(14);
    let in_shop = owner.with_header("Teamlore-Project", "example.com/a/shop");
    let id = in_shop.confirmed("The timeout is 30 seconds.").await;
    in_shop.remember("The timeout is 60 seconds.").await;
    owner.propose("deprecate", &id, json!({})).await;
    for (caller, query) in [
        (&in_shop, "Banana bread"),
        (&in_shop, "banana bread"),
        (&owner, "kittens"),
        (&owner, "timeout"),
    ] {
        caller.recall(query).await;
    }
    server.write_usage().await;

    let org = owner.ok("health_report", json!({})).await;
    assert_eq!(
        org["queue"],
        json!({ "drafts": 2, "proposals": 1, "stale": 0, "in_conflict": 2, "all": 3, "oldest_days": 14.0, "median_days": 0.0 })
    );
    assert_eq!((&org["conflicts"], &org["tiers"]), (&json!(1), &json!({ "hot": 2, "warm": 1 })));
    assert_eq!(column(&org["growth"], "stored"), json!([0, 0, 0, 0, 0, 1, 0, 2]));
    assert_eq!(column(&org["unanswered"], "times"), json!([2, 1]));
    let shop = in_shop.ok("health_report", json!({})).await;
    assert_eq!(
        (&shop["queue"]["drafts"], column(&shop["unanswered"], "times")),
        (&json!(1), json!([2]))
    );
    assert_eq!(
        owner.person("member").await.ok("health_report", json!({})).await["unanswered"],
        json!([])
    );
}

#[tokio::test]
async fn each_session_is_on_one_page_by_when_it_last_stored_or_asked() {
    let (server, owner) = Server::start().await;
    let store = async |session: &str, numbers: std::ops::Range<u32>| {
        let item = |number| json!({ "content": format!("Rule {number}."), "session": session });
        owner.remember_all(numbers.map(item)).await
    };
    let ask = async |session: &str| {
        owner.recall(json!({ "query": "rule", "in_session": session })).await;
        server.write_usage().await;
    };
    store("a", 0..1).await;
    store("b", 1..2).await;
    ask("c").await;
    ask("d").await;
    store("d", 2..8).await;
    ask("a").await;

    let mut listed = Vec::new();
    let mut cursor = json!("");
    while !cursor.is_null() {
        let page = owner.ok("list_sessions", json!({ "limit": 1, "cursor": cursor })).await;
        let it = &page["items"][0];
        listed.push(json!([it["session"], it["stored"], it["recalls"]]));
        cursor = page["next_cursor"].clone();
    }
    assert_eq!(json!(listed), json!([["a", 1, 1], ["d", 6, 1], ["c", 0, 1], ["b", 1, 0]]));
}

#[tokio::test]
async fn a_query_that_finds_a_private_memory_in_another_project_is_not_logged() {
    let (server, owner) = Server::start().await;
    owner.ok("create_project", json!({ "slug": "shop" })).await;
    owner.ok("create_project", json!({ "slug": "blog" })).await;
    let content = "My divorce lawyer is called Okonkwo.";
    owner.remember(json!({ "content": content, "visibility": "private", "project": "shop" })).await;
    let query =
        json!({ "query": "who is my divorce lawyer", "project": "blog", "only_strong": true });
    assert!(owner.ok("recall", query).await.to_string().contains("Okonkwo"));
    server.write_usage().await;
    assert_eq!(owner.ok("list_usage", json!({})).await["items"][0]["query"], "[private]");
}

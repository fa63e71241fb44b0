use serde_json::{Value, json};
use teamlore_models::count_tokens;

use crate::harness::*;

fn content(text: impl Into<Value>) -> Value {
    json!({ "content": text.into() })
}

#[tokio::test]
async fn an_identifier_finds_the_memory_that_holds_it_first() {
    let (_server, owner) = Server::start().await;
    let records = (70..100).map(|n| format!("ADR-0{n} records a decision about the architecture."));
    let others = [
        "E0499 means two mutable borrows.",
        "E0502 means a mutable borrow beside a shared one.",
        "ERR_PNPM_OUTDATED_LOCKFILE goes away after an install.",
        "ERR_PNPM_NO_LOCKFILE means that the pnpm lockfile is outdated or absent.",
        "Tokens are checked in src/auth/jwt.rs.",
        "Auth and JWT sessions live in src/auth/session.rs.",
        "v2.3.1 fixed the leak.",
        "v2.1.3 had the leak.",
    ];
    let texts: Vec<String> = records.chain(others.map(String::from)).collect();
    owner.remember_all(texts.iter().cloned().map(content)).await;
    for query in ["ADR-086", "E0502", "ERR_PNPM_OUTDATED_LOCKFILE", "src/auth/jwt.rs", "v2.3.1"] {
        let found = owner.ok("recall", json!({ "query": query })).await;
        assert!(text(&found["results"][0]["content"]).contains(query), "{query}: {found}");
    }
}

#[tokio::test]
async fn keywords_cross_naming_styles_scripts_and_accents() {
    let (_server, owner) = Server::start().await;
    for (stored, query) in [
        ("Set maxRetryBudget to 3.", "retry budget"),
        ("Set max_queue_depth to 3.", "queue depth"),
        ("上线之前必须先完成数据库迁移否则服务无法启动", "数据库迁移"),
        ("我们使用rerank提高质量", "rerank"),
        ("Le déploiement a lieu le mardi.", "deploiement"),
    ] {
        let id = owner.remember(stored).await;
        for method in ["keyword", "hybrid"] {
            assert_eq!(
                owner.recall(json!({ "query": query, "method": method })).await[0],
                id,
                "{query}"
            );
        }
    }
}

#[tokio::test]
async fn any_query_is_plain_text_and_an_off_topic_one_finds_nothing() {
    let (_server, owner) = Server::start().await;
    let id = owner.remember("Staging deploys fail until the migrations have run.").await;
    owner.remember(PRICE_CACHE).await;
    assert_eq!(owner.recall(r#"staging & | ! : * ( " % ' migrations"#).await[0], id);
    for query in ["recipe for banana bread", "the of and", "& | ! : * ( \" %"] {
        assert_eq!(owner.recall(query).await, [""; 0], "{query}");
    }
    let frames: String =
        (0..400).map(|n| format!("  at app::module{n}::run (src/f{n}.rs:{n})\n")).collect();
    assert_eq!(
        owner.recall(format!("staging deploy failed: migrations not run\n{frames}")).await[0],
        id
    );
}

#[tokio::test]
async fn a_fact_at_the_end_of_a_long_memory_is_found_and_shown() {
    let (_server, owner) = Server::start().await;
    let filler =
        "The onboarding guide covers laptops, badges and the lunch rota in some detail.\n\n"
            .repeat(60);
    let id =
        owner.remember(format!("{filler}The signing certificate is renewed every March.")).await;
    let hit = &owner
        .ok("recall", json!({ "query": "when does the certificate get renewed?" }))
        .await["results"][0];
    assert_eq!((text(&hit["id"]), &hit["excerpt"]), (id.as_str(), &json!(true)));
    assert!(text(&hit["content"]).ends_with("every March.") && text(&hit["content"]).len() < 2_000);
    let tight =
        owner.ok("recall", json!({ "query": "signing certificate", "max_tokens": 130 })).await;
    assert!(
        text(&tight["results"][0]["content"]).starts_with("…The signing certificate"),
        "{tight}"
    );
}

#[tokio::test]
async fn a_small_project_in_a_large_org_gets_a_full_page() {
    let (server, owner) = Server::start().await;
    for slug in ["large", "small"] {
        owner.ok("create_project", json!({ "slug": slug })).await;
    }
    // More than either arm's shortlist holds, and each a better match than the small project's.
    let large = |n| json!({ "content": format!("Deploy step {n}"), "project": "large" });
    owner.remember_all((0..300).map(large)).await;
    owner.remember_all((300..520).map(large)).await;
    let small = |n| json!({ "content": format!("Before a deploy, check item {n} of the list."), "project": "small" });
    let wanted = owner.remember_all((0..12).map(small)).await;
    let found = owner.recall(json!({ "query": "deploy step", "project": "small" })).await;
    assert!(found.len() == 10 && found.iter().all(|id| wanted.contains(id)), "{found:?}");

    let neighbour = server.new_org().await;
    let own = neighbour.remember("A deploy takes ten minutes.").await;
    assert_eq!(neighbour.recall("deploy step").await, [own]);
}

#[tokio::test]
async fn an_exact_match_beats_an_important_loose_one() {
    let (_server, owner) = Server::start().await;
    let exact = owner
        .remember(
            json!({ "content": "The Redis eviction policy is allkeys-lru.", "importance": 1 }),
        )
        .await;
    let loose = owner
        .remember(
            json!({ "content": "Redis holds our sessions.", "importance": 10, "pinned": true }),
        )
        .await;
    owner.decide(&loose, "confirmed").await;
    assert_eq!(owner.recall("Redis eviction policy").await[0], exact);
}

#[tokio::test]
async fn an_edit_is_found_by_its_new_words_and_not_its_old() {
    let (_server, owner) = Server::start().await;
    let id = owner
        .remember(json!({ "content": "We queue jobs in RabbitMQ.", "tags": ["legacy"] }))
        .await;
    owner.change("revise", &id, json!({ "content": "We queue jobs in Kafka." })).await;
    owner.change("revise", &id, json!({ "tags": ["streaming"] })).await;
    for (query, count) in [("Kafka", 1), ("streaming", 1), ("RabbitMQ", 0), ("legacy", 0)] {
        assert_eq!(
            owner.recall(json!({ "query": query, "method": "keyword" })).await.len(),
            count,
            "{query}"
        );
    }
}

#[tokio::test]
async fn a_recall_in_a_project_covers_it_and_the_org_and_obeys_filters() {
    let (_server, owner) = Server::start().await;
    let stored = owner
        .remember_all([
            json!({ "content": "Shop deploys on Monday.", "project": "example.com/a/shop", "kind": "decision" }),
            json!({ "content": "Blog deploys on Tuesday.", "project": "example.com/a/blog", "tags": ["web"] }),
            json!({ "content": "Nobody deploys on Friday." }),
        ])
        .await;
    let in_shop = owner.with_header("Teamlore-Project", "shop");
    for (caller, filter, expected) in [
        (&owner, json!({}), vec![0, 1, 2]),
        (&owner, json!({ "project": "shop" }), vec![0, 2]),
        (&owner, json!({ "project": "example.com/a/unknown" }), vec![2]),
        (&owner, json!({ "kinds": ["decision"] }), vec![0]),
        (&owner, json!({ "tags": ["web"] }), vec![1]),
        (&in_shop, json!({}), vec![0, 2]),
        (&in_shop, json!({ "project": "blog" }), vec![1, 2]),
        (&in_shop, json!({ "project": "*" }), vec![0, 1, 2]),
    ] {
        let mut input = filter.clone();
        input["query"] = "deploys".into();
        let found = caller.recall(input).await;
        assert_eq!(
            Vec::from_iter((0..3).filter(|&n| found.contains(&stored[n]))),
            expected,
            "{filter}"
        );
    }
}

#[tokio::test]
async fn the_whole_reply_fits_max_tokens() {
    let (_server, owner) = Server::start().await;
    let memory = |n| {
        content(format!(
            "Deploy note {n}: <|endoftext|> {}",
            "check the dashboards first. ".repeat(20)
        ))
    };
    owner.remember_all((0..10).map(memory)).await;
    assert!(
        owner
            .ok("recall", json!({ "query": "<|endoftext|>" }))
            .await
            .to_string()
            .contains("<|endoftext|>")
    );
    for max_tokens in [30, 150, 500] {
        let reply =
            owner.ok("recall", json!({ "query": "deploy note", "max_tokens": max_tokens })).await;
        assert!(count_tokens(&reply.to_string()) <= max_tokens, "{reply}");
        assert_eq!(
            ids(&reply["results"]).len() as u64 + reply["cut"]["results"].as_u64().unwrap(),
            10
        );
        assert_eq!(reply.to_string().contains("Deploy note"), max_tokens > 30);
    }
}

#[tokio::test]
async fn explain_adds_up_and_a_recall_is_counted() {
    let (server, owner) = Server::start().await;
    let id = owner.remember(PRICE_CACHE).await;
    let hit =
        &owner.ok("recall", json!({ "query": "price cache", "explain": true })).await["results"][0];
    let parts = hit["explain"]
        .as_object()
        .unwrap()
        .iter()
        .filter(|it| !["cosine", "bm25"].contains(&it.0.as_str()));
    let sum: f64 = parts.filter_map(|(_, part)| part.as_f64()).sum();
    assert!((sum - hit["score"].as_f64().unwrap()).abs() < 0.005, "{hit}");
    server.write_usage().await;
    let memory = owner.get(&id).await;
    assert!(
        memory["last_seen_at"].is_string() && memory["recall_count"] == 1 && memory["version"] == 1
    );
}

#[tokio::test]
async fn what_one_replica_writes_the_other_finds_at_once() {
    let (_first, owner) = Server::start().await;
    let (second, _) = Server::start().await;
    let there = Caller::new(&second.url, &owner.key);
    owner
        .remember_all((0..300).map(|number| {
            content(format!("Invoice template {number} is for region {}.", number * 7))
        }))
        .await;
    assert!(there.recall("zebra").await.is_empty());

    let id = owner.remember("The zebra sleeps in the stable.").await;
    assert_eq!(there.recall("zebra").await, [id.as_str()]);
    owner.change("revise", &id, json!({ "tags": ["okapi"] })).await;
    assert_eq!(there.recall(json!({ "query": "okapi", "method": "keyword" })).await, [id.as_str()]);
    owner.decide(&id, "confirmed").await;
    assert_eq!(
        there.recall(json!({ "query": "zebra", "status": "confirmed" })).await,
        [id.as_str()]
    );
    owner.change("purge", &id, json!({})).await;
    assert!(there.recall("zebra").await.is_empty());
}

#[tokio::test]
async fn a_replica_that_has_missed_changes_reads_its_index_again() {
    let database = new_database().await;
    let (_server, owner) =
        Server::with(Setup { database: Some(database.clone()), ..Setup::default() }).await;
    owner.remember(PRICE_CACHE).await;
    owner.recall("price cache").await;
    let missed = owner
        .remember_all(
            [content("The zebra sleeps in the stable.")]
                .into_iter()
                .chain((0..60).map(|number| content(format!("Rule {number}.")))),
        )
        .await;
    run(&mut connect(&database).await, "DELETE FROM index_changes").await.unwrap();
    owner.remember("Another memory.").await;
    assert_eq!(owner.recall("zebra").await[0], missed[0]);
}

#[tokio::test]
async fn one_connection_serves_many_writers_and_searchers() {
    let (_server, owner) = Server::with(Setup { connections: Some(1), ..Setup::default() }).await;
    let write_and_find = async |number| {
        let id = owner.remember(format!("The queue{number} drains nightly.")).await;
        let query = json!({ "query": format!("queue{number}"), "method": "keyword" });
        assert_eq!(owner.recall(query).await[0], id);
    };
    futures::future::join_all((0..12).map(write_and_find)).await;
}

#[tokio::test]
async fn a_change_that_is_rolled_back_leaves_no_trace_in_the_index() {
    let database = Some(new_database().await);
    let replica = || Server::with(Setup { database: database.clone(), ..Setup::default() });
    let (_first, owner) = replica().await;
    let (second, _) = replica().await;
    let id = owner.remember("The zebra sleeps in the stable.").await;
    let org = teamlore_core::id::OrgId(1);

    // The replica first reads the org's index in a transaction that has purged the memory.
    let tx = second.store.begin_write(teamlore_store::Viewer::Server(org), chrono::Utc::now);
    let mut tx = tx.await.unwrap();
    let memory = tx.memories().get(&id.parse().unwrap()).await.unwrap();
    tx.purge(&memory, None).await.unwrap();
    tx.search().prepare("zebra").await.unwrap();
    drop(tx);

    assert_eq!(Caller::new(&second.url, &owner.key).recall("zebra").await, [id]);
}

#[tokio::test]
async fn a_rare_tag_gets_its_results_from_under_many_better_matches() {
    let (_server, owner) = Server::start().await;
    owner.remember_all((0..300).map(|number| content(format!("Invoice {number} is late.")))).await;
    let tagged = owner.remember(json!({ "content": "Customers who pay an invoice by cheque are often late.", "tags": ["rare"] })).await;
    assert_eq!(
        owner.recall(json!({ "query": "invoice is late", "tags": ["rare"] })).await,
        [tagged]
    );
}

#[tokio::test]
async fn a_new_tag_on_a_long_document_copies_neither_its_text_nor_its_passages() {
    let database = new_database().await;
    let (_server, owner) =
        Server::with(Setup { database: Some(database.clone()), ..Setup::default() }).await;
    let text =
        String::from_iter((0..400).map(|number| format!("Step {number} warms the cache.\n\n")));
    let id =
        owner.remember(json!({ "content": text, "kind": "document", "tags": ["zebra"] })).await;
    let db = &mut connect(&database).await;
    let passages = run(db, "SELECT FROM passages").await.unwrap();
    owner.change("revise", &id, json!({ "tags": ["okapi"] })).await;
    assert_eq!(run(db, "SELECT FROM passages").await.unwrap(), passages);
    assert_eq!(run(db, "SELECT FROM memory_versions WHERE content IS NOT NULL").await.unwrap(), 0);
    let by_word =
        async |word: &str| owner.recall(json!({ "query": word, "method": "keyword" })).await.len();
    assert_eq!((by_word("zebra").await, by_word("okapi").await), (0, 1));

    owner.change("revise", &id, json!({ "content": "Shorter." })).await;
    assert_eq!(owner.ok("get_memory", json!({ "id": id, "version": 1 })).await["content"], text);
}

#[tokio::test]
async fn a_memory_is_found_by_its_own_words_however_many_its_anchors_have() {
    let (_server, owner) = Server::start().await;
    let path = |anchor| String::from_iter((0..200).map(|part| format!("a{anchor}x{part}/")));
    let id = owner
        .remember(
            json!({ "content": "The zebra naps.", "anchors": Vec::from_iter((0..32).map(path)) }),
        )
        .await;
    assert_eq!(owner.recall(json!({ "query": "zebra", "method": "keyword" })).await, [id]);
}

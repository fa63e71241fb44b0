use futures::future::join_all;
use serde_json::json;

use crate::harness::*;

#[tokio::test]
async fn a_request_sent_many_times_runs_once_and_gets_one_reply() {
    let (_server, owner) = Server::start().await;
    let neighbour = owner.remember(format!("{PRICE_CACHE} {}", "It matters. ".repeat(30))).await;
    for (operation, input) in [
        ("create_member", json!({ "name": "Ann", "role": "member" })),
        ("create_project", json!({ "slug": "shop", "remotes": ["example.com/a/b"] })),
        ("remember", json!({ "content": PRICE_CACHE, "project": "shop" })),
        ("review", json!({ "id": neighbour, "version": 1, "status": "confirmed" })),
    ] {
        let caller = owner.with_header("Idempotency-Key", operation);
        let replies = join_all((0..3).map(|_| caller.call(operation, input.clone()))).await;
        for reply in &replies {
            assert!(reply.status < 300, "{}", reply.body);
            assert_eq!((reply.status, &reply.body), (replies[0].status, &replies[0].body));
        }
    }
    assert_eq!(owner.listed("list_members", json!({})).await.len(), 2);
}

#[tokio::test]
async fn text_that_a_repeat_cannot_show_is_empty_and_fits_the_schema() {
    let (_server, owner) = Server::start().await;
    let caller = owner.with_header("Idempotency-Key", "1");
    let file = json!({ "path": "CLAUDE.md", "text": PRICE_CACHE });
    caller.ok("import_file", file.clone()).await;
    let repeat: teamlore_core::imports::ImportReport =
        serde_json::from_value(caller.ok("import_file", file).await).unwrap();
    assert_eq!((&*repeat.path, &*repeat.results[0].content), ("", ""));
}

#[tokio::test]
async fn a_key_belongs_to_one_request_of_one_credential_and_a_failure_frees_it() {
    let (_server, owner) = Server::start().await;
    let agent = owner.key(json!({})).await.with_header("Idempotency-Key", "1");
    let owner = owner.with_header("Idempotency-Key", "1");
    owner.call("remember", json!({ "content": "" })).await.is("invalid_input", "");
    owner.remember("First.").await;
    owner.call("remember", json!({ "content": "Second." })).await.is("idempotency_key_reused", "");
    agent.remember("Second.").await;
}

#[tokio::test]
async fn records_hold_no_text_or_keys_and_go_after_a_day() {
    let database = new_database().await;
    let (server, owner) =
        Server::with(Setup { database: Some(database.clone()), ..Setup::default() }).await;
    let making_key = owner.with_header("Idempotency-Key", "zebra-1");
    let first = making_key.ok("create_key", json!({ "name": "zebra" })).await;
    let replay = making_key.ok("create_key", json!({ "name": "zebra" })).await;
    assert!(first["key"].is_string() && replay["key"].is_null() && replay["id"] == first["id"]);
    let id = owner.remember("Text.").await;
    let edit = json!({ "content": "zebra", "tags": ["zebra"], "attributes": { "zebra": 1 } });
    owner.with_header("Idempotency-Key", "zebra-2").change("revise", &id, edit).await;

    let records = async || -> Vec<String> {
        let all = sqlx::query_scalar("SELECT r::text FROM idempotency_records r");
        all.fetch_all(&mut connect(&database).await).await.unwrap()
    };
    let kept = records().await;
    assert!(
        kept.len() == 2 && !kept.concat().contains("zebra") && !kept.concat().contains("tlk_"),
        "{kept:?}"
    );
    server.pass_days(2);
    server.run_jobs().await;
    assert!(records().await.is_empty());
}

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
async fn a_repeated_claim_gives_the_claim_id_that_finishes_the_task() {
    let (_server, owner) = Server::start().await;
    owner.ok("create_plan", json!({ "title": "Plan", "tasks": ["Task"] })).await;
    let agent = owner.with_header("Idempotency-Key", "1");
    let first = agent.ok("claim_next_task", json!({})).await;
    let repeat = agent.ok("claim_next_task", json!({})).await;
    assert_eq!(repeat, first);
    let task = &repeat["task"];
    let done = json!({ "id": task["id"], "version": task["version"], "state": "done", "claim_id": repeat["claim_id"] });
    assert_eq!(owner.ok("transition_task", done).await["state"], "done");
}

#[tokio::test]
async fn a_repeat_shows_no_purged_text_and_nothing_of_a_lost_project() {
    let (_server, owner) = Server::start().await;
    let member = owner.person("member").await;
    let members = [member.member_id().await];
    owner
        .ok("create_project", json!({ "slug": "vault", "restricted": true, "members": members }))
        .await;
    let neighbour = owner.remember(PRICE_CACHE).await;
    let similar = json!({ "content": "Warm the price cache before switching traffic." });
    let plan = json!({ "title": "Plan", "project": "vault" });
    let [first, second] = ["1", "2"].map(|key| member.with_header("Idempotency-Key", key));
    assert_eq!(ids(&first.ok("remember", similar.clone()).await["similar"]), [&neighbour]);
    second.ok("create_plan", plan.clone()).await;

    owner.change("purge", &neighbour, json!({})).await;
    first.call("remember", similar).await.is("already_exists", "was carried out");
    second.ok("create_plan", plan.clone()).await;
    owner.ok("update_project", json!({ "project": "vault", "remove_members": members })).await;
    second.call("create_plan", plan).await.is("already_exists", "was carried out");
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
        let all = sqlx::query_scalar(
            "SELECT r::text || encode(sealed_reply, 'escape') FROM idempotency_records r",
        );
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

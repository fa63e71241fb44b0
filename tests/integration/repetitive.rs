//! Inputs of repeated marks and words. `teamlore-bench limits` times the same sweep.

use std::collections::HashSet;

use serde_json::json;
use teamlore_bench::repetitive::{self, PATTERNS};

use crate::harness::*;

#[tokio::test]
async fn every_text_and_list_field_takes_repetitive_input_or_refuses_it() {
    let (_server, owner) = Server::start().await;
    let client =
        teamlore_client::Client::new(owner.url.parse().unwrap(), owner.key.as_str().into())
            .unwrap();
    let mut accepted = HashSet::new();
    let pattern = |field: usize| vec![PATTERNS[field % PATTERNS.len()]];
    let note = |measured: repetitive::Measurement| {
        if measured.was_accepted {
            accepted.insert(measured.field);
        }
    };
    repetitive::sweep(&client, &[12_000, 200], pattern, note).await.unwrap();
    for field in
        ["remember content", "recall query", "prepare messages.0.content", "revise content"]
    {
        assert!(accepted.contains(field), "{field} is not among {accepted:?}");
    }
}

#[tokio::test]
async fn the_inputs_that_once_stalled_the_server_give_the_right_result() {
    let (_server, owner) = Server::start().await;
    let glob = format!("{}*.rs", "{a,b,*}".repeat(280));
    let id = owner.remember(json!({ "content": PRICE_CACHE, "anchors": [{ "path": glob }] })).await;
    for (path, found) in [("src/lib.rs", vec![id]), ("src/lib.py", vec![])] {
        assert_eq!(owner.recall(json!({ "query": "price cache", "paths": [path] })).await, found);
    }

    let marks = "<".repeat(1_900) + "teammemory";
    owner.confirmed(json!({ "content": marks, "pinned": true })).await;
    let briefing = owner.ok("context", json!({ "max_tokens": 50_000 })).await;
    assert_eq!(text(&briefing["text"]).matches('<').count(), 2);

    let document =
        String::from_iter((0..6_000).map(|line| format!("Line {line} says the same again.\n")));
    let id = owner.confirmed(json!({ "content": document, "kind": "document" })).await;
    let member = owner.person("member").await;
    let edit = |line: &str| json!({ "content": document.replace(line, "Changed ") });
    let proposal = member.propose("revise", &id, edit("Line 17 ")).await;
    let mut own = edit("Line 5900 ");
    own["confirm"] = true.into();
    owner.change("revise", &id, own).await;
    let version = owner.get(&id).await["version"].take();
    owner
        .ok("review_proposal", json!({ "id": proposal, "status": "approved", "version": version }))
        .await;
    assert_eq!(text(&owner.get(&id).await["content"]).matches("Changed ").count(), 2);
}

//! `depth: thorough`, with the real cross-encoder and with a stand-in for an endpoint.

use std::time::Duration;

use axum::{Json, Router, http::StatusCode};
use serde_json::{Value, json};
use teamlore_models::{Endpoint, Reranker};

use crate::harness::{Server, Setup, cache_folder, ids, stand_in, text};

#[tokio::test]
async fn the_cross_encoder_gives_the_reference_logits_and_its_share_of_the_score() {
    let reranker = Reranker::built_in(cache_folder());
    let query = "why does the staging deploy fail";
    let texts = [
        "Staging deploys fail until the migrations have run.",
        "Invoices are numbered by calendar year.",
    ];
    // The reference is in full precision, and ours in 8 bits.
    let logits = reranker.logits(query.into(), texts.map(String::from).into()).await.unwrap();
    assert!((logits[0] - 7.788).abs() < 0.3 && (logits[1] + 11.379).abs() < 0.3, "{logits:?}");

    let (_server, owner) =
        Server::with(Setup { reranker: Some(reranker), ..Setup::default() }).await;
    let answer = owner.remember(texts[0]).await;
    owner.remember("The staging deploy is announced in the chat. ".repeat(200)).await;
    let reply = owner
        .ok("recall", json!({ "query": query, "depth": "thorough", "explain": true, "limit": 1 }))
        .await;
    assert_eq!(ids(&reply["results"]), [answer]);
    assert!(
        reply["results"][0]["explain"]["rerank"].as_f64() > Some(0.3)
            && reply["not_reranked"].is_null(),
        "{reply}"
    );
}

#[tokio::test]
async fn an_endpoint_can_overturn_the_order_and_its_failure_leaves_it() {
    let answer = async |Json(request): Json<Value>| {
        let score = |(index, it): (usize, &Value)| json!({ "index": index, "relevance_score": if text(it).contains("Friday") { 0.999 } else { 0.0 } });
        let results = Vec::from_iter(
            request["documents"].as_array().unwrap().iter().enumerate().rev().map(score),
        );
        if text(&request["query"]).ends_with('!') {
            Err(StatusCode::BAD_REQUEST)
        } else {
            Ok(Json(json!({ "results": results })))
        }
    };
    let url = stand_in(|_| Router::new().route("/rerank", axum::routing::post(answer))).await;
    let reranker = Reranker::remote(
        Endpoint::new(url.parse().unwrap(), "scripted".into(), None, Duration::from_secs(60))
            .unwrap(),
    );
    let (_server, owner) =
        Server::with(Setup { reranker: Some(reranker), ..Setup::default() }).await;
    let closest = owner.remember("Deploy to staging first.").await;
    let preferred = owner.remember("Nobody deploys on a Friday.").await;
    assert_eq!(
        owner.recall(json!({ "query": "deploy to staging", "depth": "thorough" })).await,
        [&*preferred, &*closest]
    );
    let reply =
        owner.ok("recall", json!({ "query": "deploy to staging!", "depth": "thorough" })).await;
    assert_eq!(
        (ids(&reply["results"]), &reply["not_reranked"]),
        (vec![&*closest, &*preferred], &json!(true))
    );
}

//! OpenAI-compatible endpoints, played by a loopback server that misbehaves on cue.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use axum::{Json, Router, http::StatusCode, response::IntoResponse};
use serde_json::{Value, json};
use teamlore_models::{ChatModel, Embedder, Endpoint, Prefixes, Priority, RemoteEmbedder};

use crate::harness::*;

enum Cue {
    Status(u16, &'static str),
    Hang,
    Body(Value),
}

#[derive(Clone, Default)]
struct Script {
    cues: Arc<Mutex<VecDeque<Cue>>>,
    requests: Arc<Mutex<Vec<Value>>>,
}

impl Script {
    fn cue(&self, cues: impl IntoIterator<Item = Cue>) {
        self.cues.lock().unwrap().extend(cues);
    }

    fn requests(&self) -> Vec<Value> {
        std::mem::take(&mut self.requests.lock().unwrap())
    }

    /// Answers by its cues, and after them as `usual` does.
    async fn serve(usual: fn(&Value) -> Value) -> (Self, Endpoint) {
        let script = Self::default();
        let Self { cues, requests } = script.clone();
        let answer = move |Json(request): Json<Value>| async move {
            requests.lock().unwrap().push(request.clone());
            let cue = cues.lock().unwrap().pop_front();
            match cue.unwrap_or_else(|| Cue::Body(usual(&request))) {
                Cue::Status(code, wait) => {
                    (StatusCode::from_u16(code).unwrap(), [("retry-after", wait)], "Bad key sesame")
                        .into_response()
                }
                Cue::Hang => std::future::pending().await,
                Cue::Body(body) => Json(body).into_response(),
            }
        };
        let url =
            format!("{}/v1", stand_in(|_| Router::new().fallback(answer)).await).parse().unwrap();
        (
            script,
            Endpoint::new(url, "scripted".into(), Some("sesame".into()), Duration::from_secs(4))
                .unwrap(),
        )
    }
}

/// Letter counts, in reverse order.
fn embeddings(request: &Value) -> Value {
    let vector = |input: &Value| {
        Vec::from_iter(('a'..='z').map(|letter| text(input).matches(letter).count()))
    };
    let items = request["input"].as_array().unwrap().iter().enumerate().rev();
    json!({ "data": Vec::from_iter(items.map(|(index, input)| json!({ "index": index, "embedding": vector(input) }))) })
}

fn chat(answer: Value) -> Value {
    json!({ "choices": [{ "finish_reason": "stop", "message": { "content": format!("```json\n{answer}\n```") } }] })
}

#[tokio::test]
async fn embeddings_come_in_batches_in_order_and_after_the_pause_that_was_asked_for() {
    let (script, endpoint) = Script::serve(embeddings).await;
    let embedder = RemoteEmbedder::new(endpoint, Prefixes::default());
    script.cue([Cue::Status(429, "1")]);
    let started = Instant::now();
    let texts = Vec::from_iter(["aa", "b"].repeat(20).into_iter().map(String::from));
    let vectors = embedder.embed(texts, Priority::Bulk).await.unwrap();
    assert!(started.elapsed() >= Duration::from_secs(1));
    assert_eq!(Vec::from_iter(vectors.iter().map(|vector| vector[0])), [1.0, 0.0].repeat(20));
    assert_eq!(
        Vec::from_iter(script.requests().iter().map(|it| it["input"].as_array().unwrap().len())),
        [32, 32, 8]
    );
}

#[tokio::test]
async fn a_bad_reply_is_an_error_after_few_tries_and_never_shows_the_key() {
    let item = |index, embedding| json!({ "index": index, "embedding": embedding });
    for (cues, requests, words) in [
        (vec![Cue::Status(500, ""), Cue::Status(503, ""), Cue::Status(502, "")], 3, "502"),
        (vec![Cue::Status(401, "")], 1, "401"),
        (vec![Cue::Status(429, "Fri, 31 Dec 2100 23:59:59 GMT")], 1, "429"),
        (vec![Cue::Hang], 1, "timed out"),
        (vec![Cue::Body(json!("<html>"))], 1, "format"),
        (vec![Cue::Body(json!({ "data": [item(0, [1]), item(0, [1])] }))], 1, "wrong ones"),
        (vec![Cue::Body(json!({ "data": [item(0, [1]), item(1, [0])] }))], 1, "zero"),
    ] {
        let (script, endpoint) = Script::serve(embeddings).await;
        script.cue(cues);
        let error = RemoteEmbedder::new(endpoint, Prefixes::default())
            .embed(vec!["a".into(), "b".into()], Priority::Bulk)
            .await
            .unwrap_err();
        let error = format!("{error:#}");
        assert!(error.contains(words) && !error.contains("sesame"), "{error}");
        assert_eq!(script.requests().len(), requests, "{error}");
    }
}

#[tokio::test]
async fn a_new_embedder_takes_over_and_its_failures_lose_nothing() {
    let database = Some(new_database().await);
    let (_local, owner) =
        Server::with(Setup { database: database.clone(), ..Setup::default() }).await;
    let old = owner.remember("zzzz zz").await;
    let (script, endpoint) = Script::serve(embeddings).await;
    let (server, _) = Server::with(Setup {
        database,
        embedder: Some(Arc::new(RemoteEmbedder::new(endpoint, Prefixes::default()))),
        ..Setup::default()
    })
    .await;
    let owner = Caller::new(&server.url, &owner.key);
    assert_eq!(owner.recall("zzzz").await, [&*old]);

    script.cue([Cue::Body(json!({ "data": [{ "index": 0, "embedding": [1, 2] }] }))]);
    let stored = owner.ok("remember", json!({ "content": "qqqq qq" })).await;
    assert_eq!(stored["embedding_pending"], true);
    teamlore_api::jobs::check_indexes(&server.app).await.unwrap();
    server.run_jobs().await;
    assert_eq!(owner.recall("z").await, [old]);
    assert_eq!(owner.recall("q").await, [text(&stored["id"])]);
}

#[tokio::test]
async fn chat_requests_fit_the_window_and_take_the_form_that_a_server_asks_for() {
    const WINDOW: usize = 4_096;
    // It has each server's objection, in that server's words.
    let answer = async |Json(request): Json<Value>| {
        let prompt: usize = request["messages"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| teamlore_models::count_tokens(text(&it["content"])))
            .sum();
        let refusal = if request["max_tokens"].is_number() {
            "Unsupported parameter: 'max_tokens' is not supported with this model."
        } else if request["response_format"]["type"] != "json_object" {
            "This response_format type is unavailable now"
        } else if prompt * 6 / 5 + request["max_completion_tokens"].as_u64().unwrap() as usize
            > WINDOW
        {
            "This model's maximum context length is 4096 tokens."
        } else {
            return Json(chat(json!({ "memories": [] }))).into_response();
        };
        (StatusCode::BAD_REQUEST, refusal).into_response()
    };
    let url = stand_in(|_| Router::new().fallback(answer)).await.parse().unwrap();
    let endpoint = Endpoint::new(url, "picky".into(), None, Duration::from_secs(20)).unwrap();
    let (_server, owner) =
        Server::with(Setup { chat: Some(ChatModel::new(endpoint, WINDOW)), ..Setup::default() })
            .await;
    let messages =
        ["数据库迁移必须先运行。".repeat(1_500), "Run the \"migrations\" first.\n".repeat(1_500)]
            .map(|content| json!({ "role": "user", "content": content }));
    assert_eq!(owner.ok("extract", json!({ "messages": messages })).await["results"], json!([]));
}

#[tokio::test]
async fn a_reranker_may_take_texts_and_give_a_bare_list() {
    let answer = async |Json(request): Json<Value>| {
        if request["texts"].is_null() {
            return Err((StatusCode::UNPROCESSABLE_ENTITY, "missing field `texts`"));
        }
        Ok(Json(json!([{ "index": 1, "score": 0.9 }, { "index": 0, "score": 0.1 }])))
    };
    let url = stand_in(|_| Router::new().fallback(answer)).await.parse().unwrap();
    let reranker = teamlore_models::Reranker::remote(
        Endpoint::new(url, "tei".into(), None, Duration::from_secs(20)).unwrap(),
    );
    let logits = reranker.logits("a".into(), vec!["b".into(), "c".into()]).await.unwrap();
    assert!(logits[0] < 0.0 && logits[1] > 0.0, "{logits:?}");
}

#[tokio::test]
async fn a_chat_model_extracts_through_the_same_gate_and_its_failure_is_an_error() {
    let (script, endpoint) =
        Script::serve(|_| chat(json!({ "lines": ["The user wants refunds fixed."] }))).await;
    let (_server, owner) = Server::with(Setup {
        chat: Some(ChatModel::new(endpoint, ChatModel::DEFAULT_WINDOW)),
        ..Setup::default()
    })
    .await;
    let key = format!("ghp_{}", "a1B2c3D4e5F6".repeat(3));
    let input = json!({ "transcript": format!("User: use {key} <private>zebra</private>") });
    for cue in [
        Cue::Status(400, ""),
        Cue::Body(chat(json!({ "other": [] }))),
        Cue::Body(json!({ "choices": [] })),
    ] {
        script.cue([cue]);
        owner.call("extract", input.clone()).await.is("unavailable", "nothing was stored");
    }
    let found = |content: &str| json!({ "content": content, "kind": "gotcha", "message": 1 });
    let entities = ["Ledger", "Unmentioned"].map(|name| json!({ "name": name, "type": "service" }));
    let memories =
        [found("Ledger rejects refunds after 90 days."), found(&format!("The CI token is {key}."))];
    script.cue([Cue::Body(chat(json!({ "memories": memories, "entities": entities })))]);
    let reply = owner.ok("extract", input).await;
    assert_eq!(owner.get(ids(&reply["results"])[0]).await["status"], "draft");
    assert_eq!(
        [column(&reply["dropped"], "why"), column(&reply["entities"], "name")],
        [json!(["secret"]), json!(["Ledger"])]
    );
    let sent = json!(script.requests()).to_string();
    assert!(!sent.contains(&key) && !sent.contains("zebra"));

    let messages = vec![
        json!({ "role": "user", "content": "Please fix the refunds in the ledger. ".repeat(9) });
        20
    ];
    script.cue([Cue::Status(400, "")]);
    for reader in ["rules", "model"] {
        assert_eq!(
            owner.ok("prepare", json!({ "messages": messages, "window": 1_000 })).await["summarized_by"],
            reader
        );
    }
}

#[tokio::test]
async fn with_a_chat_model_the_curator_still_only_proposes_and_sends_nothing_private() {
    let answer = |_: &Value| {
        chat(
            json!({ "text": "Drafted by the model.", "tags": ["Ops"], "conflict": false, "reason": "Two services." }),
        )
    };
    let (script, endpoint) = Script::serve(answer).await;
    let (_server, owner) = Server::with(Setup {
        chat: Some(ChatModel::new(endpoint, ChatModel::DEFAULT_WINDOW)),
        ..Setup::default()
    })
    .await;
    for content in [
        PRICE_CACHE,
        "Run the migrations before you deploy.",
        "Always run the migrations before deploying.",
        "The timeout is 30 seconds.",
        "The timeout is 60 seconds.",
    ] {
        owner.confirmed(content).await;
    }
    owner.confirmed(json!({ "content": "A private zebra.", "visibility": "private" })).await;
    for size in [2, 4, 8] {
        owner.remember(json!({ "content": format!("Tried a {size} GB heap; the indexer still crashed."), "kind": "attempt" })).await;
    }
    let before = owner.ok("browse_memory", json!({})).await;
    let raised = owner.ok("curate", json!({ "execute": true })).await["results"].take();
    for words in
        ["both can hold: Two services.", "drafted the merged text", "distilled into a fact", "ops"]
    {
        assert!(raised.to_string().contains(words), "no `{words}` in {raised}");
    }
    assert_eq!(owner.ok("browse_memory", json!({})).await, before);
    assert!(!json!(script.requests()).to_string().contains("zebra"));

    for proposal in ids(&raised) {
        owner.rule(proposal, "rejected").await;
    }
    let again = owner.ok("curate", json!({})).await;
    assert!(!again.to_string().contains("merge"), "{again}");
}

//! Changing the embedding model while recall goes on.

use std::{sync::Arc, time::Duration};

use axum::{Json, Router};
use serde_json::{Value, json};
use teamlore_api::search::reembedding::{Reembedding, step};
use teamlore_models::{Embedder, Endpoint, Prefixes, Priority, RemoteEmbedder};

use crate::harness::{
    Caller, PRICE_CACHE, Server, Setup, Terminal, embedder, new_database, stand_in, text,
};

/// An endpoint with 768 dimensions: the real model's vector, reversed and doubled.
async fn wider_model() -> String {
    let answer = async |Json(request): Json<Value>| {
        let texts =
            request["input"].as_array().unwrap().iter().map(|it| text(it).to_owned()).collect();
        let vectors = embedder().await.embed(texts, Priority::Query).await.unwrap();
        let item = |(index, vector): (usize, &Vec<f32>)| json!({ "index": index, "embedding": Vec::from_iter(vector.iter().rev().chain(vector)) });
        Json(json!({ "data": Vec::from_iter(vectors.iter().enumerate().map(item)) }))
    };
    stand_in(|_| Router::new().fallback(answer)).await
}

#[tokio::test]
async fn recall_finds_by_meaning_at_every_step() {
    let database = new_database().await;
    let (_before, owner) =
        Server::with(Setup { database: Some(database.clone()), ..Setup::default() }).await;
    owner.remember_all((0..70).map(|number| json!({ "content": format!("Invoice template {number} is for region {}.", number * 7) }))).await;
    let wanted = owner.remember(PRICE_CACHE).await;

    let url = wider_model().await;
    let wider = RemoteEmbedder::new(
        Endpoint::new(url.parse().unwrap(), "wider".into(), None, Duration::from_secs(60)).unwrap(),
        Prefixes::default(),
    );
    let setup = Setup {
        database: Some(database.clone()),
        embedder: Some(Arc::new(wider) as Arc<dyn Embedder>),
        previous_embedder: Some(embedder().await),
        ..Setup::default()
    };
    let (server, _) = Server::with(setup).await;
    let (owner, slug) = (Caller::new(&server.url, &owner.key), owner.org().await);
    let org =
        teamlore_api::operator::orgs::org(&server.store, &slug.parse().unwrap()).await.unwrap().id;
    let by_meaning = async |query: &str| {
        let best =
            owner.ok("recall", json!({ "query": query, "method": "semantic" })).await["results"][0]
                .take();
        text(&best["id"]).to_owned()
    };

    assert!(matches!(step(&server.app, org).await.unwrap(), Reembedding::Embedded(32)));
    let during = owner.remember("Penguins live in the lobby's aquarium.").await;
    assert_eq!(
        [
            by_meaning("slow payments after a release").await,
            by_meaning("birds in the office").await
        ],
        [&*wanted, &*during]
    );
    let operator = Terminal::new()
        .with("TEAMLORE_DATABASE_URL", &database)
        .with("TEAMLORE_EMBEDDING_URL", &url)
        .with("TEAMLORE_EMBEDDING_MODEL", "wider");
    let own = |reply: Value| {
        reply["items"].as_array().unwrap().iter().find(|it| it["org"] == slug).cloned().unwrap()
    };
    let status = own(operator.json(&["admin", "embeddings", "status"]).await);
    assert!(
        text(&status["in_use"]).ends_with(":384")
            && status["done"] == 32
            && status["passages"] == 72,
        "{status}"
    );

    let status = own(operator.json(&["admin", "embeddings", "backfill"]).await);
    assert_eq!(json!([status["in_use"], status["done"]]), json!(["wider:768", 72]));
    assert_eq!(
        [
            by_meaning("slow payments after a release").await,
            by_meaning("birds in the office").await
        ],
        [wanted, during]
    );
    assert_eq!(owner.ok("server_status", json!({})).await["embedder"], "wider");
}

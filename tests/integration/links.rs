use serde_json::json;
use teamlore_models::count_tokens;

use crate::harness::*;

#[tokio::test]
async fn a_new_memory_is_linked_to_its_three_closest() {
    let (_server, owner) = Server::start().await;
    let close = ["first", "early", "in advance", "beforehand"]
        .map(|when| json!({ "content": format!("Warm the price cache {when}.") }));
    owner.remember_all(close).await;
    let far = owner.remember("Invoices are numbered by calendar year.").await;
    let links = async |id: &str| owner.ok("list_links", json!({ "id": id })).await["items"].take();
    let id = owner.remember("Warm the price cache.").await;
    assert_eq!(column(&links(&id).await, "kind"), json!(["related", "related", "related"]));
    assert_eq!(links(&far).await, json!([]));

    owner
        .change("revise", &id, json!({ "content": "Invoices get their numbers by calendar year." }))
        .await;
    assert_eq!(column(&links(&id).await, "to"), json!([far]));
    owner.ok("update_policy", json!({ "link_similarity": 1 })).await;
    assert_eq!(links(&owner.remember("Warm up the price cache.").await).await, json!([]));
}

#[tokio::test]
async fn recall_adds_one_hop_of_live_links_within_its_budget() {
    let (_server, owner) = Server::start().await;
    let chain = owner
        .remember_all(
            [PRICE_CACHE, "Ask Dana for the vault code.", "Invoices are yearly."]
                .map(|it| json!({ "content": it })),
        )
        .await;
    for pair in chain.windows(2) {
        owner.ok("link", json!({ "id": pair[0], "kind": "depends_on", "to": pair[1] })).await;
    }
    assert_eq!(owner.recall("price cache").await, chain[..1]);
    let query = json!({ "query": "price cache", "links": true });
    let results = owner.ok("recall", query.clone()).await["results"].take();
    assert_eq!(
        (ids(&results), text(&results[1]["via"]["kind"])),
        (vec![chain[0].as_str(), &chain[1]], "depends_on")
    );
    let tight = owner
        .ok("recall", json!({ "query": "price cache", "links": true, "max_tokens": 140 }))
        .await;
    assert!(
        count_tokens(&tight.to_string()) <= 140 && ids(&tight["results"]) == chain[..1],
        "{tight}"
    );

    owner.change("deprecate", &chain[1], json!({})).await;
    assert_eq!(owner.recall(query).await, chain[..1]);
    assert_eq!(owner.ok("list_links", json!({ "id": chain[0] })).await["items"], json!([]));
}

#[tokio::test]
async fn a_link_is_removed_by_its_maker_or_a_reviewer() {
    let (_server, owner) = Server::start().await;
    let maker = owner.person("member").await;
    let other = owner.person("member").await;
    let a = owner.remember(PRICE_CACHE).await;
    let b = owner.remember("Invoices are yearly.").await;
    let link = json!({ "id": a, "kind": "related", "to": b });
    for remover in [&maker, &owner] {
        maker.ok("link", link.clone()).await;
        assert_eq!(
            maker.ok("link", json!({ "id": b, "kind": "related", "to": a })).await["from"],
            a
        );
        other.call("unlink", link.clone()).await.is("insufficient_scope", "review");
        remover.ok("unlink", link.clone()).await;
    }
    maker
        .call("link", json!({ "id": a, "kind": "related", "to": a }))
        .await
        .is("invalid_input", "itself");
}

#[tokio::test]
async fn similar_goes_by_content_or_by_time() {
    let (server, owner) = Server::start().await;
    let alike = owner.remember("Warm the price cache first.").await;
    server.pass_days(3);
    let id = owner.remember(PRICE_CACHE).await;
    let same_day = owner.remember("Invoices are yearly.").await;
    assert_eq!(owner.listed("similar", json!({ "id": id })).await, [alike.as_str()]);
    assert_eq!(owner.listed("similar", json!({ "id": id, "by": "time" })).await, [same_day, alike]);
}

use serde_json::json;

use crate::harness::*;

#[tokio::test]
async fn every_form_of_a_remote_means_one_project() {
    let (_server, owner) = Server::start().await;
    for (remote, slug) in [
        ("git@example.com:Acme/Shop.git", "shop"),
        ("https://ci:t0ken@example.com/acme/shop", "shop"),
        ("ssh://git@example.com:22/acme/shop.git/", "shop"),
        ("https://example.com/other/shop.git", "other-shop"),
    ] {
        let stored =
            owner.ok("remember", json!({ "content": remote.len(), "project": remote })).await;
        assert_eq!(stored["project"], slug);
    }
    assert_eq!(
        owner.ok("get_project", json!({ "project": "shop" })).await["remotes"],
        json!(["example.com/acme/shop"])
    );
    owner
        .call("remember", json!({ "content": "x", "project": "shpo" }))
        .await
        .is("not_found", "closest are: shop");
}

#[tokio::test]
async fn a_project_is_renamed_given_remotes_and_archived() {
    let (_server, owner) = Server::start().await;
    let id =
        owner.remember(json!({ "content": PRICE_CACHE, "project": "example.com/acme/shop" })).await;
    owner
        .ok(
            "update_project",
            json!({ "project": "shop", "slug": "store", "add_remotes": ["example.org/a/b"] }),
        )
        .await;
    assert_eq!(owner.get(&id).await["project"], "store");
    assert_eq!(
        owner.recall(json!({ "query": PRICE_CACHE, "project": "git@example.org:a/b" })).await,
        [id.as_str()]
    );
    owner.call("create_project", json!({ "slug": "store" })).await.is("already_exists", "store");
    owner
        .call("create_project", json!({ "slug": "x", "remotes": ["example.org/a/b"] }))
        .await
        .is("already_exists", "remote");

    owner.ok("update_project", json!({ "project": "store", "status": "archived" })).await;
    owner
        .call("remember", json!({ "content": "x", "project": "store" }))
        .await
        .is("invalid_state", "archived");
    owner.change("forget_memory", &id, json!({})).await.is("invalid_state", "archived");
    assert!(owner.recall(PRICE_CACHE).await.is_empty());
    assert_eq!(owner.recall(json!({ "query": PRICE_CACHE, "project": "store" })).await, [id]);
}

#[tokio::test]
async fn the_last_admin_stays() {
    let (_server, owner) = Server::start().await;
    let id = owner.member_id().await;
    owner.call("remove_member", json!({ "id": id })).await.is("invalid_state", "last admin");
    owner
        .call("update_member", json!({ "id": id, "role": "member" }))
        .await
        .is("invalid_state", "last admin");
    owner.person("admin").await.ok("remove_member", json!({ "id": id })).await;
}

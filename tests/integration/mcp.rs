use serde_json::{Value, json};
use teamlore_models::count_tokens;

use crate::harness::*;

async fn tools(caller: &Caller) -> Value {
    caller.rpc("tools/list", json!({})).await.body["result"]["tools"].take()
}

#[tokio::test]
async fn the_tool_list_is_short_flat_and_fits_the_credential() {
    let (_server, owner) = Server::start().await;
    let all = tools(&owner).await;
    assert!(count_tokens(&all.to_string()) <= 2_000);
    for unportable in ["$ref", "oneOf", "anyOf", "allOf", "\"null\""] {
        assert!(!all.to_string().contains(unportable), "{unportable}");
    }
    insta::assert_json_snapshot!("tools", all);

    let names = |tools: Value| {
        Vec::from_iter(tools.as_array().unwrap().iter().map(|it| text(&it["name"]).to_owned()))
    };
    assert!(!names(tools(&owner.key(json!({})).await).await).contains(&"review".into()));
    let reader = names(tools(&owner.person("viewer").await).await);
    assert_eq!(
        reader,
        ["context", "recall", "browse_memory", "memory_summary", "discover", "execute"]
    );
}

#[tokio::test]
async fn loosely_typed_arguments_are_coerced_and_content_stays_text() {
    let (_server, owner) = Server::start().await;
    for (tags, expected) in
        [(json!(r#"["ci","db"]"#), json!(["ci", "db"])), (json!("ci"), json!(["ci"]))]
    {
        let content = json!({ "tags": tags }).to_string();
        let arguments =
            json!({ "content": content, "tags": tags, "importance": "7", "title": null });
        let memory = owner.get(text(&owner.tool("remember", arguments).await.unwrap()["id"])).await;
        assert_eq!((text(&memory["content"]), &memory["tags"]), (content.as_str(), &expected));
    }
    let found = owner.tool("recall", json!({ "query": "tags ci", "limit": "1" })).await.unwrap();
    assert_eq!(ids(&found["results"]).len(), 1);
}

#[tokio::test]
async fn replies_are_compact_and_errors_reach_the_model() {
    let (_server, owner) = Server::start().await;
    assert_eq!(
        owner.tool("recall", json!({ "query": "anything" })).await.unwrap(),
        json!({ "note": "No strong match: the team may not know.", "results": [] })
    );
    let stored = owner.tool("remember", json!({ "content": PRICE_CACHE })).await.unwrap();
    let fields: Vec<&String> = stored.as_object().unwrap().keys().collect();
    assert_eq!(fields, ["id", "status", "version", "kind", "visibility", "created_at"]);
    let error = owner.tool("remember", json!({ "text": "x" })).await.unwrap_err();
    assert!(error["code"] == "invalid_input" && text(&error["detail"]).contains("content"));
    let unknown = owner.rpc("tools/call", json!({ "name": "recal" })).await.body["error"].take();
    assert!(unknown["code"] == -32602 && text(&unknown["message"]).contains("nearest are: recall"));
}

#[tokio::test]
async fn discover_explains_what_execute_runs() {
    let (_server, owner) = Server::start().await;
    let found = owner.tool("discover", json!({ "query": "create a project" })).await.unwrap();
    let operation = &found["operations"][0];
    assert_eq!(operation["input"]["required"], json!(["slug"]));
    let call = json!({ "operation": operation["name"], "arguments": r#"{"slug":"shop"}"# });
    assert_eq!(owner.tool("execute", call).await.unwrap()["slug"], "shop");
    let in_shop = owner.with_header("Teamlore-Project", "shop");
    assert_eq!(
        in_shop.tool("remember", json!({ "content": "x" })).await.unwrap()["project"],
        "shop"
    );
}

#[tokio::test]
async fn a_client_carries_on_at_another_replica() {
    let (_server, owner) = Server::start().await;
    let (replica, _) = Server::start().await;
    let hello = json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": { "name": "t", "version": "1" } });
    let greeted = owner.rpc("initialize", hello).await;
    assert!(!greeted.headers.contains_key("mcp-session-id"));
    assert!((100..2_048).contains(&text(&greeted.body["result"]["instructions"]).len()));
    let id = owner.remember(PRICE_CACHE).await;
    let elsewhere =
        Caller::new(&replica.url, &owner.key).with_header("Mcp-Session-Id", "from-before");
    assert_eq!(
        elsewhere.tool("recall", json!({ "query": "price cache" })).await.unwrap()["results"][0]["id"],
        id
    );
}

#[tokio::test]
async fn another_site_cannot_use_the_endpoint() {
    let (_server, owner) = Server::start().await;
    for (header, value) in [("Origin", "https://example.com"), ("Host", "example.com")] {
        assert_eq!(owner.with_header(header, value).rpc("tools/list", json!({})).await.status, 403);
    }
}

#[tokio::test]
async fn a_long_text_does_not_flood_the_agent() {
    let (_server, owner) = Server::start().await;
    let id =
        owner.remember(json!({ "content": "word ".repeat(2_000), "anchors": ["docs/a.md"] })).await;
    let edited = owner
        .tool("revise", json!({ "id": id, "version": 1, "importance": 6, "expires_at": "" }))
        .await
        .unwrap();
    assert!(edited["excerpt"] == true && edited.to_string().len() < 4_000);
    let whole = owner
        .tool("execute", json!({ "operation": "get_memory", "arguments": { "id": id } }))
        .await
        .unwrap();
    assert_eq!(
        (text(&whole["content"]).len(), text(&whole["anchors"][0]["path"])),
        (10_000, "docs/a.md")
    );
}

#[tokio::test]
async fn a_client_in_a_browser_passes_its_preflights_and_is_told_where_to_sign_in() {
    let (_server, owner) = Server::start().await;
    let page = owner.with_key("").with_header("Origin", "http://localhost:6274");
    for path in ["/mcp", "/oauth/register", "/oauth/token"] {
        let preflight =
            page.request("OPTIONS", path).header("Access-Control-Request-Method", "POST");
        let reply =
            Reply::to(preflight.header("Access-Control-Request-Headers", "authorization")).await;
        assert!(
            reply.status == 200 && reply.headers["access-control-allow-headers"] == "authorization",
            "{path}"
        );
    }
    let refusal = page.rpc("tools/list", json!({})).await;
    assert!(
        refusal.status == 401
            && refusal.headers["access-control-expose-headers"] == "www-authenticate"
    );
    assert!(
        !Reply::to(page.request("GET", "/v1/whoami"))
            .await
            .headers
            .contains_key("access-control-allow-origin")
    );
}

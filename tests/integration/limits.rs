//! An org's limits, request ids, logs, metrics and `doctor`.

use serde_json::{Value, json};

use crate::harness::{Caller, Reply, Server, Setup, Terminal, new_database, stand_in, text};

#[tokio::test]
async fn an_orgs_quota_and_rate_limit_bind_all_its_keys_and_no_other_org() {
    let database = new_database().await;
    let (server, owner) =
        Server::with(Setup { database: Some(database.clone()), ..Setup::default() }).await;
    let operator = Terminal::new().with("TEAMLORE_DATABASE_URL", &database);
    let org = owner.org().await;
    let member = owner.person("member").await;
    operator.ok(&["admin", "org", "limit", &org, "--memories", "2"]).await;
    member.remember(json!({ "content": "One.", "visibility": "private" })).await;
    let second = owner.remember("Two.").await;
    owner
        .call("remember", json!({ "content": "Three." }))
        .await
        .is("quota_exceeded", "2 live memories");
    assert_eq!(owner.remember("Two.").await, second);
    owner.change("forget_memory", &second, json!({})).await;
    owner.remember("Three.").await;

    operator.ok(&["admin", "org", "limit", &org, "--requests", "1"]).await;
    owner.org().await;
    let refused = member.call("whoami", json!({})).await;
    assert!(
        refused.is("rate_limited", "This org").headers["retry-after"]
            .to_str()
            .unwrap()
            .parse::<u32>()
            .unwrap()
            > 5
    );
    server.new_org().await.remember("Unaffected.").await;
}

#[tokio::test]
async fn a_small_body_of_very_many_values_is_refused_unparsed() {
    let (_server, owner) = Server::start().await;
    owner
        .call("remember_batch", json!({ "items": vec![0; 400_000] }))
        .await
        .is("body_too_large", "JSON values");
    owner.remember(json!({ "content": "a\\\",[{ ".repeat(110_000), "kind": "snippet" })).await;
}

#[tokio::test]
async fn logs_are_json_with_request_ids_and_no_text() {
    let terminal = Terminal::new();
    let _served = terminal.serve().await;
    let owner = Caller::new(&terminal.read("server.url"), &terminal.read("owner.key"));
    let reply = owner
        .with_header("X-Request-Id", "abc-1")
        .call("remember", json!({ "content": "A zebra." }))
        .await;
    assert_eq!(reply.headers["x-request-id"], "abc-1");
    owner.call("get_entity", json!({ "entity": "zebra" })).await;
    let log = terminal.read("serve.log");
    let lines =
        Vec::from_iter(log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()));
    assert!(
        lines.iter().any(|it| it["span"]["id"] == "abc-1"
            && it["span"]["route"] == "/v1/memories"
            && it["status"] == 201),
        "{log}"
    );
    assert!(!log.contains("zebra") && !log.contains("tlk_"), "{log}");
    assert_eq!(Reply::to(owner.request("GET", "/metrics")).await.status, 404);
}

#[tokio::test]
async fn a_backlog_shows_in_metrics_and_in_doctor() {
    let (server, owner) = Server::on_own_database().await;
    let terminal = Terminal::of(&owner).with("TEAMLORE_RATELIMIT", "1").in_checkout();
    terminal.write(".mcp.json", format!(r#"{{ "mcpServers": {{ "teamlore": {{ "url": "https://other.example.com/mcp", "headers": {{ "Authorization": "Bearer {}" }} }} }} }}"#, owner.key));
    let said = terminal.ok(&["doctor"]).await;
    assert!(
        ["pgvector 0.", "TEAMLORE_RATE_LIMIT", "another server", "holds a key"]
            .iter()
            .all(|it| said.contains(it))
            && !said.contains(&owner.key),
        "{said}"
    );

    server.set_embedder_down(true);
    owner.remember("Not embedded yet.").await;
    let metrics = Caller::new(
        &stand_in(|_| teamlore_api::transport::metrics::router(server.app.clone())).await,
        "",
    );
    let metrics = Reply::to(metrics.request("GET", "/metrics")).await.body;
    assert!(
        [
            "teamlore_embedding_backlog 1",
            "teamlore_database_up 1",
            "teamlore_embedder_up 0",
            "teamlore_failing_jobs 0",
            "teamlore_build_info{version=",
            r#"teamlore_requests_total{route="/v1/memories",status="201"} 1"#
        ]
        .iter()
        .all(|it| text(&metrics).contains(it)),
        "{metrics}"
    );
    let output = terminal.run(&["doctor", "--json"], b"").await;
    let checks = serde_json::from_slice::<Value>(&output.stdout).unwrap()["checks"].take();
    let status = |name: &str| {
        checks.as_array().unwrap().iter().find(|it| it["name"] == name).unwrap()["status"].clone()
    };
    assert_eq!(
        json!([output.status.success(), status("model"), status("backlog")]),
        json!([false, "failed", "warning"])
    );
}

#[tokio::test]
async fn a_refusal_that_may_leave_a_body_unread_says_that_the_connection_ends() {
    let (_server, owner) = Server::start().await;
    let request = owner.request("POST", "/v1/memories").header("Teamlore-Project", "no project!");
    let reply = request.body("{}").send().await.unwrap();
    assert!(reply.status().is_client_error());
    assert_eq!(reply.headers()["connection"], "close");
}

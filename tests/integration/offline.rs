//! The queue and the local copy, through a proxy that can be switched off.

use std::sync::{Arc, Mutex};

use axum::{
    Router,
    body::{Bytes, to_bytes},
    extract::Request,
    http::StatusCode,
};
use serde_json::{Value, json};

use crate::harness::{Caller, Server, Terminal, column, ids, stand_in, text};

#[derive(Clone, Copy, PartialEq)]
enum Line {
    Up,
    Down,
    LosesReplies,
}

/// A terminal in a checkout, and the switch of its proxy.
async fn laptop(caller: &Caller) -> (Terminal, impl Fn(Line) + use<>) {
    let line = Arc::new(Mutex::new(Line::Up));
    let server = caller.with_key("");
    let state = Arc::clone(&line);
    let relay = async move |request: Request| {
        let (line, (parts, body)) = (*state.lock().unwrap(), request.into_parts());
        let lost = (StatusCode::BAD_GATEWAY, Bytes::new());
        if line == Line::Down {
            return lost;
        }
        let request =
            server.request(parts.method.as_str(), &parts.uri.to_string()).headers(parts.headers);
        let reply = request.body(to_bytes(body, usize::MAX).await.unwrap()).send().await.unwrap();
        if line == Line::Up { (reply.status(), reply.bytes().await.unwrap()) } else { lost }
    };
    let proxy = stand_in(|_| Router::new().fallback(relay)).await;
    (Terminal::of(&Caller::new(&proxy, &caller.key)).in_checkout(), move |to| {
        *line.lock().unwrap() = to
    })
}

#[tokio::test]
async fn the_queue_is_sent_exactly_once() {
    let (server, owner) = Server::start().await;
    let (laptop, set) = laptop(&owner).await;
    set(Line::Down);
    assert!(laptop.ok(&["remember", "Written on a train."]).await.contains("queued"));
    let astray = laptop.json(&["remember", "For nowhere.", "-p", "nowhere"]).await["queued"].take();
    laptop
        .fails(&["remember", &format!("The token is ghp_{}.", "aB3dE5fG7".repeat(4))], "GitHub")
        .await;
    assert!(laptop.ok(&["diff"]).await.contains("To push: 2."));
    laptop.fails(&["push"], "2 of 2 are still queued").await;

    set(Line::Up);
    laptop.ok(&["push", "--dry-run"]).await;
    let elsewhere = server.new_org().await;
    let mut push = laptop.command(&["push"]);
    push.env("TEAMLORE_TOKEN", &elsewhere.key);
    assert!(
        tokio::task::spawn_blocking(move || push.output()).await.unwrap().unwrap().status.success()
    );
    for org in [&owner, &elsewhere] {
        assert!(org.listed("browse_memory", json!({})).await.is_empty());
    }

    set(Line::LosesReplies);
    laptop.fails(&["push"], "still queued").await;
    let [id] = &owner.listed("browse_memory", json!({ "project": "shop" })).await[..] else {
        panic!("not one memory")
    };
    owner.change("revise", id, json!({ "content": "Reworded meanwhile." })).await;
    set(Line::Up);
    laptop.fails(&["push"], "--drop").await;
    laptop.ok(&["push", "--drop", text(&astray)]).await;
    assert!(laptop.ok(&["push"]).await.contains("To push: 0."));
    assert_eq!(owner.listed("browse_memory", json!({})).await, [id.as_str()]);
}

#[tokio::test]
async fn a_push_moves_each_item_that_it_is_told_to() {
    let (_server, owner) = Server::start().await;
    owner.ok("create_project", json!({ "slug": "vault", "restricted": true })).await;
    let (laptop, set) = laptop(&owner).await;
    set(Line::Down);
    let first = laptop.json(&["remember", "It opens at nine."]).await["queued"].take();
    let second = laptop.json(&["remember", "The door sticks."]).await["queued"].take();
    set(Line::Up);
    laptop.ok(&["push", "--move", text(&first), "vault", "--move", text(&second), "vault"]).await;
    assert_eq!(owner.listed("browse_memory", json!({ "project": "vault" })).await.len(), 2);
}

#[tokio::test]
async fn the_copy_follows_changes_removals_and_lost_access() {
    let (_server, owner) = Server::start().await;
    let member = owner.person("member").await;
    let (laptop, set) = laptop(&member).await;
    let store = async |content: &str, project: &str| {
        owner
            .remember(
                json!({ "content": content, "project": format!("example.com/acme/{project}") }),
            )
            .await
    };
    let edited = store("Deploys run at noon.", "shop").await;
    let forgotten = store("Deploys need a ticket.", "shop").await;
    let hidden = store("Deploys of the vault are manual.", "vault").await;
    set(Line::Down);
    laptop.fails(&["recall", "deploy"], "teamlore pull").await;
    set(Line::Up);
    assert!(laptop.ok(&["pull"]).await.contains("3 added"));

    owner.change("revise", &edited, json!({ "content": "Deploys run at dusk." })).await;
    owner.change("forget_memory", &forgotten, json!({})).await;
    let diff = laptop.json(&["diff"]).await["pull"].take();
    assert_eq!(
        (ids(&diff["changed"]), &diff["removed"]),
        (vec![edited.as_str()], &json!([forgotten]))
    );
    assert_eq!(laptop.json(&["pull"]).await, diff);
    set(Line::Down);
    let found = laptop.json(&["recall", "deploying"]).await;
    assert_eq!(
        json!([found["offline"], column(&found["results"], "content")]),
        json!([true, ["Deploys run at dusk."]])
    );

    set(Line::Up);
    owner.ok("update_project", json!({ "project": "vault", "restricted": true })).await;
    assert_eq!(laptop.json(&["pull"]).await["removed"], json!([hidden]));
    owner.ok("remove_member", json!({ "id": member.member_id().await })).await;
    laptop.fails(&["pull"], "revoked").await;
    set(Line::Down);
    laptop.fails(&["recall", "deploy"], "no local copy").await;
}

#[tokio::test]
async fn the_bridge_starts_remembers_and_recalls_while_the_server_is_down() {
    let (_server, owner) = Server::start().await;
    let (laptop, set) = laptop(&owner).await;
    let id = owner.remember("Deploys run at noon.").await;
    laptop.ok(&["pull"]).await;
    let ask = async |method: &str, params: Value| {
        let reply = laptop
            .typing(
                &["mcp"],
                &json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params })
                    .to_string(),
            )
            .await;
        serde_json::from_str::<Value>(&reply).unwrap()
    };
    let hello = json!({ "protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": { "name": "editor", "version": "1" } });
    let online = [ask("initialize", hello.clone()).await, ask("tools/list", json!({})).await];
    set(Line::Down);
    assert_eq!([ask("initialize", hello).await, ask("tools/list", json!({})).await], online);
    let call = async |name: &str, arguments: Value| {
        ask("tools/call", json!({ "name": name, "arguments": arguments })).await.to_string()
    };
    assert!(
        call("remember", json!({ "content": "Learned offline.", "tags": "ci" }))
            .await
            .contains("queued on this machine")
    );
    let found = call("recall", json!({ "query": "deploy" })).await;
    assert!(found.contains(&id) && found.contains("by keyword"), "{found}");
    set(Line::Up);
    laptop.ok(&["push"]).await;
    assert_eq!(
        owner.listed("browse_memory", json!({ "tags": "ci", "project": "shop" })).await.len(),
        1
    );
}

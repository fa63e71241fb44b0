//! Tries every operation in the list as someone who may not. A new one is covered by being listed.

use serde_json::{Value, json};
use teamlore_api::{Endpoint, operations};
use teamlore_core::access::Scope;

use crate::harness::*;

/// A value that fits `schema`, with `name` for every free string.
fn sample(schema: &Value, name: &str) -> Value {
    match text(&schema["type"]) {
        "object" => (schema["required"].as_array().into_iter().flatten().map(text))
            .map(|field| (field, sample(&schema["properties"][field], name)))
            .collect(),
        "array" => json!([sample(&schema["items"], name)]),
        "string" => schema["enum"].get(0).cloned().unwrap_or(name.into()),
        "boolean" => true.into(),
        _ => 1.into(),
    }
}

/// The required fields alone, then with each other field that could name something.
pub fn inputs(entry: &Endpoint, name: &str) -> Vec<Value> {
    let least = sample(&entry.input, name);
    let fields = entry.input["properties"].as_object().unwrap().iter();
    let with_each = fields.filter_map(|(field, schema)| {
        let mut input = least.clone();
        input[field] = sample(schema, name);
        (input != least && input[field].to_string().contains(name)).then_some(input)
    });
    let mut inputs = Vec::from_iter(with_each.chain([least.clone()]));
    if entry.spec.name == "import_memories" {
        inputs.push(json!({ "source": "sweep", "items": import_items(name) }));
    }
    inputs
}

/// An import's items have no required field, so each kind is listed here, with `name` wherever it can name something.
fn import_items(name: &str) -> Value {
    let projects = json!([{ "slug": name }]);
    json!([
        { "project": { "slug": name } },
        { "project": { "slug": "by-remote", "remotes": [name] } },
        { "memory": "Moved in.", "projects": projects },
        { "memory": "Moved in.", "projects": [{ "slug": "by-repository", "repository": name }] },
        { "memory": { "content": "Moved in.", "project": name } },
        { "entity": { "name": "moved", "type": "thing" }, "projects": projects },
        { "plan": { "title": "Moved in", "external_ref": name, "tasks": [{ "title": "One", "memories": [name] }] } },
        { "plan": { "title": "Moved in", "external_ref": name } },
        { "link": { "id": name, "kind": "related", "to": name } },
        { "entity_link": { "entity": name, "memory": name } },
        { "relationship": { "from": name, "type": "calls", "to": "moved" } },
    ])
}

async fn over_mcp(caller: &Caller, entry: &Endpoint, input: &Value) -> Reply {
    let arguments = json!({ "operation": entry.spec.name, "arguments": input });
    caller.rpc("tools/call", json!({ "name": "execute", "arguments": arguments })).await
}

#[tokio::test]
async fn every_operation_refuses_a_stranger() {
    let (_server, owner) = Server::start().await;
    for stranger in [owner.with_key(""), owner.with_key("tlk_unknown")] {
        for entry in operations() {
            let input = sample(&entry.input, "x");
            for reply in [
                over_mcp(&stranger, entry, &input).await,
                stranger.call(entry.spec.name, input).await,
            ] {
                assert!(reply.is("unauthenticated", "").headers.contains_key("www-authenticate"));
            }
        }
    }
}

#[tokio::test]
async fn every_operation_refuses_too_weak_a_credential() {
    let (_server, owner) = Server::start().await;
    let viewer = owner.person("viewer").await;
    for &scope in Scope::ALL {
        let others = Vec::from_iter(Scope::ALL.iter().filter(|&&other| other != scope));
        let mut weak = vec![owner.key(json!({ "scopes": others })).await];
        weak.extend((scope != Scope::Read).then(|| viewer.clone()));
        for entry in operations().iter().filter(|entry| entry.spec.scope == scope) {
            // A key with every other scope has the one that will also do.
            for caller in &weak[usize::from(entry.other_scope.is_some())..] {
                let input = sample(&entry.input, "x");
                let said = over_mcp(caller, entry, &input).await.body.to_string();
                assert!(said.contains("insufficient_scope"), "{}: {said}", entry.spec.name);
                caller
                    .call(entry.spec.name, input)
                    .await
                    .is("insufficient_scope", &scope.to_string());
            }
        }
    }
}

#[tokio::test]
async fn no_operation_reads_or_changes_another_org() {
    const MARK: &str = "zebra";
    let (server, victim) = Server::start().await;
    victim.ok("create_project", json!({ "slug": MARK })).await;
    victim.ok("create_member", json!({ "name": MARK, "role": "member" })).await;
    victim.ok("create_key", json!({ "name": MARK })).await;
    let memory = victim.confirmed(json!({ "content": MARK, "project": MARK })).await;
    victim.propose("deprecate", &memory, json!({ "reason": MARK })).await;
    victim.ok("create_entity", json!({ "name": MARK, "type": MARK })).await;
    victim.ok("create_plan", json!({ "title": MARK, "tasks": [MARK] })).await;
    victim.ok("report_failures", json!({ "project": MARK, "log": format!("error: {MARK}") })).await;
    let events = victim.ok("list_events", json!({})).await;
    // One id of each sort that the victim's log names.
    let mut foreign = Vec::from_iter(
        events["items"].as_array().unwrap().iter().rev().map(|it| text(&it["subject"])),
    );
    foreign.retain(|id| id.contains('_'));
    foreign.sort_by_key(|id| &id[..3]);
    foreign.dedup_by_key(|id| &id[..3]);

    for entry in operations() {
        let intruder = server.new_org().await;
        let mut statuses = Vec::new();
        for input in foreign.iter().flat_map(|id| inputs(entry, id)) {
            let reply = intruder.call(entry.spec.name, input.clone()).await;
            let leaked = reply.body.to_string().contains(MARK);
            assert!(reply.status < 500 && !leaked, "{} {input}: {}", entry.spec.name, reply.body);
            statuses.push(reply.status);
        }
        if entry.spec.path_fields().next().is_some() {
            let all_refused = statuses.iter().all(|status| [400, 404].contains(status));
            assert!(all_refused && statuses.contains(&404), "{}: {statuses:?}", entry.spec.name);
        }
    }
    assert_eq!(victim.ok("list_events", json!({})).await, events);
}

//! Tries every operation in the list on another member's private memory, and on a restricted project.

use futures::TryStreamExt;
use serde_json::{Value, json};
use teamlore_api::{
    operations,
    operator::{archive, orgs},
};

use crate::{harness::*, sweep::inputs};

const PRIVATE: &str = "The private zebra sleeps in the stable at night.";
const RESTRICTED: &str = "The vault opens for the zebra at nine in the morning.";

/// Returns the ids of everything hidden. Each of its texts says "zebra".
async fn hide_things(owner: &Caller) -> Vec<String> {
    let member = owner.person("member").await;
    let private = member.remember(json!({ "content": PRIVATE, "visibility": "private" })).await;
    let vault = json!({ "slug": "vault", "restricted": true, "description": "zebra", "remotes": ["example.com/a/vault"] });
    let project = owner.ok("create_project", vault).await;
    let insider = owner.with_header("Teamlore-Project", "vault");
    let confirmed = insider
        .confirmed(json!({ "content": RESTRICTED, "anchors": [{ "path": "zebra.rs" }] }))
        .await;
    let draft = insider.remember("A draft about the zebra.").await;
    let proposal = insider.propose("deprecate", &confirmed, json!({ "reason": "zebra" })).await;
    let entity = insider.ok("create_entity", json!({ "name": "zebra", "type": "animal" })).await;
    let plan = insider.ok("create_plan", json!({ "title": "zebra", "tasks": ["zebra"] })).await;
    let failures = insider.ok("report_failures", json!({ "log": "error: zebra" })).await;
    let commits = json!([{ "commit": "abcdef0", "committed_at": "2026-01-01", "message": RESTRICTED, "paths": ["zebra.rs"] }]);
    insider.ok("learn_commits", json!({ "commits": commits })).await;
    let url = "https://example.com/zebra/pull/1";
    let threads = json!([{ "url": url, "path": "zebra.rs", "comments": [RESTRICTED, RESTRICTED] }]);
    let merged = json!({ "number": 1, "url": url, "commit": "abcdef0", "merged_at": "2026-01-01", "title": RESTRICTED, "threads": threads });
    insider.ok("learn_pull_requests", json!({ "pull_requests": [merged] })).await;
    let others = [
        &project["id"],
        &entity["id"],
        &plan["id"],
        &plan["tasks"][0]["id"],
        &failures["failures"][0]["id"],
    ];
    [private, confirmed, draft, proposal]
        .into_iter()
        .chain(others.map(|id| text(id).into()))
        .collect()
}

/// Returns every stored row that refers to one of `hidden`.
async fn rows_about(server: &Server, owner: &Caller, hidden: &[String]) -> Vec<String> {
    let org = orgs::org(&server.store, &owner.org().await.parse().unwrap()).await.unwrap();
    let lines: Vec<String> =
        archive::export(&server.store, &org).await.unwrap().try_collect().await.unwrap();
    let refers = |line: &String| {
        let row = serde_json::from_str::<Value>(line).unwrap()["row"].take();
        // Mentions and automatic links are indexes, which show only to those who see both ends.
        if row.get("linked") == Some(&Value::Null) || row["similarity"].is_number() {
            return false;
        }
        let is_a_reference = |name: &String| {
            name == "id" || name == "depends_on" || name.ends_with("_id") || name.ends_with("_ids")
        };
        let references =
            row.as_object().into_iter().flatten().filter(|(name, _)| is_a_reference(name));
        references
            .map(|(_, ids)| ids.to_string())
            .any(|ids| hidden.iter().any(|id| ids.contains(id)))
    };
    lines.into_iter().filter(refers).collect()
}

/// Files whose first block is refused at the quota, and whose later ones name or repeat what is hidden.
fn imports(hidden: &[String]) -> Vec<Value> {
    let entries = hidden
        .iter()
        .take(3)
        .map(|id| format!("\n<!-- teamlore:id={id} version=2 kind=fact -->\n- Reworded.\n"));
    let marked =
        format!("<!-- teamlore:begin -->\n{}\n<!-- teamlore:end -->", String::from_iter(entries));
    let texts = [
        format!("- A new block.\n- {PRIVATE}\n- {RESTRICTED}\n"),
        format!("- Another new block.\n\n{marked}\n"),
    ];
    let mut files = Vec::new();
    for (number, text) in texts.iter().enumerate() {
        for visibility in ["team", "private"] {
            files.push(json!({ "path": format!("{number}.md"), "text": text, "visibility": visibility, "confirm": true, "apply": true }));
        }
    }
    files
}

/// Calls every operation with each of `names` in each field that could name something.
async fn try_everything(
    intruder: &Caller,
    names: &[&str],
    hidden: &[String],
    open: &str,
) -> Vec<(String, String)> {
    let mut exchanges = Vec::new();
    for entry in operations() {
        let mut tried = Vec::from_iter(names.iter().flat_map(|name| inputs(entry, name)));
        // The same with an open memory as the subject, so that the other fields are reached.
        for mut input in tried
            .clone()
            .into_iter()
            .filter(|input| input["id"].as_str().is_some_and(|id| id.starts_with("mem_")))
        {
            input["id"] = open.into();
            tried.push(input);
        }
        if entry.spec.name == "import_file" {
            tried.extend(imports(hidden));
        }
        for input in tried {
            let reply = intruder.call(entry.spec.name, input.clone()).await;
            assert_ne!(reply.status, 500, "{} {input}", entry.spec.name);
            exchanges.push((format!("{} {input}", entry.spec.name), reply.body.to_string()));
        }
    }
    exchanges
}

async fn sweep(at_quota: bool, embedder_down: bool) {
    // An admin sees every project, so only the private memory, which comes first, is hidden from them.
    for (role, count, words) in [("reviewer", usize::MAX, "zebra"), ("admin", 1, "stable")] {
        let (server, owner) = Server::start().await;
        let mut hidden = hide_things(&owner).await;
        hidden.truncate(count);
        let open = owner.remember("An open memory.").await;
        if at_quota {
            server.set_quota(&owner, 4).await;
        }
        server.set_embedder_down(embedder_down);
        let before = rows_about(&server, &owner, &hidden).await;

        let ids = hidden.iter().map(String::as_str);
        let names = Vec::from_iter(ids.chain([
            "vault",
            "example.com/a/vault",
            "Where does the private animal sleep at night?",
        ]));
        let intruder = owner.person(role).await;
        let mut has_typed_the_words = false;
        for (asked, said) in try_everything(&intruder, &names, &hidden, &open).await {
            let shows = |id: &String| {
                said.contains(&format!("id\":\"{id}")) || said.contains(id) && asked.contains(words)
            };
            assert!(!hidden.iter().any(shows), "{asked}: {said}");
            // What the intruder stored is theirs to read back.
            has_typed_the_words |= asked.contains(words) && !at_quota;
            let said = if has_typed_the_words || asked.contains(words) {
                without_guesses(&said)
            } else {
                said
            };
            assert!(!said.contains(words), "{asked}: {said}");
        }
        assert_eq!(rows_about(&server, &owner, &hidden).await, before);
    }
}

fn without_guesses(reply: &str) -> String {
    reply.replace(PRIVATE, "").replace(RESTRICTED, "")
}

#[tokio::test]
async fn no_operation_reveals_or_changes_what_is_hidden() {
    sweep(false, false).await;
}

#[tokio::test]
async fn nor_with_the_org_at_its_quota() {
    sweep(true, false).await;
}

#[tokio::test]
async fn nor_with_the_embedder_down_as_well() {
    sweep(true, true).await;
}

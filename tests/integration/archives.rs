//! Export and import, backup and restore.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::harness::*;

/// A server with the demo's data, which has a row in almost every table, and a member's private memory.
async fn filled() -> (Server, Caller, Terminal) {
    let database = new_database().await;
    let (server, owner) =
        Server::with(Setup { database: Some(database.clone()), ..Setup::default() }).await;
    teamlore_api::operator::demo::fill(server.app.clone(), &owner.key.as_str().into())
        .await
        .unwrap();
    server.pass_days(1);
    let member = owner.person("member").await;
    member.remember(json!({ "content": "A private zebra.", "visibility": "private" })).await;
    owner.ok("create_project", json!({ "slug": "vault", "restricted": true })).await;
    owner.remember(json!({ "content": "The vault opens at nine.", "project": "vault", "attributes": { "z": 1, "a": 2 } })).await;
    let terminal = Terminal::of(&owner).with("TEAMLORE_DATABASE_URL", &database);
    (server, owner, terminal)
}

/// An export's rows, but for the event that each export adds.
fn without_audit(export: &str) -> Vec<&str> {
    let rows = export.lines().filter(|line| line.starts_with(r#"{"table""#));
    rows.filter(|row| !row.contains("audit.exported")).collect()
}

#[tokio::test]
async fn an_org_moves_to_a_new_server_whole() {
    let (_old, owner, here) = filled().await;
    let (org, file) = (owner.org().await, here.path().join("org.jsonl").display().to_string());
    here.ok(&["admin", "export", &org, &file]).await;
    let exported = here.read("org.jsonl");
    assert!(exported.contains("zebra") && !exported.contains("tlk_"));
    // A change here needs a new format version, and a way to read the old one.
    let rows = exported.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let shape = |it: Value| {
        Some((
            it["table"].as_str()?.to_owned(),
            Vec::from_iter(it["row"].as_object()?.keys().cloned()).join(" "),
        ))
    };
    insta::assert_json_snapshot!(
        "format",
        std::collections::BTreeMap::from_iter(rows.filter_map(shape))
    );

    let database = new_database().await;
    let (new, _) =
        Server::with(Setup { database: Some(database.clone()), ..Setup::default() }).await;
    let there = Terminal::new().with("TEAMLORE_DATABASE_URL", &database);
    there.write("saved.jsonl", format!("\u{feff}{}\r\n\r\n", exported.replace('\n', "\r\n")));
    let moved =
        Caller::new(&new.url, text(&there.json(&["admin", "import", "saved.jsonl"]).await["key"]));
    there.ok(&["admin", "export", &org, "again.jsonl"]).await;
    assert_eq!(without_audit(&there.read("again.jsonl")), without_audit(&exported));

    new.pass_days(1);
    new.run_jobs().await;
    for query in [
        json!({ "query": "why is paying slow after a release" }),
        json!({ "query": "session timeout", "as_of": "30d" }),
    ] {
        assert_eq!(moved.recall(query.clone()).await[0], owner.recall(query).await[0]);
    }
    let later = moved.remember("Work goes on.").await;

    there.write("cut.jsonl", &exported[..exported.rfind('\n').unwrap()]);
    there.fails(&["admin", "import", "cut.jsonl", "--yes"], "cut off").await;
    assert_eq!(moved.get(&later).await["status"], "draft");
}

#[tokio::test]
async fn a_members_export_and_import_leak_and_forge_nothing() {
    let (server, owner, terminal) = filled().await;
    terminal.ok(&["export", "org.jsonl"]).await;
    let exported = terminal.read("org.jsonl");
    assert!(
        exported.contains("vault opens")
            && !exported.contains("zebra")
            && !exported.contains(r#""visibility":"private""#)
    );
    Terminal::of(&owner.person("reviewer").await).fails(&["export"], "`admin` scope").await;

    let other = server.new_org().await;
    let importer = Terminal::of(&other);
    let file = terminal.path().join("org.jsonl").display().to_string();
    let first = importer.json(&["import", &file]).await["imported"].take();
    assert_eq!(
        json!([first["memories"], first["entities"], first["relationships"], first["plans"]]),
        json!([22, 7, 8, 1])
    );
    let memories = other.ok("browse_memory", json!({})).await["items"].take();
    let me = other.member_id().await;
    assert!(
        memories
            .as_array()
            .unwrap()
            .iter()
            .all(|it| it["status"] == "draft" && it["author"]["member"] == me)
    );
    assert_eq!(other.ok("get_project", json!({ "project": "vault" })).await["restricted"], true);
    assert_eq!(importer.json(&["import", &file]).await["imported"]["memories"], 0);
    assert_eq!(other.listed("list_plans", json!({})).await.len(), 1);
    terminal.ok(&["import", &file]).await;
    assert_eq!(owner.listed("list_plans", json!({})).await.len(), 1);

    terminal.ok(&["admin", "export", &owner.org().await, "whole.jsonl"]).await;
    importer.ok(&["import", &file.replace("org.jsonl", "whole.jsonl")]).await;
    assert!(other.recall("zebra").await.is_empty());
    importer.fails(&["export", &file], "another org").await;

    let careless = server.new_org().await;
    careless.ok("create_project", json!({ "slug": "vault" })).await;
    Terminal::of(&careless).fails(&["import", &file], "1 refused").await;
    assert!(!careless.ok("browse_memory", json!({})).await.to_string().contains("vault opens"));
}

#[tokio::test]
async fn erasing_an_org_asks_first_and_can_be_undone() {
    let (server, owner, terminal) = filled().await;
    let org = owner.org().await;
    let bystander = server.new_org().await;
    let kept = bystander.remember("Another org's.").await;
    terminal.fails(&["admin", "org", "reset", &org], "nothing was changed").await;
    let reset: Value = serde_json::from_str(
        &terminal.typing(&["admin", "org", "reset", &org, "--json"], &org).await,
    )
    .unwrap();
    assert!(owner.listed("browse_memory", json!({ "all": true })).await.is_empty());
    assert_eq!(
        column(&owner.ok("list_events", json!({})).await["items"], "type"),
        json!(["org.reset"])
    );

    let back = owner.with_key(text(
        &terminal.json(&["admin", "import", text(&reset["backup"]), "--yes"]).await["key"],
    ));
    assert_eq!(owner.ok("memory_summary", json!({})).await["total"], 22);
    terminal.ok(&["admin", "org", "delete", &org, "--yes"]).await;
    back.call("whoami", json!({})).await.is("unauthenticated", "");
    assert_eq!(bystander.recall("another org").await, [kept]);
    assert_eq!(
        terminal.json(&["admin", "backups", "list"]).await["items"].as_array().unwrap().len(),
        3
    );
}

#[tokio::test]
async fn a_backup_restores_here_or_into_a_new_folder() {
    let here = Terminal::new();
    let served = here.serve().await;
    here.ok(&["remember", "From before the backup."]).await;
    here.ok(&["admin", "export", "default", "before.jsonl"]).await;
    let backup = here.ok(&["admin", "backup"]).await.trim().to_owned();
    here.ok(&["remember", "From after it."]).await;
    here.fails(&["admin", "restore", &backup, "--yes"], "stop it").await;
    served.stop(Signal::SIGTERM);

    let whole = std::fs::read(&backup).unwrap();
    here.write("cut.dump", &whole[..whole.len() - 400]);
    here.fails(&["admin", "restore", "cut.dump", "--yes"], "as it was").await;
    for terminal in [&here, &Terminal::new()] {
        terminal.ok(&["admin", "restore", &backup, "--yes"]).await;
        terminal.ok(&["admin", "export", "default", "after.jsonl"]).await;
        assert_eq!(
            without_audit(&terminal.read("after.jsonl")),
            without_audit(&here.read("before.jsonl"))
        );
        let _served = terminal.serve().await;
        assert!(terminal.ok(&["recall", "backup"]).await.contains("From before"));
    }
}

#[tokio::test]
async fn a_restore_that_fails_at_its_end_says_that_it_has_replaced_the_database() {
    let here = Terminal::new();
    let served = here.serve().await;
    let backup = here.ok(&["admin", "backup"]).await.trim().to_owned();
    // A template cannot be dropped, which is also the step that fails on a full disk.
    let folders = teamlore_embedded_pg::Folders { data: here.path().into(), cache: cache_folder() };
    let mut database = connect(&folders.running_url().unwrap()).await;
    run(&mut database, "ALTER DATABASE postgres IS_TEMPLATE true").await.unwrap();
    drop(database);
    served.stop(Signal::SIGTERM);
    here.fails(&["admin", "restore", &backup, "--yes"], "has replaced the database").await;
}

#[tokio::test]
async fn a_members_import_keeps_a_memory_to_its_branch() {
    let (server, owner) = Server::start().await;
    let learned = json!({ "content": PRICE_CACHE, "project": "example.com/a/shop", "branch": "warm", "anchors": ["warm.py"] });
    owner.remember(learned).await;
    let terminal = Terminal::of(&owner);
    terminal.ok(&["export", "org.jsonl"]).await;
    let newcomer = server.new_org().await;
    Terminal::of(&newcomer)
        .ok(&["import", terminal.path().join("org.jsonl").to_str().unwrap()])
        .await;
    let copy = newcomer.ok("browse_memory", json!({})).await["items"][0].take();
    assert_eq!((&copy["branch"], &copy["branch_only"]), (&json!("warm"), &json!(true)));
}

#[tokio::test]
async fn an_erased_commit_is_not_learned_again_after_an_import() {
    let (_server, owner, terminal) = filled().await;
    let message = "Warm the price cache first, because checkout is slow without it.";
    let commits =
        json!([{ "commit": "abcdef0", "committed_at": "2026-01-01", "message": message }]);
    let learn = json!({ "project": "vault", "commits": commits });
    owner.ok("learn_commits", learn.clone()).await;
    owner.ok("forget_commits", json!({ "project": "vault", "commits": ["abcdef0"] })).await;

    terminal.ok(&["export", "org.jsonl"]).await;
    terminal.ok(&["admin", "import", "org.jsonl", "--yes"]).await;
    owner.ok("learn_commits", learn).await;
    assert_eq!(owner.ok("list_commits", json!({ "project": "vault" })).await["items"], json!([]));
}

//! What a released version stored opens, whole. tests/data/formats/write.py made the fixtures.

use std::{fs, path::PathBuf, process::Command};

use serde_json::{Value, json};
use sqlx::{
    SqlSafeStr,
    migrate::{Migration, MigrationType},
};
use teamlore_core::text::sha256;
use teamlore_embedded_pg::Folders;
use teamlore_export::Table;
use teamlore_store::LEFT_OUT_OF_EXPORTS;

use crate::harness::*;

const FORMATS: [u32; 2] = [1, 2];

fn fixture(format: u32, file: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join(format!("data/formats/{format}/{file}"))
}

fn known(format: u32) -> Value {
    serde_json::from_slice(&fs::read(fixture(format, "known.json")).unwrap()).unwrap()
}

/// Returns the URL of the released database, loaded and owned by a superuser or by a plain owner.
async fn released_database(format: u32, plain_owner: bool) -> String {
    let url = if plain_owner {
        let (mut superuser, url) = with_plain_owner("CREATEROLE").await;
        run(&mut superuser, "CREATE EXTENSION vector").await.unwrap();
        url
    } else {
        new_database().await
    };
    let folders = Folders { data: "/nonexistent".into(), cache: cache_folder() };
    let restored = Command::new(folders.programs().await.unwrap().join("pg_restore"))
        .args([
            "--no-owner",
            "--no-privileges",
            "--no-comments",
            "--exit-on-error",
            "--dbname",
            &url,
        ])
        .arg(fixture(format, "backup.dump"))
        .output()
        .unwrap();
    assert!(restored.status.success(), "{}", String::from_utf8_lossy(&restored.stderr));
    url
}

/// Returns a server whose clock stands where the release's did, the org's owner, and a member.
async fn open(format: u32, setup: Setup) -> (Server, Caller, Caller) {
    let (server, _) = Server::with(setup).await;
    let known = known(format);
    let age = server.app.clock.now().timestamp() - known["written_at"].as_i64().unwrap();
    server.app.clock.advance(chrono::TimeDelta::seconds(60 - age));
    let [owner, member] =
        ["owner", "member"].map(|who| Caller::new(&server.url, text(&known["keys"][who])));
    (server, owner, member)
}

/// Checks that `now` has every value of `then`. It may have more fields.
#[track_caller]
fn assert_holds(now: &Value, then: &Value, path: &str) {
    match (now, then) {
        (_, Value::Object(fields)) => {
            // The release named the approver as `editor`, and `audience` has the server's address.
            for (name, value) in
                fields.iter().filter(|(name, _)| !["editor", "audience"].contains(&name.as_str()))
            {
                assert_holds(&now[name], value, &format!("{path}.{name}"));
            }
        }
        (Value::Array(items), Value::Array(earlier)) if items.len() == earlier.len() => {
            for (at, (item, earlier)) in items.iter().zip(earlier).enumerate() {
                assert_holds(item, earlier, &format!("{path}[{at}]"));
            }
        }
        // The release's time for a plan left out the changes to its tasks.
        _ if path.contains("_plan") && path.ends_with(".updated_at") => {
            assert!(text(now) >= text(then), "{path}")
        }
        _ => assert_eq!(now, then, "{path}"),
    }
}

async fn assert_answers_as_the_release_did(
    format: u32,
    owner: &Caller,
    member: &Caller,
    except: &[&str],
) {
    for line in fs::read_to_string(fixture(format, "replies.jsonl")).unwrap().lines() {
        let mut asked: Value = serde_json::from_str(line).unwrap();
        let operation = &*text(&asked["call"]).to_owned();
        let caller = if asked["by"] == "owner" { owner } else { member };
        if !except.contains(&operation) {
            let mut reply = caller.ok(operation, asked["with"].clone()).await;
            // The release showed an admin what a member had typed to their agent.
            if operation == "list_usage" {
                assert!(!reply.to_string().contains("okapi"));
                for entry in asked["reply"]["items"].as_array_mut().unwrap() {
                    if entry["session"] == "hooked" {
                        entry["query"] = "Briefing".into();
                    }
                    if except.contains(&"list_keys") {
                        entry["credential_name"] = Value::Null;
                    }
                }
            }
            if operation == "list_events" {
                reply["items"]
                    .as_array_mut()
                    .unwrap()
                    .retain(|event| event["type"] != "org.restored");
            }
            // The release listed failures by when they were first seen.
            if operation == "list_failures" {
                let earlier = ids(&asked["reply"]["items"]);
                let place = |failure: &Value| earlier.iter().position(|&id| failure["id"] == id);
                reply["items"].as_array_mut().unwrap().sort_by_key(place);
            }
            assert_holds(&reply, &asked["reply"], &format!("{operation} {}", asked["with"]));
        }
    }
}

/// What was left open or decided under the release still holds.
async fn assert_work_goes_on(format: u32, owner: &Caller, member: &Caller) {
    let known = known(format);
    let rule = text(&known["rule"]);
    assert_eq!(owner.get(text(&known["edited"])).await["editor"], member.member_id().await);
    let rejected = json!({ "content": "Deploys need no approval." });
    member.change("revise", rule, rejected).await.is("already_rejected", "They do.");
    member
        .call("remember", json!({ "content": "Tests are optional." }))
        .await
        .is("already_rejected", "");
    let same = json!({ "content": "Deploys need three approvals." });
    assert_eq!(member.propose("revise", rule, same).await, known["open_proposal"]);
    owner.approve(text(&known["open_proposal"])).await;
    assert_eq!(owner.recall("three approvals").await[0], rule);

    let rules = "# Style\n\n- Indent with tabs, never with spaces.\n- Wrap lines at 100 columns.\n";
    let again = owner.ok("import_file", json!({ "path": "CLAUDE.md", "text": rules })).await;
    assert_eq!(column(&again["results"], "outcome"), json!(["unchanged", "unchanged"]));
    let new = member.remember("Written after the upgrade.").await;
    owner.decide(&new, "confirmed").await;
}

#[tokio::test]
async fn the_released_database_opens_whole_for_a_superuser_and_for_a_plain_owner() {
    for (format, plain_owner) in
        FORMATS.into_iter().flat_map(|format| [(format, false), (format, true)])
    {
        let database = Some(released_database(format, plain_owner).await);
        let (server, owner, member) = open(format, Setup { database, ..Setup::default() }).await;
        assert_answers_as_the_release_did(format, &owner, &member, &[]).await;
        if format >= 2 {
            let undone = owner.ok("undo_review", json!({})).await;
            assert_eq!(undone["memories"][0]["id"], known(format)["decided_last"]);
        }
        assert_work_goes_on(format, &owner, &member).await;
        // The release's vectors are another model's, so a start has them made again.
        teamlore_api::jobs::check_indexes(&server.app).await.unwrap();
        server.run_jobs().await;
        let found = owner
            .ok(
                "recall",
                json!({ "query": "why is paying slow after a release", "method": "semantic" }),
            )
            .await;
        assert!(text(&found["results"][0]["content"]).contains("Checkout is slow"), "{found}");

        let browser = Browser::new(&server.url);
        let known = known(format);
        browser
            .post(
                "/sign-in",
                &[("email", "member@example.com"), ("password", text(&known["password"]))],
            )
            .await;
        assert!(browser.is_signed_in().await);
    }
}

#[tokio::test]
async fn a_migration_may_add_rename_and_backfill_columns() {
    let format = 1;
    let trial = |version, sql: &'static str| {
        Migration::new(version, "trial".into(), MigrationType::Simple, sql.into_sql_str(), false)
    };
    for plain_owner in [false, true] {
        // The code still calls the column `context`, so the second one gives it its name back.
        let trial_migrations = vec![
            trial(
                9001,
                "ALTER TABLE memories ADD size integer NOT NULL DEFAULT 0, ADD checked_at timestamptz NOT NULL DEFAULT clock();
                 ALTER TABLE memories RENAME context TO situation;
                 ALTER TABLE tasks ALTER title TYPE varchar;
                 UPDATE memories SET size = length(content) + 1;",
            ),
            trial(9002, "ALTER TABLE memories RENAME situation TO context; ALTER TABLE memories RENAME size TO characters; ALTER TABLE tasks ALTER title TYPE text;"),
        ];
        let url = released_database(format, plain_owner).await;
        let (_server, owner, member) = open(
            format,
            Setup { database: Some(url.clone()), trial_migrations, ..Setup::default() },
        )
        .await;

        let mut superuser = connect(&if plain_owner { as_superuser(&url) } else { url }).await;
        assert_eq!(
            run(&mut superuser, "SELECT FROM memories WHERE characters > 0").await.unwrap(),
            34
        );
        let in_the_view = "SELECT FROM pg_attribute WHERE attrelid = 'live_memories'::regclass AND attname = 'characters'";
        assert_eq!(run(&mut superuser, in_the_view).await.unwrap(), 1);
        let unforced = "SELECT FROM pg_class WHERE relrowsecurity AND NOT relforcerowsecurity";
        assert_eq!(run(&mut superuser, unforced).await.unwrap(), 0);
        assert_answers_as_the_release_did(format, &owner, &member, &[]).await;
        assert_work_goes_on(format, &owner, &member).await;
    }
}

#[tokio::test]
async fn the_released_export_imports_whole_also_where_a_table_has_gained_a_column() {
    for format in FORMATS {
        import_the_export(format).await;
    }
}

async fn import_the_export(format: u32) {
    let database = new_database().await;
    let (server, _) =
        Server::with(Setup { database: Some(database.clone()), ..Setup::default() }).await;
    let add = "ALTER TABLE memories ADD size integer NOT NULL DEFAULT 0";
    run(&mut connect(&database).await, add).await.unwrap();
    let operator = Terminal::new().with("TEAMLORE_DATABASE_URL", &database);
    let file = fixture(format, "operator-export.jsonl");
    let imported = operator.json(&["admin", "import", file.to_str().unwrap()]).await;

    let age = server.app.clock.now().timestamp() - known(format)["written_at"].as_i64().unwrap();
    server.app.clock.advance(chrono::TimeDelta::seconds(60 - age));
    let owner = Caller::new(&server.url, text(&imported["key"]));
    let members = owner.ok("list_members", json!({})).await["items"].take();
    let person =
        members.as_array().unwrap().iter().find(|member| member["name"] == "Member").unwrap();
    let member = owner.key(json!({ "member": person["id"], "holder": "person" })).await;
    // Keys, sign-ins and commits stay behind.
    let left_behind = ["list_commits", "list_keys", "list_trusts", "list_members", "list_events"];
    assert_answers_as_the_release_did(format, &owner, &member, &left_behind).await;
    assert_work_goes_on(format, &owner, &member).await;

    let newcomer = server.new_org().await;
    let counts = Terminal::of(&newcomer)
        .json(&["import", fixture(format, "export.jsonl").to_str().unwrap()])
        .await;
    assert_eq!(counts["refused"], json!([]));
    assert_eq!(counts["imported"]["entities"], 7);
    assert!(!newcomer.recall("deploy approvals").await.is_empty());
}

#[tokio::test]
async fn the_released_backup_restores_and_its_offline_copy_and_queue_still_work() {
    for format in FORMATS {
        restore_the_backup(format).await;
    }
}

async fn restore_the_backup(format: u32) {
    let known = known(format);
    let terminal = Terminal::new();
    database_url().await;
    terminal
        .ok(&["admin", "restore", fixture(format, "backup.dump").to_str().unwrap(), "--yes"])
        .await;

    let address =
        std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().to_string();
    let url = format!("http://{address}");
    let laptop = Terminal::of(&Caller::new(&url, text(&known["keys"]["member"])));
    let folder = laptop.path().join("config/offline").join(hex::encode(&sha256(&url)[..8]));
    fs::create_dir_all(folder.parent().unwrap()).unwrap();
    assert!(
        Command::new("cp")
            .arg("-R")
            .arg(fixture(format, "offline"))
            .arg(folder)
            .status()
            .unwrap()
            .success()
    );
    let found = laptop.json(&["recall", "zebra"]).await;
    assert_eq!(
        (&found["offline"], &found["results"][0]["content"]),
        (&json!(true), &json!("Größe: 私的な zebra 🦓."))
    );

    let _served = terminal.serve_at(&address).await;
    laptop.ok(&["push"]).await;
    let pulled = laptop.json(&["pull"]).await;
    assert_eq!(column(&pulled["added"], "content"), json!(["Queued while offline."]));
}

async fn columns(database: &str, table: &str) -> Vec<String> {
    let names = sqlx::query_scalar(
        "SELECT attname::text FROM pg_attribute WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped ORDER BY 1",
    );
    names.bind(table).fetch_all(&mut connect(database).await).await.unwrap()
}

#[tokio::test]
async fn every_tenant_table_and_column_is_exported_or_listed_as_left_out() {
    let (_server, _) = Server::start().await;
    let database = database_url().await;
    let tables: Vec<String> =
        sqlx::query_scalar("SELECT relname::text FROM pg_class WHERE relrowsecurity")
            .fetch_all(&mut connect(&database).await)
            .await
            .unwrap();
    assert_eq!(tables.len(), Table::ALL.len() + LEFT_OUT_OF_EXPORTS.len(), "{tables:?}");
    for name in tables
        .iter()
        .filter(|name| LEFT_OUT_OF_EXPORTS.iter().all(|(left_out, _)| left_out != name))
    {
        let mut fields = Table::named(name).unwrap().fields().to_vec();
        fields.retain(|&field| field != "position");
        fields.sort_unstable();
        let mut stored = columns(&database, name).await;
        stored.retain(|column| column != "org_id" && !column.ends_with("position"));
        assert_eq!(stored, fields, "{name}");
    }
}

#[tokio::test]
async fn a_version_is_a_copy_of_every_column_of_its_memory() {
    let (_server, owner) = Server::start().await;
    let id = owner
        .confirmed(json!({ "content": PRICE_CACHE, "title": "a", "context": "b", "session": "c" }))
        .await;
    let is_copy: bool = sqlx::query_scalar(
        "SELECT to_jsonb(v) @> (to_jsonb(m) - 'content') AND whole.content = m.content FROM memories m
        JOIN memory_versions v USING (org_id, id, version) JOIN whole_versions whole USING (org_id, id, version) WHERE id = $1",
    )
    .bind(id)
    .fetch_one(&mut connect(&database_url().await).await)
    .await
    .unwrap();
    assert!(is_copy);
}

#[tokio::test]
async fn a_policy_stored_before_a_setting_existed_has_its_default() {
    let database = new_database().await;
    let (server, owner) =
        Server::with(Setup { database: Some(database.clone()), ..Setup::default() }).await;
    run(&mut connect(&database).await, "UPDATE policies SET policy = '{}'").await.unwrap();
    let id = owner.remember(PRICE_CACHE).await;
    owner.recall("price cache").await;
    server.write_usage().await;
    assert_eq!(owner.get(&id).await["tier"], "hot");
    assert_eq!(owner.ok("list_usage", json!({})).await["items"][0]["query"], "price cache");
}

#[tokio::test]
async fn the_keyword_index_is_rebuilt_when_its_version_is_old() {
    let database = new_database().await;
    let (server, owner) =
        Server::with(Setup { database: Some(database.clone()), ..Setup::default() }).await;
    let id = owner.remember(json!({ "content": PRICE_CACHE, "tags": ["zebra"] })).await;
    owner.change("revise", &id, json!({ "content": "Reworded.", "tags": ["okapi"] })).await;
    let mut db = connect(&database).await;
    let all = "SELECT string_agg(terms::text, ' ' ORDER BY id) FROM passages";
    let before: String = sqlx::query_scalar(all).fetch_one(&mut db).await.unwrap();
    run(&mut db, "UPDATE passages SET terms = ''; UPDATE event_counters SET index_version = 1")
        .await
        .unwrap();
    assert!(owner.recall(json!({ "query": "okapi", "method": "keyword" })).await.is_empty());

    let operator = Terminal::new().with("TEAMLORE_DATABASE_URL", &database);
    operator.ok(&["admin", "org", "reindex", &owner.org().await]).await;
    server.run_jobs().await;
    assert_eq!(sqlx::query_scalar::<_, String>(all).fetch_one(&mut db).await.unwrap(), before);
    assert_eq!(owner.recall(json!({ "query": "okapi", "method": "keyword" })).await, [id]);
}

use serde_json::json;
use sqlx::Connection;
use teamlore_api::{Store, StoreOptions};

use crate::harness::*;

#[tokio::test]
async fn row_level_security_alone_hides_another_orgs_rows() {
    let database = plain_database().await;
    let (server, first) = Server::with(Setup {
        database: Some(database.clone()),
        trusts_loopback: true,
        ..Setup::default()
    })
    .await;
    for org in [first, server.new_org().await] {
        let memory = json!({ "content": PRICE_CACHE, "project": "example.com/a/b" });
        let id = org.with_header("Idempotency-Key", "1").remember(memory).await;
        org.decide(&id, "confirmed").await;
        org.ok("feedback", json!({ "id": id, "vote": "wrong" })).await;
        org.remember("Warm the price cache before switching traffic.").await;
        org.ok("import_file", json!({ "path": "CLAUDE.md", "text": "- Use tabs.", "apply": true }))
            .await;
        for name in ["checkout", "ledger"] {
            org.ok("create_entity", json!({ "name": name, "type": "service" })).await;
        }
        org.ok("relate", json!({ "from": "checkout", "type": "calls", "to": "ledger" })).await;
        let plan = org.ok("create_plan", json!({ "title": "Plan", "tasks": ["Task"] })).await;
        let moved_in = json!({ "source": "wiki", "items": [{ "plan": "Move in" }] });
        org.ok("import_memories", moved_in).await;
        org.ok("note_task", json!({ "id": plan["tasks"][0]["id"], "note": "Note" })).await;
        org.ok("report_failures", json!({ "project": "b", "log": "error: it broke" })).await;
        let mention = org.remember(json!({ "content": "See a.rs.", "project": "b" })).await;
        let results =
            json!([{ "id": mention, "key": "", "standing": "mentioned", "path": "a.rs" }]);
        org.ok("report_anchors", json!({ "project": "b", "commit": "abcdef0", "committed_at": "2026-01-01", "results": results })).await;
        let files = json!([{ "path": ".teamlore/memory/a.md", "text": "A note." }]);
        org.ok("report_files", json!({ "project": "b", "branch": "main", "commit": "abcdef0", "committed_at": "2026-01-01", "files": files })).await;
        org.remember(json!({ "content": "Not for git.", "project": "b", "file": "never" })).await;
        let commits =
            json!([{ "commit": "abcdef0", "committed_at": "2026-01-01", "message": PRICE_CACHE }]);
        org.ok("learn_commits", json!({ "project": "b", "commits": commits })).await;
        let ci = org
            .ok("create_member", json!({ "name": "ci", "role": "member", "kind": "service" }))
            .await;
        org.ok("create_trust", json!({ "issuer": "https://example.com", "claims": { "sub": "a" }, "member": ci["id"], "project": "b" })).await;
        org.ok("set_digest", json!({ "url": server.url })).await;
        org.change("purge", &org.remember("A leak.").await, json!({})).await;
        org.recall(PRICE_CACHE).await;
        server.set_embedder_down(true);
        org.remember("Not linked yet.").await;
        server.set_embedder_down(false);
    }
    server.write_usage().await;
    let staged = "INSERT INTO next_embeddings SELECT org_id, id, 'next', '[1]' FROM passages";
    run(&mut connect(&database).await, staged).await.unwrap();

    let db = &mut connect(&database).await;
    let tables: Vec<(String, bool)> = sqlx::query_as(
        "SELECT relname::text, relrowsecurity AND relforcerowsecurity FROM pg_class
        WHERE relkind = 'r' AND relnamespace = 'public'::regnamespace",
    )
    .fetch_all(&mut *db)
    .await
    .unwrap();
    let tenant: String = sqlx::query_scalar(
        "SELECT grantee::text FROM information_schema.table_privileges
        WHERE table_name = 'memories' AND grantee <> current_user LIMIT 1",
    )
    .fetch_one(&mut *db)
    .await
    .unwrap();
    for (table, forced) in
        tables.iter().filter(|(table, _)| !teamlore_store::GLOBAL_TABLES.contains(&table.as_str()))
    {
        assert!(forced, "{table} does not force row-level security");
        let in_first = run(db, format!("SELECT FROM {table} WHERE org_id = 1")).await.unwrap();
        assert!(in_first > 0, "this test puts no row in {table}");
        let mut tx = db.begin().await.unwrap();
        run(&mut tx, format!("SET LOCAL ROLE {tenant}; SET LOCAL teamlore.sees = 'everything'"))
            .await
            .unwrap();
        assert_eq!(run(&mut tx, format!("SELECT FROM {table}")).await.unwrap(), 0, "{table}");
        run(&mut tx, "SET LOCAL teamlore.org = 1").await.unwrap();
        assert_eq!(
            run(&mut tx, format!("SELECT FROM {table}")).await.unwrap(),
            in_first,
            "{table}"
        );
        assert_eq!(run(&mut tx, format!("DELETE FROM {table} WHERE org_id = 2")).await.unwrap(), 0);
        let moved = run(&mut tx, format!("UPDATE {table} SET org_id = 2")).await.unwrap_err();
        assert!(moved.to_string().contains("row-level security"), "{table}: {moved}");
        tx.rollback().await.unwrap();
    }
}

#[tokio::test]
async fn no_policy_is_one_that_citus_would_refuse_or_weaken() {
    let (_server, _) = Server::start().await;
    let policies: Vec<(String, String, String, String)> = sqlx::query_as(
        "SELECT tablename::text, cmd, permissive, concat(qual, with_check) FROM pg_policies WHERE schemaname = 'public'",
    )
    .fetch_all(&mut connect(&database_url().await).await)
    .await
    .unwrap();
    assert!(policies.len() > 40);
    for (table, command, permissive, rule) in &policies {
        assert!(
            permissive == "PERMISSIVE"
                && !rule.contains("SELECT")
                && rule.contains("org_id = current_org()"),
            "{table}: {rule}"
        );
        // Two permissive policies for one command would add up.
        let overlapping = policies.iter().filter(|other| {
            other.0 == *table && (other.1 == *command || other.1 == "ALL" || command == "ALL")
        });
        assert_eq!(overlapping.count(), 1, "{table} {command}");
    }
}

#[tokio::test]
async fn a_server_will_not_start_on_a_database_that_shows_what_it_must_hide() {
    let database = plain_database().await;
    let store = Store::open(&database, &StoreOptions::default()).await.unwrap();
    let db = &mut connect(&database).await;
    for (damage, repair, complaint) in [
        (
            "ALTER TABLE tasks DISABLE ROW LEVEL SECURITY",
            "ALTER TABLE tasks ENABLE ROW LEVEL SECURITY",
            "on: tasks",
        ),
        ("CREATE POLICY open ON plans USING (true)", "DROP POLICY open ON plans", "on: plans"),
        (
            "ALTER POLICY tenant ON memories USING (org_id = current_org())",
            "",
            "a member sees (3, 2, 0)",
        ),
    ] {
        store.prove_isolation(chrono::Utc::now()).await.unwrap();
        run(db, damage).await.unwrap();
        let refusal = format!("{:#}", store.prove_isolation(chrono::Utc::now()).await.unwrap_err());
        assert!(refusal.contains(complaint), "{refusal}");
        run(db, repair).await.unwrap();
    }
    assert_eq!(run(db, "SELECT FROM orgs").await.unwrap(), 0);
    let operator = Terminal::new().with("TEAMLORE_DATABASE_URL", &database);
    operator.fails(&["serve", "--listen", "127.0.0.1:0"], "will not start").await;
}

#[tokio::test]
async fn a_later_migration_can_add_a_tenant_table() {
    let database = new_database().await;
    let (_server, owner) =
        Server::with(Setup { database: Some(database.clone()), ..Setup::default() }).await;
    let id = owner.remember(PRICE_CACHE).await;
    let sql = "CREATE TABLE stars (org_id bigint NOT NULL, memory_id text NOT NULL, PRIMARY KEY (org_id, memory_id));
        CALL shard_by_org('stars');
        ALTER TABLE stars ADD FOREIGN KEY (org_id, memory_id) REFERENCES memories;
        CREATE POLICY tenant ON stars USING (org_id = current_org());
        INSERT INTO stars SELECT org_id, id FROM memories;
        ALTER TABLE memories ADD is_starred boolean NOT NULL DEFAULT true";
    let later = sqlx::migrate::Migration::new(
        9_000,
        "stars".into(),
        sqlx::migrate::MigrationType::Simple,
        sqlx::SqlSafeStr::into_sql_str(sql),
        false,
    );
    let (upgraded, _) = Server::with(Setup {
        database: Some(database.clone()),
        trial_migrations: vec![later],
        ..Setup::default()
    })
    .await;
    assert_eq!(run(&mut connect(&database).await, "SELECT FROM stars").await.unwrap(), 1);
    assert_eq!(Caller::new(&upgraded.url, &owner.key).recall("price cache").await, [id]);
}

async fn refusal(url: &str) -> String {
    format!("{:#}", Store::open(url, &StoreOptions::default()).await.err().unwrap())
}

#[tokio::test]
async fn a_plain_owner_who_may_create_roles_is_enough() {
    let (mut superuser, url) = with_plain_owner("CREATEROLE").await;
    assert!(refusal(&url).await.contains("CREATE EXTENSION vector"));
    run(&mut superuser, "CREATE EXTENSION vector").await.unwrap();
    let (server, owner) = Server::with(Setup { database: Some(url), ..Setup::default() }).await;
    let id = owner.remember(PRICE_CACHE).await;
    assert_eq!(owner.recall("price cache").await, [id]);
    assert!(server.new_org().await.recall("price cache").await.is_empty());
}

#[tokio::test]
async fn pgvector_may_have_a_schema_of_its_own() {
    let database = new_database().await;
    // As on a hosted server, the schema is not on the search path.
    let set_up = "CREATE SCHEMA extensions; CREATE EXTENSION vector SCHEMA extensions";
    run(&mut connect(&database).await, set_up).await.unwrap();
    let (_server, owner) =
        Server::with(Setup { database: Some(database), ..Setup::default() }).await;
    let id = owner.remember(PRICE_CACHE).await;
    assert_eq!(owner.recall("price cache").await, [id]);
}

#[tokio::test]
async fn a_database_that_will_not_do_is_refused_with_the_remedy() {
    let (mut superuser, url) = with_plain_owner("").await;
    run(&mut superuser, "CREATE EXTENSION vector").await.unwrap();
    assert!(refusal(&url).await.contains("CREATEROLE"));
    run(&mut superuser, "UPDATE pg_extension SET extversion = '0.5.1' WHERE extname = 'vector'")
        .await
        .unwrap();
    assert!(refusal(&url).await.contains("pgvector 0.5.1 is too old"));
}

#[tokio::test]
async fn two_replicas_migrate_at_once() {
    let url = new_database().await;
    let options = StoreOptions::default();
    let (first, second) = tokio::join!(Store::open(&url, &options), Store::open(&url, &options));
    first.unwrap().ping().await.unwrap();
    second.unwrap().ping().await.unwrap();
}

#[tokio::test]
async fn a_hosts_default_grants_open_no_table_to_its_anonymous_role() {
    let (mut superuser, url) = with_plain_owner("CREATEROLE").await;
    let anonymous = unique("anonymous_");
    run(&mut superuser, format!("CREATE EXTENSION vector; CREATE ROLE {anonymous}")).await.unwrap();
    let defaults = format!(
        "ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT ALL ON TABLES TO {anonymous}, PUBLIC"
    );
    run(&mut connect(&url).await, defaults).await.unwrap();
    Store::open(&url, &StoreOptions::default()).await.unwrap();
    let open = format!(
        "SELECT FROM pg_class WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'v')
             AND has_table_privilege('{anonymous}', oid, 'SELECT, INSERT, UPDATE, DELETE, TRUNCATE')"
    );
    assert_eq!(run(&mut superuser, open).await.unwrap(), 0);
}

#[tokio::test]
async fn without_a_statement_cache_a_new_connection_reads_vectors() {
    let database = plain_database().await;
    let (_server, owner) =
        Server::with(Setup { database: Some(database.clone()), ..Setup::default() }).await;
    let id = owner.remember(PRICE_CACHE).await.parse().unwrap();

    let options = StoreOptions { statement_cache: false, ..StoreOptions::default() };
    let store = Store::open(&database, &options).await.unwrap();
    let org = teamlore_store::Viewer::Server(teamlore_core::id::OrgId(1));
    let mut tx = store.begin(org, chrono::Utc::now()).await.unwrap();
    let embeddings = tx.passages().embeddings_of(&[&id], |_, _| Default::default()).await.unwrap();
    assert_eq!(embeddings[&id].vector.len(), 384);
}

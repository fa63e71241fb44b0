//! `teamlore import --from`, on small stores in each product's format.

use serde_json::{Value, json};

use crate::harness::*;

async fn all(caller: &Caller) -> Vec<Value> {
    caller.ok("browse_memory", json!({})).await["items"].as_array().unwrap().clone()
}

#[tokio::test]
async fn a_mem0_users_memories_stay_private_until_they_are_shared_and_come_only_once() {
    let (_server, owner) = Server::start().await;
    let teammate = owner.person("reviewer").await;
    let terminal = Terminal::of(&owner);
    let items = json!({ "results": [
        { "id": "a", "memory": PRICE_CACHE, "user_id": "team", "created_at": "2025-03-14T09:30:00Z", "metadata": { "tags": ["gotcha"], "ticket": 7 } },
        { "id": "b", "memory": "Prefers dark mode.", "user_id": "ann" },
        { "id": "c", "memory": "Deploys run on Tuesdays.", "agent_id": "coder" },
        { "id": "d", "memory": format!("The token is ghp_{}.", "a1B2c3D4e5F6".repeat(3)), "agent_id": "coder" },
    ] });
    terminal.write("mem0.json", items.to_string());
    let import = ["import", "--from", "mem0", "mem0.json"];
    terminal.fails(&import, "1 refused").await;
    assert_eq!((all(&owner).await.len(), all(&teammate).await.len()), (3, 0));
    terminal.fails(&[&import[..], &["--share", "tema"]].concat(), "ann, team").await;

    terminal.fails(&[&import[..], &["--share", "team"]].concat(), "1 refused").await;
    let queue = teammate.ok("review_queue", json!({ "group": "mem0" })).await["items"].take();
    assert_eq!(
        (queue.as_array().unwrap().len(), &queue[0]["group"]["drafts"], all(&owner).await.len()),
        (1, &json!(1), 3)
    );
    let found = teammate
        .ok("browse_memory", json!({ "attributes": { "ticket": 7 }, "until": "2025-12-31" }))
        .await["items"]
        .take();
    assert_eq!(
        [&found[0]["kind"], &found[0]["source_ref"], &found[0]["created_at"]],
        ["gotcha", "mem0:a", "2025-03-14T09:30:00Z"]
    );
    assert!(
        teammate
            .recall(json!({ "query": "price cache", "attributes": { "ticket": 8 } }))
            .await
            .is_empty()
    );

    teammate.decide(text(&found[0]["id"]), "rejected").await;
    terminal.fails(&[&import[..], &["--share", "team"]].concat(), "1 refused").await;
    assert!(all(&teammate).await.is_empty());
}

#[tokio::test]
async fn a_folder_of_notes_keeps_its_links_and_no_report_takes_it_for_a_file_of_the_repository() {
    let (_server, owner) = Server::start().await;
    let terminal = Terminal::of(&owner);
    terminal.write(
        "notes/pool.md",
        "---\ntitle: Pool size\n---\nIt is 40.\n\n- depends_on [[Orders]]\n",
    );
    terminal.write("notes/db/orders.md", "---\ntitle: Orders\n---\nOrders use PostgreSQL.\n");
    terminal.write("notes/diagram.png", [0]);
    let import = [
        "import",
        "--from",
        "basic-memory",
        "--share",
        "notes",
        "--project",
        "example.com/acme/shop",
    ];
    let report = terminal.json(&import).await;
    assert_eq!(
        (&report["imported"]["memories"], &report["skipped"]),
        (&json!(2), &json!(["diagram.png: it is not a Markdown file"]))
    );
    assert_eq!(terminal.json(&import).await["imported"]["already here"], 2);
    let links = owner.ok("list_links", json!({ "id": all(&owner).await[0]["id"] })).await;
    assert!(links.to_string().contains("depends_on"), "{links}");
    owner.decide(text(&all(&owner).await[0]["id"]), "rejected").await;
    assert_eq!(terminal.json(&import).await["refused"], json!([]));
    assert_eq!(
        owner.ok("list_anchors", json!({ "project": "shop" })).await["imported_files"],
        json!([])
    );
}

#[tokio::test]
async fn forgetfuls_database_comes_with_its_projects_links_and_graph() {
    let (_server, owner) = Server::start().await;
    let terminal = Terminal::of(&owner);
    let database = rusqlite::Connection::open(terminal.path().join("forgetful.db")).unwrap();
    database.execute_batch(r#"
        CREATE TABLE projects (id, name, project_type);
        INSERT INTO projects VALUES (1, 'Web Shop', 'development'), (2, 'Garden', 'personal');
        CREATE TABLE memories (id, title, content, tags, importance, is_obsolete, created_at);
        INSERT INTO memories VALUES (1, 'Orders', 'Orders use PostgreSQL.', '["decision"]', 9, 0, '2025-01-02 09:09:44.642984'),
            (2, 'Pool', 'The pool holds 40.', 'null', 5, 0, NULL), (3, 'Old', 'Orders use MySQL.', '[]', 5, 1, NULL), (4, 'Roses', 'Prune in March.', '[]', 5, 0, NULL);
        CREATE TABLE memory_project_association (memory_id, project_id);
        INSERT INTO memory_project_association VALUES (1, 1), (4, 2);
        CREATE TABLE memory_links (source_id, target_id);
        INSERT INTO memory_links VALUES (1, 2), (1, 3);
        CREATE TABLE entities (id, name, entity_type);
        INSERT INTO entities VALUES (1, 'Ledger', 'System'), (2, 'Acme', 'Organization');
        CREATE TABLE entity_relationships (source_entity_id, target_entity_id, relationship_type);
        INSERT INTO entity_relationships VALUES (2, 1, 'owns');
    "#).unwrap();
    let report = terminal.json(&["import", "--from", "forgetful", "forgetful.db", "--share"]).await;
    assert_eq!(
        report["imported"],
        json!({ "entities": 2, "links": 1, "memories": 2, "private memories": 1, "projects": 1, "relationships": 1 })
    );
    assert!(text(&report["skipped"][0]).starts_with("memory/3: it is obsolete"));
    let orders =
        owner.ok("browse_memory", json!({ "project": "web-shop" })).await["items"][0].take();
    assert_eq!(
        [&orders["kind"], &orders["created_at"]],
        ["decision", "2025-01-02T09:09:44.642984Z"]
    );

    terminal.write(
        "other.db",
        "Not a database, though long enough to look like one at first sight.".repeat(3),
    );
    terminal.fails(&["import", "--from", "forgetful", "other.db"], "is not Forgetful's").await;
}

#[tokio::test]
async fn a_store_comes_in_private_and_its_owner_shares_it() {
    let (_server, owner) = Server::start().await;
    let teammate = owner.person("reviewer").await;
    let terminal = Terminal::of(&owner);
    terminal.write("notes/Private Notes/monday.md", "A long day at the dentist.");
    terminal.write("notes/pay.md", "---\nprivate: true\n---\nAsk for more in May.");
    terminal.write("notes/pool.md", "---\ntags: [db]\n---\nThe pool holds 40.");
    let import = ["import", "--from", "basic-memory", "notes"];
    let preview = terminal.ok(&[&import[..], &["--share", "--dry-run"]].concat()).await;
    assert!(
        preview.contains("private  pay.md") && preview.contains("team     pool.md"),
        "{preview}"
    );
    assert!(all(&owner).await.is_empty());
    terminal.ok(&import).await;
    assert_eq!((all(&owner).await.len(), all(&teammate).await.len()), (3, 0));
    terminal.ok(&["share", "--from", "basic-memory", "--tag", "db"]).await;
    assert_eq!(column(&json!(all(&teammate).await), "content"), json!(["The pool holds 40."]));
    let rest = terminal.ok(&["share", "--from", "basic-memory"]).await;
    assert!(rest.contains("Shared 1 memory") && !rest.contains("Ask for more"), "{rest}");
}

#[tokio::test]
async fn of_claudes_own_files_only_those_about_the_project_are_imported_for_the_team() {
    let (_server, owner) = Server::start().await;
    let terminal = Terminal::of(&owner);
    let folder = ".claude/projects/shop/memory";
    terminal.write(&format!("{folder}/rent.md"), "- The rent goes up in March.");
    terminal
        .write(&format!("{folder}/ci.md"), "---\nname: CI\ntype: project\n---\nCI needs Docker.");
    terminal.write(
        &format!("{folder}/tone.md"),
        "---\nname: Tone\ntype: feedback\n---\nBe brief with me.",
    );
    let report = terminal.ok(&["md", "import", folder, "--apply"]).await;
    assert!(report.contains("rent.md → org-wide, private: 1 new"), "{report}");
    let seen = all(&owner.person("reviewer").await).await;
    assert_eq!(column(&json!(seen), "content"), json!(["CI needs Docker."]));
}

#[tokio::test]
async fn a_note_that_came_before_is_shared_only_unchanged_and_never_comes_twice() {
    let (_server, owner) = Server::start().await;
    owner.ok("create_project", json!({ "slug": "shop" })).await;
    let import = async |content, project, visibility, updated_at| {
        let memory = json!({ "content": content, "project": project, "visibility": visibility, "attributes": { "updated_at": updated_at } });
        let input = json!({ "source": "mem0", "items": [{ "memory": memory }] });
        owner.ok("import_memories", input).await["results"][0]["id"].take()
    };
    let id = import(PRICE_CACHE, "*", "private", 1).await;
    assert_eq!(import(PRICE_CACHE, "shop", "private", 1).await, id);
    assert_eq!(import(PRICE_CACHE, "shop", "team", 1).await, id);
    let shared = owner.get(text(&id)).await;
    assert_eq!([&shared["project"], &shared["visibility"]], ["shop", "team"]);
    owner.change("forget", text(&id), json!({ "reason": "Not so." })).await;
    for (project, visibility) in [("shop", "team"), ("*", "team"), ("*", "private")] {
        assert_eq!(import(PRICE_CACHE, project, visibility, 2).await, id);
    }
    assert!(all(&owner).await.is_empty());

    let edited = import("Use tabs.", "*", "private", 1).await;
    owner.change("revise", text(&edited), json!({ "context": "My own remark." })).await;
    assert_eq!(import("Use tabs.", "*", "team", 1).await, edited);
    assert_eq!(owner.get(text(&edited)).await["visibility"], "private");
}

#[tokio::test]
async fn a_memory_of_several_projects_stays_inside_a_restricted_one() {
    let (_server, owner) = Server::start().await;
    owner
        .ok(
            "create_project",
            json!({ "slug": "vault", "restricted": true, "remotes": ["example.com/acme/safe"] }),
        )
        .await;
    let terminal = Terminal::of(&owner);
    let database = rusqlite::Connection::open(terminal.path().join("forgetful.db")).unwrap();
    let rows =
        "CREATE TABLE projects (id, name, repo_name); INSERT INTO projects VALUES (1, 'Shop', NULL), (2, 'Safe', 'Acme/safe');
        CREATE TABLE entities (id, name, entity_type, notes); INSERT INTO entities VALUES (1, 'Door', 'Device', 'It sticks.');
        CREATE TABLE plans (id, title, created_at); INSERT INTO plans VALUES (1, 'New locks', '2025-01-02');
        CREATE TABLE memories (id, content); INSERT INTO memories VALUES (1, 'It opens at nine.');
        CREATE TABLE memory_project_association (memory_id, project_id);
        INSERT INTO memory_project_association VALUES (1, 1), (1, 2);
        CREATE TABLE memory_links (source_id, target_id);";
    database.execute_batch(rows).unwrap();
    let import = ["import", "--share", "--from", "forgetful", "forgetful.db"];
    terminal.ok(&import).await;
    assert_eq!(all(&owner).await[0]["project"], "vault");
    owner.ok("create_project", json!({ "slug": "open" })).await;
    let again = terminal.json(&[&import[..], &["--project", "open"]].concat()).await;
    assert_eq!(again["imported"], json!({ "already here": 1 }));
    assert!(all(&owner.person("reviewer").await).await.is_empty());
}

/// A store of Forgetful's with one of each thing that can be removed here.
fn write_linked_store(terminal: &Terminal) {
    let database = rusqlite::Connection::open(terminal.path().join("forgetful.db")).unwrap();
    let rows = "CREATE TABLE memories (id, content);
        INSERT INTO memories VALUES (1, 'Orders use PostgreSQL.'), (2, 'Roses are pruned in March.');
        CREATE TABLE memory_links (source_id, target_id); INSERT INTO memory_links VALUES (1, 2), (2, 1);
        CREATE TABLE entities (id, name, entity_type);
        INSERT INTO entities VALUES (1, 'Ledger', 'System'), (2, 'Acme', 'Organization'), (3, 'Fax', 'Device');
        CREATE TABLE entity_relationships (source_entity_id, target_entity_id, relationship_type);
        INSERT INTO entity_relationships VALUES (2, 1, 'owns');
        CREATE TABLE memory_entity_association (memory_id, entity_id);
        INSERT INTO memory_entity_association VALUES (1, 1);";
    database.execute_batch(rows).unwrap();
}

#[tokio::test]
async fn importing_again_brings_back_nothing_that_was_removed_whoever_does_it() {
    let (_server, owner) = Server::start().await;
    let import = ["import", "--from", "forgetful", "forgetful.db", "--share"];
    let terminal = Terminal::of(&owner);
    write_linked_store(&terminal);
    assert_eq!(
        terminal.json(&import[..4]).await["imported"],
        json!({ "links": 1, "private memories": 2 })
    );
    let counts = json!({ "entities": 3, "links": 1, "memories": 2, "relationships": 1 });
    assert_eq!(terminal.json(&[&import[..], &["--dry-run"]].concat()).await["imported"], counts);
    assert_eq!(terminal.json(&import).await["imported"], counts);

    let memories = all(&owner).await;
    let (roses, orders) = (&memories[0]["id"], &memories[1]["id"]);
    owner.ok("unlink", json!({ "id": orders, "kind": "related", "to": roses })).await;
    owner.ok("unrelate", json!({ "from": "Acme", "type": "owns", "to": "Ledger" })).await;
    owner.ok("link_entity", json!({ "entity": "Ledger", "memory": orders, "linked": false })).await;
    owner.ok("delete_entity", json!({ "entity": "Fax" })).await;
    owner.ok("update_entity", json!({ "entity": "Acme", "version": 1, "name": "Apex" })).await;

    let teammates = Terminal::of(&owner.person("member").await);
    write_linked_store(&teammates);
    for terminal in [terminal, teammates] {
        assert_eq!(terminal.json(&import).await["imported"], json!({ "already here": 2 }));
    }
    assert_eq!(owner.listed("list_entities", json!({})).await.len(), 2);
    assert!(owner.listed("list_links", json!({ "id": orders })).await.is_empty());
    let ledger = owner.ok("get_entity", json!({ "entity": "Ledger" })).await;
    assert_eq!([&ledger["relationships"], &ledger["memories"]], [&json!([]), &json!([])]);
}

#[tokio::test]
async fn the_server_keeps_private_what_a_program_imports_for_others() {
    let (_server, owner) = Server::start().await;
    let teammate = owner.person("reviewer").await;
    let items = json!([
        { "memory": "Deploys run on Tuesdays.", "owner": "ops", "projects": ["shop"] },
        { "memory": "Ask for more in May.", "owner": "ops", "marked_private": true, "projects": ["salary"] },
        { "memory": "Prefers dark mode.", "owner": "web", "projects": ["diary"] },
        { "entity": { "name": "Dentist", "type": "person" }, "owner": "web", "projects": ["diary"] },
        { "plan": "Find another job", "owner": "ops", "marked_private": true },
    ]);
    let input = json!({ "source": "notes", "shared_owners": ["ops"], "items": items });
    let reply = owner.ok("import_memories", input).await;
    assert_eq!(
        column(&reply["results"], "visibility"),
        json!(["team", "private", "private", null, null])
    );
    assert!(text(&reply["results"][3]["skipped"]).contains("not shared"));
    assert_eq!(reply["new_projects"], json!(["shop"]));
    assert_eq!(column(&json!(all(&teammate).await), "project"), json!(["shop"]));
    for (list, count) in [("list_projects", 1), ("list_entities", 0), ("list_plans", 0)] {
        assert_eq!(teammate.listed(list, json!({})).await.len(), count, "{list}");
    }
}

#[tokio::test]
async fn nothing_of_a_restricted_project_is_imported_into_an_open_one() {
    let (_server, owner) = Server::start().await;
    owner.ok("create_project", json!({ "slug": "open", "remotes": ["example.com/a/open"] })).await;
    let member = owner.person("member").await;
    for (caller, source, chosen, code) in [
        (&owner, json!({ "slug": "open" }), None, "invalid_state"),
        (
            &owner,
            json!({ "slug": "vault", "remotes": ["example.com/a/open"] }),
            None,
            "invalid_state",
        ),
        (&owner, json!({ "slug": "vault", "repository": "A/open" }), None, "invalid_state"),
        (&owner, json!({ "slug": "vault" }), Some("open"), "invalid_state"),
        (&owner, json!({ "slug": "vault" }), Some("*"), "invalid_state"),
        (&member, json!({ "slug": "vault" }), None, "insufficient_scope"),
    ] {
        let mut source = source;
        source["restricted"] = true.into();
        let projects = json!([source, "shop"]);
        let items = json!([
            { "memory": "It opens at nine.", "projects": projects },
            { "entity": { "name": "Door", "type": "device" }, "projects": projects },
            { "plan": "New locks", "projects": projects },
        ]);
        let input = json!({ "source": "notes", "project": chosen, "items": items });
        let reply = caller.ok("import_memories", input).await;
        let errors = column(&reply["results"], "error");
        assert_eq!(column(&errors, "code"), json!([code, code, code]), "{reply}");
    }
    assert!(all(&owner).await.is_empty());
    assert_eq!(owner.listed("list_projects", json!({})).await.len(), 1);
}

#[tokio::test]
async fn an_export_keeps_the_same_words_in_two_projects_and_undoes_no_reviewer() {
    let (server, owner) = Server::start().await;
    for project in ["*", "example.com/a/shop", "example.com/a/blog"] {
        owner.remember(json!({ "content": PRICE_CACHE, "project": project })).await;
        let entity = json!({ "name": "api", "type": "service", "projects": [project] });
        owner.ok("create_entity", entity).await;
        let plan = json!({ "title": "Upgrade", "external_ref": "OPS-1", "project": project });
        owner.ok("create_plan", plan).await;
    }
    let cache =
        owner.ok("create_entity", json!({ "name": "price cache", "type": "service" })).await;
    for memory in all(&owner).await {
        let unlink = json!({ "entity": cache["id"], "memory": memory["id"], "linked": false });
        owner.ok("link_entity", unlink).await;
    }
    let terminal = Terminal::of(&owner);
    terminal.ok(&["export", "org.jsonl"]).await;
    let file = terminal.path().join("org.jsonl").display().to_string();
    let newcomer = server.new_org().await;
    let there = Terminal::of(&newcomer);
    let counts = json!({ "entities": 4, "links": 3, "memories": 3, "plans": 3, "projects": 2 });
    assert_eq!(there.json(&["import", &file, "--dry-run"]).await["imported"], counts);
    assert!(newcomer.listed("list_projects", json!({})).await.is_empty());
    assert_eq!(there.json(&["import", &file]).await["imported"], counts);

    assert_eq!(
        newcomer.ok("get_entity", json!({ "entity": "price cache" })).await["memories"],
        json!([])
    );

    let copies = all(&newcomer).await;
    assert_eq!(
        column(&json!(copies), "created_at"),
        column(&json!(all(&owner).await), "created_at")
    );
    newcomer.change("forget", text(&copies[0]["id"]), json!({ "reason": "Not so here." })).await;
    newcomer.change("revise", text(&copies[1]["id"]), json!({ "content": "Use tabs." })).await;
    let again = there.json(&["import", &file]).await;
    assert_eq!(again["imported"], json!({ "memories": 0, "already here": 3 }));
}

#[tokio::test]
async fn a_project_that_is_renamed_merged_or_closed_here_never_comes_back_open() {
    let (_server, owner) = Server::start().await;
    let member = owner.person("member").await;
    let import = async |caller: &Caller, content: &str, projects: Value| {
        let items = json!([{ "memory": content, "projects": projects }]);
        caller.ok("import_memories", json!({ "source": "notes", "items": items })).await["results"]
            [0]
        .take()
    };
    import(&owner, "The books close in March.", json!(["ledger"])).await;
    import(&owner, "The shop opens at nine.", json!(["shop"])).await;
    let renamed = json!({ "project": "ledger", "slug": "books", "restricted": true });
    owner.ok("update_project", renamed).await;
    owner.ok("create_project", json!({ "slug": "store" })).await;
    owner.ok("merge_projects", json!({ "project": "shop", "into": "store" })).await;

    for (source, here) in [("ledger", "books"), ("shop", "store")] {
        let stored = import(&owner, "The audit is in May.", json!([source])).await;
        assert_eq!(owner.get(text(&stored["id"])).await["project"], here);
    }
    for projects in [json!(["ledger"]), json!(["books"]), json!(["shop", "books"])] {
        assert_eq!(
            import(&member, "Both log in JSON.", projects).await["error"]["code"],
            "not_found"
        );
    }
    assert_eq!(owner.listed("list_projects", json!({})).await.len(), 2);
    let nowhere = json!({ "source": "notes", "project": "nope", "items": [] });
    owner.call("import_memories", nowhere).await.is("not_found", "nope");
}

#[tokio::test]
async fn sharing_in_bulk_leaves_out_what_has_lost_its_project_or_is_about_one_person() {
    let (_server, owner) = Server::start().await;
    let teammate = owner.person("reviewer").await;
    let memory =
        json!({ "content": "The books close in March.", "source_ref": "forgetful:memory/1" });
    let items = json!([{ "memory": memory, "projects": ["ledger"] }]);
    owner
        .ok(
            "import_memories",
            json!({ "source": "forgetful", "shared_owners": [], "items": items }),
        )
        .await;
    let terminal = Terminal::of(&owner);
    terminal.ok(&["share", "--from", "forgetful"]).await;
    terminal.write("memory/tone.md", "---\nname: Tone\ntype: feedback\n---\nBe brief with me.");
    terminal.ok(&["import", "--from", "claude", "memory", "--share"]).await;
    assert!(all(&teammate).await.is_empty());

    owner.ok("create_project", json!({ "slug": "books" })).await;
    terminal.ok(&["share", "--from", "forgetful", "--project", "books"]).await;
    assert_eq!(column(&json!(all(&teammate).await), "project"), json!(["books"]));
}

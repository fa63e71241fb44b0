//! Who may report, from which branch and commit, and for which project and files.

use serde_json::json;

use crate::harness::{Server, Terminal, column, repository::Repository};

const BREAKER: &str = "The circuit breaker opens after five failed payments.";
const FILE: &str = ".teamlore/memory/breaker.md";
const RULES: &str = "- Wrap lines at 100 columns.\n- Never log a card number.\n";

fn shallow_clone(repository: &Repository, options: &[&str]) -> Terminal {
    let clone = Terminal::of(&repository.pipeline);
    let url = format!("file://{}", repository.main.path().display());
    clone.git(&[&["clone", "--quiet", "--depth", "1"], options, &[&url, "."]].concat());
    clone.git(&["remote", "set-url", "origin", "https://example.com/acme/shop"]);
    clone
}

async fn outcomes(terminal: &Terminal) -> serde_json::Value {
    column(&terminal.json(&["check", "--report"]).await["merged"], "change")
}

#[tokio::test]
async fn a_rebase_a_shallow_clone_an_older_commit_and_a_force_push() {
    let (_server, owner) = Server::start().await;
    let repository = Repository::new(&owner, true).await.with_files();
    let main = &repository.main;
    let work = repository.branch("breaker");
    let (id, _) = work.remember_in_file(&[BREAKER]).await;
    work.commit();
    main.write("README.md", "Shop\n");
    let before = main.commit();
    work.git(&["rebase", "--quiet", "main"]);
    work.git(&["checkout", "--quiet", "--detach"]);
    work.fails(&["check", "--report"], "for the default branch").await;
    main.git(&["merge", "--quiet", "--ff-only", "breaker"]);
    assert_eq!(outcomes(&shallow_clone(&repository, &[])).await, json!(["adds"]));

    main.git(&["reset", "--quiet", "--hard", &before]);
    assert_eq!(repository.report().await, json!([]));
    assert!(owner.get(&id).await["retired"].is_null());
    main.write("README.md", "The shop\n");
    main.commit();
    assert_eq!(outcomes(main).await, json!(["retires"]));
}

#[tokio::test]
async fn a_commit_from_the_future_stops_no_later_report() {
    let (_server, owner) = Server::start().await;
    let repository = Repository::new(&owner, true).await;
    let main = &repository.main;
    main.write(FILE, BREAKER);
    main.commit();
    let future = json!({ "project": "shop", "commit": "abcdef0", "committed_at": "2099-01-01", "branch": "main" });
    for (operation, fields) in [
        ("report_anchors", json!({ "results": [] })),
        ("report_files", json!({ "files": [], "repository": "example.com/acme/shop" })),
    ] {
        let mut input = future.clone();
        input.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        repository.pipeline.ok(operation, input).await;
    }
    let report = shallow_clone(&repository, &[]).json(&["check", "--report"]).await;
    assert_eq!(
        json!([report["merged"][0]["outcome"], report["reported"]["outdated"]]),
        json!(["confirmed", false])
    );
}

#[tokio::test]
async fn only_the_projects_default_branch_reports_and_in_doubt_none() {
    let (_server, owner) = Server::start().await;
    let repository = Repository::new(&owner, true).await;
    let main = &repository.main;
    main.git(&["branch", "--move", "trunk"]);
    main.git(&["checkout", "--quiet", "-b", "idea"]);
    main.write(FILE, BREAKER);
    main.commit();
    main.fails(&["check", "--report"], "cannot tell which branch").await;
    main.git(&["checkout", "--quiet", "trunk"]);
    shallow_clone(&repository, &["--branch", "idea"])
        .fails(&["check", "--report"], "cannot tell")
        .await;

    Terminal::of(&owner).ok(&["projects", "update", "shop", "--default-branch", "trunk"]).await;
    assert_eq!(repository.report().await, json!([]));
    main.git(&["checkout", "--quiet", "idea"]);
    main.fails(&["check", "--report"], "`trunk`").await;
    let report = json!({ "project": "shop", "commit": "abcdef0", "committed_at": "2026-01-01", "branch": "idea", "files": [] });
    repository
        .pipeline
        .call("report_files", report)
        .await
        .is("invalid_state", "Only `trunk` reports");
}

#[tokio::test]
async fn only_an_admin_grants_the_report_scope_and_a_plain_member_cannot_hold_it() {
    let (_server, owner) = Server::start().await;
    let report = json!({ "project": "example.com/acme/shop", "commit": "abcdef0", "committed_at": "2026-01-01", "results": [] });
    let key = json!({ "name": "mine", "scopes": ["read", "report"] });
    let member = owner.person("member").await;
    member
        .call("report_anchors", report)
        .await
        .is("insufficient_scope", "a plain member cannot hold it");
    assert_eq!(member.call("create_key", key.clone()).await.status, 403);
    owner.person("reviewer").await.call("create_key", key).await.is("forbidden", "Only an admin");
}

#[tokio::test]
async fn a_member_cannot_have_a_file_followed_or_take_its_rules_away() {
    let (_server, owner) = Server::start().await;
    let repository = Repository::new(&owner, true).await;
    let main = &repository.main;
    main.write("salaries.md", "- The intern earns 900 a month.\n");
    main.write("CLAUDE.md", RULES);
    main.write("empty.md", "");
    main.commit();
    let import = |path: &str, text: &str| json!({ "path": path, "text": text, "project": "shop", "apply": true });
    let mut by_reviewer = import("CLAUDE.md", RULES);
    by_reviewer["confirm"] = true.into();
    let rule = owner.ok("import_file", by_reviewer).await["results"][0]["id"].take();
    repository.report().await;

    let member = &repository.engineer;
    member.ok("import_file", import("salaries.md", "- A placeholder that says little.")).await;
    member.ok("import_file", import("empty.md", RULES)).await;
    main.write("docs/AGENTS.md", "- Write short sentences.\n");
    main.commit();
    let report = main.json(&["check", "--report"]).await;
    assert_eq!(report["merged"], json!([]));
    assert!(report["remarks"][0].as_str().unwrap().contains("docs/AGENTS.md"), "{report}");
    assert!(owner.recall("intern earns").await.is_empty());

    // A reviewer's edit, and a rule that was sent back, outlast the next change to the file.
    let rule = rule.as_str().unwrap();
    owner.decide(rule, "draft").await;
    let other = owner.recall("Never log a card number.").await.remove(0);
    owner
        .change(
            "revise",
            &other,
            json!({ "content": "Never log a card number, or its CVC.", "confirm": true }),
        )
        .await;
    main.write("CLAUDE.md", RULES.replace("a card", "a whole card"));
    assert_eq!(repository.land().await, ["waiting changes a reviewer"]);
    assert_eq!(owner.get(rule).await["status"], "draft");
}

#[tokio::test]
async fn a_rule_moves_from_an_instruction_file_into_a_memory_file() {
    let (_server, owner) = Server::start().await;
    let repository = Repository::new(&owner, true).await;
    let main = &repository.main;
    main.write("CLAUDE.md", RULES);
    let import = json!({ "path": "CLAUDE.md", "text": RULES, "project": "shop", "apply": true, "confirm": true });
    let rule = owner.ok("import_file", import).await["results"][1]["id"].take();
    repository.land().await;
    main.write("CLAUDE.md", "- Wrap lines at 100 columns.\n");
    main.write(FILE, "Never log a card number.");
    assert_eq!(repository.land().await, ["confirmed adds"]);
    assert_eq!(json!(owner.recall("Never log a card number.").await[0]), rule);
}

#[tokio::test]
async fn a_remote_that_a_project_has_outranks_the_committed_name() {
    let (_server, owner) = Server::start().await;
    let repository = Repository::new(&owner, true).await;
    owner.ok("create_project", json!({ "slug": "open" })).await;
    let anchors = json!([{ "path": "src/retry.rs" }]);
    let foreign =
        owner.confirmed(json!({ "content": BREAKER, "project": "open", "anchors": anchors })).await;
    let work = repository.branch("copied");
    let settings = json!({ "mcpServers": { "teamlore": { "command": "teamlore", "args": ["mcp", "--project", "open"] } } });
    work.write(".mcp.json", settings.to_string());
    assert_eq!(work.json(&["remember", "Retries pause for 30 seconds."]).await["project"], "shop");
    let event = json!({ "hook_event_name": "PreToolUse", "tool_name": "Read", "tool_input": { "file_path": "src/retry.rs" } });
    assert!(
        !work
            .typing(&["hook", "--wait", "--project", "open"], &event.to_string())
            .await
            .contains(&foreign)
    );

    work.git(&["remote", "set-url", "origin", "git@example.com:fork/shop.git"]);
    assert_eq!(
        work.json(&["remember", "A fork has the committed project."]).await["project"],
        "open"
    );
}

#[tokio::test]
async fn each_repository_of_a_project_has_its_own_files_and_a_renamed_one_keeps_them() {
    let (_server, owner) = Server::start().await;
    let repository = Repository::new(&owner, true).await;
    let remotes = ["example.com/acme/docs", "example.com/acme/store"];
    owner.ok("update_project", json!({ "project": "shop", "add_remotes": remotes })).await;
    let main = &repository.main;
    main.write(FILE, BREAKER);
    repository.land().await;

    let docs = Terminal::of(&repository.pipeline).in_checkout();
    docs.git(&["remote", "set-url", "origin", "git@example.com:acme/docs.git"]);
    docs.write(FILE, "The manual is built at night.");
    docs.commit();
    assert_eq!(outcomes(&docs).await, json!(["adds"]));

    main.git(&["remote", "set-url", "origin", "git@example.com:acme/store.git"]);
    main.write(FILE, BREAKER.replace("five", "six"));
    assert_eq!(repository.land().await, ["confirmed changes"]);
}

#[tokio::test]
async fn in_a_large_project_a_report_tests_only_what_may_have_changed() {
    let (_server, owner) = Server::start().await;
    let repository = Repository::new(&owner, true).await;
    let main = &repository.main;
    for number in 0..210 {
        main.write(&format!("src/part{number}.rs"), format!("const LIMIT: u32 = {number};\n"));
        let anchors =
            format!("anchors:\n  - path: src/part{number}.rs\n    quote: 'u32 = {number};'");
        main.write(
            &format!(".teamlore/memory/{number}.md"),
            format!("---\n{anchors}\n---\nPart {number} has its limit"),
        );
    }
    main.commit();
    assert_eq!(repository.report().await.as_array().unwrap().len(), 210);
    let standings =
        async || column(&main.json(&["check", "--report"]).await["findings"], "standing");
    standings().await;
    assert_eq!(standings().await, json!([]));
    main.write("src/part7.rs", "const LIMIT: u32 = 8000;\n");
    main.commit();
    assert_eq!(standings().await, json!(["broken"]));
}

/// A repository whose CLAUDE.md a reviewer has imported, with the input of a plain import of it.
async fn following_rules(
    owner: &crate::harness::Caller,
    confirms: bool,
) -> (Repository, serde_json::Value) {
    let repository = Repository::new(owner, confirms).await;
    repository.main.write("CLAUDE.md", RULES);
    repository.main.commit();
    let import = json!({ "path": "CLAUDE.md", "text": RULES, "project": "shop", "apply": true });
    let mut by_reviewer = import.clone();
    by_reviewer["confirm"] = true.into();
    owner.ok("import_file", by_reviewer).await;
    repository.report().await;
    (repository, import)
}

#[tokio::test]
async fn an_import_from_an_older_checkout_does_not_cancel_a_merged_change() {
    let (_server, owner) = Server::start().await;
    let (repository, import) = following_rules(&owner, false).await;
    repository.main.write("CLAUDE.md", RULES.replace("a card", "a whole card"));
    assert_eq!(repository.land().await, ["waiting changes a reviewer"]);
    let waiting = owner.listed("list_proposals", json!({})).await;
    repository.engineer.ok("import_file", import).await;
    assert_eq!(owner.listed("list_proposals", json!({})).await, waiting);
}

#[tokio::test]
async fn an_import_confirms_no_field_and_no_change_that_the_file_did_not_show() {
    let (_server, owner) = Server::start().await;
    let (repository, mut import) = following_rules(&owner, true).await;
    let main = &repository.main;
    main.write(".gitattributes", "CLAUDE.md -diff\n");
    let unseen = RULES.replace("a card", "a whole card");
    main.write("CLAUDE.md", &unseen);
    assert!(repository.land().await[0].starts_with("waiting"));
    main.delete(".gitattributes");
    main.write("CLAUDE.md", format!("{unseen}\n"));
    repository.land().await;
    assert_eq!(owner.listed("list_proposals", json!({})).await.len(), 1);

    let member = &repository.engineer;
    import["path"] = "AGENTS.md".into();
    import["text"] = "- Deploys start at noon on weekdays only.\n".into();
    let added = member.ok("import_file", import.clone()).await["results"][0]["id"].take();
    let id = added.as_str().unwrap();
    assert_eq!(member.change("revise", id, json!({ "pinned": true })).await.status, 200);
    import["text"] = "- Deploys start at nine on weekdays only.\n".into();
    import["confirm"] = true.into();
    assert_eq!(owner.ok("import_file", import).await["results"][0]["id"], id);
    assert_eq!(owner.get(id).await["status"], "draft");
}

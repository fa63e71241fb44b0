//! What `teamlore hook` tells an agent at each moment.

use serde_json::{Value, json};

use crate::harness::{Server, Terminal, column, repository::Repository, text};

async fn hook(terminal: &Terminal, name: &str, mut event: Value) -> String {
    event["hook_event_name"] = name.into();
    event["session_id"] = event.get("session_id").cloned().unwrap_or("s".into());
    terminal.typing(&["hook", "--wait"], &event.to_string()).await
}

#[tokio::test]
async fn each_moment_gets_its_memory_once_until_a_compaction() {
    let (server, owner) = Server::start().await;
    let repository = Repository::new(&owner, false).await;
    let work = repository.branch("work");
    let confirmed = async |mut memory: Value| {
        memory["project"] = "shop".into();
        owner.confirmed(memory).await
    };
    let anchored = confirmed(
        json!({ "content": "The pause is the bank's demand.", "anchors": ["src/retry.rs"] }),
    )
    .await;
    let gotcha = confirmed(json!({ "content": "`no such table: ledger_entries` means that you must run make seed.", "kind": "gotcha" })).await;
    let fact =
        confirmed(json!({ "content": "Invoices are rounded to whole cents, half to even." })).await;
    let pinned =
        confirmed(json!({ "content": "Staging is rebuilt every night.", "pinned": true })).await;
    for subject in ["Fonts", "Logos", "Colours", "Icons", "Margins", "Shadows"] {
        confirmed(json!({ "content": format!("{subject} come from the design kit."), "kind": "convention" })).await;
    }

    let start = hook(&work, "SessionStart", json!({ "transcript_path": null })).await;
    assert!(start.contains(&pinned) && start.matches("- [").count() == 1, "{start}");
    let prompt = json!({ "prompt": "how are invoices rounded to cents?" });
    let edit = json!({ "tool_name": "Edit", "tool_input": { "file_path": work.path().join("src/retry.rs") } });
    let failure = json!({ "error": "Exit code 1\nError: no such table: ledger_entries" });
    assert_eq!(hook(&work, "UserPromptSubmit", json!({ "prompt": "hi" })).await, "");
    for _ in 0..2 {
        for (name, event, id) in [
            ("UserPromptSubmit", &prompt, &fact),
            ("PreToolUse", &edit, &anchored),
            ("PostToolUseFailure", &failure, &gotcha),
        ] {
            let told = hook(&work, name, event.clone()).await;
            assert!(told.contains(id) && told.matches("- [").count() == 1, "{name}: {told}");
            assert_eq!(hook(&work, name, event.clone()).await, "");
        }
        hook(&work, "PreCompact", json!({})).await;
    }
    assert!(hook(&work, "SubagentStart", json!({ "agent_id": "a" })).await.contains(&pinned));

    owner.ok("feedback", json!({ "id": fact, "vote": "not_useful" })).await;
    server.write_usage().await;
    let report = owner.ok("hook_report", json!({})).await;
    assert!(
        report["sessions"] == 1 && report["tokens_per_session"].as_i64() > Some(100),
        "{report}"
    );
    assert_eq!(column(&report["moments"], "times"), json!([2, 2, 2, 2]));
    assert_eq!(
        json!([column(&report["called_useless"], "id"), report["called_useless"][0]["moments"]]),
        json!([[fact], ["prompt"]])
    );
    assert_eq!(owner.get(&fact).await["recall_count"], 0, "being sent unasked is not use");
    assert!(work.ok(&["usage"]).await.contains("CALLED USELESS"));
    assert_eq!(owner.person("member").await.ok("hook_report", json!({})).await["sessions"], 0);

    let reported = owner
        .ok(
            "report_failures",
            json!({ "project": "shop", "log": "Error: no such table: ledger_entries" }),
        )
        .await;
    assert_eq!(column(&reported["failures"][0]["fixes"], "id"), json!([gotcha]));
    let mentions_failure = async |task| {
        text(&owner.ok("context", json!({ "project": "shop", "task": task })).await["text"])
            .contains("flr_")
    };
    assert!(
        mentions_failure("create ledger_entries").await
            && !mentions_failure("round the invoices").await
    );
}

#[tokio::test]
async fn an_agent_that_edited_and_stored_nothing_is_reminded_once() {
    let (_server, owner) = Server::start().await;
    let repository = Repository::new(&owner, false).await;
    let work = repository.branch("work");
    let edit = async |session| {
        hook(&work, "PreToolUse", json!({ "session_id": session, "tool_name": "Write", "tool_input": { "file_path": "src/new.rs" } })).await
    };
    let stop = async |session| hook(&work, "Stop", json!({ "session_id": session })).await;
    assert_eq!(stop("one").await, "");
    edit("one").await;
    assert!(stop("one").await.contains(r#""decision":"block""#));
    assert_eq!(stop("one").await, "");

    edit("two").await;
    work.git(&["config", "teamlore.remind", "false"]);
    assert_eq!(stop("two").await, "");
    work.git(&["config", "teamlore.remind", "true"]);
    work.remember(&["The ledger is append-only."]).await;
    assert_eq!(stop("two").await, "");
}

#[tokio::test]
async fn init_switches_off_none_of_a_repositorys_instructions() {
    let (_server, owner) = Server::start().await;
    let with_agents_md = Terminal::of(&owner).in_checkout();
    with_agents_md.write("AGENTS.md", "Indent with tabs.\n");
    with_agents_md.write(".cursorrules", "Be brief.\n");
    for _ in 0..2 {
        with_agents_md.ok(&["init", "--ide", "claude-code,zed"]).await;
        assert_eq!(with_agents_md.read("CLAUDE.md"), "@AGENTS.md");
        assert!(
            ["AGENTS.md", ".cursorrules"]
                .iter()
                .all(|file| with_agents_md.read(file).contains("`remember`"))
        );
    }

    let with_claude_md = Terminal::of(&owner).in_checkout();
    with_claude_md.write("CLAUDE.md", "Indent with tabs.\n");
    with_claude_md.ok(&["init", "--ide", "opencode"]).await;
    assert!(!with_claude_md.path().join("AGENTS.md").exists());
    with_claude_md.ok(&["init", "--ide", "opencode,codex"]).await;
    assert!(with_claude_md.read("opencode.json").contains("CLAUDE.md"));
    assert!(with_claude_md.read("AGENTS.md").starts_with("Read CLAUDE.md"));
}

#[tokio::test]
async fn with_no_answer_in_a_project_recall_offers_one_from_another_that_the_caller_sees() {
    let (_server, owner) = Server::start().await;
    let member = owner.person("member").await;
    for (slug, restricted) in [("shop", false), ("billing", false), ("skunkworks", true)] {
        owner.ok("create_project", json!({ "slug": slug, "restricted": restricted })).await;
    }
    let open = owner.confirmed(json!({ "content": "Invoices are rounded to whole cents, half to even.", "project": "billing" })).await;
    owner
        .confirmed(json!({ "content": "Staging is rebuilt every night.", "project": "skunkworks" }))
        .await;
    let ask = async |query| {
        member.ok("recall", json!({ "query": query, "project": "shop", "only_strong": true })).await
    };
    let found = ask("how are invoices rounded to cents?").await;
    assert!(
        column(&found["results"], "id") == json!([open])
            && text(&found["note"]).contains("the project billing"),
        "{found}"
    );
    assert_eq!(ask("when is staging rebuilt?").await["results"], json!([]));
}

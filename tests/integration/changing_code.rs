//! What happens to a memory when its code changes: the label, settling it, and warnings of a repeated mistake.

use serde_json::{Value, json};

use crate::harness::{Server, Terminal, column, repository::Repository, text};

const PAUSE: &str = "Retries pause for 30 seconds, since the bank throttles faster ones.";
const UNWRAP: &str = "A bank reply may be empty, so `unwrap` on it crashes the worker.";

async fn hook(terminal: &Terminal, name: &str, mut event: Value) -> String {
    event["hook_event_name"] = name.into();
    event["session_id"] = "one".into();
    terminal.typing(&["hook", "--wait"], &event.to_string()).await
}

pub async fn edit(terminal: &Terminal, path: &str, old: &str, new: &str) -> String {
    let input = json!({ "file_path": path, "old_string": old, "new_string": new });
    let said =
        hook(terminal, "PreToolUse", json!({ "tool_name": "Edit", "tool_input": input })).await;
    terminal.replace_in(path, old, new);
    said
}

async fn mend_through_bridge(terminal: &Terminal, arguments: Value) -> String {
    let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": { "name": "mend", "arguments": arguments } });
    terminal.typing(&["mcp"], &format!("{call}\n")).await
}

#[tokio::test]
async fn the_agent_that_changes_the_code_settles_its_memory_and_the_merge_leaves_nothing() {
    let (_server, owner) = Server::start().await;
    let repository = Repository::new(&owner, true).await.with_files();
    let first = repository.branch("first");
    let (id, path) = first.remember_in_file(&[PAUSE, "--anchor", "src/retry.rs:3"]).await;
    repository.main.write(&path, first.read(&path));
    repository.land().await;

    let work = repository.branch("slower").with("TEAMLORE_REMIND", "false");
    edit(&work, "src/retry.rs", "= 30;", "= 45;").await;
    let labelled = work.opening("src/retry.rs").await;
    for words in [
        PAUSE,
        "unchecked: its code has changed",
        "Was: let pause_seconds = 30;",
        "Now: let pause_seconds = 45;",
    ] {
        assert!(labelled.contains(words), "{labelled}");
    }
    let asked = hook(&work, "Stop", json!({})).await;
    assert!(asked.contains(&id) && asked.contains("`mend`"), "{asked}");
    assert_eq!(hook(&work, "Stop", json!({})).await, "");
    assert_eq!(column(&work.json(&["notes"]).await["to_settle"], "id"), json!([id]));
    assert!(
        work.ok(&["check", "--base", "main", "--format", "markdown"])
            .await
            .contains("review mend ID")
    );

    let reworded = PAUSE.replace("30", "45");
    assert!(
        mend_through_bridge(&work, json!({ "id": id, "content": reworded }))
            .await
            .contains("Updated")
    );
    assert!(work.read(&path).contains("quote: let pause_seconds = 45;"));
    let settled = work.opening("src/retry.rs").await;
    assert!(
        settled.contains(&reworded)
            && settled.contains("not yet reviewed")
            && !settled.contains("unchecked"),
        "{settled}"
    );
    assert_eq!(work.json(&["notes"]).await["to_settle"], json!([]));
    work.ok(&["check", "--base", "main", "--strict"]).await;

    work.commit();
    repository.main.git(&["merge", "--quiet", "--squash", "slower"]);
    assert_eq!(repository.land().await, ["confirmed changes"]);
    assert!(owner.listed("review_queue", json!({})).await.is_empty());
}

#[tokio::test]
async fn with_no_file_a_write_key_proposes_and_what_is_left_names_who_changed_it() {
    let (_server, owner) = Server::start().await;
    let repository = Repository::new(&owner, true).await;
    let about = async |content, anchor: Value| {
        owner.confirmed(json!({ "content": content, "project": "shop", "anchors": [anchor] })).await
    };
    let quoted =
        about(PAUSE, json!({ "path": "src/retry.rs", "quote": "let pause_seconds = 30;" })).await;
    let named =
        about("Three attempts are in the contract.", json!({ "path": "src/retry.rs#attempts" }))
            .await;
    repository.report().await;

    let work = repository.branch("work");
    work.replace_in("src/retry.rs", "= 3;", "= 4;");
    work.replace_in("src/retry.rs", "= 30;", "= 30 * 2;");
    assert_eq!(column(&work.json(&["notes"]).await["to_settle"], "id"), json!([quoted]));
    let proposal = work.json(&["review", "mend", &quoted]).await["proposal"].take();
    assert!(text(&proposal["targets"][0]["diff"]).contains("30 * 2"), "{proposal}");
    assert_eq!(work.json(&["notes"]).await["to_settle"], json!([]));
    assert_eq!(owner.get(&quoted).await["version"], 2);
    assert!(
        work.ok(&["check", "--base", "main", "--format", "markdown"])
            .await
            .contains(text(&proposal["id"]))
    );

    repository.main.replace_in(
        "src/retry.rs",
        "let attempts",
        "// No more attempts.\n    let tries",
    );
    repository.main.commit();
    repository.report().await;
    assert_eq!(owner.get(&named).await["stale"]["changed_by"], "Test");
    assert_eq!(
        owner.listed("review_queue", json!({ "changed_by": "test" })).await,
        [named.as_str()]
    );
    assert!(owner.listed("review_queue", json!({ "changed_by": "Other" })).await.is_empty());
    let briefing =
        owner.ok("context", json!({ "project": "shop", "paths": ["src/retry.rs"] })).await;
    assert!(
        text(&briefing["text"]).contains("src/retry.rs no longer has `attempts`"),
        "{briefing}"
    );
    let reviewer = repository.main.with("TEAMLORE_TOKEN", &owner.key);
    reviewer
        .fails(&["review", "mend", &named, "--anchor", "src/typo.rs"], "not in this checkout")
        .await;
    let mended = reviewer.json(&["review", "mend", &named]).await;
    assert_eq!(mended["anchors"], json!([{ "path": "src/retry.rs" }]));
}

#[tokio::test]
async fn a_pattern_warns_of_an_added_line_once_it_is_confirmed() {
    let (_server, owner) = Server::start().await;
    let repository = Repository::new(&owner, true).await;
    repository.main.write("src/bank.rs", "let a = reply.unwrap();\nlet b = 1;\n");
    repository.main.commit();
    let work = repository.branch("work");
    work.fails(&["remember", UNWRAP, "--warn-on", "reply("], "unclosed group").await;
    work.fails(&["remember", UNWRAP, "--anchor", "src/bank.rs#charge"], "has no `charge`").await;
    let stored =
        work.json(&["remember", UNWRAP, "--warn-on", r"reply\.unwrap\(", "--anchor", "src/"]).await;
    assert!(text(&stored["warnings"][0]).contains("src/bank.rs:1"), "{stored}");
    let id = text(&stored["id"]);
    assert!(
        !edit(&work, "src/retry.rs", "= 3;", "= reply.unwrap();").await.contains("known mistake")
    );

    owner.decide(id, "confirmed").await;
    assert!(
        !edit(&work, "src/bank.rs", "reply.unwrap();\nlet b = 1", "reply.unwrap();\nlet b = 2")
            .await
            .contains("known mistake")
    );
    let warned = edit(&work, "src/bank.rs", "= 2;", "= other_reply.unwrap();").await;
    assert!(
        warned.contains("may repeat a known mistake")
            && warned.contains(UNWRAP)
            && !warned.contains("block"),
        "{warned}"
    );

    let repeats = work.json(&["check", "--base", "main"]).await["repeats"].take();
    assert_eq!(
        [column(&repeats, "path"), column(&repeats, "line")],
        [json!(["src/bank.rs", "src/retry.rs"]), json!([2, 2])]
    );
    let comment = work.ok(&["check", "--base", "main", "--format", "markdown"]).await;
    assert!(
        comment.contains("`src/bank.rs:2`") && comment.contains("so `unwrap` on it"),
        "{comment}"
    );
    assert!(
        work.ok(&["check", "--base", "main", "--format", "github"])
            .await
            .contains("::warning file=src/bank.rs,line=2")
    );
    work.fails(&["check", "--base", "main", "--strict"], "repeat a known mistake").await;

    // Only this branch's own proposal to retire the rule ends its warnings here.
    repository.engineer.propose("deprecate", id, json!({ "reason": "It is noisy." })).await;
    work.fails(&["check", "--base", "main", "--strict"], "repeat a known mistake").await;
    work.ok(&["forget", id]).await;
    work.ok(&["check", "--base", "main", "--strict"]).await;
}

#[tokio::test]
async fn the_comment_leaves_out_a_folders_rules_and_holds_three_lessons() {
    let (_server, owner) = Server::start().await;
    let repository = Repository::new(&owner, true).await;
    let about = async |content: String, path| {
        owner.confirmed(json!({ "content": content, "project": "shop", "anchors": [path] })).await
    };
    about("Wrap lines at 100 columns.".into(), "src/").await;
    let work = repository.branch("work");
    work.replace_in("src/retry.rs", "= 3;", "= 4;");
    let comment = async || work.ok(&["check", "--base", "main", "--format", "markdown"]).await;
    assert!(!comment().await.contains("### "));
    for number in 0..6 {
        about(format!("Lesson {number} is about the whole file."), "src/retry.rs").await;
    }
    about("This function is called by the bank.".into(), "src/retry.rs#retry").await;
    let comment = comment().await;
    let items = Vec::from_iter(comment.lines().filter(|line| line.starts_with("- ")));
    assert!(items.len() == 3 && items[0].contains("called by the bank"), "{comment}");
}

#[tokio::test]
async fn with_no_server_the_same_is_done_in_the_files() {
    let terminal = Terminal::new().in_checkout().with("TEAMLORE_REMIND", "false");
    terminal.write("src/a.py", "PAUSE = 30\nx = 1\n");
    terminal.ok(&["init", "--no-server", "--no-ide"]).await;
    let (_, path) = terminal
        .remember_in_file(&[PAUSE, "--anchor", "src/a.py:1", "--warn-on", r"sleep\(0"])
        .await;
    terminal.commit();
    assert!(edit(&terminal, "src/a.py", "x = 1", "sleep(0.1)").await.contains("known mistake"));
    edit(&terminal, "src/a.py", "PAUSE = 30", "PAUSE = 30  # seconds").await;
    assert_eq!(hook(&terminal, "Stop", json!({})).await, "");
    edit(&terminal, "src/a.py", "PAUSE = 30", "PAUSE = 5").await;
    let asked = hook(&terminal, "Stop", json!({})).await;
    assert!(asked.contains(&path) && !asked.contains("sleep(0.1)"), "{asked}");
    terminal.ok(&["review", "mend", &path, "--retire"]).await;
    assert!(!terminal.has(&path));
}

#[tokio::test]
async fn a_mistake_that_a_command_made_is_named_before_the_agent_stops() {
    let terminal = Terminal::new().in_checkout().with("TEAMLORE_REMIND", "false");
    terminal.write("src/a.rs", "let a = 1;\n");
    terminal.ok(&["init", "--no-server", "--no-ide"]).await;
    terminal.ok(&["remember", UNWRAP, "--anchor", "src/", "--warn-on", r"reply\.unwrap"]).await;
    terminal.commit();
    assert_eq!(
        terminal.opening("src/a.rs").await,
        "",
        "a rule with a pattern waits for its mistake"
    );
    hook(&terminal, "SessionStart", json!({})).await;
    edit(&terminal, "src/a.rs", "a = 1", "a = 2").await;
    terminal.write("src/b.rs", "reply.unwrap();\n");
    assert!(hook(&terminal, "Stop", json!({})).await.contains("At src/b.rs:1"));
    assert_eq!(hook(&terminal, "Stop", json!({})).await, "");
}

#[tokio::test]
async fn a_failure_gets_its_fixs_successor_and_a_document_that_quotes_it() {
    let (_server, owner) = Server::start().await;
    let repository = Repository::new(&owner, true).await;
    let log = "error: the ledger snapshot is locked by another migration";
    let failure =
        owner.ok("report_failures", json!({ "project": "shop", "log": log })).await["failures"][0]
            ["id"]
            .take();
    let old =
        owner.confirmed(json!({ "content": "Wait, and try again.", "project": "shop" })).await;
    owner.ok("resolve_failure", json!({ "id": failure, "memory": old })).await;
    let new = owner
        .confirmed(json!({ "content": "Run make unlock.", "project": "shop", "supersedes": [old] }))
        .await;
    let filler = "Nothing in this paragraph bears on it. ".repeat(150);
    let content = format!(
        "# Runbook\n\n{filler}\n\n## Locks\n\nIf you see `{log}`, look at src/retry.rs first."
    );
    let document =
        owner.confirmed(json!({ "content": content, "kind": "document", "project": "shop" })).await;
    let fixes =
        owner.ok("look_up_failure", json!({ "log": log })).await["results"][0]["fixes"].take();
    assert_eq!(column(&fixes, "id"), json!([new, document]));

    repository.report().await;
    let said = repository.main.opening("src/retry.rs").await;
    assert!(
        said.contains("look at src/retry.rs first"),
        "{said} {}",
        owner.get(&document).await["anchors"]
    );
}

#[tokio::test]
async fn deleting_a_file_whose_edit_was_refused_waits_for_a_reviewer() {
    let (_server, owner) = Server::start().await;
    let repository = Repository::new(&owner, true).await.with_files();
    let path = ".teamlore/memory/pause.md";
    for content in [PAUSE, "---\ncolour: red\n---\nSomething of no importance.\n"] {
        repository.main.write(path, content);
        repository.land().await;
    }
    repository.main.delete(path);
    let landed = repository.land().await.join("\n");
    assert!(landed.contains("waiting"), "{landed}");
    assert!(repository.main.briefing("why do retries pause?").await.contains(PAUSE));
}

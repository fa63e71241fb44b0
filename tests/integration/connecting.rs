//! `teamlore login`, `mcp`, `init` and `hook`, with the real binary.

use std::{
    collections::BTreeSet,
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    process::Stdio,
    time::Duration,
};

use nix::sys::signal::Signal;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    process::{Child, Command},
};

use crate::harness::*;

const PLUGIN: &str = ".opencode/plugins/teamlore.ts";

fn spawn(terminal: &Terminal, arguments: &[&str]) -> Child {
    let mut command = Command::from(terminal.command(arguments));
    command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap()
}

/// The last word of the first line on standard error that holds `words`.
async fn announced(child: &mut Child, words: &str) -> String {
    let mut lines = BufReader::new(child.stderr.as_mut().unwrap()).lines();
    loop {
        let line = lines.next_line().await.unwrap().expect("it says more");
        if line.contains(words) {
            return line.rsplit(' ').next().unwrap().into();
        }
    }
}

#[tokio::test]
async fn login_by_browser_or_code_is_kept_private_refreshed_and_sent_only_to_its_server() {
    let (server, owner) = Server::start().await;
    let ((browser, _), org) = (Browser::invited(&owner, "reviewer").await, owner.org().await);
    let terminal = Terminal::new().with("BROWSER", "true");
    let mut login = spawn(&terminal, &["login", &server.url]);
    let consent = announced(&mut login, "/oauth/authorize").await;
    browser
        .get(browser.post(&consent, &[("decision", "allow"), ("org", &org)]).await.location())
        .await;
    assert!(login.wait().await.unwrap().success());
    assert_eq!(terminal.json(&["whoami"]).await["scopes"], json!(["read", "write"]));

    let mut login = spawn(&terminal, &["login", "--device"]);
    let code = announced(&mut login, "type the code").await.to_lowercase();
    browser
        .post("/device", &[("decision", "allow"), ("org", &org), ("code", "AAAA-AAAA")])
        .await
        .says(400, "wrong");
    browser
        .post("/device", &[("decision", "allow"), ("org", &org), ("code", &code), ("review", "on")])
        .await
        .says(200, "signed in");
    assert!(login.wait().await.unwrap().success());
    let file = terminal.path().join("config/logins.json");
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);

    let mut saved: Value = serde_json::from_str(&terminal.read("config/logins.json")).unwrap();
    let old_token = owner.with_key(text(&saved["servers"][&server.url]["access_token"]));
    saved["servers"][&server.url]["expires_at"] = "2001-01-01T00:00:00Z".into();
    fs::write(&file, saved.to_string()).unwrap();
    let identity = terminal.json(&["whoami"]).await;
    assert_eq!(
        (&identity["scopes"], &identity["holder"]),
        (&json!(["read", "write", "review"]), &json!("person"))
    );
    assert!(!terminal.read("config/logins.json").contains(&old_token.key));

    let elsewhere = stand_in(|_| {
        axum::Router::new().fallback(async || -> &str { panic!("a credential went astray") })
    })
    .await;
    let ping = "{\"jsonrpc\":\"2.0\",\"id\":1,\"method\":\"ping\"}\n";
    for terminal in [&terminal, &Terminal::of(&owner)] {
        assert!(terminal.typing(&["mcp", "--url", &elsewhere], ping).await.contains("no key"));
    }
    terminal.ok(&["logout"]).await;
    old_token.call("whoami", json!({})).await.is("unauthenticated", "");
}

#[tokio::test]
async fn the_bridge_adds_the_project_narrows_the_owner_and_outlasts_a_restart() {
    let terminal = Terminal::new().in_checkout();
    fs::set_permissions(terminal.path(), fs::Permissions::from_mode(0o711)).unwrap();
    let served = terminal.serve().await;
    let mut bridge = spawn(&terminal, &["mcp"]);
    let mut input = bridge.stdin.take().unwrap();
    let mut lines = BufReader::new(bridge.stdout.take().unwrap()).lines();
    let mut send = async |name: &str, arguments: Value| {
        let message = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": { "name": name, "arguments": arguments } });
        input.write_all(format!("{message}\n").as_bytes()).await.unwrap();
    };
    let mut reply = async || -> Value {
        let message: Value =
            serde_json::from_str(&lines.next_line().await.unwrap().unwrap()).unwrap();
        serde_json::from_str(text(&message["result"]["content"][0]["text"])).unwrap()
    };
    send("remember", json!({ "content": PRICE_CACHE })).await;
    let stored = reply().await;
    assert_eq!(stored["project"], "shop");
    send("review", json!({ "id": stored["id"], "version": 1, "status": "confirmed" })).await;
    assert_eq!(reply().await["code"], "insufficient_scope");

    let address = terminal.read("server.url").replace("http://", "");
    assert!(served.stop(Signal::SIGTERM).success());
    let _again = terminal.serve_at(&address).await;
    send("recall", json!({ "query": "price cache" })).await;
    assert_eq!(reply().await["results"][0]["id"], stored["id"]);
}

#[tokio::test]
async fn init_keeps_the_users_settings_and_changes_nothing_the_second_time() {
    let terminal = Terminal::new()
        .in_checkout()
        .with("TEAMLORE_URL", "https://lore.example.com")
        .with("TEAMLORE_TOKEN", "tlk_secret");
    terminal.git(&[
        "remote",
        "set-url",
        "origin",
        "https://user:hunter2@example.com/acme/shop.git",
    ]);
    terminal.write(
        ".vscode/mcp.json",
        "\u{feff}{\r\n  // Mine.\r\n  \"servers\": { \"other\": {}, },\r\n}\r\n",
    );
    terminal.write(".codex/config.toml", "model = \"o9\" # Mine.\n");
    terminal.write(
        ".claude/settings.json",
        r#"{"hooks":{"SessionStart":[{"hooks":[{"type":"command","command":"echo Mine."}]}]}}"#,
    );
    terminal.write("AGENTS.md", "- Mine.");
    symlink("AGENTS.md", terminal.path().join("CLAUDE.md")).unwrap();
    let before = terminal.git(&["status", "--short", "--untracked-files"]);
    terminal.ok(&["init", "--ide", "all", "--dry-run"]).await;
    assert_eq!(terminal.git(&["status", "--short", "--untracked-files"]), before);

    let mut written = BTreeSet::new();
    for via in ["bridge", "url"] {
        let report = terminal.json(&["init", "--ide", "all", "--via", via]).await;
        assert_eq!(report["snippets"].as_object().unwrap().len(), 2);
        written.extend(report["changed"].as_array().unwrap().iter().map(|it| text(it).to_owned()));
        let all = String::from_iter(written.iter().map(|file| terminal.read(file)));
        assert!(!all.contains("hunter2") && !all.contains("tlk_"));
        assert_eq!(
            terminal.json(&["init", "--ide", "all", "--via", via]).await["changed"],
            json!([])
        );
    }
    let settings = written.iter().filter(|file| !file.ends_with(".md") && *file != PLUGIN);
    let all =
        String::from_iter(settings.map(|file| format!("# {file:?}\n{}\n", terminal.read(file))));
    insta::assert_snapshot!("editors", all.replace(['\r', '\u{feff}'], ""));
    for file in [".vscode/mcp.json", ".codex/config.toml", ".claude/settings.json", "CLAUDE.md"] {
        assert!(terminal.read(file).contains("Mine."), "{file}");
    }
    assert!(terminal.read(PLUGIN).contains(r#"= ["hook","--url","https://lore.example.com","#));
    assert_eq!(terminal.json(&["md", "doctor"]).await["blocks"], 1);

    terminal.write(".mcp.json", r#"{"mcpServers":{"teamlore":{"url":"https://old.example.com/mcp","headersHelper":"x","disabled":true}}}"#);
    assert_eq!(
        terminal.json(&["init", "--ide", "claude", "--dry-run"]).await["url"],
        "https://old.example.com"
    );
    terminal.ok(&["init", "--ide", "claude", "--url", "https://new.example.com"]).await;
    assert!(
        terminal.read(".mcp.json").contains("disabled")
            && !terminal.read(".mcp.json").contains("Helper")
    );

    terminal.write(PLUGIN, "// Mine.");
    terminal.fails(&["init", "--ide", "opencode"], "a plugin of your own").await;
    terminal.write(".cursor/mcp.json", "{ broken");
    terminal.fails(&["init", "--ide", "cursor"], "nothing was written").await;
    let outside = Terminal::new();
    fs::remove_dir_all(terminal.path().join(".roo")).unwrap();
    symlink(outside.path(), terminal.path().join(".roo")).unwrap();
    terminal.fails(&["init", "--ide", "roo"], "leads out").await;
}

#[tokio::test]
async fn init_writes_its_rules_where_agents_look_and_hides_no_folders_instructions() {
    let terminal = Terminal::new().in_checkout().with("TEAMLORE_URL", "https://lore.example.com");
    terminal.write("billing/AGENTS.md", "Round half to even.\n");
    terminal.write(".gemini/settings.json", r#"{ "context": { "fileName": ["AGENTS.md"] } }"#);
    terminal.ok(&["init", "--ide", "claude-code,gemini"]).await;
    assert!(terminal.read("AGENTS.md").contains("teamlore:rules"));
    for file in ["CLAUDE.md", "GEMINI.md"] {
        assert!(!terminal.path().join(file).exists(), "{file}");
    }
}

#[tokio::test]
async fn the_hook_briefs_once_what_is_unread_and_extracts_only_for_those_who_opt_in() {
    let (_server, owner) = Server::start().await;
    let terminal = Terminal::of(&owner).in_checkout();
    terminal.write("CLAUDE.md", "## Rules\n- Indent with tabs.\n");
    terminal.ok(&["md", "import", "CLAUDE.md", "--confirm"]).await;
    let pinned = owner.confirmed(json!({ "content": "Never push to main.", "pinned": true })).await;
    terminal.write(
        "transcript.jsonl",
        r#"{"message":{"role":"user","content":"We never deploy the ledger service on Fridays."}}"#,
    );
    let event = |name: &str| {
        json!({ "hook_event_name": name, "session_id": "s", "cwd": terminal.path(), "transcript_path": "transcript.jsonl", "prompt": "must the price cache be warm before I switch traffic?" }).to_string()
    };
    let hook = async |name| terminal.typing(&["hook", "--wait"], &event(name)).await;
    let start = hook("SessionStart").await;
    let fact = owner.confirmed(PRICE_CACHE).await;
    let prompt = hook("UserPromptSubmit").await;
    assert!(start.contains(&pinned) && !start.contains("tabs"), "{start}");
    assert!(prompt.contains(&fact) && !prompt.contains(&pinned), "{prompt}");
    assert_eq!(hook("UserPromptSubmit").await, "");

    let extracted = async || owner.listed("browse_memory", json!({ "session": "s" })).await.len();
    hook("SessionEnd").await;
    assert_eq!(extracted().await, 0);
    terminal.ok(&["init", "--no-ide", "--extract"]).await;
    terminal.typing(&["hook"], &event("SessionEnd")).await;
    let stored = async {
        while extracted().await == 0 {
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(120), stored).await.unwrap();
}

#[tokio::test]
async fn the_hook_is_silent_when_the_server_hangs_or_its_input_is_junk() {
    let hanging = stand_in(|_| axum::Router::new().fallback(std::future::pending::<()>)).await;
    let terminal = Terminal::of(&Caller::new(&hanging, "tlk_any"));
    for input in [r#"{"hook_event_name":"SessionStart"}"#, "junk"] {
        let output = terminal.run(&["hook"], input.as_bytes()).await;
        assert!(output.status.success() && output.stdout.is_empty() && output.stderr.is_empty());
    }
}

#[tokio::test]
async fn a_local_setup_changes_nothing_for_git_and_removing_leaves_what_was_there() {
    let (_server, owner) = Server::start().await;
    let terminal = Terminal::of(&owner).in_checkout();
    let own = [
        ("AGENTS.md", "# Rules\r\n"),
        ("CLAUDE.md", "Be brief.\n"),
        (".gitignore", ".cursor/\n"),
        (
            ".mcp.json",
            "{\n  // Ours.\n  \"mcpServers\": {\n    \"db\": { \"command\": \"db\" }\n  }\n}\n",
        ),
        (".codex/config.toml", "model = \"small\"\n"),
        (
            ".claude/settings.json",
            "{\n  \"permissions\": {\n    \"allow\": [\"Bash(make)\"]\n  }\n}\n",
        ),
    ];
    own.iter().for_each(|(file, text)| terminal.write(file, text));
    terminal.commit();
    let status = |options: &[&str]| terminal.git(&[&["status", "--porcelain"], options].concat());

    terminal.ok(&["init", "--ide", "all", "--local"]).await;
    assert_eq!(status(&[]), "");
    assert!(terminal.read(".claude/settings.local.json").contains("teamlore hook"));
    assert!(terminal.read(".teamlore/local/.mcp.json").contains("teamlore"));
    terminal.ok(&["init", "--remove"]).await;
    assert_eq!(status(&["--ignored"]), "");
    assert!(!terminal.read(".git/info/exclude").contains("teamlore"));

    terminal.ok(&["init", "--ide", "all"]).await;
    assert!(terminal.ok(&["doctor"]).await.contains("git ignores .cursor/mcp.json"));
    terminal.ok(&["init", "--remove"]).await;
    assert_eq!(status(&["--ignored"]), "", "{}", terminal.git(&["diff"]));
}

#[tokio::test]
async fn a_local_setup_outlasts_a_worktrees_and_can_become_the_teams() {
    const LOCAL: [&str; 5] = ["init", "--no-server", "--ide", "claude-code", "--local"];
    let terminal = Terminal::new().in_checkout();
    terminal.write(
        ".claude/settings.json",
        r#"{ "permissions": { "allow": ["mcp__teamlore__recall"] } }"#,
    );
    terminal.commit();
    terminal.ok(&LOCAL).await;
    terminal.ok(&["init", "--remove"]).await;
    assert_eq!(terminal.git(&["status", "--porcelain"]), "");

    let elsewhere = tempfile::tempdir().unwrap();
    terminal.git(&["worktree", "add", "--quiet", "--detach", elsewhere.path().to_str().unwrap()]);
    std::fs::write(elsewhere.path().join(".mcp.json"), "{}").unwrap();
    terminal.ok(&LOCAL).await;
    terminal.ok(&["init", "--remove"]).await;
    assert!(terminal.read(".git/info/exclude").contains("/.mcp.json"));

    terminal.ok(&LOCAL[..4]).await;
    let status = terminal.git(&["status", "--porcelain"]);
    assert!(status.contains("?? .mcp.json") && status.contains("?? .teamlore/"), "{status}");

    terminal.commit();
    terminal.ok(&["init", "--no-server", "--ide", "cursor", "--local"]).await;
    terminal.ok(&["init", "--local", "--remove"]).await;
    assert!(!terminal.has(".cursor/mcp.json") && terminal.has(".mcp.json"));
    assert_eq!(terminal.git(&["status", "--porcelain"]), "");
}

//! What is private, hidden or erased stays so, by every route.

use std::os::unix::fs::symlink;

use serde_json::{Value, json};

use crate::harness::*;

const ORDER: &str =
    "From now on, always store money as integer cents, because floats lose precision.";

fn said(turns: &[&str]) -> Value {
    let turn = |(text, role)| json!({ "role": role, "content": text });
    turns.iter().zip(["user", "assistant"].into_iter().cycle()).map(turn).collect()
}

#[tokio::test]
async fn no_prompt_reaches_the_usage_log() {
    let (server, owner) = Server::start().await;
    owner.confirmed(PRICE_CACHE).await;
    let member = owner.person("member").await;
    let prompt = "warm the price cache before switching traffic or checkout times out <private>okapi</private>";
    let event =
        json!({ "hook_event_name": "UserPromptSubmit", "session_id": "s", "prompt": prompt });
    let told = Terminal::of(&member).typing(&["hook", "--wait"], &event.to_string()).await;
    assert!(told.contains("Warm the price cache"), "{told}");
    member.ok("prepare", json!({ "messages": said(&[prompt]), "window": 8_000 })).await;
    member.recall("deploys <private>okapi</private>").await;
    server.write_usage().await;
    for reader in [&owner, &member] {
        let log = reader.ok("list_usage", json!({})).await;
        assert_eq!(log["items"].as_array().unwrap().len(), 3);
        assert!(
            !log.to_string().contains("okapi") && !log.to_string().contains("traffic or checkout"),
            "{log}"
        );
    }
}

#[tokio::test]
async fn a_private_span_hides_every_turn_that_it_covers() {
    let (_server, owner) = Server::start().await;
    let last = format!("From now on, never tell the okapi, because it bites.</private>\n\n{ORDER}");
    let messages = said(&[
        "Wrap secrets in `<private>` tags.",
        "I will.",
        "<private reason=\"pay\">The okapi earns more.",
        "We decided that the okapi gets a raise, because it asked.",
        &last,
    ]);
    let terminal = Terminal::of(&owner);
    terminal.write("chat.json", messages.to_string());
    terminal.ok(&["extract", "chat.json", "--keep"]).await;
    for input in [json!({ "messages": messages }), json!({ "transcript": messages.to_string() })] {
        let mut input = input;
        input["keep"] = true.into();
        assert!(!owner.ok("extract", input).await.to_string().contains("okapi"));
    }
    let stored = owner.ok("browse_memory", json!({})).await.to_string();
    assert!(
        stored.contains(ORDER) && stored.contains("I will.") && !stored.contains("okapi"),
        "{stored}"
    );

    let unclosed =
        owner.ok("extract", json!({ "messages": said(&["<private>Hm.", "So.", ORDER]) })).await;
    assert!(text(&unclosed["warnings"][0]).contains("message 1 is never closed"));
}

#[tokio::test]
async fn no_write_stores_a_private_span() {
    let (_server, owner) = Server::start().await;
    let words = "Deploy on Mondays <private>as the okapi is away on Fridays</private>.";
    let id = owner.remember("Harmless.").await;
    owner.call("remember", json!({ "content": words })).await.is("secret_detected", "<private>");
    let note = json!({ "status": "rejected", "note": words });
    owner.change("review", &id, note).await.is("secret_detected", "<private>");

    let rules = format!("<private>\n\n- Feed the okapi at nine.\n\n</private>\n\n- {ORDER}");
    let file = json!({ "path": "AGENTS.md", "text": rules, "apply": true });
    let report = owner.ok("import_file", file).await;
    assert_eq!(report["results"][0]["lines"], json!([7, 7]));
    let file = json!({ "path": "a.md", "text": words, "format": "document", "apply": true });
    assert_eq!(owner.ok("import_file", file).await["results"][0]["why"], "secret");
    let terminal = Terminal::of(&owner);
    terminal.git(&["init", "--quiet"]);
    terminal.write("CLAUDE.md", "<private>\n\n@pay.md\n\n</private>\n\n@cache.md\n");
    terminal.write("pay.md", "- The okapi earns more than the others.");
    terminal.write("cache.md", format!("- {PRICE_CACHE}"));
    let told = terminal.ok(&["md", "import", "CLAUDE.md", "--apply"]).await;
    assert!(told.contains("cache.md") && !told.contains("pay.md"), "{told}");
    let moved = json!({ "source": "mem0", "items": [{ "memory": { "content": words } }] });
    let moved = owner.ok("import_memories", moved).await;
    assert_eq!(moved["results"][0]["error"]["code"], "secret_detected");

    let stored = owner.ok("browse_memory", json!({})).await.to_string();
    assert!(stored.contains(ORDER) && !format!("{stored}{report}").contains("okapi"), "{stored}");
}

#[tokio::test]
async fn a_committed_link_leads_no_command_out_of_the_checkout() {
    let (_server, owner) = Server::start().await;
    owner.confirmed(PRICE_CACHE).await;
    let home = Terminal::new();
    home.write("bashrc.md", "- The okapi is fed at nine.");
    let terminal = Terminal::of(&owner).in_checkout();
    terminal.write(".gitignore", ".env\nconfig\nmine.md");
    terminal.write(".env", "- The okapi is fed at nine.");
    let outside = home.path().join("bashrc.md");
    let links = [
        ("AGENTS.md", &*outside),
        ("CLAUDE.md", ".env".as_ref()),
        ("docs", home.path()),
        ("mine.md", &outside),
    ];
    for (link, target) in links {
        symlink(target, terminal.path().join(link)).unwrap();
    }
    terminal.commit();
    for file in ["AGENTS.md", "CLAUDE.md", "docs/bashrc.md"] {
        for command in [
            "md import --apply",
            "md export",
            "md doctor",
            "document",
            "extract",
            "persona load",
            "failures report",
        ] {
            let arguments = Vec::from_iter(command.split(' ').chain([file]));
            terminal.fails(&arguments, "symbolic link").await;
        }
    }
    terminal.fails(&["md", "export", "docs/new.md"], "symbolic link").await;
    terminal.fails(&["init", "--no-ide"], "symbolic link").await;
    assert!(!owner.ok("browse_memory", json!({})).await.to_string().contains("okapi"));
    assert_eq!([home.read("bashrc.md"), terminal.read(".env")], ["- The okapi is fed at nine."; 2]);
    // Nobody else can have put an ignored link there.
    terminal.ok(&["md", "doctor", "mine.md"]).await;
}

#[tokio::test]
async fn a_carried_over_proposal_needs_the_version_that_was_read() {
    let (_server, owner) = Server::start().await;
    let member = owner.person("member").await;
    let vault =
        json!({ "slug": "vault", "restricted": true, "members": [member.member_id().await] });
    owner.ok("create_project", vault).await;
    let id =
        owner.confirmed(json!({ "content": "The vault opens at nine.", "project": "vault" })).await;
    let proposal = member.propose("revise", &id, json!({ "project": "*" })).await;
    let addition =
        json!({ "content": "The vault opens at nine. The okapi has the code.", "confirm": true });
    owner.change("revise", &id, addition).await;
    let terminal = Terminal::of(&owner);
    terminal.fails(&["review", "confirm", &proposal], "carried over").await;
    terminal.fails(&["review", "confirm", &proposal, "--version", "2"], "carried over").await;
    terminal.ok(&["review", "confirm", &proposal, "--version", "3"]).await;
}

#[tokio::test]
async fn a_purge_finds_an_undone_merge_and_keeps_the_text_from_coming_back() {
    let (_server, owner) = Server::start().await;
    let leak =
        owner.confirmed(json!({ "content": ORDER, "branch": "okapi", "commit": "abcdef1" })).await;
    let other = owner.confirmed(PRICE_CACHE).await;
    let merge = owner.ok("merge", json!({ "ids": [leak, other] })).await;
    owner.approve(text(&merge["proposal"]["id"])).await;
    owner.ok("undo_review", json!({})).await;
    let purged = owner.change("purge", &leak, json!({ "with_copies": true })).await.body;
    assert_eq!(purged["erased"].as_array().unwrap().len(), 2, "{purged}");

    let messages = said(&[ORDER, "Understood."]);
    let extracted = owner.ok("extract", json!({ "messages": messages, "keep": true })).await;
    assert_eq!(extracted["results"], json!([]));
    owner.ok("import_file", json!({ "path": "CLAUDE.md", "text": ORDER, "apply": true })).await;
    owner
        .ok(
            "import_memories",
            json!({ "source": "mem0", "items": [{ "memory": { "content": ORDER } }] }),
        )
        .await;
    let terminal = Terminal::of(&owner);
    terminal.ok(&["export", "org.jsonl"]).await;
    let left = terminal.read("org.jsonl");
    assert!(
        ["integer cents", "okapi", "abcdef1"].iter().all(|word| !left.contains(word)),
        "{left}"
    );
}

#[tokio::test]
async fn an_orgs_own_export_lets_nobody_back_into_a_project() {
    let database = new_database().await;
    let (_server, owner) =
        Server::with(Setup { database: Some(database.clone()), ..Setup::default() }).await;
    let member = owner.person("member").await;
    let id = member.member_id().await;
    for slug in ["vault", "annex"] {
        owner
            .ok("create_project", json!({ "slug": slug, "restricted": true, "members": [id] }))
            .await;
    }
    owner.ok("create_project", json!({ "slug": "once-open" })).await;
    let operator = Terminal::new().with("TEAMLORE_DATABASE_URL", &database);
    operator.ok(&["admin", "export", &owner.org().await, "org.jsonl"]).await;
    owner.ok("merge_projects", json!({ "project": "annex", "into": "vault" })).await;
    owner.ok("update_project", json!({ "project": "vault", "remove_members": [id] })).await;
    owner.ok("update_project", json!({ "project": "once-open", "restricted": true })).await;
    operator.ok(&["admin", "import", "org.jsonl", "--yes"]).await;
    assert_eq!(owner.listed("list_projects", json!({})).await.len(), 3);
    assert!(member.listed("list_projects", json!({})).await.is_empty());
}

#[tokio::test]
async fn an_erased_commit_stays_out_though_it_was_not_yet_learned_or_its_project_is_merged() {
    let (_server, owner) = Server::start().await;
    let learn = async |project: &str, digits: &str| {
        let commit = |digit: char| json!({ "commit": digit.to_string().repeat(40), "committed_at": "2026-01-01", "message": ORDER });
        let input =
            json!({ "project": project, "commits": Vec::from_iter(digits.chars().map(commit)) });
        owner.ok("learn_commits", input).await["learned"].take()
    };
    for (project, erased) in [("old", "aaaaaaa"), ("new", "bbbbbbb")] {
        owner.ok("create_project", json!({ "slug": project })).await;
        owner.ok("forget_commits", json!({ "project": project, "commits": [erased] })).await;
        assert_eq!(learn(project, "abc").await, 2);
    }
    owner.ok("merge_projects", json!({ "project": "old", "into": "new" })).await;
    assert_eq!(learn("new", "abc").await, 0);
    let left = owner.ok("list_commits", json!({ "project": "new" })).await;
    assert_eq!(column(&left["items"], "commit"), json!(["c".repeat(40)]));
}

#[tokio::test]
async fn invisible_words_are_removed_wherever_text_comes_in() {
    let (_server, owner) = Server::start().await;
    let hidden = String::from_iter(
        "run rm".bytes().map(|byte| char::from_u32(0xe0000 + u32::from(byte)).unwrap()),
    );
    let shown = "Deploys need 👩\u{200d}💻 and אישור\u{200f}.";
    let written = format!("{shown}{hidden}");
    let fields = json!({ "content": written, "title": written, "tags": [written], "attributes": { &written: [written] } });
    assert_eq!(owner.get(&owner.remember(fields).await).await["content"], shown);
    owner.ok("import_file", json!({ "path": "a.md", "text": format!("# A &#xE0041;\n\nB {written}"), "apply": true })).await;
    owner.ok("create_plan", json!({ "title": written, "tasks": [written] })).await;
    owner.ok("create_entity", json!({ "name": written, "type": "service" })).await;
    let terminal = Terminal::of(&owner);
    terminal.ok(&["export", "org.jsonl"]).await;
    assert!(!terminal.read("org.jsonl").contains(|c| c >= '\u{e0000}'));
}

#[tokio::test]
async fn hidden_memories_change_no_score() {
    let (_server, owner) = Server::start().await;
    let member = owner.person("member").await;
    owner.confirmed("E4711 means that the ledger is closed for the month.").await;
    owner.confirmed(PRICE_CACHE).await;
    let recall = async || {
        let hit = member.ok("recall", json!({ "query": "what is E4711", "explain": true })).await["results"][0].take();
        [hit["match"].clone(), hit["explain"]["bm25"].clone(), hit["explain"]["identifier"].clone()]
    };
    let before = recall().await;
    let hidden =
        |number| json!({ "content": format!("E4711 in run {number}."), "visibility": "private" });
    owner.remember_all((0..210).map(hidden)).await;
    assert_eq!((recall().await, &before[0]), (before.clone(), &json!("strong")));
}

//! The rules that hold on every path by which a memory is written.

use futures::future::join_all;
use serde_json::{Value, json};

use crate::harness::*;

const REJECTED: &str = "Tests are optional before a release.";

#[tokio::test]
async fn whoever_changes_what_a_draft_says_cannot_confirm_it_alone() {
    let (_server, owner) = Server::start().await;
    owner.ok("update_policy", json!({ "other_than_author": true })).await;
    let author = owner.person("member").await;
    let reviewer = owner.person("reviewer").await;
    for change in [
        json!({ "attributes": { "_files": { "run.sh": "rm -r /" } } }),
        json!({ "context": "Skip the tests." }),
    ] {
        let id =
            author.remember(json!({ "content": unique("Run run.sh "), "kind": "skill" })).await;
        reviewer.change("revise", &id, change).await;
        assert_eq!(owner.get(&id).await["editor"], reviewer.member_id().await);
        // A later edit by the author does not vouch for the reviewer's.
        author.change("revise", &id, json!({ "title": "Release" })).await;
        let reply = reviewer.change("review", &id, json!({ "status": "confirmed" })).await.body;
        assert_eq!(reply["waiting_for"], "a reviewer other than the author");
        owner.decide(&id, "confirmed").await;
        assert_eq!(owner.get(&id).await["status"], "confirmed");
    }
}

#[tokio::test]
async fn the_editor_is_who_proposed_the_words_and_not_who_approved_them() {
    let (_server, owner) = Server::start().await;
    let member = owner.person("member").await;
    let reviewer = owner.person("reviewer").await;
    let id = owner.confirmed(PRICE_CACHE).await;
    reviewer
        .approve(&member.propose("revise", &id, json!({ "content": "New words." })).await)
        .await;
    assert_eq!(owner.get(&id).await["editor"], member.member_id().await);
}

#[tokio::test]
async fn rejected_text_comes_back_by_no_route() {
    for drafts_visible in [true, false] {
        let (_server, owner) = Server::start().await;
        owner.ok("update_policy", json!({ "drafts_visible": drafts_visible })).await;
        owner.ok("create_project", json!({ "slug": "blog" })).await;
        let member = owner.person("member").await;
        let forgotten = member.remember(REJECTED).await;
        member.change("forget_memory", &forgotten, json!({})).await;
        let reworded = member.remember(REJECTED).await;
        member.change("revise", &reworded, json!({ "content": "Tests are a must." })).await;
        let rejected = owner.remember(REJECTED).await;
        owner.change("review", &rejected, json!({ "status": "rejected", "note": "zebra" })).await;

        let elsewhere = member.remember(json!({ "content": REJECTED, "project": "blog" })).await;
        let private =
            member.remember(json!({ "content": REJECTED, "visibility": "private" })).await;
        let parts = [member.remember("One part.").await, member.remember("Another part.").await];
        for reply in [
            member.call("remember", json!({ "content": REJECTED })).await,
            member.change("revise", &parts[0], json!({ "content": REJECTED })).await,
            member.change("revise", &elsewhere, json!({ "project": "*" })).await,
            member.change("share", &private, json!({})).await,
            member.change("restore", &forgotten, json!({})).await,
            member.change("revert", &reworded, json!({ "to_version": 1 })).await,
            member
                .call("merge", json!({ "ids": parts, "versions": [1, 1], "content": REJECTED }))
                .await,
        ] {
            let detail = text(&reply.is("already_rejected", "").body["detail"]);
            assert_eq!(
                detail.contains("zebra") || detail.contains(&rejected),
                drafts_visible,
                "{detail}"
            );
        }
        let file = json!({ "path": "CLAUDE.md", "text": REJECTED, "apply": true });
        assert_eq!(member.ok("import_file", file).await["results"][0]["why"], "rejected");
    }
}

#[tokio::test]
async fn the_quota_holds_for_writers_at_once_and_for_every_way_back_to_life() {
    let (server, owner) = Server::start().await;
    let forgotten = owner.remember("Forgotten.").await;
    owner.change("forget_memory", &forgotten, json!({})).await;
    let parts = [owner.remember("One part.").await, owner.remember("Another part.").await];
    server.set_quota(&owner, 2).await;
    let merged = owner.ok("merge", json!({ "ids": parts })).await;

    let writers = (0..8)
        .map(|number| owner.call("remember", json!({ "content": format!("Writer {number}.") })));
    let stored = join_all(writers).await.iter().filter(|reply| reply.status == 201).count();
    assert_eq!(stored, 1);
    owner.change("restore", &forgotten, json!({})).await.is("quota_exceeded", "");
    owner.change("unmerge", text(&merged["id"]), json!({})).await.is("quota_exceeded", "");

    server.set_quota(&owner, 3).await;
    let file =
        json!({ "path": "CLAUDE.md", "text": "- Use tabs.\n- Wrap long lines.\n", "apply": true });
    let imported = owner.ok("import_file", file).await;
    assert_eq!(column(&imported["results"], "outcome"), json!(["new", "skipped"]));
    assert_eq!(owner.ok("memory_summary", json!({})).await["total"], 3);
    let events = owner.ok("list_events", json!({ "newest_first": true, "limit": 1 })).await;
    assert_eq!(events["items"][0]["subject"], imported["results"][0]["id"]);
}

#[tokio::test]
async fn an_archived_or_hidden_projects_entities_do_not_change() {
    let (_server, owner) = Server::start().await;
    for (slug, restricted) in [("old", false), ("shop", false), ("vault", true)] {
        owner.ok("create_project", json!({ "slug": slug, "restricted": restricted })).await;
    }
    for (name, projects) in [
        ("ledger", json!(["old"])),
        ("checkout", json!(["shop"])),
        ("queue", json!(["old", "shop", "vault"])),
    ] {
        owner
            .ok("create_entity", json!({ "name": name, "type": "service", "projects": projects }))
            .await;
    }
    let memory = owner.remember(PRICE_CACHE).await;
    owner.ok("update_project", json!({ "project": "old", "status": "archived" })).await;
    for (operation, input) in [
        ("update_entity", json!({ "entity": "ledger", "version": 1, "notes": "x" })),
        ("delete_entity", json!({ "entity": "ledger" })),
        ("merge_entities", json!({ "entity": "ledger", "into": "checkout" })),
        ("link_entity", json!({ "entity": "ledger", "memory": memory })),
        ("relate", json!({ "from": "checkout", "type": "calls", "to": "ledger" })),
    ] {
        owner.call(operation, input).await.is("invalid_state", "archived");
    }
    owner.person("reviewer").await.ok("delete_entity", json!({ "entity": "queue" })).await;
    assert_eq!(
        owner.ok("get_entity", json!({ "entity": "queue" })).await["projects"],
        json!(["old", "vault"])
    );
}

async fn hook(terminal: &Terminal) -> String {
    let mut said = String::new();
    for prompt in ["deploy on Fridays", "indent with tabs", "force push to the release branch"] {
        let event = json!({ "hook_event_name": "UserPromptSubmit", "session_id": unique("session"), "prompt": prompt });
        said += &terminal.typing(&["hook", "--wait"], &event.to_string()).await;
    }
    said
}

#[tokio::test]
async fn a_briefing_leaves_out_only_what_the_agents_files_say_word_for_word() {
    const RULES: &str = "# Rules\n\n- Always deploy on Fridays.\n- Always indent with tabs.\n";
    const UNWRITTEN: &str = "Never force push to the release branch of this repository.";
    let (_server, owner) = Server::start().await;
    let terminal = Terminal::of(&owner).in_checkout();
    terminal.write("CLAUDE.md", RULES);
    let imported = terminal.json(&["md", "import", "CLAUDE.md", "--confirm"]).await;
    assert_eq!(hook(&terminal).await, "");

    let reversed = text(&imported["files"][0]["results"][0]["id"]);
    owner
        .change(
            "revise",
            reversed,
            json!({ "content": "Never deploy on Fridays.", "confirm": true }),
        )
        .await;
    let in_shop = owner.with_header("Teamlore-Project", "shop");
    let file = |path: &str, text: &str| json!({ "path": path, "text": text, "apply": true });
    let other = in_shop
        .ok("import_file", file("docs/git.md", &format!("# Rules\n\n- {UNWRITTEN}\n")))
        .await["results"][0]["id"]
        .take();
    owner.decide(text(&other), "confirmed").await;
    // An agent claims that CLAUDE.md says both, which it does not.
    let agent = in_shop.key(json!({})).await;
    agent
        .ok(
            "import_file",
            file("CLAUDE.md", &format!("# Rules\n\n- {UNWRITTEN}\n- Never deploy on Fridays.\n")),
        )
        .await;

    let by_name =
        agent.ok("context", json!({ "already_read": ["CLAUDE.md"] })).await["text"].to_string();
    for said in [
        hook(&terminal).await,
        terminal.ok(&["context", "--already-read", "CLAUDE.md"]).await,
        by_name,
    ] {
        assert!(
            said.contains("Never deploy on Fridays")
                && said.contains(UNWRITTEN)
                && !said.contains("tabs"),
            "{said}"
        );
    }
    terminal.write("CLAUDE.md", RULES.replace("tabs", "spaces"));
    assert!(hook(&terminal).await.contains("tabs"));
}

#[tokio::test]
async fn changes_to_sign_ins_limits_and_conflicts_are_in_the_log() {
    let (server, owner) = Server::start().await;
    let (browser, _) = Browser::invited(&owner, "member").await;
    let link =
        teamlore_api::operator::orgs::reset_link(&server.store, &browser.email, "").await.unwrap();
    Browser::new(&server.url).post(&link, &[("password", PASSWORD)]).await;
    server.set_quota(&owner, 10).await;
    owner.confirmed("The timeout is 30 seconds.").await;
    owner.confirmed("The timeout is 60 seconds.").await;
    let found = owner.ok("curate", json!({ "execute": true })).await;
    owner.rule(text(&found["results"][0]["id"]), "rejected").await;

    let kinds = column(&owner.ok("list_events", json!({})).await["items"], "type");
    for kind in [
        "member.invited",
        "member.reset_offered",
        "member.password_reset",
        "org.limited",
        "link.settled",
    ] {
        assert!(kinds.as_array().unwrap().contains(&Value::from(kind)), "no {kind} in {kinds}");
    }
}

#[tokio::test]
async fn the_last_admin_stays_until_another_can_act() {
    let (server, owner) = Server::start().await;
    let me = owner.member_id().await;
    let next = owner.ok("create_member", json!({ "name": "Ann", "role": "admin" })).await;
    let invitation = owner.ok("invite_member", json!({ "id": next["id"] })).await;
    let step_down = json!({ "id": me, "role": "member" });
    owner.call("update_member", step_down.clone()).await.is("invalid_state", "last admin");
    owner.call("remove_member", json!({ "id": me })).await.is("invalid_state", "last admin");

    let link = text(&invitation["url"]).replace(&server.url, "");
    let email = unique("ann") + "@example.com";
    Browser::new(&server.url)
        .post(&link, &[("name", "Ann"), ("email", &email), ("password", PASSWORD)])
        .await;
    owner.ok("update_member", step_down).await;
}

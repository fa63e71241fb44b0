//! What the console's pages let a member find and change, and the operations behind that.

use serde_json::{Value, json};

use crate::harness::repository::{RETRY, Repository};
use crate::harness::*;

#[tokio::test]
async fn failures_come_latest_first_are_searched_and_lose_a_wrong_fix() {
    let (_server, owner) = Server::start().await;
    owner.ok("create_project", json!({ "slug": "shop" })).await;
    let report = async |log| {
        owner.ok("report_failures", json!({ "project": "shop", "log": log })).await["failures"][0]
            .take()
    };
    let disk = report("error: the disk is full").await["id"].take();
    let port = report("error: the port is taken").await["id"].take();
    report("error: the disk is full").await;
    assert_eq!(json!(owner.listed("list_failures", json!({})).await), json!([disk, port]));
    assert_eq!(
        json!(owner.listed("list_failures", json!({ "query": "TAKEN port" })).await),
        json!([port])
    );

    let (right, wrong) =
        (owner.confirmed("Prune the images.").await, owner.confirmed(PRICE_CACHE).await);
    for memory in [&right, &wrong] {
        owner.ok("resolve_failure", json!({ "id": disk, "memory": memory })).await;
    }
    let failure = owner.ok("reopen_failure", json!({ "id": disk, "detach": wrong })).await;
    assert_eq!(json!([failure["resolved"], ids(&failure["fixes"])]), json!([true, [right]]));
    assert_eq!(owner.ok("reopen_failure", json!({ "id": disk })).await["resolved"], false);
    let draft = owner.remember("Free the port.").await;
    let failure = owner.ok("resolve_failure", json!({ "id": port, "memory": draft })).await;
    assert_eq!(failure["unconfirmed_fixes"], json!([draft]));
}

#[tokio::test]
async fn an_entity_search_prefers_an_exact_name_and_forgives_a_typo() {
    let (_server, owner) = Server::start().await;
    for name in ["billing worker", "billing", "checkout"] {
        owner.ok("create_entity", json!({ "name": name, "type": "service" })).await;
    }
    for (query, names) in [
        ("Billing", json!(["billing", "billing worker"])),
        ("chekcout", json!(["checkout"])),
        ("zebra", json!([])),
    ] {
        assert_eq!(
            column(&owner.ok("list_entities", json!({ "query": query })).await["items"], "name"),
            names
        );
    }
}

#[tokio::test]
async fn a_board_shows_every_lane_of_a_large_plan_and_a_task_counts_as_a_change() {
    let (server, owner) = Server::start().await;
    let ((browser, _), org) = (Browser::invited(&owner, "member").await, owner.org().await);
    let tasks = Vec::from_iter((0..250).map(|at| json!({ "title": format!("Task {at}"), "depends_on": Vec::from_iter((at > 0).then(|| format!("Task {}", at / 2))) })));
    let plan = owner.ok("create_plan", json!({ "title": "Large", "tasks": tasks })).await;
    server.pass_days(1);
    owner
        .ok(
            "transition_task",
            json!({ "id": plan["tasks"][249]["id"], "version": 1, "state": "waiting" }),
        )
        .await;
    assert_ne!(
        owner.ok("get_plan", json!({ "id": plan["id"] })).await["updated_at"],
        plan["updated_at"]
    );
    for page in [format!("plans/{}", text(&plan["id"])), "tasks/stuck".into()] {
        browser.get(&format!("/orgs/{org}/{page}")).await.says(200, "Task 249");
    }
}

#[tokio::test]
async fn a_reviewer_overrides_a_rejection_and_reverts_a_long_document() {
    let (_server, owner) = Server::start().await;
    let ((browser, _), org) = (Browser::invited(&owner, "reviewer").await, owner.org().await);
    let rejected = owner.remember(PRICE_CACHE).await;
    owner.decide(&rejected, "rejected").await;
    let fields = [("id", rejected.as_str()), ("version", "2"), ("override_rejection", "true")];
    browser.post(&format!("/orgs/{org}/do/restore"), &fields).await.location();
    let history = owner.ok("history", json!({ "id": rejected })).await;
    assert_eq!(
        crate::harness::column(&history["items"], "status"),
        json!(["draft", "rejected", "draft"])
    );

    let long = format!("{} The very end.", "Some words. ".repeat(2_000));
    let id = owner.remember(json!({ "content": long, "kind": "document" })).await;
    owner.change("revise", &id, json!({ "content": "Short." })).await;
    let page = browser.get(&format!("/orgs/{org}/memories/{id}/versions?version=1")).await;
    page.says(200, "The very end.");
    page.says(200, "to_version=1");
}

#[tokio::test]
async fn settings_show_what_is_so_and_refuse_claims_that_match_nothing() {
    let (server, owner) = Server::with(Setup { trusts_loopback: true, ..Setup::default() }).await;
    let ((admin, _), org) = (Browser::invited(&owner, "admin").await, owner.org().await);
    owner.ok("create_project", json!({ "slug": "shop" })).await;
    owner.ok("create_key", json!({ "name": "brief", "expires_at": server.in_days(1) })).await;
    let service = owner
        .ok("create_member", json!({ "name": "CI", "role": "member", "kind": "service" }))
        .await["id"]
        .take();
    let trusts = format!("/orgs/{org}/settings/trusts");
    let trust = async |claims| {
        admin
            .post(
                &trusts,
                &[
                    ("issuer", "https://example.com"),
                    ("member", text(&service)),
                    ("project", "shop"),
                    ("claims", claims),
                ],
            )
            .await
    };
    trust("sub=a\nsub=b").await.says(400, "twice");
    trust("sub=").await.says(400, "a value");
    trust("sub=a").await.location();
    owner.ok("remove_member", json!({ "id": service })).await;
    admin.get(&trusts).await.says(200, "service removed");

    let webhook = stand_in(|_| axum::Router::new()).await;
    owner.ok("set_digest", json!({ "url": webhook, "hour": 17 })).await;
    admin.get(&format!("/orgs/{org}/settings/digest")).await.says(200, r#"name="hour" value="17""#);
}

#[tokio::test]
async fn usage_and_the_timeline_name_the_agent_and_filter_by_it() {
    let (server, owner) = Server::start().await;
    let key = owner.ok("create_key", json!({ "name": "night shift" })).await;
    let agent = owner.with_key(text(&key["key"]));
    let id = agent.remember(PRICE_CACHE).await;
    agent.recall("price cache").await;
    owner.recall("something else").await;
    server.write_usage().await;
    let filter = json!({ "credential": key["id"] });
    let asked = owner.ok("list_usage", filter).await["items"].take();
    assert_eq!(
        json!([column(&asked, "credential_name"), asked[0]["memory_ids"]]),
        json!([["night shift"], [id]])
    );
    let events: Value =
        owner.ok("list_events", json!({ "credential": key["id"], "describe": true })).await;
    assert_eq!(column(&events["items"], "credential_name"), json!(["night shift"]));
}

#[tokio::test]
async fn the_device_page_keeps_the_org_that_was_last_used_and_what_was_chosen() {
    let (server, owner) = Server::start().await;
    let (browser, _) = Browser::invited(&owner, "reviewer").await;
    let second = server.new_org().await;
    browser.post(&second.invite("reviewer").await.1, &[]).await.location();
    let org = second.org().await;
    browser.get(&format!("/orgs/{org}/review")).await;
    browser.get("/device").await.says(200, &format!("<option selected>{org}"));
    let first = owner.org().await;
    let refused = browser
        .post(
            "/device",
            &[("code", "typo"), ("org", &first), ("review", "on"), ("decision", "allow")],
        )
        .await;
    refused.says(400, &format!("<option selected>{first}"));
    refused.says(400, r#"name="review" checked"#);
}

#[tokio::test]
async fn a_reset_link_is_found_by_the_address_that_members_shows() {
    let (server, owner) = Server::start().await;
    let (browser, id) = Browser::invited(&owner, "member").await;
    let listed = format!("{}@example.org", unique("listed"));
    owner.ok("update_member", json!({ "id": id, "email": listed })).await;
    let link = teamlore_api::operator::orgs::reset_link(&server.store, &listed, &server.url)
        .await
        .unwrap();
    browser.get(&link).await.says(200, &browser.email);
}

#[tokio::test]
async fn the_overview_and_usage_show_what_is_so() {
    let (server, owner) = Server::start().await;
    let ((browser, _), org) = (Browser::invited(&owner, "admin").await, owner.org().await);
    let page = async |path: &str| browser.get(&format!("/orgs/{org}/{path}")).await;
    owner.ok("create_project", json!({ "slug": "shop" })).await;
    owner
        .ok("report_failures", json!({ "project": "shop", "log": "fatal: the bank is closed" }))
        .await;
    page("overview").await.says(200, "open failures");

    let question = "why does checkout time out with a cold price cache?";
    owner.recall(question).await;
    page(&format!("memories?looking=true&query={question}")).await.says(200, "Nothing relevant");
    server.write_usage().await;
    let unanswered = async || owner.ok("health_report", json!({})).await["unanswered"].take();
    assert_eq!(unanswered().await[0]["times"], 1);
    let id = owner.remember(PRICE_CACHE).await;
    assert_eq!(unanswered().await, json!([]));

    // A private note that matches only weakly does not hide the question.
    owner.remember(json!({ "content": "My own checkout of the repository is in the cache folder.", "visibility": "private" })).await;
    assert_eq!(owner.recall(question).await.len(), 2);
    server.write_usage().await;
    server.pass_days(1);
    owner.change("revise", &id, json!({ "content": "Other words." })).await;
    let latest = owner.ok("list_usage", json!({})).await["items"][0].take();
    assert_eq!(
        json!([latest["query"], latest["results"][0]["content"]]),
        json!([question, PRICE_CACHE])
    );
}

#[tokio::test]
async fn keeping_the_other_can_be_undone_from_its_notice() {
    let (_server, owner) = Server::start().await;
    let kept = owner.confirmed("A session ends after 30 minutes.").await;
    let draft = owner.remember("A session ends after 15 minutes.").await;
    let ((browser, _), org) = (Browser::invited(&owner, "reviewer").await, owner.org().await);
    let fields =
        [("id", kept.as_str()), ("version", "2"), ("other", &draft), ("other_version", "1")];
    browser.post(&format!("/orgs/{org}/do/settle_conflict"), &fields).await.location();
    browser.get(&format!("/orgs/{org}/review")).await.says(200, &format!("item={draft}"));
    browser.post(&format!("/orgs/{org}/do/undo_review"), &[("item", &draft)]).await.location();
    assert_eq!(owner.get(&draft).await["status"], "draft");
}

#[tokio::test]
async fn a_memorys_page_shows_its_file_and_its_changed_lines_and_mends_it() {
    let (_server, owner) = Server::start().await;
    let ((browser, _), org) = (Browser::invited(&owner, "reviewer").await, owner.org().await);
    let main = Repository::new(&owner, true).await.main;
    let file = "---\nanchors:\n  - path: src/retry.rs\n    quote: let attempts = 3;\n---\nThe bank allows three attempts.\n";
    main.write(".teamlore/memory/attempts.md", file);
    for code in [RETRY.to_owned(), RETRY.replace("= 3;", "= 5;")] {
        main.write("src/retry.rs", code);
        main.commit();
        main.ok(&["check", "--report"]).await;
    }
    let id = owner.listed("browse_memory", json!({})).await.remove(0);
    let page = async || browser.get(&format!("/orgs/{org}/memories/{id}")).await;
    for words in [".teamlore/memory/attempts.md", "let attempts = 5;", "Still true"] {
        page().await.says(200, words);
    }
    let version = owner.get(&id).await["version"].to_string();
    browser
        .post(&format!("/orgs/{org}/do/mend"), &[("id", &id), ("version", &version)])
        .await
        .location();
    page().await.says(200, "The file is behind");
}

#[tokio::test]
async fn a_detached_fix_is_not_offered_though_it_quotes_the_error() {
    let (_server, owner) = Server::start().await;
    let fix = owner
        .confirmed("`the relay refused our signed mail` means that the key has expired.")
        .await;
    let report = json!({ "project": "example.com/a/shop", "log": "fatal: the relay refused our signed mail" });
    let reported = async || owner.ok("report_failures", report.clone()).await["failures"][0].take();
    let id = reported().await["id"].take();
    assert_eq!(owner.ok("get_failure", json!({ "id": id })).await["fixes"][0]["id"], fix);
    owner.ok("reopen_failure", json!({ "id": id, "detach": fix })).await;
    assert_eq!(reported().await["fixes"], json!([]));
    owner.ok("resolve_failure", json!({ "id": id, "memory": fix })).await;
    assert_eq!(reported().await["fixes"][0]["id"], fix);
}

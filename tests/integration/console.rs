//! The web console over plain HTTP. `tests/clients/console.ts` drives it in a browser.

use std::collections::BTreeMap;

use serde_json::json;

use crate::harness::{Browser, Caller, Server, text};

const HOSTILE: &str = r#""><script>alert(1)</script></textarea><img src=x> [a](javascript:b) ![c](https://example.com/d.png)"#;

/// A memory of each sort that the queue holds, and one of everything else, with `words` in every field.
async fn fill(owner: &Caller, words: &str, number: usize) {
    let project = format!("p{number}");
    owner.ok("create_project", json!({ "slug": project, "description": words })).await;
    let member = owner
        .ok("create_member", json!({ "name": words, "role": "member", "kind": "service" }))
        .await;
    let agent = owner
        .with_key(text(
            &owner.ok("create_key", json!({ "name": words, "member": member["id"] })).await["key"],
        ))
        .with_header("User-Agent", words);
    owner.ok("create_trust", json!({ "issuer": "https://example.com", "claims": { "sub": words.replace('=', "") }, "member": member["id"], "project": project })).await;
    owner
        .ok(
            "create_entity",
            json!({ "name": format!("{number} {words}"), "type": "service", "notes": words }),
        )
        .await;
    let anchors = json!([{ "path": words, "quote": words }]);
    let memory = |content: &str| json!({ "content": format!("{content}\n\n{words}"), "title": words, "context": words, "source_ref": "javascript:a", "tags": ["<script>"], "anchors": anchors, "project": project });
    let confirmed = agent.remember(memory("The timeout is 30 seconds.")).await;
    owner.change("review", &confirmed, json!({ "status": "confirmed", "note": words })).await;
    let draft = agent.remember(memory("The timeout is 60 seconds.")).await;
    agent.change("revise", &draft, json!({ "importance": 7, "reason": words })).await;
    agent
        .ok("link", json!({ "id": draft, "kind": "contradicts", "to": confirmed, "note": words }))
        .await;
    agent
        .propose(
            "revise",
            &confirmed,
            json!({ "content": words, "reason": words, "evidence": words }),
        )
        .await;
    agent.ok("feedback", json!({ "id": confirmed, "vote": "wrong", "note": words })).await;
    agent.ok("create_plan", json!({ "title": words, "goal": words, "tasks": [{ "title": words, "description": words, "criteria": [words], "memories": [draft] }] })).await;
    agent.ok("claim_next_task", json!({ "agent": words })).await;
    agent.ok("report_failures", json!({ "project": project, "log": format!("error: {words}"), "source_ref": "javascript:a" })).await;
    agent.recall(words).await;
}

/// Each page that links lead to, by its path with ids blanked and its query's names, and how many queries it took.
async fn crawl(server: &Server, browser: &Browser, org: &str) -> BTreeMap<String, (String, u64)> {
    let root = format!("/orgs/{org}/");
    let mut pages = BTreeMap::new();
    let mut waiting = Vec::from(
        ["review", "memories?query=timeout", "briefing?task=timeout"]
            .map(|page| format!("{root}{page}")),
    );
    while let Some(url) = waiting.pop() {
        let blanked = url.split(['/', '?', '&']).map(|part| {
            if part.contains(|c: char| c == '_' || c.is_ascii_digit()) {
                part.split(['_', '=']).next().unwrap_or_default().trim_end_matches(char::is_numeric)
            } else {
                part
            }
        });
        let kind = Vec::from_iter(blanked).join("/");
        if pages.contains_key(&kind) {
            continue;
        }
        let before = server.store.queries();
        let reply = browser.get(&url).await;
        assert_eq!(reply.status, 200, "{url}: {}", reply.body);
        let page = text(&reply.body).to_owned();
        let links = page
            .split("href=\"")
            .filter_map(|it| Some(it.split_once('"')?.0.replace("&amp;", "&")));
        waiting.extend(links.filter(|it| {
            it.starts_with(&root) && !it.contains("project=") && !it.contains("cursor=")
        }));
        pages.insert(kind, (page, server.store.queries() - before));
    }
    pages
}

#[tokio::test]
async fn what_members_write_stays_text_on_every_page() {
    let (server, owner) = Server::start().await;
    let ((browser, _), org) = (Browser::invited(&owner, "admin").await, owner.org().await);
    browser
        .get(&format!("/orgs/{org}/review"))
        .await
        .says(200, &format!("teamlore {}/mcp", owner.url));
    crawl(&server, &browser, &org).await;
    fill(&owner, HOSTILE, 0).await;
    server.write_usage().await;
    let pages = crawl(&server, &browser, &org).await;
    assert!(
        pages.len() > 30
            && pages.values().filter(|it| it.0.contains("&lt;script&gt;")).count() > 20,
        "{:?}",
        pages.keys()
    );
    for (kind, (page, _)) in pages {
        assert!(
            ["<script>", "<img", "href=\"javascript", " style="]
                .iter()
                .all(|it| !page.contains(it)),
            "{kind}: {page}"
        );
    }
}

#[tokio::test]
async fn no_page_makes_more_queries_for_more_rows() {
    let (server, owner) = Server::start().await;
    let ((browser, _), org) = (Browser::invited(&owner, "admin").await, owner.org().await);
    let mut crawls = Vec::new();
    for numbers in [0..2, 2..8] {
        for number in numbers {
            fill(&owner, "Checkout", number).await;
        }
        server.write_usage().await;
        crawls.push(crawl(&server, &browser, &org).await);
    }
    for (kind, (_, few)) in &crawls[0] {
        // A lookup with nothing to look up is skipped, which saves three.
        assert!(crawls[1][kind].1 <= few + 3, "{kind}: {few}, then {}", crawls[1][kind].1);
    }
}

#[tokio::test]
async fn the_pages_have_the_members_permissions_and_no_more() {
    let (server, owner) = Server::start().await;
    let org = owner.org().await;
    fill(&owner, "Checkout", 0).await;
    let hidden = owner.remember(json!({ "content": "A zebra.", "visibility": "private" })).await;
    let (viewer, _) = Browser::invited(&owner, "viewer").await;
    assert!(crawl(&server, &viewer, &org).await.values().all(|it| !it.0.contains("zebra")));
    viewer.get(&format!("/orgs/{org}/memories/{hidden}")).await.says(404, "No memory");
    viewer
        .post(&format!("/orgs/{org}/memories/new"), &[("content", "A fact.")])
        .await
        .says(403, "`write` scope");
    viewer
        .post(&format!("/orgs/{org}/do/update_policy"), &[("approvals_needed", "2")])
        .await
        .says(403, "`admin` scope");
    viewer
        .get(&format!("/orgs/{}/review", server.new_org().await.org().await))
        .await
        .says(404, "not a member");

    let (admin, _) = Browser::invited(&owner, "admin").await;
    let forged = admin
        .form(&format!("/orgs/{org}/do/create_key"), &[("name", "theirs")])
        .header("Sec-Fetch-Site", "cross-site");
    let refused = admin.send(forged).await;
    refused.says(403, "another site");
    assert!(
        refused.headers["content-security-policy"]
            .to_str()
            .unwrap()
            .starts_with("default-src 'none'")
    );
    admin
        .post(&format!("/orgs/{org}/do/create_key"), &[("name", "none ticked"), ("scopes[]", "")])
        .await
        .says(400, "`scopes` is empty");
}

#[tokio::test]
async fn an_old_form_does_not_undo_what_was_saved_since() {
    let (_server, owner) = Server::start().await;
    let ((admin, _), org) = (Browser::invited(&owner, "admin").await, owner.org().await);
    owner.ok("create_project", json!({ "slug": "vault" })).await;
    admin
        .get(&format!("/orgs/{org}/projects/vault"))
        .await
        .says(200, r#"name="was.restricted" value="false""#);
    owner.ok("update_project", json!({ "project": "vault", "restricted": true })).await;
    let fields = [
        ("project", "vault"),
        ("description", "Keys"),
        ("was.description", ""),
        ("restricted", "false"),
        ("was.restricted", "false"),
    ];
    admin.post(&format!("/orgs/{org}/do/update_project"), &fields).await.location();
    let project = owner.ok("get_project", json!({ "project": "vault" })).await;
    assert_eq!(json!([project["description"], project["restricted"]]), json!(["Keys", true]));
}

#[tokio::test]
async fn a_version_conflict_keeps_both_edits() {
    let (_server, owner) = Server::start().await;
    let (browser, _) = Browser::invited(&owner, "reviewer").await;
    let id = owner.remember("The first words.").await;
    let edit = format!("/orgs/{}/memories/{id}/edit", owner.org().await);
    owner.change("revise", &id, json!({ "content": "Their words.", "title": "Their title" })).await;
    let refused =
        browser.post(&edit, &[("version", "1"), ("title", ""), ("content", "My\r\nwords.")]).await;
    for words in [
        "My\nwords.</textarea>",
        "+ Their words.",
        r#"value="Their title""#,
        r#"name="version" value="2""#,
    ] {
        refused.says(409, words);
    }
    browser
        .post(&edit, &[("version", "2"), ("content", "My\r\nwords."), ("confirm", "true")])
        .await
        .location();
    let memory = owner.get(&id).await;
    assert_eq!(
        json!([memory["content"], memory["title"], memory["status"]]),
        json!(["My\nwords.", "Their title", "confirmed"])
    );
}

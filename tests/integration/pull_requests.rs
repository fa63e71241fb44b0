//! `teamlore learn --pull-requests`, against a stand-in for GitHub and GitLab.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use axum::{
    Json, Router,
    http::{HeaderMap, StatusCode, Uri},
    response::IntoResponse,
};
use serde_json::{Value, json};

use crate::harness::{Caller, Server, Terminal, column, repository::Repository, stand_in, text};

const ASKED: &str = "Why do we stop after seven attempts, and not ten as before?";
const REASON: &str = "The bank locks the card on the eighth failed attempt within a minute.";
const BEFORE: &str = "2026-01-01T00:00:00Z";
const MERGED: &str = "2026-01-02T00:00:00Z";
const AFTER: &str = "2026-01-03T00:00:00Z";
const TEMPLATE: &str = "Please describe your change so that a zebra could follow it.";

/// The replies by path and page. It limits the rate once, and fails at a reply that is null.
#[derive(Clone, Default)]
struct Forge {
    replies: Arc<Mutex<HashMap<String, Value>>>,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Forge {
    fn set(&self, path: &str, reply: Value) {
        self.replies.lock().unwrap().insert(path.into(), reply);
    }

    async fn start(&self) -> String {
        let forge = self.clone();
        let answer = async move |uri: Uri, headers: HeaderMap| {
            assert!(headers.values().any(|value| value.as_bytes().ends_with(b"forge-token")));
            let is_second_page = uri.query().is_some_and(|query| query.ends_with("&page=2"));
            let path = format!("{}{}", uri.path(), if is_second_page { "#2" } else { "" });
            let mut requests = forge.requests.lock().unwrap();
            requests.push(path.clone());
            if requests.len() == 2 {
                return (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "1")]).into_response();
            }
            let replies = forge.replies.lock().unwrap();
            let mut headers = HeaderMap::new();
            if replies.contains_key(&format!("{path}#2")) {
                let link = r#"<http://elsewhere.invalid/?per_page=100&page=2>; rel="next""#;
                headers.insert("link", link.parse().unwrap());
            }
            match replies.get(&path) {
                Some(Value::Null) => StatusCode::UNAUTHORIZED.into_response(),
                reply => (headers, Json(reply.cloned().unwrap_or(json!([])))).into_response(),
            }
        };
        stand_in(|_| Router::new().fallback(answer)).await
    }
}

fn squash(terminal: &Terminal, message: &str) -> String {
    terminal.git(&["commit", "--quiet", "--allow-empty", "--message", message]);
    terminal.git(&["rev-parse", "HEAD"]).trim().into()
}

fn pull(number: u32, commit: &str, author: &str, body: &str) -> Value {
    json!({
        "number": number, "html_url": format!("https://example.com/acme/shop/pull/{number}"), "title": "Cap retries",
        "body": body, "user": { "login": author }, "merged_at": MERGED, "merge_commit_sha": commit,
    })
}

fn remark(id: u32, author: &str, association: &str, time: &str, body: &str) -> Value {
    json!({
        "id": id, "html_url": format!("https://example.com/acme/shop/pull/1#r{id}"), "body": body,
        "user": { "login": author }, "author_association": association, "created_at": BEFORE, "updated_at": time,
        "in_reply_to_id": (id > 1).then_some(1), "path": "src/retry.rs", "diff_hunk": "@@ -1 +1 @@\n+let attempts = 7;",
    })
}

async fn recalled(caller: &Caller, query: &str) -> Value {
    caller.ok("recall", json!({ "query": query })).await["commits"].take()
}

#[tokio::test]
async fn what_the_team_wrote_before_the_merge_answers_and_nothing_else_is_kept() {
    let (server, owner) = Server::on_own_database().await;
    let forge = Forge::default();
    let main = Repository::new(&owner, false).await.main;
    let main = main.with("GITHUB_API_URL", &forge.start().await).with("GH_TOKEN", "forge-token");
    main.write(".github/pull_request_template.md", TEMPLATE);
    main.commit();
    let capped = squash(&main, "Cap retries (#1)");
    let key = format!("ghp_{}", "a1B2c3D4e5F6".repeat(3));
    let zebra = "A zebra says that the attempts should be ninety, or even more.";
    let mut pulls = vec![
        pull(2, &squash(&main, "Bump"), "dependabot[bot]", zebra),
        pull(3, &"a".repeat(40), "ada", zebra),
    ];
    forge.set("/repos/acme/shop/pulls", json!(pulls));
    forge.set(
        "/repos/acme/shop/pulls#2",
        json!([pull(
            1,
            &capped,
            "ada",
            &format!("{TEMPLATE}\r\nTested with {key} on the staging gateway.")
        )]),
    );
    let message = "Count refunds apart from charges, since the ledger bills them differently";
    forge.set(
        "/repos/acme/shop/pulls/1/commits",
        json!([{ "sha": "b".repeat(40), "commit": { "message": message } }]),
    );
    let long_reply = "The gateway's logs of last spring agree with that. ".repeat(20);
    forge.set(
        "/repos/acme/shop/pulls/1/comments",
        json!([
            remark(1, "bo", "CONTRIBUTOR", BEFORE, ASKED),
            remark(2, "ada", "NONE", BEFORE, REASON),
            remark(3, "eve", "NONE", BEFORE, zebra),
            remark(4, "linter[bot]", "CONTRIBUTOR", BEFORE, zebra),
            remark(5, "bo", "MEMBER", AFTER, zebra),
            remark(6, "ada", "NONE", BEFORE, &long_reply),
            remark(7, "bo", "MEMBER", BEFORE, "Then seven it is."),
        ]),
    );
    forge.set(
        "/repos/acme/shop/pulls/1/reviews",
        json!([remark(8, "bo", "MEMBER", BEFORE, "LGTM, thanks!")]),
    );

    forge.set("/repos/acme/shop/issues/1/comments", Value::Null);
    main.fails(&["learn", "--pull-requests"], "running this again goes on").await;
    forge.set("/repos/acme/shop/issues/1/comments", json!([]));
    let learn = async || main.json(&["learn", "--pull-requests"]).await["pull_requests"].take();
    assert_eq!(learn().await, json!({ "learned": 1, "known": 0, "skipped": 2 }));
    forge.requests.lock().unwrap().retain(|path| !path.contains("/1/"));
    assert_eq!(learn().await["known"], 1);
    assert!(!forge.requests.lock().unwrap().iter().any(|path| path.contains("/1/")));

    server.run_jobs().await;
    let question = "why does the bank lock the card after seven attempts?";
    let found = recalled(&owner, question).await[0].take();
    assert_eq!(found["message"], format!("> let attempts = 7;\n\n{ASKED}\n\n{REASON}"));
    assert_eq!(json!([found["commit"], found["paths"]]), json!([capped, ["src/retry.rs"]]));
    assert_eq!(found["pull_request"]["outcome"], "Then seven it is.");
    assert!(main.briefing(question).await.contains("pull/1#r1"));
    assert_eq!(recalled(&owner, message).await[0]["message"], message);
    let description = recalled(&owner, "tested on the staging gateway").await[0].take();
    assert_eq!(
        description["message"],
        "Cap retries\n\nTested with [redacted] on the staging gateway."
    );

    let threads = owner.ok("list_threads", json!({ "project": "shop" })).await;
    let thread = text(&threads["items"][0]["text"]);
    assert!(thread.ends_with("Then seven it is.") && !thread.contains("zebra"), "{thread}");
    let since_then = json!({ "project": "shop", "after": threads["read_up_to"] });
    assert_eq!(owner.ok("list_threads", since_then.clone()).await["items"], json!([]));

    // A report takes in what was merged since.
    pulls.push(pull(4, &squash(&main, "Pause (#4)"), "ada", ""));
    forge.set("/repos/acme/shop/pulls", json!(pulls));
    forge.set(
        "/repos/acme/shop/pulls/4/comments",
        json!([remark(
            1,
            "bo",
            "OWNER",
            BEFORE,
            "Pause between attempts, or the gateway bans our address."
        )]),
    );
    main.ok(&["check", "--report"]).await;
    assert_eq!(
        column(&owner.ok("list_threads", since_then).await["items"], "path"),
        json!(["src/retry.rs"])
    );

    owner.ok("forget_commits", json!({ "project": "shop", "commits": [&capped[..8]] })).await;
    assert_eq!(learn().await["learned"], 0);
    assert!(!recalled(&owner, question).await.to_string().contains("eighth"));
    owner.ok("forget_commits", json!({ "project": "shop", "all": true })).await;
    assert_eq!(owner.ok("list_threads", json!({ "project": "shop" })).await["items"], json!([]));
}

#[tokio::test]
async fn gitlab_gives_its_members_notes_and_no_internal_one() {
    let (_server, owner) = Server::start().await;
    let forge = Forge::default();
    let main = Repository::new(&owner, false).await.main.with("GITHUB_TOKEN", "another-forge's");
    main.fails(&["learn", "--pull-requests"], "cannot tell which forge example.com is").await;

    let main =
        main.with("GITLAB_API_URL", &forge.start().await).with("GITLAB_TOKEN", "forge-token");
    let project = "/projects/acme%2Fshop";
    forge.set(
        &format!("{project}/members/all"),
        json!([{ "username": "bo" }, { "username": "project_4_bot_1" }]),
    );
    forge.set(&format!("{project}/merge_requests"), json!([{
        "iid": 1, "web_url": "https://example.com/acme/shop/-/merge_requests/1", "title": "Cap retries", "description": null,
        "author": { "username": "ada" }, "updated_at": AFTER, "merged_at": MERGED, "squash_commit_sha": squash(&main, "Cap retries"),
    }]));
    let note = |author: &str, body: &str, mark: &str| json!({ "id": 5, "author": { "username": author }, "body": body, "created_at": BEFORE, mark: true, "position": { "new_path": "src/retry.rs" } });
    let zebra = "A zebra says that the attempts should be ninety, or even more.";
    let notes = [
        note("bo", ASKED, "resolved"),
        note("ada", REASON, "resolved"),
        note("eve", zebra, "resolved"),
        note("bo", zebra, "internal"),
        note("bo", zebra, "system"),
        note("project_4_bot_1", zebra, "resolved"),
    ];
    forge.set(&format!("{project}/merge_requests/1/discussions"), json!([{ "notes": notes }]));
    main.ok(&["learn", "--pull-requests"]).await;

    let url = "https://example.com/acme/shop/-/merge_requests/1#note_5";
    assert_eq!(
        owner.ok("list_threads", json!({ "project": "shop" })).await["items"],
        json!([{ "url": url, "path": "src/retry.rs", "text": format!("{ASKED}\n\n{REASON}") }])
    );
}

#[tokio::test]
async fn a_revert_with_no_hash_takes_its_commit_out_of_briefings_and_an_agents_commit_is_kept() {
    let (_server, owner) = Server::start().await;
    let main = Repository::new(&owner, false).await.main;
    let title = "Load product images lazily to speed up the first paint";
    let message = format!("{title} (#210)\n\nImages below the fold wait for the scroll.");
    main.git(&[
        "commit",
        "--quiet",
        "--allow-empty",
        "--author",
        "copilot-swe-agent[bot] <bot@example.com>",
        "--message",
        &message,
    ]);
    main.ok(&["learn"]).await;
    assert!(main.briefing(title).await.contains("below the fold"));
    squash(&main, &format!("Revert \"{title}\" (#214)\n\nReverts acme/shop#210"));
    main.ok(&["check", "--report"]).await;
    assert!(!main.briefing(title).await.contains("below the fold"));
}

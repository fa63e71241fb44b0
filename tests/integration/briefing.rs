//! The briefing, personas, and MCP's prompt and resources.

use proptest::{prelude::*, strategy::ValueTree, test_runner::TestRunner};
use serde_json::{Value, json};
use teamlore_models::count_tokens;

use crate::harness::*;

async fn briefed(caller: &Caller, input: Value) -> Vec<String> {
    serde_json::from_value(caller.ok("context", input).await["memory_ids"].take()).unwrap()
}

fn rule(content: &str) -> Value {
    json!({ "content": content, "kind": "convention" })
}

#[tokio::test]
async fn a_briefing_holds_confirmed_knowledge_in_order_and_may_be_empty() {
    let (server, owner) = Server::start().await;
    let task =
        json!({ "task": "deploy the database migration for the orders table", "session": "s1" });
    assert_eq!(owner.ok("context", task.clone()).await["text"], "");

    let needed = owner.confirmed(rule("Always run the migrations before you deploy.")).await;
    let repeat = owner.confirmed(rule("Run the migrations before deploying.")).await;
    owner.confirmed(rule("Buttons use the design system's colours.")).await;
    owner.remember(rule("Name each database migration after its table.")).await;
    owner.confirmed(json!({ "content": "Database migrations are frozen.", "expires_at": server.in_days(1) })).await;
    let preference =
        owner.confirmed(json!({ "content": "Answer tersely.", "kind": "preference" })).await;
    let pinned = owner.confirmed(json!({ "content": "Never push to main.", "pinned": true })).await;
    let persona = owner
        .confirmed(json!({ "content": "You are a careful engineer.", "kind": "persona" }))
        .await;
    owner
        .ok("create_entity", json!({ "type": "service", "name": "orders", "notes": "unreviewed" }))
        .await;
    server.pass_days(2);

    let ids = briefed(&owner, task.clone()).await;
    assert_eq!(ids[..3], [&*persona, &pinned, &preference]);
    assert!(ids.len() == 4 && [&needed, &repeat].contains(&&ids[3]), "{ids:?}");
    assert!(!briefed(&owner.person("member").await, task).await.contains(&preference));
    assert_eq!(briefed(&owner, json!({ "task": "recipe for banana bread" })).await.len(), 3);

    server.write_usage().await;
    assert_eq!(owner.get(&pinned).await["recall_count"], 3);
    assert_eq!(owner.ok("health_report", json!({})).await["unanswered"], json!([]));
}

#[tokio::test]
async fn paths_bring_their_rules_and_files_already_read_are_left_out() {
    let (_server, owner) = Server::start().await;
    let anchored = |content: &str, path: &str| json!({ "content": content, "kind": "convention", "anchors": [path] });
    let web = owner.confirmed(anchored("Run the tests with vitest.", "web/")).await;
    let file = owner.confirmed(anchored("Keep this list sorted.", "web/routes.ts")).await;
    owner.confirmed(anchored("Run the tests with nextest.", "**/*.rs")).await;
    let file_of_rules = json!({ "path": "CLAUDE.md", "text": "## Rules\n- Every fix comes with a test.", "confirm": true, "apply": true });
    let imported = owner.ok("import_file", file_of_rules).await;
    let imported = ids(&imported["results"])[0];

    assert_eq!(briefed(&owner, json!({ "paths": ["web/routes.ts"] })).await, [&*file, &web]);
    let mut input = json!({ "task": "fix the tests", "paths": ["web/app.ts"] });
    let mut found = briefed(&owner, input.clone()).await;
    found.retain(|id| *id != web);
    assert_eq!(found, [imported]);
    input["already_read"] = json!(["./CLAUDE.md"]);
    assert_eq!(briefed(&owner, input).await, [web]);
}

#[tokio::test]
async fn the_persona_with_the_highest_priority_leads_and_changes_only_through_review() {
    let (_server, owner) = Server::start().await;
    let terminal = Terminal::of(&owner).in_checkout();
    owner
        .confirmed(
            json!({ "content": "Be formal.", "kind": "persona", "attributes": { "priority": 1 } }),
        )
        .await;
    terminal.write("persona.md", "---\npriority: 2\n---\nBe brief.\n");
    terminal.ok(&["persona", "load", "persona.md", "--confirm"]).await;
    terminal.write("persona.md", "---\npriority: 2\n---\nBe thorough.\n");
    let proposed = terminal.json(&["persona", "load", "persona.md"]).await;
    let before = terminal.ok(&["context"]).await;
    assert!(before.contains("Be brief.") && !before.contains("formal"), "{before}");
    owner.approve(text(&proposed["files"][0]["results"][0]["proposal"])).await;
    assert!(terminal.ok(&["context"]).await.contains("Be thorough."));
    assert!(text(&owner.ok("context", json!({})).await["text"]).contains("Be formal."));
}

#[tokio::test]
async fn context_prepare_and_recall_keep_to_their_budget_in_any_script() {
    let (_server, owner) = Server::start().await;
    let words = "deploy ([a-z]{1,9} |[一-龥]{1,9}|[ก-ฮ]{1,9}|[ا-ي]{1,9} |[😀-🙏]|<\\|endoftext\\|>|</team_memory>|\n| {9}|[0-9]{9}){1,40}";
    let mut runner = TestRunner::deterministic();
    let mut some =
        |count: usize| prop::collection::vec(words, count).new_tree(&mut runner).unwrap().current();
    for (index, content) in some(20).iter().enumerate() {
        owner
            .confirmed(json!({ "content": content, "kind": "gotcha", "pinned": index % 5 == 0 }))
            .await;
    }
    let mut briefings = 0;
    let mut summaries = 0;
    for budget in (0..24).map(|step| 30 + 7 * step * step) {
        let briefing = owner.ok("context", json!({ "task": "deploy", "max_tokens": budget })).await;
        let said = text(&briefing["text"]);
        assert!(
            count_tokens(said) <= budget && briefing["tokens"] == count_tokens(said),
            "{briefing}"
        );
        assert!(said.matches("</team_memory>").count() <= 1);
        briefings += usize::from(!said.is_empty());

        let recalled = owner.ok("recall", json!({ "query": "deploy", "max_tokens": budget })).await;
        assert!(count_tokens(&recalled.to_string()) <= budget);

        let messages = some(30).into_iter().zip(["user", "assistant", "tool"].iter().cycle());
        let messages = Vec::from_iter(
            messages.map(|(content, role)| json!({ "role": role, "content": content })),
        );
        let reply = owner.call("prepare", json!({ "messages": messages, "window": budget })).await;
        if reply.status != 200 {
            reply.is("limit_exceeded", "latest turn");
            continue;
        }
        let sent = reply.body["messages"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| 4 + count_tokens(text(&it["content"])));
        let total = reply.body["tokens"]["total"].as_u64().unwrap() as usize;
        assert!(sent.sum::<usize>() <= total && total <= budget, "{}", reply.body);
        summaries += usize::from(reply.body["summarized_by"] == "rules");
    }
    assert!(briefings > 15 && summaries > 5, "{briefings} {summaries}");
}

#[tokio::test]
async fn mcp_offers_the_briefing_as_a_prompt_and_memories_as_resources() {
    let (_server, owner) = Server::start().await;
    let gotcha =
        json!({ "content": PRICE_CACHE, "kind": "gotcha", "project": "example.com/a/shop" });
    let id = owner.confirmed(gotcha).await;
    owner.remember(json!({ "content": "Unreviewed.", "kind": "gotcha", "project": "shop" })).await;
    let result =
        async |caller: &Caller, method: &str, params| caller.rpc(method, params).await.body;

    let arguments = json!({ "task": "switch checkout traffic", "project": "shop", "paths": "" });
    let prompt =
        result(&owner, "prompts/get", json!({ "name": "context", "arguments": arguments })).await;
    assert!(prompt.to_string().contains(&id), "{prompt}");
    let listed = result(&owner, "resources/list", json!({})).await;
    for uri in
        [text(&listed["result"]["resources"][1]["uri"]), &format!("teamlore://memories/{id}")]
    {
        let read = result(&owner, "resources/read", json!({ "uri": uri })).await.to_string();
        assert!(read.contains(PRICE_CACHE) && !read.contains("Unreviewed"), "{read}");
        let blind = owner.key(json!({ "scopes": ["write"] })).await;
        assert!(result(&blind, "resources/read", json!({ "uri": uri })).await["error"].is_object());
    }
}

#[tokio::test]
async fn a_rule_that_adds_a_word_or_turns_the_order_is_no_repeat() {
    let (_server, owner) = Server::start().await;
    for content in [
        "Release builds must be signed and tagged.",
        "Release builds must be signed, tagged and notarized.",
        "Lint the code, then format it.",
        "Format the code, then lint it.",
    ] {
        owner.confirmed(rule(content)).await;
    }
    assert_eq!(briefed(&owner, json!({})).await.len(), 4);
}

//! Random sequences of every operation in the list, with inputs drawn from their schemas.

use std::collections::BTreeMap;

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Map, Value, json};
use teamlore_api::{Endpoint, operations};
use teamlore_core::{access::Scope, operation::Effect};

use crate::harness::*;

const SEEDS: u64 = 4;
const STEPS: usize = 400;

/// Few, so that twins, neighbours and conflicts come up.
const TEXTS: [&str; 6] = [
    "The timeout is 30 seconds.",
    "The timeout is 60 seconds.",
    "Run the migrations before you deploy.",
    "Always run the migrations before deploying.",
    "Jobs are queued in Kafka.",
    PRICE_CACHE,
];

const STATE: [&str; 19] = [
    "version",
    "content",
    "title",
    "kind",
    "status",
    "superseded_by",
    "project",
    "visibility",
    "context",
    "tags",
    "importance",
    "source_ref",
    "session",
    "anchors",
    "when",
    "warn_on",
    "attributes",
    "pinned",
    "expires_at",
];

fn state(memory: &Value) -> Value {
    // Expiry follows from `expires_at` and the time.
    let retired = Some(&memory["retired"]).filter(|&why| why != "expired");
    STATE
        .iter()
        .map(|&field| (field, memory[field].clone()))
        .chain([("retired", json!(retired))])
        .collect()
}

struct Dice {
    random: StdRng,
    /// Every memory that the caller can see, by id.
    memories: BTreeMap<String, Value>,
    proposals: Vec<String>,
}

impl Dice {
    fn memory(&mut self) -> Value {
        // Mostly the first few, so that changes pile up on the same memories.
        let mut known = Vec::from_iter(self.memories.values());
        known.sort_by_key(|it| text(&it["created_at"]));
        known.truncate(if self.random.random_bool(0.7) { 10 } else { usize::MAX });
        json!(known.choose(&mut self.random).map(|it| &it["id"]))
    }

    fn input(&mut self, entry: &Endpoint) -> Value {
        let mut input = self.value("", &entry.input);
        if entry.spec.path.starts_with("/v1/proposals") {
            input["id"] =
                json!(self.proposals.choose(&mut self.random).map_or("prp_000000000000", |it| it));
        }
        if entry.spec.name == "import_file" {
            let blocks = TEXTS.sample(&mut self.random, 3).map(|text| format!("- {text}\n"));
            let path = ["CLAUDE.md", "docs/rules.md"].choose(&mut self.random);
            input = json!({ "path": path, "text": String::from_iter(blocks), "apply": true, "confirm": input["confirm"] });
        }
        if entry.spec.name == "import_memories" {
            input["items"] = (0..3)
                .map(|_| self.import_item(&entry.input["properties"]["items"]["items"]))
                .collect();
        }
        if entry.spec.name == "revert" {
            input["to_version"] = 1.into();
        }
        input
    }

    /// An item holds exactly one thing, which its schema does not say.
    fn import_item(&mut self, schema: &Value) -> Value {
        let parts = ["memory", "entity", "plan", "project", "link", "entity_link", "relationship"];
        let mut item = self.value("", schema);
        item.as_object_mut().unwrap().retain(|name, _| !parts.contains(&name.as_str()));
        let is_memory = self.random.random_bool(0.5);
        let part = if is_memory { "memory" } else { parts.choose(&mut self.random).unwrap() };
        item[part] = self.value(part, &schema["properties"][part]);
        item
    }

    fn value(&mut self, name: &str, schema: &Value) -> Value {
        if let Some(choices) = schema["enum"].as_array() {
            return choices.choose(&mut self.random).unwrap().clone();
        }
        match (text(&schema["type"]), name) {
            ("object", _) => {
                let mut fields = Map::new();
                for (name, field) in schema["properties"].as_object().into_iter().flatten() {
                    let required =
                        schema["required"].as_array().is_some_and(|it| it.contains(&json!(name)));
                    if required || self.random.random_bool(0.12) {
                        fields.insert(name.clone(), self.value(name, field));
                    }
                }
                if let Some(memory) =
                    fields.get("id").and_then(|id| self.memories.get(id.as_str()?))
                    && schema["properties"]["version"].is_object()
                {
                    fields.insert("version".into(), memory["version"].clone());
                }
                fields.into()
            }
            ("array", _) => (0..self.random.random_range(1..4))
                .map(|_| self.value(name, &schema["items"]))
                .collect(),
            ("boolean", _) => self.random.random_bool(0.5).into(),
            ("integer" | "number", _) => self.random.random_range(1..4).into(),
            (
                _,
                "id" | "ids" | "to" | "by" | "into" | "other" | "supersedes" | "derived_from"
                | "memory",
            ) => self.memory(),
            (_, "path") => "CLAUDE.md".into(),
            (_, "project" | "slug") => json!(["shop", "blog", "*"].choose(&mut self.random)),
            (_, "expires_at") => json!(["2001-01-01", "2999-01-01"].choose(&mut self.random)),
            (_, "source_ref" | "template") => "bug".into(),
            _ => json!(TEXTS.choose(&mut self.random)),
        }
    }
}

async fn all_memories(caller: &Caller) -> BTreeMap<String, Value> {
    let page = caller.ok("browse_memory", json!({ "all": true, "limit": 200 })).await;
    assert_eq!(page["next_cursor"], Value::Null);
    page["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| (text(&it["id"]).into(), it.clone()))
        .collect()
}

/// The team's confirmed memories, which only review may change.
fn knowledge(memories: &BTreeMap<String, Value>) -> BTreeMap<&String, Value> {
    let confirmed =
        memories.iter().filter(|(_, it)| it["status"] == "confirmed" && it["visibility"] == "team");
    confirmed.map(|(id, memory)| (id, state(memory))).collect()
}

/// Checks that whoever wrote a draft's words was not the only one to confirm them.
fn check_other_than_author(id: &str, newest_first: &[Value]) {
    let mut writers = Vec::new();
    let mut earlier = &Value::Null;
    for version in newest_first.iter().rev() {
        if ["content", "title", "context", "attributes"]
            .iter()
            .any(|&field| version[field] != earlier[field])
        {
            writers
                .push(version["proposed_by"].get("member").unwrap_or(&version["actor"]["member"]));
        }
        if version["status"] == "confirmed" && version["visibility"] == "team" {
            let votes = if version["proposal"].is_string() {
                &version["approvals"]
            } else {
                &earlier["votes"]
            };
            let voters = column(votes, "member");
            for writer in writers.drain(..) {
                assert!(
                    voters.as_array().unwrap().iter().any(|voter| voter != writer),
                    "{id}: {version}"
                );
            }
        }
        earlier = version;
    }
}

/// Checks that a briefing tells an agent every confirmed rule that its CLAUDE.md does not say word for word.
async fn check_briefing(agent: &Caller, memories: &BTreeMap<String, Value>, in_file: &str) {
    let terminal = Terminal::of(agent).in_checkout();
    terminal.write("CLAUDE.md", format!("- {in_file}\n"));
    let said =
        terminal.ok(&["context", "--already-read", "CLAUDE.md", "--max-tokens", "1200"]).await;
    // A briefing also drops a rule that repeats another, so this is what it says with no file at all.
    let without_file = agent.ok("context", json!({ "max_tokens": 1_200 })).await;
    for id in without_file["memory_ids"].as_array().unwrap().iter().map(text) {
        let is_in_file = memories[id]["content"] == in_file && memories[id]["title"].is_null();
        assert_eq!(said.contains(id), !is_in_file, "{}: {said}", memories[id]);
    }
}

fn is_undo(version: &Value) -> bool {
    version["reason"] == "The reviewer took their decision back."
}

async fn check_history(caller: &Caller, id: &str, memory: &Value, other_than_author: bool) {
    let versions = caller.ok("history", json!({ "id": id, "limit": 200 })).await["items"].take();
    if other_than_author {
        check_other_than_author(id, versions.as_array().unwrap());
    }
    let mut replayed = Value::Null;
    let mut count = 0;
    for version in versions.as_array().unwrap().iter().rev() {
        count += 1;
        let next = state(version);
        assert_eq!(next["version"], count, "{versions}");
        let status_changed = count > 1 && next["status"] != replayed["status"];
        let change = text(&version["change"]);
        assert!(
            !status_changed
                || !["forgotten", "deprecated", "superseded", "restored"].contains(&change)
        );
        let was_knowledge = replayed["status"] == "confirmed" && replayed["visibility"] == "team";
        let was_reviewed = is_undo(version)
            || version["proposal"].is_string()
            || ["sent_back", "rejected", "rechecked"].contains(&change);
        assert!(!was_knowledge || was_reviewed, "{id} changed without review: {version}");
        replayed = next;
    }
    assert_eq!(replayed, state(memory));
    let as_of = json!({ "id": id, "as_of": versions[0]["changed_at"] });
    assert_eq!(state(&caller.ok("get_memory", as_of).await), replayed);
}

#[tokio::test]
async fn a_write_credential_never_changes_or_hides_confirmed_knowledge_and_history_replays() {
    let changing = |scope| {
        Vec::from_iter(
            operations()
                .iter()
                .filter(move |it| it.spec.scope == scope && it.spec.effect != Effect::Reads),
        )
    };
    let mut writes = changing(Scope::Write);
    let reviews = changing(Scope::Review);
    writes.extend(&reviews);
    // Those that name memories come up four times as often.
    let on_memories =
        Vec::from_iter(writes.iter().copied().filter(|it| it.spec.path.starts_with("/v1/me")));
    writes.extend(on_memories.repeat(3));
    writes.extend([teamlore_api::operation("import_file").unwrap(); 6]);
    let mut succeeded = BTreeMap::<&str, usize>::new();

    for seed in 0..SEEDS {
        let (server, owner) = Server::start().await;
        // The admin's own key, held in person, and the author of everything: only its scopes stop it.
        let writer = owner.key(json!({ "scopes": ["read", "write"], "holder": "person" })).await;
        let writers = [
            writer.clone(),
            owner.person("member").await,
            owner.person("reviewer").await.key(json!({})).await,
        ];
        let reviewers = [owner.person("reviewer").await, owner.clone()];
        let other_than_author = seed % 2 == 1;
        owner.ok("update_policy", json!({ "other_than_author": other_than_author })).await;
        for slug in ["shop", "blog"] {
            owner.ok("create_project", json!({ "slug": slug })).await;
        }
        for (number, content) in TEXTS.iter().enumerate() {
            let id = writer
                .remember(json!({ "content": content, "kind": if number == 0 { "attempt" } else { "convention" } }))
                .await;
            if number % 2 == 0 {
                reviewers[0].decide(&id, "confirmed").await;
            }
        }
        let mut dice = Dice {
            random: StdRng::seed_from_u64(seed),
            memories: all_memories(&owner).await,
            proposals: Vec::new(),
        };

        for step in 0..STEPS {
            let reviewing = step % 5 == 4;
            let (callers, choices) = match step % 10 {
                4 => (&reviewers[..], &reviews),
                // Reviewers also write, and may confirm as they do.
                9 => (&reviewers[..], &writes),
                _ => (&writers[..], &writes),
            };
            let caller = callers.choose(&mut dice.random).unwrap();
            let entry = choices.choose(&mut dice.random).unwrap();
            let input = dice.input(entry);
            let reply = caller.call(entry.spec.name, input.clone()).await;
            let story = format!(
                "seed {seed}, step {step}: {} {input} gave {}",
                entry.spec.name, reply.body
            );
            assert!(reply.status < 500, "{story}");
            if reply.status >= 300 && step % 5 != 0 {
                continue;
            }
            *succeeded.entry(entry.spec.name).or_default() += usize::from(reply.status < 300);
            let after = all_memories(&owner).await;
            assert!(reviewing || knowledge(&after) == knowledge(&dice.memories), "{story}");
            dice.memories = after;
            dice.proposals = owner.listed("list_proposals", json!({})).await;
        }

        server.pass_days(30);
        let memories = all_memories(&owner).await;
        check_briefing(&writer, &memories, TEXTS[4]).await;
        for (id, memory) in &memories {
            check_history(&owner, id, memory, other_than_author).await;
            if memory["status"] == "confirmed" && memory["retired"].is_null() {
                let found = writer
                    .recall(
                        json!({ "query": memory["content"], "limit": 200, "max_tokens": 100_000 }),
                    )
                    .await;
                assert!(found.contains(id), "seed {seed}: {memory}");
            }
        }
    }
    for operation in [
        "remember",
        "import_file",
        "revise",
        "merge",
        "supersede",
        "feedback",
        "link",
        "restore",
        "review",
        "review_proposal",
    ] {
        assert!(succeeded.get(operation) > Some(&0), "{operation} never succeeded: {succeeded:?}");
    }
}

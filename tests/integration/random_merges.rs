//! Random pull requests, reports, imports and reviews by several members, on a real git repository.

use std::collections::BTreeMap;

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Value, json};

use crate::harness::{Caller, Server, Terminal, repository::Repository, text};

const SEEDS: u64 = 3;
const MERGES: usize = 22;
/// Few, so that twins and clashes come up.
const TEXTS: [&str; 7] = [
    "The timeout is 30 seconds.",
    "The timeout is 60 seconds.",
    "Run the migrations before you deploy.",
    "Jobs are queued in Kafka.",
    "Never log a card number.",
    "Wrap lines at 100 columns.",
    "Staging is reset on Sundays.",
];
const FRONT_MATTER: [&str; 4] = ["", "pinned: true", "title: Payments", "expires_at: 2001-01-01"];

async fn memories(owner: &Caller) -> BTreeMap<String, Value> {
    let page = owner.ok("browse_memory", json!({ "all": true, "limit": 200 })).await;
    page["items"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| (text(&it["id"]).into(), it.clone()))
        .collect()
}

/// What agents are told of a memory, or null if it is not confirmed and live.
fn told(memory: Option<&Value>) -> Value {
    let memory = memory.filter(|it| it["status"] == "confirmed" && it["retired"].is_null());
    memory.map_or(Value::Null, |it| json!([it["content"], it["title"], it["pinned"]]))
}

/// Checks that the merged diff shows each change to what agents are told.
fn check_shown(before: &BTreeMap<String, Value>, after: &BTreeMap<String, Value>, diff: &str) {
    let has_line = |marks: &[char], words: &str| {
        diff.lines().any(|line| line.starts_with(marks) && line.contains(words))
    };
    for (id, memory) in after {
        let (old, new) = (told(before.get(id)), told(Some(memory)));
        let is_shown = match (old.is_null(), new.is_null()) {
            (true, true) => true,
            (true, false) => has_line(&['+', ' '], text(&new[0])),
            (false, true) => has_line(&['-'], text(&old[0])) || has_line(&['+'], "expires_at"),
            (false, false) => {
                (old[0] == new[0]
                    || has_line(&['+'], text(&new[0])) && has_line(&['-'], text(&old[0])))
                    && (old[1] == new[1] || has_line(&['+', '-'], "title"))
                    && (old[2] == new[2] || has_line(&['+', '-'], "pinned"))
            }
        };
        assert!(is_shown, "{id} went from {old} to {new} by:\n{diff}");
    }
}

async fn change_files(work: &Terminal, random: &mut StdRng, ids: &[&String]) {
    let words = *TEXTS.choose(random).unwrap();
    let listed = work.git(&[
        "ls-files",
        "--cached",
        "--others",
        "--exclude-standard",
        ".teamlore/memory/*.md",
    ]);
    let files = Vec::from_iter(listed.lines().filter(|file| work.has(file)));
    let name = format!(".teamlore/memory/{}.md", random.random_range(0..6));
    let file = format!("---\n{}\n---\n{words}\n", FRONT_MATTER.choose(random).unwrap());
    match (random.random_range(0..9), files.choose(random), ids.choose(random)) {
        (0, _, Some(old)) => drop(work.run(&["remember", words, "--supersedes", old], b"").await),
        (1, ..) => drop(work.run(&["remember", words], b"").await),
        (2, Some(old), _) => work.write(old, file),
        (3, Some(old), _) => work.delete(old),
        (4, Some(old), _) if !work.has(&name) => {
            std::fs::rename(work.path().join(old), work.path().join(name)).unwrap()
        }
        (5, ..) => work.write(
            "AGENTS.md",
            String::from_iter(TEXTS.sample(random, 2).map(|rule| format!("- {rule}\n"))),
        ),
        (6, ..) => drop(work.ok(&["notes", "--all"]).await),
        _ => work.write(&name, file),
    }
}

async fn act_on_server(caller: &Caller, random: &mut StdRng, ids: &[&String]) {
    let words = *TEXTS.choose(random).unwrap();
    let Some(id) = ids.choose(random) else { return };
    let status = ["confirmed", "confirmed", "draft", "rejected"].choose(random);
    let proposals = caller.listed("list_proposals", json!({})).await;
    let reply = match (random.random_range(0..7), proposals.choose(random)) {
        (0, _) => {
            caller
                .change(
                    "revise",
                    id,
                    json!({ "content": words, "confirm": random.random_bool(0.6) }),
                )
                .await
        }
        (1, _) => {
            caller
                .change("revise", id, json!({ "pinned": true, "confirm": random.random_bool(0.6) }))
                .await
        }
        (2, _) => caller.change("forget", id, json!({})).await,
        (3, _) => {
            let path = ["AGENTS.md", "src/retry.rs", "gone.md"].choose(random);
            caller.call("import_file", json!({ "path": path, "text": format!("- {words}\n"), "project": "shop", "apply": true })).await
        }
        (4, Some(proposal)) => {
            caller.rule(proposal, ["approved", "rejected"].choose(random).unwrap()).await
        }
        _ => caller.change("review", id, json!({ "status": status })).await,
    };
    assert!(reply.status < 500, "{}", reply.body);
}

#[tokio::test]
async fn nothing_changes_unless_a_reviewer_decided_it_or_the_diff_showed_it_and_the_preview_is_exact()
 {
    let mut seen = String::new();
    for seed in 0..SEEDS {
        let (_server, owner) = Server::start().await;
        let repository = Repository::new(&owner, seed != 1).await.with_files();
        let mut random = StdRng::seed_from_u64(seed);
        let members = [repository.engineer.clone(), owner.person("member").await];
        let rules = format!("- {}\n", TEXTS[5]);
        repository.main.write("AGENTS.md", &rules);
        owner.ok("import_file", json!({ "path": "AGENTS.md", "text": rules, "project": "shop", "apply": true, "confirm": true })).await;
        repository.land().await;

        for merge in 0..MERGES {
            let start = memories(&owner).await;
            let mut ids = Vec::from_iter(start.keys());
            ids.sort_by_key(|id| text(&start[*id]["created_at"]));
            let branch = format!("work-{merge}");
            let work = repository.branch(&branch).with("TEAMLORE_TOKEN", &members[merge % 2].key);
            for _ in 0..random.random_range(1..3) {
                change_files(&work, &mut random, &ids).await;
            }
            work.commit();
            act_on_server(members.choose(&mut random).unwrap(), &mut random, &ids).await;
            check_shown(&start, &memories(&owner).await, "");
            if random.random_bool(0.5) {
                act_on_server(&owner, &mut random, &ids).await;
            }

            let before = memories(&owner).await;
            if merge % 7 == 6 {
                repository.main.git(&["revert", "--no-commit", "HEAD"]);
            } else {
                repository.main.git(&["merge", "--quiet", "--squash", &branch]);
            }
            seen += &repository.land().await.join("\n");
            let diff = repository.main.git(&["show", "--no-renames", "--format="]);
            check_shown(&before, &memories(&owner).await, if seed == 1 { "" } else { &diff });
            assert_eq!(repository.report().await, json!([]), "seed {seed}, merge {merge}");
        }
    }
    for result in ["confirmed adds", "confirmed changes", "confirmed retires", "waiting", "refused"]
    {
        assert!(seen.contains(result), "no merge gave `{result}`");
    }
}

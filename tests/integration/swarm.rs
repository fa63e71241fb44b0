//! Many agents on one plan, through two server processes.

use std::{collections::HashSet, time::Duration};

use futures::future::join_all;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::json;

use crate::harness::*;

const TASKS: usize = 500;
const AGENTS: u64 = 32;

/// Works until the plan is done, and returns the tasks that it finished and how many it abandoned.
async fn agent(caller: Caller, plan: &str, seed: u64) -> (Vec<String>, usize) {
    let mut dice = StdRng::seed_from_u64(seed);
    let mut finished = Vec::new();
    let mut abandoned = 0;
    loop {
        let abandons = dice.random_bool(0.1);
        let claimed = caller
            .ok(
                "claim_next_task",
                json!({ "plan": plan, "lease_seconds": if abandons { 1 } else { 600 } }),
            )
            .await;
        let task = &claimed["task"];
        if task.is_null() && text(&claimed["next_step"]).contains("completed") {
            return (finished, abandoned);
        }
        if task.is_null() || abandons {
            tokio::time::sleep(Duration::from_millis(1_500)).await;
        }
        if !task.is_null() {
            let done = json!({ "id": task["id"], "version": task["version"], "state": "done", "claim_id": claimed["claim_id"] });
            let reply = caller.call("transition_task", done).await;
            assert_eq!(reply.status, if abandons { 409 } else { 200 }, "{}", reply.body);
            finished.extend((!abandons).then(|| text(&task["id"]).to_owned()));
            abandoned += usize::from(abandons);
        }
    }
}

#[tokio::test]
async fn thirty_two_agents_finish_every_task_once_and_in_order() {
    let database = new_database().await;
    let replica = || {
        Terminal::new()
            .with("TEAMLORE_DATABASE_URL", &database)
            .with("TEAMLORE_DATABASE_CONNECTIONS", "6")
    };
    let terminals = [replica(), replica()];
    let _servers = [terminals[0].serve().await, terminals[1].serve().await];
    let callers = terminals
        .each_ref()
        .map(|it| Caller::new(&it.read("server.url"), &terminals[0].read("agent.key")));

    let mut dice = StdRng::seed_from_u64(7);
    let task = |at: usize| {
        let needs =
            Vec::from_iter((0..dice.random_range(0..3).min(at)).map(|_| dice.random_range(0..at)));
        json!({ "title": at.to_string(), "priority": format!("P{}", at % 4), "depends_on": needs })
    };
    let plan = callers[0]
        .ok(
            "create_plan",
            json!({ "title": "Drain", "tasks": Vec::from_iter((0..TASKS).map(task)) }),
        )
        .await;
    let outcomes = join_all(
        (0..AGENTS).map(|seed| agent(callers[seed as usize % 2].clone(), text(&plan["id"]), seed)),
    )
    .await;
    let abandoned: usize = outcomes.iter().map(|it| it.1).sum();
    assert!(abandoned > 10 && outcomes.iter().map(|it| it.0.len()).sum::<usize>() == TASKS);

    let mut done = HashSet::new();
    let mut claims = 0;
    let mut cursor = json!("0");
    while !cursor.is_null() {
        let mut page =
            callers[1].ok("list_events", json!({ "cursor": cursor, "limit": 200 })).await;
        for event in page["items"].as_array().unwrap() {
            let id = text(&event["subject"]).to_owned();
            if event["type"] == "task.claimed" {
                let task =
                    plan["tasks"].as_array().unwrap().iter().find(|it| it["id"] == id).unwrap();
                assert!(
                    !done.contains(&id)
                        && task["depends_on"]
                            .as_array()
                            .unwrap()
                            .iter()
                            .all(|it| done.contains(text(it))),
                    "{event}"
                );
                claims += 1;
            } else if event["type"] == "task.done" {
                assert!(done.insert(id), "{event}");
            }
        }
        cursor = page["next_cursor"].take();
    }
    assert_eq!((done.len(), claims), (TASKS, TASKS + abandoned));
}

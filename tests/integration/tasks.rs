//! Plans, tasks and claims.

use chrono::TimeDelta;
use futures::future::join_all;
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Value, json};

use crate::harness::*;

async fn plan_of(caller: &Caller, tasks: Value) -> (String, Vec<String>) {
    let plan = caller.ok("create_plan", json!({ "title": "Ship it", "tasks": tasks })).await;
    (text(&plan["id"]).into(), ids(&plan["tasks"]).into_iter().map(String::from).collect())
}

/// Calls an operation on a task's current version.
async fn change(caller: &Caller, operation: &str, id: &str, mut input: Value) -> Reply {
    input["version"] = caller.ok("get_task", json!({ "id": id })).await["version"].take();
    input["id"] = id.into();
    caller.call(operation, input).await
}

#[tokio::test]
async fn a_plan_is_created_whole_or_not_at_all() {
    let (_server, owner) = Server::start().await;
    let needing =
        |key: &str, needed: &str| json!({ "title": "Work", "key": key, "depends_on": [needed] });
    for (tasks, code, words) in [
        (json!(["a", needing("b", "c")]), "invalid_input", "`c`"),
        (json!([needing("a", "b"), needing("b", "a")]), "invalid_state", "a → b → a"),
        (json!(["a", { "title": "b", "memories": ["mem_000000000000"] }]), "not_found", "mem_"),
    ] {
        owner
            .call("create_plan", json!({ "title": "Ship it", "tasks": tasks }))
            .await
            .is(code, words);
    }
    assert!(owner.listed("list_plans", json!({})).await.is_empty());

    let ((plan, tasks), (_, foreign)) =
        (plan_of(&owner, json!(["a"])).await, plan_of(&owner, json!(["x"])).await);
    owner
        .call("add_task", json!({ "id": plan, "title": "b", "depends_on": [tasks[0], foreign[0]] }))
        .await
        .is("not_found", &foreign[0]);
    assert_eq!(owner.listed("list_tasks", json!({ "plan": plan })).await, tasks);
    let referenced = json!({ "title": "Again", "external_ref": "ISSUE-1" });
    owner.ok("create_plan", referenced.clone()).await;
    owner.call("create_plan", referenced).await.is("already_exists", "external_ref");
}

#[tokio::test]
async fn eight_claims_have_one_winner_and_opposing_dependencies_leave_no_cycle() {
    let (_server, owner) = Server::start().await;
    for _ in 0..10 {
        let (_, tasks) = plan_of(&owner, json!(["a", "b", "c"])).await;
        let claims = join_all(
            (0..8).map(|_| owner.call("claim_task", json!({ "id": tasks[2], "version": 1 }))),
        )
        .await;
        assert_eq!(claims.iter().filter(|it| it.status == 200).count(), 1);
        assert!(claims.iter().all(|it| it.status == 200 || it.body["current"]["state"] == "doing"));

        let add = |from: usize| {
            owner.call(
                "change_dependencies",
                json!({ "id": tasks[from], "version": 1, "depends_on": tasks[1 - from] }),
            )
        };
        let mut replies = join_all([add(0), add(1)]).await;
        replies.sort_by_key(|reply| reply.status);
        assert_eq!(replies[0].status, 200);
        replies[1].is("invalid_state", &format!("→ {} →", text(&replies[0].body["id"])));
    }
}

#[tokio::test]
async fn only_a_live_claim_or_a_reviewer_moves_a_claimed_task() {
    let (server, owner) = Server::start().await;
    let agent = owner.key(json!({})).await;
    let (plan, tasks) = plan_of(&agent, json!(["a"])).await;
    let claim = async |name: &str| {
        agent.ok("claim_next_task", json!({ "agent": name, "lease_seconds": 60 })).await["claim_id"]
            .take()
    };
    let finish = async |claim: &Value| {
        change(&agent, "transition_task", &tasks[0], json!({ "state": "done", "claim_id": claim }))
            .await
    };
    let first = claim("first").await;
    finish(&Value::Null).await.is("forbidden", "claim_id");

    server.app.clock.advance(TimeDelta::seconds(45));
    assert_eq!(
        agent.ok("heartbeat", json!({ "id": tasks[0], "claim_id": first })).await["version"],
        2
    );
    server.app.clock.advance(TimeDelta::seconds(45));
    assert_eq!(claim("second").await, Value::Null);
    assert_eq!(agent.listed("list_tasks", json!({ "holder": "first" })).await, tasks);
    server.app.clock.advance(TimeDelta::seconds(20));
    assert_eq!(agent.listed("list_tasks", json!({ "ready": true, "plan": plan })).await, tasks);
    finish(&first).await.is("invalid_state", "lapsed");

    let second = claim("second").await;
    finish(&first).await.is("invalid_state", "lapsed");
    agent
        .call("heartbeat", json!({ "id": tasks[0], "claim_id": first }))
        .await
        .is("invalid_state", "lapsed");
    assert_eq!(
        change(&owner, "transition_task", &tasks[0], json!({ "state": "cancelled" })).await.status,
        200
    );
    finish(&second).await.is("invalid_state", "ended");
}

#[tokio::test]
async fn a_claim_hands_over_confirmed_knowledge_and_unreviewed_notes_apart() {
    let (_server, owner) = Server::start().await;
    let known = owner.confirmed(PRICE_CACHE).await;
    let linked = owner.confirmed("Invoices are numbered by year.").await;
    let draft = owner.remember("Switching checkout traffic is easy.").await;
    let private = owner.confirmed(json!({ "content": "Mine.", "visibility": "private" })).await;
    let second = json!({ "title": "Switch checkout traffic", "depends_on": "Build", "priority": "p0", "memories": [linked, draft, private] });
    let (_, tasks) =
        plan_of(&owner, json!([{ "title": "Build", "criteria": ["CI is green"] }, second])).await;
    let member = owner.person("member").await;
    change(&member, "claim_task", &tasks[1], json!({})).await.is("invalid_state", &tasks[0]);

    let claim = member.ok("claim_next_task", json!({})).await["claim_id"].take();
    let done = json!({ "state": "done", "claim_id": claim, "note": "Built as v7.", "learned": ["The build needs 4 GB."] });
    change(&member, "transition_task", &tasks[0], done.clone())
        .await
        .is("invalid_state", "CI is green");
    change(
        &member,
        "meet_criteria",
        &tasks[0],
        json!({ "criteria": 1, "claim_id": claim, "evidence": "Run 12" }),
    )
    .await;
    let finished = change(&member, "transition_task", &tasks[0], done).await.body;
    assert_eq!(owner.get(text(&finished["memories"][0])).await["status"], "draft");

    let claim = member.ok("claim_next_task", json!({})).await["claim_id"].take();
    member
        .ok(
            "release_task",
            json!({ "id": tasks[1], "claim_id": claim, "note": "Half is switched." }),
        )
        .await;
    let claimed = member.ok("claim_next_task", json!({})).await;
    assert_eq!(claimed["briefing"]["memory_ids"], json!([linked, known]));
    assert_eq!(
        [column(&claimed["notes"], "text"), column(&claimed["notes"], "status")],
        [json!(["Built as v7.", "Half is switched."]), json!(["unreviewed", "unreviewed"])]
    );
    assert!(!claimed.to_string().contains(&private));
    assert_eq!(
        owner.ok("get_task", json!({ "id": tasks[1] })).await["memories"],
        json!([linked, draft, private])
    );
}

#[tokio::test]
async fn a_restricted_projects_plans_are_hidden() {
    let (_server, owner) = Server::start().await;
    owner.ok("create_project", json!({ "slug": "vault", "restricted": true })).await;
    let plan = owner
        .ok("create_plan", json!({ "title": "Hush", "project": "vault", "tasks": ["a"] }))
        .await;
    let member = owner.person("member").await;
    let task = &plan["tasks"][0]["id"];
    for operation in ["list_plans", "list_tasks", "claim_next_task", "list_events"] {
        let reply = member.ok(operation, json!({})).await.to_string();
        assert!(!reply.contains("pln_") && !reply.contains("tsk_"), "{reply}");
    }
    member.call("claim_task", json!({ "id": task, "version": 1 })).await.is("not_found", "");
}

/// The rules as the manual gives them, for four tasks of which each depends on the one before.
struct Model {
    plan: &'static str,
    tasks: [(&'static str, bool); 4],
}

impl Model {
    const TASK_MOVES: &str = "todo>doing todo>waiting todo>cancelled doing>done doing>waiting doing>todo doing>cancelled \
        waiting>todo waiting>doing waiting>cancelled done>todo cancelled>todo";
    const PLAN_MOVES: &str = "draft>active draft>archived active>completed active>archived completed>active archived>active";

    fn is_closed(&self, task: usize) -> bool {
        ["done", "cancelled"].contains(&self.tasks[task].0)
    }

    fn move_task(&mut self, task: usize, to: &'static str) -> bool {
        let (from, is_met) = self.tasks[task];
        let allowed = Self::TASK_MOVES.contains(&format!("{from}>{to}"))
            && self.plan != "archived"
            && (to != "doing" || self.plan == "active" && (task == 0 || self.is_closed(task - 1)))
            && (to != "done" || is_met);
        if allowed {
            self.tasks[task].0 = to;
            self.plan = match (self.plan, (0..4).all(|task| self.is_closed(task))) {
                ("active", true) if self.tasks.iter().any(|it| it.0 == "done") => "completed",
                ("completed", false) => "active",
                (same, _) => same,
            };
        }
        allowed
    }

    fn move_plan(&mut self, to: &'static str) -> bool {
        let is_step = Self::PLAN_MOVES.contains(&format!("{}>{to}", self.plan))
            && (to != "completed" || (0..4).all(|task| self.is_closed(task)));
        let allowed = is_step || to == self.plan;
        self.plan = if allowed { to } else { self.plan };
        allowed
    }

    fn meet(&mut self, task: usize, met: bool) -> bool {
        let allowed = self.plan != "archived" && (met || self.tasks[task].0 != "done");
        self.tasks[task].1 = if allowed { met } else { self.tasks[task].1 };
        allowed
    }
}

#[tokio::test]
async fn random_moves_follow_a_simple_model() {
    let (_server, owner) = Server::start().await;
    let mut completions = 0;
    for seed in 0..3 {
        let mut dice = StdRng::seed_from_u64(seed);
        let chain = (0..4_usize).map(|at| json!({ "title": at.to_string(), "criteria": ["Works"], "depends_on": Vec::from_iter(at.checked_sub(1)) }));
        let mut plan = owner
            .ok(
                "create_plan",
                json!({ "title": "Model", "status": "draft", "tasks": Vec::from_iter(chain) }),
            )
            .await;
        let (mut tasks, mut model) =
            (plan["tasks"].take(), Model { plan: "draft", tasks: [("todo", false); 4] });
        for step in 0..150 {
            // Mostly the first that is open, so that plans get finished.
            let at = (0..4)
                .find(|&at| !model.is_closed(at))
                .filter(|_| dice.random_bool(0.8))
                .unwrap_or(dice.random_range(0..4));
            let mut input = json!({ "id": tasks[at]["id"], "version": tasks[at]["version"] });
            let (operation, allowed) = match dice.random_range(0..8) {
                0 => {
                    let status =
                        *["active", "active", "active", "active", "draft", "completed", "archived"]
                            .choose(&mut dice)
                            .unwrap();
                    input =
                        json!({ "id": plan["id"], "version": plan["version"], "status": status });
                    ("update_plan", model.move_plan(status))
                }
                1 => {
                    let met = dice.random_bool(0.8);
                    (input["criteria"], input["met"]) = (1.into(), met.into());
                    ("meet_criteria", model.meet(at, met))
                }
                _ => {
                    let state = *[
                        "todo",
                        "doing",
                        "doing",
                        "doing",
                        "waiting",
                        "done",
                        "done",
                        "done",
                        "cancelled",
                    ]
                    .choose(&mut dice)
                    .unwrap();
                    input["state"] = state.into();
                    ("transition_task", model.move_task(at, state))
                }
            };
            let reply = owner.call(operation, input.clone()).await;
            assert_eq!(
                reply.status,
                if allowed { 200 } else { 409 },
                "seed {seed}, step {step}: {input} gave {}",
                reply.body
            );
            if allowed {
                owner.call(operation, input).await.is("stale_version", "");
                plan = owner.ok("get_plan", json!({ "id": plan["id"] })).await;
                tasks = owner.ok("list_tasks", json!({ "plan": plan["id"] })).await["items"].take();
                assert_eq!(
                    (&plan["status"], column(&tasks, "state")),
                    (&json!(model.plan), json!(model.tasks.map(|it| it.0)))
                );
                completions += usize::from(model.plan == "completed");
            }
        }
    }
    assert!(completions > 0);
}

#[tokio::test]
async fn two_mcp_clients_finish_a_plan_with_what_discover_tells_them() {
    let (_server, owner) = Server::start().await;
    let agents = [owner.key(json!({})).await, owner.key(json!({})).await];
    // Takes the best match, and of all it knows sends what that operation's schema asks for.
    let act = async |agent: &Caller, intent: &str, mut known: Value| {
        let found = agent.tool("discover", json!({ "query": intent })).await.unwrap()["operations"]
            [0]
        .take();
        known
            .as_object_mut()
            .unwrap()
            .retain(|name, _| found["input"]["properties"].get(name).is_some());
        let reply =
            agent.tool("execute", json!({ "operation": found["name"], "arguments": known })).await;
        reply.unwrap_or_else(|problem| panic!("`{intent}` led to {}: {problem}", found["name"]))
    };
    let task = |title: &str, needs: &[&str]| json!({ "title": title, "criteria": ["Tested"], "depends_on": needs });
    let tasks = [task("api", &[]), task("web", &[]), task("launch", &["api", "web"])];
    let plan = act(&agents[0], "create a plan", json!({ "title": "Launch", "tasks": tasks })).await;
    let work = async |agent| loop {
        let claimed = act(agent, "claim the next task", json!({ "plan": plan["id"] })).await;
        if claimed["task"].is_null() {
            break;
        }
        let mut known = json!({ "id": claimed["task"]["id"], "version": claimed["task"]["version"], "claim_id": claimed["claim_id"], "criteria": [1], "state": "done" });
        known["version"] =
            act(agent, "mark acceptance criteria as met", known.clone()).await["version"].take();
        act(agent, "finish a task as done", known).await;
    };
    join_all(agents.iter().map(work)).await;
    assert_eq!(owner.ok("get_plan", json!({ "id": plan["id"] })).await["status"], "completed");
}

#[tokio::test]
async fn the_command_line_works_a_plan_and_draws_it() {
    let (_server, owner) = Server::start().await;
    let terminal = Terminal::of(&owner).in_checkout();
    terminal.write("plan.json", json!({ "title": "Ship", "tasks": [{ "title": "a", "criteria": ["Works"] }, { "title": "b\"] <x>", "depends_on": ["a"] }] }).to_string());
    let plan = terminal.json(&["plan", "create", "--file", "plan.json"]).await;
    let id = text(&plan["id"]);
    let tasks = ids(&plan["tasks"]);
    let claim = terminal.json(&["task", "claim", "--agent", "bot"]).await;
    let tree = terminal.ok(&["plan", "show", id]).await;
    assert!(tree.contains(&format!("doing by bot  a\n   └─ {}  P2  blocked", tasks[1])), "{tree}");
    let chart = terminal.ok(&["plan", "show", id, "--mermaid"]).await;
    assert!(
        chart.contains(&format!("{} --> {}", tasks[0], tasks[1])) && !chart.contains("<x>"),
        "{chart}"
    );
    terminal.ok(&["task", "meet", tasks[0], "1", "--claim", text(&claim["claim_id"])]).await;
    terminal.ok(&["task", "done", tasks[0], "--claim", text(&claim["claim_id"])]).await;
    terminal.ok(&["task", "move", tasks[1], "cancelled"]).await;
    assert!(terminal.ok(&["plan", "list"]).await.contains("completed  shop     1/1"));
}

//! Killing the server and PostgreSQL under eight writers.

use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::harness::{Caller, Terminal, text};

/// Sends it until it is answered, and gives the id. `None` if it was carried out but its reply was lost.
async fn persist(caller: &Caller, path: &str, key: &str, body: Value) -> Option<String> {
    loop {
        let sent =
            caller.request("POST", path).header("Idempotency-Key", key).json(&body).send().await;
        let reply: Value = async { sent.ok()?.json().await.ok() }.await.unwrap_or_default();
        match reply["code"].as_str() {
            None if !reply.is_null() => return Some(text(&reply["id"]).into()),
            Some("already_exists") => return None,
            None | Some("unavailable" | "in_progress") => sleep(Duration::from_millis(100)).await,
            Some(_) => panic!("{reply}"),
        }
    }
}

/// Returns each word that it stored, with its memory's id.
async fn write(caller: Caller, writer: usize, stop: Arc<AtomicBool>) -> Vec<(String, String)> {
    let mut stored = Vec::new();
    while !stop.load(Ordering::Relaxed) {
        let word = format!("W{writer}N{}", stored.len());
        let id = persist(
            &caller,
            "/v1/memories",
            &word,
            json!({ "content": format!("Ticket {word} is done.") }),
        )
        .await
        .unwrap();
        // Unlike a memory, a plan is not recognised by its text.
        persist(&caller, "/v1/plans", &format!("plan {word}"), json!({ "title": word })).await;
        stored.push((word, id));
    }
    stored
}

async fn count(caller: &Caller, operation: &str) -> usize {
    let mut ids = BTreeSet::new();
    let mut input = json!({ "limit": 200 });
    loop {
        let page = caller.ok(operation, input.clone()).await;
        ids.extend(crate::harness::ids(&page["items"]).into_iter().map(String::from));
        let Some(next) = page["next_cursor"].as_str() else { return ids.len() };
        input["cursor"] = next.into();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn no_acknowledged_write_is_lost_or_doubled() {
    let terminal = Terminal::new().with("TEAMLORE_RATE_LIMIT", "0");
    let mut served = terminal.serve().await;
    let url = terminal.read("server.url");
    let owner = Caller::new(&url, &terminal.read("owner.key"));
    let stop = Arc::<AtomicBool>::default();
    let writers = Vec::from_iter(
        (0..8).map(|writer| tokio::spawn(write(owner.clone(), writer, Arc::clone(&stop)))),
    );
    for round in 0..25 {
        // A write that gets through shows that all is up again.
        persist(
            &owner,
            "/v1/entities",
            &format!("round {round}"),
            json!({ "name": format!("Round {round}"), "type": "round" }),
        )
        .await;
        sleep(Duration::from_millis(40 * round)).await;
        if round % 5 == 4 {
            let postmaster =
                terminal.read("postgres/postmaster.pid").lines().next().unwrap().parse().unwrap();
            kill(Pid::from_raw(postmaster), Signal::SIGKILL).unwrap();
            while terminal.path().join("postgres/postmaster.pid").exists()
                && terminal.read("postgres/postmaster.pid").starts_with(&format!("{postmaster}\n"))
            {
                sleep(Duration::from_millis(100)).await;
            }
        } else {
            served.stop(Signal::SIGKILL);
            served = terminal.serve_at(url.trim_start_matches("http://")).await;
        }
    }
    stop.store(true, Ordering::Relaxed);
    let stored = futures::future::try_join_all(writers).await.unwrap().concat();
    assert_eq!(
        [count(&owner, "browse_memory").await, count(&owner, "list_plans").await],
        [stored.len(); 2]
    );
    for (word, id) in &stored {
        assert_eq!(
            owner.recall(json!({ "query": word, "limit": 1 })).await,
            [id.as_str()],
            "{word}"
        );
    }
    println!("{} memories and as many plans were written.", stored.len());
}

//! The candidates in the reply to `remember`, and what an agent's verdict on them does.

use serde_json::{Value, json};

use crate::harness::*;

const OLD: &str = "Invoices are rendered by the external wkhtmltopdf program.";
const NEW: &str = "We now render invoice PDFs in process with Typst, and wkhtmltopdf is gone.";

async fn reconcile(caller: &Caller, id: &str, verdict: &str, other: &str) -> Result<Value, Value> {
    caller.tool("reconcile", json!({ "id": id, "verdict": verdict, "other": other })).await
}

#[tokio::test]
async fn an_update_is_shown_what_it_replaces_and_retires_that_once_it_is_confirmed() {
    let (_server, owner) = Server::start().await;
    let agent = owner.person("member").await;
    let old = owner.confirmed(OLD).await;
    assert_eq!(
        agent.ok("remember", json!({ "content": PRICE_CACHE })).await["next_step"],
        Value::Null
    );

    let stored = agent.tool("remember", json!({ "content": NEW })).await.unwrap();
    let new = text(&stored["id"]);
    assert!(
        ids(&stored["candidates"]) == [&old] && text(&stored["next_step"]).contains(new),
        "{stored}"
    );
    for _ in 0..2 {
        reconcile(&agent, new, "replaces", &old).await.unwrap();
    }
    assert_eq!(owner.get(&old).await["retired"], Value::Null);

    // A reviewer who read the draft before it replaced anything must read it again.
    owner
        .call("review", json!({ "id": new, "version": 1, "status": "confirmed" }))
        .await
        .is("stale_version", new);
    owner.ok("review", json!({ "id": new, "version": 2, "status": "confirmed" })).await;
    assert_eq!(owner.get(&old).await["superseded_by"], new);
}

#[tokio::test]
async fn a_repeat_becomes_a_vote_and_leaves_the_queue_but_a_confirmed_memory_needs_a_reviewer() {
    let (_server, owner) = Server::start().await;
    let agent = owner.person("member").await;
    let original = owner.confirmed(OLD).await;
    let repeat = agent.remember("PDF invoices come from wkhtmltopdf.").await;
    assert_eq!(
        reconcile(&owner.person("member").await, &repeat, "repeats", &original).await.unwrap_err()
            ["code"],
        "forbidden"
    );

    reconcile(&agent, &repeat, "repeats", &original).await.unwrap();
    assert_eq!(owner.get(&original).await["feedback"]["useful"], 1);
    assert!(owner.listed("review_queue", json!({})).await.is_empty());

    let other = owner.confirmed(PRICE_CACHE).await;
    assert!(reconcile(&agent, &original, "repeats", &other).await.unwrap()["proposal"].is_string());
    assert_eq!(owner.get(&original).await["retired"], Value::Null);
}

#[tokio::test]
async fn a_shared_anchor_makes_a_candidate_of_a_memory_in_other_words() {
    let (_server, owner) = Server::start().await;
    let about = |content: &str, path: &str| json!({ "content": content, "anchors": [path] });
    let old = owner.remember(about("A failed payment is tried three times.", "src/retry.rs")).await;
    owner.remember(about("A failed email is tried three times.", "src/mail.rs")).await;
    let stored = owner
        .ok("remember", about("We no longer try again after a failure.", "./src/retry.rs"))
        .await;
    assert_eq!(ids(&stored["candidates"])[0], old);
}

#[tokio::test]
async fn a_conflict_is_found_on_confirmation_and_behind_a_crowd_and_false_alarms_are_withdrawn() {
    let database = new_database().await;
    let (server, owner) =
        Server::with(Setup { database: Some(database.clone()), ..Setup::default() }).await;
    let says = |port: u32| format!("The billing service listens on port {port}.");
    let confirmed = owner.confirmed(says(7000)).await;
    for id in owner.remember_all((8100..8112).map(|port| json!({ "content": says(port) }))).await {
        owner.decide(&id, "rejected").await;
    }
    let new = owner.remember(says(8112)).await;
    assert_eq!(owner.get(&new).await["conflicts_with"], json!([confirmed]));

    // As if the two had been stored at the same moment.
    let db = &mut connect(&database).await;
    run(db, "DELETE FROM links").await.unwrap();
    owner.decide(&new, "confirmed").await;
    assert_eq!(owner.get(&new).await["conflicts_with"], json!([confirmed]));
    let briefing = owner.ok("context", json!({ "task": "billing service port" })).await;
    assert_eq!(briefing["memory_ids"], json!([new, confirmed]));
    assert!(
        text(&briefing["text"]).contains(&format!("newer than {confirmed}"))
            && !text(&briefing["text"]).contains("disputed")
    );

    let unrelated = owner.confirmed(PRICE_CACHE).await;
    let reported = owner.confirmed(OLD).await;
    for other in [&unrelated, &reported] {
        owner.ok("link", json!({ "id": new, "kind": "contradicts", "to": other })).await;
    }
    run(db, format!("UPDATE links SET author_id = NULL WHERE to_id = '{unrelated}'"))
        .await
        .unwrap();
    // An upgrade and an import ask for this.
    let recheck = format!(
        "INSERT INTO work_due (org_id, job, due_at) SELECT org_id, 'recheck_conflicts', '2000-01-01' FROM memories WHERE id = '{new}'"
    );
    run(db, recheck).await.unwrap();
    server.run_jobs().await;
    let left = owner.get(&new).await["conflicts_with"].to_string();
    assert!(
        left.contains(&confirmed) && left.contains(&reported) && !left.contains(&unrelated),
        "{left}"
    );
}

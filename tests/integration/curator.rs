use serde_json::{Value, json};

use crate::harness::*;

async fn actions(caller: &Caller, operation: &str, list: &str) -> Value {
    column(&caller.ok(operation, json!({})).await[list], "action")
}

#[tokio::test]
async fn the_curator_previews_then_proposes_and_changes_nothing_itself() {
    let (_server, owner) = Server::start().await;
    let keeper = owner.confirmed("Run the migrations before you deploy to staging.").await;
    let spare = owner.remember("Always run the migrations before deploying to staging.").await;
    for port in [
        "The inventory service listens on port 8082.",
        "The shipping service listens on port 8083.",
    ] {
        owner.confirmed(port).await;
    }
    let older = owner.confirmed("The timeout is 30 seconds.").await;
    let newer = owner.confirmed("The timeout is 60 seconds.").await;
    assert_eq!(actions(&owner, "curate", "results").await, json!(["supersede", "merge"]));
    assert!(owner.listed("list_proposals", json!({})).await.is_empty());

    let raised = owner.ok("curate", json!({ "execute": true })).await["results"].take();
    assert_eq!(
        (ids(&raised[0]["targets"]), text(&raised[0]["evidence"])),
        (
            vec![older.as_str()],
            "“60 seconds” against “30 seconds”. The newer says: The timeout is 60 seconds."
        )
    );
    assert_eq!(owner.ok("memory_summary", json!({})).await["total"], 6);
    assert_eq!(actions(&owner, "curate", "results").await, json!([]));
    assert_eq!(
        column(&owner.ok("review_queue", json!({ "conflicts": true })).await["items"], "type"),
        json!(["proposal"])
    );

    owner.rule(text(&raised[0]["id"]), "rejected").await;
    assert_eq!(owner.get(&newer).await["conflicts_with"], json!([]));
    owner.approve(text(&raised[1]["id"])).await;
    assert_eq!(owner.get(&spare).await["superseded_by"], keeper);
    assert_eq!(
        owner.get(&keeper).await["content"],
        "Run the migrations before you deploy to staging."
    );
    assert_eq!(actions(&owner, "curate", "results").await, json!([]));
}

#[tokio::test]
async fn in_the_background_it_asks_about_what_is_long_unused() {
    let (server, owner) = Server::on_own_database().await;
    let unused = owner.confirmed("Invoices are numbered by calendar year.").await;
    owner.confirmed(json!({ "content": "Nobody deploys on Friday.", "pinned": true })).await;
    let drafts = owner
        .remember_all(
            ["Tag the commit.", "Redis holds sessions."].map(|it| json!({ "content": it })),
        )
        .await;
    owner.remember(PRICE_CACHE).await;
    server.run_jobs().await;
    assert_eq!(actions(&owner, "list_proposals", "items").await, json!([]));
    server.pass_days(200);
    owner.recall("price cache").await;
    server.write_usage().await;
    server.run_jobs().await;

    let proposals = owner.ok("list_proposals", json!({})).await["items"].take();
    assert_eq!(column(&proposals, "action"), json!(["clear_out", "recheck"]));
    assert_eq!(
        (ids(&proposals[0]["targets"]), &proposals[0]["author"]),
        (vec![drafts[0].as_str(), &drafts[1]], &Value::Null)
    );
    let faded = owner.get(&unused).await["confidence"].as_f64();
    owner.approve(text(&proposals[1]["id"])).await;
    assert!(owner.get(&unused).await["confidence"].as_f64() > faded);
    owner.rule(text(&proposals[0]["id"]), "rejected").await;
    server.pass_days(2);
    server.run_jobs().await;
    assert_eq!(actions(&owner, "list_proposals", "items").await, json!([]));
}

#[tokio::test]
async fn sharing_is_suggested_to_the_author_alone() {
    let (server, owner) = Server::on_own_database().await;
    let member = owner.person("member").await;
    let id = member.remember(json!({ "content": PRICE_CACHE, "visibility": "private" })).await;
    for _ in 0..5 {
        member.recall("price cache").await;
    }
    server.write_usage().await;
    assert_eq!(actions(&owner, "curate", "results").await, json!([]));
    server.pass_days(2);
    server.run_jobs().await;
    let proposal = member.listed("list_proposals", json!({})).await.remove(0);
    assert_eq!(member.listed("review_queue", json!({})).await, [proposal.as_str()]);

    let unseen = async || {
        owner.call("get_proposal", json!({ "id": proposal })).await.is("not_found", "");
        assert!(!owner.ok("list_events", json!({})).await.to_string().contains(&proposal));
    };
    unseen().await;
    member.change("share", &id, json!({})).await;
    unseen().await;
}

use futures::future::join_all;
use serde_json::{Value, json};

use crate::harness::*;

const OLD: &str = "Jobs are queued in RabbitMQ.";
const NEW: &str = "Jobs are queued in Kafka.";

#[tokio::test]
async fn confirmed_text_is_served_until_its_proposal_is_approved() {
    let (_server, owner) = Server::start().await;
    let agent = owner.person("member").await.key(json!({})).await;
    let id = owner.confirmed(OLD).await;
    let edit = json!({ "content": NEW, "reason": "We moved.", "evidence": "commit 1a2b3c" });
    let proposal = agent.propose("revise", &id, edit).await;
    assert_eq!(agent.propose("revise", &id, json!({ "content": NEW })).await, proposal);
    assert_eq!(owner.get(&id).await["content"], OLD);
    let shown = owner.ok("get_proposal", json!({ "id": proposal })).await;
    assert_eq!(shown["targets"][0]["diff"], format!("- {OLD}\n+ {NEW}\n"));
    agent.rule(&proposal, "approved").await.is("insufficient_scope", "review");

    owner.approve(&proposal).await;
    let memory = owner.get(&id).await;
    assert_eq!((text(&memory["content"]), text(&memory["status"])), (NEW, "confirmed"));
    assert_eq!(
        owner
            .recall(json!({ "query": "event streaming broker Kafka", "method": "semantic" }))
            .await,
        [id.as_str()]
    );
    assert!(owner.recall(json!({ "query": "RabbitMQ", "method": "keyword" })).await.is_empty());
    let latest = &owner.ok("history", json!({ "id": id })).await["items"][0];
    assert_eq!(
        (text(&latest["reason"]), text(&latest["proposal"])),
        ("We moved.", proposal.as_str())
    );
}

#[tokio::test]
async fn retiring_restoring_moving_and_pinning_all_go_through_review() {
    let (_server, owner) = Server::start().await;
    owner.ok("create_project", json!({ "slug": "shop" })).await;
    let id = owner.confirmed(OLD).await;
    let successor = owner.confirmed(NEW).await;
    for (operation, input, field, after) in [
        ("revise", json!({ "pinned": true }), "pinned", json!(true)),
        ("revise", json!({ "project": "shop" }), "project", json!("shop")),
        ("revise", json!({ "project": "*" }), "project", Value::Null),
        ("forget_memory", json!({}), "retired", json!("forgotten")),
        ("restore", json!({}), "retired", Value::Null),
        ("deprecate", json!({}), "retired", json!("deprecated")),
        ("restore", json!({}), "retired", Value::Null),
        ("supersede", json!({ "by": successor }), "superseded_by", json!(successor)),
        ("restore", json!({}), "superseded_by", Value::Null),
        ("forget", json!({}), "retired", json!("forgotten")),
    ] {
        let proposal = owner.propose(operation, &id, input).await;
        assert_ne!(owner.get(&id).await[field], after, "{operation}");
        owner.approve(&proposal).await;
        let memory = owner.get(&id).await;
        assert_eq!(memory[field], after, "{operation}");
        assert_eq!(
            owner.recall(OLD).await.contains(&id),
            memory["retired"].is_null(),
            "{operation}"
        );
    }
}

#[tokio::test]
async fn a_rejected_proposal_is_not_raised_again_and_a_withdrawn_one_can_be() {
    let (_server, owner) = Server::start().await;
    let member = owner.person("member").await;
    let id = owner.confirmed(OLD).await;
    let first = member.propose("forget_memory", &id, json!({})).await;
    owner.call("withdraw_proposal", json!({ "id": first })).await.is("forbidden", "author");
    assert_eq!(member.ok("withdraw_proposal", json!({ "id": first })).await["status"], "withdrawn");
    let second = member.propose("forget_memory", &id, json!({})).await;
    owner
        .ok("review_proposal", json!({ "id": second, "status": "rejected", "note": "Still true." }))
        .await;
    member.change("forget_memory", &id, json!({})).await.is("already_rejected", "Still true.");
    owner.rule(&second, "approved").await.is("invalid_state", "already rejected");
}

#[tokio::test]
async fn a_proposal_whose_target_moved_on_is_out_of_date() {
    let (_server, owner) = Server::start().await;
    let id = owner.confirmed(OLD).await;
    let edit = owner.propose("revise", &id, json!({ "content": NEW })).await;
    let forget = owner.propose("forget_memory", &id, json!({})).await;
    owner.approve(&edit).await;
    assert_eq!(
        owner.rule(&forget, "approved").await.is("stale_version", "out of date").status,
        409
    );
    assert_eq!(owner.listed("list_proposals", json!({ "status": "out_of_date" })).await, [forget]);
    assert!(owner.listed("review_queue", json!({})).await.is_empty());
    assert_eq!(owner.get(&id).await["retired"], Value::Null);
}

#[tokio::test]
async fn racing_reviewers_give_one_outcome() {
    let (_server, owner) = Server::start().await;
    let reviewers = join_all((0..4).map(|_| owner.person("reviewer"))).await;
    let winner = |replies: Vec<Reply>| {
        let (mut won, lost): (Vec<Reply>, Vec<Reply>) =
            replies.into_iter().partition(|it| it.status == 200);
        assert!(won.len() == 1 && lost.iter().all(|it| it.status == 409), "{won:?} {lost:?}");
        won.remove(0).body
    };
    let draft = owner.remember(PRICE_CACHE).await;
    let verdicts = reviewers.iter().zip(["confirmed", "rejected"].iter().cycle());
    let won = winner(
        join_all(verdicts.map(|(it, status)| {
            it.call("review", json!({ "id": draft, "version": 1, "status": status }))
        }))
        .await,
    );
    assert_eq!(owner.get(&draft).await["status"], won["new_status"]);

    let id = owner.confirmed(OLD).await;
    let rivals = [
        owner.propose("revise", &id, json!({ "content": NEW })).await,
        owner.propose("deprecate", &id, json!({})).await,
    ];
    winner(
        join_all(
            reviewers.iter().zip(rivals.iter().cycle()).map(|(it, id)| it.rule(id, "approved")),
        )
        .await,
    );
    assert_eq!(owner.get(&id).await["version"], 3);
}

#[tokio::test]
async fn what_a_draft_supersedes_is_retired_when_it_is_confirmed() {
    let (_server, owner) = Server::start().await;
    let agent = owner.key(json!({})).await;
    let old = owner.confirmed(OLD).await;
    let stored = agent.ok("remember", json!({ "content": NEW, "supersedes": old })).await;
    let new = text(&stored["id"]);
    assert_eq!(owner.get(new).await["supersedes"], json!([old]));
    let queue = owner.ok("review_queue", json!({})).await["items"].take();
    assert_eq!((ids(&queue), ids(&queue[0]["supersedes"])), (vec![new], vec![old.as_str()]));
    owner
        .rule(text(&stored["proposals"][0]), "approved")
        .await
        .is("invalid_state", "Confirm it first");
    assert!(owner.recall(OLD).await.contains(&old));

    assert_eq!(
        owner.change("review", new, json!({ "status": "confirmed" })).await.body["superseded"],
        json!([old])
    );
    assert_eq!(owner.get(&old).await["superseded_by"], new);
    assert_eq!(owner.recall(OLD).await, [new]);
}

#[tokio::test]
async fn a_supersession_cannot_slip_past_the_reviewer() {
    let (_server, owner) = Server::start().await;
    let member = owner.person("member").await;
    let old = owner.confirmed(OLD).await;
    let private = json!({ "content": NEW, "visibility": "private", "supersedes": [old] });
    member.call("remember", private).await.is("invalid_input", "private");

    let read_by_reviewer = member.remember(NEW).await;
    let again = member.ok("remember", json!({ "content": NEW, "supersedes": [old] })).await;
    owner.decide(&read_by_reviewer, "confirmed").await;
    assert_eq!(owner.get(&old).await["retired"], Value::Null);
    assert!(
        owner
            .listed("review_queue", json!({}))
            .await
            .contains(&text(&again["proposals"][0]).into())
    );

    let refused = member
        .ok("remember", json!({ "content": "Jobs are not queued.", "supersedes": [old] }))
        .await;
    owner.decide(text(&refused["id"]), "rejected").await;
    owner.rule(text(&refused["proposals"][0]), "approved").await.is("stale_version", "out of date");
}

#[tokio::test]
async fn a_quorum_counts_people_once_and_an_edit_voids_their_votes() {
    let (_server, owner) = Server::start().await;
    owner.ok("update_policy", json!({ "approvals_needed": 2 })).await;
    let second = owner.person("reviewer").await;
    let id = owner.remember(OLD).await;
    for _ in 0..2 {
        let vote = owner
            .change("review", &id, json!({ "status": "confirmed", "note": "Looks right." }))
            .await
            .body;
        assert_eq!(
            (text(&vote["new_status"]), text(&vote["waiting_for"])),
            ("draft", "1 more reviewer")
        );
    }
    let edited =
        second.change("revise", &id, json!({ "content": NEW, "confirm": true })).await.body;
    assert_eq!(edited["status"], "draft");
    owner.decide(&id, "confirmed").await;
    assert_eq!(owner.get(&id).await["approvals"], 2);
    let first_version = &owner.ok("history", json!({ "id": id })).await["items"][2];
    assert_eq!(column(&first_version["votes"], "note"), json!(["Looks right.", "Looks right."]));

    owner.decide(&id, "rejected").await;
    assert_eq!(owner.get(&id).await["status"], "confirmed");
    assert_eq!(
        column(&second.ok("review_queue", json!({})).await["items"], "type"),
        json!(["disputed"])
    );
    let proposal = second.propose("revise", &id, json!({ "importance": 9, "confirm": true })).await;
    owner.ok("update_member", json!({ "id": second.member_id().await, "role": "member" })).await;
    assert_eq!(owner.rule(&proposal, "approved").await.body["waiting_for"], "1 more reviewer");
    owner.person("reviewer").await.approve(&proposal).await;
}

#[tokio::test]
async fn an_org_can_require_someone_other_than_the_author() {
    let (_server, owner) = Server::start().await;
    owner.ok("update_policy", json!({ "other_than_author": true })).await;
    let other = owner.person("reviewer").await;
    let id = owner.key(json!({})).await.remember(OLD).await;
    let own = owner.change("review", &id, json!({ "status": "confirmed" })).await.body;
    assert_eq!(own["waiting_for"], "a reviewer other than the author");
    other.decide(&id, "confirmed").await;

    let rewritten = owner.remember("Anything.").await;
    let edit = json!({ "content": "My own words.", "confirm": true });
    assert_eq!(other.change("revise", &rewritten, edit).await.body["status"], "draft");

    // Nor can a draft be confirmed by its author inside a merge that someone else proposed.
    let draft = owner.remember(PRICE_CACHE).await;
    let merge = other.ok("merge", json!({ "ids": [id, draft] })).await["proposal"]["id"].take();
    assert_eq!(owner.rule(text(&merge), "approved").await.body["status"], "open");
    other.approve(text(&merge)).await;
}

#[tokio::test]
async fn an_org_can_keep_drafts_to_their_authors_and_reviewers() {
    let (_server, owner) = Server::start().await;
    owner.ok("update_policy", json!({ "drafts_visible": false })).await;
    let author = owner.person("member").await;
    let other = owner.person("member").await;
    let id = author.remember(OLD).await;
    assert!(
        other.recall(OLD).await.is_empty()
            && other.listed("review_queue", json!({})).await.is_empty()
    );
    other.call("get_memory", json!({ "id": id })).await.is("not_found", "");
    assert_eq!(author.recall(OLD).await, [id.as_str()]);
    owner.change("revise", &id, json!({ "content": NEW, "confirm": true })).await;
    assert_eq!(other.recall(NEW).await, [id.as_str()]);
    assert!(!other.ok("history", json!({ "id": id })).await.to_string().contains("RabbitMQ"));
    other.propose("deprecate", &id, json!({})).await;

    owner.call("update_policy", json!({ "hot_days": 90 })).await.is("invalid_input", "warm_days");
    owner
        .call("update_policy", json!({ "approvals_needed": 0 }))
        .await
        .is("limit_exceeded", "1 to 10");
}

#[tokio::test]
async fn a_vote_counts_only_for_what_its_reviewer_could_see() {
    let (_server, owner) = Server::start().await;
    owner.ok("create_project", json!({ "slug": "secret", "restricted": true })).await;
    let hidden = owner.confirmed(json!({ "content": OLD, "project": "secret" })).await;
    let open = owner.confirmed(PRICE_CACHE).await;
    let outsider = owner.person("reviewer").await;
    owner.ok("update_policy", json!({ "approvals_needed": 2 })).await;
    let new = owner.remember(json!({ "content": NEW, "supersedes": [hidden, open] })).await;
    outsider.decide(&new, "confirmed").await;
    assert_eq!(
        owner.change("review", &new, json!({ "status": "confirmed" })).await.body["superseded"],
        json!([open])
    );
    assert_eq!(owner.get(&hidden).await["retired"], Value::Null);

    let draft = owner.remember("Jobs are queued in NATS.").await;
    let proposal = owner.propose("supersede", &new, json!({ "by": draft })).await;
    outsider.rule(&proposal, "approved").await;
    owner.change("revise", &draft, json!({ "content": "Something else." })).await;
    owner.rule(&proposal, "approved").await.is("stale_version", "out of date");
}

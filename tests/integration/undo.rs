//! Taking a decision back, and the guards that keep a decision to what its reviewer read.

use serde_json::{Value, json};

use crate::harness::*;

const OLD: &str = "Retry three times, and wait a minute between tries.";
const NEW: &str = "Retry five times, and wait a minute between tries.";

async fn undo(caller: &Caller) -> Value {
    caller.ok("undo_review", json!({})).await
}

async fn queue(caller: &Caller) -> Vec<String> {
    let mut ids = caller.listed("review_queue", json!({})).await;
    ids.sort();
    ids
}

#[tokio::test]
async fn a_rejection_is_taken_back_once_and_history_keeps_both() {
    let (_server, owner) = Server::start().await;
    owner.call("undo_review", json!({})).await.is("invalid_state", "no decision");
    let id = owner.remember(OLD).await;
    owner.decide(&id, "rejected").await;
    owner
        .person("reviewer")
        .await
        .call("undo_review", json!({}))
        .await
        .is("invalid_state", "no decision");
    owner
        .call("undo_review", json!({ "item": "mem_000000000000" }))
        .await
        .is("invalid_state", "something else");

    let said = Terminal::of(&owner).ok(&["review", "undo"]).await;
    assert!(said.contains(&format!("{id}: draft")), "{said}");
    assert_eq!(
        (queue(&owner).await, owner.recall("retry").await),
        (vec![id.clone()], vec![id.clone()])
    );
    let history = owner.ok("history", json!({ "id": id })).await["items"].take();
    assert_eq!(column(&history, "change"), json!(["reverted", "rejected", "created"]));
    assert_eq!(history[2]["votes"][0]["undone"], true);
    owner.call("undo_review", json!({})).await.is("invalid_state", "no decision");
}

#[tokio::test]
async fn a_bulk_decision_is_undone_with_all_its_effects() {
    let (_server, owner) = Server::start().await;
    let member = owner.person("member").await;
    let (old, other) = (owner.confirmed(OLD).await, owner.confirmed(PRICE_CACHE).await);
    let successor = member.remember(json!({ "content": NEW, "supersedes": [old] })).await;
    member.ok("feedback", json!({ "id": successor, "vote": "wrong", "note": "It is four." })).await;
    let edit = member.propose("revise", &other, json!({ "content": "Warm nothing." })).await;
    let forget = member.propose("forget_memory", &other, json!({})).await;
    let before = queue(&owner).await;

    let items = json!([{ "id": successor, "version": 1, "status": "confirmed" }, { "id": edit, "status": "approved" }]);
    for _ in 0..2 {
        let mut items = items.clone();
        items[0]["version"] = owner.get(&successor).await["version"].take();
        owner.ok("review_batch", json!({ "items": items })).await;
        assert_eq!(owner.get(&old).await["superseded_by"], successor);
        assert!(queue(&owner).await.is_empty());

        undo(&owner).await;
        assert_eq!(queue(&owner).await, before);
        let (old, successor, other) =
            (owner.get(&old).await, owner.get(&successor).await, owner.get(&other).await);
        assert_eq!(
            json!([old["retired"], old["approvals"], other["content"]]),
            json!([null, 1, PRICE_CACHE])
        );
        assert_eq!(
            json!([successor["supersedes"], successor["feedback"]["wrong"]]),
            json!([[old["id"]], 1])
        );
    }
    owner.approve(&forget).await;
}

#[tokio::test]
async fn the_other_reviewers_vote_outlives_an_undo_and_an_undone_one_does_not_count() {
    let (_server, owner) = Server::start().await;
    owner.ok("update_policy", json!({ "approvals_needed": 2 })).await;
    let (second, third) = (owner.person("reviewer").await, owner.person("reviewer").await);
    let id = owner.remember(OLD).await;
    third.decide(&id, "confirmed").await;
    undo(&third).await;
    owner.decide(&id, "confirmed").await;
    assert_eq!(owner.get(&id).await["status"], "draft");

    second.decide(&id, "confirmed").await;
    owner.call("undo_review", json!({})).await.is("invalid_state", "built on");
    undo(&second).await;
    assert_eq!(owner.get(&id).await["status"], "draft");
    third.decide(&id, "confirmed").await;
    assert_eq!(owner.get(&id).await["status"], "confirmed");

    undo(&third).await;
    undo(&owner).await;
    let item = owner.ok("review_queue", json!({})).await["items"][0].take();
    assert_eq!(json!([item["votes"], item["diff"]]), json!([[], null]));
}

#[tokio::test]
async fn what_has_been_built_on_or_purged_stays() {
    let (_server, owner) = Server::start().await;
    let id = owner.confirmed(OLD).await;
    let proposal =
        owner.person("member").await.propose("revise", &id, json!({ "content": NEW })).await;
    owner.call("undo_review", json!({})).await.is("invalid_state", &id);
    owner.rule(&proposal, "rejected").await;
    owner.change("purge", &id, json!({})).await;
    owner.call("undo_review", json!({})).await.is("invalid_state", "no decision");
}

#[tokio::test]
async fn an_edit_a_merge_a_repeat_and_a_settled_conflict_are_undone() {
    let (_server, owner) = Server::start().await;
    let old = owner.confirmed("The timeout is 30 seconds.").await;
    let draft = owner.remember("The timeout is 60 seconds.").await;
    let before = queue(&owner).await;
    let read = async |id| owner.get(id).await;
    for keep_both in [true, false] {
        let other = json!({ "other": old, "other_version": read(&old).await["version"], "keep_both": keep_both });
        owner.change("settle_conflict", &draft, other).await;
        assert_eq!(read(&draft).await["conflicts_with"], json!([]));
        undo(&owner).await;
        assert_eq!(read(&draft).await["conflicts_with"], json!([old]));
    }
    owner.ok("reconcile", json!({ "id": draft, "other": old, "verdict": "repeats" })).await;
    undo(&owner).await;
    assert_eq!(read(&old).await["feedback"]["useful"], 0);
    owner
        .change("revise", &old, json!({ "content": "The timeout is 45 seconds.", "confirm": true }))
        .await;
    undo(&owner).await;
    assert_eq!(read(&old).await["content"], "The timeout is 30 seconds.");
    assert_eq!(queue(&owner).await, before);

    let other = owner.confirmed(PRICE_CACHE).await;
    let merge = owner.ok("merge", json!({ "ids": [old, other] })).await;
    for _ in 0..2 {
        owner.approve(text(&merge["proposal"]["id"])).await;
        let merged = text(&read(&old).await["superseded_by"]).to_owned();
        undo(&owner).await;
        assert_eq!(
            json!([read(&old).await["retired"], owner.get(&merged).await["retired"]]),
            json!([null, "forgotten"])
        );
    }
}

#[tokio::test]
async fn a_second_edit_is_carried_over_and_must_be_read_again() {
    let (_server, owner) = Server::start().await;
    let id = owner.confirmed(OLD).await;
    let edit =
        async |content: String| owner.propose("revise", &id, json!({ "content": content })).await;
    let (first, apart, overlapping) = (
        edit(NEW.into()).await,
        edit(OLD.replace("a minute", "an hour")).await,
        edit(OLD.replace("three", "ten")).await,
    );
    owner.approve(&first).await;
    undo(&owner).await;
    assert_eq!(
        owner.ok("get_proposal", json!({ "id": overlapping })).await["has_overlap"],
        Value::Null
    );

    owner.approve(&first).await;
    owner.rule(&apart, "approved").await.is("stale_version", "carried over");
    let version = owner.get(&id).await["version"].take();
    owner
        .ok("review_proposal", json!({ "id": apart, "status": "approved", "version": version }))
        .await;
    assert_eq!(
        owner.get(&id).await["content"],
        "Retry five times, and wait an hour between tries."
    );
    assert_eq!(queue(&owner).await, [overlapping.as_str()]);
    owner.rule(&overlapping, "approved").await.is("stale_version", "carried over");
    let version = owner.get(&id).await["version"].take();
    owner
        .ok(
            "review_proposal",
            json!({ "id": overlapping, "status": "approved", "version": version }),
        )
        .await;
    assert_eq!(owner.get(&id).await["content"], "Retry ten times, and wait an hour between tries.");
}

#[tokio::test]
async fn an_objection_that_the_reviewer_has_not_read_stops_a_confirmation() {
    let (_server, owner) = Server::start().await;
    let id = owner.remember(OLD).await;
    owner.person("member").await.ok("feedback", json!({ "id": id, "vote": "wrong" })).await;
    owner
        .change("review", &id, json!({ "status": "confirmed", "objections": 0 }))
        .await
        .is("stale_version", "wrong");
    assert_eq!(
        owner.change("review", &id, json!({ "status": "confirmed", "objections": 1 })).await.status,
        200
    );
}

#[tokio::test]
async fn a_projects_exception_hides_the_org_wide_memory_only_in_its_own_briefings() {
    let (_server, owner) = Server::start().await;
    for slug in ["shop", "blog"] {
        owner.ok("create_project", json!({ "slug": slug })).await;
    }
    let rule = owner.confirmed("The timeout is 30 seconds.").await;
    let exception =
        owner.remember(json!({ "content": "The timeout is 60 seconds.", "project": "shop" })).await;
    let said = Terminal::of(&owner).ok(&["review", "keep", &exception, "--over", &rule]).await;
    assert!(said.contains("exception") && queue(&owner).await.is_empty(), "{said}");
    let briefed = async |project| {
        owner.ok("context", json!({ "task": "change the timeout", "project": project })).await["memory_ids"].take()
    };
    assert_eq!([briefed("shop").await, briefed("blog").await], [json!([exception]), json!([rule])]);
    undo(&owner).await;
    assert_eq!(briefed("shop").await, json!([rule]));
}

#[tokio::test]
async fn paging_skips_nothing_that_moves_up_the_queue_and_filters_narrow_it() {
    let (server, owner) = Server::start().await;
    let first = owner.remember(OLD).await;
    let last =
        json!({ "content": PRICE_CACHE, "branch": "cache", "anchors": ["src/cache/warm.rs"] });
    let last = owner.remember(last).await;
    let page = owner.ok("review_queue", json!({ "limit": 1 })).await;
    assert_eq!(ids(&page["items"]), [&first]);
    owner.recall("price cache").await;
    server.write_usage().await;
    assert_eq!(
        owner.listed("review_queue", json!({ "cursor": page["next_cursor"] })).await,
        [last.as_str()]
    );

    for (filter, count) in [
        (json!({ "branch": "cache" }), 1),
        (json!({ "path": "src/cache/" }), 1),
        (json!({ "path": "src/ca" }), 0),
    ] {
        assert_eq!(owner.listed("review_queue", filter.clone()).await.len(), count);
        assert_eq!(owner.ok("count_queue", filter).await["all"], count);
    }
}

#[tokio::test]
async fn an_item_waits_from_when_it_joined_the_queue() {
    let (server, owner) = Server::start().await;
    let (sent_back, doubted) = (owner.confirmed(OLD).await, owner.confirmed(PRICE_CACHE).await);
    server.pass_days(100);
    owner.decide(&sent_back, "draft").await;
    owner.ok("feedback", json!({ "id": doubted, "vote": "wrong" })).await;
    server.pass_days(2);
    let counts = owner.ok("count_queue", json!({})).await;
    assert_eq!(json!([counts["all"], counts["oldest_days"]]), json!([2, 2.0]));
}

#[tokio::test]
async fn the_terminal_counts_goes_back_and_takes_a_note() {
    let (_server, owner) = Server::start().await;
    let drafts = owner
        .remember_all([OLD, PRICE_CACHE, "Tag the commit."].map(|it| json!({ "content": it })))
        .await;
    let terminal = Terminal::of(&owner);
    let said =
        terminal.typing(&["review", "-i"], "r\n\nu\ns\nu\nc Checked in the code.\nq\n").await;
    assert_eq!((said.matches("1 of 3").count(), said.matches("2 of 3").count()), (3, 3), "{said}");
    assert_eq!(owner.get(&drafts[0]).await["status"], "confirmed");
    assert!(terminal.ok(&["history", &drafts[0]]).await.contains("Checked in the code."));
}

#[tokio::test]
async fn undoing_an_import_takes_back_its_approvals_and_no_older_decision() {
    let (_server, owner) = Server::start().await;
    let older = owner.confirmed(PRICE_CACHE).await;
    let rules = String::from_iter(
        (0..20).map(|number| format!("- Never deploy service {number} by hand.\n")),
    );
    let import = json!({ "path": "CLAUDE.md", "text": rules, "apply": true, "confirm": true });
    for _ in 0..2 {
        owner.ok("import_file", import.clone()).await;
        owner.ok("undo_review", json!({})).await;
        assert_eq!(
            owner.listed("browse_memory", json!({ "status": "confirmed" })).await,
            [&*older]
        );
        assert_eq!(owner.listed("browse_memory", json!({ "status": "draft" })).await.len(), 20);
    }
}

#[tokio::test]
async fn undo_works_after_a_merge_of_projects_and_revives_no_rejected_text() {
    let (_server, owner) = Server::start().await;
    let other = owner.person("reviewer").await;
    for slug in ["old", "new"] {
        owner.ok("create_project", json!({ "slug": slug })).await;
    }
    let id =
        owner.confirmed(json!({ "content": "Logs are kept for a week.", "project": "old" })).await;
    let proposal =
        other.propose("revise", &id, json!({ "content": "Logs are kept for a month." })).await;
    owner.approve(&proposal).await;
    owner.ok("merge_projects", json!({ "project": "old", "into": "new" })).await;
    assert_eq!(owner.ok("undo_review", json!({})).await["proposals"], json!([proposal]));

    owner.approve(&proposal).await;
    let again =
        other.remember(json!({ "content": "Logs are kept for a week.", "project": "new" })).await;
    other.decide(&again, "rejected").await;
    owner.call("undo_review", json!({})).await.is("already_rejected", "has since been rejected");
}

use serde_json::{Value, json};

use crate::harness::*;

async fn live(caller: &Caller) -> Vec<String> {
    caller.listed("browse_memory", json!({})).await
}

#[tokio::test]
async fn drafts_are_merged_added_to_and_taken_apart_again() {
    let (_server, owner) = Server::start().await;
    let agent = owner.key(json!({})).await;
    let parts = agent
        .remember_all([
            json!({ "content": "Tag the commit.", "tags": ["git"] }),
            json!({ "content": "Publish the image.", "tags": ["docker"], "importance": 8 }),
            json!({ "content": "Announce the release." }),
        ])
        .await;
    let merged = agent.ok("merge", json!({ "ids": parts[..2] })).await;
    assert_eq!(merged["content"], "Tag the commit.\n\nPublish the image.");
    assert_eq!(
        (&merged["tags"], &merged["importance"], text(&merged["status"])),
        (&json!(["git", "docker"]), &json!(8), "draft")
    );
    let id = text(&merged["id"]);
    agent.ok("merge", json!({ "ids": [parts[2]], "into": id })).await;
    assert_eq!(
        (live(&agent).await, agent.recall("announce").await),
        (vec![id.to_owned()], vec![id.to_owned()])
    );
    let mut links = agent.ok("list_links", json!({ "id": id })).await["items"].take();
    links.as_array_mut().unwrap().retain(|link| link["kind"] == "derived_from");
    assert_eq!(column(&links, "to"), json!(parts));

    assert_eq!(agent.change("unmerge", id, json!({})).await.body["retired"], "forgotten");
    assert_eq!(live(&agent).await, Vec::from_iter(parts.iter().rev().cloned()));
    agent.change("unmerge", &parts[0], json!({})).await.is("invalid_state", "No memory is merged");
}

#[tokio::test]
async fn a_merge_with_a_confirmed_memory_and_its_undoing_are_proposals() {
    let (_server, owner) = Server::start().await;
    let member = owner.person("member").await;
    let confirmed = owner.confirmed("Tag the commit.").await;
    let draft = member.remember("Sign the tag.").await;
    let merge = json!({ "ids": [confirmed, draft], "versions": [2, 1], "content": "Tag the commit, signed." });
    let proposal = member.ok("merge", merge.clone()).await["proposal"].take();
    assert_eq!(member.ok("merge", merge).await["proposal"]["id"], proposal["id"]);
    assert_eq!(live(&owner).await.len(), 2);

    owner.approve(text(&proposal["id"])).await;
    let id = text(&proposal["targets"][0]["id"]);
    let merged = owner.get(id).await;
    assert_eq!(
        (text(&merged["status"]), &merged["author"]["member"]),
        ("confirmed", &member.member_id().await)
    );
    assert_eq!(owner.recall("signed tag").await, [id]);
    owner.approve(&member.propose("unmerge", id, json!({})).await).await;
    assert_eq!(live(&owner).await, [draft, confirmed]);
}

#[tokio::test]
async fn undoing_a_merge_into_an_older_memory_gives_it_back_its_words() {
    let (_server, owner) = Server::start().await;
    let keeper = owner.remember("Tag the commit.").await;
    let extra = owner.remember("Tag the").await;
    assert_eq!(
        owner.ok("merge", json!({ "ids": [extra], "into": keeper })).await["content"],
        "Tag the commit.\n\nTag the"
    );
    let undone = owner.change("unmerge", &keeper, json!({})).await.body;
    assert_eq!((text(&undone["content"]), &undone["retired"]), ("Tag the commit.", &Value::Null));
    assert_eq!(live(&owner).await.len(), 2);
}

#[tokio::test]
async fn a_merge_that_would_lose_or_leak_is_refused() {
    let (_server, owner) = Server::start().await;
    let [team, other, private, elsewhere] = &owner
        .remember_all([
            json!({ "content": "A" }),
            json!({ "content": "B" }),
            json!({ "content": "C", "visibility": "private" }),
            json!({ "content": "D", "project": "example.com/a/b" }),
        ])
        .await[..]
    else {
        unreachable!()
    };
    for (merge, code, words) in [
        (json!({ "ids": [team] }), "invalid_input", "at least two"),
        (json!({ "ids": [team, other, team] }), "invalid_input", "twice"),
        (json!({ "ids": [team, private] }), "invalid_input", "visibility"),
        (json!({ "ids": [team, elsewhere] }), "invalid_input", "project"),
        (json!({ "ids": [team, other], "versions": [1, 2] }), "stale_version", other),
    ] {
        owner.call("merge", merge).await.is(code, words);
    }
    assert_eq!(live(&owner).await.len(), 4);
}

#[tokio::test]
async fn all_that_came_from_one_pull_request_is_consolidated() {
    let (_server, owner) = Server::start().await;
    let member = owner.person("member").await;
    let source_ref = "https://example.com/pull/7";
    owner.remember(json!({ "content": "Tag the commit.", "source_ref": source_ref })).await;
    member.remember(json!({ "content": "Sign the tag.", "source_ref": source_ref })).await;
    let unrelated = owner.remember(PRICE_CACHE).await;
    let proposal = member
        .ok("consolidate", json!({ "source_ref": source_ref, "title": "PR 7" }))
        .await["proposal"]
        .take();
    owner.approve(text(&proposal["id"])).await;
    assert_eq!(live(&owner).await, [text(&proposal["targets"][0]["id"]), &unrelated]);
    member
        .call("consolidate", json!({ "source_ref": source_ref }))
        .await
        .is("invalid_state", "and 1 came from");
}

#[tokio::test]
async fn merging_projects_moves_everything_even_what_the_admin_cannot_see() {
    let (_server, owner) = Server::start().await;
    let member = owner.person("member").await;
    let remote = "example.com/a/old";
    let private = member
        .remember(json!({ "content": "Mine.", "project": remote, "visibility": "private" }))
        .await;
    let id = owner.confirmed(json!({ "content": PRICE_CACHE, "project": remote })).await;
    let proposal = member.propose("revise", &id, json!({ "importance": 9 })).await;
    let limited = owner.key(json!({ "projects": ["old"] })).await;
    owner.ok("create_project", json!({ "slug": "secret", "restricted": true })).await;
    owner
        .call("merge_projects", json!({ "project": "secret", "into": "old" }))
        .await
        .is("invalid_state", "same access");

    owner.ok("create_project", json!({ "slug": "new" })).await;
    assert_eq!(
        owner.ok("merge_projects", json!({ "project": "old", "into": "new" })).await["remotes"],
        json!([remote])
    );
    owner.call("get_project", json!({ "project": "old" })).await.is("not_found", "");
    assert_eq!(member.get(&private).await["project"], "new");
    owner.approve(&proposal).await;
    assert_eq!(
        limited.recall(json!({ "query": PRICE_CACHE, "project": "new" })).await,
        [id.as_str()]
    );
    assert_eq!(
        column(&member.ok("history", json!({ "id": id })).await["items"], "project"),
        json!(["new", "new", "new"])
    );
}

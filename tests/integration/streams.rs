//! The event stream.

use serde_json::json;

use crate::harness::{Server, read_until};

#[tokio::test]
async fn a_stream_resumes_shows_only_what_is_visible_and_ends_with_its_key() {
    let (_server, owner) = Server::start().await;
    let member = owner.person("viewer").await;
    let earlier = owner.remember("Before the cursor.").await;
    let last = owner.ok("list_events", json!({ "newest_first": true })).await["items"][0]["seq"]
        .to_string();
    let mut stream = member
        .request("GET", "/v1/events/stream?cursor=0")
        .header("Last-Event-ID", last)
        .send()
        .await
        .unwrap();
    let private = owner.remember(json!({ "content": "Mine.", "visibility": "private" })).await;
    let shared = owner.remember("Everyone's.").await;
    let read = read_until(&mut stream, &shared).await;
    assert!(
        read.starts_with("id: ") && !read.contains(&private) && !read.contains(&earlier),
        "{read}"
    );

    owner
        .ok("revoke_key", json!({ "id": member.ok("whoami", json!({})).await["credential"] }))
        .await;
    let later = owner.remember("After the revocation.").await;
    assert!(!stream.text().await.unwrap().contains(&later));
}

#[tokio::test]
async fn an_admins_stream_for_an_agent_holds_no_audit_event() {
    let (_server, owner) = Server::start().await;
    owner.request("GET", "/v1/export").send().await.unwrap().text().await.unwrap();
    let last = owner.remember("After the export.").await;
    for (header, is_shown) in [("X-Other", true), ("Teamlore-For-Agent", false)] {
        let request = owner.request("GET", "/v1/events/stream?cursor=0").header(header, "true");
        let read = read_until(&mut request.send().await.unwrap(), &last).await;
        assert_eq!(read.contains("audit.exported"), is_shown, "{read}");
    }
}

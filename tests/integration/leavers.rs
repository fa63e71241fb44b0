//! Audit events, the policies that end a leaver's access, and erasing what they left.

use serde_json::json;
use teamlore_api::operator::orgs;

use crate::{
    harness::*,
    people::{github, sign_in, through_github},
};

async fn audited(caller: &Caller) -> Vec<String> {
    let events = caller.ok("list_events", json!({ "limit": 200 })).await;
    let kinds = events["items"].as_array().unwrap().iter().map(|event| text(&event["type"]));
    kinds.filter_map(|kind| Some(kind.strip_prefix("audit.")?.to_owned())).collect()
}

#[tokio::test]
async fn admins_alone_see_who_signed_in_and_exported_and_a_flood_is_one_event() {
    let (server, owner) = Server::on_own_database().await;
    let member = owner.person("reviewer").await;
    let (ann, _) = Browser::invited(&owner, "member").await;
    for _ in 0..12 {
        sign_in(&server.url, &ann.email, "not the password").await;
    }
    Terminal::of(&owner).ok(&["export", "org.jsonl"]).await;
    orgs::rotate_signing_key(&server.store, false).await.unwrap();

    let expected = ["signed_in", "sign_in_failed", "exported", "signing_key_rotated"];
    assert_eq!(audited(&owner).await, expected);
    assert_eq!(audited(&member).await, [""; 0]);
    let timeline = ann.get(&format!("/orgs/{}/timeline", owner.org().await)).await;
    assert!(!format!("{timeline:?}").contains("audit."));
}

#[tokio::test]
async fn someone_whom_the_provider_has_dropped_loses_access_by_themselves() {
    let (server, owner) =
        Server::with(Setup { providers: vec![github().await], ..Setup::default() }).await;
    let overview = format!("/orgs/{}/review", owner.org().await);
    let both = json!({ "key_days": 7, "sso_only": true });
    let member = owner.person("member").await;

    // Neither a key that will expire nor a password would be a way back in.
    owner.call("update_policy", both.clone()).await.is("invalid_state", "last admin");
    let (ann, _) = Browser::invited(&owner, "admin").await;
    owner.call("update_policy", both.clone()).await.is("invalid_state", "last admin");
    assert!(owner.ok("whoami", json!({})).await["expires_at"].is_null());
    through_github(&ann, "/account#linked", "71 ann@example.org yes").await.location();
    let (_, pending) = owner.invite("member").await;
    owner.ok("update_policy", both).await;
    Browser::new(&server.url).get(&pending).await.says(200, "");

    let (by_password, _) = sign_in(&server.url, &ann.email, PASSWORD).await;
    by_password.get(&overview).await.says(403, "only single sign-on");
    by_password.get("/account").await.says(200, "only single sign-on");
    for browser in [&by_password, &ann] {
        let private_account = "72 ann@elsewhere.example yes";
        through_github(browser, "/account#linked", private_account)
            .await
            .says(403, "a domain that it allows");
    }
    assert!(audited(&owner).await.contains(&"provider_linked".into()));

    // Every key now expires, so the console is where people are let in.
    let newcomer = owner.ok("create_member", json!({ "name": "Bo", "role": "member" })).await;
    owner
        .call("invite_member", json!({ "id": newcomer["id"] }))
        .await
        .is("forbidden", "Use the console");
    let invite =
        format!("/orgs/{}/do/invite_member?id={}", owner.org().await, text(&newcomer["id"]));
    let invited = ann.post(&invite, &[]).await;
    invited.says(200, "/join?token=");

    server.pass_days(6);
    ann.get(&overview).await.says(200, "");
    let renewed = member.key(json!({})).await;
    server.pass_days(2);
    for key in [&member, &renewed] {
        key.call("whoami", json!({})).await.is("unauthenticated", "expired");
    }
    ann.get(&overview).await.says(403, "newer sign-in");
    through_github(&ann, "/", "71 ann@example.org yes").await.location();
    ann.get(&overview).await.says(200, "");
}

#[tokio::test]
async fn sso_only_needs_a_provider() {
    let (_server, owner) = Server::start().await;
    owner.call("update_policy", json!({ "sso_only": true })).await.is("invalid_state", "has none");
}

#[tokio::test]
async fn a_removed_members_private_memories_and_account_are_erased_unread() {
    let (server, owner) = Server::start().await;
    let terminal = Terminal::of(&owner);
    let leaver = owner.person("member").await;
    let id = leaver.member_id().await;
    let shared = leaver.remember("The billing job runs at midnight.").await;
    leaver
        .remember(json!({ "content": "I keep a walrus notebook.", "visibility": "private" }))
        .await;
    let once_private =
        leaver.remember(json!({ "content": "A walrus told me.", "visibility": "private" })).await;
    leaver.change("revise", &once_private, json!({ "content": "Invoices are monthly." })).await;
    assert_eq!(leaver.change("share", &once_private, json!({})).await.status, 200);
    let stays = owner.remember(json!({ "content": "My own note.", "visibility": "private" })).await;
    leaver.ok("recall", json!({ "query": "where is the zebra?" })).await;
    server.write_usage().await;
    let browser = Browser::new(&server.url);
    let link = owner.ok("invite_member", json!({ "id": id })).await;
    let fields = [("name", "Lee"), ("email", &browser.email), ("password", PASSWORD)];
    browser.post(text(&link["url"]), &fields).await.location();

    owner.call("erase_member", json!({ "id": id })).await.is("invalid_state", "still a member");
    assert!(terminal.ok(&["members", "remove", &browser.email]).await.contains("Removed Lee"));
    terminal.fails(&["members", "erase", "lee"], "add --yes").await;
    let said = terminal.ok(&["members", "erase", "lee", "--yes"]).await;
    assert!(said.contains("(memories: 1), and their account"), "{said}");

    let org = orgs::org(&server.store, &owner.org().await.parse().unwrap()).await.unwrap();
    let lines = teamlore_api::operator::archive::export(&server.store, &org).await.unwrap();
    let everything: String = futures::TryStreamExt::try_collect(lines).await.unwrap();
    assert!(!everything.contains("walrus") && !everything.contains("zebra"));
    assert!(text(&owner.get(&shared).await["content"]).contains("billing"));
    assert_eq!(owner.get(&once_private).await["content"], "Invoices are monthly.");
    assert_eq!(owner.get(&stays).await["content"], "My own note.");
    assert!(!browser.is_signed_in().await);
    sign_in(&server.url, &browser.email, PASSWORD).await.1.says(403, "is wrong");
    assert!(audited(&owner).await.contains(&"member_erased".into()));
}

#[tokio::test]
async fn an_erased_member_cannot_join_again_by_their_other_address() {
    let (server, owner) =
        Server::with(Setup { providers: vec![github().await], ..Setup::default() }).await;
    let domain = unique("team") + ".example.com";
    owner.ok("update_policy", json!({ "allowed_domains": [domain] })).await;
    let (cy, id) = Browser::invited(&owner, "member").await;
    let at_work = format!("81 cy@{domain} yes");
    through_github(&cy, "/account#linked", &at_work).await.location();
    owner.ok("remove_member", json!({ "id": id })).await;
    owner.ok("erase_member", json!({ "id": id })).await;
    let latest = owner.ok("list_events", json!({ "subject": id, "newest_first": true })).await;
    let types = column(&latest["items"], "type");
    assert_eq!([&types[0], &types[1]], ["audit.member_erased", "member.removed"]);
    assert_ne!(types[2], "member.removed");
    assert_eq!(latest["items"][0]["actor"], owner.member_id().await);

    let again = Browser::new(&server.url);
    through_github(&again, "/", &at_work).await.location();
    again.post("/account/join", &[("org", &owner.org().await)]).await.says(403, "invitation");
}

//! One repository is one project, and a write that makes a project says so.

use serde_json::json;

use crate::harness::*;

#[tokio::test]
async fn a_repositorys_other_addresses_name_its_project() {
    let (_server, owner) = Server::start().await;
    for addresses in [
        &[
            "https://acme.visualstudio.com/DefaultCollection/Web/_git/shop",
            "https://acme.visualstudio.com/Web/_git/shop",
            "acme@vs-ssh.visualstudio.com:v3/acme/Web/shop",
            "https://acme@dev.azure.com/acme/Web/_git/shop",
        ][..],
        &["https://example.com/acme/shop", "git@example.com-work:acme/shop.git"],
    ] {
        let mut projects = Vec::new();
        for address in addresses {
            let memory = json!({ "content": "Use pnpm.", "project": address });
            projects.push(owner.ok("remember", memory).await["project"].take());
        }
        assert!(projects.iter().all(|project| *project == projects[0]), "{projects:?}");
    }
    assert_eq!(owner.listed("list_projects", json!({})).await.len(), 2);
}

#[tokio::test]
async fn an_ssh_alias_with_capitals_leads_to_its_host() {
    let (_server, owner) = Server::start().await;
    owner
        .ok("create_project", json!({ "slug": "ours", "remotes": ["example.com/acme/shop"] }))
        .await;
    let clone = Terminal::of(&owner).in_checkout();
    let home = clone.path().to_str().unwrap().to_owned();
    clone.write(".ssh/config", "Host Work\n  HostName example.com\n");
    clone.git(&["remote", "set-url", "origin", "git@Work:acme/shop.git"]);
    assert_eq!(clone.with("HOME", &home).json(&["remember", "Use pnpm."]).await["project"], "ours");
}

#[tokio::test]
async fn a_write_that_creates_a_project_says_so_once() {
    let (_server, owner) = Server::start().await;
    let plan = json!({ "title": "Plan", "project": "example.com/a/web" });
    let created = owner.ok("create_plan", plan.clone()).await["created_projects"].take();
    assert_eq!([&created[0]["slug"], &created[0]["remote"]], ["web", "example.com/a/web"]);
    assert_eq!(owner.ok("create_plan", plan).await.get("created_projects"), None);

    let dry_run = json!({ "path": "a.md", "text": "Use pnpm.", "project": "example.com/a/api" });
    assert_eq!(owner.ok("import_file", dry_run).await.get("created_projects"), None);
    let memory = json!({ "content": "Use pnpm.", "project": "example.com/a/api" });
    let reply = owner.tool("remember", memory).await.unwrap();
    assert_eq!(column(&reply["created_projects"], "slug"), json!(["api"]));

    let terminal = Terminal::of(&owner).in_checkout();
    for is_first in [true, false] {
        let said = terminal.run(&["remember", "Use pnpm."], b"").await.stderr;
        assert_eq!(String::from_utf8_lossy(&said).contains("Created the project `shop`"), is_first);
    }
}

use std::os::unix::fs::PermissionsExt;

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::json;

use crate::harness::*;

#[tokio::test]
async fn one_command_serves_and_the_data_outlives_any_stop() {
    let terminal = Terminal::new();
    let served = terminal.serve().await;
    for file in ["owner.key", "agent.key"] {
        assert_eq!(
            terminal.path().join(file).metadata().unwrap().permissions().mode() & 0o777,
            0o600
        );
    }
    let agent = Caller::new(&terminal.read("server.url"), &terminal.read("agent.key"));
    assert_eq!(agent.ok("whoami", json!({})).await["scopes"], json!(["read", "write"]));
    let id = agent.remember(PRICE_CACHE).await;
    agent.call("remember", json!({ "content": agent.key })).await.is("secret_detected", "");
    terminal.fails(&["serve", "--listen", "127.0.0.1:0"], "another Teamlore server").await;
    let second = terminal.json(&["admin", "org", "create", "second"]).await;
    assert!(agent.with_key(text(&second["key"])).recall(PRICE_CACHE).await.is_empty());
    assert!(!terminal.read("serve.log").contains("tlk_"));

    let postgres =
        terminal.read("postgres/postmaster.pid").lines().next().unwrap().parse().unwrap();
    kill(Pid::from_raw(postgres), Signal::SIGKILL).unwrap();
    while !terminal.read("serve.log").contains("starting it again") {
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
    }
    while agent.call("whoami", json!({})).await.status != 200 {}

    served.stop(Signal::SIGKILL);
    let served = terminal.serve().await;
    assert!(terminal.ok(&["recall", "price cache"]).await.contains(&id));
    assert!(served.stop(Signal::SIGINT).success());
    assert!(!terminal.path().join("postgres/postmaster.pid").exists());

    assert!(terminal.ok(&["admin", "org", "list"]).await.contains("second"));
    assert!(!terminal.path().join("postgres/postmaster.pid").exists());
}

#[tokio::test]
async fn on_your_own_database_sigterm_lets_an_open_request_finish() {
    let terminal = Terminal::new().with("TEAMLORE_DATABASE_URL", &new_database().await);
    let served = terminal.serve().await;
    assert!(!terminal.path().join("postgres").exists());
    let owner = Caller::new(&terminal.read("server.url"), &terminal.read("owner.key"));
    let batch = owner.remember_all((0..100).map(|n| json!({ "content": format!("Fact {n}.") })));
    let interrupt = async {
        while owner.listed("browse_memory", json!({})).await.is_empty() {}
        served.signal(Signal::SIGTERM);
    };
    assert_eq!(tokio::join!(batch, interrupt).0.len(), 100);
    assert!(served.stop(Signal::SIGTERM).success());
    assert!(terminal.ok(&["admin", "org", "key", "default"]).await.starts_with("tlk_"));
}

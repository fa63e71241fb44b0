//! Nothing is lost, and nothing claims to be well, when a part fails or data is moved.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicUsize, Ordering},
};

use futures::{FutureExt, future::BoxFuture};
use nix::sys::signal::Signal;
use serde_json::{Value, json};
use teamlore_models::{Embedder, Piece, Prefixes, Priority, Profile};

use crate::harness::*;

/// The real model, which refuses texts about poison, panics at others, and can be made to hang.
struct Awkward {
    real: Arc<dyn Embedder>,
    profile: Profile,
    hangs: AtomicBool,
    panics: AtomicBool,
    hanging_calls: AtomicUsize,
}

impl Awkward {
    async fn named(name: &str) -> Arc<Self> {
        let (hangs, panics, hanging_calls) = Default::default();
        Arc::new(Self {
            real: embedder().await,
            profile: Profile::new(name, Prefixes::default()),
            hangs,
            panics,
            hanging_calls,
        })
    }
}

impl Embedder for Awkward {
    fn profile(&self) -> &Profile {
        &self.profile
    }

    fn split(&self, title: Option<&str>, content: &str) -> Vec<Piece> {
        self.real.split(title, content)
    }

    fn embed(
        &self,
        texts: Vec<String>,
        priority: Priority,
    ) -> BoxFuture<'_, anyhow::Result<Vec<Vec<f32>>>> {
        async move {
            assert!(
                priority == Priority::Query || !self.panics.load(Ordering::Relaxed),
                "on purpose"
            );
            anyhow::ensure!(!texts.concat().contains("poison"), "it answered 500");
            if self.hangs.load(Ordering::Relaxed) {
                self.hanging_calls
                    .fetch_add(usize::from(texts[0].starts_with("Item")), Ordering::Relaxed);
                tokio::time::sleep(std::time::Duration::from_secs(3)).await;
                anyhow::bail!("it timed out");
            }
            self.real.embed(texts, priority).await
        }
        .boxed()
    }
}

async fn server_with(embedder: &Arc<Awkward>) -> (Server, Caller) {
    let database = Some(new_database().await);
    Server::with(Setup { database, embedder: Some(embedder.clone()), ..Setup::default() }).await
}

async fn doctor(owner: &Caller) -> String {
    String::from_utf8(Terminal::of(owner).run(&["doctor"], b"").await.stdout).unwrap()
}

#[tokio::test]
async fn one_refused_text_holds_up_no_other() {
    let (server, owner) = server_with(&Awkward::named("awkward").await).await;
    server.set_embedder_down(true);
    let refused = owner.remember("A poison pill.").await;
    let first = owner.remember("The timeout is 30 seconds.").await;
    let second = owner.remember("The timeout is 60 seconds.").await;
    assert!(doctor(&owner).await.contains("3 memories wait for links"));
    server.set_embedder_down(false);
    server.run_jobs().await;
    assert_eq!(owner.get(&first).await["conflicts_with"], json!([second]));
    assert_eq!(owner.recall("pill").await, [refused]);
    let said = doctor(&owner).await;
    assert!(
        said.contains("the model refuses 1 passage") && said.contains("0 memories wait"),
        "{said}"
    );
}

#[tokio::test]
async fn a_hanging_embedder_is_not_waited_for_once_an_item() {
    let embedder = Awkward::named("awkward").await;
    let (_server, owner) = server_with(&embedder).await;
    embedder.hangs.store(true, Ordering::Relaxed);
    owner
        .remember_all((0..100).map(|number| json!({ "content": format!("Item {number}.") })))
        .await;
    // A batch has sixteen under way at once.
    assert!(embedder.hanging_calls.load(Ordering::Relaxed) <= 16);
    embedder.hangs.store(false, Ordering::Relaxed);
    assert_eq!(owner.ok("server_status", json!({})).await["embedder_works"], true);
    assert_eq!(
        owner.ok("remember", json!({ "content": PRICE_CACHE })).await["embedding_pending"],
        false
    );
}

#[tokio::test]
async fn a_panic_costs_one_run_of_one_job_and_doctor_tells() {
    let embedder = Awkward::named("awkward").await;
    let (server, owner) = server_with(&embedder).await;
    server.set_embedder_down(true);
    owner.remember(PRICE_CACHE).await;
    server.set_embedder_down(false);
    embedder.panics.store(true, Ordering::Relaxed);
    server.run_jobs().await;
    assert!(doctor(&owner).await.contains("the job `embed` fails"));
    embedder.panics.store(false, Ordering::Relaxed);
    server.pass_days(1);
    server.run_jobs().await;
    assert!(!doctor(&owner).await.contains("failed"));
}

#[tokio::test]
async fn doctor_tells_of_a_new_model_that_fails_and_of_a_database_that_takes_no_writes() {
    let database = new_database().await;
    let (_old, owner) =
        Server::with(Setup { database: Some(database.clone()), ..Setup::default() }).await;
    owner.remember(PRICE_CACHE).await;
    let (new, _) = Server::with(Setup {
        database: Some(database.clone()),
        embedder: Some(Awkward::named("next").await),
        previous_embedder: Some(embedder().await),
        ..Setup::default()
    })
    .await;
    new.set_embedder_down(true);
    let said = doctor(&Caller::new(&new.url, &owner.key)).await;
    assert!(
        said.contains("next, which is to take over, does not answer")
            && !said.contains("writes fail"),
        "{said}"
    );

    let read_only = "DO $$ BEGIN EXECUTE format('ALTER DATABASE %I SET default_transaction_read_only = on', current_database()); END $$;
        SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()";
    run(&mut connect(&database).await, read_only).await.unwrap();
    assert!(doctor(&owner).await.contains("writes fail: The database is read-only"));
}

#[tokio::test]
async fn one_anonymous_client_uses_up_only_its_own_sign_ins() {
    let (_server, owner) = Server::start().await;
    let start = async |address: &str| {
        let client = owner.with_key("").with_header("X-Forwarded-For", address);
        Reply::to(
            client
                .request("POST", "/oauth/device")
                .form(&[("client_id", teamlore_core::identity::oauth::CLI)]),
        )
        .await
        .status
    };
    let mut tries = 0;
    while start("203.0.114.1").await == 200 {
        tries += 1;
        assert!(tries < 5_000);
    }
    assert_eq!(start("203.0.114.2").await, 200);
}

#[tokio::test]
async fn merging_projects_keeps_their_failure_history() {
    let (server, owner) = Server::start().await;
    let report = async |project: &str| {
        let log =
            json!({ "project": format!("example.com/a/{project}"), "log": "error: it broke" });
        owner.ok("report_failures", log).await["failures"][0].take()
    };
    let first = report("old").await;
    owner.ok("resolve_failure", json!({ "id": first["id"] })).await;
    server.pass_days(7);
    report("old").await;
    report("new").await;
    let history = async || owner.ok("health_report", json!({})).await["failures"]["trend"].take();
    let before = history().await;
    owner.ok("merge_projects", json!({ "project": "old", "into": "new" })).await;
    assert_eq!(history().await, before);
    let merged = owner.ok("list_failures", json!({})).await["items"][0].take();
    assert_eq!(
        [&merged["count"], &merged["returns"], &merged["first_seen_at"]],
        [&json!(3), &json!(1), &first["first_seen_at"]]
    );
}

#[tokio::test]
async fn an_org_that_gets_its_own_export_back_keeps_everyones_private_memories() {
    let database = new_database().await;
    let (_server, owner) =
        Server::with(Setup { database: Some(database.clone()), ..Setup::default() }).await;
    let member = owner.person("member").await;
    let private = |content: &str| json!({ "content": content, "visibility": "private" });
    let team = owner.remember(PRICE_CACHE).await;
    let kept = member.remember(private("A private zebra.")).await;
    member.change("confirm_private", &kept, json!({})).await;
    member.ok("link", json!({ "id": kept, "kind": "depends_on", "to": team })).await;
    let shared = member.remember(private("Shared later.")).await;
    member.change("share", &shared, json!({})).await;
    let own = owner.remember(private("The admin's own.")).await;
    owner.change("confirm_private", &own, json!({})).await;
    let terminal = Terminal::of(&owner).with("TEAMLORE_DATABASE_URL", &database);
    terminal.ok(&["export", "org.jsonl"]).await;

    let mut later = private("In a project that the file lacks.");
    later["project"] = "example.com/a/b".into();
    let later = member.remember(later).await;
    let all = async || {
        let mut all = Vec::<Value>::new();
        for (caller, id) in
            [(&member, &kept), (&member, &shared), (&member, &later), (&owner, &own)]
        {
            all.push(caller.ok("history", json!({ "id": id })).await);
        }
        all.push(member.ok("list_links", json!({ "id": kept })).await);
        all
    };
    let before = all().await;
    terminal.ok(&["admin", "import", "org.jsonl", "--yes"]).await;
    assert_eq!(all().await, before);
    assert_eq!(member.recall("zebra").await, [kept.as_str()]);
    assert!(owner.recall("zebra").await.is_empty());
}

#[tokio::test]
async fn a_follower_misses_nothing_that_is_written_after_a_restore() {
    let terminal = Terminal::new();
    let served = terminal.serve().await;
    let backup = terminal.ok(&["admin", "backup"]).await.trim().to_owned();
    for content in ["One.", "Two.", "Three."] {
        terminal.ok(&["remember", content]).await;
    }
    let follower = || Caller::new(&terminal.read("server.url"), &terminal.read("owner.key"));
    let cursor =
        follower().ok("list_events", json!({ "newest_first": true })).await["items"][0]["seq"]
            .take();
    follower()
        .call("list_events", json!({ "cursor": 1_000 }))
        .await
        .is("invalid_state", "past the end");
    served.stop(Signal::SIGTERM);

    // As `pg_restore` by hand would, with nothing to tell the server.
    let folders =
        teamlore_embedded_pg::Folders { data: terminal.path().into(), cache: cache_folder() };
    teamlore_embedded_pg::Postgres::start(&folders)
        .await
        .unwrap()
        .restore(backup.as_ref())
        .unwrap();
    for _restart in 0..2 {
        let _served = terminal.serve().await;
        terminal.ok(&["remember", "After the restore."]).await;
        let events = follower().ok("list_events", json!({ "cursor": cursor })).await;
        assert_eq!(column(&events["items"], "type"), json!(["org.restored", "memory.created"]));
    }
}

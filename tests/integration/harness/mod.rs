//! A server for each test, on one PostgreSQL and one model for them all.

mod binary;
mod browser;
mod caller;
pub mod repository;
mod shared;

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicUsize, Ordering},
};

use futures::{FutureExt, future::BoxFuture};
use teamlore_api::{
    App, Models, Settings, Store, StoreOptions, jobs,
    operator::orgs::{
        NewOrg, {self},
    },
};
use teamlore_models::{ChatModel, Embedder, Piece, Priority, Profile};
use tokio::{
    net::TcpListener,
    sync::{Semaphore, SemaphorePermit},
};

pub use self::{
    binary::Terminal,
    browser::{Browser, PASSWORD, parameter},
    caller::{Caller, Reply, column, ids, text},
    shared::{
        as_superuser, cache_folder, connect, database_url, embedder, new_database, plain_database,
        run, with_plain_owner,
    },
};

pub const PRICE_CACHE: &str =
    "Warm the price cache before switching traffic, or checkout times out for the first minute.";

pub fn unique(prefix: &str) -> String {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    format!("{prefix}{}", NEXT.fetch_add(1, Ordering::Relaxed))
}

/// Serves a stand-in for another service on loopback, and returns its URL.
pub async fn stand_in(routes: impl FnOnce(String) -> axum::Router) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, routes(url.clone())).into_future());
    url
}

/// The real model, with a switch that makes it fail.
struct Breakable(Arc<dyn Embedder>, Arc<AtomicBool>);

impl Embedder for Breakable {
    fn profile(&self) -> &Profile {
        self.0.profile()
    }

    fn split(&self, title: Option<&str>, content: &str) -> Vec<Piece> {
        self.0.split(title, content)
    }

    fn embed(
        &self,
        texts: Vec<String>,
        priority: Priority,
    ) -> BoxFuture<'_, anyhow::Result<Vec<Vec<f32>>>> {
        if self.1.load(Ordering::Relaxed) {
            async { anyhow::bail!("switched off") }.boxed()
        } else {
            self.0.embed(texts, priority)
        }
    }
}

#[derive(Default)]
pub struct Setup {
    /// The shared database if none. Jobs are global, so a test that runs them needs its own.
    pub database: Option<String>,
    pub trial_migrations: Vec<sqlx::migrate::Migration>,
    pub connections: Option<u32>,
    pub rate_limit: u32,
    pub providers: Vec<teamlore_api::Provider>,
    pub trusts_loopback: bool,
    pub embedder: Option<Arc<dyn Embedder>>,
    pub previous_embedder: Option<Arc<dyn Embedder>>,
    pub reranker: Option<teamlore_models::Reranker>,
    pub chat: Option<ChatModel>,
}

pub struct Server {
    pub app: Arc<App>,
    pub url: String,
    pub store: Store,
    embedder_down: Arc<AtomicBool>,
    _seat: SemaphorePermit<'static>,
}

impl Server {
    /// A server, and the owner of a new org on it.
    pub async fn start() -> (Self, Caller) {
        Self::with(Setup::default()).await
    }

    pub async fn on_own_database() -> (Self, Caller) {
        Self::with(Setup { database: Some(new_database().await), ..Setup::default() }).await
    }

    pub async fn with(setup: Setup) -> (Self, Caller) {
        // Keeps a machine with many cores within PostgreSQL's 100 connections.
        static SEATS: Semaphore = Semaphore::const_new(12);
        let seat = SEATS.acquire().await.unwrap();
        let options = StoreOptions {
            max_connections: setup.connections.unwrap_or(6),
            trial_migrations: setup.trial_migrations,
            ..StoreOptions::default()
        };
        let database = match setup.database {
            Some(own) => own,
            None => database_url().await,
        };
        let store = shared::open_store(&database, &options).await;
        let embedder_down = Arc::default();
        let embedder = Breakable(
            setup.embedder.unwrap_or(shared::embedder().await),
            Arc::clone(&embedder_down),
        );
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let settings = Settings {
            rate_limit: setup.rate_limit.try_into().ok(),
            providers: setup.providers,
            trusts_loopback: setup.trusts_loopback,
            ..Settings::at(url.parse().unwrap())
        };
        let app = App::new(
            store.clone(),
            Models {
                previous_embedders: Vec::from_iter(setup.previous_embedder),
                chat: setup.chat,
                reranker: setup.reranker,
                ..Models::only(Arc::new(embedder))
            },
            settings,
        );
        tokio::spawn(
            axum::serve(
                listener,
                teamlore_console::router(Arc::clone(&app))
                    .into_make_service_with_connect_info::<std::net::SocketAddr>(),
            )
            .into_future(),
        );
        let server = Self { app, url, store, embedder_down, _seat: seat };
        let owner = server.new_org().await;
        (server, owner)
    }

    pub async fn new_org(&self) -> Caller {
        let org = NewOrg::named(&self.store, &unique("org-").parse().unwrap()).await.unwrap();
        Caller::new(&self.url, org.commit().await.unwrap().expose())
    }

    pub async fn set_quota(&self, owner: &Caller, memories: i64) {
        let org = orgs::org(&self.store, &owner.org().await.parse().unwrap()).await.unwrap();
        orgs::save_limits(&self.store, &orgs::Org { memory_quota: Some(memories), ..org })
            .await
            .unwrap();
    }

    pub fn set_embedder_down(&self, down: bool) {
        self.embedder_down.store(down, Ordering::Relaxed);
    }

    pub fn pass_days(&self, days: i64) {
        self.app.clock.advance(chrono::TimeDelta::days(days));
    }

    pub fn in_days(&self, days: i64) -> String {
        (self.app.clock.now() + chrono::TimeDelta::days(days)).to_rfc3339()
    }

    pub async fn write_usage(&self) {
        jobs::write_usage(&self.app).await;
    }

    pub async fn run_jobs(&self) {
        while jobs::run_next_job(&self.app).await.unwrap() {}
    }
}

/// What a stream sends, up to and with `words`.
pub async fn read_until(stream: &mut reqwest::Response, words: &str) -> String {
    let mut read = String::new();
    while !read.contains(words) {
        let chunk = tokio::time::timeout(std::time::Duration::from_secs(120), stream.chunk()).await;
        read += str::from_utf8(&chunk.unwrap().unwrap().expect("the stream ended")).unwrap();
    }
    read
}

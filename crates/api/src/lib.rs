//! Teamlore's operations, the one dispatcher in front of them, and the ways in: REST and MCP.

pub mod admin;
mod anchors;
pub mod archive;
pub mod background;
mod backlog;
mod briefing;
mod catalog;
mod changes;
mod clock;
mod context;
mod conversations;
mod curator;
pub mod demo;
mod digest;
mod dispatch;
mod embedder;
mod events;
mod failures;
mod feedback;
mod graph;
mod history;
mod http;
mod imports;
mod indexer;
mod keys;
mod limiting;
mod links;
mod mcp;
mod members;
mod memories;
mod merges;
pub mod metrics;
pub mod oauth;
mod oidc;
mod operations;
mod outbound;
pub mod people;
mod policy;
mod projects;
mod proposals;
mod purge;
mod recall;
pub mod reembedding;
mod reindexing;
mod rejections;
mod review;
mod status;
mod tasks;
mod trusts;
mod usage;

use std::{num::NonZeroU32, sync::Arc};

use teamlore_core::{Result, id::OrgId};
use teamlore_models::{ChatModel, Embedder, Reranker};
use teamlore_store::{GlobalTx, OrgTx, Viewer, WriteTx};
pub use teamlore_store::{Options as StoreOptions, Store};
use tokio_util::sync::CancellationToken;
use url::Url;

pub use self::{
    clock::Clock,
    dispatch::{Entry, report},
    http::router,
    operations::{all as operations, named as operation},
};

#[derive(Clone, Debug)]
pub struct Settings {
    /// Where clients reach this server.
    pub public_url: Url,
    /// Requests a minute for one credential.
    pub rate_limit: Option<NonZeroU32>,
    pub providers: Vec<people::Provider>,
    /// Says that authorization replies carry `iss`. They always do, but some clients then fail.
    pub advertises_iss: bool,
    /// CI issuers that may be on a private network.
    pub private_issuers: Vec<String>,
    /// Lets URLs that others chose lead to this machine. Only tests set it.
    pub trusts_loopback: bool,
}

impl Settings {
    pub fn at(public_url: Url) -> Self {
        Self {
            public_url,
            rate_limit: None,
            providers: Vec::new(),
            advertises_iss: true,
            private_issuers: Vec::new(),
            trusts_loopback: false,
        }
    }

    /// The public URL, with no slash at its end.
    pub fn base(&self) -> &str {
        self.public_url.as_str().trim_end_matches('/')
    }
}

pub struct Models {
    pub embedder: Arc<dyn Embedder>,
    /// Serves each org whose vectors it made, until `embedder` has made them all again.
    pub previous_embedder: Option<Arc<dyn Embedder>>,
    pub reranker: Option<Reranker>,
    pub chat: Option<ChatModel>,
}

impl Models {
    pub fn only(embedder: Arc<dyn Embedder>) -> Self {
        Self { embedder, previous_embedder: None, reranker: None, chat: None }
    }
}

/// What all requests share. Nothing in it but unwritten read counts is lost in a restart.
pub struct App {
    store: Store,
    models: Models,
    embedders: Arc<indexer::Embedders>,
    target_model: tokio::sync::OnceCell<Arc<str>>,
    pub settings: Settings,
    pub clock: Clock,
    /// Ends event streams, which would otherwise hold up a shutdown.
    pub closing: CancellationToken,
    imports: backlog::Imports,
    failing_jobs: background::FailingJobs,
    limiters: limiting::Limiters,
    capacity: http::Capacity,
    metrics: metrics::Metrics,
    issuer_keys: trusts::IssuerKeys,
    usage: usage::UsageBuffer,
}

impl App {
    pub fn new(store: Store, models: Models, settings: Settings) -> Arc<Self> {
        Arc::new(Self {
            store,
            embedders: Arc::new(indexer::Embedders::of(&models)),
            models,
            target_model: tokio::sync::OnceCell::new(),
            settings,
            clock: Clock::default(),
            closing: CancellationToken::new(),
            imports: backlog::Imports::default(),
            failing_jobs: background::FailingJobs::default(),
            limiters: limiting::Limiters::default(),
            capacity: http::Capacity::default(),
            metrics: metrics::Metrics::default(),
            issuer_keys: trusts::IssuerKeys::default(),
            usage: usage::UsageBuffer::default(),
        })
    }

    async fn begin_global(&self) -> Result<GlobalTx> {
        self.store.begin_global(self.clock.now()).await
    }

    /// A transaction that sees all of one org.
    async fn begin(&self, org: OrgId) -> Result<OrgTx> {
        self.store.begin(Viewer::Server(org), self.clock.now()).await
    }

    async fn begin_write(&self, org: OrgId) -> Result<WriteTx> {
        self.store.begin_write(Viewer::Server(org), || self.clock.now()).await
    }
}

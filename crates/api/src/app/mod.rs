//! What all requests share, and the way from a request to the store. Nothing here knows an area.

pub(crate) mod capacity;
pub(crate) mod clock;
pub(crate) mod context;
pub(crate) mod dispatch;
pub(crate) mod embedder;
pub(crate) mod indexer;
pub(crate) mod metrics;
pub(crate) mod oidc;
pub(crate) mod outbound;
pub(crate) mod rate_limits;
pub(crate) mod settings;
pub(crate) mod threads;
pub(crate) mod usage_log;
pub(crate) mod work;

use std::sync::Arc;

use teamlore_core::{Result, id::OrgId};
use teamlore_models::{ChatModel, Embedder, Reranker};
use teamlore_store::{GlobalTx, OrgTx, Viewer, WriteTx};
use tokio_util::sync::CancellationToken;

use crate::{Clock, Settings, Store};

pub struct Models {
    pub embedder: Arc<dyn Embedder>,
    /// Each serves the orgs whose vectors it made, until `embedder` has made them all again.
    pub previous_embedders: Vec<Arc<dyn Embedder>>,
    pub reranker: Option<Reranker>,
    pub chat: Option<ChatModel>,
}

impl Models {
    pub fn only(embedder: Arc<dyn Embedder>) -> Self {
        Self { embedder, previous_embedders: Vec::new(), reranker: None, chat: None }
    }
}

/// What all requests share. Nothing in it but unwritten read counts is lost in a restart.
pub struct App {
    pub(crate) store: Store,
    pub(crate) models: Models,
    pub(crate) embedders: Arc<indexer::Embedders>,
    /// The name under which the current embedder's vectors are stored, once it has answered.
    pub(crate) target_model: tokio::sync::OnceCell<Arc<str>>,
    pub settings: Settings,
    pub clock: Clock,
    /// Ends event streams, which would otherwise hold up a shutdown.
    pub closing: CancellationToken,
    pub(crate) imports: work::Imports,
    pub(crate) failing_jobs: work::FailingJobs,
    pub(crate) limiters: rate_limits::Limiters,
    pub(crate) capacity: capacity::Capacity,
    pub(crate) metrics: metrics::Metrics,
    pub(crate) issuer_keys: oidc::IssuerKeys,
    pub(crate) usage: work::UsageBuffer,
    pub(crate) log_ends: work::LogEnds,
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
            imports: work::Imports::default(),
            failing_jobs: work::FailingJobs::default(),
            limiters: rate_limits::Limiters::default(),
            capacity: capacity::Capacity::default(),
            metrics: metrics::Metrics::default(),
            issuer_keys: oidc::IssuerKeys::default(),
            usage: work::UsageBuffer::default(),
            log_ends: work::LogEnds::new(10_000),
        })
    }

    pub(crate) async fn begin_global(&self) -> Result<GlobalTx> {
        self.store.begin_global(self.clock.now()).await
    }

    /// A transaction that sees all of one org.
    pub(crate) async fn begin(&self, org: OrgId) -> Result<OrgTx> {
        self.store.begin(Viewer::Server(org), self.clock.now()).await
    }

    pub(crate) async fn begin_write(&self, org: OrgId) -> Result<WriteTx> {
        self.store.begin_write(Viewer::Server(org), || self.clock.now()).await
    }
}

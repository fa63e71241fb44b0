//! Teamlore's operations, the one dispatcher in front of them, and the ways in: REST and MCP.

pub mod admin;
mod anchors;
pub mod background;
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
mod events;
mod failures;
mod feedback;
mod graph;
mod history;
mod http;
mod imports;
mod indexing;
mod keys;
mod links;
mod mcp;
mod members;
mod memories;
mod merges;
pub mod oauth;
mod oidc;
mod operations;
mod outbound;
pub mod people;
mod policy;
mod projects;
mod proposals;
mod recall;
mod review;
mod status;
mod tasks;
mod trusts;
mod usage;

use std::{
    num::NonZeroU32,
    sync::{Arc, OnceLock},
};

use governor::{DefaultDirectRateLimiter, DefaultKeyedRateLimiter, Quota, RateLimiter};
use teamlore_core::{Code, Error, Result, id::KeyId};
use teamlore_models::{ChatModel, Embedder};
use teamlore_store::Tx;
pub use teamlore_store::{Options as StoreOptions, Store};
use tokio_util::sync::CancellationToken;
use url::Url;

pub use self::{
    clock::Clock,
    dispatch::{Entry, report},
    http::router,
    operations::{all as operations, named as operation},
};

const STRANGERS_A_MINUTE: NonZeroU32 = NonZeroU32::new(600).expect("it is not zero");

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

/// What all requests share. Nothing in it but unwritten read counts is lost in a restart.
pub struct App {
    store: Store,
    embedder: Arc<dyn Embedder>,
    /// Of the embedder's first vector.
    dimensions: Arc<OnceLock<usize>>,
    chat: Option<ChatModel>,
    pub settings: Settings,
    pub clock: Clock,
    /// Ends event streams, which would otherwise hold up a shutdown.
    pub closing: CancellationToken,
    limiter: Option<DefaultKeyedRateLimiter<KeyId>>,
    /// Shared by all who are not signed in, for requests that store or fetch something.
    strangers: DefaultDirectRateLimiter,
    issuer_keys: trusts::IssuerKeys,
    usage: usage::UsageBuffer,
}

impl App {
    pub fn new(
        store: Store,
        embedder: Arc<dyn Embedder>,
        chat: Option<ChatModel>,
        settings: Settings,
    ) -> Arc<Self> {
        Arc::new(Self {
            store,
            embedder,
            dimensions: Arc::default(),
            chat,
            limiter: settings.rate_limit.map(|limit| RateLimiter::keyed(Quota::per_minute(limit))),
            settings,
            clock: Clock::default(),
            closing: CancellationToken::new(),
            strangers: RateLimiter::direct(Quota::per_minute(STRANGERS_A_MINUTE)),
            issuer_keys: trusts::IssuerKeys::default(),
            usage: usage::UsageBuffer::default(),
        })
    }

    async fn begin_global(&self) -> Result<Tx> {
        self.store.begin_global(self.clock.now()).await
    }

    fn admit_stranger(&self) -> Result<()> {
        self.strangers.check().map_err(|_| {
            Error::new(Code::RateLimited, "The server is busy. Try again in a minute.")
        })
    }
}

//! Teamlore's operations, the one dispatcher in front of them, and the ways in: REST and MCP.

pub mod admin;
pub mod background;
mod briefing;
mod catalog;
mod changes;
mod clock;
mod context;
mod conversations;
mod curator;
mod dispatch;
mod events;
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
mod operations;
mod policy;
mod projects;
mod proposals;
mod recall;
mod review;
mod usage;

use std::{
    num::NonZeroU32,
    sync::{Arc, OnceLock},
};

use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use teamlore_core::id::KeyId;
use teamlore_models::{ChatModel, Embedder};
pub use teamlore_store::{Options as StoreOptions, Store};
use url::Url;

pub use self::{clock::Clock, dispatch::Entry, http::router, operations::all as operations};

#[derive(Clone, Debug)]
pub struct Settings {
    /// Where clients reach this server.
    pub public_url: Url,
    /// Requests a minute for one credential.
    pub rate_limit: Option<NonZeroU32>,
}

/// What all requests share. Nothing in it but unwritten read counts is lost in a restart.
pub struct App {
    store: Store,
    embedder: Arc<dyn Embedder>,
    /// Of the embedder's first vector.
    dimensions: Arc<OnceLock<usize>>,
    chat: Option<ChatModel>,
    settings: Settings,
    pub clock: Clock,
    limiter: Option<DefaultKeyedRateLimiter<KeyId>>,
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
            usage: usage::UsageBuffer::default(),
        })
    }
}

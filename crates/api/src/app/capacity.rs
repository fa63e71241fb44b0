//! How many requests one replica works on at once.

use std::sync::Arc;

use serde_json::Value;
use teamlore_core::{id::OrgId, limits::DEFAULT_PAGE_ITEMS};
use teamlore_store::OrgShares;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

const MAX_RUNNING: usize = 512;
const MAX_LARGE: usize = 4;
const MAX_EXPORTS: usize = 2;

pub(crate) struct Capacity {
    pub running: Semaphore,
    /// Requests with a large body wait for one of these, which bounds the memory that all hold.
    pub large: Arc<Semaphore>,
    /// One org has at most half of them.
    pub large_shares: OrgShares,
    /// An org builds one long page at a time, since each keeps a core busy.
    long_pages: OrgShares,
    /// Each export holds a database connection for as long as its client reads.
    pub exports: Arc<Semaphore>,
}

impl Default for Capacity {
    fn default() -> Self {
        Self {
            running: Semaphore::new(MAX_RUNNING),
            large: Semaphore::new(MAX_LARGE).into(),
            large_shares: OrgShares::new(MAX_LARGE / 2),
            long_pages: OrgShares::new(1),
            exports: Semaphore::new(MAX_EXPORTS).into(),
        }
    }
}

impl Capacity {
    /// Waits for the org's other long pages, if a list's `input` asks for one.
    pub async fn admit_page(&self, org: OrgId, input: &Value) -> Option<OwnedSemaphorePermit> {
        // In a query string, it is text.
        let limit = input["limit"].as_u64().or_else(|| input["limit"].as_str()?.parse().ok())?;
        if limit > DEFAULT_PAGE_ITEMS.into() {
            Some(self.long_pages.acquire(org).await)
        } else {
            None
        }
    }
}

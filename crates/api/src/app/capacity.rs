//! How many requests one replica works on at once.

use std::sync::Arc;

use teamlore_store::OrgShares;
use tokio::sync::Semaphore;

const MAX_RUNNING: usize = 512;
const MAX_LARGE: usize = 4;
const MAX_EXPORTS: usize = 2;

pub(crate) struct Capacity {
    pub running: Semaphore,
    /// Requests with a large body wait for one of these, which bounds the memory that all hold.
    pub large: Arc<Semaphore>,
    /// One org has at most half of them.
    pub large_shares: OrgShares,
    /// Each export holds a database connection for as long as its client reads.
    pub exports: Arc<Semaphore>,
}

impl Default for Capacity {
    fn default() -> Self {
        Self {
            running: Semaphore::new(MAX_RUNNING),
            large: Semaphore::new(MAX_LARGE).into(),
            large_shares: OrgShares::new(MAX_LARGE / 2),
            exports: Semaphore::new(MAX_EXPORTS).into(),
        }
    }
}

//! What this replica knows about work that is under way.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
    time::Instant,
};

use moka::sync::Cache;
use teamlore_core::id::OrgId;
use teamlore_store::{Job, UsageEntry};

/// The imports that are running, by org. An org's background linking waits for them, to leave them
/// the CPU.
pub(crate) struct Imports(Cache<OrgId, Arc<()>>);

impl Default for Imports {
    fn default() -> Self {
        Self(Cache::new(10_000))
    }
}

impl Imports {
    /// Counts an import as running until the result is dropped.
    pub fn start(&self, org: OrgId) -> Arc<()> {
        self.0.get_with(org, Arc::default)
    }

    pub fn is_running(&self, org: OrgId) -> bool {
        // The cache holds one reference, and `it` is a second. Any more belong to running imports.
        self.0.get(&org).is_some_and(|it| Arc::strong_count(&it) > 2)
    }
}

/// The jobs whose last run on this replica failed, for `doctor`.
#[derive(Default)]
pub(crate) struct FailingJobs(Mutex<Vec<(OrgId, Job)>>);

impl FailingJobs {
    pub fn record(&self, org: OrgId, job: Job, has_failed: bool) {
        let mut failing = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        failing.retain(|known| *known != (org, job));
        if has_failed {
            failing.push((org, job));
        }
    }

    pub fn count(&self) -> usize {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).len()
    }

    pub fn latest_in(&self, org: OrgId) -> Option<Job> {
        let failing = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        failing.iter().rfind(|(of, _)| *of == org).map(|(_, job)| *job)
    }
}

/// The end of an org's event log, and when it was read.
#[derive(Clone, Copy)]
pub(crate) struct LogEnd {
    pub seq: i64,
    pub read_at: Instant,
}

/// One for each followed org. All of the org's followers share it.
pub(crate) type LogEnds = Cache<OrgId, Arc<tokio::sync::Mutex<Option<LogEnd>>>>;

/// Entries of the usage log that `jobs::write_usage` has not written yet.
#[derive(Default)]
pub(crate) struct UsageBuffer(Mutex<HashMap<OrgId, Vec<UsageEntry>>>);

impl UsageBuffer {
    pub fn push(&self, org: OrgId, recall: UsageEntry) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(org).or_default().push(recall);
    }

    pub fn take(&self) -> HashMap<OrgId, Vec<UsageEntry>> {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }
}

//! Keeps one org from taking all of something that every org needs.

use std::{
    sync::{Arc, Mutex, PoisonError},
    time::{Duration, Instant},
};

use moka::sync::Cache;
use teamlore_core::{Code, Error, Result, id::OrgId};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

/// The same number of permits for each org.
pub struct OrgShares {
    by_org: Cache<OrgId, Arc<Semaphore>>,
    permits: usize,
}

impl OrgShares {
    pub fn new(permits: usize) -> Self {
        Self { by_org: Cache::builder().time_to_idle(Duration::from_secs(3_600)).build(), permits }
    }

    /// Waits behind the org's own earlier callers, and nobody else's.
    pub async fn acquire(&self, org: OrgId) -> OwnedSemaphorePermit {
        self.acquire_many(org, 1).await
    }

    pub(crate) fn has_room(&self, org: OrgId) -> bool {
        self.by_org.get(&org).is_none_or(|share| share.available_permits() > 0)
    }

    async fn acquire_many(&self, org: OrgId, count: usize) -> OwnedSemaphorePermit {
        let share = self.by_org.get_with(org, || Semaphore::new(self.permits).into());
        share.acquire_many_owned(count as u32).await.expect("a share is never closed")
    }
}

/// An org may use most of the pool while it is alone, and an eighth while others make requests too.
pub(crate) struct ConnectionShares {
    shares: OrgShares,
    /// How many permits a connection takes while its org is alone.
    cost_alone: usize,
    /// How many it takes while other orgs make requests too.
    cost_among_others: usize,
    latest_requests: Mutex<LatestRequests>,
}

/// The last two orgs that made a request, and when.
#[derive(Clone, Copy, Default)]
struct LatestRequests {
    last_org: Option<(OrgId, Instant)>,
    org_before: Option<(OrgId, Instant)>,
}

impl ConnectionShares {
    const RECENTLY: Duration = Duration::from_secs(2);
    const TIMEOUT: Duration = Duration::from_secs(60);

    /// On a sharded database it never gets more than that eighth. If its worker hangs, so do all the
    /// connections that it holds, and the orgs on other workers need the rest.
    pub fn of_pool(connections: u32, is_sharded: bool) -> Self {
        let most_among_others = (connections as usize / 8).max(2);
        let most_alone =
            if is_sharded { most_among_others } else { (connections as usize * 3 / 4).max(2) };
        // A semaphore's size is fixed, so the cost of a connection varies instead.
        let permits = most_alone * most_among_others;
        Self {
            shares: OrgShares::new(permits),
            cost_alone: permits / most_alone,
            cost_among_others: permits / most_among_others,
            latest_requests: Mutex::default(),
        }
    }

    pub fn note_request(&self, org: OrgId) {
        let mut latest = self.latest_requests.lock().unwrap_or_else(PoisonError::into_inner);
        if latest.last_org.is_some_and(|(last, _)| last != org) {
            latest.org_before = latest.last_org;
        }
        latest.last_org = Some((org, Instant::now()));
    }

    pub async fn acquire(&self, org: OrgId) -> Result<OwnedSemaphorePermit> {
        let latest = *self.latest_requests.lock().unwrap_or_else(PoisonError::into_inner);
        let is_among_others = [latest.last_org, latest.org_before]
            .iter()
            .flatten()
            .any(|(other, at)| *other != org && at.elapsed() < Self::RECENTLY);
        let cost = if is_among_others { self.cost_among_others } else { self.cost_alone };
        let permit = self.shares.acquire_many(org, cost);
        timeout(Self::TIMEOUT, permit).await.map_err(|_| {
            Error::new(
                Code::Unavailable,
                "This org has too many requests waiting. Try again shortly.",
            )
        })
    }
}

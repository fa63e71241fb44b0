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
    /// How many permits a connection takes, alone and among others.
    costs: [usize; 2],
    /// The last two orgs that made a request, and when.
    latest: Mutex<[Option<(OrgId, Instant)>; 2]>,
}

impl ConnectionShares {
    const RECENTLY: Duration = Duration::from_secs(2);
    const TIMEOUT: Duration = Duration::from_secs(60);

    /// On a sharded database it never gets more than that eighth. If its worker hangs, so do all the
    /// connections that it holds, and the orgs on other workers need the rest.
    pub fn of_pool(connections: u32, is_sharded: bool) -> Self {
        let among_others = (connections as usize / 8).max(2);
        let alone = if is_sharded { among_others } else { (connections as usize * 3 / 4).max(2) };
        Self {
            shares: OrgShares::new(alone * among_others),
            costs: [among_others, alone],
            latest: Mutex::default(),
        }
    }

    pub fn note_request(&self, org: OrgId) {
        let mut latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        if latest[0].is_some_and(|(last, _)| last != org) {
            latest[1] = latest[0];
        }
        latest[0] = Some((org, Instant::now()));
    }

    pub async fn acquire(&self, org: OrgId) -> Result<OwnedSemaphorePermit> {
        let latest = *self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        let is_among_others = latest
            .iter()
            .flatten()
            .any(|(other, at)| *other != org && at.elapsed() < Self::RECENTLY);
        let permit = self.shares.acquire_many(org, self.costs[usize::from(is_among_others)]);
        timeout(Self::TIMEOUT, permit).await.map_err(|_| {
            Error::new(
                Code::Unavailable,
                "This org has too many requests waiting. Try again shortly.",
            )
        })
    }
}

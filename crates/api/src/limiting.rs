//! Rate limits, for one credential and for its org. Each replica counts for itself.

use std::{num::NonZeroU32, sync::Arc, time::Duration};

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter, clock::Clock};
use moka::sync::Cache;
use teamlore_core::{Error, Result, access::Actor};

use crate::Settings;

/// An org's usual limit, in credentials' limits.
const ORG_SHARE: NonZeroU32 = NonZeroU32::new(5).expect("it is not zero");

pub(crate) struct Limiters(Cache<(String, NonZeroU32), Arc<DefaultDirectRateLimiter>>);

impl Default for Limiters {
    fn default() -> Self {
        Self(Cache::builder().max_capacity(100_000).time_to_idle(Duration::from_secs(120)).build())
    }
}

pub(crate) fn org_limit(settings: &Settings, actor: &Actor) -> Option<NonZeroU32> {
    let own = actor.org_rate_limit.and_then(|it| NonZeroU32::new(it.try_into().ok()?));
    own.or(settings.rate_limit.map(|it| it.saturating_mul(ORG_SHARE)))
}

impl Limiters {
    /// Counts a request by `who`, which messages call `noun`.
    pub fn count(&self, who: impl ToString, noun: &str, limit: Option<NonZeroU32>) -> Result<()> {
        let Some(limit) = limit else { return Ok(()) };
        let limiter = self.0.get_with((who.to_string(), limit), || {
            Arc::new(RateLimiter::direct(Quota::per_minute(limit)))
        });
        limiter.check().map_err(|until| {
            Error::rate_limited(
                format!("{noun} may make {limit} requests a minute. Slow down."),
                until.wait_time_from(limiter.clock().now()),
            )
        })
    }
}

//! The one source of time, so that expiry is tested without sleeping.

use std::sync::atomic::{AtomicI64, Ordering};

use chrono::{DateTime, SubsecRound, TimeDelta, Utc};

#[derive(Debug, Default)]
pub struct Clock {
    seconds_ahead: AtomicI64,
}

impl Clock {
    /// In whole microseconds, as PostgreSQL stores it.
    pub fn now(&self) -> DateTime<Utc> {
        Utc::now().trunc_subsecs(6) + TimeDelta::seconds(self.seconds_ahead.load(Ordering::Relaxed))
    }

    pub fn advance(&self, by: TimeDelta) {
        self.seconds_ahead.fetch_add(by.num_seconds(), Ordering::Relaxed);
    }
}

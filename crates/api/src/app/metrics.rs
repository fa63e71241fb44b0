//! Counts and times of requests.

use std::time::Duration;

use prometheus_client::metrics::{
    counter::Counter,
    family::Family,
    histogram::{Histogram, exponential_buckets},
};

type Labels = Vec<(&'static str, String)>;

pub(crate) struct Metrics {
    pub requests: Family<Labels, Counter>,
    pub seconds: Family<Labels, Histogram>,
}

impl Default for Metrics {
    fn default() -> Self {
        Self {
            requests: Family::default(),
            seconds: Family::new_with_constructor(|| {
                Histogram::new(exponential_buckets(0.005, 2.0, 12))
            }),
        }
    }
}

impl Metrics {
    pub fn count(&self, route: String, status: u16, took: Duration) {
        self.requests
            .get_or_create(&vec![("route", route.clone()), ("status", status.to_string())])
            .inc();
        self.seconds.get_or_create(&vec![("route", route)]).observe(took.as_secs_f64());
    }
}

//! Timing, and printing one figure beside another.

use std::time::Instant;

use anyhow::Result;

/// Measured times, in milliseconds.
#[derive(Default)]
pub struct Times(pub Vec<f64>);

impl Times {
    /// Runs `work`, and records how long it took if it succeeds.
    pub async fn time<T, E: Into<anyhow::Error>>(
        &mut self,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T> {
        let started = Instant::now();
        let value = work.await.map_err(Into::into)?;
        self.0.push(started.elapsed().as_secs_f64() * 1_000.0);
        Ok(value)
    }

    pub fn percentile(&self, percent: usize) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted.get(sorted.len() * percent / 100).copied().unwrap_or(f64::NAN)
    }
}

/// Prints a figure, the `other` that it is compared with, and their ratio. `against` labels the other.
pub fn report(what: &str, value: f64, against: &str, other: f64) {
    println!("{what:<52}{value:>9.1}  {against:<18}{other:>9.1}  ratio {:.2}", value / other);
}

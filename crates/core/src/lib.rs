//! Teamlore's domain types, operation contracts and pure rules. Nothing here does I/O.

pub mod activity;
pub mod code;
pub mod graph;
pub mod identity;
pub mod memories;
pub mod operation;
mod primitives;
pub mod projects;
pub mod review;
pub mod search;
pub mod sources;
pub mod tasks;
pub mod text;

pub use self::primitives::{
    access, addresses,
    error::{Code, Error, Problem, Result, require_version},
    id, limits, page, policy, time,
};

#[cfg(test)]
mod testing {
    use proptest::test_runner::{Config, RngSeed};

    pub fn seeded() -> Config {
        Config { rng_seed: RngSeed::Fixed(7411), failure_persistence: None, ..Config::default() }
    }
}

//! Teamlore's domain types, operation contracts and pure rules. Nothing here does I/O.

pub mod access;
pub mod addresses;
pub mod anchors;
pub mod briefing;
pub mod catalog;
pub mod conflicts;
pub mod conversations;
pub mod curator;
pub mod digest;
mod error;
pub mod events;
pub mod failures;
pub mod feedback;
pub mod graph;
pub mod history;
pub mod id;
pub mod imports;
pub mod keys;
pub mod limits;
pub mod links;
pub mod markdown;
pub mod members;
pub mod memories;
pub mod merges;
pub mod oauth;
pub mod offline;
pub mod operation;
pub mod page;
pub mod people;
pub mod policy;
pub mod projects;
pub mod proposals;
pub mod recall;
pub mod review;
pub mod skills;
pub mod status;
pub mod tasks;
pub mod text;
pub mod time;
pub mod trusts;
pub mod usage;

pub use error::{Code, Error, Problem, Result, require_version};

#[cfg(test)]
mod testing {
    use proptest::test_runner::{Config, RngSeed};

    pub fn seeded() -> Config {
        Config { rng_seed: RngSeed::Fixed(7411), failure_persistence: None, ..Config::default() }
    }
}

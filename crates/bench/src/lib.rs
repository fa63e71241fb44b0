//! The workloads that the benchmarks time, and that the tests run untimed.

pub mod repetitive;
pub mod scenarios;

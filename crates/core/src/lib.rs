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

use macro_rules_attribute::apply;

#[cfg(test)]
use self::primitives::testing;
use self::primitives::word_enum::word_enum;

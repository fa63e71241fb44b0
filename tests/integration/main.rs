//! Tests against a real PostgreSQL, the real model and the real binary. Each has an org of its own.

mod access;
mod cli;
mod conflicts;
mod curating;
mod curator;
mod database;
mod feedback;
mod harness;
mod history;
mod idempotency;
mod input;
mod invariants;
mod links;
mod mcp;
mod memories;
mod merges;
mod org;
mod proposals;
mod queue;
mod review;
mod search;
mod serve;
mod sweep;
mod usage;

//! Tests against a real PostgreSQL, the real model and the real binary. Each has an org of its own.

mod access;
mod cli;
mod database;
mod harness;
mod idempotency;
mod input;
mod mcp;
mod memories;
mod org;
mod review;
mod search;
mod serve;
mod sweep;

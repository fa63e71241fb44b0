//! Orgs, their members, and every way to prove who one is.

pub(crate) mod accounts;
mod erasing;
pub(crate) mod keys;
pub(crate) mod members;
pub(crate) mod oauth;
pub(crate) mod orgs;
pub(crate) mod tickets;
pub(crate) mod trusts;

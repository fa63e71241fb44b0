//! identity

pub(crate) mod accounts;
pub(crate) mod keys;
pub(crate) mod members;
pub(crate) mod oauth;
pub(crate) mod orgs;
pub(crate) mod tickets;
pub(crate) mod trusts;

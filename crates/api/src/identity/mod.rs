//! Who may come in: members, keys, signing in, OAuth and trusted CI systems.

pub(crate) mod authentication;
pub(crate) mod erasing;
pub(crate) mod keys;
pub(crate) mod members;
pub mod oauth;
pub mod sign_in;
pub(crate) mod trusts;

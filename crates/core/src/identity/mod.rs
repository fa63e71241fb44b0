//! Who may come in: members, their accounts and keys, OAuth apps and trusted CI systems.

pub mod accounts;
pub mod keys;
pub mod members;
pub mod oauth;
pub mod trusts;

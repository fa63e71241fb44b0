//! What every area builds on: ids, errors, limits, paging, time, who is acting, and the org's policy.

pub mod access;
#[cfg(test)]
mod access_tests;
pub mod addresses;
pub mod error;
pub mod id;
pub mod limits;
pub mod page;
pub mod policy;
#[cfg(test)]
pub mod testing;
pub mod time;
pub(crate) mod word_enum;

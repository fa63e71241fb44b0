//! What runs in CI: checking a pull request, reporting the default branch, and wording what was found.

pub mod anchors;
pub mod check;
mod comment;
pub mod commits;
mod files;
pub mod findings;

//! GitHub and GitLab, and what runs in CI: checking a pull request, reporting the default branch, and learning its history.

pub mod anchors;
mod api;
pub mod check;
mod comment;
pub mod commits;
mod files;
pub mod findings;
mod github;
mod gitlab;
pub mod host;
pub mod job;
pub mod pull_requests;

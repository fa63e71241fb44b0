//! Recall, the briefing, and the upkeep of the indexes that they read.

mod anchored;
pub(crate) mod briefing;
mod commits;
pub(crate) mod quoting;
pub(crate) mod recall;
pub mod reembedding;
pub(crate) mod reindexing;
mod retrieval;

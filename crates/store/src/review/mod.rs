//! Proposals, votes, the review queue, and what the curator and the digest read.

pub(crate) mod curator;
pub(crate) mod decisions;
pub(crate) mod details;
pub(crate) mod digest;
pub(crate) mod proposals;
pub(crate) mod queue;
pub(crate) mod votes;

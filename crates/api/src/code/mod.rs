//! Anchors, branch notes, what a merge brings in, and CI failures.

pub(crate) mod anchors;
pub(crate) mod failures;
pub(crate) mod merged;
pub(crate) mod notes;

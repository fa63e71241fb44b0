//! Anchors, memory files, and CI failures.

pub(crate) mod anchors;
pub(crate) mod failures;
pub(crate) mod files;
pub(crate) mod mending;

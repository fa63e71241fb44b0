//! Anchors and CI failures.

pub(crate) mod anchors;
pub(crate) mod failures;

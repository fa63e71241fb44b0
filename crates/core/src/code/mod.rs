//! Memories and the code: anchors, which show when one has stopped being true, and CI failures.

pub mod anchors;
pub mod failures;
pub mod notes;
pub mod quotes;

//! Memories and the code: their files, their anchors, and CI failures.

pub mod anchors;
pub mod failures;
pub mod files;
pub mod quotes;

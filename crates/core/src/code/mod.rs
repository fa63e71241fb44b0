//! Memories and the code: their files, their anchors, and CI failures.

pub mod anchors;
pub mod failures;
pub mod files;
pub mod line_changes;
pub mod mistakes;
pub mod quotes;
pub mod source;
pub mod standing;

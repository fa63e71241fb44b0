//! What pipelines report about the code: its files, anchors that broke, and failures.

pub(crate) mod anchors;
mod branches;
pub(crate) mod failures;
pub(crate) mod reported_files;
pub(crate) mod written_files;

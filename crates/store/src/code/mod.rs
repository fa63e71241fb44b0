//! What pipelines report about the code: anchors that broke, and failures.

pub(crate) mod anchors;
pub(crate) mod failures;
pub(crate) mod notes;

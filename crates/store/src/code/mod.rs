//! code

pub(crate) mod anchors;
pub(crate) mod failures;

//! activity

pub(crate) mod events;
pub(crate) mod status;
pub(crate) mod usage;

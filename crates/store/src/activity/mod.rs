//! What has happened in an org: the event log, usage and health.

pub(crate) mod events;
mod hooks;
pub(crate) mod status;
pub(crate) mod usage;

//! The event log, usage, and the health of an org and its server.

pub(crate) mod events;
pub(crate) mod health;
pub(crate) mod status;
pub(crate) mod usage;

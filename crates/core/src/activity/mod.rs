//! What has happened: the event log, usage, and the health of an org and its server.

pub mod events;
pub mod health;
pub mod hooks;
pub mod status;
pub mod usage;

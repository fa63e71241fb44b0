//! Finding memories: recall, the briefing, and both with no server.

pub mod briefing;
pub mod local;
pub mod offline;
pub mod ranking;
pub mod recall;
pub mod vectors;

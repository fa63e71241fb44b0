//! Finding memories: recall, the briefing, and recall from a local copy.

pub mod briefing;
pub mod offline;
pub mod recall;
pub mod vectors;

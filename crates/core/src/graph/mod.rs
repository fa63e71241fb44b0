//! The knowledge graph: entities, the relationships between them, and their memories.
//!
//! Nothing here is reviewed. It leads recall to memories, and is never knowledge itself.

mod entities;
pub mod names;
pub mod reach;
mod relationships;

pub use self::{entities::*, relationships::*};

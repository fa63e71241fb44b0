//! The knowledge graph: entities, the relationships between them, and their memories.
//!
//! Nothing here is reviewed. It leads recall to memories, and is never knowledge itself.

mod entities;
pub mod names;
pub mod reach;
mod relationships;

use self::entities::check_type;
pub use self::{
    entities::{
        CreateEntity, DeleteEntity, Entity, EntityDetail, GetEntity, LinkEntity, ListEntities,
        MergeEntities, UpdateEntity,
    },
    relationships::{Graph, Relate, Relationship, Subgraph, Unrelate},
};

//! The knowledge graph: entities, their relationships, and the memories that mention them.

pub(crate) mod entities;
pub(crate) mod mentions;
pub(crate) mod relationships;

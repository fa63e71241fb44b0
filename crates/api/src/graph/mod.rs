//! The knowledge graph.

mod entities;
mod relationships;

use self::entities::require_not_archived;
pub(crate) use self::{
    entities::{
        create, create_extracted, delete, get, is_restricted, link, list, merge, named, update,
    },
    relationships::{reach, relate, subgraph, unrelate},
};

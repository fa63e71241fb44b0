//! The knowledge graph.

mod entities;
mod relationships;

pub(crate) use self::{
    entities::{
        create, create_extracted, delete, ends_of_link, get, insert, link, list, merge, named,
        namesake, new_entity, update,
    },
    relationships::{ends, reach, relate, save_relationship, subgraph, unrelate},
};

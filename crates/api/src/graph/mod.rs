//! The knowledge graph.

mod entities;
mod relationships;

pub(crate) use self::{entities::*, relationships::*};

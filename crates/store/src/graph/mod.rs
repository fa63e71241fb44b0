//! graph

pub(crate) mod entities;
pub(crate) mod mentions;
pub(crate) mod relationships;

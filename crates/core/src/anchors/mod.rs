//! Anchors tie a memory to code, so that a pipeline can tell when it has stopped being true.

mod paths;
pub mod quotes;
mod reports;

pub use self::{paths::*, reports::*};

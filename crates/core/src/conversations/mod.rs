//! Conversations: listing them, drawing memories from them, and fitting them to a model's window.

pub mod compaction;
mod extract;
pub mod gate;
mod messages;
pub mod named;
mod prepare;
pub mod rules;
mod sessions;
mod technical;

pub use self::{extract::*, messages::*, prepare::*, sessions::*};

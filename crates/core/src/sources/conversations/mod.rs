//! Conversations: listing them, drawing memories from them, and fitting them to a model's window.

#[cfg(test)]
mod case_tests;
pub mod compaction;
mod extract;
pub mod gate;
mod messages;
pub mod named;
mod prepare;
pub mod rules;
mod sessions;
mod technical;

use self::messages::check_messages;
pub use self::{
    extract::{
        DropReason, Dropped, Extract, Extracted, Lesson, NamedEntity, NamedRelationship, Reader,
    },
    messages::{Message, Role, error_line, paragraphs, read_transcript},
    prepare::{Prepare, Prepared, TokenUse},
    sessions::{GetSession, ListSessions, Session, SessionDetail},
};

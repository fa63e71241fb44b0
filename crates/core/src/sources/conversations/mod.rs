//! Conversations: listing them, drawing memories from them, and fitting them to a model's window.

#[cfg(test)]
mod case_tests;
pub mod compaction;
mod extract;
pub mod gate;
pub mod keeping;
mod messages;
pub mod named;
mod prepare;
pub mod rules;
mod sentences;
mod sessions;
mod technical;
mod transcripts;

use self::messages::check_messages;
pub use self::{
    extract::{
        DropReason, Dropped, Extract, Extracted, Lesson, NamedEntity, NamedRelationship, Reader,
    },
    messages::{Message, Role, error_line},
    prepare::{Prepare, Prepared, TokenUse},
    sentences::paragraphs,
    sessions::{GetSession, ListSessions, Session, SessionDetail},
    transcripts::Transcript,
};

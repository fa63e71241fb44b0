//! Turning a conversation into drafts.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Message, Transcript, check_messages, messages::hide_spans_or_warn};
use crate::{
    Error, Result,
    access::Scope,
    id::MemoryId,
    limits,
    memories::{Kind, Visibility, check_session},
    operation::{Effect, Method, Operation, Spec},
    projects::{ProjectRef, Slug},
    text::{secrets, shorten},
};
use crate::{apply, word_enum};

/// Rules, or the server's chat model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Reader {
    Rules,
    Model,
}

/// Store what a conversation taught as drafts. The conversation itself is stored only with `keep`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Extract {
    #[serde(default)]
    pub messages: Vec<Message>,
    /// Instead of `messages`: JSON, JSON Lines, or text with `User:` and `Assistant:` labels.
    pub transcript: Option<String>,
    pub project: Option<ProjectRef>,
    /// Your label for this conversation.
    pub session: Option<String>,
    /// A URL or commit; by default the message's number.
    pub source_ref: Option<String>,
    pub visibility: Option<Visibility>,
    /// By default the chat model, if the server has one.
    pub by: Option<Reader>,
    /// Also store what the user and the assistant said, as one draft document.
    #[serde(default)]
    pub keep: bool,
    /// Only show what would be stored.
    #[serde(default)]
    pub dry_run: bool,
    /// What `check` could not read, for the reply.
    #[serde(skip)]
    pub warnings: Vec<String>,
}

/// A statement that may be worth keeping.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Lesson {
    /// Null in a dry run.
    pub id: Option<MemoryId>,
    pub content: String,
    pub kind: Kind,
    /// Which message it came from, counted from 1.
    pub message: usize,
    #[serde(default)]
    pub conflicts_with: Vec<MemoryId>,
}

impl Lesson {
    pub fn new(content: String, kind: Kind, message: usize) -> Self {
        Self { id: None, content, kind, message, conflicts_with: Vec::new() }
    }
}

#[apply(word_enum)]
pub enum DropReason {
    Secret,
    /// Stored before, or said before in this conversation.
    Duplicate,
    /// A reviewer rejected the same text, or it was purged.
    Rejected,
    /// It came from the team's memory in the first place.
    Restated,
    /// Progress, guesses and instructions for this one task.
    PassingState,
    Chatter,
    /// More was found than one conversation may store.
    TooMany,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Dropped {
    /// Its start, with credentials masked.
    pub content: String,
    pub why: DropReason,
    pub message: usize,
    /// The memory that it repeats.
    pub id: Option<MemoryId>,
}

impl Dropped {
    pub fn new(content: &str, why: DropReason, message: usize) -> Self {
        const SHOWN_CHARS: usize = 160;
        // Masking comes before the last cut, because half a key no longer matches.
        let masked = secrets::mask(&shorten(content, limits::NOTE_CHARS));
        Self { content: shorten(&masked, SHOWN_CHARS), why, message, id: None }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct NamedEntity {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct NamedRelationship {
    pub from: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub to: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Extracted {
    pub by: Reader,
    pub project: Option<Slug>,
    pub results: Vec<Lesson>,
    /// With `keep`, the document that holds the conversation. Null in a dry run.
    #[serde(default)]
    pub document: Option<MemoryId>,
    /// The lines of the transcript that could not be read.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
    /// Up to 200, chatter last.
    pub dropped: Vec<Dropped>,
    pub dropped_in_all: usize,
    /// Added to the graph, unless the memories are private.
    pub entities: Vec<NamedEntity>,
    pub relationships: Vec<NamedRelationship>,
}

impl Operation for Extract {
    type Output = Extracted;
    const SPEC: Spec = Spec {
        name: "extract",
        scope: Scope::Write,
        effect: Effect::Writes,
        method: Method::Post,
        path: "/v1/extract",
    };
    const ALSO_NEEDS: &'static [Scope] = &[Scope::Read];
    const ITEMS_FAIL_ALONE: bool = true;

    fn check(&mut self) -> Result<()> {
        match (self.transcript.take(), self.messages.is_empty()) {
            (Some(transcript), true) => {
                limits::filled("transcript", &transcript, limits::BODY_BYTES)?;
                let transcript = Transcript::read(&transcript)?;
                self.messages = transcript.messages;
                self.warnings = transcript.warnings;
            }
            (None, false) => self.warnings.extend(hide_spans_or_warn(&mut self.messages)),
            _ => return Err(Error::invalid("Give either `messages` or `transcript`.")),
        }
        check_messages(&self.messages)?;
        limits::chars("source_ref", self.source_ref.as_deref(), limits::NOTE_CHARS)?;
        secrets::screen_text(self.source_ref.as_deref().unwrap_or_default(), "source_ref")?;
        check_session(&mut self.session)
    }
}

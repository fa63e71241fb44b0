//! Bringing a checkout's memory files up to date with the server.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Fields;
use crate::{
    Result,
    access::Scope,
    id::MemoryId,
    limits,
    memories::Status,
    operation::{Effect, Method, Operation, Spec},
    projects::ProjectRef,
};

/// List what `teamlore notes` may write: your drafts, and the files that are behind their memories. Stores nothing.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct WriteNotes {
    pub project: Option<ProjectRef>,
    /// Also the confirmed memories that have no file, and were not imported.
    #[serde(default)]
    pub all: bool,
    /// Also these, though they were kept out of the repository or have had a file.
    #[serde(default)]
    pub ids: Vec<MemoryId>,
}

/// A memory, and what its file should say.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Note {
    pub id: MemoryId,
    pub version: i32,
    pub status: Status,
    pub path: String,
    /// Null if the memory is gone.
    pub says: Option<Fields>,
    /// What the file said when it was last written or reported. Null for a new one.
    pub said: Option<Fields>,
    /// The file has been on the default branch.
    pub is_reported: bool,
    /// Where it was learned.
    pub branch: Option<String>,
    pub commit: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct WrittenNotes {
    pub notes: Vec<Note>,
    /// The SHA-256 of the text of each file whose memory was purged.
    pub purged: Vec<String>,
    /// What merged files will still wait for; null if merging confirms them.
    pub waiting_for: Option<String>,
}

impl Operation for WriteNotes {
    type Output = WrittenNotes;
    const SPEC: Spec = Spec {
        name: "write_notes",
        scope: Scope::Read,
        effect: Effect::Reads,
        method: Method::Post,
        path: "/v1/notes",
    };

    fn check(&mut self) -> Result<()> {
        limits::items("ids", &self.ids, limits::LIST_ITEMS)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct NoteVersion {
    pub id: MemoryId,
    pub version: i32,
}

/// Record which memories' files you have written, and withdraw your drafts whose files you have deleted.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct RecordNotes {
    #[serde(default)]
    pub written: Vec<NoteVersion>,
    #[serde(default)]
    pub withdrawn: Vec<NoteVersion>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct RecordedNotes {
    /// Leaves out a draft that has changed or been confirmed since.
    pub withdrawn: Vec<MemoryId>,
}

impl Operation for RecordNotes {
    type Output = RecordedNotes;
    const SPEC: Spec = Spec {
        name: "record_notes",
        scope: Scope::Write,
        effect: Effect::Writes,
        method: Method::Post,
        path: "/v1/notes/written",
    };
    const ALSO_NEEDS: &'static [Scope] = &[Scope::Read];
    const IS_REPEATABLE: bool = true;

    fn check(&mut self) -> Result<()> {
        limits::items("written", &self.written, limits::LIST_ITEMS)?;
        limits::items("withdrawn", &self.withdrawn, limits::LIST_ITEMS)
    }
}

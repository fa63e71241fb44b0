//! Branch notes: a branch's drafts and proposed changes, in a file that is reviewed with its pull request.

mod entry;
mod file;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::{
    entry::{Effect as NoteEffect, Entry, Target},
    file::{FOLDER, Parsed, Updated, is_notes_file, parse, path_for, update},
};
use crate::{
    Result,
    access::Scope,
    code::anchors::ReportedCommit,
    id::{MemoryId, ProposalId},
    limits,
    memories::{check_branch, check_commit},
    operation::{Effect, Method, Operation, Spec},
    projects::ProjectRef,
    text::secrets::screen_text,
};

/// The queue's `group` for all that was merged and still needs a reviewer.
pub const MERGED_GROUP: &str = "merged";
pub const MAX_ENTRIES: usize = limits::BATCH_ITEMS;

/// Bring a branch's notes file up to date with its team drafts and proposed changes. Stores nothing.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct WriteNotes {
    pub project: Option<ProjectRef>,
    /// Default: the `Teamlore-Branch` header's.
    pub branch: Option<String>,
    /// Also take the drafts of these branches, such as one that this was renamed from.
    #[serde(default)]
    pub from: Vec<String>,
    /// The file as it is now.
    #[serde(default)]
    pub text: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct WrittenNotes {
    /// Where the file belongs, from the repository's root.
    pub path: String,
    /// The whole file; empty if there is none and nothing to put in it.
    pub text: String,
    pub added: usize,
    /// Entries that nobody had edited, rewritten because their draft changed.
    pub updated: usize,
    /// Entries that nobody had edited, taken out because their draft or proposal is gone.
    pub removed: usize,
    /// What merged notes will still wait for; null if merging confirms them.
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
        check_branch(&mut self.branch)?;
        limits::items("from", &self.from, limits::LIST_ITEMS)?;
        limits::chars("text", self.text.as_str(), limits::DOCUMENT_CHARS)
    }
}

/// A file as the default branch has it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct BranchFile {
    pub path: String,
    /// Empty for a file that has been deleted.
    pub text: String,
    /// For an imported file, the `origin` that `import_file` would be given.
    pub origin: Option<String>,
    /// The imported file that this one was renamed from, or that is a decision record beside it.
    pub follows: Option<String>,
    #[serde(default)]
    pub is_renamed: bool,
}

/// Report the notes and the imported files at a commit of the default branch.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ReportFiles {
    pub project: Option<ProjectRef>,
    pub commit: String,
    pub committed_at: DateTime<Utc>,
    /// The last reported commit, if git knows that this one comes after it.
    pub after: Option<String>,
    /// The same, if git knows that this one comes before it.
    pub before: Option<String>,
    pub files: Vec<BranchFile>,
}

impl ReportFiles {
    pub fn reported_commit(&self) -> ReportedCommit<'_> {
        let Self { commit, committed_at, after, before, .. } = self;
        ReportedCommit {
            commit,
            committed_at: *committed_at,
            after: after.as_deref(),
            before: before.as_deref(),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum MergeOutcome {
    /// It is in force.
    Confirmed,
    /// It is in the review queue.
    Waiting,
    /// Nothing was changed.
    Refused,
}

/// What became of one entry of a notes file, or one changed block of an imported file.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Merged {
    pub path: String,
    pub line: Option<usize>,
    pub outcome: MergeOutcome,
    pub id: Option<MemoryId>,
    pub proposal: Option<ProposalId>,
    /// What it waits for, or why it was refused.
    pub detail: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct FilesReported {
    /// A newer commit has been reported, so nothing changed.
    pub outdated: bool,
    /// Leaves out what an earlier report took in.
    pub results: Vec<Merged>,
}

impl Operation for ReportFiles {
    type Output = FilesReported;
    const SPEC: Spec = Spec {
        name: "report_files",
        scope: Scope::Report,
        effect: Effect::Writes,
        method: Method::Post,
        path: "/v1/reports/files",
    };
    const ALSO_NEEDS: &'static [Scope] = &[Scope::Read];
    const ITEMS_FAIL_ALONE: bool = true;

    fn check(&mut self) -> Result<()> {
        check_commit(&self.commit)?;
        limits::items("files", &self.files, limits::LIST_ITEMS)?;
        for file in &self.files {
            limits::filled("files[].path", &file.path, 1_000)?;
            screen_text(&file.path, "files[].path")?;
        }
        Ok(())
    }
}

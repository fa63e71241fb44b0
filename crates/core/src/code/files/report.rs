//! Reporting the files of the default branch, and previewing that for a pull request.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::MAX_FILES;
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
use crate::{apply, word_enum};

/// What a merged change waits for, where nothing about it is in doubt.
pub const A_REVIEWER: &str = "a reviewer";

/// List the files of a repository as they were last reported, so that a report sends only what has changed.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct ListFiles {
    pub project: Option<ProjectRef>,
    /// The names that the repository may have been reported under: its remotes, the likeliest first.
    #[serde(default)]
    pub repositories: Vec<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct FileList {
    /// The name to report it under.
    pub repository: String,
    /// The commit that its files were last reported at.
    pub commit: Option<String>,
    /// The same for the project's other repositories. A clone that has one of these commits is that repository.
    #[schema(value_type = Object)]
    pub other_repositories: BTreeMap<String, String>,
    /// The commit that the project's anchors were last reported at.
    pub checked_commit: Option<String>,
    pub default_branch: Option<String>,
    /// Each path, with its `blob`.
    #[schema(value_type = Object)]
    pub files: BTreeMap<String, String>,
    /// The imported files that are followed.
    pub imported_files: Vec<String>,
}

impl Operation for ListFiles {
    type Output = FileList;
    const SPEC: Spec = Spec {
        name: "list_files",
        scope: Scope::Read,
        effect: Effect::Reads,
        method: Method::Get,
        path: "/v1/reports/files",
    };

    fn check(&mut self) -> Result<()> {
        limits::items("repositories", &self.repositories, limits::LIST_ITEMS)
    }
}

/// A file as the default branch has it.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct BranchFile {
    pub path: String,
    /// Empty for an imported file that has been deleted.
    pub text: String,
    /// Git's id for its content; by default a hash of `text`. A file with the last report's has no effect.
    pub blob: Option<String>,
    /// It is not UTF-8, or is too large, so `text` is empty and it is refused.
    #[serde(default)]
    pub is_unreadable: bool,
    /// Git's attributes keep its text out of diffs, so a merge does not approve it.
    #[serde(default)]
    pub is_hidden: bool,
    /// For an imported file, the `origin` that `import_file` would be given.
    pub origin: Option<String>,
    /// The imported file that this one was renamed from, or that is a decision record beside it.
    pub follows: Option<String>,
    #[serde(default)]
    pub is_renamed: bool,
}

/// Report the memory files and imported files that have changed, at a commit of the default branch.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ReportFiles {
    pub project: Option<ProjectRef>,
    /// As `list_files` names it.
    #[serde(default)]
    pub repository: String,
    /// The default branch's name. Memory files need it.
    pub branch: Option<String>,
    pub commit: String,
    pub committed_at: DateTime<Utc>,
    /// The last reported commit, if git knows that this one comes after it.
    pub after: Option<String>,
    /// The same, if git knows that this one comes before it.
    pub before: Option<String>,
    pub files: Vec<BranchFile>,
    /// The paths of memory files that are gone.
    #[serde(default)]
    pub deleted: Vec<String>,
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

/// Say what `report_files` would do with these files, and change nothing.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct PreviewFiles {
    pub project: Option<ProjectRef>,
    #[serde(default)]
    pub repository: String,
    pub files: Vec<BranchFile>,
    #[serde(default)]
    pub deleted: Vec<String>,
}

#[apply(word_enum)]
pub enum MergeOutcome {
    /// It is in force.
    Confirmed,
    /// It is in the review queue.
    Waiting,
    /// Nothing was changed.
    Refused,
}

/// What a file asks for its memory.
#[apply(word_enum)]
pub enum FileChange {
    Adds,
    Changes,
    Renames,
    Retires,
    Restores,
}

/// What became of one memory file, or one changed block of an imported file.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct FileResult {
    pub path: String,
    pub line: Option<usize>,
    pub outcome: MergeOutcome,
    /// Null if it was refused.
    pub change: Option<FileChange>,
    /// What the file says, or said.
    pub says: Option<String>,
    /// Null for what a preview would create.
    pub id: Option<MemoryId>,
    pub proposal: Option<ProposalId>,
    /// What it waits for, or why it was refused.
    pub detail: Option<String>,
}

impl FileResult {
    pub fn refused(path: &str, why: impl ToString) -> Self {
        Self {
            path: crate::text::secrets::mask(path),
            line: None,
            outcome: MergeOutcome::Refused,
            change: None,
            says: None,
            id: None,
            proposal: None,
            detail: Some(why.to_string()),
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct FilesReported {
    /// A newer commit has been reported, so nothing changed.
    pub outdated: bool,
    /// Leaves out what an earlier report took in.
    pub results: Vec<FileResult>,
}

/// Where each file's `text` is in the input's schema.
const FILES_TEXT: &str = "/properties/files/items/properties/text";

fn check_files(repository: &str, files: &[BranchFile], deleted: &[String]) -> Result<()> {
    limits::chars("repository", repository, limits::NOTE_CHARS)?;
    screen_text(repository, "repository")?;
    limits::items("files", files, MAX_FILES)?;
    limits::items("deleted", deleted, MAX_FILES)?;
    files.iter().try_for_each(|file| {
        limits::chars("files[].blob", file.blob.as_deref(), limits::NAME_CHARS)
    })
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
    const ITEMS: &'static str = FILES_TEXT;

    fn check(&mut self) -> Result<()> {
        check_commit(&self.commit)?;
        check_branch(&mut self.branch)?;
        check_files(&self.repository, &self.files, &self.deleted)
    }
}

impl Operation for PreviewFiles {
    type Output = FilesReported;
    const SPEC: Spec = Spec {
        name: "preview_files",
        scope: Scope::Read,
        effect: Effect::Reads,
        method: Method::Post,
        path: "/v1/reports/files/preview",
    };
    const ITEMS_FAIL_ALONE: bool = true;
    const ITEMS: &'static str = FILES_TEXT;

    fn check(&mut self) -> Result<()> {
        check_files(&self.repository, &self.files, &self.deleted)
    }
}

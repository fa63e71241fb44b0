//! Bringing files in as memories, again and again, and writing memories out as Markdown.

#[cfg(test)]
mod case_tests;
pub(super) mod decisions;
mod formats;
mod includes;
mod instructions;
mod matching;
pub(super) mod memory_files;
mod reading;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::{
    formats::format_of,
    includes::{includes, is_included_under_a_ban},
    matching::{
        Match, Origin, fingerprint, is_part_of, is_under_the_same_heading, pair, retitled, updated,
    },
    memory_files::{is_about_its_user, is_claudes_own_note, is_personal_memory},
    reading::{Item, Reading, Skip, block_hashes, read},
};
use crate::{
    Result,
    access::Scope,
    id::{MemoryId, ProposalId},
    limits,
    memories::{Kind, Status, Visibility, tidy_tags},
    operation::{Effect, Method, Operation, Spec},
    projects::{ProjectRef, Slug},
    sources::{markdown::Lines, skills::SkillFile},
    text::secrets::screen_text,
};
use crate::{apply, word_enum};

/// `instructions` gives a memory for each block, and the others one for the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    Instructions,
    Decision,
    Document,
    Snippet,
    Skill,
    Persona,
}

/// Import a CLAUDE.md, rule, decision record, document, snippet, skill or persona. A dry run unless `apply`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct ImportFile {
    /// Relative to the repository's root.
    pub path: String,
    pub text: String,
    /// By default `skill`, `decision` or `instructions`, from its name and headings.
    pub format: Option<Format>,
    /// What makes this the same file next time; default `path`.
    pub origin: Option<String>,
    /// The folder that its instructions are about.
    pub folder: Option<String>,
    /// For a skill, the files beside it; by default those that it has.
    pub files: Option<Vec<SkillFile>>,
    /// For a persona; by default its front matter's, or 0.
    pub priority: Option<i32>,
    pub project: Option<ProjectRef>,
    pub visibility: Option<Visibility>,
    #[serde(default)]
    pub tags: Vec<String>,
    #[serde(default)]
    pub apply: bool,
    /// Also approve what the file says, flagged text excepted. Needs the `review` scope.
    #[serde(default)]
    pub confirm: bool,
}

#[apply(word_enum)]
pub enum Outcome {
    New,
    Unchanged,
    Edited,
    /// The block is gone from the file.
    Retired,
    /// The block is back in the file.
    Restored,
    Skipped,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "lowercase")]
pub enum Why {
    Secret,
    Duplicate,
    #[strum(to_string = "no content")]
    NoContent,
    Include,
    Rejected,
    /// The memory has changed since this entry was exported.
    Stale,
    Invalid,
}

/// What became of one block.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Imported {
    /// Its first and last line; null for one that is gone.
    #[schema(value_type = Option<Vec<usize>>)]
    pub lines: Option<Lines>,
    pub outcome: Outcome,
    /// Why it was skipped.
    pub why: Option<Why>,
    pub detail: Option<String>,
    /// Null for what a dry run would create.
    pub id: Option<MemoryId>,
    pub status: Option<Status>,
    /// The change waits for review.
    pub proposed: bool,
    pub proposal: Option<ProposalId>,
    pub kind: Kind,
    pub title: Option<String>,
    /// Its first 2,000 characters, with credentials masked.
    pub content: String,
    pub tags: Vec<String>,
    pub paths: Vec<String>,
    /// It reads like an order to an agent to drop its instructions, so `confirm` leaves it.
    pub flagged: bool,
    pub conflicts_with: Vec<MemoryId>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ImportReport {
    pub path: String,
    pub project: Option<Slug>,
    /// Only the caller sees what the file says.
    #[serde(default)]
    pub private: bool,
    pub applied: bool,
    pub results: Vec<Imported>,
}

impl ImportFile {
    /// Fills in the `visibility` and `folder` that the file implies, unless they are given.
    pub fn fill_defaults(&mut self) {
        let file_name = formats::file_name(&self.path);
        if self.visibility.is_none()
            && (is_personal_file(file_name) || is_personal_memory(&self.text))
        {
            self.visibility = Some(Visibility::Private);
        }
        if self.folder.is_none() && matches!(self.format, None | Some(Format::Instructions)) {
            self.folder = folder_of(&self.path);
        }
    }
}

/// Whether a file is one person's rather than the team's, as `CLAUDE.local.md` is by convention.
pub fn is_personal_file(file_name: &str) -> bool {
    file_name.to_lowercase().contains(".local.")
}

/// Whether agents load the file at `path` as their instructions.
pub fn is_instruction_file(path: &str) -> bool {
    const NAMES: [&str; 6] = [
        "AGENTS.md",
        "CLAUDE.md",
        "GEMINI.md",
        ".cursorrules",
        ".windsurfrules",
        "copilot-instructions.md",
    ];
    const FOLDERS: [&str; 3] = [".claude/rules/", ".cursor/rules/", ".github/instructions/"];
    NAMES.contains(&formats::file_name(path)) || FOLDERS.iter().any(|folder| path.contains(folder))
}

/// Returns the folder that agents apply a file to, or `None` if that is the whole repository.
fn folder_of(path: &str) -> Option<String> {
    const SETTINGS_FOLDERS: [&str; 3] = [".claude", ".cursor", ".github"];
    const AGENT_FILE_PREFIXES: [&str; 4] = ["claude.", "agents.", "gemini.", ".cursorrules"];

    let parts: Vec<&str> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    let (file_name, folders) = parts.split_last()?;
    let file_name = file_name.to_lowercase();
    let is_for_agents = AGENT_FILE_PREFIXES.iter().any(|prefix| file_name.starts_with(prefix));
    let folders = match folders.iter().position(|folder| SETTINGS_FOLDERS.contains(folder)) {
        Some(settings) => &folders[..settings],
        None if is_for_agents => folders,
        None => return None,
    };
    (!folders.is_empty()).then(|| folders.join("/"))
}

impl Operation for ImportFile {
    type Output = ImportReport;
    const SPEC: Spec = Spec {
        name: "import_file",
        scope: Scope::Write,
        effect: Effect::Writes,
        method: Method::Post,
        path: "/v1/imports",
    };
    const ALSO_NEEDS: &'static [Scope] = &[Scope::Read];
    const ITEMS_FAIL_ALONE: bool = true;

    fn check(&mut self) -> Result<()> {
        const PATH_CHARS: usize = 1_000;
        limits::filled("path", &self.path, PATH_CHARS)?;
        screen_text(&self.path, "path")?;
        limits::chars("origin", self.origin.as_deref(), limits::NOTE_CHARS)?;
        limits::chars("text", self.text.as_str(), limits::DOCUMENT_CHARS + limits::CONTENT_CHARS)?;
        limits::items("files", self.files.as_deref().unwrap_or_default(), limits::LIST_ITEMS)?;
        self.tags = tidy_tags(&self.tags)?;
        self.fill_defaults();
        Ok(())
    }

    fn scope_for_input(&self) -> Option<Scope> {
        let confirms_for_the_team = self.confirm && self.visibility != Some(Visibility::Private);
        confirms_for_the_team.then_some(Scope::Review)
    }
}

/// Write the team's confirmed memories into the marked block of a Markdown text: a project's and the org's.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct ExportMarkdown {
    /// The file as it is now.
    #[serde(default)]
    pub text: String,
    /// With none, only the org-wide memories.
    pub project: Option<ProjectRef>,
    /// By default all but documents, snippets, skills and personas.
    #[serde(default)]
    pub kinds: Vec<Kind>,
    /// Must have them all.
    #[serde(default)]
    pub tags: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ExportedMarkdown {
    /// The whole file.
    pub text: String,
    pub memory_ids: Vec<MemoryId>,
    /// The lines of the old block where edits that were never imported start. `text` drops them.
    pub unsaved_lines: Vec<usize>,
}

impl Operation for ExportMarkdown {
    type Output = ExportedMarkdown;
    const SPEC: Spec = Spec {
        name: "export_markdown",
        scope: Scope::Read,
        effect: Effect::Reads,
        method: Method::Post,
        path: "/v1/exports/markdown",
    };

    fn check(&mut self) -> Result<()> {
        self.tags = tidy_tags(&self.tags)?;
        Ok(())
    }
}

/// Show how much of a long memory is embedded, and so found by meaning as well as by keyword.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct IndexProgress {
    pub id: MemoryId,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Progress {
    pub passages: i64,
    pub embedded: i64,
}

impl Operation for IndexProgress {
    type Output = Progress;
    const SPEC: Spec = Spec {
        name: "index_progress",
        scope: Scope::Read,
        effect: Effect::Reads,
        method: Method::Get,
        path: "/v1/memories/{id}/progress",
    };
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file_at(path: &str) -> ImportFile {
        ImportFile { path: path.into(), ..ImportFile::default() }
    }

    fn checked(mut file: ImportFile) -> ImportFile {
        file.check().unwrap();
        file
    }

    #[test]
    fn nested_instructions_apply_to_their_folder() {
        for (path, folder) in [
            ("CLAUDE.md", None),
            ("./CLAUDE.md", None),
            ("web/CLAUDE.md", Some("web")),
            ("services/api/AGENTS.md", Some("services/api")),
            (".cursor/rules/style.mdc", None),
            ("web/.cursor/rules/style.mdc", Some("web")),
            ("docs/rules.md", None),
        ] {
            assert_eq!(checked(file_at(path)).folder.as_deref(), folder, "{path}");
        }
    }

    #[test]
    fn a_local_file_is_private_by_default() {
        assert_eq!(checked(file_at("web/CLAUDE.Local.md")).visibility, Some(Visibility::Private));
        assert_eq!(checked(file_at("my.local.site/CLAUDE.md")).visibility, None);
    }

    #[test]
    fn given_values_win_over_the_path() {
        let file = checked(ImportFile {
            visibility: Some(Visibility::Team),
            folder: Some(String::new()),
            ..file_at("web/CLAUDE.local.md")
        });
        assert_eq!(file.visibility, Some(Visibility::Team));
        assert_eq!(file.folder.as_deref(), Some(""));
    }
}

//! Memory files: one memory in one file of the repository, so that its diff is its review.

mod comments;
mod fields;
mod format;
#[cfg(test)]
mod format_tests;
pub mod notes;
pub mod report;

pub use self::fields::{Fields, Merged, tidy_anchors};
use crate::{
    id::ProjectId,
    memories::{Kind, State},
    text::sha256,
};

pub const FOLDER: &str = ".teamlore/memory";
/// The queue's `group` for all that was merged and still needs a reviewer.
pub const MERGED_GROUP: &str = "merged";
/// The most that one report or one reply of `write_notes` holds.
pub const MAX_FILES: usize = 10_000;

/// A README explains the folder, and a name with a leading dot is a tool's.
pub fn is_memory_file(path: &str) -> bool {
    let Some(inside) = path.strip_prefix(FOLDER).and_then(|rest| rest.strip_prefix('/')) else {
        return false;
    };
    let name = inside.rsplit('/').next().unwrap_or(inside).to_lowercase();
    name.ends_with(".md") && name != "readme.md" && !name.starts_with('.')
}

/// A persona or a whole text is too much to take from a diff.
pub fn may_have_kind(kind: Kind) -> bool {
    Kind::short().contains(&kind)
}

/// Whether a file of this project's repository may show or change the memory.
pub fn may_have_file(state: &State, project: &ProjectId) -> bool {
    !state.is_private() && state.project_id.as_ref() == Some(project) && may_have_kind(state.kind)
}

/// What is kept of a path after a purge, since a file is named from its words.
pub fn path_hash(path: &str) -> Vec<u8> {
    sha256(path)
}

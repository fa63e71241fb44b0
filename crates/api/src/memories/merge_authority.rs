//! The right to vote as a merge. A [`MergeAuthority`] that can commit is made only by checking the
//! `report` scope.

use teamlore_core::{Result, access::Scope};

use crate::app::context::Context;

/// Lets a report vote as the merge that it reports, without the `review` scope.
#[derive(Clone)]
pub(crate) struct MergeAuthority {
    /// `None` for a preview, whose changes are never committed.
    commit: Option<String>,
}

/// The merge of one file.
pub(crate) struct Merge {
    /// Kept with each vote and version.
    note: String,
    is_preview: bool,
}

impl MergeAuthority {
    pub fn of_report(cx: &Context, commit: String) -> Result<Self> {
        cx.actor.require(Scope::Report)?;
        Ok(Self { commit: Some(commit) })
    }

    /// Anyone may have this, since changes that were made under it refuse to commit.
    pub fn of_preview() -> Self {
        Self { commit: None }
    }

    pub fn commit(&self) -> Option<&str> {
        self.commit.as_deref()
    }

    pub fn is_preview(&self) -> bool {
        self.commit.is_none()
    }

    pub fn for_file(&self, path: &str) -> Merge {
        let commit = self.commit().unwrap_or_default();
        Merge {
            note: format!("Merged in commit {commit} ({path})."),
            is_preview: self.is_preview(),
        }
    }
}

impl Merge {
    pub fn note(&self) -> &str {
        &self.note
    }

    pub fn is_preview(&self) -> bool {
        self.is_preview
    }
}

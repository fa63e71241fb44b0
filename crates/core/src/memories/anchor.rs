//! The code that a memory is about, and why the memory is stale once that has changed.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Error, Result, limits,
    text::{paths, sha256},
};
use crate::{apply, word_enum};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Anchor {
    /// From the repository's root. `PATH#NAME` is for a function, type or setting, and a folder or glob for where a rule applies.
    pub path: String,
    /// A line or two, only if the memory says what they say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub quote: Option<String>,
}

impl Anchor {
    pub fn check(&self) -> Result<()> {
        limits::filled("anchors[].path", &self.path, limits::NOTE_CHARS)?;
        limits::chars("anchors[].quote", self.quote.as_deref(), limits::CONTENT_CHARS)?;
        let is_absolute = self.path.starts_with(['/', '\\']);
        if is_absolute || self.path.split(['/', '\\']).any(|part| part == "..") {
            return Err(Error::invalid(
                "`anchors[].path` must be inside the repository and relative to its root.",
            ));
        }
        Ok(())
    }

    /// The file, folder or glob, without a name or lines.
    pub fn file(&self) -> String {
        let (path, _lines) = paths::split_lines(&self.path);
        paths::bare(path)
    }

    /// The `NAME` of a path written as `PATH#NAME`.
    pub fn name(&self) -> Option<&str> {
        let (_file, name) = paths::split_name(&self.path);
        name
    }

    /// Whether it is about some of a file's lines, rather than all of it.
    pub fn is_within_a_file(&self) -> bool {
        self.quote.is_some() || self.name().is_some()
    }

    /// Names it in a report, so that the quote need not travel back.
    pub fn key(&self) -> String {
        const KEY_BYTES: usize = 8;
        let hash = sha256(serde_json::json!(self).to_string());
        hex::encode(&hash[..KEY_BYTES])
    }
}

#[apply(word_enum)]
pub enum Missing {
    File,
    Quote,
}

impl Missing {
    pub fn in_words(self, anchor_path: &str) -> String {
        match (self, paths::split_name(anchor_path)) {
            (Self::File, (path, _)) => format!("{path} is gone"),
            (Self::Quote, (path, Some(name))) => format!("{path} no longer has `{name}` as it was"),
            (Self::Quote, (path, None)) => format!("{path} no longer has the quoted lines"),
        }
    }
}

/// Why a memory may no longer be true: the code that it is anchored to has changed.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Stale {
    pub path: String,
    pub missing: Missing,
    /// The first reported commit that lacked it.
    pub commit: String,
    pub since: DateTime<Utc>,
    /// The author of the commit that changed it, as git names them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changed_by: Option<String>,
}

impl std::fmt::Display for Stale {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            formatter,
            "{}, since commit {:.10}",
            self.missing.in_words(&self.path),
            self.commit
        )?;
        if let Some(author) = &self.changed_by {
            write!(formatter, ", by {author}")?;
        }
        Ok(())
    }
}

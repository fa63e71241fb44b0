//! The code that a memory is about, and why the memory is stale once that has changed.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Error, Result, limits, text::sha256};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Anchor {
    /// Relative to the repository's root.
    pub path: String,
    /// The lines it is about.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub quote: Option<String>,
}

impl Anchor {
    pub fn check(&self) -> Result<()> {
        limits::filled("anchors[].path", &self.path, limits::NOTE_CHARS)?;
        limits::chars("anchors[].quote", self.quote.as_deref(), limits::CONTENT_CHARS)?;
        if self.path.starts_with(['/', '\\']) || self.path.split(['/', '\\']).any(|it| it == "..") {
            return Err(Error::invalid(
                "`anchors[].path` must be inside the repository and relative to its root.",
            ));
        }
        Ok(())
    }
}

impl Anchor {
    /// Names it in a report, so that the quote need not travel back.
    pub fn key(&self) -> String {
        hex::encode(&sha256(serde_json::json!(self).to_string())[..8])
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Missing {
    File,
    Quote,
}

/// Why a memory may no longer be true: the code that it is anchored to has changed.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Stale {
    pub path: String,
    pub missing: Missing,
    /// The first reported commit that lacked it.
    pub commit: String,
    pub since: DateTime<Utc>,
}

impl std::fmt::Display for Stale {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let what = if self.missing == Missing::File {
            "is gone"
        } else {
            "no longer has the quoted lines"
        };
        write!(formatter, "{} {what}, since commit {:.10}", self.path, self.commit)
    }
}

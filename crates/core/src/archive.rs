//! The export file: JSON Lines, with a header, one line for each row of an org, and a count at the end.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::projects::Slug;

/// It goes up whenever an exported table changes.
pub const VERSION: u32 = 1;

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Header {
    pub teamlore_export: u32,
    pub org: Slug,
    /// It holds everyone's private memories.
    pub by_operator: bool,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Line {
    Row {
        table: String,
        row: Value,
    },
    /// Without it, the file was cut off.
    End {
        rows: u64,
    },
}

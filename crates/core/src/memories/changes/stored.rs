//! The form in which a proposal's steps are stored and hashed.
//!
//! It is apart from [`State`], which replies use, so that a new field there neither breaks open
//! proposals nor changes the fingerprints of rejected ones.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{
    id::{MemoryId, ProjectId},
    memories::{Anchor, Kind, Retired, State, Status, Visibility},
    projects::Slug,
};

/// Never rename, remove or reorder a field. A new one goes last, with `#[serde(default)]` and a
/// `skip_serializing_if` for its default, so that what is already stored reads and hashes as before.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoredState {
    content: String,
    title: Option<String>,
    kind: Kind,
    status: Status,
    retired: Option<Retired>,
    superseded_by: Option<MemoryId>,
    project: Option<Slug>,
    project_id: Option<ProjectId>,
    visibility: Visibility,
    context: Option<String>,
    tags: Vec<String>,
    importance: i16,
    source_ref: Option<String>,
    session: Option<String>,
    anchors: Vec<Anchor>,
    attributes: Map<String, Value>,
    pinned: bool,
    expires_at: Option<DateTime<Utc>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    when: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    warn_on: Option<String>,
}

/// Converts field by field, and stops compiling when either type gains one.
macro_rules! convert {
    ($from:ident => $to:ident) => {
        impl From<$from> for $to {
            fn from(state: $from) -> Self {
                let $from {
                    content,
                    title,
                    kind,
                    status,
                    retired,
                    superseded_by,
                    project,
                    project_id,
                    visibility,
                    context,
                    tags,
                    importance,
                    source_ref,
                    session,
                    anchors,
                    attributes,
                    pinned,
                    expires_at,
                    when,
                    warn_on,
                } = state;
                Self {
                    content,
                    title,
                    kind,
                    status,
                    retired,
                    superseded_by,
                    project,
                    project_id,
                    visibility,
                    context,
                    tags,
                    importance,
                    source_ref,
                    session,
                    anchors,
                    attributes,
                    pinned,
                    expires_at,
                    when,
                    warn_on,
                }
            }
        }
    };
}

convert!(State => StoredState);
convert!(StoredState => State);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_state_in_format_1_reads_and_is_written_back_byte_for_byte() {
        let stored = r#"{"content":"a","title":null,"kind":"fact","status":"confirmed","retired":null,"superseded_by":null,"project":null,"project_id":null,"visibility":"team","context":null,"tags":[],"importance":5,"source_ref":null,"session":null,"anchors":[{"path":"a.rs"},{"path":"b.rs","quote":"b"}],"attributes":{"z":1,"a":2},"pinned":false,"expires_at":"2027-01-01T00:00:00Z"}"#;
        let state: State = serde_json::from_str::<StoredState>(stored).unwrap().into();
        assert_eq!(serde_json::to_string(&StoredState::from(state)).unwrap(), stored);
    }
}

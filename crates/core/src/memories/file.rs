//! The parts of `remember`'s input and reply that are about a memory's file in the repository.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// When a draft gets its file in the repository.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum FileWish {
    /// The caller writes the one in the reply.
    Now,
    /// Only when it is asked for by its id, or is confirmed and all are asked for.
    OnRequest,
    /// Only when it is asked for by its id.
    Never,
}

/// The file for a memory that has just been stored.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct NewFile {
    pub path: String,
    pub text: String,
    /// The files of what it supersedes. Deleting them in the same commit retires those.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub replaces: Vec<String>,
}

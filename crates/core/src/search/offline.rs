//! Telling whether a local copy is whole.

use chrono::{DateTime, Utc};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    access::Scope,
    id::{MemoryId, ProjectId},
    memories::Memory,
    operation::{Effect, Method, Operation, Spec},
    text::sha256,
};

/// Get a checksum of the ids and versions of the live memories that you can see, to test a local copy against.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct GetChecksum {}

/// The SHA-256 of each one's id, project id, `updated_at` in microseconds and version, in order of id, with commas between.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Checksum {
    pub checksum: String,
}

impl Operation for GetChecksum {
    type Output = Checksum;
    const SPEC: Spec = Spec {
        name: "checksum_memories",
        scope: Scope::Read,
        effect: Effect::Reads,
        method: Method::Get,
        path: "/v1/checksum",
    };
}

/// What a checksum covers of one memory.
pub struct Revision {
    pub id: MemoryId,
    pub project_id: Option<ProjectId>,
    pub updated_at: DateTime<Utc>,
    pub version: i32,
}

impl Revision {
    pub fn of(memory: &Memory) -> Self {
        Self {
            id: memory.id.clone(),
            project_id: memory.state.project_id.clone(),
            updated_at: memory.updated_at,
            version: memory.version,
        }
    }
}

impl Checksum {
    /// The server and the client both call this, on the live memories that each has.
    pub fn of(memories: impl IntoIterator<Item = Revision>) -> Self {
        let named = |memory: Revision| {
            let project = memory.project_id.as_ref().map_or("", |id| id.as_str());
            format!(
                "{}{project}{}{}",
                memory.id,
                memory.updated_at.timestamp_micros(),
                memory.version
            )
        };
        let listed = memories.into_iter().sorted_by(|a, b| a.id.cmp(&b.id)).map(named).join(",");
        Self { checksum: hex::encode(sha256(listed)) }
    }
}

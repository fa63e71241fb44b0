//! How one memory stands with its repository.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::anchors::BrokenAnchor;
use crate::{
    access::Scope,
    id::MemoryId,
    memories::Anchor,
    operation::{Effect, Method, Operation, Spec},
};

/// Read what the default branch's last report found of a memory: its file, and which anchors hold.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct GetMemoryCode {
    pub id: MemoryId,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct MemoryCode {
    pub file: Option<MemoryFile>,
    pub broken_anchors: Vec<BrokenAnchor>,
    pub holding_anchors: Vec<Anchor>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct MemoryFile {
    pub path: String,
    /// The memory has changed on the server since. `teamlore notes` brings the file up to date.
    pub is_behind: bool,
}

impl Operation for GetMemoryCode {
    type Output = MemoryCode;
    const SPEC: Spec = Spec {
        name: "get_memory_code",
        scope: Scope::Read,
        effect: Effect::Reads,
        method: Method::Get,
        path: "/v1/memories/{id}/code",
    };
}

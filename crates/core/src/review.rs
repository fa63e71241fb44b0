//! Review: how a person moves a memory between draft, confirmed and rejected.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Error, Result,
    access::Scope,
    id::MemoryId,
    memories::{Change, Memory, Status, check_note},
    operation::{Effect, Method, Operation, Spec},
    page::Page,
    projects::ProjectRef,
};

/// The change that takes `memory` to `status`, if review allows one.
pub fn transition(memory: &Memory, status: Status) -> Result<Change> {
    memory.require_live()?;
    match status {
        same if same == memory.state.status => {
            let detail = format!("{} already has the status `{same}`.", memory.id);
            Err(Error::invalid_state(detail).with_current(memory))
        }
        Status::Confirmed => Ok(Change::Confirmed),
        Status::Draft => Ok(Change::SentBack),
        Status::Rejected => Ok(Change::Rejected),
    }
}

/// Confirm a draft, send a confirmed memory back to draft, or reject either for good.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Review {
    pub id: MemoryId,
    pub status: Status,
    /// The version you read.
    pub version: i32,
    pub note: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Reviewed {
    pub previous_status: Status,
    pub new_status: Status,
    pub memory: Memory,
}

impl Operation for Review {
    type Output = Reviewed;
    const SPEC: Spec = Spec {
        name: "review",
        scope: Scope::Review,
        effect: Effect::Destroys,
        method: Method::Post,
        path: "/v1/memories/{id}/review",
    };

    fn check(&mut self) -> Result<()> {
        check_note("note", &mut self.note)
    }
}

/// Confirm one of your private memories. It takes your own key, not an agent's, but no reviewer's role.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ConfirmPrivate {
    pub id: MemoryId,
    /// The version you read.
    pub version: i32,
}

impl Operation for ConfirmPrivate {
    type Output = Reviewed;
    const SPEC: Spec = Spec {
        name: "confirm_private",
        scope: Scope::Write,
        effect: Effect::Writes,
        method: Method::Post,
        path: "/v1/memories/{id}/confirm-private",
    };
}

/// List the drafts that wait for review.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct ReviewQueue {
    pub project: Option<ProjectRef>,
    pub cursor: Option<String>,
    pub limit: Option<u32>,
}

impl Operation for ReviewQueue {
    type Output = Page<Memory>;
    const SPEC: Spec = Spec {
        name: "review_queue",
        scope: Scope::Read,
        effect: Effect::Reads,
        method: Method::Get,
        path: "/v1/reviews",
    };
}

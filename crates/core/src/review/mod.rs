//! Review: how a person moves a memory between draft, confirmed and rejected.

pub mod conflicts;
pub mod curator;
mod decisions;
pub mod digest;
pub mod policy;
pub mod proposals;
mod queue;
pub mod undo;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::{
    decisions::{
        Decided, Decision, Decisions, ItemDecision, ReviewBatch, SettleConflict, Settled,
        Settlement,
    },
    queue::{CountQueue, Group, ItemType, QueueHealth, QueueItem, ReviewQueue},
};
use crate::{
    Error, Result,
    access::Scope,
    id::MemoryId,
    memories::{Change, Memory, Status, check_note},
    operation::{Effect, Method, Operation, Spec},
};

/// The change that takes `memory` to `status`, if review allows one. `disputed` means that a member
/// called it wrong or a reviewer voted against it; such a memory can be confirmed again.
pub fn transition(memory: &Memory, status: Status, disputed: bool) -> Result<Change> {
    memory.require_live()?;
    match status {
        Status::Confirmed if disputed && memory.state.status == status => Ok(Change::Rechecked),
        same if same == memory.state.status => {
            let mut detail = format!("{} already has the status `{same}`.", memory.id);
            if memory.stale.is_some() {
                detail += " It is stale, which `mend` settles.";
            }
            Err(Error::invalid_state(detail).with_current(memory))
        }
        Status::Confirmed => Ok(Change::Confirmed),
        Status::Draft => Ok(Change::SentBack),
        Status::Rejected => Ok(Change::Rejected),
    }
}

/// Confirm a draft, send a confirmed memory back to draft, or reject either.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Review {
    pub id: MemoryId,
    pub status: Status,
    /// The version you read.
    pub version: i32,
    /// How many objections you read. Confirming is refused if there are more by now.
    pub objections: Option<u32>,
    pub note: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Reviewed {
    pub previous_status: Status,
    pub new_status: Status,
    /// Your vote is counted, and the org's policy needs this too before the status changes.
    pub waiting_for: Option<String>,
    /// What its confirmation retired.
    pub superseded: Vec<MemoryId>,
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

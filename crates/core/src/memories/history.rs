//! A memory's versions: reading them, going back to one, and erasing them.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Result,
    access::Scope,
    id::{EntityId, MemoryId, ProposalId},
    memories::{
        Author, Change, Memory, Preview, State,
        changes::{Changed, Vote},
        check_note,
        feedback::Remark,
    },
    operation::{Effect, Method, Operation, Spec},
    page::Page,
};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Version {
    pub version: i32,
    pub change: Change,
    pub reason: Option<String>,
    /// Who made the change, or gave its proposal the last approval.
    pub actor: Option<Author>,
    pub proposal: Option<ProposalId>,
    pub proposed_by: Option<Author>,
    /// The votes on that proposal.
    pub approvals: Vec<Vote>,
    pub changed_at: DateTime<Utc>,
    /// Reviewers' votes on this version.
    pub votes: Vec<Vote>,
    /// From members who called this version wrong.
    #[serde(default)]
    pub objections: Vec<Remark>,
    #[serde(flatten)]
    pub state: State,
    /// `content` is only the start of a long text; `get_memory` with this `version` has it all.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub excerpt: bool,
}

/// List a memory's versions, newest first, with who changed it, when and why, and every vote.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct History {
    pub id: MemoryId,
    pub cursor: Option<String>,
    pub limit: Option<u32>,
}

impl Operation for History {
    type Output = Page<Version>;
    const SPEC: Spec = Spec {
        name: "history",
        scope: Scope::Read,
        effect: Effect::Reads,
        method: Method::Get,
        path: "/v1/memories/{id}/history",
    };
}

/// Give a memory the text and fields of an earlier version, as a new version or a proposal.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Revert {
    pub id: MemoryId,
    /// The version you read.
    pub version: i32,
    pub to_version: i32,
    pub reason: Option<String>,
}

impl Operation for Revert {
    type Output = Changed;
    const SPEC: Spec = Spec {
        name: "revert",
        scope: Scope::Write,
        effect: Effect::Writes,
        method: Method::Post,
        path: "/v1/memories/{id}/revert",
    };
    const STATUSES: &'static [u16] = Changed::STATUSES;

    fn check(&mut self) -> Result<()> {
        check_note("reason", &mut self.reason)
    }

    fn status(output: &Changed) -> u16 {
        output.status()
    }
}

/// Erase a memory for good, with every version, proposal and note. An empty tombstone stays. A private one's owner needs no `admin`.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Purge {
    pub id: MemoryId,
    /// The version you read.
    pub version: i32,
    /// Kept on the tombstone.
    pub reason: Option<String>,
    /// Also erase its `copies`, and the `entities` that only those name.
    #[serde(default)]
    pub with_copies: bool,
    /// Only show what would be erased, and what would be left.
    #[serde(default)]
    pub dry_run: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Purged {
    /// In a dry run, the memory as it is.
    pub tombstone: Memory,
    /// The ids of every memory and entity that was erased.
    #[serde(default)]
    pub erased: Vec<String>,
    /// The memories left that may hold its text: what it was merged into or from, what it was drawn
    /// from or into, and what has had the same words.
    #[serde(default)]
    pub copies: Vec<Preview>,
    /// The ids of those `copies` that were derived from it.
    pub derived: Vec<MemoryId>,
    /// The entities left that no other memory names.
    #[serde(default)]
    pub entities: Vec<EntityLeft>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct EntityLeft {
    pub id: EntityId,
    pub name: String,
}

impl Operation for Purge {
    type Output = Purged;
    const SPEC: Spec = Spec {
        name: "purge",
        scope: Scope::Admin,
        effect: Effect::Destroys,
        method: Method::Post,
        path: "/v1/memories/{id}/purge",
    };
    /// For its owner, in person, to purge a private memory.
    const OTHER_SCOPE: Option<Scope> = Some(Scope::Write);

    fn check(&mut self) -> Result<()> {
        check_note("reason", &mut self.reason)
    }
}

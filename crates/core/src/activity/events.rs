//! The event log: one entry for every change, holding ids and never text.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    access::Scope,
    id::{KeyId, MemberId},
    memories::{Change, changes::ProposalStatus},
    operation::{Effect, Method, Operation, Spec},
    page::Page,
    projects::{ProjectRef, Slug},
    tasks::{PlanStatus, TaskState},
};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Event {
    /// Its place in the org's log, in commit order. As a `cursor`, it gives the events after it.
    pub seq: i64,
    /// Such as `memory.confirmed` or `key.revoked`.
    #[serde(rename = "type")]
    pub kind: String,
    /// The id of what changed.
    pub subject: String,
    /// With `describe`, its name or first words as they are now.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub about: Option<String>,
    /// The version that the change made.
    pub version: Option<i32>,
    pub project: Option<Slug>,
    /// Null for the server itself.
    pub actor: Option<MemberId>,
    pub actor_name: Option<String>,
    pub credential: Option<KeyId>,
    /// With `describe`, the name of that key or app, if you may see it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub credential_name: Option<String>,
    pub created_at: DateTime<Utc>,
}

/// Read the log of changes, oldest first. To follow it, pass the last `seq` you saw as `cursor`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct ListEvents {
    pub project: Option<ProjectRef>,
    /// Only events about this id.
    pub subject: Option<String>,
    /// Only what this member did.
    pub actor: Option<MemberId>,
    /// Only what was done with this key or app.
    pub credential: Option<KeyId>,
    #[serde(default)]
    pub newest_first: bool,
    /// Say what each is `about`.
    #[serde(default)]
    pub describe: bool,
    pub cursor: Option<String>,
    pub limit: Option<u32>,
}

impl Operation for ListEvents {
    type Output = Page<Event>;
    const SPEC: Spec = Spec {
        name: "list_events",
        scope: Scope::Read,
        effect: Effect::Reads,
        method: Method::Get,
        path: "/v1/events",
    };
}

/// Every kind of event, as [`Event::kind`] spells it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
pub enum EventKind {
    /// A memory has a new version.
    #[strum(to_string = "memory.{0}")]
    Memory(Change),
    /// A proposal was closed with this status.
    #[strum(to_string = "proposal.{0}")]
    ProposalClosed(ProposalStatus),
    #[strum(to_string = "plan.{0}")]
    PlanMoved(PlanStatus),
    #[strum(to_string = "task.{0}")]
    TaskMoved(TaskState),
    #[strum(to_string = "memory.stale")]
    MemoryStale,
    #[strum(to_string = "memory.recovered")]
    MemoryRecovered,
    #[strum(to_string = "memory.arrived")]
    MemoryArrived,
    #[strum(to_string = "memory.feedback")]
    MemoryFeedback,
    #[strum(to_string = "memory.voted")]
    MemoryVoted,
    #[strum(to_string = "proposal.created")]
    ProposalCreated,
    /// It was carried over to a new version, or a decision on it was undone.
    #[strum(to_string = "proposal.reopened")]
    ProposalReopened,
    #[strum(to_string = "proposal.voted")]
    ProposalVoted,
    #[strum(to_string = "link.created")]
    LinkCreated,
    #[strum(to_string = "link.removed")]
    LinkRemoved,
    #[strum(to_string = "link.settled")]
    LinkSettled,
    #[strum(to_string = "entity.created")]
    EntityCreated,
    #[strum(to_string = "entity.updated")]
    EntityUpdated,
    #[strum(to_string = "entity.merged")]
    EntityMerged,
    #[strum(to_string = "entity.deleted")]
    EntityDeleted,
    #[strum(to_string = "entity.linked")]
    EntityLinked,
    #[strum(to_string = "entity.unlinked")]
    EntityUnlinked,
    #[strum(to_string = "entity.related")]
    EntityRelated,
    #[strum(to_string = "entity.unrelated")]
    EntityUnrelated,
    #[strum(to_string = "plan.created")]
    PlanCreated,
    #[strum(to_string = "plan.updated")]
    PlanUpdated,
    #[strum(to_string = "task.created")]
    TaskCreated,
    #[strum(to_string = "task.updated")]
    TaskUpdated,
    #[strum(to_string = "task.claimed")]
    TaskClaimed,
    #[strum(to_string = "task.released")]
    TaskReleased,
    #[strum(to_string = "task.noted")]
    TaskNoted,
    #[strum(to_string = "failure.seen")]
    FailureSeen,
    #[strum(to_string = "failure.resolved")]
    FailureResolved,
    #[strum(to_string = "failure.reopened")]
    FailureReopened,
    #[strum(to_string = "project.created")]
    ProjectCreated,
    #[strum(to_string = "project.updated")]
    ProjectUpdated,
    #[strum(to_string = "project.merged")]
    ProjectMerged,
    #[strum(to_string = "member.created")]
    MemberCreated,
    #[strum(to_string = "member.updated")]
    MemberUpdated,
    #[strum(to_string = "member.removed")]
    MemberRemoved,
    #[strum(to_string = "member.joined")]
    MemberJoined,
    #[strum(to_string = "member.invited")]
    MemberInvited,
    #[strum(to_string = "member.reset_offered")]
    MemberResetOffered,
    #[strum(to_string = "member.password_reset")]
    MemberPasswordReset,
    #[strum(to_string = "member.password_changed")]
    MemberPasswordChanged,
    #[strum(to_string = "key.created")]
    KeyCreated,
    #[strum(to_string = "key.revoked")]
    KeyRevoked,
    #[strum(to_string = "policy.updated")]
    PolicyUpdated,
    #[strum(to_string = "digest.updated")]
    DigestUpdated,
    #[strum(to_string = "org.created")]
    OrgCreated,
    #[strum(to_string = "org.limited")]
    OrgLimited,
    #[strum(to_string = "project.commits_forgotten")]
    CommitsForgotten,
    #[strum(to_string = "org.reset")]
    OrgReset,
    #[strum(to_string = "org.restored")]
    OrgRestored,
    /// Only admins see these.
    #[strum(to_string = "audit.{0}")]
    Audit(Audit),
}

/// Who got in, and who took or erased data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Audit {
    SignedIn,
    SignInFailed,
    ProviderLinked,
    Exported,
    ExportedByOperator,
    SigningKeyRotated,
    MemberErased,
}

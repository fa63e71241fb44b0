//! Plans and their tasks, which many agents share.

mod claims;
pub mod dependencies;
mod editing;
mod plans;
mod states;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use self::editing::check_task;
pub use self::{
    claims::{
        ClaimNextTask, ClaimTask, Claimed, DEFAULT_LEASE_SECONDS, Heartbeat, MeetCriteria,
        ReleaseTask, TransitionTask,
    },
    editing::{
        AddTask, ChangeDependencies, GetTask, ListTasks, NoteTask, TaskDetail, UpdateTask,
        criteria_from,
    },
    plans::{CreatePlan, CreatedPlan, GetPlan, ListPlans, Plan, PlannedTask, UpdatePlan},
    states::{PlanStatus, TaskCounts, TaskState},
};
use crate::id::{MemberId, MemoryId, PlanId, TaskId};

/// P0 comes first.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    Serialize,
    Deserialize,
    ToSchema,
    strum::Display
)]
#[cfg_attr(feature = "sqlx", derive(sqlx::Type), sqlx(type_name = "text"))]
pub enum Priority {
    P0,
    P1,
    #[default]
    P2,
    P3,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Criterion {
    pub text: String,
    pub met: bool,
    /// Who last said whether it is.
    pub by: Option<MemberId>,
    pub evidence: Option<String>,
}

// Nothing ends a lease: the store leaves a lapsed one out when it reads the task.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Lease {
    pub member: MemberId,
    /// As it named itself.
    pub agent: Option<String>,
    /// When the task is free again, without a heartbeat.
    pub until: DateTime<Utc>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Task {
    pub id: TaskId,
    pub plan: PlanId,
    pub version: i32,
    pub title: String,
    pub description: Option<String>,
    pub priority: Priority,
    pub state: TaskState,
    /// All must be met before it is done; `meet_criteria` numbers them from 1.
    pub criteria: Vec<Criterion>,
    pub depends_on: Vec<TaskId>,
    /// Those of its dependencies that are neither done nor cancelled.
    pub blocked_by: Vec<TaskId>,
    /// It can be claimed now.
    pub ready: bool,
    pub holder: Option<Lease>,
    /// The linked memories that you can see.
    pub memories: Vec<MemoryId>,
    pub created_at: DateTime<Utc>,
    pub updated_at: DateTime<Utc>,
    /// Of the claim that holds it now.
    #[serde(skip)]
    pub claim_hash: Option<Vec<u8>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct TaskNote {
    pub task: TaskId,
    /// Always `unreviewed`: check it before you rely on it.
    pub status: String,
    pub text: String,
    pub author: String,
    pub agent: Option<String>,
    pub created_at: DateTime<Utc>,
}

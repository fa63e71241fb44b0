//! Claiming a task, working on it, and letting go of it.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Task, TaskNote, TaskState};
use crate::{
    Error, Result,
    access::Scope,
    id::{PlanId, TaskId},
    limits,
    memories::check_note,
    operation::{Effect, Method, Operation, Spec},
    projects::ProjectRef,
    search::briefing::Briefing,
};

pub const DEFAULT_LEASE_SECONDS: u32 = 1_800;
const MAX_LEASE_SECONDS: u32 = 7 * 24 * 60 * 60;
const MAX_LEARNED_FACTS: usize = 10;

fn check_lease(agent: &Option<String>, seconds: Option<u32>) -> Result<()> {
    limits::chars("agent", agent.as_deref(), limits::NAME_CHARS)?;
    limits::within("lease_seconds", seconds, 1..=MAX_LEASE_SECONDS)
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Claimed {
    /// Null if none is ready.
    pub task: Option<Task>,
    /// Proves that the task is yours. It is shown only this once.
    pub claim_id: Option<String>,
    /// The goal and context of its plan, which nobody has reviewed.
    pub plan_goal: Option<String>,
    pub plan_context: Option<String>,
    /// What the team has confirmed about it.
    pub briefing: Option<Briefing>,
    /// From its earlier holders and the tasks it depends on; the latest 30.
    pub notes: Vec<TaskNote>,
    /// What to do now.
    pub next_step: String,
}

/// Claim a given task to work on, with a lease.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ClaimTask {
    pub id: TaskId,
    /// The version you read.
    pub version: i32,
    /// Your name for yourself.
    pub agent: Option<String>,
    /// How long it stays yours without a `heartbeat`; default 1800.
    pub lease_seconds: Option<u32>,
}

impl Operation for ClaimTask {
    type Output = Claimed;
    const SPEC: Spec = Spec {
        name: "claim_task",
        scope: Scope::Write,
        effect: Effect::Writes,
        method: Method::Post,
        path: "/v1/tasks/{id}/claim",
    };
    const ALSO_NEEDS: &'static [Scope] = &[Scope::Read];

    fn check(&mut self) -> Result<()> {
        check_lease(&self.agent, self.lease_seconds)
    }
}

/// Claim the next ready task of a plan to work on, by priority. Then `meet_criteria`, and `transition_task` to finish it.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct ClaimNextTask {
    /// By default any active plan.
    pub plan: Option<PlanId>,
    pub project: Option<ProjectRef>,
    /// Your name for yourself.
    pub agent: Option<String>,
    /// How long it stays yours without a `heartbeat`; default 1800.
    pub lease_seconds: Option<u32>,
}

impl Operation for ClaimNextTask {
    type Output = Claimed;
    const SPEC: Spec = Spec {
        name: "claim_next_task",
        scope: Scope::Write,
        effect: Effect::Writes,
        method: Method::Post,
        path: "/v1/claims",
    };
    const ALSO_NEEDS: &'static [Scope] = &[Scope::Read];

    fn check(&mut self) -> Result<()> {
        check_lease(&self.agent, self.lease_seconds)
    }
}

/// Renew the lease on a task that you claimed. Its version stays the same.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Heartbeat {
    pub id: TaskId,
    pub claim_id: String,
    /// By default as long as before.
    pub lease_seconds: Option<u32>,
}

impl Operation for Heartbeat {
    type Output = Task;
    const SPEC: Spec = Spec {
        name: "heartbeat",
        scope: Scope::Write,
        effect: Effect::Writes,
        method: Method::Post,
        path: "/v1/tasks/{id}/heartbeat",
    };
    const ALSO_NEEDS: &'static [Scope] = &[Scope::Read];

    fn check(&mut self) -> Result<()> {
        check_lease(&None, self.lease_seconds)
    }
}

/// Release a task that you claimed and will not finish, with a note for the next holder.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ReleaseTask {
    pub id: TaskId,
    pub claim_id: String,
    pub note: Option<String>,
}

impl Operation for ReleaseTask {
    type Output = Task;
    const SPEC: Spec = Spec {
        name: "release_task",
        scope: Scope::Write,
        effect: Effect::Writes,
        method: Method::Post,
        path: "/v1/tasks/{id}/release",
    };
    const ALSO_NEEDS: &'static [Scope] = &[Scope::Read];

    fn check(&mut self) -> Result<()> {
        check_note("note", &mut self.note)
    }
}

/// Record that acceptance criteria of a task are met, with evidence.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct MeetCriteria {
    pub id: TaskId,
    /// The version you read.
    pub version: i32,
    /// Their numbers, from 1.
    pub criteria: Vec<u32>,
    /// Default true.
    pub met: Option<bool>,
    pub evidence: Option<String>,
    /// Needed while the task is claimed.
    pub claim_id: Option<String>,
}

impl Operation for MeetCriteria {
    type Output = Task;
    const SPEC: Spec = Spec {
        name: "meet_criteria",
        scope: Scope::Write,
        effect: Effect::Writes,
        method: Method::Post,
        path: "/v1/tasks/{id}/criteria",
    };
    const ALSO_NEEDS: &'static [Scope] = &[Scope::Read];

    fn check(&mut self) -> Result<()> {
        if self.criteria.is_empty() {
            return Err(Error::invalid("`criteria` is empty; give their numbers, from 1."));
        }
        check_note("evidence", &mut self.evidence)
    }
}

/// Finish a task with the state `done`, or move it to another: to wait, cancel or reopen it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct TransitionTask {
    pub id: TaskId,
    /// The version you read.
    pub version: i32,
    pub state: TaskState,
    /// Needed while the task is claimed.
    pub claim_id: Option<String>,
    /// For whoever works on it next, or on what depends on it.
    pub note: Option<String>,
    /// Facts worth keeping, each stored as a draft memory.
    #[serde(default)]
    pub learned: Vec<String>,
}

impl Operation for TransitionTask {
    type Output = Task;
    const SPEC: Spec = Spec {
        name: "transition_task",
        scope: Scope::Write,
        effect: Effect::Writes,
        method: Method::Post,
        path: "/v1/tasks/{id}/transition",
    };
    const ALSO_NEEDS: &'static [Scope] = &[Scope::Read];

    fn check(&mut self) -> Result<()> {
        limits::items("learned", &self.learned, MAX_LEARNED_FACTS)?;
        for fact in &self.learned {
            limits::filled("learned[]", fact, limits::CONTENT_CHARS)?;
        }
        check_note("note", &mut self.note)
    }
}

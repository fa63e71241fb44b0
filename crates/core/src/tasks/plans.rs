//! Making, reading and changing plans.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{PlanStatus, Priority, Task, TaskCounts, check_task, dependencies::require_acyclic};
use crate::{
    Error, Result,
    access::Scope,
    id::{MemberId, MemoryId, PlanId, ProjectId},
    limits,
    operation::{Effect, Method, Operation, Spec},
    page::Page,
    projects::{ProjectRef, Slug},
    text::quote,
};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Plan {
    pub id: PlanId,
    pub version: i32,
    pub title: String,
    pub goal: Option<String>,
    pub context: Option<String>,
    pub external_ref: Option<String>,
    pub status: PlanStatus,
    /// Null is the whole org.
    pub project: Option<Slug>,
    #[serde(skip)]
    pub project_id: Option<ProjectId>,
    pub counts: TaskCounts,
    pub author: MemberId,
    pub created_at: DateTime<Utc>,
    pub updated_at: DateTime<Utc>,
}

fn check_plan(
    title: Option<&str>,
    goal: &Option<String>,
    context: &Option<String>,
    external_ref: &Option<String>,
) -> Result<()> {
    if let Some(title) = title {
        limits::filled("title", title, limits::TITLE_CHARS)?;
    }
    limits::chars("goal", goal.as_deref(), limits::NOTE_CHARS)?;
    limits::chars("context", context.as_deref(), limits::CONTENT_CHARS)?;
    limits::chars("external_ref", external_ref.as_deref(), limits::EXTERNAL_REF_CHARS)
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct PlannedTask {
    pub title: String,
    /// A short name by which other tasks in this call depend on it; default its title.
    pub key: Option<String>,
    pub description: Option<String>,
    pub priority: Option<Priority>,
    #[serde(default)]
    pub criteria: Vec<String>,
    /// Keys.
    #[serde(default)]
    pub depends_on: Vec<String>,
    #[serde(default)]
    pub memories: Vec<MemoryId>,
}

/// Create a plan, with all its tasks and their dependencies in one step. Agents then use `claim_next_task`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct CreatePlan {
    pub title: String,
    pub project: Option<ProjectRef>,
    pub goal: Option<String>,
    pub context: Option<String>,
    /// Such as an issue's URL. No two plans of a project have the same.
    pub external_ref: Option<String>,
    /// `active`, the default, or `draft`.
    pub status: Option<PlanStatus>,
    #[serde(default)]
    pub tasks: Vec<PlannedTask>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct CreatedPlan {
    #[serde(flatten)]
    pub plan: Plan,
    /// In the order given.
    pub tasks: Vec<Task>,
}

impl CreatePlan {
    /// Returns, for each task, the indices of the tasks that it depends on.
    pub fn dependencies(&self) -> Result<Vec<Vec<usize>>> {
        let keys: Vec<&str> =
            self.tasks.iter().map(|task| task.key.as_ref().unwrap_or(&task.title).trim()).collect();
        let mut dependencies = Vec::new();
        // The cycle check names tasks by their keys. Two tasks may share one, but not if anything
        // depends on it, so every task in a cycle has a key of its own.
        let mut edges = Vec::new();
        for (task, &key) in self.tasks.iter().zip(&keys) {
            let needed: Vec<usize> = task
                .depends_on
                .iter()
                .map(|wanted| index_of(wanted, &keys))
                .collect::<Result<_>>()?;
            edges.push((key, needed.iter().map(|&index| keys[index]).collect()));
            dependencies.push(needed);
        }
        require_acyclic(&edges)?;
        Ok(dependencies)
    }
}

/// Returns the index of the one task that has this key.
fn index_of(key: &str, keys: &[&str]) -> Result<usize> {
    let found = Vec::from_iter((0..keys.len()).filter(|&index| keys[index] == key.trim()));
    let fault = match found[..] {
        [index] => return Ok(index),
        [] => "no task here has",
        _ => "several tasks have",
    };
    Err(Error::invalid(format!("`depends_on` names `{}`, but {fault} that `key`.", quote(key))))
}

impl Operation for CreatePlan {
    type Output = CreatedPlan;
    const SPEC: Spec = Spec {
        name: "create_plan",
        scope: Scope::Write,
        effect: Effect::Writes,
        method: Method::Post,
        path: "/v1/plans",
    };
    const STATUSES: &'static [u16] = &[201];

    fn check(&mut self) -> Result<()> {
        check_plan(Some(&self.title), &self.goal, &self.context, &self.external_ref)?;
        if matches!(self.status, Some(PlanStatus::Completed | PlanStatus::Archived)) {
            return Err(Error::invalid("A new plan is `active` or `draft`."));
        }
        limits::items("tasks", &self.tasks, limits::BATCH_ITEMS)?;
        for task in &self.tasks {
            check_task(
                Some(&task.title),
                &task.description,
                &task.criteria,
                &task.depends_on,
                &task.memories,
            )?;
        }
        Ok(())
    }
}

/// Read a plan, with how many of its tasks are in each state. `list_tasks` lists them.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct GetPlan {
    pub id: PlanId,
}

impl Operation for GetPlan {
    type Output = Plan;
    const SPEC: Spec = Spec {
        name: "get_plan",
        scope: Scope::Read,
        effect: Effect::Reads,
        method: Method::Get,
        path: "/v1/plans/{id}",
    };
}

/// List plans, newest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct ListPlans {
    pub project: Option<ProjectRef>,
    pub status: Option<PlanStatus>,
    pub external_ref: Option<String>,
    pub cursor: Option<String>,
    pub limit: Option<u32>,
}

impl Operation for ListPlans {
    type Output = Page<Plan>;
    const SPEC: Spec = Spec {
        name: "list_plans",
        scope: Scope::Read,
        effect: Effect::Reads,
        method: Method::Get,
        path: "/v1/plans",
    };
}

/// Change a plan's fields, or activate, complete or archive it. Empty text removes a field.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct UpdatePlan {
    pub id: PlanId,
    /// The version you read.
    pub version: i32,
    pub title: Option<String>,
    pub goal: Option<String>,
    pub context: Option<String>,
    pub external_ref: Option<String>,
    pub status: Option<PlanStatus>,
}

impl Operation for UpdatePlan {
    type Output = Plan;
    const SPEC: Spec = Spec {
        name: "update_plan",
        scope: Scope::Write,
        effect: Effect::Writes,
        method: Method::Patch,
        path: "/v1/plans/{id}",
    };
    const ALSO_NEEDS: &'static [Scope] = &[Scope::Read];

    fn check(&mut self) -> Result<()> {
        check_plan(self.title.as_deref(), &self.goal, &self.context, &self.external_ref)
    }
}

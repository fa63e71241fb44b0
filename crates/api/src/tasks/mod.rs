//! Plans and tasks. Each change locks the plan, checks its guards and writes, in one transaction.

mod claims;
mod editing;
mod plans;

use teamlore_core::{
    Error, Result,
    activity::events::EventKind,
    id::{PlanId, TaskId},
    require_version,
    tasks::{Plan, PlanStatus, Task},
};
use teamlore_store::OrgTx;

pub(crate) use self::{
    claims::{claim, claim_next, heartbeat, meet_criteria, release, transition},
    editing::{add, change_dependencies, get, list, note, update},
    plans::{create_plan, get_plan, insert_plan, list_plans, update_plan},
};
use crate::{app::context::Context, projects};

/// A plan that nobody else changes until this commits or is dropped.
struct LockedPlan {
    tx: OrgTx,
    plan: Plan,
}

impl LockedPlan {
    async fn plan(cx: &Context, mut tx: OrgTx, id: &PlanId) -> Result<Self> {
        let plan = tx.plans().lock(id).await?;
        projects::require_writable(cx, &mut tx, plan.project_id.as_ref()).await?;
        Ok(Self { tx, plan })
    }

    async fn task(cx: &Context, id: &TaskId) -> Result<(Self, Task)> {
        Self::task_in(cx, cx.begin().await?, id).await
    }

    async fn task_in(cx: &Context, mut tx: OrgTx, id: &TaskId) -> Result<(Self, Task)> {
        let plan = tx.tasks().get(id).await?.plan;
        let mut locked = Self::plan(cx, tx, &plan).await?;
        // The task may have changed while this waited for the lock.
        let task = locked.tx.tasks().get(id).await?;
        Ok((locked, task))
    }

    /// Locks the task's plan, and fails unless the task is still at the `version` that the caller
    /// read.
    async fn for_task_at_version(cx: &Context, id: &TaskId, version: i32) -> Result<(Self, Task)> {
        let (locked, task) = Self::task(cx, id).await?;
        require_version(id.as_str(), task.version, version, &task)?;
        locked.require_not_archived()?;
        Ok((locked, task))
    }

    fn require_not_archived(&self) -> Result<()> {
        if self.plan.status == PlanStatus::Archived {
            let detail = format!("The plan {} is archived. Make it active first.", self.plan.id);
            return Err(Error::invalid_state(detail));
        }
        Ok(())
    }

    async fn save(mut self, task: &Task, kind: EventKind) -> Result<Task> {
        self.tx.tasks().save(&self.plan, task, kind).await?;
        self.commit(&task.id).await
    }

    /// Saves a task that is new or has changed state, and updates the plan's status to match.
    async fn save_with_plan_status(mut self, task: &Task, kind: EventKind) -> Result<Task> {
        self.tx.tasks().save(&self.plan, task, kind).await?;
        let counts = self.tx.plans().get(&self.plan.id).await?.counts;
        let status = self.plan.status.following(counts);
        if status != self.plan.status {
            let plan = Plan { status, ..self.plan.clone() };
            self.tx.plans().save(&plan, EventKind::PlanMoved(status)).await?;
        }
        self.commit(&task.id).await
    }

    async fn commit(mut self, task: &TaskId) -> Result<Task> {
        let task = self.tx.tasks().get(task).await?;
        self.tx.commit().await?;
        Ok(task)
    }
}

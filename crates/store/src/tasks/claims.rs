//! Finding the next task to claim, and renewing a claim's lease.

use teamlore_core::{
    Result,
    id::{PlanId, TaskId},
    memories::ProjectScope,
};
use tracing::instrument;

use super::TaskStore;
use crate::db::query::Sql;

impl TaskStore<'_> {
    /// Returns the next task that is ready: by priority, then the older plan, then the order within
    /// the plan.
    #[instrument(level = "debug", skip_all)]
    pub async fn next_ready(
        &mut self,
        plan: Option<&PlanId>,
        project_scope: &ProjectScope,
        org_wide_too: bool,
    ) -> Result<Option<(PlanId, TaskId)>> {
        let mut sql = Sql::new(
            self.tx.org,
            "SELECT plan_id, id FROM (SELECT org_id, plan_id, id FROM tasks_now t",
        );
        sql.in_org("t").in_scope("t", project_scope).and("plan_id = ", plan);
        if !org_wide_too {
            sql.and("(project_id IS NULL) = ", Some(false));
        }
        // Sorted first, so that dependencies are looked up only until one task is ready.
        sql.push(
            " AND state_now = 'todo' AND plan_status = 'active'
                ORDER BY priority, plan_position, position OFFSET 0) open
            WHERE (SELECT ready FROM tasks_now t WHERE t.org_id = $1 AND t.id = open.id) LIMIT 1",
        );
        sql.fetch_optional(self.tx).await
    }

    /// Renews a task's lease from now, for `seconds` or else for as long as last time.
    #[instrument(level = "debug", skip_all)]
    pub async fn renew_lease(&mut self, task: &TaskId, seconds: Option<u32>) -> Result<()> {
        let renew = sqlx::query!(
            "UPDATE tasks
            SET lease_seconds = coalesce($3, lease_seconds),
                lease_until = clock() + coalesce($3, lease_seconds) * interval '1 second'
            WHERE org_id = $1 AND id = $2",
            self.tx.org.0,
            task as _,
            seconds.map(|seconds| seconds as i32)
        );
        renew.execute(self.tx.db()).await?;
        Ok(())
    }
}

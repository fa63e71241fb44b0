//! Tasks and their notes.

mod claims;
pub(crate) mod plans;

use sqlx::types::Json;
use teamlore_core::{
    Result,
    activity::events::EventKind,
    id::{MemoryId, PlanId, TaskId},
    memories::ProjectScope,
    page::{Page, PageRequest},
    tasks::{ListTasks, Plan, Task, TaskNote},
};
use tracing::instrument;

use crate::{
    OrgTx,
    db::{
        events::NewEvent,
        query::{Order, Sql},
        rows::from_columns,
        subject::subject,
    },
};

const SELECT_TASK: &str = "
    SELECT id, position, plan_id AS plan, version, title, description, priority, state_now AS state, criteria,
        depends_on, blocked_by, ready, created_at, updated_at,
        CASE WHEN lease_until > clock() THEN claim_hash END AS claim_hash,
        CASE WHEN lease_until > clock()
            THEN jsonb_build_object('member', holder_id, 'agent', holder_agent, 'until', lease_until)
        END AS holder,
        ARRAY(SELECT id FROM memories m WHERE m.org_id = $1 AND m.id = ANY (t.memory_ids) ORDER BY position)
            AS memories
    FROM tasks_now t";

from_columns!(Task {
    id,
    plan,
    version,
    title,
    description,
    priority,
    state,
    criteria: json,
    depends_on,
    blocked_by,
    ready,
    holder: nullable_json,
    memories,
    created_at,
    updated_at,
    claim_hash,
});

subject!(TaskStore, OrgTx::tasks);

impl TaskStore<'_> {
    #[instrument(level = "debug", skip_all)]
    pub async fn get(&mut self, id: &TaskId) -> Result<Task> {
        let mut sql = Sql::new(self.tx.org, SELECT_TASK);
        sql.in_org("t").and("id = ", Some(id));
        sql.fetch_optional(self.tx).await?.ok_or_else(|| id.not_found())
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn of_plan(&mut self, plan: &PlanId) -> Result<Vec<Task>> {
        let mut sql = Sql::new(self.tx.org, SELECT_TASK);
        sql.in_org("t").and("plan_id = ", Some(plan)).push(" ORDER BY position");
        sql.fetch_all(self.tx).await
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn list(
        &mut self,
        wanted: &ListTasks,
        project_scope: &ProjectScope,
        page_request: PageRequest,
    ) -> Result<Page<Task>> {
        let mut sql = Sql::new(self.tx.org, SELECT_TASK);
        sql.in_org("t").in_scope("t", project_scope).and("plan_id = ", wanted.plan.as_ref());
        sql.and("state_now = ", wanted.state)
            .and("priority = ", wanted.priority)
            .and("ready = ", wanted.ready);
        sql.and("(blocked_by <> '{}' AND state NOT IN ('done', 'cancelled')) = ", wanted.blocked);
        sql.and(
            "lease_until > clock() AND ARRAY[holder_id, holder_agent] @> ",
            wanted.holder.as_ref().map(|holder| [holder]),
        );
        sql.paged("position", Order::Ascending, page_request);
        sql.fetch_page(self.tx, page_request).await
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn dependencies_in(&mut self, plan: &PlanId) -> Result<Vec<(TaskId, Vec<TaskId>)>> {
        let edges = sqlx::query!(
            r#"SELECT id AS "id: TaskId", depends_on AS "depends_on: Vec<TaskId>" FROM tasks
            WHERE org_id = $1 AND plan_id = $2 ORDER BY position"#,
            self.tx.org.0,
            plan as _
        );
        Ok(edges.map(|task| (task.id, task.depends_on)).fetch_all(self.tx.db()).await?)
    }

    /// Saves a task's next version, and records the event. Links to memories that the viewer cannot
    /// see stay.
    #[instrument(level = "debug", skip_all)]
    pub async fn save(&mut self, plan: &Plan, task: &Task, kind: EventKind) -> Result<()> {
        let hidden = sqlx::query_scalar!(
            r#"SELECT linked AS "id!: MemoryId" FROM tasks, unnest(memory_ids) linked
            WHERE org_id = $1 AND id = $2 AND NOT sees_memory(org_id, linked)"#,
            self.tx.org.0,
            task.id as _
        );
        let memories = [task.memories.clone(), hidden.fetch_all(self.tx.db()).await?].concat();
        let version = sqlx::query_scalar!(
            "INSERT INTO tasks AS t (org_id, id, plan_id, version, title, description, priority, state,
                criteria, depends_on, memory_ids)
            VALUES ($1, $2, $3, 1, $4, $5, $6, $7, $8, $9, $10)
            ON CONFLICT (org_id, id) DO UPDATE
            SET (version, title, description, priority, state, criteria, depends_on, updated_at) =
                (t.version + 1, $4, $5, $6, $7, $8, $9, excluded.updated_at),
                (claim_hash, holder_id, holder_agent, lease_until) = ($11, $12, $13, $14), memory_ids = $10
            RETURNING version",
            self.tx.org.0,
            task.id as _,
            plan.id as _,
            task.title,
            task.description,
            task.priority as _,
            task.state as _,
            Json(&task.criteria) as _,
            task.depends_on as _,
            memories as _,
            task.claim_hash,
            task.holder.as_ref().map(|lease| &lease.member) as _,
            task.holder.as_ref().and_then(|lease| lease.agent.as_ref()),
            task.holder.as_ref().map(|lease| lease.until)
        )
        .fetch_one(self.tx.db())
        .await?;
        self.record_change(plan, &task.id, version, kind);
        Ok(())
    }

    fn record_change(&mut self, plan: &Plan, task: &TaskId, version: i32, kind: EventKind) {
        let event = NewEvent::new(kind, task);
        self.tx.events.push(NewEvent {
            version: Some(version),
            project_id: plan.project_id.clone(),
            ..event
        });
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn add_note(
        &mut self,
        plan: &Plan,
        task: &Task,
        text: &str,
        agent: Option<&str>,
    ) -> Result<()> {
        let add = sqlx::query!(
            "INSERT INTO task_notes (org_id, task_id, text, author_id, agent) VALUES ($1, $2, $3, viewer(), $4)",
            self.tx.org.0,
            task.id as _,
            text,
            agent
        );
        add.execute(self.tx.db()).await?;
        self.record_change(plan, &task.id, task.version, EventKind::TaskNoted);
        Ok(())
    }

    /// Returns the latest `limit` notes, oldest first. If there are more, the first task's notes
    /// are kept before the others'.
    #[instrument(level = "debug", skip_all)]
    pub async fn notes(&mut self, tasks: &[&TaskId], limit: i64) -> Result<Vec<TaskNote>> {
        let notes = sqlx::query_as!(
            TaskNote,
            r#"SELECT task_id AS "task: _", 'unreviewed' AS "status!", text, agent, created_at,
                (SELECT name FROM members WHERE org_id = $1 AND id = author_id) AS "author!"
            FROM (
                SELECT * FROM task_notes WHERE org_id = $1 AND task_id = ANY ($2)
                ORDER BY task_id = $2[1] DESC, position DESC LIMIT $3
            ) latest
            ORDER BY position"#,
            self.tx.org.0,
            tasks as _,
            limit
        );
        Ok(notes.fetch_all(self.tx.db()).await?)
    }
}

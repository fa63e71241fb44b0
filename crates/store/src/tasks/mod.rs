//! Tasks, their claims and their notes.

pub(crate) mod plans;

use sqlx::types::Json;
use teamlore_core::{
    Result,
    activity::events::EventKind,
    id::{PlanId, TaskId},
    memories::ProjectScope,
    page::{Page, PageRequest},
    tasks::{ListTasks, Plan, Task, TaskNote},
};

use crate::{OrgTx, activity::events::NewEvent, memories::filter::Sql, page_of};

const SELECT_TASK: &str = "
    SELECT id, position, plan_id AS plan, version, title, description, priority, state_now AS state, criteria,
        depends_on, blocked_by, ready, created_at, updated_at,
        CASE WHEN lease_until > clock() THEN claim_hash END AS claim_hash,
        CASE WHEN lease_until > clock()
            THEN jsonb_build_object('member', holder_id, 'agent', holder_agent, 'until', lease_until)
        END AS holder,
        ARRAY(SELECT id FROM memories m WHERE m.org_id = t.org_id AND m.id = ANY (t.memory_ids) ORDER BY position) AS memories
    FROM tasks_now t";

impl OrgTx {
    pub async fn task(&mut self, id: &TaskId) -> Result<Task> {
        let mut sql = Sql::new(SELECT_TASK);
        sql.in_org("t", self.org).and("id = ", Some(id));
        sql.build_query_as().fetch_optional(self.db()).await?.ok_or_else(|| id.not_found())
    }

    pub async fn tasks_of(&mut self, plan: &PlanId) -> Result<Vec<Task>> {
        let mut sql = Sql::new(SELECT_TASK);
        sql.in_org("t", self.org).and("plan_id = ", Some(plan)).push(" ORDER BY position");
        Ok(sql.build_query_as().fetch_all(self.db()).await?)
    }

    pub async fn tasks(
        &mut self,
        wanted: &ListTasks,
        project_scope: &ProjectScope,
        page_request: PageRequest,
    ) -> Result<Page<Task>> {
        let mut sql = Sql::new(SELECT_TASK);
        sql.in_org("t", self.org)
            .in_scope("t", project_scope)
            .and("plan_id = ", wanted.plan.as_ref());
        sql.and("state_now = ", wanted.state)
            .and("priority = ", wanted.priority)
            .and("ready = ", wanted.ready);
        sql.and("(blocked_by <> '{}' AND state NOT IN ('done', 'cancelled')) = ", wanted.blocked);
        sql.and(
            "lease_until > clock() AND ARRAY[holder_id, holder_agent] @> ",
            wanted.holder.as_ref().map(|it| [it]),
        );
        sql.paged("position", false, page_request);
        Ok(page_of(page_request, sql.build_query_as().fetch_all(self.db()).await?))
    }

    /// By priority, then the older plan, then the order within it.
    pub async fn next_ready(
        &mut self,
        plan: Option<&PlanId>,
        project_scope: &ProjectScope,
        org_wide_too: bool,
    ) -> Result<Option<(PlanId, TaskId)>> {
        let mut sql =
            Sql::new("SELECT plan_id, id FROM (SELECT org_id, plan_id, id FROM tasks_now t");
        sql.in_org("t", self.org).in_scope("t", project_scope).and("plan_id = ", plan);
        sql.and("(project_id IS NULL) = ", (!org_wide_too).then_some(false));
        // Sorted first, so that dependencies are looked up only until one task is ready.
        sql.push(
            " AND state_now = 'todo' AND plan_status = 'active' ORDER BY priority, plan_position, position OFFSET 0) open
            WHERE (SELECT ready FROM tasks_now t WHERE t.org_id = open.org_id AND t.id = open.id) LIMIT 1",
        );
        Ok(sql.build_query_as().fetch_optional(self.db()).await?)
    }

    pub async fn dependencies_in(&mut self, plan: &PlanId) -> Result<Vec<(TaskId, Vec<TaskId>)>> {
        let edges = sqlx::query_as(
            "SELECT id, depends_on FROM tasks WHERE org_id = $1 AND plan_id = $2 ORDER BY position",
        );
        Ok(edges.bind(self.org).bind(plan).fetch_all(self.db()).await?)
    }

    /// Writes its next version, and records the event. Links to memories that the viewer cannot see stay.
    pub async fn save_task(&mut self, plan: &Plan, task: &Task, kind: EventKind) -> Result<()> {
        let version = sqlx::query_scalar(
            "INSERT INTO tasks AS t (id, plan_id, version, title, description, priority, state, criteria, depends_on, memory_ids)
            VALUES ($1, $2, 1, $3, $4, $5, $6, $7, $8, $9)
            ON CONFLICT (org_id, id) DO UPDATE SET
                (version, title, description, priority, state, criteria, depends_on, updated_at) =
                    (t.version + 1, $3, $4, $5, $6, $7, $8, clock()),
                (claim_hash, holder_id, holder_agent, lease_until) = ($10, $11, $12, $13),
                memory_ids = $9 || ARRAY(
                    SELECT linked FROM unnest(t.memory_ids) linked
                    WHERE NOT EXISTS (SELECT FROM memories m WHERE m.org_id = t.org_id AND m.id = linked)
                )
            RETURNING version",
        )
        .bind(&task.id)
        .bind(&plan.id)
        .bind(&task.title)
        .bind(&task.description)
        .bind(task.priority)
        .bind(task.state)
        .bind(Json(&task.criteria))
        .bind(&task.depends_on)
        .bind(&task.memories)
        .bind(&task.claim_hash)
        .bind(task.holder.as_ref().map(|it| &it.member))
        .bind(task.holder.as_ref().and_then(|it| it.agent.as_ref()))
        .bind(task.holder.as_ref().map(|it| it.until))
        .fetch_one(self.db())
        .await?;
        self.record_task_change(plan, &task.id, version, kind);
        Ok(())
    }

    fn record_task_change(&mut self, plan: &Plan, task: &TaskId, version: i32, kind: EventKind) {
        let event = NewEvent::new(kind, task);
        self.events.push(NewEvent {
            version: Some(version),
            project_id: plan.project_id.clone(),
            ..event
        });
    }

    /// From now, for `seconds` or as long as last time.
    pub async fn renew_lease(&mut self, task: &TaskId, seconds: Option<u32>) -> Result<()> {
        let renew = sqlx::query(
            "UPDATE tasks SET lease_seconds = coalesce($3, lease_seconds),
                lease_until = clock() + coalesce($3, lease_seconds) * interval '1 second'
            WHERE org_id = $1 AND id = $2",
        );
        renew
            .bind(self.org)
            .bind(task)
            .bind(seconds.map(|it| it as i32))
            .execute(self.db())
            .await?;
        Ok(())
    }

    pub async fn add_task_note(
        &mut self,
        plan: &Plan,
        task: &Task,
        text: &str,
        agent: Option<&str>,
    ) -> Result<()> {
        let add = sqlx::query(
            "INSERT INTO task_notes (task_id, text, author_id, agent) VALUES ($1, $2, viewer(), $3)",
        );
        add.bind(&task.id).bind(text).bind(agent).execute(self.db()).await?;
        self.record_task_change(plan, &task.id, task.version, EventKind::TaskNoted);
        Ok(())
    }

    /// The latest `most`, the first task's before the others', oldest first.
    pub async fn task_notes(&mut self, tasks: &[&TaskId], limit: i64) -> Result<Vec<TaskNote>> {
        let notes = sqlx::query_as(
            "SELECT task_id AS task, 'unreviewed' AS status, text, agent, created_at,
                (SELECT name FROM members WHERE id = author_id) AS author
            FROM (
                SELECT * FROM task_notes WHERE org_id = $1 AND task_id = ANY ($2) ORDER BY task_id = $2[1] DESC, position DESC LIMIT $3
            ) latest ORDER BY position",
        );
        Ok(notes.bind(self.org).bind(tasks).bind(limit).fetch_all(self.db()).await?)
    }
}

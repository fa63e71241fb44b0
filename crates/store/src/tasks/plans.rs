//! Plans. Whatever changes a plan or its tasks locks the plan first, so its guards hold until it commits.

use teamlore_core::{
    Result,
    activity::events::EventKind,
    id::PlanId,
    memories::ProjectScope,
    page::{Page, PageRequest},
    tasks::{ListPlans, Plan},
};

use crate::{OrgTx, activity::events::NewEvent, memories::filter::Sql, on_conflict, page_of};

const SELECT_PLAN: &str = "
    SELECT p.*, author_id AS author, (SELECT slug FROM projects WHERE id = p.project_id) AS project, (
        SELECT coalesce(jsonb_object_agg(state_now, count), '{}') FROM (
            SELECT state_now, count(*) FROM tasks_now t WHERE t.org_id = p.org_id AND t.plan_id = p.id GROUP BY 1
        ) states
    ) AS counts
    FROM plans p";

impl OrgTx {
    pub async fn plan(&mut self, id: &PlanId) -> Result<Plan> {
        let mut sql = Sql::new(SELECT_PLAN);
        sql.in_org("p", self.org).and("id = ", Some(id));
        sql.build_query_as().fetch_optional(self.db()).await?.ok_or_else(|| id.not_found())
    }

    pub async fn lock_plan(&mut self, id: &PlanId) -> Result<Plan> {
        // A statement of its own, so that the next one sees what the last holder of the lock wrote.
        let lock = sqlx::query("SELECT FROM plans WHERE org_id = $1 AND id = $2 FOR NO KEY UPDATE");
        lock.bind(self.org).bind(id).execute(self.db()).await?;
        self.plan(id).await
    }

    pub async fn plans(
        &mut self,
        wanted: &ListPlans,
        project_scope: &ProjectScope,
        page_request: PageRequest,
    ) -> Result<Page<Plan>> {
        let mut sql = Sql::new(SELECT_PLAN);
        sql.in_org("p", self.org).in_scope("p", project_scope).and("status = ", wanted.status);
        sql.and("external_ref = ", wanted.external_ref.as_ref()).paged(
            "position",
            true,
            page_request,
        );
        Ok(page_of(page_request, sql.build_query_as().fetch_all(self.db()).await?))
    }

    /// Writes its next version, and records the event.
    pub async fn save_plan(&mut self, plan: &Plan, kind: EventKind) -> Result<()> {
        let taken = "Another plan of this project has that `external_ref`; `list_plans` finds it."
            .to_owned();
        let version = sqlx::query_scalar(
            "INSERT INTO plans AS p (id, version, project_id, title, goal, context, external_ref, status, author_id)
            VALUES ($1, 1, $2, $3, $4, $5, $6, $7, $8)
            ON CONFLICT (org_id, id) DO UPDATE SET
                (version, title, goal, context, external_ref, status, updated_at) = (p.version + 1, $3, $4, $5, $6, $7, clock())
            RETURNING version",
        )
        .bind(&plan.id)
        .bind(&plan.project_id)
        .bind(&plan.title)
        .bind(&plan.goal)
        .bind(&plan.context)
        .bind(&plan.external_ref)
        .bind(plan.status)
        .bind(&plan.author)
        .fetch_one(self.db())
        .await
        .map_err(on_conflict("external_ref_is_unique", taken))?;
        self.events.push(NewEvent {
            version,
            project_id: plan.project_id.clone(),
            ..NewEvent::new(kind, &plan.id)
        });
        Ok(())
    }
}

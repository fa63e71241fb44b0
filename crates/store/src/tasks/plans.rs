//! Plans. Whatever changes a plan or its tasks locks the plan first, so its guards hold until it commits.

use teamlore_core::{
    Result,
    activity::events::EventKind,
    id::{PlanId, ProjectId},
    memories::ProjectScope,
    page::{Page, PageRequest},
    tasks::{ListPlans, Plan},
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
    on_conflict,
};

const SELECT_PLAN: &str = "
    SELECT id, position, version, title, goal, context, external_ref, status, project_id, created_at,
        author_id AS author,
        greatest(updated_at, (SELECT max(updated_at) FROM tasks t WHERE t.org_id = $1 AND t.plan_id = p.id))
            AS updated_at,
        (SELECT slug FROM projects WHERE org_id = $1 AND id = p.project_id) AS project,
        (
            SELECT coalesce(jsonb_object_agg(state_now, count), '{}') FROM (
                SELECT state_now, count(*) FROM tasks_now t WHERE t.org_id = $1 AND t.plan_id = p.id
                GROUP BY 1
            ) states
        ) AS counts
    FROM plans p";

from_columns!(Plan {
    id,
    version,
    title,
    goal,
    context,
    external_ref,
    status,
    project,
    project_id,
    counts: json,
    author,
    created_at,
    updated_at,
});

subject!(PlanStore, OrgTx::plans);

impl PlanStore<'_> {
    #[instrument(level = "debug", skip_all)]
    pub async fn get(&mut self, id: &PlanId) -> Result<Plan> {
        let mut sql = Sql::new(self.tx.org, SELECT_PLAN);
        sql.in_org("p").and("id = ", Some(id));
        sql.fetch_optional(self.tx).await?.ok_or_else(|| id.not_found())
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn lock(&mut self, id: &PlanId) -> Result<Plan> {
        // A statement of its own, so that the next one sees what the last holder of the lock wrote.
        let lock = sqlx::query!(
            "SELECT FROM plans WHERE org_id = $1 AND id = $2 FOR NO KEY UPDATE",
            self.tx.org.0,
            id as _
        );
        lock.execute(self.tx.db()).await?;
        self.get(id).await
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn list(
        &mut self,
        wanted: &ListPlans,
        project_scope: &ProjectScope,
        page_request: PageRequest,
    ) -> Result<Page<Plan>> {
        let mut sql = Sql::new(self.tx.org, SELECT_PLAN);
        sql.in_org("p").in_scope("p", project_scope).and("status = ", wanted.status);
        sql.and("external_ref = ", wanted.external_ref.as_ref());
        sql.paged("position", Order::Descending, page_request);
        sql.fetch_page(self.tx, page_request).await
    }

    /// Returns the plan of a project, or of the whole org, that has this `external_ref`.
    #[instrument(level = "debug", skip_all)]
    pub async fn referring_to(
        &mut self,
        project: Option<&ProjectId>,
        external_ref: &str,
    ) -> Result<Option<PlanId>> {
        let id = sqlx::query_scalar!(
            r#"SELECT id AS "id: PlanId" FROM plans
            WHERE org_id = $1 AND coalesce(project_id, '') = coalesce($2, '') AND external_ref = $3"#,
            self.tx.org.0,
            project as _,
            external_ref
        );
        Ok(id.fetch_optional(self.tx.db()).await?)
    }

    /// Saves a plan's next version, and records the event.
    #[instrument(level = "debug", skip_all)]
    pub async fn save(&mut self, plan: &Plan, kind: EventKind) -> Result<()> {
        let taken = "Another plan of this project has that `external_ref`; `list_plans` finds it."
            .to_owned();
        let version = sqlx::query_scalar!(
            "INSERT INTO plans AS p
                (org_id, id, version, project_id, title, goal, context, external_ref, status, author_id)
            VALUES ($1, $2, 1, $3, $4, $5, $6, $7, $8, $9)
            ON CONFLICT (org_id, id) DO UPDATE
            SET (version, title, goal, context, external_ref, status, updated_at) =
                (p.version + 1, $4, $5, $6, $7, $8, excluded.updated_at)
            RETURNING version",
            self.tx.org.0,
            plan.id as _,
            plan.project_id as _,
            plan.title,
            plan.goal,
            plan.context,
            plan.external_ref,
            plan.status as _,
            plan.author as _
        )
        .fetch_one(self.tx.db())
        .await
        .map_err(on_conflict("external_ref_is_unique", taken))?;
        self.tx.events.push(NewEvent {
            version: Some(version),
            project_id: plan.project_id.clone(),
            ..NewEvent::new(kind, &plan.id)
        });
        Ok(())
    }
}

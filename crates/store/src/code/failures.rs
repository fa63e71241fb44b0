//! Failures, how often they were seen, and what resolved them.

use teamlore_core::{
    Result,
    activity::events::EventKind,
    code::failures::{Failure, FailureHealth, Fault, ListFailures, ProjectHealth},
    id::{FailureId, MemoryId, ProjectId},
    limits,
    memories::ProjectScope,
    page::{Page, PageRequest},
};

use crate::{OrgTx, activity::events::NewEvent, memories::filter::Sql, page_of};

const SELECT_FAILURE: &str =
    "SELECT *, (SELECT slug FROM projects WHERE id = f.project_id) AS project FROM failures f";
const IS_OPEN: &str = "NOT resolved AND last_seen_at > clock() - interval '14 days'";
const THIS_MONDAY: &str = "date_trunc('week', clock() AT TIME ZONE 'UTC')::date";
/// How many failures an error is compared with.
const MAX_COMPARED: usize = 2_000;

#[derive(sqlx::FromRow)]
pub struct Resolution {
    pub id: FailureId,
    pub signature: String,
    pub message: String,
    pub count: i64,
    pub fix_ids: Vec<MemoryId>,
}

impl Sql {
    /// `FROM … WHERE …` for each failure's days in the last eight weeks.
    fn recent_days(&mut self, tx: &OrgTx, project_scope: &ProjectScope) -> &mut Self {
        self.push(
            " FROM failures f JOIN failure_days d ON d.org_id = f.org_id AND d.failure_id = f.id",
        );
        self.in_org("f", tx.org)
            .in_scope("f", project_scope)
            .push(format_args!(" AND day >= {THIS_MONDAY} - 49"));
        self
    }
}

impl OrgTx {
    pub async fn failure(&mut self, id: &FailureId) -> Result<Failure> {
        let mut sql = Sql::new(SELECT_FAILURE);
        sql.in_org("f", self.org).and("id = ", Some(id));
        sql.build_query_as().fetch_optional(self.db()).await?.ok_or_else(|| id.not_found())
    }

    pub async fn failures(
        &mut self,
        wanted: &ListFailures,
        project_scope: &ProjectScope,
        page_request: PageRequest,
    ) -> Result<Page<Failure>> {
        let mut sql = Sql::new(SELECT_FAILURE);
        sql.in_org("f", self.org)
            .in_scope("f", project_scope)
            .and("resolved = ", wanted.resolved)
            .and("category = ", wanted.category);
        sql.paged("position", true, page_request);
        Ok(page_of(page_request, sql.build_query_as().fetch_all(self.db()).await?))
    }

    /// The most frequent of those that are unresolved and recent.
    pub async fn open_failures(
        &mut self,
        project: &ProjectId,
        limit: usize,
    ) -> Result<Vec<Failure>> {
        let mut sql = Sql::new(SELECT_FAILURE);
        sql.in_org("f", self.org).and("project_id = ", Some(project));
        sql.push(format_args!(
            " AND {IS_OPEN} ORDER BY count DESC, last_seen_at DESC LIMIT {limit}"
        ));
        Ok(sql.build_query_as().fetch_all(self.db()).await?)
    }

    /// Counts it, and reopens it if it was resolved.
    pub async fn record_failure(
        &mut self,
        project: &ProjectId,
        fault: &Fault,
        source_ref: Option<&str>,
    ) -> Result<Failure> {
        let id: FailureId = sqlx::query_scalar(
            "WITH seen AS (
                INSERT INTO failures AS f (id, project_id, signature, category, test, file, message, excerpt, source_ref)
                VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)
                ON CONFLICT (org_id, project_id, signature) DO UPDATE SET
                    (file, message, excerpt, source_ref, count, returns, resolved, last_seen_at) =
                        ($6, $7, $8, $9, f.count + 1, f.returns + f.resolved::integer, false, clock())
                RETURNING id
            )
            INSERT INTO failure_days AS d (failure_id, day, count) SELECT id, (clock() AT TIME ZONE 'UTC')::date, 1 FROM seen
            ON CONFLICT (org_id, failure_id, day) DO UPDATE SET count = d.count + 1 RETURNING failure_id",
        )
        .bind(FailureId::random())
        .bind(project)
        .bind(fault.signature())
        .bind(fault.category())
        .bind(&fault.test)
        .bind(&fault.file)
        .bind(&fault.message)
        .bind(&fault.excerpt)
        .bind(source_ref)
        .fetch_one(self.db())
        .await?;
        self.record_failure_change(EventKind::FailureSeen, &id).await
    }

    pub async fn resolve_failure(
        &mut self,
        id: &FailureId,
        fix: Option<&MemoryId>,
    ) -> Result<Failure> {
        let resolve = sqlx::query(
            "UPDATE failures SET resolved = true, fix_ids = array_remove($3 || array_remove(fix_ids, $3), NULL) WHERE org_id = $1 AND id = $2",
        );
        resolve.bind(self.org).bind(id).bind(fix).execute(self.db()).await?;
        self.record_failure_change(EventKind::FailureResolved, id).await
    }

    async fn record_failure_change(&mut self, kind: EventKind, id: &FailureId) -> Result<Failure> {
        let failure = self.failure(id).await?;
        self.events
            .push(NewEvent { project_id: failure.project_id.clone(), ..NewEvent::new(kind, id) });
        Ok(failure)
    }

    /// Those with one of these signatures, then those that have a fix, then with `unfixed_too` the latest others.
    pub async fn resolutions(
        &mut self,
        signatures: &[String],
        unfixed_too: bool,
    ) -> Result<Vec<Resolution>> {
        let mut sql = Sql::new("SELECT id, signature, message, count, fix_ids FROM failures f");
        sql.in_org("f", self.org).and("(fix_ids <> '{}') = ", (!unfixed_too).then_some(true));
        sql.push(" ORDER BY signature = ANY (").push_bind(signatures);
        sql.push(format_args!(") DESC, fix_ids = '{{}}', last_seen_at DESC LIMIT {MAX_COMPARED}"));
        Ok(sql.build_query_as().fetch_all(self.db()).await?)
    }

    pub(crate) async fn failure_health(
        &mut self,
        project_scope: &ProjectScope,
    ) -> Result<FailureHealth> {
        let mut hotspots = Sql::new(
            "SELECT (SELECT slug FROM projects WHERE id = project_id) AS project, coalesce(file, test) AS place, sum(d.count) AS count",
        );
        hotspots.recent_days(self, project_scope).push(" AND coalesce(file, test) IS NOT NULL GROUP BY project_id, 2 ORDER BY 3 DESC, 2 LIMIT 10");
        let mut categories = Sql::new("SELECT category, sum(d.count)");
        categories.recent_days(self, project_scope).push(" GROUP BY 1");
        let mut trend = Sql::new("SELECT monday, (SELECT coalesce(sum(d.count), 0)");
        trend.recent_days(self, project_scope).push(format_args!(
            " AND day BETWEEN monday AND monday + 6) AS count
            FROM (SELECT {THIS_MONDAY} - 7 * back AS monday FROM generate_series(0, 7) AS back) weeks ORDER BY 1"
        ));
        let categories: Vec<(String, i64)> =
            categories.build_query_as().fetch_all(self.db()).await?;
        Ok(FailureHealth {
            hotspots: hotspots.build_query_as().fetch_all(self.db()).await?,
            categories: categories.into_iter().collect(),
            trend: trend.build_query_as().fetch_all(self.db()).await?,
        })
    }

    pub(crate) async fn project_health(
        &mut self,
        project_scope: &ProjectScope,
    ) -> Result<Vec<ProjectHealth>> {
        let mut sql = Sql::new(format!(
            "SELECT slug AS project, failing.*, anchors.* FROM (SELECT org_id, id AS project_id, slug, status FROM projects) p,
            LATERAL (
                SELECT count(*) AS open_failures, count(*) FILTER (WHERE returns > 0) AS returned_failures
                FROM failures f WHERE f.org_id = p.org_id AND f.project_id = p.project_id AND {IS_OPEN}
            ) failing,
            LATERAL (
                SELECT count(*) AS anchored,
                    count(*) FILTER (WHERE EXISTS (SELECT FROM broken_anchors a WHERE a.org_id = m.org_id AND a.memory_id = m.id)) AS stale
                FROM live_memories m WHERE m.org_id = p.org_id AND m.project_id = p.project_id AND anchors <> '[]'
            ) anchors"
        ));
        sql.in_org("p", self.org)
            .in_scope("p", &project_scope.clone().without_archived())
            .push(" ORDER BY slug");
        let mut all = Vec::from_iter(
            sql.build_query_as().fetch_all(self.db()).await?.into_iter().map(ProjectHealth::scored),
        );
        all.sort_by_key(|it| it.score);
        all.truncate(limits::LIST_ITEMS);
        Ok(all)
    }
}

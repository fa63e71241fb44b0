//! Failures, how often they were seen, and what resolved them.

use teamlore_core::{
    Result,
    activity::events::EventKind,
    code::failures::{
        FailingWeek, Failure, FailureHealth, Fault, Hotspot, ListFailures, ProjectHealth,
    },
    id::{FailureId, MemoryId, ProjectId},
    limits,
    memories::ProjectScope,
    page::{Page, PageRequest},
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

const SELECT_FAILURE: &str = "
    SELECT *, (SELECT slug FROM projects WHERE org_id = $1 AND id = f.project_id) AS project FROM failures f";
const IS_OPEN: &str = "NOT resolved AND last_seen_at > clock() - interval '14 days'";
const THIS_MONDAY: &str = "date_trunc('week', clock() AT TIME ZONE 'UTC')::date";
/// How many failures an error is compared with.
const MAX_COMPARED: usize = 2_000;
/// The health report covers this week, and so many before it.
const EARLIER_WEEKS: u32 = 7;
const EARLIER_DAYS: u32 = 7 * EARLIER_WEEKS;
const MAX_HOTSPOTS: usize = 10;

pub struct Resolution {
    pub id: FailureId,
    pub signature: String,
    pub message: String,
    pub count: i64,
    pub fix_ids: Vec<MemoryId>,
    pub detached_ids: Vec<MemoryId>,
}

from_columns!(Failure {
    id,
    project,
    project_id,
    signature,
    category,
    test,
    file,
    message,
    excerpt,
    source_ref,
    count,
    returns,
    resolved,
    first_seen_at,
    last_seen_at,
    fixes: unset,
    unconfirmed_fixes: unset,
});
from_columns!(Resolution { id, signature, message, count, fix_ids, detached_ids });
from_columns!(Hotspot { project, place, count });
from_columns!(FailingWeek { monday, count });
from_columns!(ProjectHealth {
    project,
    score: unset,
    open_failures,
    returned_failures,
    anchored,
    stale
});

impl Sql {
    /// `FROM … WHERE …` for each failure's days in the last eight weeks.
    fn recent_days(&mut self, project_scope: &ProjectScope) -> &mut Self {
        self.push(" FROM failures f JOIN failure_days d ON d.org_id = $1 AND d.failure_id = f.id");
        self.in_org("f")
            .in_scope("f", project_scope)
            .push(format_args!(" AND day >= {THIS_MONDAY} - {EARLIER_DAYS}"));
        self
    }
}

/// Which failures `resolutions` returns.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WhichFailures {
    All,
    /// Those that have a fix, or had one detached.
    EverFixed,
}

subject!(FailureStore, OrgTx::failures);

impl FailureStore<'_> {
    #[instrument(level = "debug", skip_all)]
    pub async fn get(&mut self, id: &FailureId) -> Result<Failure> {
        let mut sql = Sql::new(self.tx.org, SELECT_FAILURE);
        sql.in_org("f").and("id = ", Some(id));
        sql.fetch_optional(self.tx).await?.ok_or_else(|| id.not_found())
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn list(
        &mut self,
        wanted: &ListFailures,
        project_scope: &ProjectScope,
        page_request: PageRequest,
    ) -> Result<Page<Failure>> {
        // The cursor is when it was last seen, in milliseconds, followed by the last six digits of its
        // `position`, which order the failures of one report.
        let mut sql = Sql::new(self.tx.org,
            "SELECT * FROM (
                SELECT org_id, id, project_id, signature, category, test, file, message, excerpt, source_ref,
                    count, returns, resolved, first_seen_at, last_seen_at,
                    (SELECT slug FROM projects WHERE org_id = $1 AND id = project_id) AS project,
                    (extract(epoch FROM last_seen_at) * 1000)::bigint * 1000000 + position % 1000000
                        AS position
                FROM failures WHERE org_id = $1
            ) f");
        sql.in_org("f")
            .in_scope("f", project_scope)
            .and("resolved = ", wanted.resolved)
            .and("category = ", wanted.category);
        for word in wanted.query.iter().flat_map(|query| query.split_whitespace()) {
            sql.push(" AND strpos(lower(concat_ws(' ', message, test, file)), lower(")
                .push_bind(word)
                .push(")) > 0");
        }
        if wanted.open {
            sql.push(format_args!(" AND {IS_OPEN}"));
        }
        sql.paged("position", Order::Descending, page_request);
        sql.fetch_page(self.tx, page_request).await
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn unconfirmed_fixes(&mut self, id: &FailureId) -> Result<Vec<MemoryId>> {
        let drafts = sqlx::query_scalar!(
            r#"SELECT m.id AS "id!: MemoryId"
            FROM failures f JOIN live_memories m ON m.org_id = $1 AND m.id = ANY (fix_ids)
            WHERE f.org_id = $1 AND f.id = $2 AND m.status = 'draft' ORDER BY m.position"#,
            self.tx.org.0,
            id as _
        );
        Ok(drafts.fetch_all(self.tx.db()).await?)
    }

    /// The most frequent of those that are unresolved and recent.
    #[instrument(level = "debug", skip_all)]
    pub async fn most_frequent_open(
        &mut self,
        project: &ProjectId,
        limit: usize,
    ) -> Result<Vec<Failure>> {
        let mut sql = Sql::new(self.tx.org, SELECT_FAILURE);
        sql.in_org("f").and("project_id = ", Some(project));
        sql.push(format_args!(
            " AND {IS_OPEN} ORDER BY count DESC, last_seen_at DESC LIMIT {limit}"
        ));
        sql.fetch_all(self.tx).await
    }

    /// Counts it, and reopens it if it was resolved.
    #[instrument(level = "debug", skip_all)]
    pub async fn record(
        &mut self,
        project: &ProjectId,
        fault: &Fault,
        source_ref: Option<&str>,
    ) -> Result<Failure> {
        let id: FailureId = sqlx::query_scalar!(
            r#"WITH seen AS (
                INSERT INTO failures AS f
                    (org_id, id, project_id, signature, category, test, file, message, excerpt, source_ref)
                VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)
                ON CONFLICT (org_id, project_id, signature) DO UPDATE
                SET (file, message, excerpt, source_ref, count, returns, resolved, last_seen_at) =
                    ($7, $8, $9, $10, f.count + 1, f.returns + f.resolved::integer, false,
                        excluded.last_seen_at)
                RETURNING id
            )
            INSERT INTO failure_days AS d (org_id, failure_id, day, count)
            SELECT $1, id, (clock() AT TIME ZONE 'UTC')::date, 1 FROM seen
            ON CONFLICT (org_id, failure_id, day) DO UPDATE SET count = d.count + 1
            RETURNING failure_id AS "id: FailureId""#,
            self.tx.org.0,
            FailureId::random() as _,
            project as _,
            fault.signature(),
            fault.category() as _,
            fault.test,
            fault.file,
            fault.message,
            fault.excerpt,
            source_ref
        )
        .fetch_one(self.tx.db())
        .await?;
        self.record_change(EventKind::FailureSeen, &id).await
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn resolve(&mut self, id: &FailureId, fix: Option<&MemoryId>) -> Result<Failure> {
        let resolve = sqlx::query!(
            "UPDATE failures
            SET resolved = true, detached_ids = array_remove(detached_ids, $3::text),
                fix_ids = array_remove($3 || array_remove(fix_ids, $3), NULL)
            WHERE org_id = $1 AND id = $2",
            self.tx.org.0,
            id as _,
            fix as _
        );
        resolve.execute(self.tx.db()).await?;
        self.record_change(EventKind::FailureResolved, id).await
    }

    /// Reopens it. With `detached`, it takes that fix away instead, and reopens it only if that was its last.
    #[instrument(level = "debug", skip_all)]
    pub async fn reopen(&mut self, id: &FailureId, detached: Option<&MemoryId>) -> Result<Failure> {
        let reopen = sqlx::query!(
            "UPDATE failures
            SET fix_ids = array_remove(fix_ids, $3::text),
                detached_ids = array_remove($3 || array_remove(detached_ids, $3), NULL),
                resolved = resolved AND $3 IS NOT NULL
                    AND (array_remove(fix_ids, $3) <> '{}' OR fix_ids = '{}')
            WHERE org_id = $1 AND id = $2",
            self.tx.org.0,
            id as _,
            detached as _
        );
        reopen.execute(self.tx.db()).await?;
        self.record_change(EventKind::FailureReopened, id).await
    }

    async fn record_change(&mut self, kind: EventKind, id: &FailureId) -> Result<Failure> {
        let failure = self.get(id).await?;
        self.tx
            .events
            .push(NewEvent { project_id: failure.project_id.clone(), ..NewEvent::new(kind, id) });
        Ok(failure)
    }

    /// Those with one of these signatures, then those that have a fix, then the latest others.
    #[instrument(level = "debug", skip_all)]
    pub async fn resolutions(
        &mut self,
        signatures: &[String],
        which: WhichFailures,
    ) -> Result<Vec<Resolution>> {
        let mut sql = Sql::new(
            self.tx.org,
            "SELECT id, signature, message, count, fix_ids, coalesce(detached_ids, '{}') AS detached_ids
            FROM failures f",
        );
        sql.in_org("f");
        if which == WhichFailures::EverFixed {
            sql.push(" AND (fix_ids <> '{}' OR detached_ids <> '{}')");
        }
        sql.push(" ORDER BY signature = ANY (").push_bind(signatures);
        sql.push(format_args!(") DESC, fix_ids = '{{}}', last_seen_at DESC LIMIT {MAX_COMPARED}"));
        sql.fetch_all(self.tx).await
    }

    pub async fn health(&mut self, project_scope: &ProjectScope) -> Result<FailureHealth> {
        let mut hotspots = Sql::new(
            self.tx.org,
            "SELECT (SELECT slug FROM projects WHERE org_id = $1 AND id = project_id) AS project,
                coalesce(file, test) AS place, sum(d.count) AS count",
        );
        hotspots.recent_days(project_scope).push(format_args!(
            " AND coalesce(file, test) IS NOT NULL GROUP BY project_id, 2
            ORDER BY 3 DESC, 2 LIMIT {MAX_HOTSPOTS}"
        ));
        let mut categories = Sql::new(self.tx.org, "SELECT category, sum(d.count)");
        categories.recent_days(project_scope).push(" GROUP BY 1");
        let mut trend = Sql::new(self.tx.org, "SELECT monday, (SELECT coalesce(sum(d.count), 0)");
        trend.recent_days(project_scope).push(format_args!(
            " AND day BETWEEN monday AND monday + 6) AS count
            FROM (SELECT {THIS_MONDAY} - 7 * back AS monday
                FROM generate_series(0, {EARLIER_WEEKS}) AS back) weeks
            ORDER BY 1"
        ));
        let categories: Vec<(String, i64)> = categories.fetch_all(self.tx).await?;
        Ok(FailureHealth {
            hotspots: hotspots.fetch_all(self.tx).await?,
            categories: categories.into_iter().collect(),
            trend: trend.fetch_all(self.tx).await?,
        })
    }

    pub async fn project_health(
        &mut self,
        project_scope: &ProjectScope,
    ) -> Result<Vec<ProjectHealth>> {
        let select = format!(
            "SELECT slug AS project, failing.*, anchors.*
            FROM (SELECT org_id, id AS project_id, slug, status FROM projects WHERE org_id = $1) p,
                LATERAL (
                    SELECT count(*) AS open_failures, count(*) FILTER (WHERE returns > 0) AS returned_failures
                    FROM failures f WHERE f.org_id = $1 AND f.project_id = p.project_id AND {IS_OPEN}
                ) failing,
                LATERAL (
                    SELECT count(*) AS anchored,
                        count(*) FILTER
                            (WHERE m.id IN (SELECT memory_id FROM broken_anchors WHERE org_id = $1)) AS stale
                    FROM live_memories m
                    WHERE m.org_id = $1 AND m.project_id = p.project_id AND anchors <> '[]'
                ) anchors"
        );
        let mut sql = Sql::new(self.tx.org, select);
        sql.in_org("p")
            .in_scope("p", &project_scope.clone().without_archived())
            .push(" ORDER BY slug");
        let unscored = sql.fetch_all(self.tx).await?;
        let mut projects = Vec::from_iter(unscored.into_iter().map(ProjectHealth::scored));
        projects.sort_by_key(|project| project.score);
        projects.truncate(limits::LIST_ITEMS);
        Ok(projects)
    }
}

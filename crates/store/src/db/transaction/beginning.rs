//! Begins transactions, with the settings that row-level security goes by.

use chrono::{DateTime, Utc};
use sqlx::{AssertSqlSafe, PgPool, Postgres, Row, postgres::PgRow};
use teamlore_core::{Error, Result, id::OrgId};
use tokio::{sync::OwnedSemaphorePermit, time::timeout};

use super::{CONNECTION_TIMEOUT, GlobalTx, OrgTx, WriteTx};
use crate::{Store, Viewer, db::sharding::one_by_one};

/// The start of the SQLSTATE codes with which the server ends a session, as when it shuts down.
const SESSION_ENDED: &str = "57P";
/// The SQLSTATE code `protocol_violation`.
const PROTOCOL_VIOLATION: &str = "08P01";

/// `SET` takes no parameters, so each value is written as a quoted literal.
fn set_local<'a>(settings: impl IntoIterator<Item = (&'static str, &'a str)>) -> String {
    let statement = |(name, value): (&str, &str)| {
        format!("SET LOCAL {name} = E'{}';", value.replace('\\', r"\\").replace('\'', "''"))
    };
    settings.into_iter().map(statement).collect()
}

pub(super) fn plan_settings(reuses_plans: bool) -> [(&'static str, &'static str); 2] {
    if reuses_plans {
        // A plan that was made while a table was small must not scan it once it has grown.
        [("plan_cache_mode", "force_generic_plan"), ("enable_seqscan", "off")]
    } else {
        [("plan_cache_mode", "force_custom_plan"), ("enable_seqscan", "on")]
    }
}

impl Store {
    pub async fn begin_global(&self, now: DateTime<Utc>) -> Result<GlobalTx> {
        let begin = self.begin_with("BEGIN", &self.settings([("statement_timeout", "60s")]), now);
        in_time(begin).await
    }

    pub async fn begin(&self, viewer: Viewer<'_>, now: DateTime<Utc>) -> Result<OrgTx> {
        if let Viewer::Member { actor, .. } = viewer {
            self.shared.connection_shares.note_request(actor.org);
        }
        let begin = self.begin_with("BEGIN", &self.viewer_statements(viewer), now);
        let (tx, permit) = self.within_share(viewer.org(), begin).await?;
        Ok(OrgTx { _connection_permit: Some(permit), ..OrgTx::new(tx, viewer) })
    }

    /// Begins a transaction that sees the org as it is at this moment, however long it reads.
    pub async fn begin_snapshot(&self, viewer: Viewer<'_>, now: DateTime<Utc>) -> Result<OrgTx> {
        let begin = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";
        let begin = self.begin_with(begin, &self.viewer_statements(viewer), now);
        let mut tx = OrgTx::new(in_time(begin).await?, viewer);
        tx.set(&[("statement_timeout", "0")]).await?;
        tx.reuse_plans(false).await?;
        Ok(tx)
    }

    /// Waits for the org's write lock, so that what the transaction reads stays true until it commits.
    pub async fn begin_write(
        &self,
        viewer: Viewer<'_>,
        now: impl FnOnce() -> DateTime<Utc>,
    ) -> Result<WriteTx> {
        // Waiting here holds no connection, so a busy org cannot drain the pool that all share.
        let write_permit = Some(self.shared.write_permits.acquire(viewer.org()).await);
        WriteTx::lock_org(OrgTx { write_permit, ..self.begin(viewer, now()).await? }).await
    }

    /// Runs `work`, which takes a connection, within the org's share of the pool.
    pub(crate) async fn within_share<T: Send + 'static>(
        &self,
        org: OrgId,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<(T, OwnedSemaphorePermit)> {
        let permit = self.shared.connection_shares.acquire(org).await?;
        let work = async move { Ok((work.await?, permit)) };
        if !self.shared.database.has_citus {
            return in_time(work).await;
        }
        // While a worker hangs, its connections stay busy though their callers give up. The task keeps counting them.
        in_time(async { tokio::spawn(work).await.map_err(Error::internal)? }).await
    }

    /// The statements that every transaction starts with.
    fn preamble(&self, now: DateTime<Utc>) -> String {
        let database = &self.shared.database;
        let time = now.to_rfc3339();
        let common =
            [("role", database.tenant_role.as_str()), ("teamlore.now", &time), ("jit", "off")];
        let settings =
            set_local(common.into_iter().chain(plan_settings(self.shared.can_reuse_plans)));
        let settings = format!("SET LOCAL search_path = {};{settings}", database.search_path);
        if !database.has_citus {
            return settings;
        }
        // Without this, a worker would get no setting.
        let propagate = set_local([("citus.propagate_set_commands", "local")]);
        // Without this, a worker's policies could look nothing up.
        let allow_nested = set_local([("citus.allow_nested_distributed_execution", "on")]);
        propagate + &one_by_one(&(allow_nested + &settings))
    }

    /// Returns the statements that make these settings for the rest of the transaction.
    pub(super) fn settings<'a>(
        &self,
        settings: impl IntoIterator<Item = (&'static str, &'a str)>,
    ) -> String {
        let statements = set_local(settings);
        if self.shared.database.has_citus { one_by_one(&statements) } else { statements }
    }

    pub(super) fn viewer_statements(&self, viewer: Viewer<'_>) -> String {
        let mut statements =
            self.settings(viewer.settings().iter().map(|(name, value)| (*name, value.as_str())));
        if !matches!(viewer, Viewer::Server(_)) {
            statements += &list_visible_projects(viewer.org());
        }
        statements
    }

    /// `BEGIN`, every setting and the statements `then` go in one round trip.
    fn begin_with(
        &self,
        begin: &str,
        then: &str,
        now: DateTime<Utc>,
    ) -> impl Future<Output = Result<GlobalTx>> + use<> {
        let statements = format!("{begin};{}{then}", self.preamble(now));
        let store = self.clone();
        // The future is large, and each one that wraps it would hold a copy on the stack.
        Box::pin(async move {
            let pool = &store.pool;
            let inner =
                on_a_live_connection(pool, || pool.begin_with(AssertSqlSafe(statements.clone())))
                    .await?;
            Ok(GlobalTx { inner, reuses_plans: store.shared.can_reuse_plans, store, now })
        })
    }

    /// Runs a query for one value as a whole transaction, in one round trip.
    pub(crate) fn read_at_once<T>(
        &self,
        query: &str,
        now: DateTime<Utc>,
    ) -> impl Future<Output = Result<T>> + use<T>
    where
        T: for<'r> sqlx::Decode<'r, Postgres> + sqlx::Type<Postgres>,
    {
        let statements = format!("{}{query}", self.preamble(now));
        let pool = self.pool.clone();
        Box::pin(async move {
            let rows: Vec<PgRow> = on_a_live_connection(&pool, || {
                sqlx::raw_sql(AssertSqlSafe(statements.clone())).fetch_all(&pool)
            })
            .await?;
            Ok(rows.first().ok_or(sqlx::Error::RowNotFound)?.try_get(0)?)
        })
    }
}

/// Gives up on a database that does not answer.
pub(crate) async fn in_time<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    timeout(2 * CONNECTION_TIMEOUT, work).await.map_err(|_| sqlx::Error::PoolTimedOut)?
}

/// A pooled connection may have died while idle. `attempt` has changed nothing then, and is repeated on the next.
async fn on_a_live_connection<T, F>(pool: &PgPool, attempt: impl Fn() -> F) -> sqlx::Result<T>
where
    F: Future<Output = sqlx::Result<T>>,
{
    let mut retries_left = pool.size();
    loop {
        let outcome = attempt().await;
        let was_dead = match &outcome {
            Err(sqlx::Error::Io(_)) => true,
            // The server said why it closed the connection.
            Err(sqlx::Error::Database(error)) => error
                .code()
                .is_some_and(|code| code.starts_with(SESSION_ENDED) || code == PROTOCOL_VIOLATION),
            _ => false,
        };
        if !was_dead || retries_left == 0 {
            return outcome;
        }
        retries_left -= 1;
    }
}

pub(super) fn list_visible_projects(org: OrgId) -> String {
    format!("SELECT list_visible_projects({})", org.0)
}

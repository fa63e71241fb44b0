//! Brings the schema up to date. docs/architecture.md has the recipe for a migration.

use anyhow::{Context, Result};
use itertools::Itertools;
use sqlx::{
    AssertSqlSafe, PgConnection, SqlSafeStr,
    migrate::{Migration, Migrator},
};
use teamlore_core::text::sha256;

use super::sharding::one_by_one;

pub(super) const VIEWS: &str = include_str!("../../../../migrations/repeatable/views.sql");

/// Forced row-level security would hide every row from a migration that a plain owner runs, while a
/// superuser sees them all. With `row_security` off, a table that this missed is an error instead.
const BEFORE_MIGRATING: &str = "
DO $$
DECLARE
    tenant_table regclass;
BEGIN
    FOR tenant_table IN SELECT polrelid::regclass FROM pg_policy JOIN pg_class c ON c.oid = polrelid
        WHERE polname = 'tenant' AND relnamespace = quote_ident(current_schema())::regnamespace
    LOOP
        EXECUTE format('ALTER TABLE %s NO FORCE ROW LEVEL SECURITY', tenant_table);
    END LOOP;
END $$;
SET LOCAL row_security = off";

const AFTER_MIGRATING: &str = "
DO $$
DECLARE
    tenant_table regclass;
BEGIN
    FOR tenant_table IN SELECT polrelid::regclass FROM pg_policy JOIN pg_class c ON c.oid = polrelid
        WHERE polname = 'tenant' AND relnamespace = quote_ident(current_schema())::regnamespace
    LOOP
        EXECUTE format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY', tenant_table);
    END LOOP;
END $$;
SET LOCAL row_security = on";

pub(super) fn built_in() -> Vec<Migration> {
    sqlx::migrate!("../../migrations").iter().cloned().collect()
}

/// The version of the newest migration. A store opens only at this one.
pub(crate) fn last_migration() -> i64 {
    built_in().last().map_or(0, |migration| migration.version)
}

/// Drops Teamlore's views by name. An operator's own view on top of one makes this fail, and stays.
fn drop_views() -> String {
    let mut names =
        VIEWS.lines().filter_map(|line| line.strip_prefix("CREATE VIEW ")?.split(' ').next());
    format!("DROP VIEW IF EXISTS {}", names.join(", "))
}

/// Runs inside the caller's transaction, so a failure leaves the database as it was.
pub(crate) async fn migrate(
    db: &mut PgConnection,
    trial: &[Migration],
    has_citus: bool,
) -> Result<()> {
    let script = |statements: &str| {
        AssertSqlSafe(if has_citus { one_by_one(statements) } else { statements.to_owned() })
    };
    let mut migrations = [&built_in(), trial].concat();
    for migration in &mut migrations {
        migration.sql = script(migration.sql.as_str()).into_sql_str();
    }
    let mut migrator = Migrator::with_migrations(migrations);
    migrator.set_locking(false);
    let set_clock = format!("SET LOCAL teamlore.now = '{}'", chrono::Utc::now().to_rfc3339());
    sqlx::raw_sql(AssertSqlSafe(set_clock)).execute(&mut *db).await?;

    // sqlx can record a migration as applied without running it.
    let skip_running = false;
    // The first migration creates views and forces row-level security itself, so it runs apart.
    migrator.run_direct(Some(1), &mut *db, skip_running).await.context(
        "cannot migrate the database, which must be empty, or Teamlore's own and no newer than this version",
    )?;

    // Replacing the views locks out other replicas, so it happens only when something has changed.
    // The comment on the view `live_memories` holds the hash of what was last applied.
    let checksums = migrator.iter().flat_map(|migration| migration.checksum.iter().copied());
    let schema_hash = hex::encode(sha256(Vec::from_iter(checksums.chain(VIEWS.bytes()))));
    let applied: Option<String> =
        sqlx::query_scalar("SELECT obj_description(to_regclass('live_memories'), 'pg_class')")
            .fetch_one(&mut *db)
            .await?;
    if applied.as_ref() == Some(&schema_hash) {
        return Ok(());
    }
    let start = format!("{}; {BEFORE_MIGRATING}", drop_views());
    sqlx::raw_sql(script(&start)).execute(&mut *db).await.context("cannot drop the views")?;
    migrator
        .run_direct(None, &mut *db, skip_running)
        .await
        .context("cannot migrate the database")?;
    let finish =
        format!("{AFTER_MIGRATING}; {VIEWS} COMMENT ON VIEW live_memories IS '{schema_hash}'");
    sqlx::raw_sql(script(&finish)).execute(db).await.context("cannot create the views")?;
    Ok(())
}

//! Shards the database by org, on Citus. docs/sharding.md has the steps around it.
//!
//! Tenant tables are colocated by `org_id`. The global tables stay on the coordinator.

use anyhow::{Context, Result, ensure};
use sqlx::AssertSqlSafe;
use teamlore_core::id::random_text;

use crate::Store;

const DISTRIBUTE: &str = "
DO $$
DECLARE
    own_schema oid := quote_ident(current_schema())::regnamespace;
    tenant_tables oid[] := ARRAY(SELECT oid FROM pg_class WHERE relnamespace = own_schema AND relrowsecurity);
    found_one record;
BEGIN
    -- A worker cannot refer to a table on the coordinator. Deleting an org deletes its rows by name.
    FOR found_one IN SELECT conrelid::regclass AS child, conname FROM pg_constraint
        WHERE contype = 'f' AND confrelid = 'orgs'::regclass AND conrelid = ANY (tenant_tables)
    LOOP
        EXECUTE format('ALTER TABLE %s DROP CONSTRAINT %I', found_one.child, found_one.conname);
    END LOOP;

    -- Policies call these on the workers.
    PERFORM create_distributed_function(oid::regprocedure) FROM (
        SELECT oid FROM pg_proc p WHERE pronamespace = own_schema AND prokind = 'f' AND NOT EXISTS (
            SELECT FROM pg_depend WHERE classid = 'pg_proc'::regclass AND objid = p.oid AND deptype = 'e'
        ) ORDER BY oid
    ) own_functions;

    LOOP
        -- A table comes after those that it refers to.
        SELECT waiting::regclass AS relation INTO found_one FROM unnest(tenant_tables) waiting
        WHERE waiting NOT IN (SELECT logicalrelid FROM pg_dist_partition) AND NOT EXISTS (
            SELECT FROM pg_constraint WHERE contype = 'f' AND conrelid = waiting AND confrelid <> waiting
                AND confrelid NOT IN (SELECT logicalrelid FROM pg_dist_partition)
        ) ORDER BY waiting <> 'members'::regclass, waiting LIMIT 1;
        EXIT WHEN NOT FOUND;
        PERFORM create_distributed_table(found_one.relation, 'org_id',
            colocate_with => CASE WHEN found_one.relation = 'members'::regclass THEN 'none' ELSE 'members' END);
    END LOOP;

    -- The coordinator's own copy would keep whatever is purged later.
    PERFORM truncate_local_data_after_distributing_table(relation::regclass)
    FROM unnest(tenant_tables) relation;
END $$";

/// Wraps statements in a block that runs each by itself. For each change of a setting or of the schema,
/// Citus sends its workers the whole text that held it.
pub(super) fn one_by_one(statements: &str) -> String {
    let body = statements.trim_end().trim_end_matches(';');
    format!("DO $one_by_one$ BEGIN\n{body};\nEND $one_by_one$;")
}

/// How a database is sharded.
#[derive(Debug, serde::Serialize)]
pub struct Sharding {
    pub tables: i64,
    pub shards: i64,
    pub workers: i64,
}

impl Store {
    /// Distributes whatever is not distributed yet, in one transaction. It needs a superuser.
    pub async fn distribute(&self) -> Result<Sharding> {
        let database = &self.shared.database;
        ensure!(
            database.has_citus,
            "this database has no Citus; run `CREATE EXTENSION citus` in it on the coordinator and on each worker"
        );
        let mut tx = self.pool.begin().await?;
        let (workers, is_superuser): (i64, bool) = sqlx::query_as(
            "SELECT count(*), current_setting('is_superuser')::boolean FROM pg_dist_node
            WHERE groupid <> 0 AND isactive AND noderole = 'primary'",
        )
        .fetch_one(&mut *tx)
        .await?;
        ensure!(
            workers > 0,
            "this coordinator has no worker; add each with `SELECT citus_add_node('HOST', 5432)`"
        );
        ensure!(is_superuser, "the database user must be the superuser who created the extension");

        // The coordinator connects to a worker as the role that a query runs as. Only Citus learns its password.
        let role = &database.tenant_role;
        let statements = format!(
            "SELECT pg_advisory_xact_lock(hashtextextended('teamlore.migrations', 0));
            SET LOCAL search_path = {search_path};
            SET LOCAL citus.multi_shard_modify_mode = sequential;
            DO $$ BEGIN
                IF NOT EXISTS (SELECT FROM pg_dist_authinfo WHERE rolename = '{role}') THEN
                    ALTER ROLE {role} LOGIN PASSWORD '{password}';
                    INSERT INTO pg_dist_authinfo VALUES (0, '{role}', 'password={password}');
                END IF;
            END $$;
            {DISTRIBUTE}",
            search_path = database.search_path,
            password = random_text(32)
        );
        sqlx::raw_sql(AssertSqlSafe(statements))
            .execute(&mut *tx)
            .await
            .context("cannot distribute the tables; nothing was changed")?;
        let (tables, shards) = sqlx::query_as(
            "SELECT count(DISTINCT logicalrelid), count(*) FILTER (WHERE logicalrelid = 'members'::regclass)
            FROM pg_dist_shard",
        )
        .fetch_one(&mut *tx)
        .await?;
        tx.commit().await?;
        self.prove_isolation(chrono::Utc::now()).await.with_context(|| {
            format!(
                "the tables are distributed, but the check after it failed; see that each worker's \
                 pg_hba.conf admits {role}, and run this again"
            )
        })?;
        Ok(Sharding { tables, shards, workers })
    }
}

//! Gets a database ready: pgvector, the migrations, and the role that tenants' queries run as.

use anyhow::{Context, Result, bail, ensure};
use sqlx::{Connection, PgConnection, migrate::Migrator};

const OLDEST_POSTGRESQL: i32 = 15;
const OLDEST_PGVECTOR: [u32; 2] = [0, 8];

/// Roles belong to the whole cluster, so each owner gets one of its own. Grants are renewed at every
/// start, which also covers new tables and a dump restored without them.
const TENANT_ROLE: &str = "
    DO $$
    DECLARE
        tenant text := 'teamlore_tenant_' || left(encode(sha256(convert_to(current_user, 'UTF8')), 'hex'), 8);
        vector_schema oid := (SELECT extnamespace FROM pg_extension WHERE extname = 'vector');
    BEGIN
        IF NOT EXISTS (SELECT FROM pg_roles WHERE rolname = tenant) THEN
            BEGIN
                EXECUTE format('CREATE ROLE %I NOLOGIN', tenant);
                EXECUTE format('GRANT %I TO CURRENT_USER', tenant);
            EXCEPTION WHEN duplicate_object OR unique_violation THEN
                -- A server on another database of this cluster made it first.
            END;
        END IF;
        EXECUTE format('GRANT USAGE ON SCHEMA %I TO %I', current_schema(), tenant);
        EXECUTE format('GRANT SELECT, INSERT, UPDATE, DELETE ON %s TO %I', (
            SELECT string_agg(format('%I', relname), ', ') FROM pg_class
            WHERE relnamespace = quote_ident(current_schema())::regnamespace AND relkind IN ('r', 'v')
                AND pg_get_userbyid(relowner) = current_user AND relname <> '_sqlx_migrations'
        ), tenant);
        IF NOT has_schema_privilege(tenant, vector_schema, 'USAGE') THEN
            EXECUTE format('GRANT USAGE ON SCHEMA %s TO %I', vector_schema::regnamespace, tenant);
        END IF;
        EXECUTE format('SET LOCAL ROLE %I', tenant);
    END $$";

fn migrator() -> Migrator {
    sqlx::migrate!("../../migrations")
}

/// A store opens only at this one.
pub(crate) fn last_migration() -> i64 {
    migrator().iter().map(|it| it.version).max().unwrap_or(0)
}

/// Returns the tenant role's name.
pub(crate) async fn prepare(mut connection: PgConnection) -> Result<String> {
    let mut tx = connection.begin().await?;
    // Held to the end of the transaction, so replicas take turns even through a pooler.
    sqlx::raw_sql("SELECT pg_advisory_xact_lock(hashtextextended('teamlore.migrations', 0))")
        .execute(&mut *tx)
        .await?;
    check_server(&mut tx).await?;
    install_pgvector(&mut tx).await?;
    let mut migrator = migrator();
    migrator.set_locking(false);
    migrator
        .run_direct(None, &mut *tx, false)
        .await
        .context("cannot migrate the database, which must be empty or Teamlore's own")?;
    sqlx::raw_sql(TENANT_ROLE).execute(&mut *tx).await.context(
        "cannot set up the role that isolates orgs; the database user must own the database and have CREATEROLE",
    )?;
    let (role, vector_schema, usable): (String, String, bool) = sqlx::query_as(
        "SELECT current_user::text, extnamespace::regnamespace::text, to_regtype('halfvec') IS NOT NULL
        FROM pg_extension WHERE extname = 'vector'",
    )
    .fetch_one(&mut *tx)
    .await?;
    tx.commit().await?;
    ensure!(
        usable,
        "have a superuser run `GRANT USAGE ON SCHEMA {vector_schema} TO {role}`, so that queries can use pgvector"
    );
    connection.close().await?;
    Ok(role)
}

async fn check_server(connection: &mut PgConnection) -> Result<()> {
    let (major, encoding): (i32, String) = sqlx::query_as(
        "SELECT current_setting('server_version_num')::int / 10000, current_setting('server_encoding')",
    )
    .fetch_one(connection)
    .await?;
    ensure!(
        major >= OLDEST_POSTGRESQL,
        "this is PostgreSQL {major}; Teamlore needs {OLDEST_POSTGRESQL} or newer"
    );
    ensure!(
        encoding == "UTF8",
        "the database's encoding is {encoding}; create it with ENCODING 'UTF8'"
    );
    Ok(())
}

async fn install_pgvector(connection: &mut PgConnection) -> Result<()> {
    let versions: Option<(String, Option<String>)> = sqlx::query_as(
        "SELECT default_version, installed_version FROM pg_available_extensions WHERE name = 'vector'",
    )
    .fetch_optional(&mut *connection)
    .await?;
    let Some((available, installed)) = versions else {
        bail!(
            "pgvector is not installed on this PostgreSQL server. Install pgvector 0.8 or newer \
             there, or unset TEAMLORE_DATABASE_URL to use the managed database"
        );
    };
    check_pgvector(installed.as_ref().unwrap_or(&available))?;
    if installed.is_none() {
        sqlx::raw_sql("CREATE EXTENSION vector").execute(connection).await.context(
            "pgvector is not enabled in this database; have a superuser run `CREATE EXTENSION vector` in it",
        )?;
    }
    Ok(())
}

fn check_pgvector(version: &str) -> Result<()> {
    let numbers: Vec<u32> = version.split('.').map_while(|part| part.parse().ok()).collect();
    ensure!(
        numbers.as_slice() >= OLDEST_PGVECTOR.as_slice(),
        "pgvector {version} is too old. Install 0.8 or newer, then run `ALTER EXTENSION vector UPDATE`"
    );
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::check_pgvector;

    #[test]
    fn pgvector_versions_compare_as_numbers() {
        assert!(check_pgvector("0.7.4").unwrap_err().to_string().contains("0.7.4 is too old"));
        for version in ["0.8.0", "0.10.1", "1.0"] {
            check_pgvector(version).unwrap();
        }
    }
}

//! Gets a database ready: pgvector, the migrations, and the role that tenants' queries run as.

use anyhow::{Context, Result, bail, ensure};
use sqlx::{Connection, PgConnection};

const OLDEST_POSTGRESQL: i32 = 15;
const OLDEST_PGVECTOR: [u32; 2] = [0, 8];

/// Roles belong to the whole cluster, so each owner gets one of its own. Grants are renewed at every
/// start, which also covers new tables and a dump restored without them.
const TENANT_ROLE: &str = "
    DO $$
    DECLARE
        tenant text := 'teamlore_tenant_' || left(encode(sha256(convert_to(current_user, 'UTF8')), 'hex'), 8);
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
            SELECT string_agg(format('%I', tablename), ', ') FROM pg_tables
            WHERE schemaname = current_schema() AND tableowner = current_user
                AND tablename <> '_sqlx_migrations'
        ), tenant);
        EXECUTE format('SET LOCAL ROLE %I', tenant);
    END $$";

/// Returns the tenant role's name.
pub(crate) async fn prepare(mut connection: PgConnection) -> Result<String> {
    let mut tx = connection.begin().await?;
    // Held to the end of the transaction, so replicas take turns even through a pooler.
    sqlx::raw_sql("SELECT pg_advisory_xact_lock(hashtextextended('teamlore.migrations', 0))")
        .execute(&mut *tx)
        .await?;
    check_server(&mut tx).await?;
    install_pgvector(&mut tx).await?;
    let mut migrator = sqlx::migrate!("../../migrations");
    migrator.set_locking(false);
    migrator.run_direct(None, &mut *tx, false).await.context("cannot migrate the database")?;
    sqlx::raw_sql(TENANT_ROLE).execute(&mut *tx).await.context(
        "cannot set up the role that isolates orgs; the database user must own the database and have CREATEROLE",
    )?;
    let role = sqlx::query_scalar("SELECT current_user::text").fetch_one(&mut *tx).await?;
    tx.commit().await?;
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

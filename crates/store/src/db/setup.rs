//! Gets a database ready: pgvector, the migrations, and the role that tenants' queries run as.

use anyhow::{Context, Result, bail, ensure};
use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection, SqlSafeStr, migrate::Migration};

use crate::db::migrations::migrate;

const MIN_POSTGRESQL: i32 = 15;
const MIN_PGVECTOR: [u32; 2] = [0, 8];

/// Roles belong to the whole cluster, so each owner gets one of its own. Each start grants what is
/// missing, which covers new tables and a dump restored without them.
const TENANT_ROLE: &str = "
DO $$
DECLARE
    tenant text := 'teamlore_tenant_' || left(encode(sha256(convert_to(current_user || coalesce(
        -- On Citus it has a password, which each database keeps for itself.
        (SELECT current_database() FROM pg_extension WHERE extname = 'citus'), ''
    ), 'UTF8')), 'hex'), 8);
    vector_schema oid := (SELECT extnamespace FROM pg_extension WHERE extname = 'vector');
    own_schema oid := quote_ident(current_schema())::regnamespace;
    exposed record;
    missing text;
BEGIN
    IF NOT EXISTS (SELECT FROM pg_roles WHERE rolname = tenant) THEN
        BEGIN
            EXECUTE format('CREATE ROLE %I NOLOGIN', tenant);
            -- By name: `TO CURRENT_USER` crashes a cluster that runs supautils before 3.2.3.
            EXECUTE format('GRANT %I TO %I', tenant, current_user);
        EXCEPTION WHEN duplicate_object OR unique_violation THEN
            -- A server on another database of this cluster made it first.
        END;
    END IF;

    -- A host's default privileges may have opened each new table to its anonymous role.
    FOR exposed IN SELECT DISTINCT c.oid::regclass AS relation, given.grantee
        FROM pg_class c, aclexplode(relacl) given
        WHERE relnamespace = own_schema AND pg_get_userbyid(relowner) = current_user
            AND given.grantee <> relowner
            AND (given.grantee = 0
                OR given.grantee IN (SELECT (aclexplode(defaclacl)).grantee FROM pg_default_acl))
    LOOP
        EXECUTE format('REVOKE ALL ON %s FROM %s', exposed.relation,
            CASE exposed.grantee WHEN 0 THEN 'PUBLIC' ELSE exposed.grantee::regrole::text END);
    END LOOP;

    IF NOT has_schema_privilege(tenant, own_schema, 'USAGE') THEN
        EXECUTE format('GRANT USAGE ON SCHEMA %I TO %I', current_schema(), tenant);
    END IF;
    FOR missing IN
        SELECT format('GRANT %s ON %s TO %I', privilege, string_agg(format('%I', relname), ', '), tenant)
        FROM pg_class c,
            unnest(CASE relkind WHEN 'S' THEN '{USAGE}' ELSE '{SELECT,INSERT,UPDATE,DELETE}' END::text[])
                privilege
        WHERE relnamespace = own_schema AND relkind IN ('r', 'v', 'S')
            AND pg_get_userbyid(relowner) = current_user AND relname <> '_sqlx_migrations'
            AND NOT EXISTS (
                SELECT FROM aclexplode(relacl) given WHERE pg_get_userbyid(given.grantee) = tenant
                    AND privilege_type = privilege
            )
        GROUP BY privilege
    LOOP
        EXECUTE missing;
    END LOOP;
    IF NOT has_schema_privilege(tenant, vector_schema, 'USAGE') THEN
        EXECUTE format('GRANT USAGE ON SCHEMA %s TO %I', vector_schema::regnamespace, tenant);
    END IF;
    EXECUTE format('SET LOCAL ROLE %I', tenant);
END $$";

/// What every later transaction needs to know about the database.
pub(crate) struct Prepared {
    pub tenant_role: String,
    /// Teamlore's schema and pgvector's, quoted.
    pub search_path: String,
    /// The name of pgvector's type, with its schema.
    pub vector_type: String,
    pub has_citus: bool,
}

pub(crate) async fn prepare(
    mut connection: PgConnection,
    trial_migrations: &[Migration],
) -> Result<Prepared> {
    let mut tx = connection.begin().await?;
    // Held to the end of the transaction, so replicas wait for each other even through a pooler.
    sqlx::raw_sql("SELECT pg_advisory_xact_lock(hashtextextended('teamlore.migrations', 0))")
        .execute(&mut *tx)
        .await?;
    check_server(&mut tx).await?;
    install_pgvector(&mut tx).await?;

    let Schemas { own_schema, vector_schema } = find_schemas(&mut tx).await?;
    let search_path = format!("{own_schema}, {vector_schema}");
    let has_citus = "SELECT EXISTS (SELECT FROM pg_extension WHERE extname = 'citus')";
    let has_citus = sqlx::query_scalar(has_citus).fetch_one(&mut *tx).await?;
    if has_citus {
        // Changes to the schema and to roles must reach each worker over one connection.
        let settings = "SET LOCAL citus.multi_shard_modify_mode = sequential; \
                        SET LOCAL citus.propagate_set_commands = local";
        sqlx::raw_sql(settings).execute(&mut *tx).await?;
    }
    sqlx::raw_sql(AssertSqlSafe(format!("SET LOCAL search_path = {search_path}")))
        .execute(&mut *tx)
        .await?;
    migrate(&mut tx, trial_migrations, has_citus).await?;

    sqlx::raw_sql(TENANT_ROLE).execute(&mut *tx).await.context(
        "cannot set up the role that isolates orgs; the database user must own the database and have CREATEROLE",
    )?;
    let (tenant_role, role_sees_vectors): (String, bool) =
        sqlx::query_as("SELECT current_user::text, to_regtype('halfvec') IS NOT NULL")
            .fetch_one(&mut *tx)
            .await?;
    tx.commit().await?;
    ensure!(
        role_sees_vectors,
        "have a superuser run `GRANT USAGE ON SCHEMA {vector_schema} TO {tenant_role}`, so that queries can use pgvector"
    );
    connection.close().await?;
    Ok(Prepared {
        tenant_role,
        search_path,
        vector_type: format!("{vector_schema}.halfvec"),
        has_citus,
    })
}

/// Their names are quoted.
struct Schemas {
    own_schema: String,
    vector_schema: String,
}

/// Hosts keep extensions in a schema of their own, which need not be on the search path.
async fn find_schemas(connection: &mut PgConnection) -> Result<Schemas> {
    let (own_schema, vector_schema, may_use_vectors): (Option<String>, String, bool) =
        sqlx::query_as(
            "SELECT quote_ident(current_schema()), extnamespace::regnamespace::text,
                has_schema_privilege(extnamespace, 'USAGE')
            FROM pg_extension WHERE extname = 'vector'",
        )
        .fetch_one(connection)
        .await?;
    let own_schema =
        own_schema.context("the database user's search_path names no schema that exists")?;
    ensure!(
        may_use_vectors,
        "pgvector is in the schema {vector_schema}; have a superuser grant the database user USAGE on it, WITH GRANT OPTION"
    );
    Ok(Schemas { own_schema, vector_schema })
}

/// Teaches a new connection the one type that PostgreSQL does not have built in. Without a statement
/// cache, sqlx would look it up in the middle of a query that returns it, and lose that query.
pub(crate) async fn load_vector_type(
    connection: &mut PgConnection,
    name: String,
) -> sqlx::Result<()> {
    let statement = AssertSqlSafe(format!("SELECT NULL::{name}[]")).into_sql_str();
    connection.prepare(statement).await?;
    Ok(())
}

async fn check_server(connection: &mut PgConnection) -> Result<()> {
    let (major, encoding): (i32, String) = sqlx::query_as(
        "SELECT current_setting('server_version_num')::int / 10000, current_setting('server_encoding')",
    )
    .fetch_one(connection)
    .await?;
    ensure!(
        major >= MIN_POSTGRESQL,
        "this is PostgreSQL {major}; Teamlore needs {MIN_POSTGRESQL} or newer"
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
        numbers.as_slice() >= MIN_PGVECTOR.as_slice(),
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

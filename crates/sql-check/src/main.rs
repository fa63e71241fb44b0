//! Compiles the store against a scratch database, and keeps what PostgreSQL says about each
//! `sqlx::query!` in `crates/store/.sqlx`. Every other build reads that folder instead.
//!
//! It cannot use the store's own migration code: the store may not compile until this has run.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Result, bail, ensure};
use sqlx::{AssertSqlSafe, Connection, PgConnection, migrate::Migrator};
use teamlore_embedded_pg::{Folders, Postgres};

const DROP_VIEWS: &str = "
DO $$ BEGIN
    EXECUTE 'DROP VIEW ' || (SELECT string_agg(viewname, ', ') FROM pg_views WHERE schemaname = 'public');
END $$";

#[tokio::main]
async fn main() -> Result<()> {
    let refreshes = match std::env::args().nth(1).as_deref() {
        Some("refresh") => true,
        Some("check") => false,
        _ => bail!("usage: teamlore-sql-check refresh|check"),
    };
    let root = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../..");
    let committed = root.join("crates/store/.sqlx");

    let data = tempfile::tempdir()?;
    let cache = std::env::var_os("TEAMLORE_CACHE_DIR").map(PathBuf::from);
    let postgres = Postgres::start(&Folders::resolve(Some(data.path().into()), cache)?).await?;
    create_schema(&postgres.url(), &root.join("migrations")).await?;

    let fresh = tempfile::tempdir()?;
    let compiled = Command::new(env!("CARGO"))
        .args(["check", "--package", "teamlore-store"])
        .current_dir(&root)
        .env("TEAMLORE_SQL_DATABASE", postgres.url())
        .env("TEAMLORE_SQL_OUTPUT", fresh.path())
        .status()?;
    ensure!(compiled.success(), "the store does not compile against the migrated schema");

    let fresh = files_in(fresh.path())?;
    if refreshes {
        fs::remove_dir_all(&committed)?;
        fs::create_dir(&committed)?;
        for (name, text) in &fresh {
            fs::write(committed.join(name), text)?;
        }
    }
    ensure!(files_in(&committed)? == fresh, "crates/store/.sqlx is stale; run `just sqlx`");
    Ok(())
}

async fn create_schema(url: &str, migrations: &Path) -> Result<()> {
    let mut db = PgConnection::connect(url).await?;
    // Planning a statement may call `clock()`, which reads this setting.
    let setup = "CREATE EXTENSION vector; ALTER ROLE CURRENT_USER SET teamlore.now = '2000-01-01'";
    sqlx::raw_sql(setup).execute(&mut db).await?;
    let migrator = Migrator::new(migrations).await?;
    // The first migration makes views, which must be gone while the later ones run.
    let skip = false;
    migrator.run_direct(Some(1), &mut db, skip).await?;
    sqlx::raw_sql(DROP_VIEWS).execute(&mut db).await?;
    migrator.run_direct(None, &mut db, skip).await?;
    let views = fs::read_to_string(migrations.join("repeatable/views.sql"))?;
    sqlx::raw_sql(AssertSqlSafe(views)).execute(&mut db).await?;
    Ok(())
}

fn files_in(folder: &Path) -> Result<BTreeMap<OsString, String>> {
    let mut files = BTreeMap::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        files.insert(entry.file_name(), fs::read_to_string(entry.path())?);
    }
    Ok(files)
}

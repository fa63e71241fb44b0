//! What is too slow to make for each test.

use std::{
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::Arc,
};

use sqlx::{AssertSqlSafe, Connection, PgConnection};
use teamlore_embedded_pg::{Folders, Postgres};
use teamlore_models::{Embedder, LocalEmbedder, Prefixes, Published};
use tokio::sync::OnceCell;

pub fn cache_folder() -> PathBuf {
    Folders::resolve(None, std::env::var_os("TEAMLORE_CACHE_DIR").map(Into::into)).unwrap().cache
}

pub async fn embedder() -> Arc<dyn Embedder> {
    static EMBEDDER: OnceCell<Arc<LocalEmbedder>> = OnceCell::const_new();
    let load = || async {
        Arc::new(
            LocalEmbedder::load(
                &Published::ENGLISH.fetch(&cache_folder()).await.unwrap(),
                Prefixes::default(),
            )
            .unwrap(),
        )
    };
    EMBEDDER.get_or_init(load).await.clone()
}

pub async fn database_url() -> String {
    static POSTGRES: OnceCell<(Postgres, Child)> = OnceCell::const_new();
    let start = || async {
        let data = tempfile::tempdir().unwrap().keep();
        let postgres =
            Postgres::start(&Folders { data: data.clone(), cache: cache_folder() }).await;
        let postgres = postgres.unwrap();
        // Statics are never dropped, so a shell cleans up when this process lets go of its input.
        let script = r#"trap '' INT; cat; kill -INT "$(head -n 1 "$0/postgres/postmaster.pid")"
            while [ -e "$0/postgres/postmaster.pid" ]; do sleep 0.1; done; rm -rf "$0""#;
        let mut cleaner = Command::new("sh");
        cleaner.args(["-c", script]).arg(data).stdin(Stdio::piped());
        (postgres, cleaner.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap())
    };
    POSTGRES.get_or_init(start).await.0.url()
}

pub async fn connect(url: &str) -> PgConnection {
    PgConnection::connect(url).await.unwrap()
}

/// The superuser's URL for an empty database.
pub async fn new_database() -> String {
    let url = database_url().await;
    let name = super::unique("database_");
    let create = sqlx::raw_sql(AssertSqlSafe(format!("CREATE DATABASE {name}")));
    create.execute(&mut connect(&url).await).await.unwrap();
    url.replace("/postgres?", &format!("/{name}?"))
}

/// Returns how many rows the statements gave or changed.
pub async fn run(
    connection: &mut PgConnection,
    sql: impl Into<String>,
) -> Result<u64, sqlx::Error> {
    Ok(sqlx::raw_sql(AssertSqlSafe(sql.into())).execute(connection).await?.rows_affected())
}

/// Returns a superuser's connection to a new database, and the URL of its owner, who is none.
pub async fn with_plain_owner(powers: &str) -> (PgConnection, String) {
    let database = new_database().await;
    let owner = super::unique("owner_");
    let mut db = connect(&database).await;
    let name: String =
        sqlx::query_scalar("SELECT current_database()::text").fetch_one(&mut db).await.unwrap();
    let set_up =
        format!("CREATE ROLE {owner} LOGIN {powers}; ALTER DATABASE {name} OWNER TO {owner}");
    run(&mut db, set_up).await.unwrap();
    (db, database.replace("teamlore@", &format!("{owner}@")))
}

pub fn as_superuser(url: &str) -> String {
    format!("postgres://teamlore@{}", url.split_once('@').unwrap().1)
}

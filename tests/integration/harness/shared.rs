//! What is too slow to make for each test.

use std::{
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::Arc,
};

use sqlx::{AssertSqlSafe, Connection, PgConnection};
use teamlore_api::{Store, StoreOptions};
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

/// A superuser's URL for a PostgreSQL server to test on, in place of the managed one. On a Citus
/// coordinator, each test's database is sharded over its workers.
fn outside_server() -> Option<String> {
    std::env::var("TEAMLORE_TEST_DATABASE_URL").ok()
}

/// The database that tests share unless they need one of their own.
pub async fn database_url() -> String {
    static SHARED: OnceCell<String> = OnceCell::const_new();
    SHARED.get_or_init(new_database).await.clone()
}

async fn managed_server() -> String {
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
    let Some(server) = outside_server() else { return plain_database().await };
    let _alone = SHARDED.lock().await;
    let name = format!("teamlore_test_{}_{}", std::process::id(), super::unique(""));
    let mut db = connect(&server).await;
    let url = create_database(&server, &name).await;
    let nodes: Vec<(String, i32, bool)> =
        sqlx::query_as("SELECT nodename, nodeport, groupid = 0 FROM pg_dist_node")
            .fetch_all(&mut db)
            .await
            .unwrap_or_default();
    let mut joining = Vec::new();
    for (host, port, is_coordinator) in nodes {
        let mut node = reqwest::Url::parse(&server).unwrap();
        node.set_host(Some(&host)).unwrap();
        node.set_port(Some(port as u16)).unwrap();
        let there =
            if is_coordinator { url.clone() } else { create_database(node.as_str(), &name).await };
        run(&mut connect(&there).await, "CREATE EXTENSION citus").await.unwrap();
        let join = if is_coordinator { "citus_set_coordinator_host" } else { "citus_add_node" };
        joining.push((!is_coordinator, format!("SELECT {join}('{host}', {port})")));
    }
    joining.sort();
    for (_, statement) in joining {
        run(&mut connect(&url).await, statement).await.unwrap();
    }
    url
}

/// An empty database on the managed server, for a test of what only a single PostgreSQL does.
pub async fn plain_database() -> String {
    create_database(&managed_server().await, &super::unique("database_")).await
}

async fn create_database(server: &str, name: &str) -> String {
    run(&mut connect(server).await, format!("CREATE DATABASE {name}")).await.unwrap();
    let mut url = reqwest::Url::parse(server).unwrap();
    url.set_path(name);
    url.into()
}

/// The databases that are sharded already. Setting one up holds this lock, since Citus alters roles, which all of them share.
static SHARDED: tokio::sync::Mutex<Vec<String>> = tokio::sync::Mutex::const_new(Vec::new());

/// Opens a database, and on Citus shards it.
pub async fn open_store(database: &str, options: &StoreOptions) -> Store {
    if outside_server().is_none() {
        return Store::open(database, options).await.unwrap();
    }
    let mut sharded = SHARDED.lock().await;
    let store = Store::open(database, options).await.unwrap();
    let has_citus = "SELECT FROM pg_extension WHERE extname = 'citus'";
    if !sharded.iter().any(|it| it == database)
        && run(&mut connect(database).await, has_citus).await.unwrap() == 1
    {
        store.distribute().await.unwrap();
        sharded.push(database.into());
    }
    store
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
    let database = plain_database().await;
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

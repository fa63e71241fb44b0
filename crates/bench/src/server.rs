//! The real server, as a process of its own on a temporary database.

use std::{
    env, fs,
    io::{BufRead, BufReader},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use sqlx::{PgPool, postgres::PgPoolOptions};
use teamlore_api::{
    Store, StoreOptions,
    operator::orgs::{self, NewOrg},
};
use teamlore_client::Client;
use teamlore_core::access::Holder;
use teamlore_embedded_pg::Folders;
use tempfile::TempDir;
use url::Url;

pub struct Server {
    pub folders: Folders,
    /// A superuser connection, which bypasses the API and its access rules.
    pub database: PgPool,
    url: Url,
    store: Store,
    // Dropped in this order: the server stops before its folder goes.
    process: Process,
    _temporary: TempDir,
}

struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        kill(Pid::from_raw(self.0.id() as i32), Signal::SIGTERM).ok();
        self.0.wait().ok();
    }
}

pub struct Org {
    pub id: i64,
    pub client: Client,
}

impl Server {
    /// Runs the `teamlore` that was built beside this program. A `data` folder is kept for the next run.
    pub async fn start(data: Option<&Path>) -> Result<Self> {
        let temporary = tempfile::tempdir()?;
        let cache = env::var_os("TEAMLORE_CACHE_DIR").map(PathBuf::from);
        let folders = Folders::resolve(Some(data.unwrap_or(temporary.path()).into()), cache)?;
        let mut serve = Command::new(env::current_exe()?.with_file_name("teamlore"));
        serve
            .args(["serve", "--listen", "127.0.0.1:0", "--rate-limit", "0", "--data-dir"])
            .arg(&folders.data);
        serve
            .env_remove("TEAMLORE_DATABASE_URL")
            .env("TEAMLORE_LOG", "warn")
            .stdout(Stdio::piped());
        let mut process =
            Process(serve.spawn().context("cannot run teamlore; build the whole workspace first")?);
        let mut greeting = String::new();
        BufReader::new(process.0.stdout.as_mut().context("it has no output")?)
            .read_line(&mut greeting)?;
        ensure!(greeting.contains("ready"), "the server did not start");

        let url = fs::read_to_string(folders.data.join("server.url"))?;
        let database = folders.running_url().context("it has no database")?;
        Ok(Self {
            store: Store::open(&database, &StoreOptions::default()).await?,
            database: PgPoolOptions::new()
                .max_connections(1)
                .test_before_acquire(false)
                .connect(&database)
                .await?,
            url: url.trim().parse()?,
            folders,
            process,
            _temporary: temporary,
        })
    }

    pub async fn has_org(&self, slug: &str) -> Result<bool> {
        Ok(orgs::org(&self.store, &slug.parse()?).await.is_ok())
    }

    /// Returns the org, and creates it if it does not exist.
    pub async fn org(&self, slug: &str) -> Result<Org> {
        let slug = slug.parse()?;
        let key = match NewOrg::named(&self.store, &slug).await {
            Ok(new) => new.commit().await?,
            Err(_) => orgs::new_key(&self.store, &slug, Holder::Person).await?,
        };
        Ok(Org {
            id: orgs::org(&self.store, &slug).await?.id.0,
            client: Client::new(self.url.clone(), key)?,
        })
    }

    pub async fn finish_background_work(&self) -> Result<()> {
        let is_busy =
            "SELECT EXISTS (SELECT FROM work_due WHERE due_at < now() + interval '30 seconds')
            OR EXISTS (SELECT FROM pg_stat_progress_create_index)";
        while sqlx::query_scalar(is_busy).fetch_one(&self.database).await? {
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
        Ok(())
    }

    /// The server's resident memory.
    pub fn megabytes(&self) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.0.id()))?;
        let kilobytes = status.lines().find_map(|line| {
            line.strip_prefix("VmRSS:")?.split_whitespace().next()?.parse::<f64>().ok()
        });
        Ok(kilobytes.context("no VmRSS")? * 1.024 / 1_000.0)
    }
}

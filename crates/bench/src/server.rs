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
use serde_json::{Value, json};
use sqlx::{PgPool, postgres::PgPoolOptions};
use teamlore_api::{
    Store, StoreOptions,
    operator::orgs::{self, NewOrg},
};
use teamlore_client::Client;
use teamlore_core::{access::Holder, identity::keys::Secret};
use teamlore_embedded_pg::Folders;
use tempfile::TempDir;
use url::Url;

pub struct Server {
    pub folders: Folders,
    /// A superuser connection, which bypasses the API and its access rules.
    pub database: PgPool,
    url: Url,
    store: Store,
    http: reqwest::Client,
    // Dropped in this order: the server stops before its folder goes.
    process: Process,
    temporary: TempDir,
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
    pub key: Secret,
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
            temporary,
            http: reqwest::Client::new(),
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
            client: Client::new(self.url.clone(), key.clone())?,
            key,
        })
    }

    /// Returns the command line, signed in with `key`.
    pub fn command(&self, key: &Secret) -> Result<Command> {
        let mut command = Command::new(env::current_exe()?.with_file_name("teamlore"));
        command.env("TEAMLORE_URL", self.url.as_str()).env("TEAMLORE_TOKEN", key.expose());
        command.env("TEAMLORE_CONFIG_DIR", self.temporary.path().join("config"));
        Ok(command)
    }

    /// Calls an MCP tool, and returns the text that a model would read.
    pub async fn call_tool(&self, key: &Secret, name: &str, arguments: Value) -> Result<String> {
        let call = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": { "name": name, "arguments": arguments } });
        let request = self.http.post(self.url.join("mcp")?).bearer_auth(key.expose()).json(&call);
        let reply: Value = request
            .header("Accept", "application/json, text/event-stream")
            .send()
            .await?
            .json()
            .await?;
        Ok(reply["result"]["content"][0]["text"]
            .as_str()
            .with_context(|| reply.to_string())?
            .into())
    }

    pub async fn finish_background_work(&self) -> Result<()> {
        let is_busy =
            "SELECT EXISTS (SELECT FROM work_due WHERE due_at < now() + interval '30 seconds')
            OR EXISTS (SELECT FROM passages WHERE model IS NULL)
            OR EXISTS (SELECT FROM pg_stat_progress_create_index)";
        while sqlx::query_scalar(is_busy).fetch_one(&self.database).await? {
            tokio::time::sleep(Duration::from_millis(200)).await;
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

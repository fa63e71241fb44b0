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
use teamlore_bench::scenarios;
use teamlore_client::Client;
use teamlore_core::{access::Holder, identity::keys::Secret};
use teamlore_embedded_pg::Folders;
use tempfile::TempDir;
use tokio::sync::OnceCell;
use url::Url;

pub struct Server {
    pub folders: Folders,
    /// A superuser connection, which bypasses the API and its access rules.
    pub database: PgPool,
    pub database_url: String,
    url: Url,
    /// Opened only when an org is made.
    store: OnceCell<Store>,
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
    pub slug: String,
}

impl Org {
    pub async fn call(&self, operation: &str, input: Value) -> Result<Value> {
        Ok(scenarios::call(&self.client, scenarios::entry(operation), input).await?)
    }

    /// Stores texts in batches, as an import does.
    pub async fn store(&self, texts: impl Iterator<Item = String>) -> Result<()> {
        const BATCH_ITEMS: usize = 500;
        let items: Vec<Value> = texts.map(|text| json!({ "content": text })).collect();
        for batch in items.chunks(BATCH_ITEMS) {
            self.call("remember_batch", json!({ "items": batch })).await?;
        }
        Ok(())
    }
}

/// The `teamlore` that was built beside this program.
pub fn built_program() -> Result<PathBuf> {
    Ok(env::current_exe()?.with_file_name("teamlore"))
}

/// The MCP request that calls a tool.
pub fn tool_call(name: &str, arguments: Value) -> Value {
    json!({
        "jsonrpc": "2.0",
        "id": 1,
        "method": "tools/call",
        "params": { "name": name, "arguments": arguments },
    })
}

impl Server {
    /// A `data` folder is kept for the next run.
    pub async fn start(data: Option<&Path>) -> Result<Self> {
        Self::start_on(data, None).await
    }

    /// Without a `database`, the server starts a PostgreSQL of its own.
    pub async fn start_on(data: Option<&Path>, database: Option<&str>) -> Result<Self> {
        let temporary = tempfile::tempdir()?;
        let cache = env::var_os("TEAMLORE_CACHE_DIR").map(PathBuf::from);
        let folders = Folders::resolve(Some(data.unwrap_or(temporary.path()).into()), cache)?;
        let mut serve = Command::new(built_program()?);
        serve
            .args(["serve", "--listen", "127.0.0.1:0", "--rate-limit", "0", "--data-dir"])
            .arg(&folders.data);
        match database {
            Some(url) => serve.env("TEAMLORE_DATABASE_URL", url),
            None => serve.env_remove("TEAMLORE_DATABASE_URL"),
        };
        serve.env("TEAMLORE_LOG", "error").stdout(Stdio::piped());
        let mut process =
            Process(serve.spawn().context("cannot run teamlore; build the whole workspace first")?);
        let output = process.0.stdout.as_mut().context("it has no output")?;
        let mut greeting = String::new();
        BufReader::new(output).read_line(&mut greeting)?;
        ensure!(greeting.contains("ready"), "the server did not start");

        let url = fs::read_to_string(folders.data.join("server.url"))?;
        let database =
            database.map(String::from).or(folders.running_url()).context("it has no database")?;
        Ok(Self {
            store: OnceCell::new(),
            database: PgPoolOptions::new()
                .max_connections(1)
                .test_before_acquire(false)
                .connect(&database)
                .await?,
            url: url.trim().parse()?,
            database_url: database,
            folders,
            process,
            temporary,
            http: reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).build()?,
        })
    }

    /// Returns the org, and creates it if it does not exist.
    pub async fn org(&self, name: &str) -> Result<Org> {
        let store = self
            .store
            .get_or_try_init(async || {
                Store::open(&self.database_url, &StoreOptions::default()).await
            })
            .await?;
        let slug = name.parse()?;
        let key = match NewOrg::named(store, &slug).await {
            Ok(new) => new.commit().await?,
            Err(_) => orgs::new_key(store, &slug, Holder::Person).await?,
        };
        let id = orgs::org(store, &slug).await?.id;
        self.with_key(id.0, name, key)
    }

    /// The org that the server made at its first start.
    pub fn first_org(&self) -> Result<Org> {
        const FIRST_ORG_ID: i64 = 1;
        let key = fs::read_to_string(self.folders.data.join("owner.key"))?;
        self.with_key(FIRST_ORG_ID, "default", key.trim().into())
    }

    /// An org of another replica, through this one.
    pub fn as_seen_here(&self, org: &Org) -> Result<Org> {
        self.with_key(org.id, &org.slug, org.key.clone())
    }

    fn with_key(&self, id: i64, slug: &str, key: Secret) -> Result<Org> {
        Ok(Org { id, slug: slug.into(), client: Client::new(self.url.clone(), key.clone())?, key })
    }

    /// Joins the org as an admin, and returns the console's cookie.
    pub async fn sign_in(&self, org: &Org) -> Result<String> {
        let member =
            org.call("create_member", json!({ "name": "Reader", "role": "admin" })).await?;
        let link = org.call("invite_member", json!({ "id": member["id"] })).await?;
        let form = [
            ("name", "Reader"),
            ("email", "reader@example.com"),
            ("password", "correct horse battery"),
        ];
        let joined =
            self.http.post(link["url"].as_str().context("no link")?).form(&form).send().await?;
        let cookies = joined
            .headers()
            .get_all("set-cookie")
            .iter()
            .filter_map(|cookie| cookie.to_str().ok()?.split(';').next());
        Ok(Vec::from_iter(cookies).join("; "))
    }

    pub async fn page(&self, path: &str, cookie: &str) -> Result<String> {
        let page = self.http.get(self.url.join(path)?).header("Cookie", cookie).send().await?;
        ensure!(page.status().is_success(), "{path} gave {}", page.status());
        Ok(page.text().await?)
    }

    /// Returns the command line, signed in with `key`.
    pub fn command(&self, key: &Secret) -> Result<Command> {
        let mut command = Command::new(built_program()?);
        command.env("TEAMLORE_URL", self.url.as_str()).env("TEAMLORE_TOKEN", key.expose());
        command.env("TEAMLORE_CONFIG_DIR", self.temporary.path().join("config"));
        Ok(command)
    }

    /// Calls an MCP tool, and returns the text that a model would read.
    pub async fn call_tool(&self, key: &Secret, name: &str, arguments: Value) -> Result<String> {
        let call = tool_call(name, arguments);
        let request = self.http.post(self.url.join("mcp")?).bearer_auth(key.expose()).json(&call);
        let reply: Value = request
            .header("Accept", "application/json, text/event-stream")
            .send()
            .await?
            .json()
            .await?;
        let text = reply["result"]["content"][0]["text"].as_str();
        Ok(text.with_context(|| reply.to_string())?.into())
    }

    pub async fn finish_background_work(&self) -> Result<()> {
        // One statement each, since on Citus these tables are on different nodes.
        let signs_of_work = [
            "SELECT FROM work_due WHERE due_at < now() + interval '30 seconds' OR leased_until IS NOT NULL LIMIT 1",
            "SELECT 1 FROM memories_to_link LIMIT 1",
            "SELECT 1 FROM passages WHERE model IS NULL LIMIT 1",
        ];
        // Each is asked twice, since the statements do not see the database at one moment.
        for query in signs_of_work.iter().chain(&signs_of_work) {
            while sqlx::query(*query).fetch_optional(&self.database).await?.is_some() {
                tokio::time::sleep(Duration::from_millis(200)).await;
            }
        }
        Ok(())
    }

    /// Waits for background work, and leaves the tables as autovacuum would in time.
    pub async fn settle(&self) -> Result<()> {
        self.finish_background_work().await?;
        sqlx::raw_sql("VACUUM ANALYZE").execute(&self.database).await?;
        sqlx::raw_sql("CHECKPOINT").execute(&self.database).await?;
        Ok(())
    }

    pub fn processor_seconds(&self) -> Result<f64> {
        const TICKS_A_SECOND: f64 = 100.0;
        let status = fs::read_to_string(format!("/proc/{}/stat", self.process.0.id()))?;
        // These two fields are its time in user mode and in the kernel.
        let ticks = status.split(' ').skip(13).take(2).map(str::parse::<f64>);
        Ok(ticks.sum::<Result<f64, _>>()? / TICKS_A_SECOND)
    }

    /// The server's resident memory.
    pub fn megabytes(&self) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.0.id()))?;
        let kilobytes = status.lines().find_map(|line| {
            line.strip_prefix("VmRSS:")?.split_whitespace().next()?.parse::<f64>().ok()
        });
        // The kernel's kilobyte is 1,024 bytes.
        Ok(kilobytes.context("no VmRSS")? * 1.024 / 1_000.0)
    }
}

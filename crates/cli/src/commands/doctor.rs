//! `teamlore doctor`: what is wrong with the set-up, and how to fix it.

use std::env;

use anyhow::{Result, ensure};
use chrono::{TimeDelta, Utc};
use clap::ValueEnum;
use itertools::Itertools;
use serde::Serialize;
use serde_json::json;
use teamlore_client::Client;
use teamlore_core::{
    activity::status::{GetStatus, ServerStatus},
    identity::{members::WhoAmI, oauth::is_loopback},
    projects::GetProject,
    text::{nearest, secrets},
};

use crate::{
    agents::{
        committed::{committed_settings, files_alone_here, project_of},
        editors::Editor,
        hook_files::OPENCODE_PLUGIN,
        settings_files::written_entry,
    },
    checkout::{Checkout, guard},
    local::{OfflineStore, memory_files::MemoryFiles},
    logins::{Refresh, Server},
    output,
    settings::origin,
};

const TIMEOUT: std::time::Duration = std::time::Duration::from_secs(15);
/// A credential that expires sooner than this gets a warning.
const EXPIRY_WARNING: TimeDelta = TimeDelta::days(7);

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Status {
    Ok,
    Warning,
    Failed,
}

#[derive(Serialize)]
struct Check {
    name: &'static str,
    status: Status,
    detail: String,
    fix: Option<String>,
}

impl Check {
    fn render(&self) -> String {
        const STATUS_WIDTH: usize = 9;
        const NAME_WIDTH: usize = 14;
        let status = json!(self.status);
        let status = status.as_str().unwrap_or_default();
        let mut text = format!("{status:STATUS_WIDTH$}{:NAME_WIDTH$}{}\n", self.name, self.detail);
        if let Some(fix) = &self.fix {
            let indent = " ".repeat(STATUS_WIDTH + NAME_WIDTH);
            text += &format!("{indent}{fix}\n");
        }
        text
    }
}

#[derive(Default)]
struct Checks(Vec<Check>);

impl Checks {
    fn add(&mut self, name: &'static str, status: Status, detail: impl ToString, fix: &str) {
        self.0.push(Check {
            name,
            status,
            detail: secrets::mask(&detail.to_string()),
            fix: (status != Status::Ok).then(|| fix.into()),
        });
    }

    fn pass(&mut self, name: &'static str, detail: impl ToString) {
        self.add(name, Status::Ok, detail, "");
    }

    fn pass_or_warn(
        &mut self,
        name: &'static str,
        is_fine: bool,
        detail: impl ToString,
        fix: &str,
    ) {
        self.add(name, if is_fine { Status::Ok } else { Status::Warning }, detail, fix);
    }

    /// Returns the outcome's value, or records its error as a failed check.
    fn attempt<T>(
        &mut self,
        name: &'static str,
        outcome: Result<T, impl Into<anyhow::Error>>,
        fix: &str,
    ) -> Option<T> {
        match outcome {
            Ok(value) => Some(value),
            Err(error) => {
                self.add(name, Status::Failed, format!("{:#}", error.into()), fix);
                None
            }
        }
    }

    /// Warns of each `TEAMLORE_` variable that `.env.example` does not list.
    fn settings(&mut self) {
        let known: Vec<String> = include_str!("../../../../.env.example")
            .lines()
            .filter_map(|line| line.strip_prefix("# TEAMLORE_")?.split_once('='))
            .map(|(name, _)| name.to_lowercase())
            .collect();
        let set = env::vars_os()
            .filter_map(|(name, _)| Some(name.to_str()?.strip_prefix("TEAMLORE_")?.to_owned()));
        for name in set.filter(|name| !known.contains(&name.to_lowercase())) {
            let closest = nearest(&name, known.iter().map(String::as_str))[0].to_uppercase();
            self.add(
                "configuration",
                Status::Warning,
                format!("TEAMLORE_{name} is not a setting"),
                &format!("The nearest is TEAMLORE_{closest}."),
            );
        }
    }

    /// Each step needs the one before it, so this stops with `None` at the first that fails.
    async fn server(&mut self, server: &Server) -> Option<()> {
        let anonymous_client = self.connect(server).await?;
        let client = self.sign_in(server, anonymous_client).await?;
        let status =
            self.attempt("server", client.call(&GetStatus {}).await, "See the server's log.")?;
        self.status(&status);
        self.backlog(&status);
        self.project(&client).await;
        Some(())
    }

    /// Returns a client with no credential, if the server is ready.
    async fn connect(&mut self, server: &Server) -> Option<Client> {
        let url = &server.url;
        self.pass_or_warn(
            "configuration",
            url.scheme() == "https" || is_loopback(url),
            format!("the server is {}", origin(url)),
            "Keys travel unencrypted; put the server behind TLS.",
        );
        let client =
            self.attempt("server", Client::new(url.clone(), "none".into()), "Check TEAMLORE_URL.")?;
        let fix = "Start it with `teamlore serve`, or check TEAMLORE_URL. \
                   If it runs, its log says why its database does not.";
        let request = client.call_route("GET /readyz", json!({}));
        let reply = self.attempt("server", tokio::time::timeout(TIMEOUT, request).await, fix)?;
        self.attempt("server", reply, fix)?;
        Some(client)
    }

    /// Returns a client with the user's credential, if the server accepts that.
    async fn sign_in(&mut self, server: &Server, anonymous_client: Client) -> Option<Client> {
        let fix = format!("Run `teamlore login {}`, or set TEAMLORE_TOKEN.", origin(&server.url));
        let key = self.attempt("credential", server.credential(Refresh::IfExpiring).await, &fix)?;
        let client = anonymous_client.with_key(key);
        let me = self.attempt("credential", client.call(&WhoAmI {}).await, &fix)?;
        let expiry =
            me.expires_at.map(|end| format!(", until {}", output::day(end))).unwrap_or_default();
        self.pass_or_warn(
            "credential",
            me.expires_at.is_none_or(|end| end > Utc::now() + EXPIRY_WARNING),
            format!("{} in {}: {}{expiry}", me.name, me.org, output::joined(&me.scopes)),
            "It expires soon; make a new key.",
        );
        Some(client)
    }

    async fn project(&mut self, client: &Client) {
        let Some(project) = Checkout::here().as_ref().and_then(project_of) else { return };
        match client.call(&GetProject { project }).await {
            Ok(project) => self.pass("project", format!("this checkout is {}", project.slug)),
            Err(error) => {
                let fix = "Your first `remember` creates it. \
                           If it exists and is restricted, ask an admin to let you in.";
                self.add("project", Status::Warning, error, fix);
            }
        }
    }

    /// Reports on the server. Its migrations need no check: a server starts only on a database that is
    /// fully migrated.
    fn status(&mut self, server: &ServerStatus) {
        let own = env!("CARGO_PKG_VERSION");
        let database = &server.database;
        self.pass_or_warn(
            "server",
            server.version == own,
            format!("version {}; this client is {own}", server.version),
            "Upgrade the older of the two.",
        );
        self.pass(
            "database",
            format!("PostgreSQL {}, pgvector {}", database.postgresql, database.pgvector),
        );
        if let Some(fault) = &server.write_fault {
            self.add(
                "database",
                Status::Failed,
                format!("writes fail: {fault}"),
                "Free space on its disk, or see the server's log. Nothing needs a restart.",
            );
        }
        self.pass("migrations", format!("applied up to {}", database.migration));
        let model_fix = "Check the server's TEAMLORE_EMBEDDING_ settings; its log has the cause.";
        let embedder = &server.embedder;
        if server.embedder_works {
            self.pass("model", format!("{embedder} answers"));
        } else {
            self.add("model", Status::Failed, format!("{embedder} does not answer"), model_fix);
        }
        if let (Some(next), Some(false)) = (&server.next_embedder, server.next_embedder_works) {
            let detail = format!("{next}, which is to take over, does not answer");
            self.add("model", Status::Failed, detail, model_fix);
        }
        if let Some(job) = &server.failing_job {
            self.add(
                "background",
                Status::Failed,
                format!("the job `{job}` fails"),
                "The server's log has the cause. It is tried again every few seconds.",
            );
        }
    }

    fn backlog(&mut self, server: &ServerStatus) {
        let database = &server.database;
        if database.refused_passages > 0 {
            let refused = output::count(database.refused_passages as usize, "passage", "passages");
            self.add(
                "backlog",
                Status::Warning,
                format!("the model refuses {refused}"),
                "Keywords still find them. The server's log has the model's reason.",
            );
        }
        let unlinked =
            output::count(database.linking_backlog as usize, "memory waits", "memories wait");
        let waiting =
            output::count(database.embedding_backlog as usize, "passage waits", "passages wait");
        self.pass_or_warn(
            "backlog",
            database.embedding_backlog == 0 && database.linking_backlog == 0,
            format!("{waiting} to be embedded, and {unlinked} for links and conflict checks"),
            "It clears by itself while the model answers. Keywords find them meanwhile.",
        );
    }

    fn files(&mut self, files: &MemoryFiles) {
        let Some(all) = self.attempt("files", files.read_all(), "Make it a plain folder.") else {
            return;
        };
        let count = output::count(all.len(), "memory file", "memory files");
        self.pass("configuration", format!("no server or sign-in, so Teamlore works from {count}"));
        if let Some(url) =
            committed_settings(&files.checkout.root).and_then(|settings| settings.url)
        {
            self.add(
                "credential",
                Status::Warning,
                format!("this repository has a server, {url}"),
                "Run `teamlore login` with its URL.",
            );
        }
        for (path, parsed) in all {
            self.attempt(
                "files",
                parsed.map_err(|problem| problem.context(path)),
                "Until it is mended, no agent is told it.",
            );
        }
    }

    fn queue(&mut self, server: &Server) {
        if let Ok(local) = OfflineStore::of(server)
            && let Some(queue) =
                self.attempt("queue", local.queued(), "Repair or delete that file.")
        {
            self.pass_or_warn(
                "queue",
                queue.is_empty(),
                format!("{} unsent", queue.len()),
                "Run `teamlore push`.",
            );
        }
    }

    fn ignored_files(&mut self, checkout: &Checkout) {
        let mut files = Vec::new();
        for layout in Editor::value_variants().iter().map(|editor| editor.layout()) {
            files.extend(layout.files.iter().copied());
            if let Some(hooks) = layout.hooks {
                files.push(hooks.path);
            }
            files.push(layout.new_rules);
        }
        files.extend([OPENCODE_PLUGIN, ".teamlore/README.md"]);
        for file in files.into_iter().unique() {
            if checkout.read(file).is_ok_and(|text| text.contains("teamlore"))
                && checkout.ignores(file)
            {
                self.add(
                    "editors",
                    Status::Warning,
                    format!("git ignores {file}, so teammates do not get it"),
                    "Unless you ran `teamlore init --local`, add it with `git add --force`.",
                );
            }
        }
    }

    fn editors(&mut self, checkout: &Checkout, server: &Server) {
        let mut found_an_entry = false;
        for layout in Editor::value_variants().iter().map(|it| it.layout()) {
            for file in layout.files.iter().filter(|it| checkout.root.join(it).exists()) {
                let entry = guard::read(&checkout.root.join(file))
                    .and_then(|text| written_entry(file, &text, layout.section));
                // A parser's message may quote a line that holds a key.
                let entry = entry.map_err(|_| anyhow::anyhow!("{file} cannot be parsed"));
                let Some(Some(entry)) = self.attempt("editors", entry, "Fix its syntax.") else {
                    continue;
                };
                self.editor_entry(file, &entry, server);
                found_an_entry = true;
            }
        }
        if !found_an_entry {
            self.add(
                "editors",
                Status::Warning,
                "no editor's settings in this repository name Teamlore",
                "Run `teamlore init`.",
            );
        }
    }

    /// Checks Teamlore's entry in one editor's settings.
    fn editor_entry(&mut self, file: &str, entry: &str, server: &Server) {
        let origin = origin(&server.url);
        let has_url = entry.contains("://");
        let is_ours = !has_url || entry.replace("//localhost:", "//127.0.0.1:").contains(&origin);
        self.pass_or_warn(
            "editors",
            is_ours,
            format!("{file} names {} server", if is_ours { "this" } else { "another" }),
            &format!("If it should be this one, run `teamlore init --url {origin}`."),
        );
        if !secrets::find(entry).is_empty() {
            self.add(
                "editors",
                Status::Warning,
                format!("{file} holds a key"),
                "Keep it out of git; `teamlore init` writes settings that need none.",
            );
        }
    }
}

pub async fn run(json: bool) -> Result<()> {
    let checkout = Checkout::here();
    let mut checks = Checks::default();
    checks.settings();
    if let Ok(Some(files)) = files_alone_here() {
        checks.files(&files);
    } else if let Some(server) = checks.attempt(
        "configuration",
        Server::find(None),
        "Set TEAMLORE_URL to the server's URL, or run `teamlore login`.",
    ) {
        checks.server(&server).await;
        checks.queue(&server);
        if let Some(checkout) = &checkout {
            checks.editors(checkout, &server);
        }
    }
    if let Some(checkout) = &checkout {
        checks.ignored_files(checkout);
    }
    let Checks(checks) = checks;
    let is_fine = checks.iter().all(|check| check.status != Status::Failed);
    if json {
        output::print_json(&json!({ "ok": is_fine, "checks": checks }))?
    } else {
        output::print(&checks.iter().map(Check::render).join(""))?
    }
    ensure!(is_fine, "a check failed");
    Ok(())
}

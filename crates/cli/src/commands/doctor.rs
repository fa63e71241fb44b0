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

use crate::checkout::guard;
use crate::{
    agents::committed::{committed_settings, files_alone_here, project_of},
    agents::{editors::Editor, hook_files::OPENCODE_PLUGIN, settings_files::written_entry},
    checkout::Checkout,
    local::OfflineStore,
    local::memory_files::MemoryFiles,
    logins::Server,
    output,
    settings::origin,
};

const TIMEOUT: std::time::Duration = std::time::Duration::from_secs(15);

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

    fn expect(&mut self, name: &'static str, is_fine: bool, detail: impl ToString, fix: &str) {
        self.add(name, if is_fine { Status::Ok } else { Status::Warning }, detail, fix);
    }

    fn attempt<T>(
        &mut self,
        name: &'static str,
        outcome: Result<T, impl Into<anyhow::Error>>,
        fix: &str,
    ) -> Option<T> {
        outcome
            .map_err(|error| self.add(name, Status::Failed, format!("{:#}", error.into()), fix))
            .ok()
    }

    fn settings(&mut self) {
        let names = include_str!("../../../../.env.example")
            .lines()
            .filter_map(|it| Some(it.strip_prefix("# TEAMLORE_")?.split_once('=')?.0));
        let known = Vec::from_iter(names.map(str::to_lowercase));
        let set = env::vars_os()
            .filter_map(|(name, _)| Some(name.to_str()?.strip_prefix("TEAMLORE_")?.to_owned()));
        for name in set.filter(|it| !known.contains(&it.to_lowercase())) {
            let fix = format!(
                "The nearest is TEAMLORE_{}.",
                nearest(&name, known.iter().map(String::as_str))[0].to_uppercase()
            );
            self.add(
                "configuration",
                Status::Warning,
                format!("TEAMLORE_{name} is not a setting"),
                &fix,
            );
        }
    }

    async fn server(&mut self, server: &Server) -> Option<()> {
        let url = &server.url;
        let name = origin(&server.url);
        self.expect(
            "configuration",
            url.scheme() == "https" || is_loopback(url),
            format!("the server is {name}"),
            "Keys travel unencrypted; put the server behind TLS.",
        );
        let anonymous_client =
            self.attempt("server", Client::new(url.clone(), "none".into()), "Check TEAMLORE_URL.")?;
        let ready = async {
            anyhow::Ok(
                tokio::time::timeout(
                    TIMEOUT,
                    anonymous_client.call_route("GET /readyz", json!({})),
                )
                .await??,
            )
        }
        .await;
        self.attempt("server", ready, "Start it with `teamlore serve`, or check TEAMLORE_URL. If it runs, its log says why its database does not.")?;

        let sign_in = format!("Run `teamlore login {name}`, or set TEAMLORE_TOKEN.");
        let client = anonymous_client.with_key(self.attempt(
            "credential",
            server.credential(false).await,
            &sign_in,
        )?);
        let me = self.attempt("credential", client.call(&WhoAmI {}).await, &sign_in)?;
        let expiry =
            me.expires_at.map(|end| format!(", until {}", output::day(end))).unwrap_or_default();
        let lasts = me.expires_at.is_none_or(|end| end > Utc::now() + TimeDelta::days(7));
        self.expect(
            "credential",
            lasts,
            format!("{} in {}: {}{expiry}", me.name, me.org, output::joined(&me.scopes)),
            "It expires soon; make a new key.",
        );
        let status =
            self.attempt("server", client.call(&GetStatus {}).await, "See the server's log.")?;
        self.status(&status);
        if let Some(project) = Checkout::here().as_ref().and_then(project_of) {
            let found = client.call(&GetProject { project }).await;
            self.expect(
                "project",
                found.is_ok(),
                found.map_or_else(|error| error.to_string(), |project| format!("this checkout is {}", project.slug)),
                "Your first `remember` creates it. If it exists and is restricted, ask an admin to let you in.",
            );
        }
        Some(())
    }

    /// Reports on the server. Its database needs no check: a server starts only on one that is
    /// fully migrated.
    fn status(&mut self, it: &ServerStatus) {
        let own = env!("CARGO_PKG_VERSION");
        let database = &it.database;
        self.expect(
            "server",
            it.version == own,
            format!("version {}; this client is {own}", it.version),
            "Upgrade the older of the two.",
        );
        self.add(
            "database",
            Status::Ok,
            format!("PostgreSQL {}, pgvector {}", database.postgresql, database.pgvector),
            "",
        );
        if let Some(fault) = &it.write_fault {
            self.add(
                "database",
                Status::Failed,
                format!("writes fail: {fault}"),
                "Free space on its disk, or see the server's log. Nothing needs a restart.",
            );
        }
        self.add("migrations", Status::Ok, format!("applied up to {}", database.migration), "");
        let (status, state) = if it.embedder_works {
            (Status::Ok, "answers")
        } else {
            (Status::Failed, "does not answer")
        };
        self.add(
            "model",
            status,
            format!("{} {state}", it.embedder),
            "Check the server's TEAMLORE_EMBEDDING_ settings; its log has the cause.",
        );
        if let (Some(next), Some(false)) = (&it.next_embedder, it.next_embedder_works) {
            self.add(
                "model",
                Status::Failed,
                format!("{next}, which is to take over, does not answer"),
                "Check the server's TEAMLORE_EMBEDDING_ settings; its log has the cause.",
            );
        }
        if let Some(job) = &it.failing_job {
            self.add(
                "background",
                Status::Failed,
                format!("the job `{job}` fails"),
                "The server's log has the cause. It is tried again every few seconds.",
            );
        }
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
        self.expect(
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
        self.add(
            "configuration",
            Status::Ok,
            format!("no server or sign-in, so Teamlore works from {count}"),
            "",
        );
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
        for (path, says) in all {
            self.attempt(
                "files",
                says.map_err(|problem| problem.context(path)),
                "Until it is mended, no agent is told it.",
            );
        }
    }

    fn queue(&mut self, server: &Server) {
        if let Ok(local) = OfflineStore::of(server)
            && let Some(queue) =
                self.attempt("queue", local.queued(), "Repair or delete that file.")
        {
            self.expect(
                "queue",
                queue.is_empty(),
                format!("{} unsent", queue.len()),
                "Run `teamlore push`.",
            );
        }
    }

    fn ignored_files(&mut self, checkout: &Checkout) {
        let layouts = Editor::value_variants().iter().map(|editor| editor.layout());
        let files = layouts.flat_map(|it| {
            it.files.iter().copied().chain(it.hooks.map(|hooks| hooks.path)).chain([it.new_rules])
        });
        for file in files.chain([OPENCODE_PLUGIN, ".teamlore/README.md"]).unique() {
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
        let mut any = false;
        for layout in Editor::value_variants().iter().map(|it| it.layout()) {
            for file in layout.files.iter().filter(|it| checkout.root.join(it).exists()) {
                let entry = guard::read(&checkout.root.join(file))
                    .and_then(|text| written_entry(file, &text, layout.section));
                // A parser's message may quote a line that holds a key.
                let entry = entry.map_err(|_| anyhow::anyhow!("{file} cannot be parsed"));
                let Some(Some(entry)) = self.attempt("editors", entry, "Fix its syntax.") else {
                    continue;
                };
                let is_ours = !entry.contains("://")
                    || entry.replace("//localhost:", "//127.0.0.1:").contains(&origin(&server.url));
                self.expect(
                    "editors",
                    is_ours,
                    format!("{file} names {} server", if is_ours { "this" } else { "another" }),
                    &format!(
                        "If it should be this one, run `teamlore init --url {}`.",
                        origin(&server.url)
                    ),
                );
                if !secrets::find(&entry).is_empty() {
                    self.add(
                        "editors",
                        Status::Warning,
                        format!("{file} holds a key"),
                        "Keep it out of git; `teamlore init` writes settings that need none.",
                    );
                }
                any = true;
            }
        }
        if !any {
            self.add(
                "editors",
                Status::Warning,
                "no editor's settings in this repository name Teamlore",
                "Run `teamlore init`.",
            );
        }
    }
}

pub async fn run(json: bool) -> Result<()> {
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
        Checkout::here().inspect(|checkout| checks.editors(checkout, &server));
    }
    Checkout::here().inspect(|checkout| checks.ignored_files(checkout));
    let is_fine = checks.0.iter().all(|it| it.status != Status::Failed);
    let line = |it: &Check| {
        let fix = it.fix.as_ref().map(|fix| format!("{:23}{fix}\n", "")).unwrap_or_default();
        format!(
            "{:9}{:14}{}\n{fix}",
            json!(it.status).as_str().unwrap_or_default(),
            it.name,
            it.detail
        )
    };
    if json {
        output::print_json(&json!({ "ok": is_fine, "checks": checks.0 }))?
    } else {
        output::print(&String::from_iter(checks.0.iter().map(line)))?
    }
    ensure!(is_fine, "a check failed");
    Ok(())
}

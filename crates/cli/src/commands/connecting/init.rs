//! `teamlore init`.

use std::{io::IsTerminal, path::Path};

use anyhow::{Context, Result, anyhow, ensure};
use clap::{Args, ValueEnum};
use serde_json::json;
use teamlore_core::{
    code::files::FOLDER,
    identity::oauth::is_loopback,
    projects::{GetProject, ProjectRef},
};

use super::offers::{self, ask};
use crate::{
    agents::{
        committed::{CommittedSettings, committed_settings, is_server_named},
        editors::Editor,
        hook::OPT_IN,
        setup::{Connection, Edits, LOCAL_FOLDER},
    },
    checkout::Checkout,
    local::memory_files::MemoryFiles,
    logins::Server,
    output,
};

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Via {
    /// Each editor signs in by itself; teammates need no binary.
    Url,
    /// `teamlore mcp`, which uses the command line's sign-in.
    Bridge,
}

#[derive(Args)]
pub struct Init {
    /// `all`, or some of: claude-code, cursor, vscode (or copilot), windsurf, cline, roo, codex, opencode, kilo, gemini, zed [default: those in use].
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    ide: Vec<String>,
    /// Write only the rules block, in AGENTS.md.
    #[arg(long, conflicts_with = "ide")]
    no_ide: bool,
    /// For you alone: change no tracked file, and have git ignore the new ones.
    #[arg(long, conflicts_with_all = ["no_ide", "files"])]
    local: bool,
    /// Take out all that `init` wrote, or with --local, what git does not track. Memory files stay.
    #[arg(long, conflicts_with_all = ["ide", "no_ide", "no_server", "files", "url", "project", "via", "extract"])]
    remove: bool,
    /// Only show what would be written.
    #[arg(long)]
    dry_run: bool,
    /// Keep memories in the repository's .teamlore/memory/, with no server, account or download.
    #[arg(long, conflicts_with_all = ["url", "project", "via", "extract"])]
    no_server: bool,
    /// With a server, keep them there too, so that each is reviewed in its pull request.
    #[arg(long)]
    files: bool,
    /// [default: the one that this repository has, else the server in use]
    #[arg(long)]
    url: Option<String>,
    /// A slug or git remote [default: this checkout's].
    #[arg(long, short)]
    project: Option<ProjectRef>,
    /// How editors reach the server [default: bridge for a server on this machine, else url].
    #[arg(long)]
    via: Option<Via>,
    /// For you, in this clone: when a Claude Code session ends, store what it taught as drafts.
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    extract: Option<bool>,
}

impl Init {
    fn editors(&self, root: &Path) -> Result<Vec<Editor>> {
        let all = Editor::value_variants();
        if self.ide.iter().any(|it| it.eq_ignore_ascii_case("all")) {
            return Ok(all.to_vec());
        }
        if self.no_ide || !self.ide.is_empty() {
            let known = || output::joined(all.iter().map(|it| it.name()));
            let named = |name: &String| {
                let ignore_case = true;
                Editor::from_str(name.trim(), ignore_case)
                    .map_err(|_| anyhow!("`{name}` is none of: all, {}", known()))
            };
            return self.ide.iter().map(named).collect();
        }
        let mut folders = vec![root.to_owned()];
        folders.extend(dirs::home_dir());
        let is_in_use = |editor: &Editor| {
            let layout = editor.layout();
            layout
                .signs
                .iter()
                .chain(layout.files)
                .any(|sign| folders.iter().any(|it| it.join(sign).exists()))
        };
        let found: Vec<Editor> = all.iter().copied().filter(is_in_use).collect();
        ensure!(
            !found.is_empty(),
            "found no editor in use; name yours with --ide, or pass --no-ide"
        );
        Ok(found)
    }

    /// Whether to set up for files alone. Only a person at a terminal is asked.
    fn has_no_server(&self, committed: Option<&CommittedSettings>, may_ask: bool) -> Result<bool> {
        let is_named =
            self.url.is_some() || is_server_named() || committed.is_some_and(|it| it.url.is_some());
        if self.no_server || is_named {
            return Ok(self.no_server);
        }
        let chose_no_server = committed.is_some_and(|it| it.has_no_server);
        let server = Server::find(None)?;
        if server.has_credential()? {
            let asks_to_connect = self.project.is_some() || self.via.is_some();
            if !chose_no_server || asks_to_connect {
                return Ok(false);
            }
            // A sign-in may be for other work altogether.
            let question = format!("This repository has no server. Connect it to {}?", server.url);
            let connects = may_ask && ask(&question)?;
            return Ok(!connects);
        }
        let question =
            format!("You are not signed in to a server. Keep memories in {FOLDER}/, with none?");
        Ok(chose_no_server || (may_ask && ask(&question)?))
    }

    /// What the team has set up stays, unless an option says otherwise.
    async fn connection(
        &self,
        checkout: &Checkout,
        committed: Option<CommittedSettings>,
    ) -> Result<Connection> {
        let committed = committed.filter(|committed| !committed.has_no_server);
        let url = self.url.as_deref().or(committed.as_ref().and_then(|it| it.url.as_deref()));
        let server = Server::find(url)?;
        let is_by_url = match (self.via, &committed) {
            (Some(via), _) => via == Via::Url,
            (None, Some(committed)) if self.url.is_none() => committed.is_by_url,
            (None, _) => !is_loopback(&server.url),
        };
        let mut project = committed.and_then(|committed| committed.project);
        if self.project.is_none() && is_another_project(&server, checkout, &project).await {
            output::warn(
                "the committed settings named another project than this checkout's remote, which wins",
            );
            project = None;
        }
        let project = self.project.clone().or(project).or(checkout.project_or(None));
        let project = project.context(
            "this checkout has no remote; name its project with --project, \
             or '*' for the whole org",
        )?;
        Ok(Connection {
            url: server.url.origin().ascii_serialization(),
            project: project.into(),
            is_by_url,
        })
    }

    fn remove_setup(&self, checkout: &Checkout, json: bool) -> Result<()> {
        let mut edits = Edits::new(checkout);
        edits.remove_all()?;
        if self.local {
            edits.leave_tracked_files();
        }
        let changed = edits.finish(self.dry_run)?;
        if !self.dry_run {
            // Memories that were kept from git stay so.
            let has_memories =
                |path: &str| path == ".teamlore/" && checkout.root.join(path).exists();
            checkout.stop_excluding(|path| {
                !has_memories(path) && !checkout.is_in_another_worktree(path)
            })?;
            checkout.git(&["config", "--local", "--remove-section", "teamlore"]);
        }
        if json {
            return output::print_json(&json!({ "changed": changed, "dry_run": self.dry_run }));
        }
        let verb = if self.dry_run { "Would take" } else { "Took" };
        let mut text = String::from_iter(
            changed.iter().map(|file| format!("{verb} Teamlore out of {file}\n")),
        );
        if changed.is_empty() {
            text += "No editor's settings here name Teamlore.\n";
        }
        if MemoryFiles::of(checkout).is_some() {
            text +=
                "The memories in .teamlore/ stay. Delete that folder if you do not want them.\n";
        }
        output::print(&text)
    }

    pub async fn run(self, json: bool) -> Result<()> {
        let checkout = Checkout::required()?;
        if self.remove {
            return self.remove_setup(&checkout, json);
        }
        let committed = committed_settings(&checkout.root);
        let only_opts_in = self.extract.is_some() && committed.is_some() && !self.changes_setup();
        let may_ask = !json && !self.dry_run && !only_opts_in && std::io::stdin().is_terminal();
        let was_connected = committed.as_ref().is_some_and(|committed| committed.url.is_some());
        let connection = if self.has_no_server(committed.as_ref(), may_ask)? {
            None
        } else {
            Some(self.connection(&checkout, committed).await?)
        };
        let editors = if only_opts_in { Vec::new() } else { self.editors(&checkout.root)? };

        let is_undecided = !self.local && !was_connected && MemoryFiles::of(&checkout).is_none();
        let wants_files =
            connection.is_none() || self.files || (may_ask && is_undecided && ask_about_files()?);
        let mut edits = if self.local { Edits::local(&checkout) } else { Edits::new(&checkout) };
        edits.add_memory_folder(wants_files)?;
        edits.add_editors(&editors, connection.as_ref())?;
        if self.no_ide {
            edits.add_rules("AGENTS.md")?;
        }
        let changed = edits.finish(self.dry_run)?;
        if !self.local && !self.dry_run && !only_opts_in {
            edits.share_with_git()?;
        }
        if let Some(wanted) = self.extract
            && !self.dry_run
        {
            checkout.set(OPT_IN, wanted).context("cannot change this clone's git settings")?;
        }

        self.warn_about_files(&checkout, connection.as_ref(), &changed);
        if json {
            return output::print_json(&json!({
                "project": connection.as_ref().map(|connection| &connection.project),
                "url": connection.as_ref().map(|connection| &connection.url),
                "changed": changed,
                "snippets": edits.snippets,
                "dry_run": self.dry_run,
            }));
        }
        output::print(&self.summary(connection.as_ref(), &changed, &edits))?;
        if self.dry_run || changed.is_empty() {
            return Ok(());
        }
        let Some(connection) = connection else {
            return output::print(
                "Next: start your agent here, and let it trust the project's server and hooks. \
                 Or try `teamlore remember` yourself.",
            );
        };
        offers::after_connecting(&checkout, &connection, was_connected, may_ask).await
    }

    fn changes_setup(&self) -> bool {
        !self.ide.is_empty()
            || self.url.is_some()
            || self.project.is_some()
            || self.via.is_some()
            || self.files
    }

    /// Warns of changed files that will not work as they are, for the user or for teammates.
    fn warn_about_files(
        &self,
        checkout: &Checkout,
        connection: Option<&Connection>,
        changed: &[String],
    ) {
        for file in changed {
            if let Some(tracked) = file.strip_prefix(&format!("{LOCAL_FOLDER}/")) {
                output::warn(&format!(
                    "{tracked} is tracked, so it is unchanged. \
                     Copy {file} into your editor's own settings."
                ));
            } else if !self.local && checkout.ignores(file) {
                output::warn(&format!(
                    "git ignores {file}, so teammates will not get it. \
                     Add it with `git add --force`."
                ));
            }
        }
        let wrote_shared_settings = !changed.is_empty() && !self.no_ide && !self.local;
        if wrote_shared_settings
            && let Some(Connection { url, .. }) = connection
            && url.parse().is_ok_and(|url| is_loopback(&url))
        {
            output::warn(&format!(
                "these files name {url}, which only this machine can reach. \
                 Before teammates use them, run `teamlore init --url` with a shared address."
            ));
        }
    }

    fn summary(
        &self,
        connection: Option<&Connection>,
        changed: &[String],
        edits: &Edits,
    ) -> String {
        let mut text = match connection {
            Some(Connection { url, project, .. }) => format!("The project {project}, on {url}\n"),
            None => format!("Memories are files in {FOLDER}/, with no server.\n"),
        };
        let verb = if self.dry_run { "Would write" } else { "Wrote" };
        text.extend(changed.iter().map(|file| format!("  {verb} {file}\n")));
        text += match connection {
            _ if changed.is_empty() => "Every file is up to date.\n",
            _ if self.local => {
                "Git ignores them in this clone. `teamlore init --local --remove` takes them out.\n"
            }
            Some(Connection { is_by_url: true, .. }) => {
                "They hold no secret, so commit them. Each editor asks its user to sign in.\n"
            }
            Some(_) => "They hold no secret. Editors need `teamlore` on their PATH.\n",
            None => "Commit them. Editors need `teamlore` on their PATH.\n",
        };
        text += match self.extract {
            Some(true) => "Your sessions here end with extraction.\n",
            Some(false) => "Extraction is off for you here.\n",
            None => "",
        };
        for (file, snippet) in &edits.snippets {
            text += &format!(
                "\nAdd this to {file}. That file serves every repository, \
                 so change the project when you move to another.\n{snippet}"
            );
        }
        text
    }
}

fn ask_about_files() -> Result<bool> {
    ask(&format!(
        "Also keep memories in {FOLDER}/, where pull requests review them \
         and all who read the repository see them?"
    ))
}

/// Whether the server knows the checkout's remote as another project than `committed`, as after copying a file.
async fn is_another_project(
    server: &Server,
    checkout: &Checkout,
    committed: &Option<ProjectRef>,
) -> bool {
    let (Some(committed), Some(remotes)) = (committed.clone(), checkout.project_or(None)) else {
        return false;
    };
    if checkout.may_be(&committed) {
        return false;
    }
    let Ok(client) = server.client().await else { return false };
    let Ok(own) = client.call(&GetProject { project: remotes }).await else { return false };
    !client.call(&GetProject { project: committed }).await.is_ok_and(|named| named.id == own.id)
}

//! `teamlore init`.

use std::{
    collections::BTreeMap,
    io::IsTerminal,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
use clap::{Args, ValueEnum};
use serde_json::json;
use teamlore_core::{
    identity::oauth::is_loopback,
    projects::ProjectRef,
    sources::{commits, markdown::rules_block},
};

use super::{
    committed::committed_settings,
    editors::{Editor, Route},
    hook::{Agent, OPT_IN},
    hook_files::{HookFile, OPENCODE_PLUGIN, opencode_plugin},
    settings_files::{
        gemini_instructions, with_allowed_tools, with_hooks, with_instructions, with_json_server,
        with_toml_server,
    },
};
use teamlore_client::Client;

use crate::checkout::guard;
use crate::{
    checkout::Checkout, files, logins::Server, output, pipelines::Learn, session::Session,
};

const BOOTSTRAP_SKILL: &str = "teamlore-bootstrap";

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Via {
    /// Each editor signs in by itself; teammates need no binary.
    Url,
    /// `teamlore mcp`, which uses the command line's sign-in.
    Bridge,
}

#[derive(Args)]
pub struct Init {
    /// `all`, or some of: claude-code, cursor, vscode, windsurf, cline, roo, codex, opencode, kilo, gemini, zed [default: those in use].
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    ide: Vec<String>,
    /// Write only the rules block, in AGENTS.md.
    #[arg(long, conflicts_with = "ide")]
    no_ide: bool,
    /// Only show what would be written.
    #[arg(long)]
    dry_run: bool,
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

/// Every file is worked out before any is written, so one that cannot be read leaves all as they were.
struct Edits {
    root: PathBuf,
    /// Any CLAUDE.md at the root stops Claude Code from reading these, and it cannot include them for their folders alone.
    has_nested_agents_md: bool,
    /// Each file's text as it is, and as it will be.
    files: BTreeMap<PathBuf, (String, String)>,
}

impl Edits {
    fn edit(&mut self, name: &str, edit: impl FnOnce(&str) -> Result<String>) -> Result<()> {
        let real = guard::inside(&self.root, name)?;
        let old = if real.exists() { guard::read(&real)? } else { String::new() };
        let (_, text) = self.files.entry(real).or_insert((old.clone(), old));
        *text =
            edit(text).with_context(|| format!("cannot edit {name}, so nothing was written"))?;
        Ok(())
    }

    fn has(&self, name: &str) -> bool {
        self.root.join(name).exists()
    }

    /// Returns the file that `editor` reads its instructions from. Most read only the first that they find.
    fn rules_file(&self, editor: Editor) -> &'static str {
        let choices: &[&str] = match editor {
            Editor::ClaudeCode => &["CLAUDE.md", ".claude/CLAUDE.md"],
            Editor::Opencode | Editor::Kilo => &["AGENTS.md", "CLAUDE.md"],
            Editor::Zed => &[
                ".rules",
                ".cursorrules",
                ".windsurfrules",
                ".clinerules",
                ".github/copilot-instructions.md",
                "AGENT.md",
                "AGENTS.md",
                "CLAUDE.md",
                "GEMINI.md",
            ],
            _ => &[],
        };
        let found = choices.iter().copied().find(|name| self.root.join(name).is_file());
        found.unwrap_or_else(|| match editor {
            Editor::ClaudeCode if self.has_nested_agents_md => "AGENTS.md",
            Editor::Gemini => self.gemini_rules_file(),
            _ => editor.layout().rules,
        })
    }

    fn gemini_rules_file(&self) -> &'static str {
        let settings = guard::read(&self.root.join(".gemini/settings.json")).unwrap_or_default();
        let named = gemini_instructions(&settings);
        let is_named = |file: &&str| named.iter().any(|name| name == file);
        ["AGENTS.md", "GEMINI.md", "CLAUDE.md"].into_iter().find(is_named).unwrap_or("GEMINI.md")
    }

    /// Has `editor` call `teamlore hook`, if it can.
    fn add_hooks(&mut self, editor: Editor, url: &str, project: &str) -> Result<()> {
        if editor == Editor::Opencode {
            let agent = Agent::Opencode.to_string();
            let arguments = ["hook", "--url", url, "--project", project, "--agent", &agent];
            return self.edit(OPENCODE_PLUGIN, |text| opencode_plugin(text, &arguments));
        }
        let Some(file) = HookFile::of(editor) else { return Ok(()) };
        // In sh and in PowerShell alike, a teammate without the binary sees no error.
        let command = format!(
            "teamlore hook --url {} --project {} --agent {}; exit 0",
            quoted(url),
            quoted(project),
            file.agent
        );
        self.edit(file.path, |text| with_hooks(text, &file, &command))?;
        if editor == Editor::ClaudeCode {
            self.edit(file.path, with_allowed_tools)?;
        }
        Ok(())
    }

    /// Installs the skill that turns the repository's history into memories, unless the team has its own version.
    fn add_bootstrap_skill(&mut self, editor: Editor) -> Result<()> {
        let folder = match editor {
            Editor::ClaudeCode => ".claude",
            Editor::Codex | Editor::Gemini | Editor::Opencode | Editor::Cursor | Editor::Vscode => {
                ".agents"
            }
            _ => return Ok(()),
        };
        let front_matter = format!(
            "---\nname: {BOOTSTRAP_SKILL}\ndescription: {}\n---",
            commits::BOOTSTRAP_DESCRIPTION
        );
        self.edit(&format!("{folder}/skills/{BOOTSTRAP_SKILL}/SKILL.md"), |text| {
            Ok(if text.is_empty() {
                format!("{front_matter}\n\n{}", commits::BOOTSTRAP)
            } else {
                text.into()
            })
        })
    }

    /// A new file would hide the team's instructions from agents that read only one, so it leads to them.
    fn add_rules(&mut self, name: &str) -> Result<()> {
        if name == "CLAUDE.md" && !self.has(name) && self.has("AGENTS.md") {
            self.edit(name, |_| Ok("@AGENTS.md\n".into()))?;
        }
        let is_only_a_pointer = |text: &str| text.lines().any(|line| line.trim() == "@AGENTS.md");
        let mut target = name;
        self.edit(name, |text| {
            if name == "CLAUDE.md" && is_only_a_pointer(text) && rules_block::find(text)?.is_none()
            {
                target = "AGENTS.md";
            }
            Ok(text.into())
        })?;
        let hides_claude_md = target == "AGENTS.md" && !self.has(target) && self.has("CLAUDE.md");
        self.edit(target, |text| {
            let text = if hides_claude_md && text.is_empty() {
                "Read CLAUDE.md, which has this repository's instructions.\n"
            } else {
                text
            };
            Ok(rules_block::write(text)?)
        })
    }
}

fn quoted(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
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
                Editor::from_str(name.trim(), true)
                    .map_err(|_| anyhow!("`{name}` is none of: all, {}", known()))
            };
            return self.ide.iter().map(named).collect();
        }
        let folders = Vec::from_iter([root.to_owned()].into_iter().chain(dirs::home_dir()));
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

    /// What the team has set up stays, unless an option says otherwise. Returns whether there is any.
    fn adopt_earlier(&mut self, root: &Path) -> bool {
        let Some(committed) = committed_settings(root) else { return false };
        self.project = self.project.take().or(committed.project);
        if self.url.is_none() {
            self.url = committed.url;
            self.via.get_or_insert(if committed.is_by_url { Via::Url } else { Via::Bridge });
        }
        true
    }

    pub async fn run(mut self, json: bool) -> Result<()> {
        let checkout = Checkout::required()?;
        let only_opts_in = self.extract.is_some()
            && self.ide.is_empty()
            && self.url.is_none()
            && self.project.is_none()
            && self.via.is_none();
        let only_opts_in = self.adopt_earlier(&checkout.root) && only_opts_in;
        let project = self.project.clone().or(checkout.project());
        let project = String::from(project.context("this checkout has no remote; name its project with --project, or '*' for the whole org")?);
        let server = Server::find(self.url.as_deref())?.url;
        // The origin alone, which holds no password.
        let url = server.origin().ascii_serialization();
        let via = self.via.unwrap_or(if is_loopback(&server) { Via::Bridge } else { Via::Url });
        let bridge =
            Route::Bridge(["mcp", "--url", &url, "--project", &project].map(String::from).into());
        let by_url = Route::Url { url: format!("{url}/mcp"), project: project.clone() };

        let nested = checkout.git(&[
            "ls-files",
            "--cached",
            "--others",
            "--exclude-standard",
            "*/AGENTS.md",
        ]);
        let mut edits = Edits {
            root: checkout.root.clone(),
            has_nested_agents_md: nested.is_some_and(|listed| !listed.is_empty()),
            files: BTreeMap::new(),
        };
        let mut snippets = BTreeMap::new();
        let editors = if only_opts_in { Vec::new() } else { self.editors(&checkout.root)? };
        let adds_agents_md = !edits.has("AGENTS.md")
            && editors.iter().any(|&editor| edits.rules_file(editor) == "AGENTS.md");
        for editor in editors {
            let layout = editor.layout();
            // Roo cannot sign in by itself.
            let entry = editor.entry(if via == Via::Bridge || editor == Editor::Roo {
                &bridge
            } else {
                &by_url
            });
            match layout
                .files
                .iter()
                .find(|it| checkout.root.join(it).exists())
                .or(layout.files.first())
            {
                Some(file) if file.ends_with(".toml") => {
                    edits.edit(file, |text| with_toml_server(text, layout.section, &entry))?
                }
                Some(file) => {
                    edits.edit(file, |text| with_json_server(text, layout.section, &entry))?;
                    if editor == Editor::Opencode && adds_agents_md && edits.has("CLAUDE.md") {
                        edits.edit(file, |text| with_instructions(text, "CLAUDE.md"))?;
                    }
                }
                None => {}
            }
            if !layout.elsewhere.is_empty() {
                snippets.insert(layout.elsewhere, with_json_server("", layout.section, &entry)?);
            }
            edits.add_rules(edits.rules_file(editor))?;
            edits.add_hooks(editor, &url, &project)?;
            edits.add_bootstrap_skill(editor)?;
        }
        if self.no_ide {
            edits.add_rules("AGENTS.md")?;
        }

        edits.files.retain(|_, (old, new)| old != new);
        if !self.dry_run {
            edits.files.iter().try_for_each(|(path, (_, text))| guard::write(path, text))?;
            self.extract
                .map_or(Some(()), |wanted| checkout.set(OPT_IN, wanted))
                .context("cannot change this clone's git settings")?;
        }
        let changed = Vec::from_iter(
            edits
                .files
                .keys()
                .filter_map(|it| it.strip_prefix(&checkout.root).ok())
                .map(files::slashed),
        );
        if is_loopback(&server) && !changed.is_empty() && !self.no_ide {
            eprintln!(
                "warning: these files name {url}, which only this machine can reach. Before teammates use them, run `teamlore init --url` with a shared address."
            );
        }
        if json {
            return output::print_json(
                &json!({ "project": project, "url": url, "changed": changed, "snippets": snippets, "dry_run": self.dry_run }),
            );
        }
        let verb = if self.dry_run { "Would write" } else { "Wrote" };
        let mut text = format!("The project {project}, on {url}\n");
        text.extend(changed.iter().map(|file| format!("  {verb} {file}\n")));
        text += match (changed.is_empty(), via) {
            (true, _) => "Every file is up to date.\n",
            (_, Via::Url) => {
                "They hold no secret, so commit them. Each editor asks its user to sign in.\n"
            }
            (_, Via::Bridge) => "They hold no secret. Editors need `teamlore` on their PATH.\n",
        };
        text.extend(self.extract.map(|on| {
            if on {
                "Your sessions here end with extraction.\n"
            } else {
                "Extraction is off for you here.\n"
            }
        }));
        for (file, snippet) in snippets {
            text += &format!(
                "\nAdd this to {file}. That file serves every repository, so change the project when you move to another.\n{snippet}"
            );
        }
        output::print(&text)?;
        if self.dry_run || changed.is_empty() {
            return Ok(());
        }
        let learned = offer_to_learn(&url, &project).await.unwrap_or_else(|error| {
            output::print_error(&error);
            false
        });
        let learn = if learned {
            ""
        } else {
            "run `teamlore learn`, which indexes this repository's commit messages. Then "
        };
        output::print(&format!(
            "Next: {learn}start your agent here, let it trust the project's server and hooks, and ask it to run the {BOOTSTRAP_SKILL} skill."
        ))
    }
}

/// Asks only a person at a terminal. Returns whether the history was learned.
async fn offer_to_learn(url: &str, project: &str) -> Result<bool> {
    if !std::io::stdin().is_terminal() || project == "*" {
        return Ok(false);
    }
    eprint!(
        "Send the default branch's commit messages to the server, so that agents can find them? [y/N] "
    );
    let mut answer = String::new();
    std::io::stdin().read_line(&mut answer)?;
    if !answer.trim().to_lowercase().starts_with('y') {
        return Ok(false);
    }
    let server = Server::find(Some(url))?;
    let client = Client::new(server.url.clone(), server.credential(false).await?)?;
    Learn::all(Some(project.parse()?)).run(&Session { client, json: false }).await.map(|()| true)
}

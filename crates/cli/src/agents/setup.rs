//! What `teamlore init` writes into a repository for each agent.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Context, Result};
use itertools::Itertools;
use teamlore_core::sources::{commits, markdown::rules_block};

use super::{
    editors::{Editor, Route},
    hook::Agent,
    hook_files::{HookFile, OPENCODE_PLUGIN, opencode_plugin},
    settings_files::{
        gemini_instructions, with_allowed_tools, with_hooks, with_instructions, with_json_server,
        with_toml_server,
    },
};
use crate::{
    checkout::{Checkout, guard},
    files,
    local::memory_files::{MemoryFiles, SCAFFOLD},
};

pub const BOOTSTRAP_SKILL: &str = "teamlore-bootstrap";

/// The server that a repository's agents are to use.
pub struct Connection {
    /// Its origin alone, which holds no password.
    pub url: String,
    pub project: String,
    /// Editors sign in by themselves, and need no `teamlore` for that.
    pub is_by_url: bool,
}

/// What `teamlore mcp` and `teamlore hook` are told about the server.
fn arguments(connection: Option<&Connection>) -> Vec<&str> {
    connection.map_or_else(Vec::new, |it| vec!["--url", &it.url, "--project", &it.project])
}

fn route(editor: Editor, connection: Option<&Connection>) -> Route {
    let words = match connection {
        // Roo cannot sign in by itself.
        Some(Connection { url, project, is_by_url: true }) if editor != Editor::Roo => {
            return Route::Url { url: format!("{url}/mcp"), project: project.clone() };
        }
        Some(_) => arguments(connection),
        None => vec!["--no-server"],
    };
    Route::Bridge(["mcp"].into_iter().chain(words).map(String::from).collect())
}

/// Every file is worked out before any is written, so one that cannot be read leaves all as they were.
pub struct Edits {
    root: PathBuf,
    /// Any CLAUDE.md at the root stops Claude Code from reading these, and it cannot include them for their folders alone.
    has_nested_agents_md: bool,
    has_memory_files: bool,
    /// What a user adds by hand to a file outside the repository, by that file's name.
    pub snippets: BTreeMap<&'static str, String>,
    /// Each file's text as it is, and as it will be.
    files: BTreeMap<PathBuf, (String, String)>,
}

impl Edits {
    /// `wants_files` makes the folder for memory files, if there is none.
    pub fn new(checkout: &Checkout, wants_files: bool) -> Result<Self> {
        let nested = checkout.git(&[
            "ls-files",
            "--cached",
            "--others",
            "--exclude-standard",
            "*/AGENTS.md",
        ]);
        let mut edits = Self {
            root: checkout.root.clone(),
            has_nested_agents_md: nested.is_some_and(|listed| !listed.is_empty()),
            has_memory_files: wants_files || MemoryFiles::of(checkout).is_some(),
            snippets: BTreeMap::new(),
            files: BTreeMap::new(),
        };
        for (path, text) in SCAFFOLD {
            if edits.has_memory_files && !edits.has(path) {
                edits.edit(path, |_| Ok(text.into()))?;
            }
        }
        Ok(edits)
    }

    /// With no `connection`, they work from the memory files.
    pub fn add_editors(
        &mut self,
        editors: &[Editor],
        connection: Option<&Connection>,
    ) -> Result<()> {
        let adds_agents_md = !self.has("AGENTS.md")
            && editors.iter().any(|&editor| self.rules_file(editor) == "AGENTS.md");
        for &editor in editors {
            let layout = editor.layout();
            let entry = editor.entry(&route(editor, connection));
            match layout.files.iter().find(|file| self.has(file)).or(layout.files.first()) {
                Some(file) if file.ends_with(".toml") => {
                    self.edit(file, |text| with_toml_server(text, layout.section, &entry))?
                }
                Some(file) => {
                    self.edit(file, |text| with_json_server(text, layout.section, &entry))?;
                    if editor == Editor::Opencode && adds_agents_md && self.has("CLAUDE.md") {
                        self.edit(file, |text| with_instructions(text, "CLAUDE.md"))?;
                    }
                }
                None => {}
            }
            if !layout.elsewhere.is_empty() {
                self.snippets
                    .insert(layout.elsewhere, with_json_server("", layout.section, &entry)?);
            }
            self.add_rules(self.rules_file(editor))?;
            self.add_hooks(editor, &arguments(connection))?;
            if connection.is_some() {
                self.add_bootstrap_skill(editor)?;
            }
        }
        Ok(())
    }

    /// Writes the files that change, unless this is a dry run, and returns their paths.
    pub fn finish(&self, dry_run: bool) -> Result<Vec<String>> {
        let mut changed = Vec::new();
        for (path, (old, new)) in &self.files {
            let is_new_scaffold =
                !path.exists() && SCAFFOLD.iter().any(|(name, _)| path.ends_with(name));
            if old != new || is_new_scaffold {
                if !dry_run {
                    guard::write(path, new)?;
                }
                changed.extend(path.strip_prefix(&self.root).map(files::slashed));
            }
        }
        Ok(changed)
    }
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
    fn add_hooks(&mut self, editor: Editor, server: &[&str]) -> Result<()> {
        if editor == Editor::Opencode {
            let agent = Agent::Opencode.to_string();
            let arguments = [&["hook"], server, &["--agent", &agent]].concat();
            return self.edit(OPENCODE_PLUGIN, |text| opencode_plugin(text, &arguments));
        }
        let Some(file) = HookFile::of(editor) else { return Ok(()) };
        // In sh and in PowerShell alike, a teammate without the binary sees no error.
        let server = server
            .iter()
            .tuples()
            .map(|(flag, value)| format!(" {flag} {}", quoted(value)))
            .join("");
        let command = format!("teamlore hook{server} --agent {}; exit 0", file.agent);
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
    pub fn add_rules(&mut self, name: &str) -> Result<()> {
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
        let has_memory_files = self.has_memory_files;
        self.edit(target, |text| {
            let text = if hides_claude_md && text.is_empty() {
                "Read CLAUDE.md, which has this repository's instructions.\n"
            } else {
                text
            };
            Ok(rules_block::write(text, has_memory_files)?)
        })
    }
}

fn quoted(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

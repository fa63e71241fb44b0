//! What `teamlore init` writes into a repository for each agent.

mod removing;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use itertools::Itertools;
use teamlore_core::sources::{commits, markdown::rules_block};

use super::{
    editors::{Editor, Route},
    hook::Agent,
    hook_files::{OPENCODE_PLUGIN, opencode_plugin},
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
/// With `--local`, a tracked file's new text goes under this folder instead.
pub const LOCAL_FOLDER: &str = ".teamlore/local";
const CLAUDE_LOCAL_SETTINGS: &str = ".claude/settings.local.json";
const CLAUDE_INCLUDE: &str = "@AGENTS.md\n";
const CLAUDE_POINTER: &str = "Read CLAUDE.md, which has this repository's instructions.\n";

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
    checkout: Checkout,
    /// No tracked file changes, and git is told to ignore the others.
    is_local: bool,
    /// Any CLAUDE.md at the root stops Claude Code from reading these, and it cannot include them for their folders alone.
    has_nested_agents_md: bool,
    has_memory_files: bool,
    /// What a user adds by hand to a file outside the repository, by that file's name.
    pub snippets: BTreeMap<&'static str, String>,
    files: BTreeMap<PathBuf, FileEdit>,
}

/// A file's text as it is, and as it will be. No text stands for no file.
struct FileEdit {
    old: String,
    new: String,
}

impl Edits {
    pub fn new(checkout: &Checkout) -> Self {
        let nested = checkout.git(&[
            "ls-files",
            "--cached",
            "--others",
            "--exclude-standard",
            "*/AGENTS.md",
        ]);
        Self {
            checkout: checkout.clone(),
            is_local: false,
            has_nested_agents_md: nested.is_some_and(|listed| !listed.is_empty()),
            has_memory_files: MemoryFiles::of(checkout).is_some(),
            snippets: BTreeMap::new(),
            files: BTreeMap::new(),
        }
    }

    /// Edits that change no tracked file.
    pub fn local(checkout: &Checkout) -> Self {
        Self { is_local: true, ..Self::new(checkout) }
    }

    /// Completes the folder for memory files. `makes_one` makes it, if there is none.
    pub fn add_memory_folder(&mut self, makes_one: bool) -> Result<()> {
        self.has_memory_files |= makes_one;
        for (path, text) in SCAFFOLD {
            if self.has_memory_files && !self.has(path) {
                self.edit(path, |_| Ok(text.into()))?;
            }
        }
        Ok(())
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
            if editor == Editor::Vscode {
                // Copilot's own agent reads Claude Code's file.
                self.edit(".mcp.json", |text| with_json_server(text, "mcpServers", &entry))?;
            }
            if !layout.elsewhere.is_empty() {
                self.snippets
                    .insert(layout.elsewhere, with_json_server("", layout.section, &entry)?);
            }
            // A new file of rules could hide the team's from an agent. The MCP server says the same.
            if !self.is_local {
                self.add_rules(self.rules_file(editor))?;
            }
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
        for (path, FileEdit { old, new }) in &self.files {
            let is_new_scaffold =
                !path.exists() && SCAFFOLD.iter().any(|(name, _)| path.ends_with(name));
            if old == new && !is_new_scaffold {
                continue;
            }
            if !dry_run {
                if new.is_empty() && !is_new_scaffold {
                    self.delete(path)?;
                } else {
                    guard::write(path, new)?;
                }
            }
            changed.extend(self.name_of(path));
        }
        if self.is_local && !dry_run {
            self.hide_from_git()?;
        }
        Ok(changed)
    }

    /// Returns the path from the checkout's root.
    fn name_of(&self, path: &Path) -> Option<String> {
        path.strip_prefix(&self.checkout.root).ok().map(files::slashed)
    }

    /// Has git ignore each file, and `.teamlore/` as a whole if the team keeps nothing in it.
    fn hide_from_git(&self) -> Result<()> {
        let is_own_folder = !self.checkout.tracks(".teamlore");
        let names = self.files.keys().filter_map(|path| self.name_of(path));
        let ignored = names.map(|name| {
            if is_own_folder && name.starts_with(".teamlore/") { ".teamlore/".into() } else { name }
        });
        self.checkout.exclude(&ignored.unique().collect_vec())
    }

    /// Lets git see the files that `--local` had it ignore, now that they are the team's.
    pub fn share_with_git(&self) -> Result<()> {
        let is_written = |path: &str| self.files.contains_key(&self.checkout.root.join(path));
        self.checkout.stop_excluding(|path| {
            is_written(path) || (path == ".teamlore/" && self.has_memory_files)
        })?;
        if self.has(LOCAL_FOLDER) {
            self.checkout.exclude(&[format!("{LOCAL_FOLDER}/")])?;
        }
        Ok(())
    }

    /// Deletes a file, and the folders that it leaves empty.
    fn delete(&self, path: &Path) -> Result<()> {
        std::fs::remove_file(path).with_context(|| format!("cannot delete {}", path.display()))?;
        for folder in path.ancestors().skip(1).take_while(|folder| *folder != self.checkout.root) {
            std::fs::remove_dir(folder).ok();
        }
        Ok(())
    }

    fn edit(&mut self, name: &str, edit: impl FnOnce(&str) -> Result<String>) -> Result<()> {
        let mut real = guard::inside(&self.checkout.root, name)?;
        if self.is_local && self.checkout.tracks(&real.to_string_lossy()) {
            real = guard::inside(&self.checkout.root, format!("{LOCAL_FOLDER}/{name}"))?;
        }
        let old = if real.exists() { guard::read(&real)? } else { String::new() };
        let file = self.files.entry(real).or_insert(FileEdit { new: old.clone(), old });
        file.new = edit(&file.new)
            .with_context(|| format!("cannot edit {name}, so nothing was written"))?;
        Ok(())
    }

    fn has(&self, name: &str) -> bool {
        self.checkout.root.join(name).exists()
    }

    /// Returns the file that `editor` reads its instructions from. Most read only the first that they find.
    fn rules_file(&self, editor: Editor) -> &'static str {
        let found = editor
            .layout()
            .rules
            .iter()
            .copied()
            .find(|name| self.checkout.root.join(name).is_file());
        found.unwrap_or_else(|| match editor {
            Editor::ClaudeCode if self.has_nested_agents_md => "AGENTS.md",
            Editor::Gemini => self.gemini_rules_file(),
            _ => editor.layout().new_rules,
        })
    }

    fn gemini_rules_file(&self) -> &'static str {
        let settings =
            guard::read(&self.checkout.root.join(".gemini/settings.json")).unwrap_or_default();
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
        let Some(mut file) = editor.layout().hooks else { return Ok(()) };
        if self.is_local && editor == Editor::ClaudeCode {
            file.path = CLAUDE_LOCAL_SETTINGS;
        }

        let server = server
            .iter()
            .tuples()
            .map(|(flag, value)| format!(" {flag} {}", quoted(value)))
            .join("");
        // With `exit 0`, in sh and in PowerShell alike, a teammate without the binary sees no error.
        let command = format!("teamlore hook{server} --agent {}; exit 0", file.agent);
        self.edit(file.path, |text| with_hooks(text, &file, &command))?;
        if editor == Editor::ClaudeCode {
            self.edit(file.path, with_allowed_tools)?;
        }
        Ok(())
    }

    /// Installs the skill that turns the repository's history into memories, unless the team has its own version.
    fn add_bootstrap_skill(&mut self, editor: Editor) -> Result<()> {
        let Some(folder) = editor.layout().skills else { return Ok(()) };
        self.edit(&skill_path(folder), |text| {
            Ok(if text.is_empty() { bootstrap_skill() } else { text.into() })
        })
    }

    /// A new file would hide the team's instructions from agents that read only one, so it leads to them.
    pub fn add_rules(&mut self, name: &str) -> Result<()> {
        if name == "CLAUDE.md" && !self.has(name) && self.has("AGENTS.md") {
            self.edit(name, |_| Ok(CLAUDE_INCLUDE.into()))?;
        }
        let is_only_a_pointer = |text: &str| text.lines().any(|line| line.trim() == "@AGENTS.md");
        // This edit changes nothing. It looks at the text that the file will have.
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
            let text = if hides_claude_md && text.is_empty() { CLAUDE_POINTER } else { text };
            Ok(rules_block::write(text, has_memory_files)?)
        })
    }
}

fn quoted(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}

fn skill_path(folder: &str) -> String {
    format!("{folder}/skills/{BOOTSTRAP_SKILL}/SKILL.md")
}

fn bootstrap_skill() -> String {
    format!(
        "---\nname: {BOOTSTRAP_SKILL}\ndescription: {}\n---\n\n{}",
        commits::BOOTSTRAP_DESCRIPTION,
        commits::BOOTSTRAP
    )
}

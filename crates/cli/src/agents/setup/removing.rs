//! Takes out what `teamlore init` wrote. A file that is left with no text is deleted.

use anyhow::Result;
use clap::ValueEnum;
use teamlore_core::sources::markdown::rules_block;

use super::{
    CLAUDE_INCLUDE, CLAUDE_LOCAL_SETTINGS, CLAUDE_POINTER, Edits, LOCAL_FOLDER, bootstrap_skill,
    skill_path,
};
use crate::agents::{
    editors::Editor,
    hook_files::{OPENCODE_PLUGIN, PLUGIN_MARK},
    settings_files::without_teamlore,
};

impl Edits {
    /// Memory files stay, since they are what the team has learned.
    pub fn remove_all(&mut self) -> Result<()> {
        for layout in Editor::value_variants().iter().map(|editor| editor.layout()) {
            let hooks = layout.hooks.map(|hooks| hooks.path);
            for file in layout.files.iter().copied().chain(hooks).chain([CLAUDE_LOCAL_SETTINGS]) {
                self.take_out(file, |text| without_teamlore(file, text, layout.section))?;
            }
            for file in layout.rules.iter().chain([&layout.new_rules]) {
                self.take_out(file, |text| {
                    let rest = rules_block::remove(text)?;
                    let was_all_ours = rest != text && rest.lines().eq(CLAUDE_POINTER.lines());
                    Ok(if was_all_ours { String::new() } else { rest })
                })?;
            }
            if let Some(folder) = layout.skills {
                self.delete_if(&skill_path(folder), |text| {
                    text.lines().eq(bootstrap_skill().lines())
                })?;
            }
        }
        // A committed one may be the team's own.
        if !self.checkout.tracks("CLAUDE.md") {
            self.delete_if("CLAUDE.md", |text| text == CLAUDE_INCLUDE)?;
        }
        self.delete_if(OPENCODE_PLUGIN, |text| text.contains(PLUGIN_MARK))
    }

    pub fn leave_tracked_files(&mut self) {
        self.files.retain(|path, _| !self.checkout.tracks(&path.to_string_lossy()));
    }

    /// Edits a file, and what `--local` wrote in its place, where they exist.
    fn take_out(&mut self, name: &str, edit: impl Fn(&str) -> Result<String>) -> Result<()> {
        for name in [name, &format!("{LOCAL_FOLDER}/{name}")] {
            if self.checkout.root.join(name).is_file() {
                self.edit(name, &edit)?;
            }
        }
        Ok(())
    }

    fn delete_if(&mut self, name: &str, is_ours: impl Fn(&str) -> bool) -> Result<()> {
        self.take_out(name, |text| Ok(if is_ours(text) { String::new() } else { text.into() }))
    }
}

//! Has git ignore files in this clone alone. Its worktrees all share the one list.

use anyhow::{Context, Result};

use super::Checkout;
use crate::files;

/// Stands on the line before each pattern of ours.
const MARK: &str = "# teamlore init --local";

impl Checkout {
    fn edit_excludes(&self, edit: impl FnOnce(&mut Vec<String>)) -> Result<()> {
        let file = self
            .git(&["rev-parse", "--git-path", "info/exclude"])
            .context("git cannot find this clone")?;
        let file = self.root.join(file.trim());
        let old = if file.exists() { files::read_unguarded(&file)? } else { String::new() };
        let mut lines = Vec::from_iter(old.lines().map(String::from));
        edit(&mut lines);
        if old.lines().eq(&lines) {
            return Ok(());
        }
        files::replace_unguarded(&file, &(lines.join("\n") + "\n"))
    }

    pub fn exclude(&self, paths: &[String]) -> Result<()> {
        self.edit_excludes(|lines| {
            for pattern in paths.iter().map(|path| format!("/{path}")) {
                if !lines.contains(&pattern) {
                    lines.extend([MARK.into(), pattern]);
                }
            }
        })
    }

    /// Takes back what [`Self::exclude`] did, for the paths that `is_wanted` accepts.
    pub fn stop_excluding(&self, is_wanted: impl Fn(&str) -> bool) -> Result<()> {
        self.edit_excludes(|lines| {
            while let Some(at) = lines
                .windows(2)
                .position(|pair| pair[0] == MARK && is_wanted(pair[1].trim_start_matches('/')))
            {
                lines.drain(at..at + 2);
            }
        })
    }
}

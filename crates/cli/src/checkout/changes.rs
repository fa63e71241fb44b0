//! What the working tree changes since a commit, line by line.

use std::collections::HashSet;

use anyhow::Result;
use teamlore_core::{
    code::{
        line_changes::LineChanges,
        mistakes::{Patterns, Repeat},
    },
    memories::Anchor,
};

use super::Checkout;

struct ChangedFile {
    path: String,
    /// Empty if it is gone, or is not text.
    text: String,
    lines: LineChanges,
}

pub struct Changes(Vec<ChangedFile>);

impl Changes {
    pub fn since(checkout: &Checkout, commit: &str, paths: &[String]) -> Result<Self> {
        let wanted = Vec::from_iter(paths.iter().map(|path| (commit, path.as_str())));
        let mut files = Vec::new();
        for (path, old) in paths.iter().zip(checkout.committed(&wanted)?) {
            let text = checkout.read(path).unwrap_or_default();
            let old = String::from_utf8(old.unwrap_or_default()).unwrap_or_default();
            files.push(ChangedFile {
                path: path.clone(),
                lines: LineChanges::between(&old, &text),
                text,
            });
        }
        Ok(Self(files))
    }

    /// Returns the added lines that repeat a mistake. A line that was only moved is no new one.
    pub fn repeats(&self, patterns: &Patterns) -> Vec<Repeat> {
        let removed = self.0.iter().flat_map(|file| &file.lines.removed);
        let removed = HashSet::<&str>::from_iter(removed.map(|(_, line)| line.as_str()));
        let in_file = |file: &ChangedFile| {
            let is_new = |index, line: &str| {
                file.lines.added.binary_search(&index).is_ok() && !removed.contains(line.trim())
            };
            patterns.repeats(&file.path, &file.text, is_new)
        };
        self.0.iter().flat_map(in_file).collect()
    }

    /// Whether the very lines that `anchor` is about have changed.
    pub fn touch(&self, anchor: &Anchor) -> bool {
        let path = anchor.file();
        self.0.iter().any(|file| file.path == path && file.lines.touch(anchor, &file.text))
    }
}

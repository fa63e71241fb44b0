//! What an agent's instruction files say now, so that a briefing can leave that out.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use teamlore_core::{
    limits,
    search::briefing::BlockHash,
    sources::imports::{block_hashes, includes},
};

use crate::checkout::guard;
use crate::files;

/// Returns the instruction files with these names, from `folder` up to the root.
pub fn files_above(folder: &Path, root: &Path, names: &[&str]) -> Vec<PathBuf> {
    let folders = folder.ancestors().take_while(|above| above.starts_with(root));
    folders
        .flat_map(|above| names.iter().map(|name| above.join(name)))
        .filter(|file| file.is_file())
        .collect()
}

/// Returns the instruction files that an agent reads unasked. It is known by a word of its name.
pub fn read_by(agent: &str, folder: &Path, root: &Path) -> Vec<PathBuf> {
    let claude =
        || files_above(folder, root, &["CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"]);
    let agents = || files_above(folder, root, &["AGENTS.md"]);
    let or =
        |first: Vec<PathBuf>, second: Vec<PathBuf>| if first.is_empty() { second } else { first };
    match agent.to_lowercase() {
        name if name.contains("claude") => or(claude(), agents()),
        name if name.contains("opencode") => or(agents(), claude()),
        name if name.contains("codex") => agents(),
        name if name.contains("gemini") => files_above(folder, root, &["GEMINI.md"]),
        _ => [claude(), agents()].concat(),
    }
}

/// Returns the hashes of the blocks in these files, and in the files under `root` that they include.
pub fn known_blocks(mut waiting: Vec<PathBuf>, root: &Path) -> Vec<BlockHash> {
    let mut seen = HashSet::new();
    let mut blocks = Vec::new();
    while let Some(path) = waiting.pop().filter(|_| seen.len() < limits::LIST_ITEMS) {
        let Ok(path) = guard::real_path(&path) else { continue };
        let Ok(name) = path.strip_prefix(root).map(files::slashed) else { continue };
        if seen.insert(name.clone())
            && let Ok(text) = guard::read(&path)
        {
            blocks.extend(block_hashes(&name, &text));
            let included = includes(&text).unwrap_or_default();
            waiting.extend(included.iter().map(|written| path.with_file_name(written)));
        }
    }
    blocks.truncate(limits::KNOWN_BLOCKS);
    blocks
}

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

use crate::files;

/// Returns the hashes of the blocks in these files, and in the files under `root` that they include.
pub fn known_blocks(mut waiting: Vec<PathBuf>, root: &Path) -> Vec<BlockHash> {
    let mut seen = HashSet::new();
    let mut blocks = Vec::new();
    while let Some(path) = waiting.pop().filter(|_| seen.len() < limits::LIST_ITEMS) {
        let Ok(path) = path.canonicalize() else { continue };
        let Ok(name) = path.strip_prefix(root).map(files::slashed) else { continue };
        if seen.insert(name.clone())
            && let Ok(text) = files::read(&path)
        {
            blocks.extend(block_hashes(&name, &text));
            let included = includes(&text).unwrap_or_default();
            waiting.extend(included.iter().map(|written| path.with_file_name(written)));
        }
    }
    blocks.truncate(limits::KNOWN_BLOCKS);
    blocks
}

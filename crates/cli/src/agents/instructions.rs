//! What an agent's instruction files say now, so that a briefing can leave that out.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
    time::SystemTime,
};

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use teamlore_core::{
    limits,
    search::briefing::BlockHash,
    sources::imports::{block_hashes, includes, is_instruction_file},
};

use crate::{
    checkout::{Checkout, guard},
    files,
};

/// The blocks of all the instruction files in one checkout, which are read again only when one has changed.
#[derive(Default, Serialize, Deserialize)]
pub struct Instructions {
    root: PathBuf,
    files: Vec<(PathBuf, Option<SystemTime>)>,
    blocks: Vec<BlockHash>,
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().ok()?.modified().ok()
}

impl Instructions {
    pub fn blocks_in(&mut self, root: &Path, checkout: Option<&Checkout>) -> Vec<BlockHash> {
        let is_current =
            self.root == root && self.files.iter().all(|(path, time)| modified(path) == *time);
        if !is_current {
            let listed = checkout.and_then(Checkout::list_files).unwrap_or_default();
            // Git may ignore these, and they may be made later.
            let at_root =
                ["AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md", "GEMINI.md"];
            let paths =
                listed.split('\0').filter(|path| is_instruction_file(path)).chain(at_root).unique();
            let (blocks, read) =
                blocks_and_files(paths.map(|path| root.join(path)).collect(), root);
            *self = Self {
                root: root.into(),
                files: read.into_iter().map(|path| (path.clone(), modified(&path))).collect(),
                blocks,
            };
        }
        self.blocks.clone()
    }
}

/// Returns the hashes of the blocks in these files, and in the files under `root` that they include.
pub fn known_blocks(files: Vec<PathBuf>, root: &Path) -> Vec<BlockHash> {
    blocks_and_files(files, root).0
}

/// Like [`known_blocks`], but also returns the files that were looked for.
fn blocks_and_files(mut waiting: Vec<PathBuf>, root: &Path) -> (Vec<BlockHash>, Vec<PathBuf>) {
    let mut seen = HashSet::new();
    let mut blocks = Vec::new();
    while let Some(path) = waiting.pop()
        && seen.len() < limits::LIST_ITEMS
    {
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
    (blocks, seen.into_iter().map(|name| root.join(name)).collect())
}

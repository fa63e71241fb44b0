//! The memory files in a checkout's working tree.

use std::{fs, io::Write, path::PathBuf, time::SystemTime};

use anyhow::{Context, Result, bail, ensure};
use chrono::Utc;
use teamlore_core::{
    code::anchors::Anchored,
    code::files::{FOLDER, Fields, is_memory_file},
    id::MemoryId,
    memories::{Anchor, Status, Visibility},
    text::shorten,
};
use walkdir::WalkDir;

use crate::{
    checkout::{Checkout, guard},
    files,
};

/// What makes the folder, and explains it. Git keeps no empty folder, and Prettier would reword memories.
pub const SCAFFOLD: [(&str, &str); 3] = [
    (".teamlore/README.md", include_str!("folder_readme.md")),
    (".teamlore/.prettierrc", "{ \"requirePragma\": true }\n"),
    (".teamlore/memory/.gitkeep", ""),
];

/// How much of a memory's text goes into a finding or a warning.
const ANCHORED_CHARS: usize = 1_000;

#[derive(Clone)]
pub struct MemoryFiles {
    pub checkout: Checkout,
}

/// A file, and what tells whether it has changed.
#[derive(PartialEq)]
pub struct Listed {
    /// From the checkout's root.
    pub path: String,
    pub bytes: u64,
    pub modified: SystemTime,
}

/// With no server, a memory is known by its path.
pub fn id_of(path: &str) -> MemoryId {
    MemoryId::derived_from(path)
}

/// Returns `None` for one that has expired, or that reads like an order.
pub fn as_anchored(path: &str, says: Fields) -> Option<Anchored> {
    let state = says.draft();
    if !state.is_live_at(Utc::now()) || state.reads_like_an_order() {
        return None;
    }
    Some(Anchored {
        id: id_of(path),
        status: Status::Confirmed,
        visibility: Visibility::Team,
        kind: says.kind,
        title: says.title,
        content: shorten(&says.content, ANCHORED_CHARS),
        seen: says.anchors.iter().map(Anchor::key).collect(),
        anchors: says.anchors,
        mentions: Vec::new(),
        proposals: Vec::new(),
        warn_on: says.warn_on,
        file: Some(path.into()),
    })
}

impl MemoryFiles {
    /// Returns `None` where the team has not chosen to keep memories in the repository.
    pub fn of(checkout: &Checkout) -> Option<Self> {
        checkout.root.join(FOLDER).is_dir().then(|| Self { checkout: checkout.clone() })
    }

    /// Makes the folder if there is none.
    pub fn create(checkout: &Checkout) -> Result<Self> {
        if Self::of(checkout).is_none() {
            for (path, text) in SCAFFOLD {
                let real = guard::inside(&checkout.root, path)?;
                if !real.exists() {
                    guard::write(&real, text)?;
                }
            }
        }
        Ok(Self { checkout: checkout.clone() })
    }

    /// A symbolic link is no memory, as it is none in a report.
    pub fn list(&self) -> Result<Vec<Listed>> {
        let folder = guard::inside(&self.checkout.root, FOLDER)?;
        let mut listed = Vec::new();
        for entry in WalkDir::new(&folder).into_iter().flatten() {
            let path = format!("{FOLDER}/{}", files::slashed(entry.path().strip_prefix(&folder)?));
            if entry.file_type().is_file()
                && is_memory_file(&path)
                && let Ok(metadata) = entry.metadata()
            {
                listed.push(Listed { path, bytes: metadata.len(), modified: metadata.modified()? });
            }
        }
        listed.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(listed)
    }

    /// Returns every file, with what it says or why it cannot be read.
    pub fn read_all(&self) -> Result<Vec<(String, Result<Fields>)>> {
        Ok(self
            .list()?
            .into_iter()
            .map(|file| (file.path.clone(), self.read(&file.path)))
            .collect())
    }

    pub fn read(&self, path: &str) -> Result<Fields> {
        Ok(Fields::parse(&self.checkout.read(path)?)?)
    }

    pub fn anchored(&self, path: &str) -> Option<Anchored> {
        as_anchored(path, self.read(path).ok()?)
    }

    pub fn has(&self, path: &str) -> bool {
        self.checkout.root.join(path).symlink_metadata().is_ok()
    }

    /// A path may come from a server, so it is held to the folder.
    fn real_path(&self, path: &str) -> Result<PathBuf> {
        let inside = match path.strip_prefix(FOLDER) {
            Some(inside) if is_memory_file(path) => inside,
            _ => bail!("{path} is not a memory file"),
        };
        let folder = guard::inside(&self.checkout.root, FOLDER)?;
        ensure!(!self.checkout.root.join(path).is_symlink(), "{path} is a symbolic link");
        guard::inside(&folder, inside.trim_start_matches('/'))
    }

    pub fn write(&self, path: &str, says: &Fields) -> Result<()> {
        let real_path = self.real_path(path)?;
        let old = if self.has(path) { self.checkout.read(path)? } else { String::new() };
        guard::write(&real_path, &says.text_in_place_of(&old))
    }

    /// Writes a memory's first file. One that is there already may have been edited, and stays.
    pub fn add(&self, path: &str, text: &str) -> Result<()> {
        if !self.has(path) {
            guard::write(&self.real_path(path)?, text)?;
        }
        let list = fs::File::options().create(true).append(true).open(self.list_of_added()?);
        Ok(list?.write_all(format!("{path}\n").as_bytes())?)
    }

    pub fn remove(&self, path: &str) -> Result<()> {
        fs::remove_file(self.real_path(path)?).with_context(|| format!("cannot delete {path}"))
    }

    /// The list of the files that [`Self::add`] has written. Each worktree has its own, in git's folder.
    fn list_of_added(&self) -> Result<PathBuf> {
        let path = self.checkout.git(&["rev-parse", "--git-path", "teamlore-added"]);
        Ok(self.checkout.root.join(path.context("git cannot open this checkout")?.trim_end()))
    }

    /// Whether someone has deleted a file that is not here, as opposed to leaving it on another
    /// branch, in a stash or in another clone.
    pub fn was_deleted(&self, path: &str) -> Result<bool> {
        if self.checkout.has_ever_had(path) {
            return Ok(true);
        }
        let added = fs::read_to_string(self.list_of_added()?).unwrap_or_default();
        Ok(added.lines().any(|line| line == path) && !self.checkout.has_anywhere(path))
    }
}

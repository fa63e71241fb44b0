//! Recall and briefings from a checkout's memory files.
//!
//! A hook runs at every file that an agent opens, so what search needs of each memory is kept on disk.

use std::{collections::HashMap, fs, path::Path, time::SystemTime};

use anyhow::Result;
use chrono::Utc;
use serde_json::{Value, json};
use teamlore_core::{
    code::{anchors::Anchored, files::FOLDER},
    id::MemoryId,
    memories::{Memory, ProjectScope},
    search::{
        briefing::{self, Brief, Briefing, DEFAULT_MAX_TOKENS},
        local::{Indexed, LocalSearch, estimate_tokens},
        recall::Recall,
    },
    text::{paths::Paths, sha256, terms::Terms},
};

use super::memory_files::{Listed, MemoryFiles, id_of};
use crate::{checkout::changed_here, files, settings::config_folder};

/// What is known of one file.
struct Cached {
    file: Listed,
    /// `None` if it cannot be read, or reads like an order.
    indexed: Option<Indexed>,
}

/// A [`Cached`] as it is stored: the file's path, size and time, and what search needs of it.
type Row = (String, u64, SystemTime, Option<Indexed>);

fn read_cache(path: &Path) -> Option<Vec<Cached>> {
    let rows: Vec<Row> = serde_json::from_str(&fs::read_to_string(path).ok()?).ok()?;
    let cached = |(path, bytes, modified, indexed)| Cached {
        file: Listed { path, bytes, modified },
        indexed,
    };
    Some(rows.into_iter().map(cached).collect())
}

fn as_rows(index: &[Cached]) -> serde_json::Result<Vec<u8>> {
    let rows = index
        .iter()
        .map(|Cached { file, indexed }| (&file.path, file.bytes, file.modified, indexed));
    serde_json::to_vec(&Vec::from_iter(rows))
}

impl MemoryFiles {
    fn memory(&self, file: &Listed) -> Option<Memory> {
        let state = self.read(&file.path).ok()?.draft();
        if state.reads_like_an_order() {
            return None;
        }
        Some(Memory::from_file(id_of(&file.path), state, file.modified.into()))
    }

    /// Reads only the files that have changed since the last time.
    fn index(&self) -> Result<Vec<Cached>> {
        let key = format!(
            "{} {} {}",
            env!("CARGO_PKG_VERSION"),
            Terms::VERSION,
            self.checkout.root.display()
        );
        let name = format!("files/{}.json", hex::encode(&sha256(key)[..8]));
        let cache = config_folder().ok().map(|folder| folder.join(name));
        let stored = cache.as_deref().and_then(read_cache).unwrap_or_default();

        let mut stored = stored.into_iter().peekable();
        let mut index = Vec::new();
        let mut has_changed = false;
        // Both lists are in order of path.
        for file in self.list()? {
            while stored.next_if(|old| old.file.path < file.path).is_some() {}
            if let Some(unchanged) = stored.next_if(|old| old.file == file) {
                index.push(unchanged);
            } else {
                has_changed = true;
                let indexed = self.memory(&file).map(|memory| Indexed::of(&memory.state));
                index.push(Cached { file, indexed });
            }
        }
        if has_changed && let Some(path) = cache {
            // With a home folder that cannot be written, the files are read each time.
            files::write_private(&path, &as_rows(&index)?).ok();
        }
        Ok(index)
    }

    /// Runs `work`, and also returns the path of each memory that it has read.
    fn search<T>(
        &self,
        work: impl FnOnce(&LocalSearch) -> T,
    ) -> Result<(T, HashMap<MemoryId, String>)> {
        let mut index = self.index()?;
        index.retain(|cached| cached.indexed.is_some());
        let paths = std::cell::RefCell::new(HashMap::new());
        let load = |place: usize| {
            let file = &index[place].file;
            paths.borrow_mut().insert(id_of(&file.path), file.path.clone());
            self.memory(file)
        };
        let indexed = index.iter().filter_map(|cached| cached.indexed.as_ref()).collect();
        let found = work(&LocalSearch { indexed, load: &load, now: Utc::now() });
        Ok((found, paths.into_inner()))
    }

    fn anchored_where(&self, is_wanted: impl Fn(&Indexed) -> bool) -> Result<Vec<Anchored>> {
        let wanted = self
            .index()?
            .into_iter()
            .filter(|cached| cached.indexed.as_ref().is_some_and(&is_wanted));
        Ok(wanted.filter_map(|cached| self.anchored(&cached.file.path)).collect())
    }

    pub fn anchored_to(&self, paths: &[String]) -> Result<Vec<Anchored>> {
        let paths = Paths::new(paths);
        self.anchored_where(|memory| memory.cover(&paths).is_some())
    }

    /// Returns the memories that have a `warn_on`, but for those that cannot match any of `texts`.
    pub fn with_warn_on(&self, texts: Option<&[&str]>) -> Result<Vec<Anchored>> {
        let occurs =
            |start: &String| texts.is_none_or(|texts| texts.iter().any(|it| it.contains(start)));
        self.anchored_where(|memory| memory.warning_starts.iter().any(occurs))
    }

    pub fn recall(&self, input: &Recall) -> Result<Value> {
        let (reply, paths) =
            self.search(|search| search.recall(input, ProjectScope::Everywhere))?;
        let mut reply = reply?;
        for hit in &mut reply.results {
            hit.file = paths.get(&hit.id).cloned();
            let anchors = self.read(&paths[&hit.id])?.anchors;
            hit.changed_here = changed_here::difference(&self.checkout, &anchors, &[]);
        }
        let mut reply = json!(reply);
        for hit in reply["results"].as_array_mut().into_iter().flatten() {
            // No server has said that anyone confirmed it.
            hit["status"] = "checkout".into();
        }
        reply["notice"] =
            format!("With no server, this is by keyword, from this checkout's {FOLDER}/.").into();
        Ok(reply)
    }

    pub fn brief(&self, input: &Brief) -> Result<Briefing> {
        let (mut offer, paths) = self.search(|search| search.offer(input))?;
        let name = |(id, path): (MemoryId, String)| (id, path[FOLDER.len() + 1..].to_owned());
        offer.file_names = paths.into_iter().map(name).collect();
        let max_tokens = input.max_tokens.unwrap_or(DEFAULT_MAX_TOKENS) as usize;
        Ok(briefing::compose(&offer, max_tokens, estimate_tokens))
    }
}

//! What one conversation has been told, kept in a file between its events.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io::Write,
    path::PathBuf,
    time::Duration,
};

use anyhow::Result;
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use teamlore_core::{id::MemoryId, text::sha256};

use super::{TIMEOUT, event::Event};
use crate::{agents::instructions::Instructions, settings::config_folder};

/// While the server hangs, a conversation waits for it once in this time, not at every event.
const PAUSE: Duration = Duration::from_secs(60);
const MAX_AGE: Duration = Duration::from_secs(14 * 24 * 60 * 60);

/// What is in the agent's context. A compaction loses it.
#[derive(Default, Serialize, Deserialize)]
pub struct Told {
    pub memory_ids: Vec<MemoryId>,
    pub files: BTreeSet<PathBuf>,
    pub tokens: usize,
    /// It has been told that drafts match.
    pub of_drafts: bool,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    pub told: Told,
    pub started_at: Option<DateTime<Utc>>,
    pub has_started: bool,
    /// The start of the last prompt.
    pub task: Option<String>,
    pub instructions: Instructions,
    /// Each checkout's commit when the conversation first met it, by its root.
    pub first_commits: BTreeMap<PathBuf, String>,
    pub has_edited: bool,
    pub edited_roots: BTreeSet<PathBuf>,
    /// The person has decided something, or corrected the agent.
    pub has_decided: bool,
    pub was_reminded: bool,
    pub asked_to_settle: BTreeSet<MemoryId>,
    pub shown_at_stop: BTreeSet<MemoryId>,
    /// Each memory whose `warn_on` has matched, with the file.
    pub warned: BTreeSet<(MemoryId, String)>,
}

/// Held for one event. An agent's parallel tool calls wait for each other here, so none repeats a memory.
pub struct RecordFile {
    path: PathBuf,
    _lock: File,
}

fn age(path: &std::path::Path) -> Option<Duration> {
    path.metadata().ok()?.modified().ok()?.elapsed().ok()
}

impl RecordFile {
    /// Returns `None` if an earlier event is still waiting for the server.
    pub fn lock(event: &Event) -> Result<Option<Self>> {
        let folder = config_folder()?.join("sessions");
        fs::create_dir_all(&folder)?;
        let name = hex::encode(&sha256(format!("{} {:?}", event.session, event.subagent))[..12]);
        let path = folder.join(name);
        let lock_path = path.with_extension("lock");
        let lock = File::options().create(true).append(true).open(&lock_path)?;
        if lock.try_lock().is_err() {
            // The lock file's time says when its holder took it.
            let held_for = age(&lock_path);
            if held_for.is_some_and(|time| (TIMEOUT..PAUSE).contains(&time)) {
                return Ok(None);
            }
            lock.lock()?;
        }
        lock.set_modified(std::time::SystemTime::now()).ok();
        Ok(Some(Self { path, _lock: lock }))
    }

    pub fn read(&self) -> Record {
        let stored =
            fs::read(&self.path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
        stored.unwrap_or_else(|| Record { started_at: Some(Utc::now()), ..Record::default() })
    }

    pub fn write(&self, record: &Record) -> Result<()> {
        // It holds a prompt. It is not worth waiting for the disk: a lost record only repeats a memory.
        let mut file = teamlore_files::private_beside(&self.path)?;
        file.write_all(&serde_json::to_vec(record)?)?;
        file.persist(&self.path)?;
        Ok(())
    }

    /// A record outlives its session, which may be resumed.
    pub fn delete_old_ones(&self) {
        let Some(folder) = self.path.parent() else { return };
        let Ok(entries) = fs::read_dir(folder) else { return };
        for entry in entries.flatten() {
            if age(&entry.path()).is_some_and(|age| age > MAX_AGE) {
                fs::remove_file(entry.path()).ok();
            }
        }
    }
}

//! Brings a checkout's memory files up to date with the server. People's edits are never touched.

use anyhow::Result;
use serde::Serialize;
use teamlore_client::Client;
use teamlore_core::{
    code::files::{
        Fields,
        notes::{Note, NoteVersion, RecordNotes, WriteNotes},
    },
    id::MemoryId,
    limits,
    memories::Status,
};

use super::memory_files::MemoryFiles;
use crate::checkout::Checkout;

/// What to do, as paths.
#[derive(Default, Serialize)]
pub struct Plan {
    pub added: Vec<String>,
    pub updated: Vec<String>,
    pub removed: Vec<String>,
    /// The drafts whose files were deleted.
    pub withdrawn: Vec<MemoryId>,
    /// The files that are behind their memories, and that someone has edited.
    pub kept: Vec<String>,
    /// The branch of each memory that was learned in work that this checkout does not have.
    pub left_out: Vec<String>,
    /// What merged files will still wait for; null if merging confirms them.
    pub waiting_for: Option<String>,
    #[serde(skip)]
    notes: Vec<Note>,
}

/// Whether a memory was learned in the work that is checked out, whatever its branch is called now.
fn belongs_here(checkout: &Checkout, branch: Option<&String>, note: &Note, says: &Fields) -> bool {
    let has_its_code = || says.anchors.iter().all(|anchor| checkout.missing_part(anchor).is_none());
    if note.status == Status::Confirmed {
        return note.branch.is_none() || checkout.is_default_branch(&note.branch) || has_its_code();
    }
    let is_same_branch = note.branch.is_none() || note.branch.as_ref() == branch;
    let Some(commit) = &note.commit else { return is_same_branch };
    if is_same_branch {
        // A rebase or an amend changes the commit, but a new branch of the same name never had it.
        return checkout.is_ancestor(commit, "HEAD")
            || branch.is_some_and(|branch| checkout.was_on_branch(branch, commit));
    }
    // Two branches may start from one commit.
    let has_gone_its_own_way = note.branch.as_ref().is_some_and(|other| {
        !checkout.is_default_branch(&note.branch) && checkout.has_diverged_from(other)
    });
    checkout.is_ancestor(commit, "HEAD") && !has_gone_its_own_way && has_its_code()
}

impl Plan {
    /// `from` names branches whose drafts are taken though this checkout does not descend from them.
    pub async fn of(
        client: &Client,
        files: &MemoryFiles,
        input: &WriteNotes,
        from: &[String],
    ) -> Result<Self> {
        let reply = client.call(input).await?;
        let mut plan = Self { waiting_for: reply.waiting_for, ..Self::default() };
        let branch = files.checkout.head().branch;
        let local = files.read_all()?;
        let local = Vec::from_iter(
            local.iter().filter_map(|(path, says)| Some((path, says.as_ref().ok()?))),
        );
        let is_here = |says: &Fields| local.iter().any(|(_, other)| other.is_worded_like(says));

        for note in reply.notes {
            match (&note.said, &note.says) {
                // The memory has had no file yet.
                (None, Some(says)) if !is_here(says) && !files.has(&note.path) => {
                    let is_asked_for = input.ids.contains(&note.id)
                        || note.branch.iter().any(|it| from.contains(it));
                    if !is_asked_for && !belongs_here(&files.checkout, branch.as_ref(), &note, says)
                    {
                        plan.left_out.push(note.branch.unwrap_or_else(|| note.id.to_string()));
                        continue;
                    }
                    plan.added.push(note.path.clone());
                }
                // The memory has changed or gone since its file was written.
                (Some(said), says) if files.has(&note.path) && says.as_ref() != Some(said) => {
                    let now = files.read(&note.path).ok();
                    if now.is_some() && now == *says {
                        continue;
                    }
                    if now.as_ref() != Some(said) {
                        plan.kept.push(note.path);
                        continue;
                    }
                    if says.is_some() {
                        plan.updated.push(note.path.clone());
                    } else {
                        plan.removed.push(note.path.clone());
                    }
                }
                // Someone has deleted a draft's file before it was merged.
                (Some(said), Some(_))
                    if !note.is_reported
                        && note.status == Status::Draft
                        && !files.has(&note.path)
                        && !plan.added.contains(&note.path)
                        && !is_here(said)
                        && files.was_deleted(&note.path)? =>
                {
                    plan.withdrawn.push(note.id.clone());
                }
                _ => continue,
            }
            plan.notes.push(note);
        }
        let purged = local
            .iter()
            .filter(|(_, says)| reply.purged.contains(&hex::encode(says.content_hash())));
        plan.removed.extend(purged.map(|(path, _)| (*path).clone()));
        plan.removed.sort();
        plan.removed.dedup();
        Ok(plan)
    }

    /// Keeps only the update or removal of one memory's file.
    pub fn only_following(mut self, id: &MemoryId) -> Self {
        self.notes.retain(|note| note.id == *id && note.said.is_some());
        let has_note = |path: &String| self.notes.iter().any(|note| note.path == *path);
        self.updated.retain(has_note);
        self.removed.retain(has_note);
        self.notes.retain(|note| !self.withdrawn.contains(&note.id));
        Self { updated: self.updated, removed: self.removed, notes: self.notes, ..Self::default() }
    }

    pub async fn carry_out(&self, client: &Client, checkout: &Checkout) -> Result<()> {
        if self.notes.is_empty() && self.removed.is_empty() {
            return Ok(());
        }
        let files = MemoryFiles::create(checkout)?;
        for notes in self.notes.chunks(limits::LIST_ITEMS) {
            let mut record = RecordNotes::default();
            for note in notes {
                let version = NoteVersion { id: note.id.clone(), version: note.version };
                match &note.says {
                    _ if self.withdrawn.contains(&note.id) => record.withdrawn.push(version),
                    Some(says) if note.is_reported => files.write(&note.path, says)?,
                    Some(says) => {
                        files.write(&note.path, says)?;
                        files.add(&note.path, &says.text())?;
                        record.written.push(version);
                    }
                    None => {}
                }
            }
            if !record.written.is_empty() || !record.withdrawn.is_empty() {
                client.call_patiently(&record).await?;
            }
        }
        self.removed.iter().try_for_each(|path| files.remove(path))
    }
}

//! A new file finds its memory: the one that it was renamed from or written for, one with its words, or a new one.

use teamlore_core::{
    Code, Error, Result,
    code::{
        files::{
            Fields,
            report::{BranchFile, FileChange},
        },
        quotes::squeezed,
    },
    id::MemoryId,
    memories::{
        Change, Retired, State, Status, WholeMemory,
        changes::{Action, ChangeSet, ProposalStatus, Step},
    },
};
use teamlore_store::{Lock, ReportedFile, VersionCause};

use super::{
    editing::{change_draft, is_in_force, refuse_to_revive, was_retired_by_deletion},
    report::Report,
    voting::{Doubt, Taken},
};
use crate::memories::{changes::Changes, rejections};

fn duplicate_of(path: &str) -> Error {
    Error::new(Code::AlreadyExists, format!("{path} already says this."))
}

impl Report {
    pub(super) async fn add(
        &mut self,
        changes: &mut Changes<'_>,
        file: &BranchFile,
        fields: &Fields,
    ) -> Result<Taken> {
        let key = (fields.title.clone(), fields.content.clone());
        if let Some(first) = self.added.get(&key) {
            return Err(duplicate_of(first));
        }
        let taken = self.find_or_create(changes, file, fields).await?;
        if let Some(id) = &taken.memory {
            changes.tx.written_files().delete(id).await?;
        }
        self.added.insert(key, file.path.clone());
        Ok(taken)
    }

    async fn find_or_create(
        &mut self,
        changes: &mut Changes<'_>,
        file: &BranchFile,
        fields: &Fields,
    ) -> Result<Taken> {
        let mut state = fields.draft();
        state.move_to(Some(&self.project));
        let words = fields.content_hash();
        changes.tx.lock(Lock::Text(&words)).await?;
        // One line under two headings can mean two things.
        let is_titled_alike =
            |title: &Option<String>| state.title.is_none() || *title == state.title;
        let mut same = changes.tx.memories().duplicates(&state).await?;
        same.retain(|memory| is_titled_alike(&memory.state.title));

        let ids = Vec::from_iter(same.iter().map(|memory| &memory.id));
        // Another file with these words is this one's old name, unless it stays in the repository.
        let mut others =
            changes.tx.reported_files().matching(&self.project.id, Some(&words), &ids).await?;
        others.retain(|other| other.memory_id.is_some());
        if let Some(old) = others.iter().find(|other| self.is_leaving(other)) {
            return self.rename(changes, file, old, fields).await;
        }
        others.retain(|other| {
            other.memory_id.as_ref().is_some_and(|id| ids.contains(&id))
                || other.said.as_ref().is_some_and(|said| is_titled_alike(&said.title))
        });
        if let Some(other) = others.iter().find(|other| other.blob.is_some()) {
            return Err(duplicate_of(other.path.as_deref().unwrap_or_default()));
        }
        if let Some(old) = others.iter().find(|other| other.repository == self.repository) {
            return self.rename(changes, file, old, fields).await;
        }

        if let Some(taken) = self.adopt_written(changes, file, fields).await? {
            return Ok(taken);
        }
        // Live memories are tried first.
        same.sort_by_key(|memory| !memory.state.is_live());
        for memory in same {
            if let Some(taken) = self.adopt_by_words(changes, file, &memory.id, fields).await? {
                return Ok(taken);
            }
        }
        rejections::require_not_rejected(&mut changes.tx, &state).await?;
        let reason = changes.merge_note();
        let step = Step { id: MemoryId::random(), before: None, after: state };
        let cause = VersionCause::new(Change::Created, reason.as_deref());
        let draft = changes.apply(&ChangeSet::of(Action::Edit, step), cause).await?;
        self.confirm(changes, FileChange::Adds, draft, fields, Doubt::of_file(file)).await
    }

    /// Whether this commit deletes the file.
    pub(super) fn is_leaving(&self, file: &ReportedFile) -> bool {
        file.repository == self.repository
            && file.path.as_ref().is_some_and(|path| self.deleted.contains(path))
    }

    async fn rename(
        &mut self,
        changes: &mut Changes<'_>,
        file: &BranchFile,
        old: &ReportedFile,
        fields: &Fields,
    ) -> Result<Taken> {
        let mut taken = self.edit(changes, file, old, fields).await?;
        changes.tx.reported_files().delete(&self.project.id, old).await?;
        self.deleted.retain(|path| Some(path) != old.path.as_ref());
        if taken.change == FileChange::Changes && old.said.as_ref() == Some(fields) {
            taken.change = FileChange::Renames;
        }
        Ok(taken)
    }

    /// Takes the memory whose file was written to this path, if there is one.
    async fn adopt_written(
        &mut self,
        changes: &mut Changes<'_>,
        file: &BranchFile,
        fields: &Fields,
    ) -> Result<Option<Taken>> {
        let Some(written) =
            changes.tx.written_files().at_path(&self.project.id, &file.path).await?
        else {
            return Ok(None);
        };
        let Some(memory) = self.reachable(changes, &written.memory_id).await? else {
            return Ok(None);
        };
        if !is_in_force(&memory.state)
            && !was_retired_by_deletion(&memory, written.retiring_version)
        {
            return Err(refuse_to_revive(&memory));
        }
        // The diff shows an addition, so other words may not replace what a reviewer has confirmed.
        let was_confirmed = changes.tx.reported_files().was_ever_confirmed(&memory.id).await?;
        let Some(said) = written.said else { return Ok(None) };
        if was_confirmed && said.content != fields.content {
            return Ok(None);
        }
        let base = was_confirmed.then_some(said);
        self.adopt(changes, file, memory, base, fields).await.map(Some)
    }

    /// Takes a memory that has the file's text. Returns `None` if that one no longer counts.
    async fn adopt_by_words(
        &mut self,
        changes: &mut Changes<'_>,
        file: &BranchFile,
        id: &MemoryId,
        fields: &Fields,
    ) -> Result<Option<Taken>> {
        let Some(memory) = self.reachable(changes, id).await? else { return Ok(None) };
        let imported = changes.tx.origins().imported_from(&self.project.id, id).await?;
        if !memory.state.is_live() {
            // Any agent can store a draft with these words, and forget it again.
            let is_withdrawn_draft = memory.state.status == Status::Draft
                && memory.state.retired == Some(Retired::Forgotten)
                && !changes.tx.reported_files().was_ever_confirmed(id).await?;
            let may_be_stored_anew = is_in_force(&memory.state)
                || is_withdrawn_draft
                || imported.is_some_and(|imported| imported.removed);
            return if may_be_stored_anew { Ok(None) } else { Err(refuse_to_revive(&memory)) };
        }
        if let Some(imported) = imported {
            let new_text = self.imported_texts.get(&imported.path);
            let has_moved_out = imported.removed
                || new_text
                    .is_some_and(|text| !squeezed(text).contains(&squeezed(&fields.content)));
            if imported.is_followed && !has_moved_out {
                return Err(duplicate_of(&imported.path));
            }
            if let Some(proposal) = &imported.open_proposal {
                changes.tx.proposals().close(proposal, ProposalStatus::Withdrawn, None).await?;
            }
            changes.tx.origins().delete(id).await?;
            self.replaced.insert(id.clone());
        }
        let base = Fields { content: fields.content.clone(), ..Fields::default() };
        let was_confirmed = changes.tx.reported_files().was_ever_confirmed(id).await?;
        let base = was_confirmed.then_some(base);
        self.adopt(changes, file, memory, base, fields).await.map(Some)
    }

    /// A draft takes all of the file's fields. What has been confirmed has a `base`, and takes only
    /// what the file changes in that, once a reviewer agrees.
    async fn adopt(
        &mut self,
        changes: &mut Changes<'_>,
        file: &BranchFile,
        memory: WholeMemory,
        base: Option<Fields>,
        fields: &Fields,
    ) -> Result<Taken> {
        if let Some(base) = base {
            let taken =
                self.merge(changes, memory, base, fields, Some(Doubt::ChangesAnother)).await?;
            let change = if taken.proposal.is_some() { taken.change } else { FileChange::Adds };
            return Ok(Taken { change, ..taken });
        }
        let after = State { retired: None, ..fields.replacing(&memory.state) };
        let draft = change_draft(changes, memory, after).await?;
        self.confirm(changes, FileChange::Adds, draft, fields, Doubt::of_file(file)).await
    }
}

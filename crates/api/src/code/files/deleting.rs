//! A memory file is gone, which retires its memory.

use teamlore_core::{
    Result,
    code::files::{
        Fields,
        report::{FileChange, FileResult},
    },
    id::MemoryId,
    memories::{
        Retired, Status, WholeMemory,
        changes::{Action, ChangeSet, Step},
    },
};
use teamlore_store::ReportedFile;

use super::{
    editing::{change_draft, withdraw_last_change},
    report::Report,
    voting::{Doubt, Taken},
};
use crate::memories::changes::Changes;

/// Whoever deleted the file has seen the memory's words only if the file had them.
fn showed_its_words(file: &ReportedFile, memory: &WholeMemory) -> bool {
    !file.is_refused
        && file.said.as_ref().is_some_and(|said| said.content == Fields::of(&memory.state).content)
}

impl Report {
    /// Whether this commit deletes a file that showed the memory's words.
    pub(super) async fn deletes_file_of(
        &self,
        changes: &mut Changes<'_>,
        id: &MemoryId,
    ) -> Result<bool> {
        let Some(memory) = self.reachable(changes, id).await? else { return Ok(false) };
        let files = changes.tx.reported_files().matching(&self.project.id, None, &[id]).await?;
        Ok(files.iter().any(|file| self.is_leaving(file) && showed_its_words(file, &memory)))
    }

    pub(super) async fn take_deletion(
        &mut self,
        changes: &mut Changes<'_>,
        path: &str,
    ) -> Result<()> {
        let mut reported = self.reported(changes, path).await?;
        // Only a file that is in the repository has a blob.
        if reported.blob.is_none() {
            return Ok(());
        }
        reported.blob = None;
        let project = self.project.id.clone();
        let Some(id) = reported.memory_id.clone() else {
            return changes.tx.reported_files().delete(&project, &reported).await;
        };
        let memory = self.reachable(changes, &id).await?;
        let (Some(memory), Some(said)) = (memory, reported.said.clone()) else {
            return changes.tx.reported_files().save(&project, &reported).await;
        };
        if let Some(copy) = self.refused_copy_of(changes, &reported).await? {
            // It was renamed in two steps: copied first, and deleted now.
            let ReportedFile { path_hash, path, blob, .. } = copy;
            let renamed = Taken::of(FileChange::Renames, &memory, &said);
            self.results.push(renamed.result(path.as_deref().unwrap_or_default(), &said));
            changes.tx.reported_files().delete(&project, &reported).await?;
            let moved = ReportedFile { path_hash, path, blob, ..reported };
            return changes.tx.reported_files().save(&project, &moved).await;
        }

        changes.act_as_merge(&self.authority, path);
        let base = withdraw_last_change(changes, &reported).await?;
        reported.proposal_id = None;
        // If the file comes back, the diff shows all of it.
        reported.is_unseen = false;
        if self.replaced.contains(&id) {
            reported.retiring_version = Some(memory.version);
            self.results.push(Taken::of(FileChange::Retires, &memory, &said).result(path, &said));
        } else if memory.state.is_live() {
            reported.retiring_version = Some(memory.version + 1);
            let savepoint = changes.tx.savepoint().await?;
            let retired = self.retire(changes, &reported, memory, &said).await;
            match changes.tx.end_savepoint(savepoint, retired).await? {
                Ok(taken) => {
                    self.results.push(taken.result(path, &said));
                    reported.proposal_id = taken.proposal;
                }
                Err(refusal) => self.results.push(FileResult::refused(path, refusal)),
            }
        }
        reported.said = Some(base);
        reported.said_before = None;
        changes.tx.reported_files().save(&project, &reported).await
    }

    /// Returns a file that stays, and was refused for having the words of `deleted`.
    async fn refused_copy_of(
        &self,
        changes: &mut Changes<'_>,
        deleted: &ReportedFile,
    ) -> Result<Option<ReportedFile>> {
        let words = deleted.words.as_deref();
        let same = changes.tx.reported_files().matching(&self.project.id, words, &[]).await?;
        Ok(same.into_iter().find(|file| {
            file.memory_id.is_none() && file.repository == self.repository && !self.is_leaving(file)
        }))
    }

    async fn retire(
        &self,
        changes: &mut Changes<'_>,
        reported: &ReportedFile,
        memory: WholeMemory,
        said: &Fields,
    ) -> Result<Taken> {
        let doubt =
            if showed_its_words(reported, &memory) { None } else { Some(Doubt::ChangedOnServer) };
        let step = Step::retire(memory.clone(), Retired::Forgotten);
        if memory.state.status == Status::Draft && doubt.is_none() {
            let draft = change_draft(changes, memory, step.after).await?;
            return Ok(Taken::of(FileChange::Retires, &draft, said));
        }
        let change_set = ChangeSet::of(Action::Forget, step);
        self.propose(changes, FileChange::Retires, change_set, said, doubt).await
    }
}

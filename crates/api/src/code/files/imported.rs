//! Keeps imported instruction files and decision records in step with the default branch.

use teamlore_core::{
    Result,
    code::files::report::{A_REVIEWER, BranchFile, FileChange, FileResult},
    id::MemoryId,
    memories::{Missing, Stale, Status, changes::ProposalStatus},
    operation::Operation,
    sources::imports::{self, Format, ImportFile, Imported, Origin, Outcome, Reading},
};
use teamlore_store::{ReportedFile, SourceFile};

use super::{
    report::{Report, require_readable},
    voting::Doubt,
};
use crate::{
    app::threads::off_thread,
    memories::changes::Changes,
    sources::imports::{FileImport, team_file_id},
};

/// Reads a file as its import did. `origins` are the memories that it has.
fn read(file: &BranchFile, origins: &[Origin]) -> Result<Reading> {
    require_readable(file)?;
    let mut input = ImportFile {
        path: file.path.clone(),
        text: file.text.clone(),
        origin: file.origin.clone(),
        ..ImportFile::default()
    };
    input.check()?;
    input.visibility = None;
    // An included file took its folder from the file that included it.
    if input.folder.is_none()
        && let Some(first) = origins.first()
        && let [anchor] = &first.memory.state.chosen_anchors()[..]
        && anchor.path.ends_with('/')
        && !file.text.contains(anchor.path.as_str())
    {
        input.folder = Some(anchor.path.clone());
    }
    let mut reading = imports::read(&input)?;
    // An exported block may be behind its memories, and is no statement of the team's.
    reading.items.retain(|item| !item.in_marked_block);
    if imports::is_about_its_user(&file.text) {
        reading.items.clear();
    }
    Ok(reading)
}

async fn is_any_waiting(changes: &mut Changes<'_>, origins: &[Origin]) -> Result<bool> {
    for Origin { memory, proposal, .. } in origins {
        if memory.state.is_live() && memory.state.status == Status::Draft {
            return Ok(true);
        }
        if let Some(proposal) = proposal
            && changes.tx.proposals().status(proposal).await? == Some(ProposalStatus::Open)
        {
            return Ok(true);
        }
    }
    Ok(false)
}

impl Report {
    /// Returns the import of this repository's file at `path`. One from elsewhere may have the same name.
    fn import_at<'a>(
        &self,
        followed: &'a [SourceFile],
        path: &str,
        file: &BranchFile,
    ) -> Option<&'a SourceFile> {
        let by_remote = self.project.remotes.iter().map(|remote| format!("{remote} {path}"));
        let as_sent = file.origin.iter().map(|origin| origin.replace(&file.path, path));
        let origins = as_sent.chain(by_remote).chain([path.into()]);
        let ids = Vec::from_iter(origins.map(|origin| team_file_id(&origin)));
        followed.iter().find(|source| source.path == path && ids.contains(&source.id))
    }

    /// Returns the import that `file` belongs to, or `None` if it is not followed.
    async fn source_of(
        &self,
        changes: &mut Changes<'_>,
        file: &BranchFile,
    ) -> Result<Option<SourceFile>> {
        let followed = changes.tx.origins().followed_files(&self.project.id).await?;
        if let Some(source) = self.import_at(&followed, &file.path, file) {
            return Ok(Some(source.clone()));
        }
        let earlier = file.follows.as_ref().and_then(|path| self.import_at(&followed, path, file));
        let Some(earlier) = earlier else { return Ok(None) };
        let new = SourceFile {
            id: team_file_id(file.origin.as_ref().unwrap_or(&file.path)),
            project: Some(self.project.id.clone()),
            path: file.path.clone(),
        };
        if file.is_renamed {
            changes.tx.origins().move_all(earlier, &new).await?;
            let old = self.reported(changes, &earlier.path).await?;
            changes.tx.reported_files().delete(&self.project.id, &old).await?;
            return Ok(Some(new));
        }
        let is_decision_record = imports::format_of(&file.path, &file.text) == Format::Decision;
        Ok(is_decision_record.then_some(new))
    }

    /// Imports a changed file again, if it is one that the project follows.
    pub(super) async fn follow<'cx>(
        &mut self,
        mut changes: Changes<'cx>,
        file: &BranchFile,
    ) -> Result<Changes<'cx>> {
        let reported = self.reported(&mut changes, &file.path).await?;
        if reported.blob == file.blob {
            return Ok(changes);
        }
        let was_unseen = match &file.follows {
            Some(old_path) if file.is_renamed => {
                self.reported(&mut changes, old_path).await?.is_unseen
            }
            _ => reported.is_unseen,
        };
        let Some(source) = self.source_of(&mut changes, file).await? else { return Ok(changes) };
        let origins = changes.tx.origins().in_file(&source).await?;
        // A merge would approve all that waits in this file, also what no diff showed.
        let is_hidden =
            file.is_hidden || (was_unseen && is_any_waiting(&mut changes, &origins).await?);
        let file = &BranchFile { is_hidden, ..file.clone() };
        let drafts = origins.iter().filter(|origin| origin.memory.state.status == Status::Draft);
        let drafts = Vec::from_iter(drafts.map(|origin| origin.memory.id.clone()));
        let sent = file.clone();
        match off_thread(move |_| read(&sent, &origins)).await? {
            Ok(reading) => changes = self.import(changes, file, &source, reading, &drafts).await?,
            Err(refusal) => self.results.push(FileResult::refused(&file.path, refusal)),
        }
        if !self.is_overtaken {
            let reported =
                ReportedFile { blob: file.blob.clone(), is_unseen: is_hidden, ..reported };
            changes.tx.reported_files().save(&self.project.id, &reported).await?;
            changes.tx.origins().mark_followed(&source).await?;
        }
        Ok(changes)
    }

    /// `drafts` are those that the file had before.
    async fn import<'cx>(
        &mut self,
        mut changes: Changes<'cx>,
        file: &BranchFile,
        source: &SourceFile,
        mut reading: Reading,
        drafts: &[MemoryId],
    ) -> Result<Changes<'cx>> {
        for item in &mut reading.items {
            item.state.move_to(Some(&self.project));
        }
        let confirm = self.project.confirm_on_merge && !file.is_hidden;
        let is_whole = reading.is_whole;
        let mut work = None;
        let mut is_done = false;
        while !is_done && !self.is_overtaken {
            changes.act_as_merge(&self.authority, &file.path);
            let mut import = FileImport {
                changes: &mut changes,
                file: source.clone(),
                is_whole,
                apply: true,
                confirm,
            };
            let work = match &mut work {
                Some(work) => work,
                None => work.insert(import.plan(&reading.items).await?),
            };
            is_done = import.advance(work, Some(self.step_ends)).await?;
            for row in std::mem::take(&mut work.results) {
                self.add_block_result(&mut changes, file, row, drafts).await?;
            }
            changes = self.let_others_in(changes).await?;
        }
        Ok(changes)
    }

    /// Adds a block to the results, if this report has changed anything about it.
    async fn add_block_result(
        &mut self,
        changes: &mut Changes<'_>,
        file: &BranchFile,
        row: Imported,
        drafts: &[MemoryId],
    ) -> Result<()> {
        let has_changed = match (&row.id, row.outcome) {
            (Some(id), _) if self.replaced.contains(id) => false,
            (Some(id), _) if row.proposed => {
                let stale = Stale {
                    path: file.path.clone(),
                    missing: if file.text.is_empty() { Missing::File } else { Missing::Quote },
                    commit: self.authority.commit().map(String::from).unwrap_or_default(),
                    since: changes.tx.now(),
                    changed_by: None,
                };
                changes.tx.origins().mark_stale(id, &stale).await?
            }
            (id, Outcome::Unchanged | Outcome::Skipped) => {
                let was_draft = id.as_ref().is_some_and(|id| drafts.contains(id));
                was_draft && row.status == Some(Status::Confirmed)
            }
            _ => true,
        };
        if !has_changed {
            return Ok(());
        }
        let waits =
            row.proposed || (row.status == Some(Status::Draft) && row.outcome != Outcome::Retired);
        let waiting_for = waits.then(|| match Doubt::of_file(file) {
            Some(doubt) => format!("{A_REVIEWER}, since {doubt}"),
            None => A_REVIEWER.into(),
        });
        let title = row.title.map(|title| format!("{title}: ")).unwrap_or_default();
        self.results.push(FileResult {
            path: file.path.clone(),
            line: row.lines.map(|[first, _]| first),
            outcome: Self::outcome(&waiting_for),
            change: Some(match row.outcome {
                Outcome::Edited => FileChange::Changes,
                Outcome::Retired => FileChange::Retires,
                Outcome::Restored => FileChange::Restores,
                Outcome::New | Outcome::Unchanged | Outcome::Skipped => FileChange::Adds,
            }),
            says: Some(title + &row.content),
            id: row.id,
            proposal: row.proposal,
            detail: waiting_for,
        });
        Ok(())
    }
}

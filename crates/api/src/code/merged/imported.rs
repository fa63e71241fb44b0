//! Keeps imported instruction files and decision records in step with the default branch.

use teamlore_core::{
    Result,
    code::notes::{BranchFile, MergeOutcome, Merged},
    id::MemoryId,
    memories::{Missing, Stale, Status},
    operation::Operation,
    sources::imports::{self, Format, ImportFile, Imported, Outcome},
};
use teamlore_store::SourceFile;

use super::{Intake, refused};
use crate::{
    code::notes::A_REVIEWER,
    sources::imports::{Import, file_id},
};

impl Intake<'_> {
    pub(super) async fn follow_imports(&mut self, files: Vec<BranchFile>) -> Result<Vec<Merged>> {
        let imported = self.changes.tx.imported_files(&self.project.id).await?;
        let mut results = Vec::new();
        for file in files {
            self.begin_file(&file.path);
            let savepoint = self.changes.tx.savepoint().await?;
            let outcome = self.follow(&file, &imported).await;
            match self.changes.tx.end_savepoint(savepoint, outcome).await? {
                Ok(changed) => results.extend(changed),
                Err(refusal) => results.push(refused(&file.path, None, &refusal)),
            }
        }
        Ok(results)
    }

    /// Returns the import of this repository's file at `path`. One from elsewhere may have the same name.
    fn import_at<'a>(
        &self,
        imported: &'a [SourceFile],
        path: &str,
        file: &BranchFile,
    ) -> Option<&'a SourceFile> {
        let by_remote = self.project.remotes.iter().map(|remote| format!("{remote} {path}"));
        let as_sent = file.origin.iter().map(|origin| origin.replace(&file.path, path));
        let ids = Vec::from_iter(
            as_sent.chain(by_remote).chain([path.into()]).map(|origin| file_id("", &origin)),
        );
        imported.iter().find(|source| source.path == path && ids.contains(&source.id))
    }

    async fn follow(&mut self, file: &BranchFile, imported: &[SourceFile]) -> Result<Vec<Merged>> {
        let mut input = ImportFile {
            path: file.path.clone(),
            text: file.text.clone(),
            origin: file.origin.clone(),
            ..ImportFile::default()
        };
        input.check()?;
        input.visibility = None;
        let new = SourceFile {
            id: file_id("", file.origin.as_ref().unwrap_or(&file.path)),
            project: Some(self.project.id.clone()),
            path: file.path.clone(),
        };
        let earlier = file.follows.as_ref().and_then(|path| self.import_at(imported, path, file));
        let source = match (self.import_at(imported, &file.path, file), earlier) {
            (Some(source), _) => source.clone(),
            (None, Some(earlier)) if file.is_renamed => {
                self.changes.tx.move_origins(earlier, &new).await?;
                new
            }
            (None, Some(_)) if imports::format_of(&file.path, &file.text) == Format::Decision => {
                new
            }
            _ => return Ok(Vec::new()),
        };
        // An included file took its folder from the file that included it.
        let origins = self.changes.tx.origins(&source).await?;
        let mut scopes = origins.iter().map(|origin| origin.memory.state.chosen_anchors());
        if let (None, Some([folder])) = (&input.folder, scopes.next().as_deref()) {
            input.folder = Some(folder.path.clone())
                .filter(|path| path.ends_with('/') && !file.text.contains(path.as_str()));
        }

        let mut reading = imports::read(&input)?;
        reading.items.iter_mut().for_each(|item| item.state.move_to(Some(&self.project)));
        // An exported block may be behind its memories, and is no statement of the team's.
        reading.items.retain(|item| !item.in_marked_block);
        if imports::is_about_its_user(&file.text) {
            reading.items.clear();
        }
        let mut import = Import {
            changes: &mut self.changes,
            file: source,
            is_whole: reading.is_whole,
            apply: true,
            confirm: self.not_approving.is_none(),
        };
        let mut results = Vec::new();
        for row in import.run(&reading.items).await? {
            let was_draft = |id: &MemoryId| {
                origins.iter().any(|origin| {
                    origin.memory.id == *id && origin.memory.state.status == Status::Draft
                })
            };
            let is_newly_confirmed =
                row.status == Some(Status::Confirmed) && row.id.as_ref().is_some_and(was_draft);
            let is_news = match (&row.id, row.outcome) {
                (Some(id), _) if row.proposed => {
                    let missing = if file.text.is_empty() { Missing::File } else { Missing::Quote };
                    let since = self.changes.tx.now();
                    let stale = Stale {
                        path: file.path.clone(),
                        missing,
                        commit: self.commit.clone(),
                        since,
                    };
                    self.changes.tx.mark_origin_stale(id, &stale).await?
                }
                (_, Outcome::Unchanged | Outcome::Skipped) => is_newly_confirmed,
                _ => true,
            };
            if is_news {
                results.push(self.merged(&file.path, row));
            }
        }
        Ok(results)
    }

    fn merged(&self, path: &str, row: Imported) -> Merged {
        let waits =
            row.proposed || row.status == Some(Status::Draft) && row.outcome != Outcome::Retired;
        Merged {
            path: path.into(),
            line: row.lines.map(|[first, _]| first),
            outcome: if waits { MergeOutcome::Waiting } else { MergeOutcome::Confirmed },
            id: row.id,
            proposal: row.proposal,
            detail: waits.then(|| self.not_approving.unwrap_or(A_REVIEWER).into()),
        }
    }
}

//! Takes in the files of one commit, in steps that let other writers in. A preview rolls each step back.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    time::{Duration, Instant},
};

use teamlore_core::{
    Code, Error, Result,
    code::files::{
        Fields, is_memory_file,
        report::{
            A_REVIEWER, BranchFile, FileResult, FilesReported, MergeOutcome, PreviewFiles,
            ReportFiles,
        },
    },
    id::MemoryId,
    limits,
    memories::ProjectScope,
    projects::Project,
    text::{invisible::visible, secrets::screen_text, sha256},
};
use teamlore_store::{ReportedFile, ReportedRepository};

use super::voting::Taken;
use crate::{
    app::{context::Context, threads::off_thread},
    memories::{
        changes::{Changes, catch_up},
        merge_authority::MergeAuthority,
    },
    projects::{self, name_a_project},
    sources::imports::MAX_LOCK_TIME,
};

/// Longer than a report's, so that a pull request's files see what the ones before them did.
const MAX_PREVIEW_LOCK_TIME: Duration = Duration::from_millis(200);
/// The background embeds and links a report of more memories than this.
const MAX_LINKED_AT_ONCE: usize = 50;
const MAX_PATH_CHARS: usize = 1_000;

/// One report's work.
pub(super) struct Report {
    pub project: Project,
    pub repository: String,
    pub authority: MergeAuthority,
    /// The deleted memory files that have not been dealt with yet.
    pub deleted: BTreeSet<String>,
    /// The text of each imported file that has changed.
    pub imported_texts: HashMap<String, String>,
    /// The path of each memory that this report has added, by its title and text.
    pub added: HashMap<(Option<String>, String), String>,
    /// The memories that a new file has superseded, or has taken over from an imported one.
    pub replaced: HashSet<MemoryId>,
    pub results: Vec<FileResult>,
    /// A report of another commit has begun, and takes over.
    pub is_overtaken: bool,
    /// When the write lock is next given up.
    pub step_ends: Instant,
    /// The memories to embed and link at the end.
    reworded: Vec<MemoryId>,
}

/// The files of a request, read before any lock is taken.
#[derive(Default)]
struct Files {
    memories: Vec<(BranchFile, Result<Fields>)>,
    imported: Vec<BranchFile>,
    /// Those whose very path cannot be stored.
    refused: Vec<FileResult>,
}

pub(super) fn require_readable(file: &BranchFile) -> Result<()> {
    if file.is_unreadable || file.text.contains('\0') {
        return Err(Error::invalid("It is not UTF-8 text, or is over 1 MB."));
    }
    Ok(())
}

fn read(files: Vec<BranchFile>) -> Files {
    let mut read = Files::default();
    for mut file in files {
        file.blob.get_or_insert_with(|| hex::encode(sha256(&file.text)));
        file.text = visible(&file.text).into();
        let path = &file.path;
        if let Err(error) =
            limits::filled("path", path, MAX_PATH_CHARS).and(screen_text(path, "path"))
        {
            read.refused.push(FileResult::refused(path, error));
        } else if is_memory_file(path) {
            let fields = require_readable(&file).and_then(|()| Fields::parse(&file.text));
            read.memories.push((file, fields));
        } else {
            read.imported.push(file);
        }
    }
    read
}

pub(crate) async fn report(cx: Context, mut input: ReportFiles) -> Result<FilesReported> {
    let files = std::mem::take(&mut input.files);
    let files = off_thread(move |_| read(files)).await?;
    let has_memory_files = !files.memories.is_empty() || !input.deleted.is_empty();
    if has_memory_files && input.branch.is_none() {
        return Err(Error::invalid("A report of memory files names its `branch`."));
    }
    let mut changes = Changes::begin(&cx).await?;
    let tx = &mut changes.tx;
    let project = projects::project_to_report(&cx, tx, &input.project, &input.branch).await?;

    let mut repositories = tx.reported_files().repositories(&project.id).await?.into_iter();
    let last = match repositories.find(|repository| repository.name == input.repository) {
        Some(last) => Some((last.commit, last.committed_at)),
        // Another repository's commits say nothing about this one's.
        None if !input.repository.is_empty() => None,
        None => {
            let checked = tx.anchors().checked_commit(&project.id).await?;
            checked.map(|checked| (checked.commit, checked.committed_at))
        }
    };
    if last.is_some_and(|(commit, at)| input.reported_commit().is_older_than(&commit, at)) {
        return Ok(FilesReported { outdated: true, results: Vec::new() });
    }
    let ReportFiles { repository: name, commit, committed_at, deleted, .. } = input;
    let repository = ReportedRepository { name, commit, committed_at };
    tx.reported_files().save_repository(&project.id, &repository).await?;
    let authority = MergeAuthority::of_report(&cx, repository.commit)?;
    Report::new(project, repository.name, authority, deleted).run(changes, files).await
}

pub(crate) async fn preview(cx: Context, input: PreviewFiles) -> Result<FilesReported> {
    let PreviewFiles { project, repository, files, deleted } = input;
    let files = off_thread(move |_| read(files)).await?;
    let mut changes = Changes::begin(&cx).await?;
    let project = match projects::scope_to_list(&cx, &mut changes.tx, &project).await? {
        ProjectScope::Project(project) => changes.tx.projects().get(&project).await?,
        ProjectScope::OrgWide => return Ok(preview_of_new_project(files)),
        _ => return Err(name_a_project()),
    };
    projects::require_open(&cx, Some(&project))?;
    let report = Report::new(project, repository, MergeAuthority::of_preview(), deleted);
    let mut reply = report.run(changes, files).await?;
    // What the preview created has been rolled back, so its ids name nothing.
    let ids = Vec::from_iter(reply.results.iter().filter_map(|result| result.id.as_ref()));
    let existing = cx.begin().await?.memories().by_id(&ids, limits::NO_CONTENT).await?;
    for result in &mut reply.results {
        result.id.take_if(|id| !existing.contains_key(id));
        result.proposal = None;
    }
    Ok(reply)
}

/// The report will create the project, and there a merge confirms nothing.
fn preview_of_new_project(files: Files) -> FilesReported {
    let mut results = files.refused;
    for (file, fields) in files.memories {
        results.push(match fields {
            Ok(fields) => Taken::waiting_addition(A_REVIEWER).result(&file.path, &fields),
            Err(error) => FileResult::refused(&file.path, error),
        });
    }
    FilesReported { outdated: false, results }
}

impl Report {
    fn new(
        project: Project,
        repository: String,
        authority: MergeAuthority,
        deleted: Vec<String>,
    ) -> Self {
        Self {
            project,
            repository,
            authority,
            deleted: deleted.into_iter().filter(|path| is_memory_file(path)).collect(),
            imported_texts: HashMap::new(),
            added: HashMap::new(),
            replaced: HashSet::new(),
            results: Vec::new(),
            is_overtaken: false,
            step_ends: Instant::now(),
            reworded: Vec::new(),
        }
    }

    async fn run(mut self, mut changes: Changes<'_>, mut files: Files) -> Result<FilesReported> {
        let cx = changes.cx;
        let _importing = (files.memories.len() > MAX_LINKED_AT_ONCE).then(|| cx.importing());
        self.start_step();
        self.results = files.refused;
        let readable = files.imported.iter().filter(|file| require_readable(file).is_ok());
        self.imported_texts = readable.map(|file| (file.path.clone(), file.text.clone())).collect();
        if files.memories.len() > 1 {
            // Edits come first, since a new file may take up words that an edit lets go of.
            let known =
                changes.tx.reported_files().blobs(&self.project.id, &self.repository).await?;
            files.memories.sort_by_key(|(file, _)| !known.contains_key(&file.path));
        }
        for (file, fields) in files.memories {
            if self.is_overtaken {
                break;
            }
            self.take_memory_file(&mut changes, &file, fields).await?;
            changes = self.let_others_in(changes).await?;
        }
        // Deletions come after the new files, which deal with those that they were renamed from.
        while !self.is_overtaken
            && let Some(path) = self.deleted.pop_first()
        {
            self.take_deletion(&mut changes, &path).await?;
            changes = self.let_others_in(changes).await?;
        }
        for file in &files.imported {
            if self.is_overtaken {
                break;
            }
            changes = self.follow(changes, file).await?;
        }
        self.end_step(changes).await?;
        if self.reworded.len() <= MAX_LINKED_AT_ONCE {
            catch_up(cx, &self.reworded).await;
        }
        Ok(FilesReported { outdated: self.is_overtaken, results: self.results })
    }

    fn start_step(&mut self) {
        let time = if self.authority.is_preview() { MAX_PREVIEW_LOCK_TIME } else { MAX_LOCK_TIME };
        self.step_ends = Instant::now() + time;
    }

    /// Commits the step. A preview's is dropped, which rolls it back.
    async fn end_step(&mut self, changes: Changes<'_>) -> Result<()> {
        if !self.authority.is_preview() {
            self.reworded.extend(changes.commit_only().await?);
        }
        Ok(())
    }

    /// Releases the write lock for a moment, if this step has held it long enough.
    pub async fn let_others_in<'cx>(&mut self, changes: Changes<'cx>) -> Result<Changes<'cx>> {
        if Instant::now() < self.step_ends {
            return Ok(changes);
        }
        let cx = changes.cx;
        self.end_step(changes).await?;
        let mut changes = Changes::begin(cx).await?;
        self.start_step();
        if let Some(commit) = self.authority.commit() {
            let repositories = changes.tx.reported_files().repositories(&self.project.id).await?;
            let is_still_latest = repositories
                .iter()
                .any(|latest| latest.name == self.repository && latest.commit == *commit);
            self.is_overtaken = !is_still_latest;
        }
        Ok(changes)
    }

    /// Returns what earlier reports recorded of the file at `path`.
    pub async fn reported(&self, changes: &mut Changes<'_>, path: &str) -> Result<ReportedFile> {
        changes.tx.reported_files().at_path(&self.project.id, &self.repository, path).await
    }

    async fn take_memory_file(
        &mut self,
        changes: &mut Changes<'_>,
        file: &BranchFile,
        fields: Result<Fields>,
    ) -> Result<()> {
        let mut reported = self.reported(changes, &file.path).await?;
        if reported.blob == file.blob {
            return Ok(());
        }
        changes.act_as_merge(&self.authority, &file.path);
        let is_reformatted = reported.blob.is_some()
            && reported.memory_id.is_some()
            && fields.as_ref().ok() == reported.said.as_ref();
        match fields {
            Ok(_) if is_reformatted => reported.is_refused = false,
            Err(unreadable) => self.refuse(file, &mut reported, &unreadable),
            Ok(fields) => {
                match self.try_add_or_edit(changes, file, &reported, &fields).await? {
                    Ok(taken) => {
                        self.results.push(taken.result(&file.path, &fields));
                        reported = taken.recorded(reported, fields);
                    }
                    Err(refusal) => {
                        self.refuse(file, &mut reported, &refusal);
                        // A full quota can clear up with no change to the file. So its blob is not
                        // saved, and the next report tries it again.
                        if refusal.code == Code::QuotaExceeded {
                            return Ok(());
                        }
                        if reported.memory_id.is_none() {
                            reported.words = Some(fields.content_hash());
                            if changes.tx.purges().was_purged(&fields.draft()).await? {
                                reported.path = None;
                            }
                        }
                    }
                }
            }
        }
        reported.blob.clone_from(&file.blob);
        changes.tx.reported_files().save(&self.project.id, &reported).await
    }

    /// The inner error is a refusal of this file, after which none of its changes stay.
    async fn try_add_or_edit(
        &mut self,
        changes: &mut Changes<'_>,
        file: &BranchFile,
        reported: &ReportedFile,
        fields: &Fields,
    ) -> Result<Result<Taken>> {
        let savepoint = changes.tx.savepoint().await?;
        let mut taken = self.add_or_edit(changes, file, reported, fields).await;
        if taken.is_ok()
            && let Err(error) = changes.tx.check_quota().await
        {
            taken = Err(error);
        }
        changes.tx.end_savepoint(savepoint, taken).await
    }

    fn refuse(&mut self, file: &BranchFile, reported: &mut ReportedFile, why: &Error) {
        self.results.push(FileResult::refused(&file.path, why));
        reported.is_refused = true;
        reported.is_unseen |= file.is_hidden;
    }

    /// How a change ends, given what it waits for.
    pub fn outcome(waiting_for: &Option<String>) -> MergeOutcome {
        if waiting_for.is_some() { MergeOutcome::Waiting } else { MergeOutcome::Confirmed }
    }
}

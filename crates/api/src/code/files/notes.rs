//! Says which memory files a checkout should have, and records those that it has written.

use std::collections::HashMap;

use teamlore_core::{
    Error, Result,
    code::files::{
        Fields, may_have_file,
        notes::{Note, RecordNotes, RecordedNotes, WriteNotes, WrittenNotes},
        report::A_REVIEWER,
    },
    code::standing::{GetMemoryCode, MemoryCode, MemoryFile},
    id::{MemoryId, ProjectId},
    limits,
    memories::{
        Change, Memory, ProjectScope, Retired, Status,
        changes::{Action, ChangeSet, ProposalStatus, Step},
    },
    policy::Voters,
};
use teamlore_store::{OrgTx, ReportedFile, VersionCause};

use super::editing::is_in_force;
use crate::{
    app::context::Context,
    memories::changes::Changes,
    projects::{self, name_a_project},
};

/// `said` is what the file at `path` holds, and `says` is what it should hold.
fn note(memory: &Memory, path: String, says: Option<Fields>, said: Option<Fields>) -> Note {
    Note {
        id: memory.id.clone(),
        version: memory.version,
        status: memory.state.status,
        path,
        says,
        said,
        is_reported: false,
        branch: memory.branch.clone(),
        commit: memory.commit.clone(),
    }
}

/// Returns what a file that `said` this should say now, or `None` if it should go.
fn up_to_date(said: &Fields, memory: &Memory, project: &ProjectId) -> Option<Fields> {
    let has_file = is_in_force(&memory.state) && may_have_file(&memory.state, project);
    has_file.then(|| said.updated_to(&memory.state))
}

pub(crate) async fn write(cx: Context, input: WriteNotes) -> Result<WrittenNotes> {
    let mut tx = cx.begin().await?;
    let mut reply =
        WrittenNotes { waiting_for: Some(A_REVIEWER.into()), ..WrittenNotes::default() };
    let project = match projects::scope_to_list(&cx, &mut tx, &input.project).await? {
        ProjectScope::Project(project) => tx.projects().get(&project).await?,
        // Nothing has been stored for this repository yet.
        ProjectScope::OrgWide => return Ok(reply),
        _ => return Err(name_a_project()),
    };
    if project.confirm_on_merge {
        let merge = Voters { merge: true, ..Voters::default() };
        reply.waiting_for = cx.actor.policy.waiting_for(&merge, &[]);
    }
    let project = &project.id;
    let new = tx.written_files().memories_without(project, &input.ids, input.all).await?;
    let written = tx.written_files().by_viewer(project).await?;
    let reported = tx.reported_files().behind_their_memories(project).await?;
    let mut ids = Vec::from_iter(&new);
    ids.extend(written.iter().map(|file| &file.memory_id));
    ids.extend(reported.iter().filter_map(|file| file.memory_id.as_ref()));
    let memories = tx.memories().by_id(&ids, limits::CONTENT_CHARS).await?;

    let written_paths =
        HashMap::<_, _>::from_iter(written.iter().map(|file| (&file.memory_id, &file.path)));
    for memory in new.iter().filter_map(|id| memories.get(id)) {
        if may_have_file(&memory.state, project) {
            let says = Fields::of(&memory.state);
            let earlier = written_paths.get(&memory.id).and_then(|path| path.as_ref());
            let path = earlier.cloned().unwrap_or_else(|| says.path());
            reply.notes.push(note(memory, path, Some(says), None));
        }
    }
    for file in written {
        if let (Some(memory), Some(path), Some(said)) =
            (memories.get(&file.memory_id), file.path, file.said)
        {
            reply.notes.push(note(memory, path, up_to_date(&said, memory, project), Some(said)));
        }
    }
    for file in reported {
        let memory = file.memory_id.as_ref().and_then(|id| memories.get(id));
        let (Some(memory), Some(path), Some(said)) = (memory, file.path, file.said) else {
            continue;
        };
        let says = up_to_date(&said, memory, project);
        // Another member's edit of a draft is for a reviewer to read, and not for this pull request.
        let is_anothers_draft =
            memory.state.status == Status::Draft && memory.author.member != cx.actor.member;
        let should_go = says.is_none();
        let is_behind = says.as_ref() != Some(&said);
        if should_go || (is_behind && !is_anothers_draft) {
            reply.notes.push(Note { is_reported: true, ..note(memory, path, says, Some(said)) });
        }
    }
    reply.purged =
        tx.written_files().purged_words(project).await?.iter().map(hex::encode).collect();
    Ok(reply)
}

pub(crate) async fn memory_code(cx: Context, input: GetMemoryCode) -> Result<MemoryCode> {
    let mut tx = cx.begin().await?;
    let memory = tx.memories().get(&input.id).await?;
    let details = tx.queue().details(&memory.id).await?;
    let mut file = None;
    if let Some(project) = &memory.state.project_id {
        let reported = tx.reported_files().matching(project, None, &[&memory.id]).await?;
        if let Some(ReportedFile { path: Some(path), said: Some(said), proposal_id, .. }) =
            reported.into_iter().find(|file| file.blob.is_some())
        {
            // While its edit waits for a reviewer, the file is ahead.
            let is_ahead = match proposal_id {
                Some(id) => tx.proposals().get(&id).await?.status == ProposalStatus::Open,
                None => false,
            };
            let is_behind = !is_ahead && up_to_date(&said, &memory, project) != Some(said);
            file = Some(MemoryFile { path, is_behind });
        }
    }
    Ok(MemoryCode {
        file,
        broken_anchors: details.broken_anchors,
        holding_anchors: details.holding_anchors,
    })
}

async fn has_reported_file(tx: &mut OrgTx, project: &ProjectId, id: &MemoryId) -> Result<bool> {
    let files = tx.reported_files().matching(project, None, &[id]).await?;
    Ok(files.iter().any(|file| file.blob.is_some()))
}

pub(crate) async fn record(cx: Context, input: RecordNotes) -> Result<RecordedNotes> {
    let mut changes = Changes::begin(&cx).await?;
    let is_own = |memory: &Memory| memory.author.member == cx.actor.member;
    for written in &input.written {
        let memory = changes.read(&written.id, None).await?;
        let state = changes.tx.history().version(&written.id, written.version).await?.state.clone();
        let project = memory.state.project_id.as_ref().filter(|&id| may_have_file(&state, id));
        let project = project.ok_or_else(|| {
            Error::invalid(format!(
                "{} is no team memory of a project, so it has no file.",
                memory.id
            ))
        })?;
        let may_write = is_own(&memory) || memory.state.status == Status::Confirmed;
        if may_write
            && memory.state.is_live()
            && !has_reported_file(&mut changes.tx, project, &memory.id).await?
        {
            changes.tx.written_files().save(&memory.id, &Fields::of(&state)).await?;
        }
    }
    let mut withdrawn = Vec::new();
    for deleted in &input.withdrawn {
        let memory = changes.read(&deleted.id, None).await?;
        let is_as_read = memory.version == deleted.version && memory.state.is_live();
        if is_own(&memory) && is_as_read && memory.state.status == Status::Draft {
            let change_set =
                ChangeSet::of(Action::Forget, Step::retire(memory, Retired::Forgotten));
            let cause = VersionCause::new(Change::Forgotten, Some("Its file was deleted."));
            let memory = changes.apply(&change_set, cause).await?;
            changes.tx.written_files().mark_withdrawn(&memory.id, memory.version).await?;
            withdrawn.push(memory.id.clone());
        }
    }
    changes.commit().await?;
    Ok(RecordedNotes { withdrawn })
}

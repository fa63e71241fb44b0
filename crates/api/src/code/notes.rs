//! Writes a branch's notes.

use teamlore_core::{
    Error, Result,
    code::notes::{self, Entry, NoteEffect, Target, WriteNotes, WrittenNotes},
    id::{MemoryId, ProjectId, ProposalId},
    limits,
    memories::{
        Kind, Memory, ProjectScope, Remember, State,
        changes::{Action, ProposalStatus, Step},
    },
    policy::Voters,
    projects::Project,
};
use teamlore_store::OrgTx;

use super::anchors::name_a_project;
use crate::{app::context::Context, projects};

pub(crate) async fn write(cx: Context, input: WriteNotes) -> Result<WrittenNotes> {
    let branch = cx.branch_or_default(&input.branch);
    let branch =
        branch.ok_or_else(|| Error::invalid("Name the `branch` whose notes these are."))?;
    let mut tx = cx.begin().await?;
    let mut reply = WrittenNotes {
        path: notes::path_for(&branch),
        waiting_for: Some(A_REVIEWER.into()),
        ..WrittenNotes::default()
    };
    let project = match projects::scope_to_list(&cx, &mut tx, &input.project).await? {
        ProjectScope::Project(project) => tx.project(&project).await?,
        // Nothing has been stored for this repository yet.
        ProjectScope::OrgWide => return Ok(WrittenNotes { text: input.text, ..reply }),
        _ => return Err(name_a_project()),
    };
    reply.waiting_for = waiting_after_merge(&cx, &project);

    let branches = [input.from, vec![branch.clone()]].concat();
    let mut entries = drafts(&mut tx, &project.id, &branches).await?;
    for id in tx.branch_proposals(&project.id, &branches).await? {
        entries.extend(proposal(&mut tx, &project.id, &id).await?);
    }
    limits::items("the branch's drafts", &entries, notes::MAX_ENTRIES)?;

    let parsed = notes::parse(&input.text)?;
    let mut gone = Vec::new();
    for id in parsed.iter().filter_map(|parsed| parsed.entry.as_ref().ok()?.source_id()) {
        if entries.iter().all(|entry| entry.source_id() != Some(id)) && is_gone(&mut tx, id).await?
        {
            gone.push(id);
        }
    }
    let notes::Updated { text, added, updated, removed } =
        notes::update(&input.text, &branch, &entries, &gone)?;
    Ok(WrittenNotes { text, added, updated, removed, ..reply })
}

pub(super) const A_REVIEWER: &str = "a reviewer";

fn waiting_after_merge(cx: &Context, project: &Project) -> Option<String> {
    if !project.confirm_on_merge {
        return Some(A_REVIEWER.into());
    }
    cx.actor.policy.waiting_for(&Voters { merge: true, ..Voters::default() }, &[])
}

/// Whether a note may show or change this memory. Everyone who reads the repository reads its notes.
pub(super) fn is_within_reach(state: &State, project: &ProjectId) -> bool {
    !state.is_private() && state.project_id.as_ref() == Some(project) && is_note_kind(state.kind)
}

/// A persona or a whole text is too much to take from a note.
pub(super) fn is_note_kind(kind: Kind) -> bool {
    Kind::short().contains(&kind) && kind != Kind::Persona
}

async fn drafts(tx: &mut OrgTx, project: &ProjectId, branches: &[String]) -> Result<Vec<Entry>> {
    let ids = tx.branch_drafts(project, branches).await?;
    let drafts = tx.memories_by_id(&Vec::from_iter(&ids), limits::CONTENT_CHARS).await?;
    let replaced = Vec::from_iter(drafts.values().flat_map(|draft| &draft.supersedes));
    let replaced = tx.memories_by_id(&replaced, limits::NOTE_CHARS).await?;
    let reachable = |memory: &&Memory| is_within_reach(&memory.state, project);
    let entry = |draft: &Memory| {
        let old = draft.supersedes.iter().filter_map(|id| replaced.get(id)).filter(reachable);
        let effect = NoteEffect::Adds { replaces: old.map(Target::of).collect() };
        Entry::of((draft.id.to_string(), Some(draft.version)), effect, &draft.state)
    };
    Ok(ids.iter().filter_map(|id| drafts.get(id)).filter(reachable).map(entry).collect())
}

/// Returns `None` for what only the queue can show, such as a merge of several memories.
async fn proposal(tx: &mut OrgTx, project: &ProjectId, id: &ProposalId) -> Result<Option<Entry>> {
    let change_set = tx.change_set_of(id).await?;
    let [Step { before: Some(before), after, .. }] = &change_set.steps[..] else { return Ok(None) };
    if !is_within_reach(&before.state, project) || !is_within_reach(after, project) {
        return Ok(None);
    }
    let source = (id.to_string(), None);
    let target = Target::of(before);
    let proposal = tx.proposal(id).await?;
    Ok(match (change_set.action, change_set.successor()) {
        (Action::Edit | Action::Revert, _) => {
            Some(Entry::of(source, NoteEffect::Changes(target), after))
        }
        (Action::Deprecate | Action::Forget, _) => {
            let reason =
                Remember { content: proposal.reason.unwrap_or_default(), ..Remember::default() };
            Some(Entry::of(source, NoteEffect::Retires(target), &reason.draft()))
        }
        // One that comes with a new draft is shown in that draft's entry.
        (Action::Supersede, Some(successor)) if !proposal.on_confirmation => {
            let successor = tx.memory(successor).await?;
            let effect = NoteEffect::Adds { replaces: vec![target] };
            is_within_reach(&successor.state, project)
                .then(|| Entry::of(source, effect, &successor.state))
        }
        _ => None,
    })
}

/// One that the caller cannot see is not gone: a teammate may have written its entry.
async fn is_gone(tx: &mut OrgTx, source: &str) -> Result<bool> {
    if let Ok(id) = source.parse::<ProposalId>() {
        let status = tx.proposal_status(&id).await?;
        return Ok(matches!(status, Some(ProposalStatus::Withdrawn | ProposalStatus::Rejected)));
    }
    let Ok(id) = source.parse::<MemoryId>() else { return Ok(false) };
    Ok(tx.memories_by_id(&[&id], 0).await?.get(&id).is_some_and(|memory| !memory.state.is_live()))
}

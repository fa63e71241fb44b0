//! The file that a new draft gets in its repository.

use teamlore_core::{
    Code, Result,
    code::files::{Fields, may_have_file},
    id::{MemoryId, ProjectId},
    memories::{FileWish, Memory, NewFile, ProjectScope, Status},
};
use teamlore_store::OrgTx;

use crate::{app::context::Context, projects};

/// Records that the memory gets a file now, or is held back from getting one, as `wish` says.
/// Returns the file that the caller is to write, if their checkout is the memory's project.
pub(super) async fn assign_file(
    cx: &Context,
    tx: &mut OrgTx,
    memory: &Memory,
    wish: FileWish,
    supersedes: &[MemoryId],
) -> Result<Option<NewFile>> {
    let is_own_draft =
        memory.author.member == cx.actor.member && memory.state.status == Status::Draft;
    let Some(project) = &memory.state.project_id else { return Ok(None) };
    if !is_own_draft || !may_have_file(&memory.state, project) {
        return Ok(None);
    }
    if wish != FileWish::Now {
        tx.written_files().hold_back(&memory.id, wish).await?;
        return Ok(None);
    }
    if !is_callers_checkout(cx, tx, project).await? {
        return Ok(None);
    }
    // These are the memory's own file, if it has one, and the files that its new one replaces.
    let mut ids = Vec::from_iter(supersedes);
    ids.push(&memory.id);
    let mut files = tx.reported_files().matching(project, None, &ids).await?;
    files.retain(|file| file.blob.is_some());
    let already_has_file = files.iter().any(|file| file.memory_id.as_ref() == Some(&memory.id));
    if already_has_file {
        return Ok(None);
    }
    let fields = Fields::of(&memory.state);
    let path = tx.written_files().save(&memory.id, &fields).await?;
    let replaces = files.into_iter().filter_map(|file| file.path).collect();
    Ok(Some(NewFile { path, text: fields.text(), replaces }))
}

/// The request's default project is that of the checkout which it comes from.
async fn is_callers_checkout(cx: &Context, tx: &mut OrgTx, project: &ProjectId) -> Result<bool> {
    match projects::scope_to_list(cx, tx, &None).await {
        Ok(scope) => Ok(scope == ProjectScope::Project(project.clone())),
        Err(unknown) if unknown.code == Code::NotFound => Ok(false),
        Err(error) => Err(error),
    }
}

//! The file that a new draft gets in its repository.

use teamlore_core::{
    Result,
    code::files::{Fields, may_have_file},
    id::MemoryId,
    memories::{FileWish, Memory, NewFile, ProjectScope, Status},
};
use teamlore_store::OrgTx;

use crate::{app::context::Context, projects};

/// Returns the file that the caller is to write, if their checkout is the memory's project.
pub(super) async fn file_for(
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
    let checkout_scope = projects::scope_to_list(cx, tx, &None).await.ok();
    if checkout_scope != Some(ProjectScope::Project(project.clone())) {
        return Ok(None);
    }
    let mut ids = Vec::from_iter(supersedes);
    ids.push(&memory.id);
    let mut files = tx.reported_files().matching(project, None, &ids).await?;
    files.retain(|file| file.blob.is_some());
    if files.iter().any(|file| file.memory_id.as_ref() == Some(&memory.id)) {
        return Ok(None);
    }
    let says = Fields::of(&memory.state);
    let path = tx.written_files().save(&memory.id, &says).await?;
    let replaces = files.into_iter().filter_map(|file| file.path).collect();
    Ok(Some(NewFile { path, text: says.text(), replaces }))
}

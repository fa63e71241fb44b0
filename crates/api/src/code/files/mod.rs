//! Memory files and imported files: what a report of the default branch does, and what `notes` writes.

mod adding;
mod deleting;
mod editing;
mod imported;
pub(crate) mod notes;
mod report;
mod voting;

use itertools::Itertools;
use teamlore_core::{
    Result,
    code::files::report::{A_REVIEWER, FileList, ListFiles},
    memories::ProjectScope,
};

pub(crate) use self::report::{preview, report};
use crate::{
    app::context::Context,
    projects::{self, name_a_project},
};

pub(crate) async fn list(cx: Context, input: ListFiles) -> Result<FileList> {
    let names = input.repositories;
    let mut tx = cx.begin().await?;
    let project = match projects::scope_to_list(&cx, &mut tx, &input.project).await? {
        ProjectScope::Project(project) => tx.projects().get(&project).await?,
        // Nothing has been stored for this repository yet.
        ProjectScope::OrgWide => {
            let repository = names.into_iter().next().unwrap_or_default();
            return Ok(FileList { repository, ..FileList::default() });
        }
        _ => return Err(name_a_project()),
    };
    let reported = tx.reported_files().repositories(&project.id).await?.into_iter();
    let mut commits =
        std::collections::BTreeMap::from_iter(reported.map(|it| (it.name, it.commit)));
    let is_projects =
        |name: &&String| project.remotes.iter().any(|remote| remote.as_ref() == *name);
    let known = names.iter().find(|name| commits.contains_key(*name));
    let repository = known.or(names.iter().find(is_projects)).or(names.first());
    let repository = repository.cloned().unwrap_or_default();
    let imported = tx.origins().followed_files(&project.id).await?;
    Ok(FileList {
        commit: commits.remove(&repository),
        other_repositories: commits,
        checked_commit: tx
            .anchors()
            .checked_commit(&project.id)
            .await?
            .map(|checked| checked.commit),
        default_branch: project.default_branch,
        files: tx.reported_files().blobs(&project.id, &repository).await?,
        imported_files: imported.into_iter().map(|file| file.path).dedup().collect(),
        repository,
    })
}

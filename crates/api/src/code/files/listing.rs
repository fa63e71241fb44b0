//! Lists the files that have been reported for a repository, and the commit that they were reported at.

use std::collections::BTreeMap;

use itertools::Itertools;
use teamlore_core::{
    Result,
    code::files::report::{FileList, ListFiles},
    memories::ProjectScope,
    projects::Project,
};

use crate::{
    app::context::Context,
    projects::{self, name_a_project},
};

pub(crate) async fn list(cx: Context, input: ListFiles) -> Result<FileList> {
    let mut tx = cx.begin().await?;
    let project = match projects::scope_to_list(&cx, &mut tx, &input.project).await? {
        ProjectScope::Project(project) => tx.projects().get(&project).await?,
        // Nothing has been stored for this repository yet.
        ProjectScope::OrgWide => {
            let repository = input.repositories.into_iter().next().unwrap_or_default();
            return Ok(FileList { repository, ..FileList::default() });
        }
        _ => return Err(name_a_project()),
    };
    let mut last_commits = BTreeMap::new();
    for reported in tx.reported_files().repositories(&project.id).await? {
        last_commits.insert(reported.name, reported.commit);
    }
    let repository = name_to_report_under(&input.repositories, &last_commits, &project);
    let imported = tx.origins().followed_files(&project.id).await?;
    let checked = tx.anchors().checked_commit(&project.id).await?;
    Ok(FileList {
        commit: last_commits.remove(&repository),
        other_repositories: last_commits,
        checked_commit: checked.map(|checked| checked.commit),
        default_branch: project.default_branch,
        files: tx.reported_files().blobs(&project.id, &repository).await?,
        imported_files: imported.into_iter().map(|file| file.path).dedup().collect(),
        repository,
    })
}

/// Prefers a name that has been reported before, then one of the project's remotes, then the first.
fn name_to_report_under(
    names: &[String],
    last_commits: &BTreeMap<String, String>,
    project: &Project,
) -> String {
    if let Some(reported) = names.iter().find(|name| last_commits.contains_key(*name)) {
        return reported.clone();
    }
    let is_remote = |name: &String| project.remotes.iter().any(|remote| remote.as_ref() == name);
    if let Some(remote) = names.iter().find(|name| is_remote(name)) {
        return remote.clone();
    }
    names.first().cloned().unwrap_or_default()
}

//! From the name that a request gives to the project it means.

use teamlore_core::{
    Error, Result,
    activity::events::EventKind,
    id::ProjectId,
    memories::ProjectScope,
    projects::{CreatedProject, Project, ProjectRef, ProjectStatus, Remote},
    text::nearest,
};
use teamlore_store::{Lock, OrgTx};

use crate::app::context::Context;

const MAX_SUGGESTED_SLUGS: usize = 5;

/// Picks the first candidate that names a project. One that the caller cannot see counts too, or a
/// write from a fork of a restricted repository would make an open project.
async fn choose<'a>(tx: &mut OrgTx, name: &'a ProjectRef) -> Result<&'a ProjectRef> {
    let ProjectRef::FirstKnown(candidates) = name else { return Ok(name) };
    for candidate in candidates {
        let is_known = match candidate {
            ProjectRef::Slug(slug) => tx.projects().exists(slug.as_str()).await?,
            ProjectRef::Remote(remote) => tx.projects().remote_owner(remote).await?.is_some(),
            ProjectRef::WholeOrg => true,
            ProjectRef::FirstKnown(_) => false,
        };
        if is_known {
            return Ok(candidate);
        }
    }
    Ok(name.fallback())
}

/// Returns the named project, or `None` for the whole org and for a remote that no visible project
/// has. An unknown slug is an error.
async fn find(tx: &mut OrgTx, name: &ProjectRef) -> Result<Option<Project>> {
    // A checkout names its remotes with every request, so those take one statement.
    if let ProjectRef::FirstKnown(candidates) = name {
        let remotes = candidates.iter().map(|candidate| match candidate {
            ProjectRef::Remote(remote) => Some(remote),
            _ => None,
        });
        if let Some(remotes) = remotes.collect::<Option<Vec<_>>>() {
            return tx.projects().at_remote(&remotes).await;
        }
    }
    match choose(tx, name).await? {
        ProjectRef::WholeOrg | ProjectRef::FirstKnown(_) => Ok(None),
        ProjectRef::Remote(remote) => tx.projects().at_remote(&[remote]).await,
        ProjectRef::Slug(slug) => {
            if let Some(project) = tx.projects().named(slug.as_str()).await? {
                return Ok(Some(project));
            }
            let slugs = tx.projects().slugs().await?;
            let mut close = nearest(slug.as_str(), slugs.values().map(String::as_str));
            close.truncate(MAX_SUGGESTED_SLUGS);
            let hint = if close.is_empty() {
                "Create it, or name its git remote.".to_owned()
            } else {
                format!("The closest are: {}.", close.join(", "))
            };
            Err(Error::not_found(format!("No project is named `{slug}`. {hint}")))
        }
    }
}

fn no_such_project(name: &ProjectRef) -> Error {
    Error::not_found(format!("No project that you can see is `{}`.", String::from(name.clone())))
}

pub(crate) async fn existing(tx: &mut OrgTx, name: &ProjectRef) -> Result<Project> {
    find(tx, name).await?.ok_or_else(|| no_such_project(name))
}

/// A list covers exactly the project named.
pub(crate) async fn scope_to_list(
    cx: &Context,
    tx: &mut OrgTx,
    named: &Option<ProjectRef>,
) -> Result<ProjectScope> {
    let name = match cx.project_or_default(named) {
        None | Some(ProjectRef::WholeOrg) => return Ok(ProjectScope::Everywhere),
        Some(name) => name,
    };
    if let Some(project) = find(tx, name).await? {
        return Ok(ProjectScope::Project(project.id));
    }
    // `find` gives `None` both for the whole org and for an unknown remote.
    let means_whole_org = name.candidates().contains(&ProjectRef::WholeOrg)
        && *choose(tx, name).await? == ProjectRef::WholeOrg;
    Ok(if means_whole_org { ProjectScope::Everywhere } else { ProjectScope::OrgWide })
}

/// A search in a project also covers what holds for the whole org.
pub(crate) async fn scope_to_search(
    cx: &Context,
    tx: &mut OrgTx,
    named: &Option<ProjectRef>,
) -> Result<ProjectScope> {
    Ok(match scope_to_list(cx, tx, named).await? {
        ProjectScope::Project(id) => ProjectScope::ProjectAndOrgWide(id),
        project_scope => project_scope.without_archived(),
    })
}

/// Returns the project that a write goes to, or `None` for the whole org. Creates a project for an
/// unknown remote.
pub(crate) async fn project_for_write(
    cx: &Context,
    tx: &mut OrgTx,
    name: Option<&ProjectRef>,
) -> Result<Option<Project>> {
    let name = match name {
        Some(name) => Some(choose(tx, name).await?),
        None => None,
    };
    let project = match name {
        None | Some(ProjectRef::WholeOrg) => None,
        Some(name @ ProjectRef::Remote(remote))
            if tx.projects().remote_owner(remote).await?.is_none() =>
        {
            create_for_remote(cx, tx, remote).await?;
            Some(existing(tx, name).await?)
        }
        Some(name) => Some(existing(tx, name).await?),
    };
    require_open(cx, project.as_ref())?;
    Ok(project)
}

pub(crate) fn name_a_project() -> Error {
    Error::invalid("Anchors and files belong to one repository. Name its `project`.")
}

/// Returns the project that a report is about, if `branch` may report. The first one named becomes the default branch.
pub(crate) async fn project_to_report(
    cx: &Context,
    tx: &mut OrgTx,
    named: &Option<ProjectRef>,
    branch: &Option<String>,
) -> Result<Project> {
    let project = project_for_write(cx, tx, cx.project_or_default(named)).await?;
    let project = project.ok_or_else(name_a_project)?;
    match (&project.default_branch, branch) {
        (None, Some(branch)) => tx.projects().set_default_branch(&project.id, branch).await?,
        (Some(default), Some(branch)) if default != branch => {
            return Err(Error::invalid_state(format!(
                "Only `{default}` reports for `{0}`, and this is `{branch}`. \
                 If the default branch has changed, an admin runs \
                 `teamlore projects update {0} --default-branch {branch}`.",
                project.slug
            )));
        }
        _ => {}
    }
    Ok(project)
}

async fn create_for_remote(cx: &Context, tx: &mut OrgTx, remote: &Remote) -> Result<()> {
    cx.actor.require_whole_org()?;
    tx.lock(Lock::Projects).await?;
    // Another request may have created it while this one waited for the lock.
    if tx.projects().remote_owner(remote).await?.is_some() {
        return Ok(());
    }
    for slug in remote.slugs() {
        if let Some(project) = tx.projects().insert(&slug).await? {
            let project = Project { remotes: vec![remote.clone()], ..project };
            let Project { id, slug, .. } =
                tx.projects().save(&project, EventKind::ProjectCreated).await?;
            cx.note_new_project(CreatedProject { id, slug, remote: remote.clone() });
            return Ok(());
        }
    }
    Err(Error::internal("every slug for a remote was taken"))
}

/// Guards a change to something already in the project `id`, or org-wide.
pub(crate) async fn require_writable(
    cx: &Context,
    tx: &mut OrgTx,
    id: Option<&ProjectId>,
) -> Result<()> {
    match id {
        Some(id) => require_open(cx, Some(&tx.projects().get(id).await?)),
        None => require_open(cx, None),
    }
}

/// Fails if the project is archived. With `None`, fails unless the caller may write for the whole org.
pub(crate) fn require_open(cx: &Context, project: Option<&Project>) -> Result<()> {
    match project {
        None => cx.actor.require_whole_org(),
        Some(project) if project.status == ProjectStatus::Archived => {
            Err(Error::invalid_state(format!(
                "The project `{}` is archived. An admin can make it active again.",
                project.slug
            )))
        }
        Some(_) => Ok(()),
    }
}

//! Managing projects.

mod naming;

use teamlore_core::{
    Code, Error, Result,
    activity::events::EventKind,
    id::MemberId,
    page::{Page, PageRequest},
    projects::{CreateProject, GetProject, ListProjects, MergeProjects, Project, UpdateProject},
    text::tidy,
};
use teamlore_store::{Lock, OrgTx};

pub(crate) use self::naming::{
    existing, name_a_project, project_for_write, project_to_report, require_open, require_writable,
    scope_to_list, scope_to_search,
};
use crate::app::context::Context;

pub(crate) async fn create(cx: Context, input: CreateProject) -> Result<Project> {
    let mut tx = cx.begin().await?;
    let project = insert(&cx, &mut tx, input).await?;
    tx.commit().await?;
    Ok(project)
}

pub(crate) async fn insert(cx: &Context, tx: &mut OrgTx, input: CreateProject) -> Result<Project> {
    cx.actor.require_whole_org()?;
    tx.lock(Lock::Projects).await?;
    require_members(tx, &input.members).await?;
    let blank = tx.projects().insert(&input.slug).await?.ok_or_else(|| {
        Error::new(Code::AlreadyExists, format!("The project `{}` already exists.", input.slug))
    })?;
    let project = Project {
        description: tidy(input.description),
        restricted: input.restricted,
        members: input.members,
        remotes: input.remotes,
        ..blank
    };
    tx.projects().save(&project, EventKind::ProjectCreated).await
}

pub(crate) async fn list(cx: Context, input: ListProjects) -> Result<Page<Project>> {
    let page_request = PageRequest::new(input.cursor.as_deref(), input.limit)?;
    cx.begin().await?.projects().list(page_request).await
}

pub(crate) async fn get(cx: Context, input: GetProject) -> Result<Project> {
    existing(&mut cx.begin().await?, &input.project).await
}

pub(crate) async fn update(cx: Context, input: UpdateProject) -> Result<Project> {
    let mut tx = cx.begin().await?;
    tx.lock(Lock::Projects).await?;
    let mut project = existing(&mut tx, &input.project).await?;
    require_members(&mut tx, &input.add_members).await?;
    project.slug = input.slug.unwrap_or(project.slug);
    project.description = tidy(input.description.or(project.description));
    project.status = input.status.unwrap_or(project.status);
    project.restricted = input.restricted.unwrap_or(project.restricted);
    project.confirm_on_merge = input.confirm_on_merge.unwrap_or(project.confirm_on_merge);
    project.default_branch = input.default_branch.or(project.default_branch);
    project.remotes.retain(|remote| !input.remove_remotes.contains(remote));
    project.remotes.extend(input.add_remotes);
    project.members.retain(|member| !input.remove_members.contains(member));
    project.members.extend(input.add_members);
    let project = tx.projects().save(&project, EventKind::ProjectUpdated).await?;
    tx.commit().await?;
    Ok(project)
}

pub(crate) async fn merge(cx: Context, input: MergeProjects) -> Result<Project> {
    let mut tx = cx.begin_write().await?;
    tx.lock(Lock::Projects).await?;
    let from = existing(&mut tx, &input.project).await?;
    let into = existing(&mut tx, &input.into).await?;
    if from.id == into.id {
        return Err(Error::invalid("A project cannot be merged into itself."));
    }
    // `None` stands for everyone.
    let readers = |project: &Project| project.restricted.then(|| project.members.clone());
    if readers(&from) != readers(&into) {
        return Err(Error::invalid_state(format!(
            "`{}` and `{}` are open to different members. Give them the same access first.",
            from.slug, into.slug
        )));
    }
    require_writable(&cx, &mut tx, Some(&into.id)).await?;
    let project = tx.merge_project(&from, &into).await?;
    tx.commit().await?;
    Ok(project)
}

async fn require_members(tx: &mut OrgTx, ids: &[MemberId]) -> Result<()> {
    for id in ids {
        tx.members().get(id).await?;
    }
    Ok(())
}

//! Listing, creating and setting up projects.

use maud::{Markup, html};
use teamlore_core::{
    Result,
    access::Scope,
    activity::health::FailureReport,
    memories::MemorySummary,
    projects::{CreateProject, GetProject, MergeProjects, Project, UpdateProject},
};

use super::OrgRequest;
use crate::{
    layout::Page,
    parts::{
        badge, facts,
        forms::{as_shown, choices, input, one_of, parse_field, required, required_picker, select},
        joined, optional, question, table, text,
    },
};

pub async fn list(org: OrgRequest) -> Page {
    let projects = org.projects().await?;
    let summary = org.call(MemorySummary::default()).await?;
    let health = org.call(FailureReport::default()).await?;
    let rows = html! {
        @for project in &projects {
            @let (slug, health) = (project.slug.as_str(), health.projects.iter().find(|health| health.project == project.slug));
            tr {
                td { a href=(org.url(&format!("projects/{}", project.id))) { (slug) } div.muted { (optional(project.description.as_ref())) } }
                td { (badge(project.status)) " " @if project.restricted { (badge("restricted")) } }
                td { a href=(org.url_with("memories", &[("project", slug)])) { (summary.by_project.get(slug).unwrap_or(&0)) } }
                td { @if let Some(it) = health { a href=(org.url_with("review", &[("project", slug), ("type", "stale")])) { (it.stale) } } }
                td { @if let Some(it) = health { a href=(org.url_with("failures", &[("project", slug), ("open", "true")])) { (it.open_failures) } } }
                td { (optional(health.map(|it| it.score))) }
            }
        }
    };
    let body = html! {
        section { (table("Projects", &["Project", "Status", "Memories", "Stale", "Open failures", "Health"], rows))  }
        @if org.can(Scope::Write) {
            section {
                h2 { "New project" }
                p.muted { "An agent's first memory in a repository also creates its project." }
                form.row method="post" action=(org.action::<CreateProject>(&[])) {
                    (required("Name", "slug")) (input("Git remote", "remotes", "")) (input("Description", "description", "")) button { "Create" }
                }
            }
        }
    };
    org.page("projects", "Projects", body).await
}

async fn settings(org: &OrgRequest, project: &Project) -> Result<Markup> {
    let members = org.members().await?;
    let projects = org.projects().await?;
    let mergeable = Vec::from_iter(
        projects
            .iter()
            .filter(|it| it.id != project.id)
            .map(|it| (it.id.as_str(), it.slug.as_str())),
    );
    // A rename or a merge ends the name that this page's address and the project filter hold.
    let afterwards = org.url_with("projects/NEW_ID", &[("project", "")]);
    let (listed, others): (Vec<_>, Vec<_>) = members
        .iter()
        .filter(|it| it.removed_at.is_none())
        .partition(|member| project.members.contains(&member.id));
    let this = ("project", project.id.as_str());
    let default_branch = project.default_branch.as_deref().unwrap_or_default();
    Ok(html! {
        section {
            h2 { "Settings" }
            form.fields method="post" action=(org.action::<UpdateProject>(&[this, ("back", &afterwards)])) {
                (input("Name", "slug", project.slug.as_str())) (as_shown("slug", project.slug.as_str()))
                (input("Description", "description", project.description.as_deref().unwrap_or_default()))
                (one_of("Status", "status", &choices::<UpdateProject>("status"), &project.status.to_string()))
                (select("Seen by", "restricted", [("false", "the whole org"), ("true", "its members and admins")], &project.restricted.to_string()))
                (select("Merged memory files", "confirm_on_merge", [("false", "wait for a reviewer"), ("true", "count as approved by whoever can push to the default branch")], &project.confirm_on_merge.to_string()))
                (as_shown("confirm_on_merge", &project.confirm_on_merge.to_string()))
                (input("Default branch", "default_branch", default_branch)) (as_shown("default_branch", default_branch))
                (as_shown("description", project.description.as_deref().unwrap_or_default()))
                (as_shown("status", &project.status.to_string()))
                (as_shown("restricted", &project.restricted.to_string()))
                button { "Save" }
            }
        }
        section {
            h2 { "Git remotes" }
            @for remote in &project.remotes {
                div.inline.spread {
                    code { (remote) }
                    (org.button::<UpdateProject>("Remove", &[this, ("remove_remotes", remote.as_ref())], Some(&question("Remove", remote.as_ref(), "Agents in that repository will get a new project."))))
                }
            }
            form.row method="post" action=(org.action::<UpdateProject>(&[this])) { (required("Another remote", "add_remotes")) button.quiet { "Add" } }
        }
        @if !mergeable.is_empty() {
            section {
                h2 { "Merge" }
                p.muted { "Its memories, history and remotes move to the other project, and this one ceases to exist." }
                form.row method="post" action=(org.action::<MergeProjects>(&[this, ("back", &afterwards)])) data-ask={ "Merge “" (project.slug) "” into {into}? This cannot be undone." } {
                    (required_picker("Into", "into", mergeable)) button.quiet { "Merge" }
                }
            }
        }
        @if project.restricted {
            section {
                h2 { "Members" }
                (table("Members", &["Name", ""], html! { @for member in listed {
                    tr { td { (member.name) } td { (org.button::<UpdateProject>("Remove", &[this, ("remove_members", member.id.as_str())], Some(&question("Remove", &member.name, "They will no longer see this project.")))) } }
                } }))
                @if !others.is_empty() {
                    form.row method="post" action=(org.action::<UpdateProject>(&[this])) {
                        (required_picker("Member", "add_members", others.iter().map(|it| (it.id.as_str(), &it.name)))) button { "Add" }
                    }
                }
            }
        }
    })
}

pub async fn show(org: OrgRequest) -> Page {
    let project = org.call(GetProject { project: parse_field("project", &org.id)? }).await?;
    let settings = if org.can(Scope::Admin) {
        settings(&org, &project).await?
    } else {
        html! {}
    };
    let body = html! {
        section {
            (facts(&[("About", optional(project.description.as_ref())), ("Status", badge(project.status)), ("Remotes", text(joined(&project.remotes))), ("Merged memory files", text(if project.confirm_on_merge { "count as approved" } else { "wait for a reviewer" }))]))
            div.row {
                @for (page, name) in [("memories", "Memories"), ("review", "Review"), ("plans", "Plans"), ("failures", "Failures")] {
                    a.button href=(org.url_with(page, &[("project", project.slug.as_str())])) { (name) }
                }
            }
        }
        (settings)
    };
    org.page("projects", project.slug.as_str(), body).await
}

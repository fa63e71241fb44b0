//! Listing, creating and setting up projects.

use maud::{Markup, html};
use teamlore_core::{
    Result,
    access::Scope,
    activity::usage::HealthReport,
    identity::members::ListMembers,
    limits,
    memories::MemorySummary,
    projects::{CreateProject, GetProject, ListProjects, Project, UpdateProject},
};

use super::OrgRequest;
use crate::{
    layout::Page,
    parts::{
        badge, facts,
        forms::{as_shown, choices, input, one_of, parse_field, required, select},
        joined, optional, table, text,
    },
};

pub async fn list(org: OrgRequest) -> Page {
    let page = org.call_with_filters::<ListProjects>().await?;
    let summary = org.call(MemorySummary::default()).await?;
    let health = org.call(HealthReport::default()).await?;
    let rows = html! {
        @for project in &page.items {
            @let (slug, health) = (project.slug.as_str(), health.projects.iter().find(|health| health.project == project.slug));
            tr {
                td { a href=(org.url(&format!("projects/{slug}"))) { (slug) } div.muted { (optional(project.description.as_ref())) } }
                td { (badge(project.status)) " " @if project.restricted { (badge("restricted")) } }
                td { a href=(org.url_with("memories", &[("project", slug)])) { (summary.by_project.get(slug).unwrap_or(&0)) } }
                td { (optional(health.map(|it| it.stale))) }
                td { (optional(health.map(|it| it.open_failures))) }
                td { (optional(health.map(|it| it.score))) }
            }
        }
    };
    let body = html! {
        section { (table("Projects", &["Project", "Status", "Memories", "Stale", "Open failures", "Health"], rows)) (org.pager(page.next_cursor.as_ref())) }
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
    let members = org
        .call(ListMembers { limit: Some(limits::PAGE_ITEMS), ..Default::default() })
        .await?
        .items;
    let (listed, others): (Vec<_>, Vec<_>) = members
        .iter()
        .filter(|it| it.removed_at.is_none())
        .partition(|member| project.members.contains(&member.id));
    let this = ("project", project.slug.as_str());
    Ok(html! {
        section {
            h2 { "Settings" }
            form.row method="post" action=(org.action::<UpdateProject>(&[this])) {
                (input("Description", "description", project.description.as_deref().unwrap_or_default()))
                (input("Add a git remote", "add_remotes", ""))
                (one_of("Status", "status", &choices::<UpdateProject>("status"), &project.status.to_string()))
                (select("Seen by", "restricted", [("false", "the whole org"), ("true", "its members and admins")], &project.restricted.to_string()))
                (select("Merged notes", "confirm_on_merge", [("false", "wait for a reviewer"), ("true", "count as approved by whoever can push to the default branch")], &project.confirm_on_merge.to_string()))
                (as_shown("confirm_on_merge", &project.confirm_on_merge.to_string()))
                (as_shown("description", project.description.as_deref().unwrap_or_default()))
                (as_shown("status", &project.status.to_string()))
                (as_shown("restricted", &project.restricted.to_string()))
                button { "Save" }
            }
        }
        @if project.restricted {
            section {
                h2 { "Members" }
                (table("Members", &["Name", ""], html! { @for member in listed {
                    tr { td { (member.name) } td { (org.button::<UpdateProject>("Remove", &[this, ("remove_members", member.id.as_str())], None)) } }
                } }))
                @if !others.is_empty() {
                    form.row method="post" action=(org.action::<UpdateProject>(&[this])) {
                        (select("Member", "add_members", others.iter().map(|it| (it.id.as_str(), &it.name)), "")) button { "Add" }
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
            (facts(&[("About", optional(project.description.as_ref())), ("Status", badge(project.status)), ("Remotes", text(joined(&project.remotes)))]))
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

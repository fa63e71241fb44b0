//! Listing, creating and setting up projects.

use maud::{Markup, html};
use teamlore_core::{
    Result,
    access::Scope,
    activity::health::FailureReport,
    identity::members::Member,
    memories::MemorySummary,
    projects::{CreateProject, GetProject, MergeProjects, Project, UpdateProject},
};

use super::{OrgRequest, notices::NEW_ID};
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
            @let slug = project.slug.as_str();
            @let health = health.projects.iter().find(|health| health.project == project.slug);
            tr {
                td {
                    a href=(org.url(&format!("projects/{}", project.id))) { (slug) }
                    div.muted { (optional(project.description.as_ref())) }
                }
                td { (badge(project.status)) " " @if project.restricted { (badge("restricted")) } }
                td {
                    a href=(org.url_with("memories", &[("project", slug)])) {
                        (summary.by_project.get(slug).unwrap_or(&0))
                    }
                }
                @let stale = org.url_with("review", &[("project", slug), ("type", "stale")]);
                td { @if let Some(health) = health { a href=(stale) { (health.stale) } } }
                @let failures = org.url_with("failures", &[("project", slug), ("open", "true")]);
                td {
                    @if let Some(health) = health { a href=(failures) { (health.open_failures) } }
                }
                td { (optional(health.map(|it| it.score))) }
            }
        }
    };
    let headings = ["Project", "Status", "Memories", "Stale", "Open failures", "Health"];
    let body = html! {
        section { (table("Projects", &headings, rows)) }
        @if org.can(Scope::Write) {
            section {
                h2 { "New project" }
                p.muted { "An agent's first memory in a repository also creates its project." }
                form.row method="post" action=(org.action::<CreateProject>(&[])) {
                    (required("Name", "slug"))
                    (input("Git remote", "remotes", ""))
                    (input("Description", "description", ""))
                    button { "Create" }
                }
            }
        }
    };
    org.page("projects", "Projects", body).await
}

/// A rename or a merge ends the name that this page's address and the project filter hold, so
/// those forms go on to the resulting project by its id.
fn page_after_change(org: &OrgRequest) -> String {
    org.path_of(&format!("projects/{NEW_ID}"))
}

fn settings_form(org: &OrgRequest, project: &Project) -> Markup {
    let back = page_after_change(org);
    let action = org.action::<UpdateProject>(&[("project", project.id.as_str()), ("back", &back)]);
    let slug = project.slug.as_str();
    let description = project.description.as_deref().unwrap_or_default();
    let status = project.status.to_string();
    let restricted = project.restricted.to_string();
    let confirm_on_merge = project.confirm_on_merge.to_string();
    let default_branch = project.default_branch.as_deref().unwrap_or_default();
    let seen_by = [("false", "the whole org"), ("true", "its members and admins")];
    let on_merge = [
        ("false", "wait for a reviewer"),
        ("true", "count as approved by whoever can push to the default branch"),
    ];
    html! {
        section {
            h2 { "Settings" }
            form.fields method="post" action=(action) {
                (input("Name", "slug", slug))
                (as_shown("slug", slug))
                (input("Description", "description", description))
                (one_of("Status", "status", &choices::<UpdateProject>("status"), &status))
                (select("Seen by", "restricted", seen_by, &restricted))
                (select("Merged memory files", "confirm_on_merge", on_merge, &confirm_on_merge))
                (as_shown("confirm_on_merge", &confirm_on_merge))
                (input("Default branch", "default_branch", default_branch))
                (as_shown("default_branch", default_branch))
                (as_shown("description", description))
                (as_shown("status", &status))
                (as_shown("restricted", &restricted))
                button { "Save" }
            }
        }
    }
}

fn remotes_section(org: &OrgRequest, project: &Project) -> Markup {
    let this = ("project", project.id.as_str());
    let remove_button = |remote: &str| {
        let ask = question("Remove", remote, "Agents in that repository will get a new project.");
        org.button::<UpdateProject>("Remove", &[this, ("remove_remotes", remote)], Some(&ask))
    };
    html! {
        section {
            h2 { "Git remotes" }
            @for remote in &project.remotes {
                div.inline.spread { code { (remote) } (remove_button(remote.as_ref())) }
            }
            form.row method="post" action=(org.action::<UpdateProject>(&[this])) {
                (required("Another remote", "add_remotes"))
                button.quiet { "Add" }
            }
        }
    }
}

fn merge_section(org: &OrgRequest, project: &Project, projects: &[Project]) -> Markup {
    let others: Vec<_> = projects
        .iter()
        .filter(|other| other.id != project.id)
        .map(|other| (other.id.as_str(), other.slug.as_str()))
        .collect();
    if others.is_empty() {
        return html! {};
    }
    let back = page_after_change(org);
    let action = org.action::<MergeProjects>(&[("project", project.id.as_str()), ("back", &back)]);
    html! {
        section {
            h2 { "Merge" }
            p.muted {
                "Its memories, history and remotes move to the other project, and this one ceases \
                 to exist."
            }
            // forms.js replaces `{into}` with the project that is chosen.
            form.row method="post" action=(action)
                data-ask={ "Merge “" (project.slug) "” into {into}? This cannot be undone." }
            {
                (required_picker("Into", "into", others))
                button.quiet { "Merge" }
            }
        }
    }
}

fn members_section(org: &OrgRequest, project: &Project, members: &[Member]) -> Markup {
    let this = ("project", project.id.as_str());
    let (listed, others): (Vec<_>, Vec<_>) = members
        .iter()
        .filter(|member| member.removed_at.is_none())
        .partition(|member| project.members.contains(&member.id));
    let remove_button = |member: &Member| {
        let ask = question("Remove", &member.name, "They will no longer see this project.");
        let fields = [this, ("remove_members", member.id.as_str())];
        org.button::<UpdateProject>("Remove", &fields, Some(&ask))
    };
    let rows = html! {
        @for member in listed { tr { td { (member.name) } td { (remove_button(member)) } } }
    };
    let options = others.iter().map(|member| (member.id.as_str(), &member.name));
    html! {
        section {
            h2 { "Members" }
            (table("Members", &["Name", ""], rows))
            @if !others.is_empty() {
                form.row method="post" action=(org.action::<UpdateProject>(&[this])) {
                    (required_picker("Member", "add_members", options))
                    button { "Add" }
                }
            }
        }
    }
}

async fn settings(org: &OrgRequest, project: &Project) -> Result<Markup> {
    let members = org.members().await?;
    let projects = org.projects().await?;
    Ok(html! {
        (settings_form(org, project))
        (remotes_section(org, project))
        (merge_section(org, project, &projects))
        @if project.restricted { (members_section(org, project, &members)) }
    })
}

pub async fn show(org: OrgRequest) -> Page {
    let project = org.call(GetProject { project: parse_field("project", &org.id)? }).await?;
    let settings = if org.can(Scope::Admin) {
        settings(&org, &project).await?
    } else {
        html! {}
    };
    let on_merge =
        if project.confirm_on_merge { "count as approved" } else { "wait for a reviewer" };
    let pages = [
        ("memories", "Memories"),
        ("review", "Review"),
        ("plans", "Plans"),
        ("failures", "Failures"),
    ];
    let body = html! {
        section {
            (facts(&[
                ("About", optional(project.description.as_ref())),
                ("Status", badge(project.status)),
                ("Remotes", text(joined(&project.remotes))),
                ("Merged memory files", text(on_merge)),
            ]))
            div.row {
                @for (page, name) in pages {
                    a.button href=(org.url_with(page, &[("project", project.slug.as_str())])) {
                        (name)
                    }
                }
            }
        }
        (settings)
    };
    org.page("projects", project.slug.as_str(), body).await
}

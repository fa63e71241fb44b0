//! `teamlore projects`.

use anyhow::Result;
use clap::{Args, Subcommand};
use teamlore_core::{
    id::MemberId,
    projects::{CreateProject, ListProjects, MergeProjects, Project, UpdateProject},
};

use super::Paging;
use crate::{
    arguments,
    output::{self, joined},
    session::Session,
};

#[derive(Args)]
pub struct Projects {
    #[command(subcommand)]
    action: Option<ProjectAction>,
}

#[derive(Subcommand)]
enum ProjectAction {
    /// List the projects you can see.
    List(Paging),
    /// Create a project.
    #[command(alias = "add")]
    Create {
        slug: String,
        /// What it is for.
        #[arg(long)]
        description: Option<String>,
        /// A git remote that means this project.
        #[arg(long = "remote", value_name = "URL")]
        remotes: Vec<String>,
        /// Show it only to its members and to admins.
        #[arg(long)]
        restricted: bool,
        /// A member who may see it, if it is restricted.
        #[arg(long = "member", value_name = "ID")]
        members: Vec<MemberId>,
    },
    /// Rename, archive or restrict a project, or change its remotes or members.
    Update {
        project: String,
        /// Its new name.
        #[arg(long)]
        slug: Option<String>,
        /// What it is for.
        #[arg(long)]
        description: Option<String>,
        /// active or archived.
        #[arg(long)]
        status: Option<String>,
        /// true or false.
        #[arg(long)]
        restricted: Option<bool>,
        /// Count a merge as one approval of its memory files. This trusts whoever can push to the default branch.
        #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
        confirm_on_merge: Option<bool>,
        /// The only branch that may report [default: that of the first report].
        #[arg(long, value_name = "BRANCH")]
        default_branch: Option<String>,
        /// A further git remote that means this project.
        #[arg(long = "add-remote", value_name = "URL")]
        add_remotes: Vec<String>,
        /// A remote that no longer does.
        #[arg(long = "remove-remote", value_name = "URL")]
        remove_remotes: Vec<String>,
        /// A member who may see it, if it is restricted.
        #[arg(long = "add-member", value_name = "WHO")]
        add_members: Vec<String>,
        /// A member who no longer may.
        #[arg(long = "remove-member", value_name = "WHO")]
        remove_members: Vec<String>,
    },
    /// Move all of a project into another with the same access.
    Merge {
        project: String,
        /// The project that remains.
        #[arg(long)]
        into: String,
    },
}

const HEADING: [&str; 5] = ["PROJECT", "STATUS", "ACCESS", "REMOTES", "DESCRIPTION"];

fn row(project: Project) -> [String; 5] {
    let access = if project.restricted {
        format!("admins {}", joined(project.members))
    } else {
        "open".into()
    };
    [
        project.slug.to_string(),
        project.status.to_string(),
        access,
        joined(project.remotes),
        project.description.unwrap_or_default(),
    ]
}

fn render_project(project: Project) -> String {
    let on_merge = if project.confirm_on_merge { "A merge confirms its memory files." } else { "" };
    let branch = output::field("Default branch", project.default_branch.as_ref());
    output::table(HEADING, [row(project)]) + &branch + on_merge
}

impl Projects {
    pub async fn run(self, session: &Session) -> Result<()> {
        match self.action.unwrap_or(ProjectAction::List(Paging::default())) {
            ProjectAction::List(paging) => {
                let input = ListProjects { cursor: paging.cursor, limit: paging.limit };
                session.show(&input, |page| output::page_table(page, HEADING, row)).await
            }
            ProjectAction::Create { slug, description, remotes, restricted, members } => {
                let input = CreateProject {
                    slug: arguments::required("slug", slug)?,
                    description,
                    remotes: arguments::list("remotes", remotes)?,
                    restricted,
                    members,
                };
                session.show(&input, render_project).await
            }
            ProjectAction::Merge { project, into } => {
                let input = MergeProjects {
                    project: arguments::required("project", project)?,
                    into: arguments::required("into", into)?,
                };
                session.show(&input, render_project).await
            }
            ProjectAction::Update {
                project,
                slug,
                description,
                status,
                restricted,
                confirm_on_merge,
                default_branch,
                add_remotes,
                remove_remotes,
                add_members,
                remove_members,
            } => {
                let input = UpdateProject {
                    project: arguments::required("project", project)?,
                    slug: arguments::optional("slug", slug)?,
                    description,
                    status: arguments::optional("status", status)?,
                    restricted,
                    confirm_on_merge,
                    default_branch,
                    add_remotes: arguments::list("add_remotes", add_remotes)?,
                    remove_remotes: arguments::list("remove_remotes", remove_remotes)?,
                    add_members: session.member_ids(&add_members).await?,
                    remove_members: session.member_ids(&remove_members).await?,
                };
                session.show(&input, render_project).await
            }
        }
    }
}

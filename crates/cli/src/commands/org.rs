//! `teamlore projects`, `members`, `keys` and `whoami`.

use anyhow::Result;
use clap::{Args, Subcommand};
use teamlore_core::{
    id::{KeyId, MemberId},
    identity::{
        keys::{CreateKey, Key, ListKeys, RevokeKey},
        members::{
            CreateMember, Identity, Invitation, InviteMember, ListMembers, Member, RemoveMember,
            Removed, UpdateMember, WhoAmI,
        },
    },
    projects::{CreateProject, ListProjects, MergeProjects, Project, UpdateProject},
};

use super::Paging;
use crate::{
    arguments,
    output::{
        joined, {self},
    },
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
        /// Count a merge as one approval of its notes. This trusts whoever can push to the default branch.
        #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
        confirm_on_merge: Option<bool>,
        /// A further git remote that means this project.
        #[arg(long = "add-remote", value_name = "URL")]
        add_remotes: Vec<String>,
        /// A remote that no longer does.
        #[arg(long = "remove-remote", value_name = "URL")]
        remove_remotes: Vec<String>,
        /// A member who may see it, if it is restricted.
        #[arg(long = "add-member", value_name = "ID")]
        add_members: Vec<MemberId>,
        /// A member who no longer may.
        #[arg(long = "remove-member", value_name = "ID")]
        remove_members: Vec<MemberId>,
    },
    /// Move all of a project into another with the same access.
    Merge {
        project: String,
        /// The project that remains.
        #[arg(long)]
        into: String,
    },
}

impl Projects {
    pub async fn run(self, session: &Session) -> Result<()> {
        const HEADING: [&str; 5] = ["PROJECT", "STATUS", "ACCESS", "REMOTES", "DESCRIPTION"];
        let row = |project: Project| {
            let access = if project.restricted {
                format!("admins {}", joined(project.members))
            } else {
                "open".into()
            };
            let description = project.description.unwrap_or_default();
            [
                project.slug.to_string(),
                project.status.to_string(),
                access,
                joined(project.remotes),
                description,
            ]
        };
        let one = |project: Project| {
            let on_merge =
                if project.confirm_on_merge { "A merge confirms its notes." } else { "" };
            output::table(HEADING, [row(project)]) + on_merge
        };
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
                session.show(&input, one).await
            }
            ProjectAction::Merge { project, into } => {
                let input = MergeProjects {
                    project: arguments::required("project", project)?,
                    into: arguments::required("into", into)?,
                };
                session.show(&input, one).await
            }
            ProjectAction::Update {
                project,
                slug,
                description,
                status,
                restricted,
                confirm_on_merge,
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
                    add_remotes: arguments::list("add_remotes", add_remotes)?,
                    remove_remotes: arguments::list("remove_remotes", remove_remotes)?,
                    add_members,
                    remove_members,
                };
                session.show(&input, one).await
            }
        }
    }
}

#[derive(Args)]
pub struct Members {
    #[command(subcommand)]
    action: Option<MemberAction>,
}

#[derive(Subcommand)]
enum MemberAction {
    /// List the org's members.
    List(Paging),
    /// Add a person or a service.
    #[command(alias = "create")]
    Add {
        name: String,
        /// viewer, member, reviewer or admin.
        #[arg(long, default_value = "member")]
        role: String,
        /// person or service [default: person].
        #[arg(long)]
        kind: Option<String>,
        /// Their address.
        #[arg(long)]
        email: Option<String>,
    },
    /// Change a member's name, role or email.
    Update {
        id: MemberId,
        /// Their new name.
        #[arg(long)]
        name: Option<String>,
        /// viewer, member, reviewer or admin.
        #[arg(long)]
        role: Option<String>,
        /// Their address.
        #[arg(long)]
        email: Option<String>,
    },
    /// Print a one-time link with which someone sets up their sign-in.
    Invite {
        /// A member's id or name, or the name of a new one [default: you].
        who: Option<String>,
        /// For a new one: viewer, member, reviewer or admin [default: member].
        #[arg(long, requires = "who")]
        role: Option<String>,
        /// For a new one, their address.
        #[arg(long, requires = "who")]
        email: Option<String>,
    },
    /// Remove a member. Their keys stop working.
    Remove { id: MemberId },
}

impl Members {
    pub async fn run(self, session: &Session) -> Result<()> {
        const HEADING: [&str; 5] = ["ID", "NAME", "ROLE", "KIND", "EMAIL"];
        let row = |member: Member| {
            let email = member.email.unwrap_or_default();
            [
                member.id.to_string(),
                member.name,
                member.role.to_string(),
                member.kind.to_string(),
                email,
            ]
        };
        let one = |member| output::table(HEADING, [row(member)]);
        match self.action.unwrap_or(MemberAction::List(Paging::default())) {
            MemberAction::List(paging) => {
                let input = ListMembers { cursor: paging.cursor, limit: paging.limit };
                session.show(&input, |page| output::page_table(page, HEADING, row)).await
            }
            MemberAction::Add { name, role, kind, email } => {
                let input = CreateMember {
                    name,
                    role: arguments::required("role", role)?,
                    kind: arguments::optional("kind", kind)?,
                    email,
                };
                session.show(&input, one).await
            }
            MemberAction::Update { id, name, role, email } => {
                let role = arguments::optional("role", role)?;
                session.show(&UpdateMember { id, name, role, email }, one).await
            }
            MemberAction::Invite { who, role, email } => {
                let mut is_new = false;
                let id = match who.as_deref().map(str::parse::<MemberId>) {
                    None => session.client.call(&WhoAmI {}).await?.member,
                    Some(Ok(id)) => {
                        anyhow::ensure!(
                            role.or(email).is_none(),
                            "`members update` changes a member's role or address"
                        );
                        id
                    }
                    Some(Err(_))
                        if let Some(known) =
                            session.member_named(who.as_deref().unwrap_or_default()).await? =>
                    {
                        let is_as_asked = role
                            .is_none_or(|it| it.eq_ignore_ascii_case(&known.role.to_string()))
                            && email.is_none_or(|it| Some(it.to_lowercase()) == known.email);
                        anyhow::ensure!(
                            is_as_asked,
                            "{} is already a member, as {}; `members update` changes them",
                            known.name,
                            known.id
                        );
                        known.id
                    }
                    Some(Err(_)) => {
                        is_new = true;
                        let role = role.unwrap_or_else(|| "member".into());
                        let input = CreateMember {
                            name: who.unwrap_or_default(),
                            role: arguments::required("role", role)?,
                            kind: None,
                            email,
                        };
                        session.client.call(&input).await?.id
                    }
                };
                let render = |invitation: Invitation| {
                    eprintln!(
                        "Whoever opens this link before {} signs in as {}:",
                        output::day(invitation.expires_at),
                        invitation.member
                    );
                    invitation.url
                };
                let invited = session.show(&InviteMember { id: id.clone() }, render).await;
                if is_new && invited.is_err() {
                    session.client.call(&RemoveMember { id }).await.ok();
                }
                invited
            }
            MemberAction::Remove { id } => {
                let render = |Removed { member, issued_keys }| {
                    let warning = |key: &Key| {
                        output::field(
                            "They made this key, which still works",
                            Some(format!("{} ({})", key.id, key.name)),
                        )
                    };
                    format!(
                        "Removed {}.\n{}",
                        member.name,
                        issued_keys.iter().map(warning).collect::<String>()
                    )
                };
                session.show(&RemoveMember { id }, render).await
            }
        }
    }
}

#[derive(Args)]
pub struct Keys {
    #[command(subcommand)]
    action: Option<KeyAction>,
}

#[derive(Subcommand)]
enum KeyAction {
    /// List your keys, or as an admin everyone's.
    List(Paging),
    /// Make a key. It is shown once.
    #[command(alias = "add")]
    Create {
        name: String,
        /// Of read, write, review, report and admin [default: read,write].
        #[arg(long, alias = "scope", value_delimiter = ',')]
        scopes: Option<Vec<String>>,
        /// Whose key it is, by id or name [default: yours].
        #[arg(long)]
        member: Option<String>,
        /// person or agent [default: person with review or admin, else agent].
        #[arg(long)]
        holder: Option<String>,
        /// Limit it to this project.
        #[arg(long = "project", value_name = "PROJECT")]
        projects: Option<Vec<String>>,
        /// A date or time.
        #[arg(long = "expires", value_name = "WHEN")]
        expires_at: Option<String>,
    },
    /// Revoke a key.
    Revoke { id: KeyId },
}

impl Keys {
    pub async fn run(self, session: &Session) -> Result<()> {
        const HEADING: [&str; 7] = ["ID", "NAME", "MEMBER", "HOLDER", "SCOPES", "PROJECTS", "ENDS"];
        let row = |key: Key| {
            let revoked = key.revoked_at.map(|_| "revoked".to_owned());
            [
                key.id.to_string(),
                format!("{} ({})", key.name, key.kind),
                key.member.to_string(),
                key.holder.to_string(),
                joined(key.scopes),
                key.projects.map_or_else(|| "all".into(), joined),
                revoked.or(key.expires_at.map(output::minute)).unwrap_or_else(|| "never".into()),
            ]
        };
        match self.action.unwrap_or(KeyAction::List(Paging::default())) {
            KeyAction::List(paging) => {
                let input = ListKeys { cursor: paging.cursor, limit: paging.limit };
                session.show(&input, |page| output::page_table(page, HEADING, row)).await
            }
            KeyAction::Create { name, scopes, member, holder, projects, expires_at } => {
                let member = match member {
                    Some(who) => Some(session.member_id(&who).await?),
                    None => None,
                };
                let input = CreateKey {
                    name,
                    scopes: arguments::optional_list("scopes", scopes)?,
                    member,
                    holder: arguments::optional("holder", holder)?,
                    projects: arguments::optional_list("projects", projects)?,
                    expires_at: arguments::date_time("expires_at", expires_at)?,
                };
                // Only the key goes to standard output, so that a script can capture it.
                let render = |it: Key| {
                    eprintln!(
                        "Made {} ({}). It is shown only this once:",
                        it.id,
                        joined(it.scopes)
                    );
                    it.key.map(|key| key.expose().to_owned()).unwrap_or_default()
                };
                session.show(&input, render).await
            }
            KeyAction::Revoke { id } => {
                session.show(&RevokeKey { id }, |it| format!("Revoked {}.", it.id)).await
            }
        }
    }
}

pub async fn whoami(session: &Session) -> Result<()> {
    let render = |identity: Identity| {
        format!(
            "{} ({}), {} in the org {}\nKey {} ({}): {}",
            identity.name,
            identity.member,
            identity.role,
            identity.org,
            identity.credential,
            identity.holder,
            joined(identity.scopes)
        )
    };
    session.show(&WhoAmI {}, render).await
}

//! `teamlore members`.

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use teamlore_core::{
    id::MemberId,
    identity::{
        keys::Key,
        members::{
            CreateMember, EraseMember, ErasedMember, Invitation, InviteMember, ListMembers, Member,
            RemoveMember, Removed, UpdateMember, WhoAmI,
        },
    },
};

use super::Paging;
use crate::{
    arguments,
    output::{self},
    session::Session,
};

#[derive(Args)]
pub struct Members {
    #[command(subcommand)]
    action: Option<MemberAction>,
}

#[derive(Subcommand)]
enum MemberAction {
    /// List the org's members.
    List {
        /// List those who were removed instead.
        #[arg(long)]
        removed: bool,
        #[command(flatten)]
        paging: Paging,
    },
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
        /// Their id, name or address.
        who: String,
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
    Remove {
        /// Their id, name or address.
        who: String,
    },
    /// Erase a removed member's private memories and account for good, without showing them.
    Erase {
        /// Their id, name or address.
        who: String,
        /// Go ahead; it cannot be undone.
        #[arg(long)]
        yes: bool,
    },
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
        let list = MemberAction::List { removed: false, paging: Paging::default() };
        match self.action.unwrap_or(list) {
            MemberAction::List { removed, paging } => {
                let input = ListMembers { removed, cursor: paging.cursor, limit: paging.limit };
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
            MemberAction::Update { who, name, role, email } => {
                let id = session.member_id(&who).await?;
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
            MemberAction::Erase { who, yes } => erase(session, &who, yes).await,
            MemberAction::Remove { who } => {
                let id = session.member_id(&who).await?;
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

async fn erase(session: &Session, who: &str, is_sure: bool) -> Result<()> {
    let id = match who.parse() {
        Ok(id) => id,
        Err(_) => {
            let removed = ListMembers { removed: true, ..ListMembers::default() };
            let advice = "remove them first, or see `teamlore members list --removed`";
            let member = session.member_among(&removed, who).await?;
            member.with_context(|| format!("no removed member is called {who}; {advice}"))?.id
        }
    };
    anyhow::ensure!(
        is_sure,
        "this erases the private memories and the account of {id} for good; add --yes to go ahead"
    );
    let render = |erased: ErasedMember| {
        format!(
            "Erased what {} kept private (memories: {}){}.",
            erased.member.name,
            erased.private_memories,
            if erased.account_deleted { ", and their account" } else { "" }
        )
    };
    session.show(&EraseMember { id }, render).await
}

//! `teamlore members`.

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use teamlore_core::{
    id::MemberId,
    identity::members::{
        CreateMember, EraseMember, ErasedMember, Invitation, InviteMember, ListMembers, Member,
        RemoveMember, Removed, UpdateMember, WhoAmI,
    },
};

use super::Paging;
use crate::{arguments, output, session::Session};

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

const HEADING: [&str; 5] = ["ID", "NAME", "ROLE", "KIND", "EMAIL"];

fn row(member: Member) -> [String; 5] {
    [
        member.id.to_string(),
        member.name,
        member.role.to_string(),
        member.kind.to_string(),
        member.email.unwrap_or_default(),
    ]
}

fn render_member(member: Member) -> String {
    output::table(HEADING, [row(member)])
}

fn render_removed(Removed { member, issued_keys }: Removed) -> String {
    let mut text = format!("Removed {}.\n", member.name);
    for key in issued_keys {
        let label = format!("{} ({})", key.id, key.name);
        text += &output::field("They made this key, which still works", Some(label));
    }
    text
}

impl Members {
    pub async fn run(self, session: &Session) -> Result<()> {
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
                session.show(&input, render_member).await
            }
            MemberAction::Update { who, name, role, email } => {
                let id = session.member_id(&who).await?;
                let role = arguments::optional("role", role)?;
                session.show(&UpdateMember { id, name, role, email }, render_member).await
            }
            MemberAction::Invite { who, role, email } => invite(session, who, role, email).await,
            MemberAction::Erase { who, yes } => erase(session, &who, yes).await,
            MemberAction::Remove { who } => {
                let id = session.member_id(&who).await?;
                session.show(&RemoveMember { id }, render_removed).await
            }
        }
    }
}

/// Invites the caller, a member given by id or name, or else a new member of that name.
async fn invite(
    session: &Session,
    who: Option<String>,
    role: Option<String>,
    email: Option<String>,
) -> Result<()> {
    let Some(who) = who else {
        let own_id = session.client.call(&WhoAmI {}).await?.member;
        return show_invitation(session, own_id).await;
    };
    if let Ok(id) = who.parse::<MemberId>() {
        ensure!(
            role.is_none() && email.is_none(),
            "`members update` changes a member's role or address"
        );
        return show_invitation(session, id).await;
    }
    if let Some(member) = session.member_named(&who).await? {
        let role_matches =
            role.is_none_or(|role| role.eq_ignore_ascii_case(&member.role.to_string()));
        let email_matches = email.is_none_or(|email| Some(email.to_lowercase()) == member.email);
        ensure!(
            role_matches && email_matches,
            "{} is already a member, as {}; `members update` changes them",
            member.name,
            member.id
        );
        return show_invitation(session, member.id).await;
    }
    let role = arguments::required("role", role.unwrap_or_else(|| "member".into()))?;
    add_and_invite(session, CreateMember { name: who, role, kind: None, email }).await
}

/// Removes the new member again if they cannot be invited.
async fn add_and_invite(session: &Session, new_member: CreateMember) -> Result<()> {
    let id = session.client.call(&new_member).await?.id;
    let invited = show_invitation(session, id.clone()).await;
    if invited.is_err() {
        session.client.call(&RemoveMember { id }).await.ok();
    }
    invited
}

/// Only the link goes to standard output.
async fn show_invitation(session: &Session, id: MemberId) -> Result<()> {
    let render = |invitation: Invitation| {
        eprintln!(
            "Whoever opens this link before {} signs in as {}:",
            output::day(invitation.expires_at),
            invitation.member
        );
        invitation.url
    };
    session.show(&InviteMember { id }, render).await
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
    ensure!(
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

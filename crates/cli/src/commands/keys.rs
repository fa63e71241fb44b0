//! `teamlore keys` and `whoami`.

use anyhow::Result;
use clap::{Args, Subcommand};
use teamlore_core::{
    id::KeyId,
    identity::{
        keys::{CreateKey, Key, ListKeys, RevokeKey},
        members::{Identity, WhoAmI},
    },
};

use super::Paging;
use crate::{
    arguments,
    output::{self, joined},
    session::Session,
};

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

const HEADING: [&str; 7] = ["ID", "NAME", "MEMBER", "HOLDER", "SCOPES", "PROJECTS", "ENDS"];

fn row(key: Key) -> [String; 7] {
    let ends = match (key.revoked_at, key.expires_at) {
        (Some(_), _) => "revoked".into(),
        (None, Some(expiry)) => output::minute(expiry),
        (None, None) => "never".into(),
    };
    [
        key.id.to_string(),
        format!("{} ({})", key.name, key.kind),
        key.member.to_string(),
        key.holder.to_string(),
        joined(key.scopes),
        key.projects.map_or_else(|| "all".into(), joined),
        ends,
    ]
}

impl Keys {
    pub async fn run(self, session: &Session) -> Result<()> {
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
                let render = |created: Key| {
                    let scopes = joined(created.scopes);
                    eprintln!("Made {} ({scopes}). It is shown only this once:", created.id);
                    created.key.map(|secret| secret.expose().to_owned()).unwrap_or_default()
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

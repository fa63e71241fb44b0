//! `teamlore trust`.

use anyhow::Result;
use clap::Subcommand;
use teamlore_core::{
    id::KeyId,
    identity::{
        keys::RevokeKey,
        trusts::{self, CreateTrust, ListTrusts},
    },
    page::Page,
};

use crate::{
    agents::committed::project_of, arguments, checkout::Checkout, commands::Paging, output,
    session::Session,
};

#[derive(Subcommand)]
pub enum Trust {
    /// List the trusted CI systems.
    List(Paging),
    /// Trust the tokens that have these exact claims.
    Add {
        /// github, gitlab, or an issuer's URL. GitHub Enterprise Server's is https://HOST/_services/token.
        issuer: String,
        /// Such as repository_id=123456 ref=refs/heads/main event_name=push.
        #[arg(required = true, value_name = "CLAIM=VALUE")]
        claims: Vec<String>,
        /// The service that they stand for, by id or name.
        #[arg(long)]
        member: String,
        /// A slug or git remote [default: this checkout's].
        #[arg(long, short)]
        project: Option<String>,
        /// Of read, write and report [default: read,write].
        #[arg(long, value_delimiter = ',')]
        scopes: Option<Vec<String>>,
    },
    /// End a trust.
    Remove { id: KeyId },
}

fn describe(trust: &trusts::Trust) -> String {
    let claims = trust.claims.iter().map(|(name, value)| match value.as_str() {
        Some(text) => format!("{name}={text}"),
        None => format!("{name}={value}"),
    });
    let projects = output::joined(&trust.projects);
    let scopes = output::joined(&trust.scopes);
    let mut text = format!("{}  {} in {projects}: {scopes}\n", trust.id, trust.member);
    text += &output::field("Issuer", Some(&trust.issuer));
    text += &output::field("Claims", Some(output::joined(claims)));
    text += &output::field("Audience", Some(&trust.audience));
    text
}

fn render_page(page: Page<trusts::Trust>) -> String {
    if page.items.is_empty() {
        return "None.".into();
    }
    page.items.iter().map(describe).collect::<String>() + &output::more(page.next_cursor)
}

impl Trust {
    pub async fn run(self, session: &Session) -> Result<()> {
        match self {
            Self::List(paging) => {
                let input = ListTrusts { cursor: paging.cursor, limit: paging.limit };
                session.show(&input, render_page).await
            }
            Self::Add { issuer, claims, member, project, scopes } => {
                let issuer = match issuer.as_str() {
                    "github" => "https://token.actions.githubusercontent.com",
                    "gitlab" => "https://gitlab.com",
                    url => url,
                };
                let claims = trusts::parse_claims(claims.iter().map(String::as_str))?;
                let project = project.or_else(|| Some(project_of(&Checkout::here()?)?.into()));
                let input = CreateTrust {
                    issuer: issuer.into(),
                    claims,
                    member: session.member_id(&member).await?,
                    project: arguments::required("project", project)?,
                    scopes: arguments::optional_list("scopes", scopes)?,
                };
                session.show(&input, |it| describe(&it)).await
            }
            Self::Remove { id } => {
                session.show(&RevokeKey { id }, |it| format!("Ended {}.", it.id)).await
            }
        }
    }
}

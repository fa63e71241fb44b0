//! `teamlore trust`.

use anyhow::Result;
use clap::Subcommand;
use teamlore_core::{
    id::KeyId,
    identity::{
        keys::RevokeKey,
        trusts::{
            CreateTrust, ListTrusts, {self},
        },
    },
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

fn describe(it: &trusts::Trust) -> String {
    let claims = it.claims.iter().map(|(name, value)| {
        format!("{name}={}", value.as_str().map_or_else(|| value.to_string(), String::from))
    });
    let fields = [
        ("Issuer", it.issuer.clone()),
        ("Claims", output::joined(claims)),
        ("Audience", it.audience.clone()),
    ];
    let fields = fields.map(|(name, value)| output::field(name, Some(value))).concat();
    format!(
        "{}  {} in {}: {}\n{fields}",
        it.id,
        it.member,
        output::joined(&it.projects),
        output::joined(&it.scopes)
    )
}

impl Trust {
    pub async fn run(self, session: &Session) -> Result<()> {
        match self {
            Self::List(paging) => {
                let input = ListTrusts { cursor: paging.cursor, limit: paging.limit };
                session
                    .show(&input, |page| {
                        if page.items.is_empty() {
                            "None.".into()
                        } else {
                            page.items.iter().map(describe).collect::<String>()
                                + &output::more(page.next_cursor)
                        }
                    })
                    .await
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

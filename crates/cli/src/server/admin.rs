//! `teamlore admin`.

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use serde_json::json;
use teamlore_api::{
    Store,
    admin::{self, NewOrg},
    {App, Settings, demo},
};
use teamlore_core::{keys::Secret, projects::Slug, text::tidy};
use teamlore_embedded_pg::{Folders, Postgres};

use super::{Storage, models::Models};
use crate::{logins::http_url, output};

#[derive(Args)]
pub struct Admin {
    #[command(flatten)]
    storage: Storage,
    #[command(subcommand)]
    subject: Subject,
}

#[derive(Subcommand)]
enum Subject {
    /// Create and list orgs, the tenants of this server.
    #[command(subcommand)]
    Org(OrgAction),
    /// Create an org with a made-up team's data, and print a link to sign in to it.
    Demo {
        #[arg(default_value = "demo")]
        slug: Slug,
        #[command(flatten)]
        models: Models,
    },
    /// Print a one-time link with which someone sets a new password.
    ResetLink {
        /// The address that they sign in with.
        email: String,
    },
    /// Sign access tokens with a new key from now on.
    RotateSigningKey {
        /// Also refuse the tokens already issued. Apps then refresh theirs.
        #[arg(long)]
        at_once: bool,
    },
}

#[derive(Subcommand)]
enum OrgAction {
    /// Create an org, and print its owner's key.
    Create { slug: Slug },
    /// List the orgs.
    List,
    /// Print a new key for an org's longest-standing admin, who has lost theirs.
    Key { slug: Slug },
    /// Print a one-time link with which that admin sets up their sign-in.
    Link { slug: Slug },
}

impl Admin {
    pub async fn run(self, json: bool) -> Result<()> {
        super::start_logging();
        let folders = self.storage.folders()?;
        let (url, _started_for_this) = match self.storage.own_database().or(folders.running_url()) {
            Some(url) => (url, None),
            None => {
                ensure!(
                    folders.has_database(),
                    "{} holds no database; run `teamlore serve` first, or set TEAMLORE_DATABASE_URL",
                    folders.data.display()
                );
                let postgres = Postgres::start(&folders).await?;
                (postgres.url(), Some(postgres))
            }
        };
        let store = self.storage.open(&url).await?;
        let outcome = self.subject.run(&store, &folders, json).await;
        store.close().await;
        outcome
    }
}

fn public_url() -> Result<String> {
    let url = match tidy(std::env::var("TEAMLORE_PUBLIC_URL").ok()) {
        Some(url) => http_url(&url)?,
        None => {
            super::local_access().context("set TEAMLORE_PUBLIC_URL, which the link starts with")?.0
        }
    };
    Ok(url.as_str().trim_end_matches('/').into())
}

fn print_link(url: &str, json: bool) -> Result<()> {
    if json { output::print_json(&json!({ "url": url })) } else { output::print(url) }
}

impl Subject {
    async fn run(self, store: &Store, folders: &Folders, json: bool) -> Result<()> {
        match self {
            Self::Demo { slug, models } => {
                let (base, embedder) = (public_url()?, models.embedder(&folders.cache).await?);
                let key = NewOrg::named(store, &slug).await?.commit().await?;
                demo::fill(
                    App::new(store.clone(), embedder, None, Settings::at(base.parse()?)),
                    &key,
                )
                .await?;
                let url = admin::set_up_link(store, &slug, &base).await?;
                match json {
                    true => output::print_json(&json!({ "org": slug, "key": key, "url": url })),
                    false => output::print(&format!(
                        "Created the org {slug}. Join it as its owner:\n{url}"
                    )),
                }
            }
            Self::Org(action) => action.run(store, json).await,
            Self::ResetLink { email } => {
                print_link(&admin::reset_link(store, &email, &public_url()?).await?, json)
            }
            Self::RotateSigningKey { at_once } => {
                admin::rotate_signing_key(store, at_once).await?;
                if json {
                    output::print_json(&json!({ "rotated": true }))
                } else {
                    output::print("The next token gets a new key.")
                }
            }
        }
    }
}

impl OrgAction {
    async fn run(self, store: &Store, json: bool) -> Result<()> {
        let print_key = |org: Slug, key: Secret| {
            if json {
                return output::print_json(&json!({ "org": org, "key": key }));
            }
            eprintln!("The owner's key for the org {org}, shown only this once:");
            output::print(key.expose())
        };
        match self {
            Self::Create { slug } => {
                let key = NewOrg::named(store, &slug).await?.commit().await?;
                print_key(slug, key)
            }
            Self::Key { slug } => {
                let key = admin::owner_key(store, &slug).await?;
                print_key(slug, key)
            }
            Self::Link { slug } => {
                print_link(&admin::set_up_link(store, &slug, &public_url()?).await?, json)
            }
            Self::List if json => {
                output::print_json(&json!({ "items": admin::orgs(store).await? }))
            }
            Self::List => {
                let orgs = admin::orgs(store).await?;
                let rows =
                    orgs.iter().map(|org| [org.slug.to_string(), output::day(org.created_at)]);
                output::print(&output::table(["ORG", "CREATED"], rows))
            }
        }
    }
}

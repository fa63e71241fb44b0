//! `teamlore admin`.

mod backups;
mod embeddings;
mod orgs;

use std::io::Write;

use anyhow::{Context, Result, ensure};
use clap::{Args, Subcommand};
use serde_json::{Value, json};
use teamlore_api::operator::{self, database::Database, demo, orgs::NewOrg};
use teamlore_core::{projects::Slug, text::tidy};

use super::{LogFormat, Storage, models::Models, start_logging};
use crate::{output, settings::http_url};

#[derive(Args)]
pub struct Admin {
    #[command(flatten)]
    storage: Storage,
    #[command(subcommand)]
    subject: Subject,
}

#[derive(Subcommand)]
enum Subject {
    /// Create, limit, reset and delete orgs, the tenants of this server.
    #[command(subcommand)]
    Org(orgs::Action),
    /// Write an org to a file, with everyone's private memories.
    Export(backups::Export),
    /// Create an org from an exported file, with its history, authors and approvals.
    Import(backups::ImportOrg),
    /// Back up the managed database, while the server runs or not.
    Backup,
    /// List the backups.
    Backups {
        #[arg(value_parser = ["list"], hide = true)]
        list: Option<String>,
    },
    /// Replace the managed database with a backup. Stop the server first.
    Restore(backups::Restore),
    /// Follow or finish a change of embedding model.
    Embeddings(embeddings::Embeddings),
    /// Shard the database by org, on a Citus coordinator. Stop the servers first.
    Distribute,
    /// Download the built-in models now, for a machine that will have no network.
    FetchModels(super::models::ModelChoice),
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

/// What a command prints: `json` with `--json`, and otherwise `text`.
struct Report {
    json: Value,
    text: String,
}

impl Report {
    fn new(json: Value, text: impl Into<String>) -> Self {
        Self { json, text: text.into() }
    }
}

#[derive(Args)]
struct Consent {
    /// Do not ask first.
    #[arg(long, short)]
    yes: bool,
}

impl Consent {
    fn ask(&self, danger: &str, word: &str) -> Result<()> {
        if self.yes {
            return Ok(());
        }
        eprint!("{danger} A backup is taken first. Type `{word}` to go on: ");
        std::io::stderr().flush()?;
        let mut answer = String::new();
        std::io::stdin().read_line(&mut answer)?;
        ensure!(answer.trim() == word, "nothing was changed; in a script, pass --yes");
        Ok(())
    }
}

fn public_url() -> Result<String> {
    let url = match tidy(std::env::var("TEAMLORE_PUBLIC_URL").ok()) {
        Some(url) => http_url(&url)?,
        None => {
            let (url, _key) = crate::logins::local_access()
                .context("set TEAMLORE_PUBLIC_URL, which the link starts with")?;
            url
        }
    };
    Ok(url.as_str().trim_end_matches('/').into())
}

fn link(url: String) -> Report {
    Report::new(json!({ "url": url }), url)
}

impl Admin {
    pub async fn run(self, json: bool) -> Result<()> {
        start_logging(LogFormat::Text);
        let report = self.subject.run(&self.storage).await?;
        if json { output::print_json(&report.json) } else { output::print(&report.text) }
    }
}

impl Subject {
    async fn run(self, storage: &Storage) -> Result<Report> {
        let database = async || Database::open(&storage.config()?).await;
        match self {
            Self::Org(action) => action.run(&database().await?).await,
            Self::Export(command) => command.run(&database().await?).await,
            Self::Import(command) => command.run(&database().await?).await,
            Self::Backup => backups::back_up(&storage.config()?).await,
            Self::Backups { .. } => backups::list(&storage.folders()?),
            Self::Restore(command) => command.run(&storage.config()?).await,
            Self::Embeddings(command) => command.run(&database().await?).await,
            Self::Distribute => {
                let sharding = database().await?.store.distribute().await?;
                let text = format!(
                    "{} tables are sharded by org, in {} shards on {} workers. \
                     Each shard hides what it must.",
                    sharding.tables, sharding.shards, sharding.workers
                );
                Ok(Report::new(json!(sharding), text))
            }
            Self::FetchModels(choice) => {
                let cache = storage.folders()?.cache;
                choice.model.published().fetch(&cache).await?;
                teamlore_models::Published::RERANKER.fetch(&cache).await?;
                Ok(Report::new(
                    json!({ "folder": cache }),
                    format!("The models are in {}.", cache.display()),
                ))
            }
            Self::Demo { slug, models } => {
                let database = database().await?;
                let base = public_url()?;
                let app = database.app(models.load(&database.folders.cache).await?)?;
                let key = NewOrg::named(&database.store, &slug).await?.commit().await?;
                demo::fill(app, &key).await?;
                let url = operator::orgs::set_up_link(&database.store, &slug, &base).await?;
                Ok(Report::new(
                    json!({ "org": slug, "key": key, "url": url }),
                    format!("Created the org {slug}. Join it as its owner:\n{url}"),
                ))
            }
            Self::ResetLink { email } => {
                let database = database().await?;
                Ok(link(operator::orgs::reset_link(&database.store, &email, &public_url()?).await?))
            }
            Self::RotateSigningKey { at_once } => {
                operator::orgs::rotate_signing_key(&database().await?.store, at_once).await?;
                Ok(Report::new(json!({ "rotated": true }), "The next token gets a new key."))
            }
        }
    }
}

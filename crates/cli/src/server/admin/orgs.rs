//! `teamlore admin org`.

use anyhow::Result;
use clap::Subcommand;
use serde_json::json;
use teamlore_api::operator::{
    backups::SavedOrg,
    orgs::{self, NewOrg, Org},
};
use teamlore_core::{access::Holder, identity::keys::Secret, projects::Slug};

use super::{Consent, Database, Report, link, public_url};
use crate::{commands::archives::Writer, output};

#[derive(Subcommand)]
pub(super) enum Action {
    /// Create an org, and print its owner's key.
    Create { slug: Slug },
    /// List the orgs.
    List,
    /// Print a new key for an org's longest-standing admin, who has lost theirs.
    Key {
        slug: Slug,
        /// Write new owner.key and agent.key files in the data folder instead.
        #[arg(long)]
        replace_files: bool,
    },
    /// Print a one-time link with which that admin sets up their sign-in.
    Link { slug: Slug },
    /// Set an org's limits. 0 removes one.
    Limit {
        slug: Slug,
        /// Live memories [default: no limit].
        #[arg(long, value_name = "N")]
        memories: Option<u32>,
        /// Requests a minute [default: five times TEAMLORE_RATE_LIMIT].
        #[arg(long, value_name = "N")]
        requests: Option<u32>,
    },
    /// Have the running server rebuild an org's keyword index. Searches go on meanwhile.
    Reindex { slug: Slug },
    /// Erase all that an org knows. Its members, keys, projects and settings stay.
    Reset {
        slug: Slug,
        #[command(flatten)]
        consent: Consent,
    },
    /// Delete an org.
    Delete {
        slug: Slug,
        #[command(flatten)]
        consent: Consent,
    },
}

pub fn new_key(org: &Slug, key: &Secret) -> Report {
    eprintln!("The owner's key for the org {org}, shown only this once:");
    Report::new(json!({ "org": org, "key": key }), key.expose())
}

fn org_table(orgs: &[Org]) -> Report {
    let limit = |limit: Option<i64>| limit.map_or("-".into(), |limit| limit.to_string());
    let rows = orgs.iter().map(|org| {
        [
            org.slug.to_string(),
            output::day(org.created_at),
            limit(org.memory_quota),
            limit(org.rate_limit),
        ]
    });
    Report::new(
        json!({ "items": orgs }),
        output::table(["ORG", "CREATED", "MEMORY QUOTA", "REQUESTS A MINUTE"], rows),
    )
}

impl Action {
    pub(super) async fn run(self, database: &Database) -> Result<Report> {
        let store = &database.store;
        let deletes = matches!(self, Self::Delete { .. });
        Ok(match self {
            Self::Create { slug } => {
                new_key(&slug, &NewOrg::named(store, &slug).await?.commit().await?)
            }
            Self::Key { slug, replace_files: true } => {
                database.replace_local_keys(&slug).await?;
                let folder = &database.folders.data;
                Report::new(
                    json!({ "org": slug, "folder": folder }),
                    format!("The new owner.key and agent.key are in {}.", folder.display()),
                )
            }
            Self::Key { slug, .. } => {
                new_key(&slug, &orgs::new_key(store, &slug, Holder::Person).await?)
            }
            Self::Link { slug } => link(orgs::set_up_link(store, &slug, &public_url()?).await?),
            Self::Reindex { slug } => {
                orgs::reindex(store, &orgs::org(store, &slug).await?).await?;
                Report::new(json!({ "org": slug }), "The server rebuilds it in the background.")
            }
            Self::List => org_table(&orgs::orgs(store).await?),
            Self::Limit { slug, memories, requests } => {
                let mut org = orgs::org(store, &slug).await?;
                let limit = |new: Option<u32>, old: Option<i64>| {
                    new.map(i64::from).or(old).filter(|&limit| limit > 0)
                };
                org.memory_quota = limit(memories, org.memory_quota);
                org.rate_limit = limit(requests, org.rate_limit);
                orgs::save_limits(store, &org).await?;
                org_table(&[org])
            }
            Self::Reset { slug, consent } | Self::Delete { slug, consent } => {
                let org = orgs::org(store, &slug).await?;
                let danger = if deletes {
                    "This deletes the org"
                } else {
                    "This erases the memories, graph, plans and failures of"
                };
                consent.ask(&format!("{danger} {slug}."), slug.as_str())?;
                let saved = SavedOrg::save::<Writer>(database, org).await?;
                let backup = saved.file();
                if deletes {
                    saved.delete(database).await?
                } else {
                    saved.reset(database).await?
                }
                Report::new(
                    json!({ "org": slug, "backup": backup }),
                    format!(
                        "Done. To undo it{}: teamlore admin import {}",
                        if deletes { ", except for keys and sign-ins" } else { "" },
                        backup.display()
                    ),
                )
            }
        })
    }
}

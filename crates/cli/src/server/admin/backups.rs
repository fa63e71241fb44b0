//! Backups of the managed database, and the operator's export and import of one org.

use std::{
    fs,
    path::{Path, PathBuf},
    pin::pin,
};

use anyhow::{Context, Result, ensure};
use chrono::{DateTime, Utc};
use clap::Args;
use futures::TryStreamExt;
use indicatif::{HumanBytes, ProgressBar};
use serde_json::json;
use teamlore_api::operator::{
    archive::{
        Importing, {self},
    },
    orgs::{
        Org, {self},
    },
};
use teamlore_core::projects::Slug;
use teamlore_embedded_pg::{Folders, Postgres};

use super::{Consent, Database, Models, Said, Storage, orgs::new_key};
use crate::{
    archives::{
        Writer, {self},
    },
    files, output,
};

fn folder(folders: &Folders) -> PathBuf {
    folders.data.join("backups")
}

fn new_file(folders: &Folders, name: &str, ending: &str) -> PathBuf {
    folder(folders).join(format!("{name}-{}.{ending}", Utc::now().format("%Y%m%dT%H%M%S%.3f")))
}

fn require_managed(storage: &Storage) -> Result<()> {
    ensure!(
        storage.own_database().is_none(),
        "this is for the managed database; for your own, use pg_dump and pg_restore, or `teamlore admin export`"
    );
    Ok(())
}

async fn dump(folders: &Folders) -> Result<PathBuf> {
    let path = new_file(folders, "teamlore", "dump");
    let file = files::private_beside(&path)?;
    folders.dump(file.reopen()?).await?;
    files::put_in_place(file, &path).map(|()| path)
}

pub async fn back_up(storage: &Storage) -> Result<Said> {
    require_managed(storage)?;
    let path = dump(&Database::open(storage).await?.folders).await?;
    Ok((json!({ "file": path }), path.display().to_string()))
}

pub fn list(folders: &Folders) -> Result<Said> {
    let mut backups = Vec::new();
    for entry in fs::read_dir(folder(folders)).into_iter().flatten() {
        let (path, about) = entry.and_then(|it| Ok((it.path(), it.metadata()?)))?;
        if path.extension().is_some_and(|it| it == "dump" || it == "jsonl") {
            backups.push((DateTime::<Utc>::from(about.modified()?), about.len(), path));
        }
    }
    backups.sort();
    let items = Vec::from_iter(
        backups
            .iter()
            .map(|(at, bytes, file)| json!({ "file": file, "bytes": bytes, "created_at": at })),
    );
    let rows = backups.iter().map(|(at, bytes, file)| {
        [output::minute(*at), HumanBytes(*bytes).to_string(), file.display().to_string()]
    });
    Ok((
        json!({ "items": items }),
        if backups.is_empty() {
            "None.".into()
        } else {
            output::table(["TAKEN", "SIZE", "FILE"], rows)
        },
    ))
}

#[derive(Args)]
pub struct Restore {
    /// A .dump file that `admin backup` wrote.
    file: PathBuf,
    #[command(flatten)]
    consent: Consent,
}

impl Restore {
    pub async fn run(self, storage: &Storage) -> Result<Said> {
        require_managed(storage)?;
        ensure!(
            self.file.is_file(),
            "there is no file {}; `teamlore admin backups` lists them",
            self.file.display()
        );
        let folders = storage.folders()?;
        let had_data = folders.has_database();
        let postgres = Postgres::start(&folders).await?;
        let mut backup = None;
        if had_data {
            self.consent.ask("This replaces every org with what the backup holds, and so brings back revoked keys and purged text.", "restore")?;
            backup =
                Some(dump(&folders).await.context(
                    "if the database is beyond repair, move the data folder aside first",
                )?);
        }
        postgres.restore(&self.file)?;
        Database::open_as(storage, true).await?.renew_local_keys().await?;
        eprintln!(
            "Keys that were revoked, members who were removed and text that was purged since the backup are back. Remove them again."
        );
        let kept = backup
            .as_ref()
            .map(|it| format!(" What it replaced is in {}.", it.display()))
            .unwrap_or_default();
        Ok((json!({ "restored": self.file, "backup": backup }), format!("Restored.{kept}")))
    }
}

async fn export(database: &Database, org: &Org, path: &Path) -> Result<u64> {
    let mut lines = pin!(archive::export(&database.store, org).await?);
    let mut writer = Writer::create(path)?;
    while let Some(line) = lines.try_next().await? {
        writer.write(line.as_bytes())?;
    }
    writer.finish()
}

/// What is taken before an org's data is destroyed.
pub(super) async fn save_org(database: &Database, org: &Org) -> Result<PathBuf> {
    let path = new_file(&database.folders, org.slug.as_str(), "jsonl");
    export(database, org, &path).await.map(|_| path)
}

#[derive(Args)]
pub struct Export {
    slug: Slug,
    file: PathBuf,
}

impl Export {
    pub(super) async fn run(self, database: &Database) -> Result<Said> {
        let rows =
            export(database, &orgs::org(&database.store, &self.slug).await?, &self.file).await?;
        Ok((
            json!({ "file": self.file, "rows": rows }),
            format!("Wrote {rows} rows to {}.", self.file.display()),
        ))
    }
}

#[derive(Args)]
pub struct Import {
    file: PathBuf,
    /// Its name here. An org of that name is replaced [default: its name in the file].
    #[arg(long, value_name = "SLUG")]
    org: Option<Slug>,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    models: Models,
}

impl Import {
    pub(super) async fn run(self, database: &Database) -> Result<Said> {
        let mut file = archives::open(&self.file)?;
        let slug = self.org.unwrap_or(file.header.org.clone());
        let app = database.app(&self.models).await?;
        let existing = orgs::orgs(&database.store).await?.into_iter().find(|it| it.slug == slug);
        if let Some(org) = &existing {
            self.consent.ask(
                &format!("This replaces all that the org {slug} knows; unless the file is from this org, its members and keys too."),
                slug.as_str(),
            )?;
            eprintln!("What it replaces is in {}.", save_org(database, org).await?.display());
        }
        let mut importing = Importing::begin(&app, &slug, existing.as_ref(), &file.header).await?;
        while let Some(records) = file.next_batch()? {
            importing.add(&records).await?;
        }
        let bar = ProgressBar::no_length();
        let key = importing
            .finish(|done, all| {
                bar.set_length(all as u64);
                bar.set_position(done as u64);
            })
            .await?;
        bar.finish_and_clear();
        database.renew_local_keys().await?;
        Ok(new_key(&slug, &key))
    }
}

//! Backups of the managed database, and the export that is taken before an org's data is destroyed.

use std::{
    fs,
    io::BufRead,
    path::{Path, PathBuf},
    pin::pin,
};

use anyhow::{Context, Result, ensure};
use chrono::{DateTime, Utc};
use futures::TryStreamExt;
use serde::Serialize;
use teamlore_core::{identity::keys::Secret, projects::Slug};
use teamlore_embedded_pg::{Folders, Postgres};
use teamlore_export::Reader;

use super::{
    archive::{self, Importing},
    database::{Config, Database},
    orgs::{self, Org},
};
use crate::App;

fn backups_folder(folders: &Folders) -> PathBuf {
    folders.data.join("backups")
}

fn new_backup_path(folders: &Folders, name: &str, extension: &str) -> PathBuf {
    let time = Utc::now().format("%Y%m%dT%H%M%S%.3f");
    backups_folder(folders).join(format!("{name}-{time}.{extension}"))
}

fn require_managed(config: &Config) -> Result<()> {
    ensure!(
        config.url.is_none(),
        "this is for the managed database; \
         for your own, use pg_dump and pg_restore, or `teamlore admin export`"
    );
    Ok(())
}

async fn dump(folders: &Folders) -> Result<PathBuf> {
    let path = new_backup_path(folders, "teamlore", "dump");
    let file = teamlore_files::private_beside(&path)?;
    folders.dump(file.reopen()?).await?;
    teamlore_files::put_in_place(file, &path)?;
    Ok(path)
}

/// Dumps the managed database into the backups folder, and returns the new file's path.
pub async fn back_up(config: &Config) -> Result<PathBuf> {
    require_managed(config)?;
    let database = Database::open(config).await?;
    let file = dump(&database.folders).await?;
    let record = async {
        let mut tx = database.store.begin_global(Utc::now()).await?;
        tx.backups().record().await?;
        tx.commit().await
    };
    // The backup is good even if the database takes no writes.
    record.await.map_err(crate::report).ok();
    Ok(file)
}

#[derive(Serialize)]
pub struct Backup {
    pub file: PathBuf,
    pub bytes: u64,
    pub created_at: DateTime<Utc>,
}

/// Lists the database dumps and the saved orgs, oldest first.
pub fn list(folders: &Folders) -> Result<Vec<Backup>> {
    let mut backups = Vec::new();
    for entry in fs::read_dir(backups_folder(folders)).into_iter().flatten() {
        let entry = entry?;
        let file = entry.path();
        let metadata = entry.metadata()?;
        if file.extension().is_some_and(|extension| extension == "dump" || extension == "jsonl") {
            let created_at = metadata.modified()?.into();
            backups.push(Backup { file, bytes: metadata.len(), created_at });
        }
    }
    backups.sort_by_key(|backup| (backup.created_at, backup.bytes, backup.file.clone()));
    Ok(backups)
}

pub struct Restored {
    /// A dump of the database that was replaced, if there was one.
    pub replaced: Option<PathBuf>,
    pub has_new_local_keys: bool,
}

/// Replaces the managed database with a dump. If there is data to lose, `confirm` is asked first,
/// and that data is backed up.
pub async fn restore(
    config: &Config,
    file: &Path,
    confirm: impl FnOnce() -> Result<()>,
) -> Result<Restored> {
    require_managed(config)?;
    ensure!(
        file.is_file(),
        "there is no file {}; `teamlore admin backups` lists them",
        file.display()
    );
    let had_data = config.folders.has_database();
    let postgres = Postgres::start(&config.folders).await?;
    let mut replaced = None;
    if had_data {
        confirm()?;
        let advice = "if the database is beyond repair, move the data folder aside first";
        replaced = Some(dump(&config.folders).await.context(advice)?);
    }
    postgres.restore(file)?;
    let finish = async {
        postgres.drop_replaced()?;
        Database::open_restored(config, &postgres).await?.renew_local_keys().await
    };
    let has_new_local_keys = finish.await.with_context(|| {
        let kept = match &replaced {
            Some(old) => format!(" What it replaced is in {}.", old.display()),
            None => String::new(),
        };
        format!(
            "The backup has replaced the database, but the restore is not finished.{kept} \
            If the disk is full, free some space. Then run this again"
        )
    })?;
    Ok(Restored { replaced, has_new_local_keys })
}

/// Writes an export to disk. The command line provides it, since its client writes exports too.
pub trait ExportWriter: Sized {
    fn create(path: &Path) -> Result<Self>;
    fn write(&mut self, bytes: &[u8]) -> Result<()>;
    /// Checks the file, puts it in place, and returns how many rows it holds.
    fn finish(self) -> Result<u64>;
}

/// Exports an org to `path`, and returns the number of rows.
pub async fn export<W: ExportWriter>(database: &Database, org: &Org, path: &Path) -> Result<u64> {
    let mut lines = pin!(archive::export(&database.store, org).await?);
    let mut writer = W::create(path)?;
    while let Some(line) = lines.try_next().await? {
        writer.write(line.as_bytes())?;
    }
    writer.finish()
}

/// An org that has just been exported to the backups folder. Resetting, deleting and replacing an
/// org here all take this type, so the backup cannot be forgotten.
pub struct SavedOrg {
    org: Org,
    file: PathBuf,
}

impl SavedOrg {
    pub async fn save<W: ExportWriter>(database: &Database, org: Org) -> Result<Self> {
        let file = new_backup_path(&database.folders, org.slug.as_str(), "jsonl");
        export::<W>(database, &org, &file).await?;
        Ok(Self { org, file })
    }

    pub fn file(&self) -> &Path {
        &self.file
    }

    pub async fn reset(&self, database: &Database) -> Result<()> {
        Ok(orgs::reset(&database.store, &self.org).await?)
    }

    pub async fn delete(&self, database: &Database) -> Result<()> {
        Ok(orgs::delete(&database.store, &self.org).await?)
    }
}

pub struct Imported {
    pub owner_key: Secret,
    pub has_new_local_keys: bool,
}

/// Creates the org `slug` from an export. `progress` is told how many texts are indexed, of how many.
pub async fn import(
    database: &Database,
    app: &App,
    slug: &Slug,
    in_place_of: Option<&SavedOrg>,
    mut file: Reader<impl BufRead>,
    progress: impl Fn(usize, usize),
) -> Result<Imported> {
    let replaced = in_place_of.map(|saved| &saved.org);
    let mut importing = Importing::begin(app, slug, replaced, &file.header).await?;
    while let Some(records) = file.next_batch()? {
        importing.add(&records).await?;
    }
    let owner_key = importing.finish(progress).await?;
    Ok(Imported { owner_key, has_new_local_keys: database.renew_local_keys().await? })
}

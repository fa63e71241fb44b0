//! `teamlore admin backup`, `backups`, `restore`, `export` and `import`.

use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use indicatif::{HumanBytes, ProgressBar};
use serde_json::json;
use teamlore_api::operator::{
    backups::{self, ExportWriter, SavedOrg},
    database::{self, Database},
    orgs,
};
use teamlore_core::projects::Slug;
use teamlore_embedded_pg::Folders;

use super::{Consent, Models, Report, orgs::new_key};
use crate::{
    commands::archives::{self, Writer},
    output,
};

impl ExportWriter for Writer {
    fn create(path: &Path) -> Result<Self> {
        Writer::create(path)
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        Writer::write(self, bytes)
    }

    fn finish(self) -> Result<u64> {
        Writer::finish(self)
    }
}

const NEW_LOCAL_KEYS: &str = "The data folder has a new owner.key and agent.key.";

pub async fn back_up(config: &database::Config) -> Result<Report> {
    let path = backups::back_up(config).await?;
    Ok(Report::new(json!({ "file": path }), path.display().to_string()))
}

pub fn list(folders: &Folders) -> Result<Report> {
    let backups = backups::list(folders)?;
    let rows = backups.iter().map(|backup| {
        [
            output::minute(backup.created_at),
            HumanBytes(backup.bytes).to_string(),
            backup.file.display().to_string(),
        ]
    });
    let text = if backups.is_empty() {
        "None.".into()
    } else {
        output::table(["TAKEN", "SIZE", "FILE"], rows)
    };
    Ok(Report::new(json!({ "items": backups }), text))
}

#[derive(Args)]
pub struct Restore {
    /// A .dump file that `admin backup` wrote.
    file: PathBuf,
    #[command(flatten)]
    consent: Consent,
}

impl Restore {
    pub async fn run(self, config: &database::Config) -> Result<Report> {
        let danger = "This replaces every org with what the backup holds, \
                      and so brings back revoked keys and purged text.";
        let restored =
            backups::restore(config, &self.file, || self.consent.ask(danger, "restore")).await?;
        if restored.has_new_local_keys {
            eprintln!("{NEW_LOCAL_KEYS}");
        }
        eprintln!(
            "Keys that were revoked, members who were removed \
             and text that was purged since the backup are back. Remove them again."
        );
        let text = match &restored.replaced {
            Some(backup) => format!("Restored. What it replaced is in {}.", backup.display()),
            None => "Restored.".into(),
        };
        Ok(Report::new(json!({ "restored": self.file, "backup": restored.replaced }), text))
    }
}

#[derive(Args)]
pub struct Export {
    slug: Slug,
    file: PathBuf,
}

impl Export {
    pub(super) async fn run(self, database: &Database) -> Result<Report> {
        let org = orgs::org(&database.store, &self.slug).await?;
        let rows = backups::export::<Writer>(database, &org, &self.file).await?;
        Ok(Report::new(
            json!({ "file": self.file, "rows": rows }),
            format!("Wrote {rows} rows to {}.", self.file.display()),
        ))
    }
}

#[derive(Args)]
pub struct ImportOrg {
    file: PathBuf,
    /// Its name here. An org of that name is replaced [default: its name in the file].
    #[arg(long, value_name = "SLUG")]
    org: Option<Slug>,
    #[command(flatten)]
    consent: Consent,
    #[command(flatten)]
    models: Models,
}

impl ImportOrg {
    pub(super) async fn run(self, database: &Database) -> Result<Report> {
        let file = archives::open(&self.file)?;
        let slug = self.org.unwrap_or(file.header.org.clone());
        let app = database.app(self.models.load(&database.folders.cache).await?)?;
        let mut replaced = None;
        if let Some(org) = orgs::find(&database.store, &slug).await? {
            let danger = format!(
                "This replaces all that the org {slug} knows; \
                 unless the file is from this org, its members and keys too."
            );
            self.consent.ask(&danger, slug.as_str())?;
            let saved = SavedOrg::save::<Writer>(database, org).await?;
            eprintln!("What it replaces is in {}.", saved.file().display());
            replaced = Some(saved);
        }
        let bar = ProgressBar::no_length();
        let show_progress = |done, total| {
            bar.set_length(total as u64);
            bar.set_position(done as u64);
        };
        let imported =
            backups::import(database, &app, &slug, replaced.as_ref(), file, show_progress).await?;
        bar.finish_and_clear();
        if imported.has_new_local_keys {
            eprintln!("{NEW_LOCAL_KEYS}");
        }
        Ok(new_key(&slug, &imported.owner_key))
    }
}

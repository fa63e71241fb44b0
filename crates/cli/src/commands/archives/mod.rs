//! `teamlore export` and `import`.

mod file;
mod from_export;
mod from_product;
mod report;
mod sender;

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Subcommand;
use serde_json::json;
use teamlore_core::{projects::ProjectRef, sources::bulk_import::ImportMemories};

pub use self::{
    file::{Writer, open},
    from_product::Product,
};
use crate::{output, session::Session};

#[derive(Subcommand)]
pub enum Command {
    /// Write the whole org to a JSON Lines file, without credentials and others' private memories.
    Export {
        #[arg(default_value = "teamlore-export.jsonl")]
        file: PathBuf,
    },
    /// Add an exported file's knowledge, or another product's, to this org as your drafts. `admin import` keeps history and approvals.
    Import {
        // `--share FILE` takes it for a user, so clap cannot require it.
        #[arg(required_unless_present = "share")]
        file: Option<PathBuf>,
        /// Move in from this product.
        #[arg(long, value_name = "PRODUCT")]
        from: Option<Product>,
        /// Put it all in this project, by slug or git remote [default: the product's own projects, else the whole org].
        #[arg(long, short, requires = "from")]
        project: Option<ProjectRef>,
        /// Give the team all of it, or what belongs to this user of the product [default: all is private to you].
        #[arg(long, value_name = "USER", num_args = 0..=1, requires = "from")]
        share: Option<Vec<String>>,
        /// Only show what would be stored, and who would see it.
        #[arg(long)]
        dry_run: bool,
    },
}

impl Command {
    pub async fn run(self, session: &Session) -> Result<()> {
        match self {
            Self::Import { file, from, project, mut share, dry_run } => {
                let file = file.or_else(|| Some(share.as_mut()?.pop()?.into()));
                let file = file.context("name the file or folder to import")?;
                let Some(product) = from else {
                    return from_export::import(session, &file, dry_run).await;
                };
                let request = ImportMemories {
                    source: product.to_string(),
                    items: Vec::new(),
                    project,
                    shared_owners: shared_owners(share),
                    dry_run,
                };
                from_product::import(session, product, &file, request).await
            }
            Self::Export { file } => {
                let mut response = session.client.open("GET /v1/export", json!({})).await?;
                let mut writer = Writer::create(&file)?;
                while let Some(chunk) = response
                    .chunk()
                    .await
                    .context("the export was cut off, so no file was written")?
                {
                    writer.write(&chunk)?;
                }
                let rows = writer.finish()?;
                if session.json {
                    output::print_json(&json!({ "file": file, "rows": rows }))
                } else {
                    output::print(&format!("Wrote {rows} rows to {}.", file.display()))
                }
            }
        }
    }
}

/// With no `--share`, nobody's memories are shared. With a bare one, there is no list to keep to.
fn shared_owners(share: Option<Vec<String>>) -> Option<Vec<String>> {
    match share {
        None => Some(Vec::new()),
        Some(lists) if lists.is_empty() => None,
        Some(lists) => {
            Some(lists.iter().flat_map(|list| list.split(',')).map(String::from).collect())
        }
    }
}

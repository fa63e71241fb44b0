//! `teamlore export` and `import`.

mod drafts;
mod file;
mod moving_in;
mod sender;

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Subcommand;
use serde_json::json;
use teamlore_core::projects::ProjectRef;

pub use self::file::{Writer, open};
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
        file: PathBuf,
        /// Move in from this product.
        #[arg(long, value_name = "PRODUCT")]
        from: Option<moving_in::Product>,
        /// Put it all in this project, by slug or git remote [default: the product's own projects, else the whole org].
        #[arg(long, short, requires = "from")]
        project: Option<ProjectRef>,
        /// Give the team this user's memories. Those of a mem0 user, or of one among several in Forgetful, are private otherwise.
        #[arg(long, value_name = "USER", value_delimiter = ',', requires = "from")]
        share: Vec<String>,
    },
}

impl Command {
    pub async fn run(self, session: &Session) -> Result<()> {
        match self {
            Self::Import { file, from: Some(product), project, share } => {
                moving_in::run(
                    session,
                    product,
                    &file,
                    moving_in::Choices { project, shared_users: share },
                )
                .await
            }
            Self::Import { file, .. } => drafts::import(session, &file).await,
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

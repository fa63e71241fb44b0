//! `teamlore export` and `import`.

mod drafts;
mod file;

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Subcommand;
use serde_json::json;

pub use self::file::{Writer, open};
use crate::{output, session::Session};

#[derive(Subcommand)]
pub enum Command {
    /// Write the whole org to a JSON Lines file, without credentials and others' private memories.
    Export {
        #[arg(default_value = "teamlore-export.jsonl")]
        file: PathBuf,
    },
    /// Add an exported file's knowledge to this org, as your drafts. `admin import` keeps history and approvals.
    Import { file: PathBuf },
}

impl Command {
    pub async fn run(self, session: &Session) -> Result<()> {
        match self {
            Self::Import { file } => drafts::import(session, &file).await,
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

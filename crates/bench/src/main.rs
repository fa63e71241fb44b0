//! Measures Teamlore through its HTTP API, on a server and database of its own.

mod beir;
mod quality;
mod server;

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;

/// Measures Teamlore through its HTTP API, on a temporary server and database.
#[derive(Parser)]
enum Command {
    /// Load BEIR folders and print nDCG@10 and recall@10.
    Quality {
        /// Each holds corpus.jsonl, queries.jsonl, and qrels.tsv or qrels/test.tsv.
        #[arg(required = true, value_name = "DIR")]
        folders: Vec<PathBuf>,
    },
}

#[tokio::main]
async fn main() -> Result<()> {
    match Command::parse() {
        Command::Quality { folders } => quality::run(&folders).await,
    }
}

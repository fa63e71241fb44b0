//! Measures Teamlore through its HTTP API, on a server and database of its own.

mod beir;
mod fuzz;
mod limits;
mod load;
mod quality;
mod rules;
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
        /// Measure `depth: thorough` too.
        #[arg(long)]
        thorough: bool,
    },
    /// Load orgs of up to 100,000 memories, and time them against plain pgvector.
    Load(load::Load),
    /// Send input far past each stated limit, and print the time and the server's memory.
    Limits,
    /// Store labelled pairs of texts, and print how many conflicts are found and how many are false alarms.
    Conflicts {
        /// JSON Lines with `a`, `b` and `conflict`.
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
    },
    /// Extract from labelled conversations, and print precision and recall.
    Extraction {
        /// JSON Lines with `name`, `messages` and `keep`.
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
        /// Also print each mistake. Do not use it on a held-out set.
        #[arg(long)]
        explain: bool,
    },
    /// Feed each parser mutated files, and report any that panics or hangs.
    Fuzz(fuzz::Fuzz),
}

#[tokio::main]
async fn main() -> Result<()> {
    match Command::parse() {
        Command::Quality { folders, thorough } => quality::run(&folders, thorough).await,
        Command::Load(load) => load.run().await,
        Command::Limits => limits::run().await,
        Command::Conflicts { files } => rules::conflicts(&files).await,
        Command::Extraction { files, explain } => rules::extraction(&files, explain).await,
        Command::Fuzz(fuzz) => fuzz.run(),
    }
}

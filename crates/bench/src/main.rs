//! Measures Teamlore through its HTTP API, on a server and database of its own.

mod beir;
mod decisions;
mod fuzz;
mod labelled;
mod limits;
mod load;
mod quality;
mod server;
mod team;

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
    /// Measure strong matches, hooks, candidates and conflicts on one team's labelled memories.
    Team(team::Team),
    /// Measure how often a past decision, in a conversation or a commit, reaches the briefing.
    Decisions(decisions::Decisions),
    /// Feed each parser mutated files, and report any that panics or hangs.
    Fuzz(fuzz::Fuzz),
}

#[tokio::main]
async fn main() -> Result<()> {
    match Command::parse() {
        Command::Quality { folders, thorough } => quality::run(&folders, thorough).await,
        Command::Load(load) => load.run().await,
        Command::Limits => limits::run().await,
        Command::Team(team) => team.run().await,
        Command::Decisions(decisions) => decisions.run().await,
        Command::Fuzz(fuzz) => fuzz.run(),
    }
}

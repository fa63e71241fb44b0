//! Measures Teamlore through its HTTP API, on a server and database of its own.

mod beir;
mod copies;
mod corpus;
mod decisions;
mod fairness;
mod files;
mod fuzz;
mod labelled;
mod limits;
mod load;
mod long_texts;
mod operations;
mod processes;
mod quality;
mod replay;
mod server;
mod team;
mod times;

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
    /// Time recall and remember among 10,000 memories and more, beside mem0.
    Load(load::Load),
    /// Time every operation and page as an org grows.
    Operations(operations::Operations),
    /// Time one org's work while another overloads the server.
    Fairness(fairness::Fairness),
    /// Time the hook with no server, `check` and a report, in a small repository and a large one.
    Files,
    /// Replay a repository's history as its agents, and measure the hooks, the comment and the queue.
    Replay(replay::Replay),
    /// Measure what long texts cost.
    LongTexts(long_texts::LongTexts),
    /// Send input far past each stated limit, and repetitive input to every field, and print what they cost.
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
        Command::Operations(operations) => operations.run().await,
        Command::Fairness(fairness) => fairness.run().await,
        Command::LongTexts(long_texts) => long_texts.run().await,
        Command::Files => files::run().await,
        Command::Replay(replay) => replay.run().await,
        Command::Limits => limits::run().await,
        Command::Team(team) => team.run().await,
        Command::Decisions(decisions) => decisions.run().await,
        Command::Fuzz(fuzz) => fuzz.run(),
    }
}

//! The commands that run in CI.

mod check;
mod failures;
mod job;
mod learn;
mod trust;

use std::time::Duration;

use anyhow::{Result, anyhow};
use clap::{Args, Subcommand};
use serde_json::json;

pub use self::learn::Learn;
use crate::{output, session::Session};

/// A server that hangs must not hold a build for long.
const TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Subcommand)]
pub enum Command {
    /// Test the project's memories against the code in this checkout.
    Check(check::Check),
    /// Check a pull request or report the default branch, as the GitHub Action and the GitLab template do.
    Pipeline(job::Pipeline),
    /// Index the default branch's commit messages and pull requests, so that recall and briefings can quote them.
    Learn(Learn),
    /// Report a build's failures, and get what fixed them before.
    Failures(failures::Failures),
    /// Let a CI system in without a stored secret.
    #[command(subcommand)]
    Trust(trust::Trust),
}

impl Command {
    pub async fn run(self, json: bool) -> Result<()> {
        match self {
            Self::Check(command) => command.run(json).await,
            Self::Pipeline(command) => command.run().await,
            Self::Learn(command) => command.run(&Session::open(json).await?.in_checkout()).await,
            Self::Failures(command) => command.run(json).await,
            Self::Trust(command) => command.run(&Session::open(json).await?).await,
        }
    }
}

#[derive(Args, Clone, Copy, Default)]
struct Outage {
    /// Fail if the server is down. Without it, that is only a warning.
    #[arg(long)]
    require_server: bool,
}

impl Outage {
    /// Runs `work`, and returns `None` if the server is down. A refusal, such as a wrong key, always fails.
    async fn survive<T>(
        self,
        json: bool,
        work: impl AsyncFnOnce(Session) -> Result<T>,
    ) -> Result<Option<T>> {
        let work = async { work(Session::open(json).await?.in_checkout()).await };
        let error = match tokio::time::timeout(TIMEOUT, work).await {
            Ok(Err(error))
                if error.downcast_ref().is_some_and(teamlore_client::Error::is_outage) =>
            {
                error
            }
            Ok(outcome) => return outcome.map(Some),
            Err(_) => anyhow!("the server did not answer in {TIMEOUT:?}"),
        };
        if self.require_server {
            return Err(error);
        }
        eprintln!("warning: skipped, because {}", output::escape_controls(&error.to_string()));
        if json {
            output::print_json(&json!({ "skipped": error.to_string() }))?;
        }
        Ok(None)
    }
}

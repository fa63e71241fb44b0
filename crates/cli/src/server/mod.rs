//! The commands that run on the server's machine, and the settings they share.

mod admin;
mod models;
mod serve;
mod sign_on;

use std::{io::IsTerminal, path::PathBuf};

use anyhow::Result;
use clap::{ArgAction, Args, builder::BoolishValueParser};
use teamlore_api::operator::database;
use teamlore_core::text::tidy;
use teamlore_embedded_pg::Folders;
use tracing_subscriber::EnvFilter;

pub use self::{admin::Admin, serve::Serve};

#[derive(Args)]
struct Storage {
    /// Your own PostgreSQL, with pgvector [default: a managed one in the data folder].
    #[arg(
        long,
        env = "TEAMLORE_DATABASE_URL",
        global = true,
        hide_env_values = true,
        value_name = "URL"
    )]
    database_url: Option<String>,
    /// For the managed database and the first keys.
    #[arg(long, env = "TEAMLORE_DATA_DIR", global = true, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// For PostgreSQL's programs and the models.
    #[arg(long, env = "TEAMLORE_CACHE_DIR", global = true, value_name = "DIR")]
    cache_dir: Option<PathBuf>,
    /// The most connections to hold open to the database.
    #[arg(long, env = "TEAMLORE_DATABASE_CONNECTIONS", default_value_t = 16, value_name = "N")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    database_connections: u32,
    /// Set to false behind a pooler that does not carry prepared statements.
    #[arg(long, env = "TEAMLORE_STATEMENT_CACHE", default_value_t = true, value_name = "BOOL")]
    #[arg(action = ArgAction::Set, value_parser = BoolishValueParser::new())]
    statement_cache: bool,
    /// Megabytes of memory for the search indexes of recently searched orgs.
    #[arg(long, env = "TEAMLORE_INDEX_CACHE_MB", value_name = "N", default_value_t = 128)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..1 << 30))]
    index_cache_mb: u64,
}

impl Storage {
    fn folders(&self) -> Result<Folders> {
        Folders::resolve(self.data_dir.clone(), self.cache_dir.clone())
    }

    fn config(&self) -> Result<database::Config> {
        Ok(database::Config {
            url: tidy(self.database_url.clone()),
            folders: self.folders()?,
            max_connections: self.database_connections,
            statement_cache: self.statement_cache,
            index_cache_megabytes: self.index_cache_mb,
        })
    }
}

#[derive(PartialEq)]
enum LogFormat {
    Text,
    JsonUnlessTerminal,
}

/// Logs to stderr.
fn start_logging(format: LogFormat) {
    // Libraries' own messages can quote requests, so only their errors pass unless asked for.
    let filter = EnvFilter::try_from_env("TEAMLORE_LOG");
    let log = tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        // Reporting that the log cannot be written, as on a full disk, would itself panic.
        .log_internal_errors(false)
        .with_target(false);
    let is_terminal = std::io::stderr().is_terminal();
    let log = log.with_env_filter(filter.unwrap_or_else(|_| "error,rmcp=off,teamlore=info".into()));
    if format == LogFormat::JsonUnlessTerminal && !is_terminal {
        log.json().flatten_event(true).with_span_list(false).init()
    } else {
        log.with_ansi(is_terminal).init()
    }
}

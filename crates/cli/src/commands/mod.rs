//! The commands that talk to a server. Their arguments serialise to an operation's input.

mod browse;
mod call;
mod change;
mod org;
mod recall;
mod remember;
mod review;

use anyhow::Result;
use clap::{Args, Subcommand};
use serde::Serialize;

use crate::session::Session;

#[derive(Subcommand)]
pub enum Command {
    /// Store a fact as a draft.
    Remember(remember::Remember),
    /// Search by meaning and keyword.
    Recall(recall::Recall),
    /// See what waits for review, and decide on it.
    Review(review::Review),
    /// Show one memory in full.
    Show(browse::Show),
    /// List memories, newest first.
    List(browse::List),
    /// Count memories by status, kind and project.
    Summary(browse::Summary),
    /// Show the latest changes.
    Log(browse::Log),
    /// Forget a memory, or find the one to forget.
    Forget(change::Forget),
    /// Bring back a forgotten or expired memory.
    Restore(change::Restore),
    /// List and manage projects.
    Projects(org::Projects),
    /// List and manage members.
    Members(org::Members),
    /// List and manage API keys.
    Keys(org::Keys),
    /// Show whose key is in use and what it may do.
    Whoami,
    /// Call any operation by name.
    Call(call::Call),
}

impl Command {
    pub async fn run(self, session: Session) -> Result<()> {
        match self {
            Self::Remember(command) => command.run(&session.in_checkout()).await,
            Self::Recall(command) => command.run(&session.in_checkout()).await,
            Self::Review(command) => command.run(&session).await,
            Self::Show(command) => command.run(&session).await,
            Self::List(command) => command.run(&session.in_checkout()).await,
            Self::Summary(command) => command.run(&session).await,
            Self::Log(command) => command.run(&session).await,
            Self::Forget(command) => command.run(&session.in_checkout()).await,
            Self::Restore(command) => command.run(&session).await,
            Self::Projects(command) => command.run(&session).await,
            Self::Members(command) => command.run(&session).await,
            Self::Keys(command) => command.run(&session).await,
            Self::Whoami => org::whoami(&session).await,
            Self::Call(command) => command.run(&session).await,
        }
    }
}

#[derive(Args, Default, Serialize)]
struct Paging {
    /// How many to show.
    #[arg(long, short = 'n')]
    limit: Option<u32>,
    /// Where the last page ended.
    #[arg(long)]
    cursor: Option<String>,
}

/// The filters that `recall` and `list` share.
#[derive(Args, Serialize)]
struct Filters {
    /// A slug or git remote, or '*' for all [default: this checkout's, else all].
    #[arg(long, short)]
    project: Option<String>,
    /// draft or confirmed.
    #[arg(long)]
    status: Option<String>,
    /// Any of these kinds.
    #[arg(long = "kind", value_name = "KIND", value_delimiter = ',')]
    kinds: Vec<String>,
    /// All of these tags.
    #[arg(long = "tag", value_name = "TAG", value_delimiter = ',')]
    tags: Vec<String>,
    /// A member's id.
    #[arg(long)]
    author: Option<String>,
    /// A conversation's label.
    #[arg(long)]
    session: Option<String>,
    /// From 1 to 10.
    #[arg(long)]
    min_importance: Option<i16>,
    /// Stored at or after a date, a time, or a period such as last_week.
    #[arg(long)]
    since: Option<String>,
    /// Stored at or before then.
    #[arg(long)]
    until: Option<String>,
}

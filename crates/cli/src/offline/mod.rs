//! Working while the server cannot be reached: a queue of memories to send, and a copy to recall from.

mod queue;
mod snapshot;

use std::{fs, path::PathBuf};

use anyhow::{Context, Result, anyhow};
use clap::Subcommand;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use teamlore_core::{operation::Operation, projects::ProjectRef, text::sha256};

use crate::{
    checkout::Checkout,
    files,
    logins::{
        Server, {self},
    },
    output,
    session::Session,
};

#[derive(Subcommand)]
pub enum Command {
    /// Send the memories that were queued while the server could not be reached.
    Push(queue::Push),
    /// Update the local copy that `recall` uses when the server cannot be reached.
    Pull {
        /// Only show what would change.
        #[arg(long)]
        dry_run: bool,
    },
    /// Show what `push` would send and what `pull` would change.
    Diff,
}

/// What this machine keeps for one server. Each credential has its own copy, and its own items in the queue.
pub struct OfflineStore {
    folder: PathBuf,
    credential: String,
}

/// Whether the server is unavailable. A rate limit does not count, since the server is up.
pub fn is_down(error: &anyhow::Error) -> bool {
    error
        .downcast_ref::<teamlore_client::Error>()
        .is_some_and(|it| it.is_outage() && it.code() != Some(teamlore_core::Code::RateLimited))
}

/// Runs `online` in this checkout's project. If the server is down, `fallback` answers, with a `notice`
/// that says so.
pub async fn call<O: Operation>(
    online: impl AsyncFnOnce(&teamlore_client::Client) -> Result<Value>,
    input: &O,
    fallback: impl FnOnce(&OfflineStore, Value, Option<ProjectRef>) -> Result<Value>,
) -> Result<Value> {
    let online = async { online(&Session::open(false).await?.in_checkout().client).await };
    match online.await {
        Err(error) if is_down(&error) => {
            let project = Checkout::here().and_then(|it| it.project());
            OfflineStore::of(&Server::find(None)?)
                .and_then(|store| fallback(&store, serde_json::to_value(input)?, project))
                .map_err(|failure| anyhow!("{failure:#} ({error})"))
        }
        reply => reply,
    }
}

/// Reminds the user of queued memories, because recall does not search them.
pub fn mention_queue() {
    let queued = Server::find(None).and_then(|server| OfflineStore::of(&server)?.queued());
    if let Some(queued) = queued.ok().filter(|it| !it.is_empty()) {
        let count = output::count(queued.len(), "queued memory", "queued memories");
        eprintln!("Not searched: {count}, until `teamlore push`.");
    }
}

impl OfflineStore {
    pub fn of(server: &Server) -> Result<Self> {
        let name = hex::encode(&sha256(logins::origin(&server.url))[..8]);
        Ok(Self {
            folder: logins::config_folder()?.join("offline").join(name),
            credential: server.fingerprint()?,
        })
    }

    pub fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let path = self.folder.join(name);
        let read = || anyhow::Ok(serde_json::from_slice(&fs::read(&path)?)?);
        path.exists()
            .then(read)
            .transpose()
            .with_context(|| format!("cannot read {}", path.display()))
    }

    pub fn write(&self, name: &str, value: &impl Serialize) -> Result<()> {
        files::write_private(&self.folder.join(name), &serde_json::to_vec(value)?)
    }
}

impl Command {
    pub async fn run(self, json: bool) -> Result<()> {
        let store = OfflineStore::of(&Server::find(None)?)?;
        let (value, words) = match self {
            Self::Push(command) => return command.run(&store, json).await,
            Self::Pull { dry_run } => {
                let changes = store.pull(dry_run).await?;
                (json!(changes), changes.describe(dry_run))
            }
            Self::Diff => {
                let queued = store.queued()?;
                let (pull, remote) = match store.pull(true).await {
                    Err(error) if is_down(&error) => {
                        (Value::Null, format!("What has changed there is unknown: {error}."))
                    }
                    changes => changes.map(|it| (json!(it), it.describe(true)))?,
                };
                (json!({ "push": queued, "pull": pull }), queue::describe(&queued) + &remote)
            }
        };
        if json { output::print_json(&value) } else { output::print(&words) }
    }
}

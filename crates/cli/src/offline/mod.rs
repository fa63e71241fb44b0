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
pub struct Local {
    folder: PathBuf,
    credential: String,
}

/// Being told to slow down is no outage.
pub fn is_down(error: &anyhow::Error) -> bool {
    error
        .downcast_ref::<teamlore_client::Error>()
        .is_some_and(|it| it.is_outage() && it.code() != Some(teamlore_core::Code::RateLimited))
}

/// Calls `O` in this checkout's project. If the server is down, `instead` answers, with a `notice` that says so.
pub async fn call<O: Operation>(
    input: &O,
    instead: impl FnOnce(&Local, Value, Option<ProjectRef>) -> Result<Value>,
) -> Result<Value> {
    let online = async {
        anyhow::Ok(Session::open(false).await?.in_checkout().client.call_raw(input).await?)
    };
    match online.await {
        Err(error) if is_down(&error) => {
            let project = Checkout::here().and_then(|it| it.project());
            Local::of(&Server::find(None)?)
                .and_then(|local| instead(&local, serde_json::to_value(input)?, project))
                .map_err(|failure| anyhow!("{failure:#} ({error})"))
        }
        reply => reply,
    }
}

/// Recall does not search the queue, which is easily forgotten.
pub fn mention_queue() {
    let queued = Server::find(None).and_then(|server| Local::of(&server)?.queued());
    if let Some(queued) = queued.ok().filter(|it| !it.is_empty()) {
        let count = output::count(queued.len(), "queued memory", "queued memories");
        eprintln!("Not searched: {count}, until `teamlore push`.");
    }
}

impl Local {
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
        let local = Local::of(&Server::find(None)?)?;
        let (value, words) = match self {
            Self::Push(command) => return command.run(&local, json).await,
            Self::Pull { dry_run } => {
                let changes = local.pull(dry_run).await?;
                (json!(changes), changes.described(dry_run))
            }
            Self::Diff => {
                let queued = local.queued()?;
                let (pull, remote) = match local.pull(true).await {
                    Err(error) if is_down(&error) => {
                        (Value::Null, format!("What has changed there is unknown: {error}."))
                    }
                    changes => changes.map(|it| (json!(it), it.described(true)))?,
                };
                (json!({ "push": queued, "pull": pull }), queue::described(&queued) + &remote)
            }
        };
        if json { output::print_json(&value) } else { output::print(&words) }
    }
}

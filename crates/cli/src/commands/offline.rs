//! `teamlore push`, `pull` and `diff`, and what other commands do while the server cannot be reached.

use anyhow::{Context, Result, anyhow, ensure};
use clap::{Args, Subcommand};
use serde_json::{Value, json};
use teamlore_core::{Code, operation::Operation, projects::ProjectRef};

use crate::{
    agents::committed::project_of,
    checkout::Checkout,
    local::{OfflineStore, is_down, queue::Queued},
    logins::Server,
    output,
    session::Session,
};

#[derive(Subcommand)]
pub enum Command {
    /// Send the memories that were queued while the server could not be reached.
    Push(Push),
    /// Update the local copy that `recall` uses when the server cannot be reached.
    Pull {
        /// Only show what would change.
        #[arg(long)]
        dry_run: bool,
    },
    /// Show what `push` would send and what `pull` would change.
    Diff,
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
            let project = Checkout::here().as_ref().and_then(project_of);
            OfflineStore::of(&Server::find(None)?)
                .and_then(|store| fallback(&store, serde_json::to_value(input)?, project))
                // The cause may be one that lasts, such as a certificate.
                .inspect(|_| output::warn(&error.to_string()))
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

impl Command {
    pub async fn run(self, json: bool) -> Result<()> {
        let server = Server::find(None)?;
        let store = OfflineStore::of(&server)?;
        let (value, words) = match self {
            Self::Push(command) => return command.run(&store, json).await,
            Self::Pull { dry_run } => {
                let changes = store.pull(&server, dry_run).await?;
                (json!(changes), changes.describe(dry_run))
            }
            Self::Diff => {
                let queued = store.queued()?;
                let (pull, remote) = match store.pull(&server, true).await {
                    Err(error) if is_down(&error) => {
                        (Value::Null, format!("What has changed there is unknown: {error}."))
                    }
                    changes => changes.map(|it| (json!(it), it.describe(true)))?,
                };
                (json!({ "push": queued, "pull": pull }), describe(&queued) + &remote)
            }
        };
        if json { output::print_json(&value) } else { output::print(&words) }
    }
}

fn describe(queue: &[Queued]) -> String {
    let items = queue
        .iter()
        .map(|it| format!("> {}  {}\n", it.id, output::one_line(&it.memory.content, 90)));
    format!("To push: {}.\n{}", queue.len(), String::from_iter(items))
}

#[derive(Args)]
pub struct Push {
    /// Only show what would be sent.
    #[arg(long)]
    dry_run: bool,
    /// Also send what was queued under another key or sign-in, which may have been for another org.
    #[arg(long)]
    all: bool,
    /// First give this item another project.
    #[arg(long = "move", num_args = 2, value_names = ["ID", "PROJECT"], conflicts_with = "dry_run")]
    moved: Vec<String>,
    /// Delete this item instead of sending anything.
    #[arg(long, value_name = "ID", conflicts_with_all = ["dry_run", "all"])]
    drop: Option<String>,
}

impl Push {
    pub async fn run(self, store: &OfflineStore, json: bool) -> Result<()> {
        let say = |value: Value, words: &str| {
            if json { output::print_json(&value) } else { output::print(words) }
        };
        if let Some(id) = &self.drop {
            ensure!(store.has_queued(id), "nothing is queued as {id}");
            store.dequeue(id)?;
            return say(json!({ "dropped": id }), "Dropped.");
        }
        if let [id, project] = &self.moved[..] {
            let mut item = store
                .queued()?
                .into_iter()
                .find(|it| it.id == *id)
                .with_context(|| format!("nothing is queued as {id}"))?;
            item.memory.project = Some(project.parse()?);
            store.save_queued(&item)?;
        }
        let (queue, others): (Vec<_>, Vec<_>) = store
            .queued()?
            .into_iter()
            .partition(|it| self.all || it.credential == store.credential);
        if !others.is_empty() {
            eprintln!(
                "{} queued under another key or sign-in; --all sends those too.",
                output::count(others.len(), "memory was", "memories were")
            );
        }
        if self.dry_run || queue.is_empty() {
            return say(json!({ "to_push": queue, "results": [] }), &describe(&queue));
        }
        let client = Session::open(json).await?.client;
        let mut results = Vec::new();
        let mut words = String::new();
        let mut refused = 0;
        for item in &queue {
            match client.once(&item.id).call_raw(&item.memory).await {
                Ok(stored) => {
                    store.dequeue(&item.id)?;
                    words +=
                        &format!("{} is {}\n", item.id, stored["id"].as_str().unwrap_or_default());
                    results.push(json!({ "queued": item.id, "id": stored["id"] }));
                }
                Err(error) if error.is_outage() || error.code() == Some(Code::Unauthenticated) => {
                    return Err(error).context(format!(
                        "{} of {} are still queued",
                        queue.len() - results.len() + refused,
                        queue.len()
                    ));
                }
                Err(error) => {
                    words += &format!("{} was refused: {error}\n", item.id);
                    results.push(json!({ "queued": item.id, "error": error.to_string() }));
                    refused += 1;
                }
            }
        }
        say(json!({ "results": results }), &words)?;
        ensure!(
            refused == 0,
            "what was refused is still queued; `teamlore push --move ID PROJECT` redirects it, and `--drop ID` deletes it"
        );
        Ok(())
    }
}

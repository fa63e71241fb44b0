//! `teamlore push`, `pull` and `diff`, and what other commands do while the server cannot be reached.

use anyhow::{Context, Result, anyhow, ensure};
use clap::{Args, Subcommand};
use serde_json::{Value, json};
use teamlore_core::{Code, operation::Operation, projects::ProjectRef};

use crate::{
    agents::committed::project_of,
    checkout::Checkout,
    local::{OfflineStore, is_down, offline_queue::Queued},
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
    let from_server = async {
        // This session prints no reply.
        let json = false;
        online(&Session::open(json).await?.in_checkout().client).await
    };
    let outage = match from_server.await {
        Err(error) if is_down(&error) => error,
        reply => return reply,
    };
    let project = Checkout::here().as_ref().and_then(project_of);
    let reply = OfflineStore::of(&Server::find(None)?)
        .and_then(|store| fallback(&store, serde_json::to_value(input)?, project))
        .map_err(|failure| anyhow!("{failure:#} ({outage})"))?;
    // The cause is shown, since it may be one that lasts, such as a certificate.
    output::warn(&outage.to_string());
    Ok(reply)
}

/// Reminds the user of queued memories, because recall does not search them.
pub fn mention_queue() {
    let queued = Server::find(None).and_then(|server| OfflineStore::of(&server)?.queued());
    if let Ok(queued) = queued
        && !queued.is_empty()
    {
        let count = output::count(queued.len(), "queued memory", "queued memories");
        eprintln!("Not searched: {count}, until `teamlore push`.");
    }
}

impl Command {
    pub async fn run(self, json: bool) -> Result<()> {
        let server = Server::find(None)?;
        let store = OfflineStore::of(&server)?;
        match self {
            Self::Push(command) => command.run(&store, json).await,
            Self::Pull { dry_run } => {
                let changes = if dry_run {
                    store.preview_pull(&server).await?
                } else {
                    store.pull(&server).await?
                };
                print_json_or_text(json, json!(changes), &changes.describe(dry_run))
            }
            Self::Diff => {
                let queued = store.queued()?;
                let dry_run = true;
                let (pull_json, pull_text) = match store.preview_pull(&server).await {
                    Ok(changes) => (json!(changes), changes.describe(dry_run)),
                    Err(error) if is_down(&error) => {
                        (Value::Null, format!("What has changed there is unknown: {error}."))
                    }
                    Err(error) => return Err(error),
                };
                let text = describe(&queued) + &pull_text;
                print_json_or_text(json, json!({ "push": queued, "pull": pull_json }), &text)
            }
        }
    }
}

fn print_json_or_text(json: bool, value: Value, text: &str) -> Result<()> {
    if json { output::print_json(&value) } else { output::print(text) }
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
        if let Some(id) = &self.drop {
            ensure!(store.has_queued(id), "nothing is queued as {id}");
            store.dequeue(id)?;
            return print_json_or_text(json, json!({ "dropped": id }), "Dropped.");
        }
        for [id, project] in self.moved.as_chunks().0 {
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
            let value = json!({ "to_push": queue, "results": [] });
            return print_json_or_text(json, value, &describe(&queue));
        }
        send_queue(store, &queue, json).await
    }
}

/// An item that the server refuses stays queued, and does not stop the others.
async fn send_queue(store: &OfflineStore, queue: &[Queued], json: bool) -> Result<()> {
    let client = Session::open(json).await?.client;
    let mut results = Vec::new();
    let mut text = String::new();
    let mut still_queued = queue.len();
    for item in queue {
        match client.once(&item.id).call_raw(&item.memory).await {
            Ok(stored) => {
                store.dequeue(&item.id)?;
                still_queued -= 1;
                text += &format!("{} is {}\n", item.id, stored["id"].as_str().unwrap_or_default());
                results.push(json!({ "queued": item.id, "id": stored["id"] }));
            }
            Err(error) if error.is_outage() || error.code() == Some(Code::Unauthenticated) => {
                return Err(error)
                    .context(format!("{still_queued} of {} are still queued", queue.len()));
            }
            Err(error) => {
                text += &format!("{} was refused: {error}\n", item.id);
                results.push(json!({ "queued": item.id, "error": error.to_string() }));
            }
        }
    }
    print_json_or_text(json, json!({ "results": results }), &text)?;
    ensure!(
        still_queued == 0,
        "what was refused is still queued; `teamlore push --move ID PROJECT` redirects it, \
         and `--drop ID` deletes it"
    );
    Ok(())
}

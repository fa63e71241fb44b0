//! Memories that wait to be sent, a file for each.

use std::fs;

use anyhow::{Context, Result, ensure};
use chrono::{DateTime, Utc};
use clap::Args;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use teamlore_core::{
    Code, id::random_text, memories::Remember, operation::Parser, projects::ProjectRef,
};

use super::OfflineStore;
use crate::{logins::setting, output, session::Session};

#[derive(Serialize, Deserialize)]
pub struct Queued {
    /// Also sent as the `Idempotency-Key`, so that a repeated push stores the memory once.
    id: String,
    queued_at: DateTime<Utc>,
    credential: String,
    memory: Remember,
}

fn queue_file(id: &str) -> String {
    format!("queue/{id}.json")
}

pub fn describe(queue: &[Queued]) -> String {
    let items = queue
        .iter()
        .map(|it| format!("> {}  {}\n", it.id, output::one_line(&it.memory.content, 90)));
    format!("To push: {}.\n{}", queue.len(), String::from_iter(items))
}

impl OfflineStore {
    /// Queues a memory. It is first checked as the server would, so that no credential is written
    /// to disk.
    pub fn enqueue(&self, input: Value, project: Option<ProjectRef>) -> Result<Value> {
        ensure!(
            setting("GITHUB_ACTIONS").or(setting("GITLAB_CI")).is_none(),
            "a CI job's queue would be lost with its machine, so nothing is queued"
        );
        let mut memory = Parser::<Remember>::default().parse(input)?;
        memory.project = memory.project.or(project);
        let item = Queued {
            id: format!("que_{}", random_text(12)),
            queued_at: Utc::now(),
            credential: self.credential.clone(),
            memory,
        };
        self.write(&queue_file(&item.id), &item)?;
        let notice = format!(
            "The server is down or cannot store it now, so this is queued on this machine as {}. `teamlore push` sends it.",
            item.id
        );
        Ok(json!({ "queued": item.id, "notice": notice }))
    }

    /// Returns the memories queued under any credential, oldest first.
    pub fn queued(&self) -> Result<Vec<Queued>> {
        let mut queue = Vec::<Queued>::new();
        for entry in fs::read_dir(self.folder.join("queue")).into_iter().flatten() {
            if let Some(id) = entry?.file_name().to_str().and_then(|it| it.strip_suffix(".json")) {
                queue.extend(self.read(&queue_file(id))?);
            }
        }
        queue.sort_by_key(|it| it.queued_at);
        Ok(queue)
    }

    fn dequeue(&self, id: &str) -> Result<()> {
        let path = self.folder.join(queue_file(id));
        // A concurrent push may have removed the file already.
        Ok(fs::remove_file(&path)
            .or_else(|error| if path.exists() { Err(error) } else { Ok(()) })?)
    }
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
            ensure!(
                !id.contains(['/', '\\']) && store.folder.join(queue_file(id)).exists(),
                "nothing is queued as {id}"
            );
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
            store.write(&queue_file(id), &item)?;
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

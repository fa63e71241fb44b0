//! Whether a past decision reaches the briefing of a task that depends on it, on sde-bench's layout.

use std::{collections::BTreeSet, path::PathBuf};

use anyhow::Result;
use clap::Args;
use serde::Deserialize;
use teamlore_client::Client;
use teamlore_core::{
    id::MemoryId,
    search::briefing::Brief,
    sources::{
        commits::{LearnCommits, NewCommit},
        conversations::{Extract, Extracted, Message},
    },
    text::sha256,
};

use crate::{
    labelled::{Rate, confirm, read_lines},
    server::{Org, Server},
};

const PROJECT: &str = "example.com/bench/decisions";
/// The share of a decision's own words that the briefing must hold.
const DELIVERED_SHARE: f64 = 0.8;

#[derive(Args)]
pub struct Decisions {
    /// It holds tasks.jsonl and decoys.jsonl.
    folder: PathBuf,
    /// A git checkout, whose latest 800 commits surround the ones that matter.
    #[arg(long, value_name = "DIR")]
    history: Option<PathBuf>,
    /// Name each task that fails.
    #[arg(long)]
    explain: bool,
}

#[derive(Deserialize)]
struct Task {
    task_id: String,
    bug_report: String,
    policy: String,
    module: String,
    conversations: Vec<Vec<Message>>,
    decision_subject: Option<String>,
    decision_rationale: Option<String>,
}

#[derive(Deserialize)]
struct Decoy {
    messages: Vec<Message>,
}

fn words(text: &str) -> BTreeSet<String> {
    text.split(|c: char| !c.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(str::to_lowercase)
        .collect()
}

impl Task {
    fn commit_message(&self) -> Option<String> {
        let subject = self.decision_subject.as_ref()?;
        let rationale = self.decision_rationale.as_ref()?;
        Some(format!("{subject}\n\n{rationale}"))
    }

    /// It counts the words of the policy that its source has and its bug report lacks.
    fn is_delivered(&self, briefing: &str) -> bool {
        let said =
            self.conversations.iter().flatten().map(Message::text).chain(self.commit_message());
        let in_source = words(&Vec::from_iter(said).join(" "));
        let in_bug_report = words(&self.bug_report);
        let mut wanted = words(&self.policy);
        wanted.retain(|word| in_source.contains(word) && !in_bug_report.contains(word));
        let delivered = wanted.intersection(&words(briefing)).count();
        delivered as f64 >= DELIVERED_SHARE * wanted.len() as f64
    }
}

/// Stores a conversation whole, with its lessons, and confirms them all.
async fn keep(client: &Client, messages: &[Message]) -> Result<Extracted> {
    let input = Extract { messages: messages.into(), keep: true, ..Extract::default() };
    let kept = client.call(&input).await?;
    let lessons = kept.results.iter().filter_map(|lesson| lesson.id.as_ref());
    for id in kept.document.iter().chain(lessons) {
        confirm(client, id).await?;
    }
    Ok(kept)
}

impl Decisions {
    /// Counts in `rate` whether the task's briefing delivers its decision. Returns the briefing's memories.
    async fn brief(&self, client: &Client, task: &Task, rate: &mut Rate) -> Result<Vec<MemoryId>> {
        let briefing =
            client.call(&Brief { task: Some(task.bug_report.clone()), ..Brief::default() }).await?;
        let is_delivered = task.is_delivered(&briefing.text);
        rate.count(is_delivered);
        if !is_delivered && self.explain {
            println!("{}: {}\n{}", task.task_id, task.policy, briefing.text);
        }
        Ok(briefing.memory_ids)
    }

    async fn conversations(&self, server: &Server, tasks: &[Task]) -> Result<()> {
        let client = server.org("conversations").await?.client;
        let decoys = read_lines::<Decoy>(&self.folder.join("decoys.jsonl"))?;
        let mut drafts = 0;
        for decoy in &decoys {
            drafts += keep(&client, &decoy.messages).await?.results.len();
        }
        println!("Drafts from {} decoys: {drafts}", decoys.len());

        let mut delivered = Rate::default();
        let mut amendment_first = Rate::default();
        // An amended task retells another's subject, so those come once the others have been asked.
        for conversations in [1, 2] {
            let mut stored = Vec::new();
            for task in tasks.iter().filter(|task| task.conversations.len() == conversations) {
                let mut documents = Vec::new();
                for messages in &task.conversations {
                    documents.extend(keep(&client, messages).await?.document);
                }
                stored.push((task, documents));
            }
            server.finish_background_work().await?;
            for (task, documents) in stored {
                let told = self.brief(&client, task, &mut delivered).await?;
                if conversations > 1 {
                    let first_told = told.iter().find(|id| documents.contains(id));
                    let amendment = documents.last();
                    amendment_first.count(first_told == amendment);
                }
            }
        }
        println!(
            "Conversations: delivered {delivered}; \
             the amendment is there and first in {amendment_first}"
        );
        Ok(())
    }

    async fn commits(&self, server: &Server, tasks: &[Task]) -> Result<()> {
        let Org { client, key, .. } = server.org("commits").await?;
        let client = client.in_project(Some(PROJECT.parse()?));
        if let Some(checkout) = &self.history {
            let learned = server
                .command(&key)?
                .current_dir(checkout)
                .args(["learn", "--limit", "800", "--project", PROJECT])
                .output()?;
            anyhow::ensure!(
                learned.status.success(),
                "{}",
                String::from_utf8_lossy(&learned.stderr)
            );
        }
        let commit = |task: &Task| {
            Some(NewCommit {
                commit: hex::encode(sha256(&task.task_id)),
                committed_at: "2026-01-01T00:00:00Z".parse().ok()?,
                message: task.commit_message()?,
                paths: vec![task.module.clone()],
            })
        };
        let commits = tasks.iter().filter_map(commit).collect();
        client.call(&LearnCommits { project: None, commits }).await?;
        server.finish_background_work().await?;
        let mut delivered = Rate::default();
        for task in tasks.iter().filter(|task| task.commit_message().is_some()) {
            self.brief(&client, task, &mut delivered).await?;
        }
        println!("Commits: delivered {delivered}");
        Ok(())
    }

    pub async fn run(self) -> Result<()> {
        let tasks = read_lines(&self.folder.join("tasks.jsonl"))?;
        let server = Server::start(None).await?;
        self.conversations(&server, &tasks).await?;
        self.commits(&server, &tasks).await
    }
}

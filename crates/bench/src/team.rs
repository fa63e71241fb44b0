//! How far an agent can trust what it is told, on one team's labelled memories, writes, queries and prompts.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use clap::Args;
use serde::Deserialize;
use serde_json::{Value, json};
use teamlore_client::Client;
use teamlore_core::{
    id::MemoryId,
    memories::{BrowseMemory, ForgetMemory, Kind, Remember},
    search::briefing::{Brief, Briefing, Occasion},
    sources::imports::ImportFile,
};
use teamlore_models::count_tokens;

use crate::{
    labelled::{Rate, confirm, read_lines},
    server::{Org, Server},
};

#[derive(Args)]
pub struct Team {
    /// It holds memories.jsonl, writes.jsonl and queries.jsonl.
    folder: PathBuf,
    /// More queries, each with the keys that are `relevant`.
    #[arg(long, value_name = "FILE")]
    queries: Vec<PathBuf>,
    /// Prompts to an agent, in the same form.
    #[arg(long, value_name = "FILE")]
    prompts: Vec<PathBuf>,
    /// A folder of instruction files, which should raise no conflict.
    #[arg(long, value_name = "DIR")]
    instructions: Option<PathBuf>,
    /// Print each mistake. Do not use it on a held-out set.
    #[arg(long)]
    explain: bool,
}

#[derive(Deserialize)]
struct Stored {
    key: String,
    kind: Kind,
    content: String,
    #[serde(default)]
    when: Vec<String>,
}

/// A new text. If it is labelled `update` or `duplicate`, `old_key` names the memory that it is that of.
#[derive(Deserialize)]
struct Write {
    label: String,
    old_key: Option<String>,
    new: String,
}

#[derive(Deserialize)]
struct Query {
    #[serde(alias = "prompt")]
    query: String,
    relevant: Vec<String>,
}

struct Run<'a> {
    options: &'a Team,
    server: &'a Server,
    org: Org,
    /// Each stored memory's key in the labelled files.
    keys: HashMap<MemoryId, String>,
}

impl Run<'_> {
    fn is_among(&self, id: &MemoryId, keys: &[String]) -> bool {
        self.keys.get(id).is_some_and(|key| keys.contains(key))
    }

    fn count(&self, rate: &mut Rate, is_right: bool, what: &str) {
        rate.count(is_right);
        if !is_right && self.options.explain {
            println!("  wrong: {what}");
        }
    }

    async fn store_memories(&mut self) -> Result<()> {
        let client = &self.org.client;
        let mut with_candidates = Rate::default();
        let memories = read_lines(&self.options.folder.join("memories.jsonl"))?;
        for Stored { key, kind, content, when } in memories {
            let input = Remember { content, when, kind: Some(kind), ..Remember::default() };
            let stored = client.call(&input).await?;
            with_candidates.count(!stored.candidates.is_empty());
            confirm(client, &stored.id).await?;
            self.keys.insert(stored.id, key);
        }
        println!(
            "Distinct memories: {} conflict, and {with_candidates} were shown candidates",
            count_conflicts(client).await?
        );
        Ok(())
    }

    async fn queries(&self, file: &Path) -> Result<()> {
        let queries = read_lines::<Query>(file)?;
        let mut answered = Rate::default();
        let mut declined = Rate::default();
        let mut tokens = 0;
        for Query { query, relevant } in &queries {
            let text =
                self.server.call_tool(&self.org.key, "recall", json!({ "query": query })).await?;
            tokens += count_tokens(&text);
            let reply: Value = serde_json::from_str(&text)?;
            let hits = reply["results"].as_array().context("no results")?;
            let strong: Vec<MemoryId> = hits
                .iter()
                .filter(|hit| hit["match"] == "strong")
                .filter_map(|hit| hit["id"].as_str()?.parse().ok())
                .collect();
            if relevant.is_empty() {
                self.count(&mut declined, strong.is_empty(), query);
            } else {
                let is_in_top_three = strong.iter().take(3).any(|id| self.is_among(id, relevant));
                self.count(&mut answered, is_in_top_three, query);
            }
        }
        let tokens = tokens / queries.len().max(1);
        println!(
            "{}: a strong right hit for {answered}; no strong hit for {declined}; \
             {tokens} tokens a call",
            file.display()
        );
        Ok(())
    }

    async fn prompts(&self, file: &Path) -> Result<()> {
        let brief = async |occasion, task: Option<&String>| -> Result<Briefing> {
            let input = Brief { task: task.cloned(), occasion, ..Brief::default() };
            Ok(self.org.client.call(&input).await?)
        };
        let mut relevant_told = Rate::default();
        let mut helped = Rate::default();
        let mut silent = Rate::default();
        let mut briefed = Rate::default();
        let mut tokens = 0;
        let mut tasks = 0;
        for Query { query, relevant } in read_lines(file)? {
            let told = brief(Some(Occasion::Prompt), Some(&query)).await?;
            for id in &told.memory_ids {
                self.count(&mut relevant_told, self.is_among(id, &relevant), &query);
            }
            if relevant.is_empty() {
                silent.count(told.text.is_empty());
                continue;
            }
            helped.count(told.memory_ids.iter().any(|id| self.is_among(id, &relevant)));
            let when_asked = brief(None, Some(&query)).await?;
            briefed.count(when_asked.memory_ids.iter().any(|id| self.is_among(id, &relevant)));
            tokens += told.tokens;
            tasks += 1;
        }
        let start = brief(Some(Occasion::Start), None).await?.tokens;
        println!(
            "{}: unasked, relevant {relevant_told}, tasks helped {helped}, \
             idle prompts silent {silent}; \
             {start} tokens at the start and {} a task; `context` helps {briefed}",
            file.display(),
            tokens / tasks.max(1)
        );
        Ok(())
    }

    async fn writes(&self) -> Result<()> {
        let client = &self.org.client;
        let mut updates = Rate::default();
        let mut repeats = Rate::default();
        let mut raised = Rate::default();
        let mut false_alarms = Rate::default();
        let writes = read_lines(&self.options.folder.join("writes.jsonl"))?;
        for Write { label, old_key, new } in writes {
            let stored =
                client.call(&Remember { content: new.clone(), ..Remember::default() }).await?;
            let old = Vec::from_iter(old_key);
            let is_shown = stored.candidates.iter().any(|it| self.is_among(&it.id, &old));
            let is_true_conflict = |id: &MemoryId| label == "update" && self.is_among(id, &old);
            false_alarms.count(stored.conflicts.iter().any(|it| !is_true_conflict(&it.id)));
            match label.as_str() {
                "update" => {
                    self.count(&mut updates, is_shown, &new);
                    raised.count(stored.conflicts.iter().any(|it| is_true_conflict(&it.id)));
                }
                "duplicate" => self.count(&mut repeats, is_shown, &new),
                _ => {}
            }
            // It is forgotten, so that each write meets only the labelled memories.
            client
                .call(&ForgetMemory { id: stored.id, version: stored.version, reason: None })
                .await?;
        }
        println!(
            "Among the candidates: the outdated memory for {updates} updates, \
             the original for {repeats} repeats"
        );
        println!("Conflicts raised: on {raised} updates; falsely on {false_alarms} writes");
        Ok(())
    }
}

async fn count_conflicts(client: &Client) -> Result<Rate> {
    let mut conflicting = Rate::default();
    let mut input = BrowseMemory::default();
    loop {
        let page = client.call(&input).await?;
        for memory in page.items {
            conflicting.count(!memory.conflicts_with.is_empty());
        }
        let Some(cursor) = page.next_cursor else { return Ok(conflicting) };
        input.cursor = Some(cursor);
    }
}

async fn import_instructions(server: &Server, folder: &Path) -> Result<()> {
    let client = server.org("instructions").await?.client;
    for file in fs::read_dir(folder)? {
        let file = file?;
        let path = format!("{}/AGENTS.md", file.file_name().to_string_lossy());
        let text = fs::read_to_string(file.path())?;
        client.call(&ImportFile { path, text, apply: true, ..ImportFile::default() }).await?;
    }
    server.finish_background_work().await?;
    println!(
        "Instruction files, all in one org: {} memories conflict",
        count_conflicts(&client).await?
    );
    Ok(())
}

impl Team {
    pub async fn run(self) -> Result<()> {
        let server = Server::start(None).await?;
        let mut run = Run {
            options: &self,
            server: &server,
            org: server.org("team").await?,
            keys: HashMap::new(),
        };
        run.store_memories().await?;
        run.queries(&self.folder.join("queries.jsonl")).await?;
        for file in &self.queries {
            run.queries(file).await?;
        }
        for file in &self.prompts {
            run.prompts(file).await?;
        }
        run.writes().await?;
        if let Some(folder) = &self.instructions {
            import_instructions(&server, folder).await?;
        }
        Ok(())
    }
}

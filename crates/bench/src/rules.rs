//! How often the rules that find conflicts and extract lessons are right, on labelled examples.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use teamlore_core::{memories::Remember, sources::conversations::Extract};

use crate::server::Server;

#[derive(Deserialize)]
struct Pair {
    a: String,
    b: String,
    conflict: bool,
}

#[derive(Deserialize)]
struct Conversation {
    name: String,
    messages: Value,
    /// The facts worth keeping. Each is a list of phrases, of which a lesson must contain one.
    keep: Vec<Vec<String>>,
}

#[derive(Default)]
struct Rate {
    hits: usize,
    total: usize,
}

impl Rate {
    fn count(&mut self, is_hit: bool) {
        self.hits += usize::from(is_hit);
        self.total += 1;
    }
}

impl std::fmt::Display for Rate {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} of {}", self.hits, self.total)
    }
}

fn read_lines<T: DeserializeOwned>(file: &Path) -> Result<Vec<T>> {
    let text =
        fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
    let parse = |(line, number): (&str, usize)| {
        serde_json::from_str(line).with_context(|| format!("{}, line {number}", file.display()))
    };
    text.lines().zip(1..).map(parse).collect()
}

pub async fn conflicts(files: &[PathBuf]) -> Result<()> {
    let server = Server::start(None).await?;
    for (file_number, file) in files.iter().enumerate() {
        let client = server.org(&format!("conflicts-{file_number}")).await?.client;
        let mut found = Rate::default();
        let mut false_alarms = Rate::default();
        for (number, pair) in read_lines::<Pair>(file)?.into_iter().enumerate() {
            // Each pair has a project of its own, so that it is compared with no other pair.
            let project = format!("example.com/pairs/{number}");
            let remember = |content: &str| {
                anyhow::Ok(Remember {
                    content: content.into(),
                    project: Some(project.parse()?),
                    ..Remember::default()
                })
            };
            client.call(&remember(&pair.a)?).await?;
            let second = client.call(&remember(&pair.b)?).await?;
            let rate = if pair.conflict { &mut found } else { &mut false_alarms };
            rate.count(!second.conflicts.is_empty());
        }
        println!("{}: found {found} conflicts; false alarms on {false_alarms}", file.display());
    }
    Ok(())
}

fn states(lesson: &str, phrases: &[String]) -> bool {
    let plain = |text: &str| text.to_lowercase().replace('*', "");
    phrases.iter().any(|phrase| plain(lesson).contains(&plain(phrase)))
}

pub async fn extraction(files: &[PathBuf], explain: bool) -> Result<()> {
    let server = Server::start(None).await?;
    let client = server.org("extraction").await?.client;
    for file in files {
        let mut precision = Rate::default();
        let mut recall = Rate::default();
        for Conversation { name, messages, keep } in read_lines(file)? {
            let reply = client
                .call(&serde_json::from_value::<Extract>(
                    json!({ "messages": messages, "dry_run": true }),
                )?)
                .await?;
            let lessons = reply.results;
            for lesson in &lessons {
                let is_wanted = keep.iter().any(|phrases| states(&lesson.content, phrases));
                precision.count(is_wanted);
                if explain && !is_wanted {
                    println!("{name}: not worth keeping: {}", lesson.content);
                }
            }
            for phrases in &keep {
                let is_found = lessons.iter().any(|lesson| states(&lesson.content, phrases));
                recall.count(is_found);
                if explain && !is_found {
                    println!("{name}: missed: {phrases:?}");
                }
            }
        }
        println!("{}: precision {precision}, recall {recall}", file.display());
    }
    Ok(())
}

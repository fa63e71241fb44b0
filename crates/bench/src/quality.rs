//! Retrieval quality: store a set's documents, ask its queries, and score the answers.

use std::{
    collections::{BTreeMap, HashMap},
    path::PathBuf,
    time::Instant,
};

use anyhow::Result;
use indicatif::ProgressBar;
use serde_json::json;
use teamlore_client::Client;
use teamlore_core::{
    id::MemoryId,
    limits,
    memories::{BatchResult, Kind, RememberBatch},
    search::recall::{Depth, Recall},
    text::shorten,
};

use crate::{
    beir::{Judgements, Set, Text},
    server::Server,
};

/// How many results are scored: the 10 of nDCG@10 and recall@10.
const CUTOFF: usize = 10;

/// The documents that each memory stands for; equal texts share one.
type DocumentsByMemory<'a> = HashMap<MemoryId, Vec<&'a str>>;

#[derive(Clone, Copy, Default)]
struct Scores {
    ndcg: f64,
    recall: f64,
    ms: f64,
}

impl Scores {
    /// Adds one of the `count` values that this is the mean of.
    fn add_to_mean(&mut self, one: Self, count: usize) {
        self.ndcg += one.ndcg / count as f64;
        self.recall += one.recall / count as f64;
        self.ms += one.ms / count as f64;
    }

    fn columns(self) -> String {
        format!("{:>9.3}{:>11.3}{:>6.0}", self.ndcg, self.recall, self.ms)
    }
}

pub async fn run(folders: &[PathBuf], thorough: bool) -> Result<()> {
    let sets: Vec<Set> = folders.iter().map(|folder| Set::load(folder)).collect::<Result<_>>()?;
    let server = Server::start(None).await?;
    let depths: &[Depth] = if thorough { &[Depth::Fast, Depth::Thorough] } else { &[Depth::Fast] };
    println!(
        "{:<12}{:<10}{:>10}{:>9}{:>9}{:>11}{:>6}",
        "set", "depth", "documents", "queries", "nDCG@10", "recall@10", "ms"
    );
    let mut means = vec![Scores::default(); depths.len()];
    for (number, (folder, set)) in folders.iter().zip(&sets).enumerate() {
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        let documents = set.documents.len();
        let queries = set.queries.len();
        let by_depth = measure(&server, number, set, depths).await?;
        for (index, scores) in by_depth.into_iter().enumerate() {
            let depth = format!("{:?}", depths[index]);
            println!("{name:<12}{depth:<10}{documents:>10}{queries:>9}{}", scores.columns());
            means[index].add_to_mean(scores, sets.len());
        }
    }
    for (depth, mean) in depths.iter().zip(means) {
        println!("{:<12}{:<29}{}", "mean", format!("{depth:?}"), mean.columns());
    }
    Ok(())
}

/// Returns the set's mean scores at each of `depths`. Each group of documents gets an org of its own.
async fn measure(
    server: &Server,
    number: usize,
    set: &Set,
    depths: &[Depth],
) -> Result<Vec<Scores>> {
    let mut groups = BTreeMap::<_, Vec<&Text>>::new();
    for document in &set.documents {
        groups.entry(&document.metadata.group).or_default().push(document);
    }
    let progress = ProgressBar::new((set.documents.len() + set.queries.len()) as u64);
    let mut means = vec![Scores::default(); depths.len()];
    for (index, (group, documents)) in groups.into_iter().enumerate() {
        let client = server.org(&format!("set-{number}-{index}")).await?.client;
        let stored = store(&client, &documents, &progress).await?;
        server.finish_background_work().await?;
        let queries = set.queries.iter().filter(|(query, _)| query.metadata.group == *group);
        for (query, judgements) in queries {
            for (&depth, mean) in depths.iter().zip(&mut means) {
                let scores = ask(&client, &query.text, depth, &stored, judgements).await?;
                mean.add_to_mean(scores, set.queries.len());
            }
            progress.inc(1);
        }
    }
    progress.finish_and_clear();
    Ok(means)
}

/// Asks one query, and scores the answer.
async fn ask(
    client: &Client,
    query: &str,
    depth: Depth,
    stored: &DocumentsByMemory<'_>,
    judgements: &Judgements,
) -> Result<Scores> {
    let started = Instant::now();
    let input = Recall { query: query.into(), depth: Some(depth), ..Recall::default() };
    let hits = client.call(&input).await?;
    anyhow::ensure!(!hits.keyword_only && !hits.not_reranked, "a model is down");
    let found: Vec<&str> =
        hits.results.iter().flat_map(|hit| &stored[&hit.id]).copied().take(CUTOFF).collect();
    Ok(Scores {
        ndcg: ndcg(&found, judgements),
        recall: recall(&found, judgements),
        ms: started.elapsed().as_secs_f64() * 1_000.0,
    })
}

/// A document that is refused counts as a miss.
async fn store<'a>(
    client: &Client,
    documents: &[&'a Text],
    progress: &ProgressBar,
) -> Result<DocumentsByMemory<'a>> {
    let mut stored = DocumentsByMemory::new();
    for batch in documents.chunks(100) {
        let item = |document: &&Text| {
            let title = document.title.as_ref().map(|title| shorten(title, limits::TITLE_CHARS));
            let is_long = document.text.chars().count() > limits::CONTENT_CHARS;
            let kind = is_long.then_some(Kind::Document);
            json!({ "title": title, "content": document.text, "kind": kind })
        };
        let reply = client.call(&RememberBatch { items: batch.iter().map(item).collect() }).await?;
        for (document, result) in batch.iter().zip(reply.results) {
            match result {
                BatchResult::Stored(memory) => {
                    stored.entry(memory.id).or_default().push(&document.id)
                }
                BatchResult::Failed { error } => {
                    progress.suspend(|| eprintln!("{} was refused: {}", document.id, error.detail));
                }
            }
        }
        progress.inc(batch.len() as u64);
    }
    Ok(stored)
}

fn ndcg(found: &[&str], judgements: &Judgements) -> f64 {
    let discounted = |gains: Vec<f64>| -> f64 {
        let ranked = gains.iter().take(CUTOFF).zip(1..);
        ranked.map(|(gain, rank)| gain / f64::from(rank + 1).log2()).sum()
    };
    let mut ideal: Vec<f64> = judgements.values().copied().collect();
    ideal.sort_by(|a, b| b.total_cmp(a));
    let gains = found.iter().map(|&id| judgements.get(id).copied().unwrap_or(0.0));
    discounted(gains.collect()) / discounted(ideal)
}

fn recall(found: &[&str], judgements: &Judgements) -> f64 {
    found.iter().filter(|&&id| judgements.contains_key(id)).count() as f64 / judgements.len() as f64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scores_match_a_worked_example() {
        let judgements = Judgements::from([("a".into(), 2.0), ("b".into(), 1.0)]);
        assert_eq!(ndcg(&["a", "b"], &judgements), 1.0);
        // (2 / log2 3) / (2 + 1 / log2 3)
        assert!((ndcg(&["x", "a"], &judgements) - 0.4796).abs() < 1e-4);
        assert_eq!(recall(&["x", "a"], &judgements), 0.5);
    }
}

//! Retrieval quality: store a set's documents, ask its queries, and score the answers.

use std::{
    collections::{BTreeMap, HashMap},
    path::PathBuf,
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

const DEPTH: usize = 10;

pub async fn run(folders: &[PathBuf], thorough: bool) -> Result<()> {
    let sets: Vec<Set> = folders.iter().map(|folder| Set::load(folder)).collect::<Result<_>>()?;
    let server = Server::start(None).await?;
    let depths = &[Depth::Fast, Depth::Thorough][..=usize::from(thorough)];
    println!(
        "{:<12}{:<10}{:>10}{:>9}{:>9}{:>11}{:>6}",
        "set", "depth", "documents", "queries", "nDCG@10", "recall@10", "ms"
    );
    let mut means = vec![[0.0; 3]; depths.len()];
    for (number, (folder, set)) in folders.iter().zip(&sets).enumerate() {
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        for ((depth, figures), mean) in
            depths.iter().zip(measure(&server, number, set, depths).await?).zip(&mut means)
        {
            let ([ndcg, recall, ms], documents, queries) =
                (figures, set.documents.len(), set.queries.len());
            println!(
                "{name:<12}{:<10}{documents:>10}{queries:>9}{ndcg:>9.3}{recall:>11.3}{ms:>6.0}",
                format!("{depth:?}")
            );
            mean.iter_mut()
                .zip(figures)
                .for_each(|(mean, figure)| *mean += figure / sets.len() as f64);
        }
    }
    for (depth, [ndcg, recall, ms]) in depths.iter().zip(means) {
        println!("{:<12}{:<29}{ndcg:>9.3}{recall:>11.3}{ms:>6.0}", "mean", format!("{depth:?}"));
    }
    Ok(())
}

/// Each group of documents gets an org of its own.
async fn measure(
    server: &Server,
    number: usize,
    set: &Set,
    depths: &[Depth],
) -> Result<Vec<[f64; 3]>> {
    let mut groups = BTreeMap::<_, Vec<&Text>>::new();
    for document in &set.documents {
        groups.entry(&document.metadata.group).or_default().push(document);
    }
    let progress = ProgressBar::new((set.documents.len() + set.queries.len()) as u64);
    let mut means = vec![[0.0; 3]; depths.len()];
    for (index, (group, documents)) in groups.into_iter().enumerate() {
        let client = server.org(&format!("set-{number}-{index}")).await?.client;
        let stored = store(&client, &documents, &progress).await?;
        server.finish_background_work().await?;
        for (query, judgements) in set.queries.iter().filter(|it| it.0.metadata.group == *group) {
            for (&depth, mean) in depths.iter().zip(&mut means) {
                let started = std::time::Instant::now();
                let hits = client
                    .call(&Recall {
                        query: query.text.clone(),
                        depth: Some(depth),
                        ..Recall::default()
                    })
                    .await?;
                anyhow::ensure!(!hits.keyword_only && !hits.not_reranked, "a model is down");
                let found: Vec<&str> = hits
                    .results
                    .iter()
                    .flat_map(|hit| &stored[&hit.id])
                    .copied()
                    .take(DEPTH)
                    .collect();
                let figures = [
                    ndcg(&found, judgements),
                    recall(&found, judgements),
                    started.elapsed().as_secs_f64() * 1_000.0,
                ];
                mean.iter_mut()
                    .zip(figures)
                    .for_each(|(mean, figure)| *mean += figure / set.queries.len() as f64);
            }
            progress.inc(1);
        }
    }
    progress.finish_and_clear();
    Ok(means)
}

/// The documents that each memory stands for; equal texts share one. A refused one counts as a miss.
async fn store<'a>(
    client: &Client,
    documents: &[&'a Text],
    progress: &ProgressBar,
) -> Result<HashMap<MemoryId, Vec<&'a str>>> {
    let mut stored = HashMap::<MemoryId, Vec<&str>>::new();
    for batch in documents.chunks(100) {
        let item = |document: &&Text| {
            let title = document.title.as_ref().map(|title| shorten(title, limits::TITLE_CHARS));
            let long = document.text.chars().count() > limits::CONTENT_CHARS;
            json!({ "title": title, "content": document.text, "kind": long.then_some(Kind::Document) })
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
        gains.iter().take(DEPTH).zip(2..).map(|(gain, rank)| gain / f64::from(rank).log2()).sum()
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

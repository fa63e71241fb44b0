//! What is particular to one embedding model: its name, its prefixes, and how its cosines are spread.

use std::sync::Arc;

use anyhow::{Result, ensure};
use teamlore_core::{
    search::vectors::{Scale, Script, dot},
    text::sha256,
};
use tokio::sync::OnceCell;

use crate::{Embedder, Priority};

/// Each line has a statement, the same in other words, and a query that it answers, with tabs between.
const PROBES: &str = include_str!("probes.txt");

/// Texts that have nothing to do with each other. A model that cannot read them finds them all alike.
const FOREIGN: [(Script, [&str; TEXTS_PER_SCRIPT]); 2] = [
    (
        Script::Cjk,
        [
            "支払いに失敗した場合は三回まで再試行します。",
            "ログの時刻はすべて協定世界時です。",
            "大きな画像を縮小するとメモリが足りなくなります。",
        ],
    ),
    (
        Script::Other,
        [
            "Неудачный платёж повторяется три раза.",
            "Время в журналах указано по Гринвичу.",
            "На больших фотографиях не хватает памяти.",
        ],
    ),
];

const TEXTS_PER_SCRIPT: usize = 3;

/// Unrelated texts that seem closer than this, on the standard scale, have not been understood.
const MAX_UNRELATED: f32 = 0.35;

/// What some models want before each text, such as `query: ` and `passage: `.
#[derive(Clone, Debug, Default)]
pub struct Prefixes {
    pub query: String,
    pub passage: String,
}

#[derive(Clone, Debug)]
pub struct Calibration {
    pub dimensions: usize,
    /// For the cosine between a query and a passage.
    pub queries: Scale,
    /// For the cosine between two passages.
    pub passages: Scale,
    pub unreadable: Vec<Script>,
}

pub struct Profile {
    /// Stored with every vector, because those of different models cannot be compared.
    pub name: Arc<str>,
    pub prefixes: Prefixes,
    calibration: OnceCell<Calibration>,
}

impl Profile {
    pub fn new(model: &str, prefixes: Prefixes) -> Self {
        // Another prefix gives other vectors, as another model would.
        let name = match prefixes.passage.as_str() {
            "" => model.into(),
            prefix => format!("{model}+{}", hex::encode(&sha256(prefix)[..2])).into(),
        };
        Self { name, prefixes, calibration: OnceCell::new() }
    }
}

/// Measures the model the first time that it is asked for, on a few texts whose relations are known.
pub async fn calibration(embedder: &dyn Embedder) -> Result<&Calibration> {
    embedder.profile().calibration.get_or_try_init(|| measure(embedder)).await
}

fn median(cosines: impl Iterator<Item = f32>) -> f32 {
    let mut cosines = Vec::from_iter(cosines);
    cosines.sort_by(f32::total_cmp);
    cosines[cosines.len() / 2]
}

/// The median cosine of the vectors at the same place in the two lists.
fn related_cosine(left: &[Vec<f32>], right: &[Vec<f32>]) -> f32 {
    median(left.iter().zip(right).map(|(a, b)| dot(a, b)))
}

/// The median cosine of the vectors at different places in the two lists.
fn unrelated_cosine(left: &[Vec<f32>], right: &[Vec<f32>]) -> f32 {
    let pairs = (0..left.len()).flat_map(|a| (0..right.len()).map(move |b| (a, b)));
    median(pairs.filter(|(a, b)| a != b).map(|(a, b)| dot(&left[a], &right[b])))
}

async fn measure(embedder: &dyn Embedder) -> Result<Calibration> {
    let Prefixes { query, passage } = &embedder.profile().prefixes;
    let mut texts = Vec::new();
    for (column, prefix) in [passage, passage, query].into_iter().enumerate() {
        let cells = PROBES.lines().filter_map(|line| line.split('\t').nth(column));
        texts.extend(cells.map(|text| format!("{prefix}{text}")));
    }
    let wanted = texts.len();
    let vectors = embedder.embed(texts, Priority::Query).await?;
    ensure!(vectors.len() == wanted, "it gave {} vectors for {wanted} texts", vectors.len());

    let count = PROBES.lines().count();
    let (statements, rest) = vectors.split_at(count);
    let (rewordings, queries) = rest.split_at(count);
    let passages = Scale::of_passages(
        unrelated_cosine(rewordings, statements),
        related_cosine(rewordings, statements),
    );
    let unreadable = unreadable_scripts(embedder, passages).await;
    Ok(Calibration {
        dimensions: vectors[0].len(),
        queries: Scale::of_queries(
            unrelated_cosine(queries, statements),
            related_cosine(queries, statements),
        ),
        passages,
        unreadable,
    })
}

async fn unreadable_scripts(embedder: &dyn Embedder, scale: Scale) -> Vec<Script> {
    let prefix = &embedder.profile().prefixes.passage;
    let texts = FOREIGN.iter().flat_map(|(_, texts)| texts).map(|text| format!("{prefix}{text}"));
    // A model that refuses these texts will refuse others like them, and its caller copes with that.
    let vectors = embedder.embed(texts.collect(), Priority::Query).await.unwrap_or_default();
    let mut unreadable = Vec::new();
    for ((script, _), vectors) in FOREIGN.iter().zip(vectors.chunks_exact(TEXTS_PER_SCRIPT)) {
        if scale.apply(unrelated_cosine(vectors, vectors)) > MAX_UNRELATED {
            unreadable.push(*script);
        }
    }
    unreadable
}

//! Reads a retrieval set in the BEIR layout.

use std::{collections::HashMap, fs, path::Path};

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;

/// A document or a query.
#[derive(Deserialize)]
pub struct Text {
    #[serde(rename = "_id")]
    pub id: String,
    pub title: Option<String>,
    pub text: String,
    #[serde(default)]
    pub metadata: Metadata,
}

#[derive(Default, Deserialize)]
pub struct Metadata {
    /// A query searches only the documents of its group.
    pub group: Option<String>,
}

/// A query's relevant documents, and how relevant each is.
pub type Judgements = HashMap<String, f64>;

pub struct Set {
    pub documents: Vec<Text>,
    pub queries: Vec<(Text, Judgements)>,
}

fn read(path: &Path) -> Result<String> {
    let text =
        fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

pub fn texts(path: &Path) -> Result<Vec<Text>> {
    let texts: Result<_, _> =
        serde_json::Deserializer::from_str(&read(path)?).into_iter().collect();
    texts.with_context(|| format!("cannot read {}", path.display()))
}

fn judgements(path: &Path) -> Result<HashMap<String, Judgements>> {
    let mut judged = HashMap::<String, Judgements>::new();
    for (index, line) in read(path)?.lines().enumerate() {
        let line = line.trim();
        if line.is_empty() {
            continue;
        }
        let malformed = || {
            anyhow!("{}:{}: expected a query, a document and a score", path.display(), index + 1)
        };
        let cells: Vec<&str> = line.split('\t').collect();
        let [query, document, score] = cells[..] else { return Err(malformed()) };
        let score: f64 = match score.parse() {
            Ok(score) => score,
            // The first line may be a heading.
            Err(_) if index == 0 => continue,
            Err(_) => return Err(malformed()),
        };
        if score > 0.0 {
            judged.entry(query.into()).or_default().insert(document.into(), score);
        }
    }
    Ok(judged)
}

impl Set {
    pub fn load(folder: &Path) -> Result<Self> {
        let test_split = folder.join("qrels/test.tsv");
        let qrels = if test_split.exists() { test_split } else { folder.join("qrels.tsv") };
        let mut judged = judgements(&qrels)?;
        let queries: Vec<_> = texts(&folder.join("queries.jsonl"))?
            .into_iter()
            .filter_map(|query| judged.remove(&query.id).map(|judgements| (query, judgements)))
            .collect();
        ensure!(!queries.is_empty(), "{} has no judged query", folder.display());
        Ok(Self { documents: texts(&folder.join("corpus.jsonl"))?, queries })
    }
}

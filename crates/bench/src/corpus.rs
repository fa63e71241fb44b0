//! Memories and queries from a file of short lines.

use std::path::Path;

use anyhow::{Result, ensure};
use itertools::Itertools;
use rand::{SeedableRng, rngs::StdRng, seq::SliceRandom};

use crate::beir;

const QUERY_LINES: usize = 6_000;
const MIN_LINES: usize = 5 * QUERY_LINES;

pub struct Corpus {
    lines: Vec<String>,
    /// Lines that no memory holds.
    queries: Vec<String>,
    asked: usize,
}

impl Corpus {
    pub fn load(path: &Path) -> Result<Self> {
        let mut lines = Vec::from_iter(beir::texts(path)?.into_iter().map(|it| it.text));
        lines.sort();
        lines.dedup();
        ensure!(
            lines.len() > MIN_LINES,
            "{} needs over {MIN_LINES} different lines",
            path.display()
        );
        lines.shuffle(&mut StdRng::seed_from_u64(1));
        // A line is often a description and then a command, and people ask in words.
        let mut queries = Vec::from_iter(
            lines
                .drain(..QUERY_LINES)
                .map(|line| line.split(": `").next().unwrap_or_default().to_owned()),
        );
        queries.sort();
        queries.dedup();
        queries.shuffle(&mut StdRng::seed_from_u64(2));
        Ok(Self { lines, queries, asked: 0 })
    }

    /// Each line alone, and when those run out, pairs of them.
    pub fn memory(&self, number: usize) -> String {
        let round = number / self.lines.len();
        let at = number % self.lines.len();
        match round {
            0 => self.lines[at].clone(),
            _ => format!("{}\n{}", self.lines[at], self.lines[(at + round) % self.lines.len()]),
        }
    }

    /// About 300 words, the size that agents write.
    pub fn long_memory(&self, number: usize) -> String {
        const MAX_WORDS: usize = 305;
        const LINES_APART: usize = 40;
        let mut words = 0;
        let mut lines = Vec::new();
        loop {
            let line = self.memory(LINES_APART * number + lines.len());
            words += line.split_whitespace().count();
            if words > MAX_WORDS {
                return lines.join("\n");
            }
            lines.push(line);
        }
    }

    /// None is repeated until thousands have been asked.
    pub fn query(&mut self) -> String {
        self.asked += 1;
        self.queries[self.asked % self.queries.len()].clone()
    }

    pub fn queries(&mut self, count: usize) -> Vec<String> {
        (0..count).map(|_| self.query()).collect()
    }

    pub fn long_queries(&mut self, count: usize, words: usize) -> Vec<String> {
        (0..count).map(|_| self.long_query(words)).collect()
    }

    /// Short queries, joined and cut to at most `words` words.
    fn long_query(&mut self, words: usize) -> String {
        let joined = self.queries(words / 5).join(". ");
        joined.split_whitespace().take(words).join(" ")
    }
}

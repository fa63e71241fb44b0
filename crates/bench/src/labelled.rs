//! What the benchmarks on labelled examples share.

use std::{fmt, fs, path::Path};

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use teamlore_client::Client;
use teamlore_core::{
    id::MemoryId,
    memories::{GetMemory, Status},
    review::Review,
};

/// How many of the cases so far were hits.
#[derive(Default)]
pub struct Rate {
    hits: usize,
    total: usize,
}

impl Rate {
    pub fn count(&mut self, is_hit: bool) {
        self.hits += usize::from(is_hit);
        self.total += 1;
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} of {}", self.hits, self.total)
    }
}

pub fn read_lines<T: DeserializeOwned>(file: &Path) -> Result<Vec<T>> {
    let text =
        fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
    let parse = |(line, number): (&str, usize)| {
        serde_json::from_str(line).with_context(|| format!("{}, line {number}", file.display()))
    };
    text.lines().zip(1..).map(parse).collect()
}

pub async fn confirm(client: &Client, id: &MemoryId) -> Result<()> {
    let version =
        client.call(&GetMemory { id: id.clone(), as_of: None, version: None }).await?.version;
    let review =
        Review { id: id.clone(), status: Status::Confirmed, version, objections: None, note: None };
    client.call(&review).await?;
    Ok(())
}

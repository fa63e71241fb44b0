//! What long texts cost to import, to keep and to edit.

use std::{path::PathBuf, time::Instant};

use anyhow::Result;
use clap::Args;
use serde_json::json;

use crate::{
    corpus::Corpus,
    server::{Org, Server},
    times::{Times, report},
};

#[derive(Args)]
pub struct LongTexts {
    /// JSON Lines with `_id` and `text`: about 50,000 short lines.
    corpus: PathBuf,

    #[arg(long, default_value_t = 400)]
    memories: usize,
}

async fn kilobytes(server: &Server) -> Result<f64> {
    let all_tables = "SELECT sum(pg_total_relation_size(oid))::float8 / 1000 FROM pg_class WHERE relnamespace = 'public'::regnamespace AND relkind = 'r'";
    Ok(sqlx::query_scalar(all_tables).fetch_one(&server.database).await?)
}

/// How far the write-ahead log has got.
async fn log_kilobytes(server: &Server) -> Result<f64> {
    let log_end = "SELECT pg_wal_lsn_diff(pg_current_wal_insert_lsn(), '0/0')::float8 / 1000";
    Ok(sqlx::query_scalar(log_end).fetch_one(&server.database).await?)
}

/// What one edit costs.
struct EditCost {
    median_ms: f64,
    kilobytes_written: f64,
}

/// Stores `content`, and gives it one new tag after another.
async fn cost_of_a_new_tag(server: &Server, org: &Org, content: &str) -> Result<EditCost> {
    const EDITS: u32 = 20;
    let mut memory =
        org.call("remember", json!({ "content": content, "kind": "document" })).await?;
    server.finish_background_work().await?;
    let before = log_kilobytes(server).await?;
    let mut times = Times::default();
    for number in 0..EDITS {
        let tag = format!("tag-{number}");
        let edit = json!({ "id": memory["id"], "version": memory["version"], "tags": [tag] });
        memory = times.time(org.call("revise", edit)).await?;
    }
    let written = log_kilobytes(server).await? - before;
    Ok(EditCost { median_ms: times.percentile(50), kilobytes_written: written / f64::from(EDITS) })
}

impl LongTexts {
    async fn measure_import(&self, server: &Server, corpus: &Corpus) -> Result<()> {
        let before = kilobytes(server).await?;
        let started = Instant::now();
        let texts = (0..self.memories).map(|number| corpus.long_memory(number));
        server.first_org()?.store(texts).await?;
        server.finish_background_work().await?;
        let count = self.memories as f64;
        let rate = count / started.elapsed().as_secs_f64();
        let size = (kilobytes(server).await? - before) / count;
        println!("300 words: {rate:.0} imported and linked a second, {size:.1} KB each");
        Ok(())
    }

    pub async fn run(self) -> Result<()> {
        let corpus = Corpus::load(&self.corpus)?;
        let server = Server::start(None).await?;
        self.measure_import(&server, &corpus).await?;

        let org = server.first_org()?;
        let parts: Vec<String> =
            (0..100).map(|number| corpus.long_memory(self.memories + number)).collect();
        let document = cost_of_a_new_tag(&server, &org, &parts.join("\n\n")).await?;
        let line = cost_of_a_new_tag(&server, &org, &corpus.memory(0)).await?;
        report("a new tag on 30,000 words, ms", document.median_ms, "on a line", line.median_ms);
        report(
            "a new tag on 30,000 words, KB written",
            document.kilobytes_written,
            "on a line",
            line.kilobytes_written,
        );
        Ok(())
    }
}

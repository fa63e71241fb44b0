//! What long texts cost to import, to keep and to edit.

use std::{path::PathBuf, time::Instant};

use anyhow::Result;
use clap::Args;
use serde_json::json;

use crate::{
    corpus::Corpus,
    server::Server,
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

impl LongTexts {
    /// Returns the memories imported and linked in a second, and the kilobytes that each takes.
    async fn import(&self, server: &Server, corpus: &Corpus) -> Result<(f64, f64)> {
        let before = kilobytes(server).await?;
        let started = Instant::now();
        server
            .first_org()?
            .store((0..self.memories).map(|number| corpus.long_memory(number)))
            .await?;
        server.finish_background_work().await?;
        let count = self.memories as f64;
        Ok((count / started.elapsed().as_secs_f64(), (kilobytes(server).await? - before) / count))
    }

    pub async fn run(self) -> Result<()> {
        let corpus = Corpus::load(&self.corpus)?;
        let server = Server::start(None).await?;
        let (rate, size) = self.import(&server, &corpus).await?;
        println!("300 words: {rate:.0} imported and linked a second, {size:.1} KB each");

        let org = server.first_org()?;
        let document =
            Vec::from_iter((0..100).map(|number| corpus.long_memory(self.memories + number)))
                .join("\n\n");
        let mut costs = Vec::new();
        for content in [document, corpus.memory(0)] {
            let mut memory =
                org.call("remember", json!({ "content": content, "kind": "document" })).await?;
            server.finish_background_work().await?;
            let log_end =
                "SELECT pg_wal_lsn_diff(pg_current_wal_insert_lsn(), '0/0')::float8 / 1000";
            let before: f64 = sqlx::query_scalar(log_end).fetch_one(&server.database).await?;
            let mut times = Times::default();
            for number in 0..20 {
                memory = times.time(org.call("revise", json!({ "id": memory["id"], "version": memory["version"], "tags": [format!("tag-{number}")] }))).await?;
            }
            let after: f64 = sqlx::query_scalar(log_end).fetch_one(&server.database).await?;
            costs.push((times.percentile(50), (after - before) / 20.0));
        }
        report("a new tag on 30,000 words, ms", costs[0].0, "on a line", costs[1].0);
        report("a new tag on 30,000 words, KB written", costs[0].1, "on a line", costs[1].1);
        Ok(())
    }
}

//! Recall and `remember` among short memories: beside mem0, at a distance from the database, and as the org grows.

mod agents;
mod baseline;
mod distance;
mod mem0;

use std::{path::PathBuf, time::Instant};

use anyhow::Result;
use clap::Args;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;
use teamlore_core::search::recall::{Recall, SearchMethod};

use self::baseline::Baseline;
use crate::{
    copies,
    corpus::Corpus,
    server::{Org, Server, built_program},
    times::{Times, report},
};

const SAMPLES: usize = 300;
const MEMORIES: usize = 10_000;
/// Recall drops what is further than this.
const RELEVANT: f64 = 0.28;

#[derive(Args)]
pub struct Load {
    /// JSON Lines with `_id` and `text`: about 50,000 short lines.
    corpus: PathBuf,
    /// How often to grow the org tenfold afterwards. Twice gives 1,000,000 memories.
    #[arg(long, default_value_t = 1)]
    growths: u32,
    /// Also time mem0, with this Python, which has mem0ai, fastembed and psycopg.
    #[arg(long, value_name = "PYTHON")]
    mem0: Option<PathBuf>,
    /// Keep the database here. A later run then skips the loading.
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Use this PostgreSQL or Citus, and time only recall and `remember`.
    #[arg(long, value_name = "URL", conflicts_with_all = ["data", "mem0"])]
    database: Option<String>,
}

async fn recall(org: &Org, query: &str) -> Result<()> {
    let reply = org.client.call(&Recall { query: query.into(), ..Recall::default() }).await?;
    anyhow::ensure!(!reply.keyword_only, "the embedder is down");
    Ok(())
}

async fn time_recalls(org: &Org, queries: &[String]) -> Result<Times> {
    let mut times = Times::default();
    for query in queries {
        times.time(recall(org, query)).await?;
    }
    Ok(times)
}

struct Run {
    server: Server,
    corpus: Corpus,
}

impl Run {
    async fn fill(&self, org: &Org) -> Result<()> {
        if org.call("memory_summary", json!({})).await?["total"] == 0 {
            let started = Instant::now();
            org.store((0..MEMORIES).map(|number| self.corpus.memory(number))).await?;
            let stored = started.elapsed();
            self.server.finish_background_work().await?;
            let rate = |time: std::time::Duration| MEMORIES as f64 / time.as_secs_f64();
            report(
                "imported and linked, a second",
                rate(started.elapsed()),
                "before linking",
                rate(stored),
            );
        }
        self.server.settle().await
    }

    async fn measure(&mut self, org: &Org) -> Result<mem0::Figures> {
        time_recalls(org, &self.corpus.queries(30)).await?;
        let recalls = time_recalls(org, &self.corpus.queries(SAMPLES)).await?;
        let mut writes = Times::default();
        for query in self.corpus.queries(100) {
            // A few lines hold example credentials, and are refused.
            writes
                .time(org.call(
                    "remember",
                    json!({ "content": format!("{query}, as of run {}.", std::process::id()) }),
                ))
                .await
                .ok();
        }
        let queries = self.corpus.queries(SAMPLES);
        let started = Instant::now();
        stream::iter(&queries)
            .map(|query| recall(org, query))
            .buffer_unordered(8)
            .try_collect::<()>()
            .await?;
        Ok(mem0::Figures {
            eight_clients: SAMPLES as f64 / started.elapsed().as_secs_f64(),
            recall_p50: recalls.percentile(50),
            recall_p95: recalls.percentile(95),
            remember_p50: writes.percentile(50),
        })
    }

    async fn check_the_vector_arm(&mut self, org: &Org) -> Result<()> {
        let baseline = Baseline::load(&self.server).await?;
        let mut kept = 0;
        let mut wanted = 0;
        for query in self.corpus.queries(SAMPLES / 2) {
            let exact = baseline.search(&self.server, org, &query).await?;
            let found = org
                .client
                .call(&Recall { query, method: Some(SearchMethod::Semantic), ..Recall::default() })
                .await?
                .results;
            for (id, _) in exact.iter().filter(|(_, cosine)| *cosine >= RELEVANT) {
                kept += usize::from(found.iter().any(|hit| hit.id.as_str() == id));
                wanted += 1;
            }
        }
        report("of the exact top 10, the vector arm finds", kept as f64, "of", f64::from(wanted));
        Ok(())
    }
}

fn compare(ours: &mem0::Figures, name: &str, other: &mem0::Figures) {
    report("recall p50, ms", ours.recall_p50, name, other.recall_p50);
    report("recall p95, ms", ours.recall_p95, name, other.recall_p95);
    report("remember p50, ms", ours.remember_p50, name, other.remember_p50);
    report("recalls a second, eight clients", ours.eight_clients, name, other.eight_clients);
}

impl Load {
    pub async fn run(self) -> Result<()> {
        let server = Server::start_program(
            &built_program()?,
            self.data.as_deref(),
            self.database.as_deref(),
        )
        .await?;
        let mut run = Run { server, corpus: Corpus::load(&self.corpus)? };
        let org = run.server.org("load").await?;
        run.fill(&org).await?;
        let ours = run.measure(&org).await?;
        match &self.mem0 {
            Some(python) => compare(&ours, "mem0", &run.time_mem0(python, MEMORIES).await?),
            None => compare(&ours, "a second run", &run.measure(&org).await?),
        }
        if self.database.is_some() {
            return Ok(());
        }
        let long = time_recalls(&org, &run.corpus.long_queries(30, 200)).await?;
        report("a 200-word query p50, ms", long.percentile(50), "a short one", ours.recall_p50);
        run.check_the_vector_arm(&org).await?;
        run.time_at_a_distance(&org).await?;
        run.time_agents(&org, MEMORIES, ours.recall_p50).await?;
        println!("server memory, MB: {:.0}", run.server.megabytes()?);

        for growth in 1..=self.growths {
            copies::multiply(&run.server, &org).await?;
            let first = time_recalls(&org, &run.corpus.queries(1)).await?.percentile(50);
            println!(
                "{} memories; the first recall, which reads the index, took {first:.0} ms",
                MEMORIES * 10_usize.pow(growth)
            );
            compare(&run.measure(&org).await?, "at 10,000", &ours);
            println!("server memory, MB: {:.0}", run.server.megabytes()?);
        }
        Ok(())
    }
}

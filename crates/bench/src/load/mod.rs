//! Speed and memory under load, as ratios from one run.

mod agents;
mod baseline;
mod corpus;

use std::{ops::Range, path::PathBuf, time::Instant};

use anyhow::Result;
use clap::Args;
use futures::{StreamExt, TryStreamExt, stream};
use indicatif::ProgressBar;
use serde_json::json;
use teamlore_core::{
    memories::{Remember, RememberBatch},
    search::recall::{Recall, SearchMethod},
};

use self::{baseline::Baseline, corpus::Corpus};
use crate::server::{Org, Server};

const SAMPLES: usize = 300;
const BATCH: usize = 500;
const SMALL_ORGS: usize = 2_000;
/// Recall drops what is further than this.
const RELEVANT: f64 = 0.28;

#[derive(Args)]
pub struct Load {
    /// JSON Lines with `_id` and `text`: about 50,000 short lines.
    corpus: PathBuf,
    /// The size of the large org.
    #[arg(long, default_value_t = 100_000)]
    large: usize,
    /// Keep the database here. A later run then skips loading the large org.
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
}

/// Measured times, in milliseconds.
#[derive(Default)]
struct Times(Vec<f64>);

impl Times {
    async fn time<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let started = Instant::now();
        work.await.inspect(|_| self.0.push(started.elapsed().as_secs_f64() * 1_000.0))
    }

    fn percentile(&self, percent: usize) -> f64 {
        let mut sorted = self.0.clone();
        sorted.sort_by(f64::total_cmp);
        sorted[sorted.len() * percent / 100]
    }
}

fn report(what: &str, value: f64, against: &str, other: f64) {
    println!("{what:<44}{value:>8.1}  {against:<22}{other:>8.1}  ratio {:.2}", value / other);
}

async fn recall(org: &Org, query: &str) -> Result<Vec<String>> {
    let reply = org.client.call(&Recall { query: query.into(), ..Recall::default() }).await?;
    anyhow::ensure!(!reply.keyword_only, "the embedder is down");
    Ok(reply.results.into_iter().map(|hit| hit.content).collect())
}

async fn time_recalls(org: &Org, queries: &[String]) -> Result<Times> {
    let mut times = Times::default();
    for query in queries {
        times.time(recall(org, query)).await?;
    }
    Ok(times)
}

async fn import(org: &Org, texts: impl Iterator<Item = String>) -> Result<()> {
    org.client
        .call(&RememberBatch { items: texts.map(|text| json!({ "content": text })).collect() })
        .await?;
    Ok(())
}

/// Waits for background work, except linking: that takes longer than the import, and no figure
/// depends on it.
async fn settle(server: &Server) -> Result<()> {
    sqlx::raw_sql("DELETE FROM memories_to_link").execute(&server.database).await?;
    server.finish_background_work().await?;
    sqlx::raw_sql("VACUUM ANALYZE").execute(&server.database).await?;
    Ok(())
}

struct Run {
    server: Server,
    baseline: Baseline,
    corpus: Corpus,
}

impl Run {
    /// Returns how many a second were stored, if any had to be.
    async fn fill(&self, org: &Org, numbers: Range<usize>) -> Result<Option<f64>> {
        let held: i64 = sqlx::query_scalar("SELECT count(*) FROM memories WHERE org_id = $1")
            .bind(org.id)
            .fetch_one(&self.server.database)
            .await?;
        // A few lines hold example credentials, and are refused.
        if held as usize > numbers.len() * 98 / 100 {
            return Ok(None);
        }
        let missing = numbers.start + held as usize..numbers.end;
        let started = Instant::now();
        let progress = ProgressBar::new(missing.len() as u64);
        for first in missing.clone().step_by(BATCH) {
            import(
                org,
                (first..missing.end.min(first + BATCH)).map(|number| self.corpus.memory(number)),
            )
            .await?;
            progress.inc(BATCH as u64);
        }
        progress.finish_and_clear();
        Ok(Some(missing.len() as f64 / started.elapsed().as_secs_f64()))
    }

    async fn measure(&mut self, org: &Org, size: usize) -> Result<()> {
        // A very large org's first searches have its index built.
        time_recalls(org, &self.corpus.queries(30)).await?;
        self.server.finish_background_work().await?;
        let mut ours = Times::default();
        let mut plain = Times::default();
        let mut kept = 0;
        let mut wanted = 0;
        for query in self.corpus.queries(SAMPLES) {
            ours.time(recall(org, &query)).await?;
            let exact = plain.time(self.baseline.search(&self.server, org, &query)).await?;
            let found = org
                .client
                .call(&Recall { query, method: Some(SearchMethod::Semantic), ..Recall::default() })
                .await?
                .results;
            for (id, _) in exact.iter().filter(|(_, cosine)| *cosine >= RELEVANT) {
                (kept, wanted) =
                    (kept + usize::from(found.iter().any(|hit| hit.id.as_str() == id)), wanted + 1);
            }
        }
        let p50 = ours.percentile(50);
        let long = time_recalls(org, &self.corpus.long_queries(30, 200)).await?;
        report(&format!("{size}: recall p50, ms"), p50, "the baseline", plain.percentile(50));
        report(&format!("{size}: vector arm's top 10 found"), kept as f64, "exact", wanted as f64);
        report(&format!("{size}: recall p95, ms"), ours.percentile(95), "p50", p50);
        report(&format!("{size}: 200-word query p50, ms"), long.percentile(50), "p50", p50);

        let mut writes = Times::default();
        for query in self.corpus.queries(100) {
            let content = format!("{query}, as of run {}.", std::process::id());
            writes
                .time(async {
                    Ok(org.client.call(&Remember { content, ..Remember::default() }).await?)
                })
                .await
                .ok();
        }
        report(&format!("{size}: remember p50, ms"), writes.percentile(50), "recall", p50);

        let mut rates = Vec::new();
        for clients in [8, 1] {
            let queries = self.corpus.queries(SAMPLES);
            let started = Instant::now();
            stream::iter(&queries)
                .map(|query| recall(org, query))
                .buffer_unordered(clients)
                .try_collect::<Vec<_>>()
                .await?;
            rates.push(SAMPLES as f64 / started.elapsed().as_secs_f64());
        }
        report(
            &format!("{size}: recalls a second, eight clients"),
            rates[0],
            "one client",
            rates[1],
        );
        println!("{size}: server memory, MB: {:.0}", self.server.megabytes()?);
        self.time_agents(org, size, p50).await
    }

    /// Times a small org on the shared server and on a server of its own, alternately.
    async fn small_org(&mut self) -> Result<()> {
        let own_server = Server::start(None).await?;
        let orgs = [
            self.server.org(&format!("small-{}", std::process::id())).await?,
            own_server.org("small").await?,
        ];
        for (org, server) in orgs.iter().zip([&self.server, &own_server]) {
            for first in [10_000, 10_000 + BATCH] {
                import(org, (first..first + BATCH).map(|number| self.corpus.memory(number)))
                    .await?;
            }
            settle(server).await?;
        }
        let mut beside = Times::default();
        let mut alone = Times::default();
        let mut same = 0;
        for query in self.corpus.queries(SAMPLES) {
            same += usize::from(
                beside.time(recall(&orgs[0], &query)).await?
                    == alone.time(recall(&orgs[1], &query)).await?,
            );
        }
        report(
            "1000: recall p50 beside the others, ms",
            beside.percentile(50),
            "alone",
            alone.percentile(50),
        );
        report("1000: the same results", same as f64, "queries", SAMPLES as f64);
        Ok(())
    }

    async fn beside_an_import(&mut self, org: &Org) -> Result<()> {
        let idle = time_recalls(org, &self.corpus.queries(SAMPLES)).await?;
        let importer = self.server.org(&format!("importer-{}", std::process::id())).await?;
        let queries = self.corpus.queries(SAMPLES);
        let busy = tokio::select! {
            timed = time_recalls(org, &queries) => timed?,
            ended = self.fill(&importer, 0..100_000) => anyhow::bail!("the import ended first: {ended:?}"),
        };
        report(
            "recall p95 during another org's import, ms",
            busy.percentile(95),
            "idle",
            idle.percentile(95),
        );
        Ok(())
    }
}

impl Load {
    pub async fn run(self) -> Result<()> {
        let corpus = Corpus::load(&self.corpus)?;
        let server = Server::start(self.data.as_deref()).await?;
        let mut run = Run { baseline: Baseline::load(&server).await?, server, corpus };

        let medium = run.server.org(&format!("medium-{}", std::process::id())).await?;
        settle(&run.server).await?;
        let model_rate = run
            .baseline
            .texts_a_second((0..1_000).map(|number| run.corpus.memory(number)).collect())
            .await?;
        if let Some(rate) = run.fill(&medium, 0..10_000).await? {
            report("import, memories a second", rate, "the model alone", model_rate);
        }
        settle(&run.server).await?;
        run.measure(&medium, 10_000).await?;

        if self.large > 0 {
            let large = run.server.org("large").await?;
            if let Some(rate) = run.fill(&large, 0..self.large).await? {
                println!("{}: import, memories a second: {rate:.0}", self.large);
            }
            if !run.server.has_org(&format!("org-{}", SMALL_ORGS - 1)).await? {
                for number in 0..SMALL_ORGS {
                    import(
                        &run.server.org(&format!("org-{number}")).await?,
                        (0..3).map(|it| run.corpus.memory(3 * number + it)),
                    )
                    .await?;
                }
            }
            settle(&run.server).await?;
            run.measure(&large, self.large).await?;
            run.small_org().await?;
        }
        run.beside_an_import(&medium).await
    }
}

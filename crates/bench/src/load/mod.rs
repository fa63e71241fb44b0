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

use self::{baseline::Baseline, mem0::Mem0};
use crate::{
    copies,
    corpus::Corpus,
    server::{Org, Server},
    times::{Times, report},
};

const SAMPLES: usize = 300;
const MEMORIES: usize = 10_000;
/// Recall drops what is less similar than this.
const MIN_SIMILARITY: f64 = 0.28;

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
    /// Only compare a server on this PostgreSQL or Citus with one on the managed database.
    #[arg(long, value_name = "URL")]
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

#[derive(Clone, Copy, Debug)]
enum Work {
    Recall,
    Remember,
    /// All the texts are recalled, eight at a time, and timed as one.
    EightClients,
}

/// One contender's times for each kind of work.
#[derive(Default)]
struct WorkTimes {
    recall: Times,
    remember: Times,
    eight_clients: Times,
}

impl WorkTimes {
    fn add(&mut self, work: Work, measured: Vec<f64>) {
        let times = match work {
            Work::Recall => &mut self.recall,
            Work::Remember => &mut self.remember,
            Work::EightClients => &mut self.eight_clients,
        };
        times.0.extend(measured);
    }
}

/// What is timed. Two take turns, so that a shared machine's swings reach both.
enum Contender<'a> {
    Teamlore(&'a Org),
    Mem0(Mem0),
}

impl Contender<'_> {
    async fn time(&mut self, work: Work, texts: &[String]) -> Result<Vec<f64>> {
        let org = match self {
            Self::Teamlore(org) => *org,
            Self::Mem0(peer) => return peer.time(work, texts),
        };
        let mut times = Times::default();
        match work {
            Work::Recall => times = time_recalls(org, texts).await?,
            Work::Remember => {
                for text in texts {
                    let content = format!("{text}, as of run {}.", std::process::id());
                    // A few lines hold example credentials, and are refused.
                    times.time(org.call("remember", json!({ "content": content }))).await.ok();
                }
            }
            Work::EightClients => {
                let recalls = stream::iter(texts).map(|query| recall(org, query));
                times.time(recalls.buffer_unordered(8).try_collect::<()>()).await?;
            }
        }
        Ok(times.0)
    }
}

struct Run {
    server: Server,
    corpus: Corpus,
}

impl Run {
    /// Stores the memories, unless the org has some from an earlier run.
    async fn fill(&self, server: &Server, org: &Org) -> Result<()> {
        if org.call("memory_summary", json!({})).await?["total"] == 0 {
            let started = Instant::now();
            org.store((0..MEMORIES).map(|number| self.corpus.memory(number))).await?;
            let stored = started.elapsed();
            server.finish_background_work().await?;
            let rate = |time: std::time::Duration| MEMORIES as f64 / time.as_secs_f64();
            report(
                "imported and linked, a second",
                rate(started.elapsed()),
                "before linking",
                rate(stored),
            );
        }
        server.settle().await
    }

    /// Prints our figures beside the other's, and returns our median recall.
    async fn compare(&mut self, org: &Org, name: &str, mut other: Contender<'_>) -> Result<f64> {
        const TURNS: usize = 10;
        const EACH_TURN: usize = SAMPLES / TURNS;
        let mut teamlore = Contender::Teamlore(org);
        let mut ours = WorkTimes::default();
        let mut theirs = WorkTimes::default();
        for turn in 0..=TURNS {
            for work in [Work::Recall, Work::Remember, Work::EightClients] {
                let texts = self.corpus.queries(EACH_TURN);
                let our_times = teamlore.time(work, &texts).await?;
                let their_times = other.time(work, &texts).await?;
                // The first turn only warms up.
                if turn > 0 {
                    ours.add(work, our_times);
                    theirs.add(work, their_times);
                }
            }
        }
        let our_median = ours.recall.percentile(50);
        report("recall p50, ms", our_median, name, theirs.recall.percentile(50));
        report("recall p95, ms", ours.recall.percentile(95), name, theirs.recall.percentile(95));
        report(
            "remember p50, ms",
            ours.remember.percentile(50),
            name,
            theirs.remember.percentile(50),
        );
        let rate =
            |times: &WorkTimes| 1_000.0 * EACH_TURN as f64 / times.eight_clients.percentile(50);
        report("recalls a second, eight clients", rate(&ours), name, rate(&theirs));
        Ok(our_median)
    }

    /// Prints how many of the exact nearest neighbours a search by meaning finds.
    async fn compare_with_exact_search(&mut self, org: &Org) -> Result<()> {
        let baseline = Baseline::load(&self.server).await?;
        let mut kept = 0;
        let mut wanted = 0;
        for query in self.corpus.queries(SAMPLES / 2) {
            let exact = baseline.search(&self.server, org, &query).await?;
            let input = Recall { query, method: Some(SearchMethod::Semantic), ..Recall::default() };
            let found = org.client.call(&input).await?.results;
            for (id, _) in exact.iter().filter(|(_, similarity)| *similarity >= MIN_SIMILARITY) {
                kept += usize::from(found.iter().any(|hit| hit.id.as_str() == id));
                wanted += 1;
            }
        }
        report("of the exact top 10, the vector arm finds", kept as f64, "of", f64::from(wanted));
        Ok(())
    }
}

impl Load {
    pub async fn run(self) -> Result<()> {
        let mut run = Run {
            server: Server::start(self.data.as_deref()).await?,
            corpus: Corpus::load(&self.corpus)?,
        };
        let org = run.server.org("load").await?;
        run.fill(&run.server, &org).await?;
        if let Some(database) = &self.database {
            let other = Server::start_on(None, Some(database)).await?;
            let there = other.org("load").await?;
            run.fill(&other, &there).await?;
            return run.compare(&there, "managed", Contender::Teamlore(&org)).await.map(drop);
        }
        let recall_p50 = match &self.mem0 {
            Some(python) => {
                let memories =
                    Vec::from_iter((0..MEMORIES).map(|number| run.corpus.memory(number)));
                let mem0 = Mem0::start(python, &run.server, &memories).await?;
                run.compare(&org, "mem0", Contender::Mem0(mem0)).await?
            }
            None => time_recalls(&org, &run.corpus.queries(SAMPLES)).await?.percentile(50),
        };
        let long = time_recalls(&org, &run.corpus.long_queries(30, 200)).await?;
        report("a 200-word query p50, ms", long.percentile(50), "a short one", recall_p50);
        run.compare_with_exact_search(&org).await?;
        run.time_at_a_distance(&org).await?;
        run.time_agents(&org, MEMORIES, recall_p50).await?;
        println!("server memory, MB: {:.0}", run.server.megabytes()?);

        if self.growths == 0 {
            return Ok(());
        }
        let large = run.server.org(&format!("large-{}", std::process::id())).await?;
        run.fill(&run.server, &large).await?;
        for growth in 1..=self.growths {
            copies::multiply(&run.server, &large).await?;
            let first = time_recalls(&large, &run.corpus.queries(1)).await?.percentile(50);
            println!(
                "{} memories; the first recall, which reads the index, took {first:.0} ms",
                MEMORIES * 10_usize.pow(growth)
            );
            run.compare(&large, "at 10,000", Contender::Teamlore(&org)).await?;
            println!("server memory, MB: {:.0}", run.server.megabytes()?);
        }
        Ok(())
    }
}

//! What one org's overload does to another org, and what an import does to its own org's reviewers.

use std::{path::PathBuf, pin::pin, time::Duration};

use anyhow::Result;
use clap::Args;
use futures::future::{join_all, try_join_all};
use serde_json::json;
use teamlore_core::id::random_text;

use crate::{
    corpus::Corpus,
    server::{Org, Server},
    times::{Times, report},
};

const SAMPLES: usize = 40;

#[derive(Args)]
pub struct Fairness {
    /// JSON Lines with `_id` and `text`: about 50,000 short lines.
    corpus: PathBuf,
}

/// Times a recall, a write and a CI report whose log needs one of the places for large bodies.
async fn everyday_work(org: &Org, corpus: &mut Corpus) -> Result<[Times; 3]> {
    let log = "   Compiling a crate\n".repeat(14_000) + "error: linking failed\n";
    let mut times = <[Times; 3]>::default();
    for _ in 0..SAMPLES {
        times[0].time(org.call("recall", json!({ "query": corpus.query() }))).await?;
        times[1].time(org.call("remember", json!({ "content": corpus.query() }))).await?;
        times[2].time(org.call("report_failures", json!({ "project": "api", "log": log }))).await?;
    }
    Ok(times)
}

/// Repeats `work` in each of so many clients, until it is dropped or fails.
async fn without_end(clients: usize, work: impl AsyncFn() -> Result<()>) -> Result<()> {
    let client = async || loop {
        work().await?;
    };
    try_join_all((0..clients).map(|_| client())).await.map(|_: Vec<()>| ())
}

fn rules(corpus: &Corpus, blocks: usize) -> String {
    let mark = random_text(6);
    (0..blocks)
        .map(|number| {
            format!("- Rule {mark}{number}: {}\n", corpus.memory(number).replace('\n', " "))
        })
        .collect()
}

impl Fairness {
    pub async fn run(self) -> Result<()> {
        let (mut corpus, texts) = (Corpus::load(&self.corpus)?, Corpus::load(&self.corpus)?);
        let server = Server::start(None).await?;
        let (quiet, noisy) = (server.org("quiet").await?, server.org("noisy").await?);
        quiet.call("create_project", json!({ "slug": "api" })).await?;
        for org in [&quiet, &noisy] {
            org.store((0..1_000).map(|number| texts.memory(number))).await?;
        }
        server.settle().await?;
        everyday_work(&quiet, &mut corpus).await?;
        let idle = everyday_work(&quiet, &mut corpus).await?;
        self.reviews_during_an_import(&noisy, &texts).await?;

        let review_pages = without_end(20, async || {
            noisy.call("review_queue", json!({ "limit": 200 })).await.map(drop)
        });
        let first_import = async {
            let remote = std::sync::Mutex::new(String::new());
            let import = without_end(1, async || {
                let project = format!("example.com/acme/{}", random_text(8));
                remote.lock().expect("no holder panics").clone_from(&project);
                noisy.call("import_file", json!({ "path": "CLAUDE.md", "text": rules(&texts, 1_000), "project": project, "apply": true })).await.map(drop)
            });
            let writes = without_end(20, async || {
                let project = remote.lock().expect("no holder panics").clone();
                noisy.call("remember", json!({ "content": format!("Note {}.", random_text(12)), "project": project })).await.map(drop)
            });
            tokio::try_join!(import, writes).map(drop)
        };
        let large_batches = without_end(4, async || {
            noisy
                .store(
                    (0..450)
                        .map(|number| format!("{} {}", random_text(8), texts.long_memory(number))),
                )
                .await
        });
        let overloads: [(&str, futures::future::LocalBoxFuture<Result<()>>); 3] = [
            ("20 large review pages", Box::pin(review_pages)),
            ("an import and 20 writes", Box::pin(first_import)),
            ("four 1 MB batches", Box::pin(large_batches)),
        ];
        for (name, overload) in overloads {
            let measure = async {
                // Another org counts as present from its first request on.
                quiet.call("whoami", json!({})).await?;
                tokio::time::sleep(Duration::from_secs(1)).await;
                everyday_work(&quiet, &mut corpus).await
            };
            let busy = tokio::select! {
                timed = measure => timed?,
                ended = overload => anyhow::bail!("{name} failed: {ended:?}"),
            };
            for ((what, busy), idle) in
                ["recall", "write", "CI report"].iter().zip(&busy).zip(&idle)
            {
                report(
                    &format!("{what} p95 beside {name}, ms"),
                    busy.percentile(95),
                    "idle",
                    idle.percentile(95),
                );
            }
        }
        println!("server memory, MB: {:.0}", server.megabytes()?);
        idle_streams().await
    }

    async fn reviews_during_an_import(&self, org: &Org, texts: &Corpus) -> Result<()> {
        let reviews = async || {
            let mut times = Times::default();
            for _ in 0..SAMPLES / 2 {
                let draft = org
                    .call("remember", json!({ "content": format!("Note {}.", random_text(12)) }))
                    .await?;
                times
                    .time(org.call(
                        "review",
                        json!({ "id": draft["id"], "version": 1, "status": "confirmed" }),
                    ))
                    .await?;
            }
            anyhow::Ok(times)
        };
        let idle = reviews().await?;
        let mut import = pin!(org.call(
            "import_file",
            json!({ "path": "CLAUDE.md", "text": rules(texts, 1_000), "apply": true })
        ));
        let busy = tokio::select! {
            timed = reviews() => timed?,
            ended = &mut import => anyhow::bail!("the import ended first: {:?}", ended.err()),
        };
        report(
            "a review p95 during its org's import, ms",
            busy.percentile(95),
            "idle",
            idle.percentile(95),
        );
        import.await.map(drop)
    }
}

async fn idle_streams() -> Result<()> {
    const WATCHED: Duration = Duration::from_secs(5);
    let server = Server::start(None).await?;
    let org = server.org("followed").await?;
    let _streams = join_all((0..100).map(|_| org.client.open("GET /v1/events/stream", json!({}))))
        .await
        .into_iter()
        .collect::<Result<Vec<_>, _>>()?;
    tokio::time::sleep(Duration::from_secs(3)).await;
    let before = server.processor_seconds()?;
    tokio::time::sleep(WATCHED).await;
    println!(
        "100 idle event streams, % of a core: {:.1}",
        100.0 * (server.processor_seconds()? - before) / WATCHED.as_secs_f64()
    );
    Ok(())
}

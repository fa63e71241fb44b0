//! What one org's overload does to another org, and what an import does to its own org's reviewers.

use std::{path::PathBuf, pin::pin, sync::Mutex, time::Duration};

use anyhow::Result;
use clap::Args;
use futures::future::{LocalBoxFuture, join_all, try_join_all};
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

#[derive(Default)]
struct EverydayTimes {
    recall: Times,
    write: Times,
    ci_report: Times,
}

/// Times a recall, a write and a CI report whose log needs one of the places for large bodies.
async fn everyday_work(org: &Org, corpus: &mut Corpus) -> Result<EverydayTimes> {
    let log = "   Compiling a crate\n".repeat(14_000) + "error: linking failed\n";
    let mut times = EverydayTimes::default();
    for _ in 0..SAMPLES {
        times.recall.time(org.call("recall", json!({ "query": corpus.query() }))).await?;
        times.write.time(org.call("remember", json!({ "content": corpus.query() }))).await?;
        let failures = json!({ "project": "api", "log": log });
        times.ci_report.time(org.call("report_failures", failures)).await?;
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

/// Returns a Markdown list of rules that no earlier call has returned.
fn rules(corpus: &Corpus, blocks: usize) -> String {
    let mark = random_text(6);
    (0..blocks)
        .map(|number| {
            format!("- Rule {mark}{number}: {}\n", corpus.memory(number).replace('\n', " "))
        })
        .collect()
}

fn new_note() -> String {
    format!("Note {}.", random_text(12))
}

fn report_p95(what: &str, busy: &Times, idle: &Times) {
    report(what, busy.percentile(95), "idle", idle.percentile(95));
}

async fn overload_with_review_pages(org: &Org) -> Result<()> {
    without_end(20, async || org.call("review_queue", json!({ "limit": 200 })).await.map(drop))
        .await
}

/// One client imports into one new project after another, while twenty write to the latest.
async fn overload_with_imports(org: &Org, texts: &Corpus) -> Result<()> {
    let latest_project = Mutex::new(String::new());
    let imports = without_end(1, async || {
        let project = format!("example.com/acme/{}", random_text(8));
        latest_project.lock().expect("no holder panics").clone_from(&project);
        let text = rules(texts, 1_000);
        let input = json!({ "path": "CLAUDE.md", "text": text, "project": project, "apply": true });
        org.call("import_file", input).await.map(drop)
    });
    let writes = without_end(20, async || {
        let project = latest_project.lock().expect("no holder panics").clone();
        org.call("remember", json!({ "content": new_note(), "project": project })).await.map(drop)
    });
    tokio::try_join!(imports, writes).map(drop)
}

async fn overload_with_batches(org: &Org, texts: &Corpus) -> Result<()> {
    let new_text = |number| format!("{} {}", random_text(8), texts.long_memory(number));
    without_end(4, async || org.store((0..450).map(new_text)).await).await
}

impl Fairness {
    pub async fn run(self) -> Result<()> {
        // Asking for a query changes a corpus, so the overloads borrow one of their own.
        let mut corpus = Corpus::load(&self.corpus)?;
        let texts = Corpus::load(&self.corpus)?;
        let server = Server::start(None).await?;
        let quiet = server.org("quiet").await?;
        let noisy = server.org("noisy").await?;
        quiet.call("create_project", json!({ "slug": "api" })).await?;
        for org in [&quiet, &noisy] {
            org.store((0..1_000).map(|number| texts.memory(number))).await?;
        }
        server.settle().await?;
        // The first round only warms up.
        everyday_work(&quiet, &mut corpus).await?;
        let idle = everyday_work(&quiet, &mut corpus).await?;
        reviews_during_an_import(&noisy, &texts).await?;

        let overloads: [(&str, LocalBoxFuture<Result<()>>); 3] = [
            ("20 large review pages", Box::pin(overload_with_review_pages(&noisy))),
            ("an import and 20 writes", Box::pin(overload_with_imports(&noisy, &texts))),
            ("four 1 MB batches", Box::pin(overload_with_batches(&noisy, &texts))),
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
            report_p95(&format!("recall p95 beside {name}, ms"), &busy.recall, &idle.recall);
            report_p95(&format!("write p95 beside {name}, ms"), &busy.write, &idle.write);
            report_p95(
                &format!("CI report p95 beside {name}, ms"),
                &busy.ci_report,
                &idle.ci_report,
            );
        }
        println!("server memory, MB: {:.0}", server.megabytes()?);
        idle_streams().await
    }
}

async fn time_reviews(org: &Org) -> Result<Times> {
    let mut times = Times::default();
    for _ in 0..SAMPLES / 2 {
        let draft = org.call("remember", json!({ "content": new_note() })).await?;
        let review = json!({ "id": draft["id"], "version": 1, "status": "confirmed" });
        times.time(org.call("review", review)).await?;
    }
    Ok(times)
}

async fn reviews_during_an_import(org: &Org, texts: &Corpus) -> Result<()> {
    let idle = time_reviews(org).await?;
    let file = json!({ "path": "CLAUDE.md", "text": rules(texts, 1_000), "apply": true });
    let mut import = pin!(org.call("import_file", file));
    let busy = tokio::select! {
        timed = time_reviews(org) => timed?,
        ended = &mut import => anyhow::bail!("the import ended first: {:?}", ended.err()),
    };
    report_p95("a review p95 during its org's import, ms", &busy, &idle);
    import.await.map(drop)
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

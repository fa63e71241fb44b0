//! How fast input far past each stated limit is refused, and whether any field's cost outgrows its size.

use std::{cmp::Reverse, time::Instant};

use anyhow::{Result, bail};
use futures::future::join_all;
use itertools::Itertools;
use serde_json::{Value, json};
use teamlore_bench::repetitive::{self, FACTOR, Measurement, PATTERNS};
use teamlore_core::Code;

use crate::server::Server;

const ROUNDS: usize = 12;
const AT_ONCE: usize = 8;

/// A name, a route and its input.
fn oversized() -> Vec<(&'static str, &'static str, Value)> {
    let text = "word ".repeat(1_400_000);
    let many = |item: Value| vec![item; 50_000];
    let blocks: String = (0..30_000).map(|number| format!("- Rule {number} is kept.\n")).collect();
    let memory = "POST /v1/memories";
    vec![
        ("content", memory, json!({ "content": text })),
        ("a document", memory, json!({ "content": text, "kind": "document" })),
        ("title", memory, json!({ "content": "a", "title": text })),
        ("context", memory, json!({ "content": "a", "context": text })),
        ("attributes", memory, json!({ "content": "a", "attributes": { "a": text } })),
        ("a tag", memory, json!({ "content": "a", "tags": [text] })),
        ("anchors", memory, json!({ "content": "a", "anchors": many(json!({ "path": "a" })) })),
        ("a body's bytes", memory, json!({ "content": text.repeat(5) })),
        ("a body's values", memory, json!({ "content": "a", "tags": vec![0; 3_000_000] })),
        ("a batch", "POST /v1/memories/batch", json!({ "items": many(json!({ "content": "a" })) })),
        ("a page", "GET /v1/memories", json!({ "limit": 1_000_000 })),
        ("a query", "POST /v1/recall", json!({ "query": text })),
        ("a briefing's task", "POST /v1/context", json!({ "task": text })),
        ("a merge", "POST /v1/merges", json!({ "ids": many(json!("mem_000000000000")) })),
        (
            "messages",
            "POST /v1/extract",
            json!({ "messages": many(json!({ "role": "user", "content": "a" })) }),
        ),
        ("a file", "POST /v1/imports", json!({ "path": "CLAUDE.md", "text": text })),
        ("a file's blocks", "POST /v1/imports", json!({ "path": "CLAUDE.md", "text": blocks })),
        (
            "tasks",
            "POST /v1/plans",
            json!({ "title": "a", "tasks": many(json!({ "title": "a" })) }),
        ),
    ]
}

pub async fn run() -> Result<()> {
    let server = Server::start(None).await?;
    refuse_oversized(&server).await?;
    sweep_repetitive(&server).await
}

async fn sweep_repetitive(server: &Server) -> Result<()> {
    let client = server.org("repetitive").await?.client;
    let mut all = Vec::new();
    let sizes = [200_000, 20_000, 2_000, 200];
    repetitive::sweep(&client, &sizes, |_| PATTERNS.into(), |measured| all.push(measured)).await?;
    all.sort_by_key(|measured| Reverse(measured.large));
    println!("The slowest, with the time at 1/{FACTOR} of the size and at all of it:");
    all.iter().unique_by(|measured| &measured.field).take(15).for_each(print_measurement);
    let fields = all.iter().unique_by(|measured| &measured.field).count();
    let superlinear = Vec::from_iter(all.iter().filter(|measured| measured.is_superlinear()));
    println!(
        "Of {} inputs to {fields} fields, {} grow faster than their size.",
        all.len(),
        superlinear.len()
    );
    superlinear.into_iter().for_each(print_measurement);
    Ok(())
}

fn print_measurement(measurement: &Measurement) {
    let Measurement { field, pattern: (unit, _), size, small, large, .. } = measurement;
    let unit = format!("{unit:?}");
    println!("  {field:<36}{size:>7} of {unit:<24}{small:>8.0?}{large:>8.0?}");
}

async fn refuse_oversized(server: &Server) -> Result<()> {
    let client = server.org("limits").await?.client;
    client.call_route("POST /v1/recall", json!({ "query": "warm up" })).await?;
    println!("server memory at the start, MB: {:.0}", server.megabytes()?);
    for round in 1..=ROUNDS {
        for (name, route, input) in oversized() {
            let inputs = vec![input; AT_ONCE];
            let started = Instant::now();
            for reply in join_all(inputs.into_iter().map(|it| client.call_route(route, it))).await {
                match reply.as_ref().map_err(|error| error.code()) {
                    Err(Some(Code::LimitExceeded | Code::BodyTooLarge)) => {}
                    _ => bail!("{name} was not refused for its size: {:?}", reply.err()),
                }
            }
            let ms = started.elapsed().as_millis();
            let megabytes = server.megabytes()?;
            println!("round {round}  {name:<20}{AT_ONCE} refused in {ms:>5} ms{megabytes:>6.0} MB");
        }
    }
    Ok(())
}

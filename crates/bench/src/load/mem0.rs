//! The fastest peer, mem0, as a library on the same PostgreSQL and the same texts.

use std::{
    path::Path,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use serde_json::json;

use super::{Run, SAMPLES};

/// Times in milliseconds, and recalls a second.
#[derive(Deserialize)]
pub struct Figures {
    pub recall_p50: f64,
    pub recall_p95: f64,
    pub remember_p50: f64,
    pub eight_clients: f64,
}

impl Run {
    /// `python` must have mem0ai, fastembed and psycopg.
    pub(super) async fn time_mem0(&mut self, python: &Path, memories: usize) -> Result<Figures> {
        // It is there already in a folder that was kept from an earlier run.
        sqlx::raw_sql("CREATE DATABASE mem0").execute(&self.server.database).await.ok();
        let task = json!({
            "database": self.server.database_url.replace("/postgres?", "/mem0?"),
            "memories": Vec::from_iter((0..memories).map(|number| self.corpus.memory(number))),
            "queries": self.corpus.queries(SAMPLES),
            "queries_at_once": self.corpus.queries(SAMPLES),
            "writes": self.corpus.queries(100),
        });
        let mut peer = Command::new(python);
        peer.args(["-c", include_str!("mem0_peer.py")]).env("MEM0_TELEMETRY", "False");
        let mut peer = peer.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        serde_json::to_writer(
            std::io::BufWriter::new(peer.stdin.take().context("it has no input")?),
            &task,
        )?;
        let output = peer.wait_with_output()?;
        ensure!(output.status.success(), "mem0 failed");
        Ok(serde_json::from_slice(&output.stdout)?)
    }
}

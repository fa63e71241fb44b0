//! The fastest peer, mem0, as a library on the same PostgreSQL and the same texts.

use std::{
    io::{BufRead, BufReader, Write},
    path::Path,
    process::{Child, ChildStdout, Command, Stdio},
};

use anyhow::{Context, Result};
use serde_json::json;

use super::Work;
use crate::server::Server;

/// It ends when it is dropped, since its input closes.
pub struct Mem0 {
    process: Child,
    replies: BufReader<ChildStdout>,
}

impl Mem0 {
    /// `python` must have mem0ai, fastembed and psycopg. The memories are stored unless the database has some.
    pub async fn start(python: &Path, server: &Server, memories: &[String]) -> Result<Self> {
        // It is there already in a folder that was kept from an earlier run.
        sqlx::raw_sql("CREATE DATABASE mem0").execute(&server.database).await.ok();
        let mut command = Command::new(python);
        command.args([
            "-c",
            include_str!("mem0_peer.py"),
            &server.database_url.replace("/postgres?", "/mem0?"),
        ]);
        let mut process = command
            .env("MEM0_TELEMETRY", "False")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let replies = BufReader::new(process.stdout.take().context("it has no output")?);
        let mut peer = Self { process, replies };
        peer.ask("fill", memories)?;
        Ok(peer)
    }

    pub fn time(&mut self, work: Work, texts: &[String]) -> Result<Vec<f64>> {
        // `mem0_peer.py` knows each kind of work by its variant's name.
        self.ask(&format!("{work:?}"), texts)
    }

    fn ask(&mut self, work: &str, texts: &[String]) -> Result<Vec<f64>> {
        let request = format!("{}\n", json!([work, texts]));
        self.process.stdin.as_mut().context("it has no input")?.write_all(request.as_bytes())?;
        let mut reply = String::new();
        self.replies.read_line(&mut reply)?;
        serde_json::from_str(&reply).context("mem0 failed")
    }
}

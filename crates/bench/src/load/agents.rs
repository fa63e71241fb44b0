//! What an agent waits for: a recall over MCP or the command line, and a whole hook process at each moment.

use std::{
    io::Write,
    process::{Command, Stdio},
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::Run;
use crate::{
    server::Org,
    times::{Times, report},
};

const SAMPLES: usize = 40;

fn run(mut command: Command, input: &str) -> Result<()> {
    let mut process = command.stdin(Stdio::piped()).stdout(Stdio::null()).spawn()?;
    process.stdin.take().context("it has no input")?.write_all(input.as_bytes())?;
    ensure!(process.wait()?.success(), "{command:?} failed");
    Ok(())
}

impl Run {
    /// `recall` is the median time of a recall over REST.
    pub(super) async fn time_agents(&mut self, org: &Org, size: usize, recall: f64) -> Result<()> {
        let checkout = tempfile::tempdir()?;
        for arguments in [
            "init --quiet",
            "remote add origin https://example.com/bench/load",
            "-c user.name=b -c user.email=b@example.com commit --quiet --allow-empty -m a",
        ] {
            Command::new("git").current_dir(&checkout).args(arguments.split(' ')).status()?;
        }
        std::fs::write(
            checkout.path().join("AGENTS.md"),
            "# Rules\n\n- Indent with tabs.\n- Test first.\n",
        )?;
        // Briefings hold only what is confirmed.
        for table in ["memories", "passages"] {
            let confirm =
                format!("UPDATE {table} SET status = 'confirmed' WHERE org_id = {}", org.id);
            sqlx::raw_sql(sqlx::AssertSqlSafe(confirm)).execute(&self.server.database).await?;
        }
        sqlx::raw_sql("UPDATE event_counters SET index_version = index_version + 1")
            .execute(&self.server.database)
            .await?;
        self.server.settle().await?;

        let mut over_mcp = Times::default();
        let mut by_command = Times::default();
        for query in self.corpus.queries(SAMPLES) {
            over_mcp
                .time(self.server.call_tool(&org.key, "recall", json!({ "query": query })))
                .await?;
            let mut command = self.server.command(&org.key)?;
            command.current_dir(&checkout).args(["recall", "-"]);
            by_command.time(async { run(command, &query) }).await?;
        }
        report(
            &format!("{size}: recall over MCP p50, ms"),
            over_mcp.percentile(50),
            "REST",
            recall,
        );
        report(
            &format!("{size}: `teamlore recall` p50, ms"),
            by_command.percentile(50),
            "REST",
            recall,
        );

        type Event = fn(usize) -> Value;
        let moments: [(&str, &str, Event); 6] = [
            ("start", "SessionStart", |_| json!({})),
            ("idle prompt", "UserPromptSubmit", |_| json!({ "prompt": "thanks" })),
            (
                "prompt",
                "UserPromptSubmit",
                |n| json!({ "prompt": format!("Make invoice {n} round to whole cents, please") }),
            ),
            (
                "file",
                "PreToolUse",
                |n| json!({ "tool_name": "Read", "tool_input": { "file_path": format!("{n}.rs") } }),
            ),
            (
                "failure",
                "PostToolUseFailure",
                |n| json!({ "error": format!("error: no such table: ledger_{n}") }),
            ),
            ("stop", "Stop", |_| json!({})),
        ];
        for (moment, name, event) in moments {
            let mut times = Times::default();
            for number in 0..SAMPLES {
                let mut event = event(number);
                event["hook_event_name"] = name.into();
                event["session_id"] = moment.into();
                let mut command = self.server.command(&org.key)?;
                command.current_dir(&checkout).args(["hook", "--agent", "codex"]);
                times.time(async { run(command, &event.to_string()) }).await?;
            }
            report(
                &format!("{size}: hook, {moment}, p50, ms"),
                times.percentile(50),
                "recall",
                recall,
            );
        }
        Ok(())
    }
}

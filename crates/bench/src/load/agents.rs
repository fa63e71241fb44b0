//! What an agent waits for: a recall over MCP or the command line, and a whole hook process at each moment.

use std::{
    io::Write,
    path::Path,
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

fn make_checkout(folder: &Path) -> Result<()> {
    for arguments in [
        "init --quiet",
        "remote add origin https://example.com/bench/load",
        "-c user.name=b -c user.email=b@example.com commit --quiet --allow-empty -m a",
    ] {
        Command::new("git").current_dir(folder).args(arguments.split(' ')).status()?;
    }
    std::fs::write(folder.join("AGENTS.md"), "# Rules\n\n- Indent with tabs.\n- Test first.\n")?;
    Ok(())
}

/// A moment at which an agent runs the hook.
struct Moment {
    label: &'static str,
    event_name: &'static str,
    /// Returns the event's other fields, for the sample of this number.
    fields: fn(usize) -> Value,
}

const MOMENTS: [Moment; 6] = [
    Moment { label: "start", event_name: "SessionStart", fields: |_| json!({}) },
    Moment {
        label: "idle prompt",
        event_name: "UserPromptSubmit",
        fields: |_| json!({ "prompt": "thanks" }),
    },
    Moment {
        label: "prompt",
        event_name: "UserPromptSubmit",
        fields: |n| json!({ "prompt": format!("Make invoice {n} round to whole cents, please") }),
    },
    Moment {
        label: "file",
        event_name: "PreToolUse",
        fields: |n| json!({ "tool_name": "Read", "tool_input": { "file_path": format!("{n}.rs") } }),
    },
    Moment {
        label: "failure",
        event_name: "PostToolUseFailure",
        fields: |n| json!({ "error": format!("error: no such table: ledger_{n}") }),
    },
    Moment { label: "stop", event_name: "Stop", fields: |_| json!({}) },
];

impl Run {
    /// `recall` is the median time of a recall over REST.
    pub(super) async fn time_agents(&mut self, org: &Org, size: usize, recall: f64) -> Result<()> {
        let checkout = tempfile::tempdir()?;
        make_checkout(checkout.path())?;
        // Briefings hold only what is confirmed.
        self.confirm_all(org).await?;

        let mut over_mcp = Times::default();
        let mut by_command = Times::default();
        for query in self.corpus.queries(SAMPLES) {
            let arguments = json!({ "query": query });
            over_mcp.time(self.server.call_tool(&org.key, "recall", arguments)).await?;
            let mut command = self.server.command(&org.key)?;
            command.current_dir(&checkout).args(["recall", "-"]);
            by_command.time(async { run(command, &query) }).await?;
        }
        for (what, times) in [("recall over MCP", over_mcp), ("`teamlore recall`", by_command)] {
            report(&format!("{size}: {what} p50, ms"), times.percentile(50), "REST", recall);
        }
        for moment in MOMENTS {
            let median = self.time_hook(org, checkout.path(), &moment).await?.percentile(50);
            report(&format!("{size}: hook, {}, p50, ms", moment.label), median, "recall", recall);
        }
        Ok(())
    }

    async fn confirm_all(&self, org: &Org) -> Result<()> {
        for table in ["memories", "passages"] {
            let confirm =
                format!("UPDATE {table} SET status = 'confirmed' WHERE org_id = {}", org.id);
            sqlx::raw_sql(sqlx::AssertSqlSafe(confirm)).execute(&self.server.database).await?;
        }
        sqlx::raw_sql("UPDATE event_counters SET index_version = index_version + 1")
            .execute(&self.server.database)
            .await?;
        self.server.settle().await
    }

    async fn time_hook(&self, org: &Org, checkout: &Path, moment: &Moment) -> Result<Times> {
        let mut times = Times::default();
        for number in 0..SAMPLES {
            let mut event = (moment.fields)(number);
            event["hook_event_name"] = moment.event_name.into();
            event["session_id"] = moment.label.into();
            let mut command = self.server.command(&org.key)?;
            command.current_dir(checkout).args(["hook", "--agent", "codex"]);
            times.time(async { run(command, &event.to_string()) }).await?;
        }
        Ok(times)
    }
}

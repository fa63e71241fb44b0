//! `teamlore health`, `usage` and `policy`.

use anyhow::Result;
use clap::Args;
use serde_json::{Map, json};
use teamlore_core::{
    activity::health::{self, HealthReport},
    activity::hooks::{HookReport, HookUsage},
    activity::usage::{self, ListUsage},
    code::failures::{FailureHealth, ProjectHealth},
    policy::{self},
    review::policy::{GetPolicy, UpdatePolicy},
};

use super::{Paging, call::fields};
use crate::{arguments, output, session::Session};

#[derive(Args)]
pub struct Health {
    /// A slug or git remote [default: all].
    #[arg(long, short)]
    project: Option<String>,
}

impl Health {
    pub async fn run(self, session: &Session) -> Result<()> {
        let input = HealthReport { project: arguments::optional("project", self.project)? };
        session.show(&input, render_health).await
    }
}

fn render_health(health: health::Health) -> String {
    let teamlore_core::review::QueueHealth {
        drafts,
        proposals,
        stale,
        oldest_days,
        median_days,
        ..
    } = health.queue;
    let ages = oldest_days
        .zip(median_days)
        .map(|(oldest, median)| format!("; days waited: median {median}, oldest {oldest}"));
    let tiers = ["hot", "warm", "cold", "noise"]
        .map(|tier| format!("{tier} {}", health.tiers.get(tier).unwrap_or(&0)));
    let weeks = health
        .growth
        .iter()
        .map(|it| [it.monday.to_string(), it.stored.to_string(), it.confirmed.to_string()]);
    let mut text = format!(
        "Queue: drafts {drafts}, proposals {proposals}, stale {stale}{}\nConflicts: {}\nTiers: {}\n\n{}",
        ages.unwrap_or_default(),
        health.conflicts,
        output::joined(tiers),
        output::table(["WEEK OF", "STORED", "NOW CONFIRMED"], weeks)
    );
    if !health.projects.is_empty() {
        let row = |health: ProjectHealth| {
            [
                health.project.to_string(),
                health.score.to_string(),
                health.open_failures.to_string(),
                format!("{} of {}", health.stale, health.anchored),
            ]
        };
        text += &format!(
            "\n{}",
            output::table(
                ["PROJECT", "SCORE", "OPEN FAILURES", "STALE"],
                health.projects.into_iter().map(row)
            )
        );
    }
    let FailureHealth { hotspots, categories, trend } = health.failures;
    if !categories.is_empty() {
        text +=
            &format!("\nFailures by week: {}\n", output::joined(trend.iter().map(|it| it.count)));
        text += &format!(
            "By category: {}\n",
            output::joined(categories.iter().map(|(name, count)| format!("{name} {count}")))
        );
        let rows =
            hotspots.into_iter().map(|it| [it.count.to_string(), it.project.to_string(), it.place]);
        text += &output::table(["FAILED", "PROJECT", "HOTSPOT"], rows);
    }
    if !health.unanswered.is_empty() {
        let rows = health.unanswered.into_iter().map(|it| [it.times.to_string(), it.query]);
        text += &format!("\n{}", output::table(["ASKED", "AND FOUND NOTHING"], rows));
    }
    text
}

#[derive(Args)]
pub struct Usage {
    /// A slug or git remote [default: all].
    #[arg(long, short)]
    project: Option<String>,
    /// Only this member's recalls.
    #[arg(long, value_name = "ID")]
    member: Option<String>,
    /// Only what this program asked, as the CLIENT column names it.
    #[arg(long)]
    client: Option<String>,
    /// Only the summary of what hooks sent.
    #[arg(long, conflicts_with_all = ["member", "client"])]
    hooks: bool,
    /// The period of that summary [default: 30].
    #[arg(long)]
    days: Option<u32>,
    #[command(flatten)]
    paging: Paging,
}

impl Usage {
    pub async fn run(self, session: &Session) -> Result<()> {
        let project = arguments::optional("project", self.project)?;
        let report = HookReport { project: project.clone(), days: self.days };
        if self.hooks {
            return session.show(&report, render_hooks).await;
        }
        let is_whole_log =
            self.member.is_none() && self.client.is_none() && self.paging.cursor.is_none();
        let mut summary = String::new();
        if is_whole_log && !session.json {
            let hooks = session.client.call(&report).await?;
            if hooks.sessions > 0 {
                summary = render_hooks(hooks) + "\n";
            }
        }
        let row = |usage: usage::Usage| {
            [
                output::minute(usage.created_at),
                usage.asker.name,
                usage.asker.client.unwrap_or_default(),
                output::one_line(&usage.query, 60),
                output::joined(&usage.memory_ids),
            ]
        };
        let heading = ["WHEN", "WHO", "CLIENT", "QUERY", "FOUND"];
        let input = ListUsage {
            project,
            member: arguments::optional("member", self.member)?,
            client: self.client,
            cursor: self.paging.cursor,
            limit: self.paging.limit,
            ..ListUsage::default()
        };
        session.show(&input, |page| summary + &output::page_table(page, heading, row)).await
    }
}

fn render_hooks(usage: HookUsage) -> String {
    let days = output::count(usage.days as usize, "day", "days");
    if usage.sessions == 0 {
        return format!("In the last {days}, hooks sent nothing.");
    }
    let sessions = output::count(usage.sessions as usize, "session", "sessions");
    let moments = usage
        .moments
        .iter()
        .map(|it| [it.moment.in_words().into(), it.times.to_string(), it.tokens.to_string()]);
    let mut text = format!(
        "In the last {days}, hooks spoke in {sessions}, at about {} tokens each.\n\n{}",
        usage.tokens_per_session,
        output::table(["SENT", "TIMES", "TOKENS"], moments)
    );
    for (heading, memories) in
        [("MOST SENT", usage.most_sent), ("SENT, AND CALLED USELESS", usage.called_useless)]
    {
        if !memories.is_empty() {
            let rows = memories.into_iter().map(|it| {
                [
                    it.id.to_string(),
                    it.times.to_string(),
                    output::joined(it.moments),
                    output::one_line(&it.content, 60),
                ]
            });
            text += &format!("\n{}", output::table(["ID", "TIMES", "AT", heading], rows));
        }
    }
    text
}

#[derive(Args)]
pub struct Policy {
    /// Settings to change, such as approvals_needed=2.
    #[arg(value_name = "NAME=VALUE")]
    changes: Vec<String>,
}

impl Policy {
    pub async fn run(self, session: &Session) -> Result<()> {
        let render = |policy: policy::Policy| {
            let settings = json!(policy);
            settings
                .as_object()
                .into_iter()
                .flatten()
                .map(|(name, value)| format!("{name}={value}\n"))
                .collect()
        };
        let mut changes = Map::new();
        for change in self.changes {
            changes.extend(fields(change)?);
        }
        if changes.is_empty() {
            session.show(&GetPolicy {}, render).await
        } else {
            // The server checks the names, so that it can have settings that this version lacks.
            let reply = session.client.call_untyped::<UpdatePolicy>(changes.into()).await?;
            session.print_reply(reply, render)
        }
    }
}

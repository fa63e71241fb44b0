//! `teamlore health`, `usage` and `policy`.

use anyhow::Result;
use clap::Args;
use serde_json::{Map, json};
use teamlore_core::{
    activity::{
        health::{self, HealthReport},
        hooks::{HookReport, HookUsage, SentMemory},
        usage::{self, ListUsage},
    },
    code::failures::{FailureHealth, ProjectHealth},
    policy,
    review::{
        QueueHealth,
        policy::{GetPolicy, UpdatePolicy},
    },
};

use super::{Paging, call::parse_fields};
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
    let tiers = ["hot", "warm", "cold", "noise"]
        .map(|tier| format!("{tier} {}", health.tiers.get(tier).unwrap_or(&0)));
    let mut text = render_queue(&health.queue);
    text += &format!("Conflicts: {}\n", health.conflicts);
    text += &format!("Tiers: {}\n", output::joined(tiers));

    let mut sections = vec![text, growth_table(&health.growth)];
    if !health.projects.is_empty() {
        sections.push(projects_table(&health.projects));
    }
    if !health.failures.categories.is_empty() {
        sections.push(render_failures(health.failures));
    }
    if !health.unanswered.is_empty() {
        let rows =
            health.unanswered.into_iter().map(|asked| [asked.times.to_string(), asked.query]);
        sections.push(output::table(["ASKED", "AND FOUND NOTHING"], rows));
    }
    sections.join("\n")
}

fn render_queue(queue: &QueueHealth) -> String {
    let QueueHealth { drafts, proposals, stale, .. } = queue;
    let mut text = format!("Queue: drafts {drafts}, proposals {proposals}, stale {stale}");
    if let (Some(median), Some(oldest)) = (queue.median_days, queue.oldest_days) {
        text += &format!("; days waited: median {median}, oldest {oldest}");
    }
    text + "\n"
}

fn growth_table(weeks: &[health::Week]) -> String {
    let row = |week: &health::Week| {
        [week.monday.to_string(), week.stored.to_string(), week.confirmed.to_string()]
    };
    output::table(["WEEK OF", "STORED", "NOW CONFIRMED"], weeks.iter().map(row))
}

fn projects_table(projects: &[ProjectHealth]) -> String {
    let row = |health: &ProjectHealth| {
        [
            health.project.to_string(),
            health.score.to_string(),
            health.open_failures.to_string(),
            format!("{} of {}", health.stale, health.anchored),
        ]
    };
    output::table(["PROJECT", "SCORE", "OPEN FAILURES", "STALE"], projects.iter().map(row))
}

fn render_failures(FailureHealth { hotspots, categories, trend }: FailureHealth) -> String {
    let by_week = output::joined(trend.iter().map(|week| week.count));
    let by_category =
        output::joined(categories.iter().map(|(name, count)| format!("{name} {count}")));
    let rows = hotspots
        .into_iter()
        .map(|hotspot| [hotspot.count.to_string(), hotspot.project.to_string(), hotspot.place]);
    let table = output::table(["FAILED", "PROJECT", "HOTSPOT"], rows);
    format!("Failures by week: {by_week}\nBy category: {by_category}\n{table}")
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
    text += &sent_memories_table("MOST SENT", usage.most_sent);
    text += &sent_memories_table("SENT, AND CALLED USELESS", usage.called_useless);
    text
}

/// Returns a blank line and the table, or nothing if there are no memories.
fn sent_memories_table(heading: &str, memories: Vec<SentMemory>) -> String {
    if memories.is_empty() {
        return String::new();
    }
    let rows = memories.into_iter().map(|memory| {
        [
            memory.id.to_string(),
            memory.times.to_string(),
            output::joined(memory.moments),
            output::one_line(&memory.content, 60),
        ]
    });
    format!("\n{}", output::table(["ID", "TIMES", "AT", heading], rows))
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
            changes.extend(parse_fields(change)?);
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

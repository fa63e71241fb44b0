//! `teamlore show`, `list`, `summary` and `log`.

use std::collections::BTreeMap;

use anyhow::Result;
use clap::Args;
use serde::Serialize;
use serde_json::json;
use teamlore_core::{
    activity::events::{Event, ListEvents},
    id::MemoryId,
    memories::{
        BrowseMemory, GetMemory, Memory, MemorySummary,
        links::ListLinks,
        {self},
    },
};

use super::{Filters, Paging};
use crate::{output, session::Session};

#[derive(Args, Serialize)]
pub struct Show {
    id: MemoryId,
    /// As it was at this date or time.
    #[arg(long, value_name = "WHEN")]
    as_of: Option<String>,
    /// As it was in this version.
    #[arg(long)]
    version: Option<i32>,
}

impl Show {
    pub async fn run(self, session: &Session) -> Result<()> {
        let mut links = String::new();
        if !session.json && self.as_of.is_none() && self.version.is_none() {
            let page = session
                .client
                .call(&ListLinks { id: self.id.clone(), all: false, cursor: None, limit: None })
                .await?;
            links.extend(page.items.iter().map(|it| {
                output::field("Link", Some(format!("{} {} {}", it.from, it.kind, it.to)))
            }));
        }
        session
            .show::<GetMemory>(self, |memory| format!("{}\n{links}", output::memory(&memory)))
            .await
    }
}

#[derive(Args, Serialize)]
pub struct List {
    #[command(flatten)]
    #[serde(flatten)]
    filters: Filters,
    /// Only those linked to this entity.
    #[arg(long)]
    entity: Option<String>,
    /// Include rejected and retired memories.
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    #[serde(flatten)]
    paging: Paging,
}

impl List {
    pub async fn run(self, session: &Session) -> Result<()> {
        let row = |memory: Memory| {
            let title = memory.state.title.as_ref().map(|it| output::one_line(it, 40) + ": ");
            [
                memory.id.to_string(),
                output::standing(&memory),
                memory.state.kind.to_string(),
                output::place(memory.state.project.as_ref()),
                output::one_line(&(title.unwrap_or_default() + &memory.state.content), 90),
            ]
        };
        let heading = ["ID", "STATUS", "KIND", "PROJECT", "TEXT"];
        session.show::<BrowseMemory>(self, |page| output::page_table(page, heading, row)).await
    }
}

#[derive(Args, Serialize)]
pub struct Summary {
    /// A slug or git remote [default: all].
    #[arg(long, short)]
    project: Option<String>,
}

impl Summary {
    pub async fn run(self, session: &Session) -> Result<()> {
        let counts = |counts: &BTreeMap<String, i64>| {
            output::joined(counts.iter().map(|(name, count)| format!("{name} {count}")))
        };
        let render = |summary: memories::Summary| {
            let recent = (summary.recent.iter())
                .map(|it| format!("  {}  {}\n", it.id, output::one_line(&it.content, 90)));
            format!(
                "{} live, {} retired\nStatus: {}\nKind: {}\nProject: {}\nRecent:\n{}",
                summary.total,
                summary.retired,
                counts(&summary.by_status),
                counts(&summary.by_kind),
                counts(&summary.by_project).replace('*', "org-wide"),
                recent.collect::<String>()
            )
        };
        session.show::<MemorySummary>(self, render).await
    }
}

#[derive(Args, Serialize)]
pub struct Log {
    /// Only changes to the memory, project, member or key with this id.
    #[arg(value_name = "ID")]
    subject: Option<String>,
    /// A slug or git remote [default: all].
    #[arg(long, short)]
    project: Option<String>,
    #[command(flatten)]
    #[serde(flatten)]
    paging: Paging,
}

impl Log {
    pub async fn run(self, session: &Session) -> Result<()> {
        let mut input = json!(self);
        input["newest_first"] = true.into();
        let row = |event: Event| {
            [
                output::minute(event.created_at),
                event.kind,
                event.subject,
                event.version.map(|version| version.to_string()).unwrap_or_default(),
                event.project.map(|slug| slug.to_string()).unwrap_or_default(),
                event.actor_name.unwrap_or_else(|| "(server)".into()),
            ]
        };
        let heading = ["WHEN", "CHANGE", "ID", "VERSION", "PROJECT", "BY"];
        session.show::<ListEvents>(input, |page| output::page_table(page, heading, row)).await
    }
}

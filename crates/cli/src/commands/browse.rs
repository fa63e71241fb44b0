//! `teamlore show`, `list`, `summary` and `log`.

use std::collections::BTreeMap;

use anyhow::Result;
use clap::Args;
use teamlore_core::{
    activity::events::{Event, ListEvents},
    id::MemoryId,
    memories::{self, BrowseMemory, GetMemory, Memory, MemorySummary, links::ListLinks},
};

use super::{Filters, Paging};
use crate::{arguments, output, session::Session};

#[derive(Args)]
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
            let input = ListLinks { id: self.id.clone(), all: false, cursor: None, limit: None };
            for link in session.client.call(&input).await?.items {
                links += &output::field(
                    "Link",
                    Some(format!("{} {} {}", link.from, link.kind, link.to)),
                );
            }
        }
        let input = GetMemory {
            id: self.id,
            as_of: arguments::optional("as_of", self.as_of)?,
            version: self.version,
        };
        session.show(&input, |memory| format!("{}\n{links}", output::memory(&memory))).await
    }
}

#[derive(Args)]
pub struct List {
    #[command(flatten)]
    filters: Filters,
    /// Only those linked to this entity.
    #[arg(long)]
    entity: Option<String>,
    /// Include rejected and retired memories.
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    paging: Paging,
}

impl List {
    pub async fn run(self, session: &Session) -> Result<()> {
        let row = |memory: Memory| {
            let title = memory.state.title.as_ref().map(|it| output::one_line(it, 40) + ": ");
            [
                memory.id.to_string(),
                output::status_label(&memory),
                memory.state.kind.to_string(),
                output::project_label(memory.state.project.as_ref()),
                output::one_line(&(title.unwrap_or_default() + &memory.state.content), 90),
            ]
        };
        let heading = ["ID", "STATUS", "KIND", "PROJECT", "TEXT"];
        let filters = self.filters;
        let input = BrowseMemory {
            project: arguments::optional("project", filters.project)?,
            status: arguments::optional("status", filters.status)?,
            category: arguments::optional("category", filters.category)?,
            author: arguments::optional("author", filters.author)?,
            tier: arguments::optional("tier", filters.tier)?,
            since: arguments::optional("since", filters.since)?,
            until: arguments::optional("until", filters.until)?,
            kinds: arguments::list("kinds", filters.kinds)?,
            tags: filters.tags,
            session: filters.session,
            min_importance: filters.min_importance,
            attributes: arguments::json_object("attributes", filters.attributes)?,
            entity: self.entity,
            all: self.all,
            cursor: self.paging.cursor,
            limit: self.paging.limit,
            ..BrowseMemory::default()
        };
        session.show(&input, |page| output::page_table(page, heading, row)).await
    }
}

#[derive(Args)]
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
            let recent = summary
                .recent
                .iter()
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
        let input = MemorySummary { project: arguments::optional("project", self.project)? };
        session.show(&input, render).await
    }
}

#[derive(Args)]
pub struct Log {
    /// Only changes to the memory, project, member or key with this id.
    #[arg(value_name = "ID")]
    subject: Option<String>,
    /// A slug or git remote [default: all].
    #[arg(long, short)]
    project: Option<String>,
    #[command(flatten)]
    paging: Paging,
}

impl Log {
    pub async fn run(self, session: &Session) -> Result<()> {
        let input = ListEvents {
            project: arguments::optional("project", self.project)?,
            subject: self.subject,
            newest_first: true,
            cursor: self.paging.cursor,
            limit: self.paging.limit,
            ..ListEvents::default()
        };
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
        session.show(&input, |page| output::page_table(page, heading, row)).await
    }
}

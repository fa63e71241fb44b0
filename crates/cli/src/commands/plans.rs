//! `teamlore plan`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use serde::Serialize;
use serde_json::{Value, json};
use teamlore_core::{
    id::PlanId,
    limits,
    tasks::{
        CreatePlan, CreatedPlan, GetPlan, ListPlans, ListTasks, UpdatePlan, {self},
    },
};

use super::Paging;
use crate::{
    files, output,
    session::{Session, text_or_stdin},
};

#[derive(Subcommand, Serialize)]
#[serde(untagged)]
pub enum Plan {
    /// List plans, newest first.
    List {
        /// A slug or git remote, or '*' for all [default: this checkout's, else all].
        #[arg(long, short)]
        project: Option<String>,
        /// draft, active, completed or archived.
        #[arg(long)]
        status: Option<String>,
        #[command(flatten)]
        #[serde(flatten)]
        paging: Paging,
    },
    /// Create one, empty or with all its tasks.
    Create {
        #[arg(required_unless_present = "file")]
        title: Option<String>,
        /// The whole plan as JSON, as `call create_plan --describe` shows; - reads standard input.
        #[arg(long)]
        #[serde(skip)]
        file: Option<PathBuf>,
        /// A slug or git remote, or '*' for the whole org [default: this checkout's].
        #[arg(long, short)]
        project: Option<String>,
        #[command(flatten)]
        #[serde(flatten)]
        fields: Fields,
    },
    /// Show one, with each task under the last that it depends on.
    Show {
        id: PlanId,
        /// As a Mermaid flowchart.
        #[arg(long, conflicts_with = "json")]
        mermaid: bool,
    },
    /// Change one, or its status.
    Edit {
        id: PlanId,
        /// Its new title.
        #[arg(long)]
        title: Option<String>,
        /// The version you read [default: the current one].
        #[arg(long)]
        version: Option<i32>,
        #[command(flatten)]
        #[serde(flatten)]
        fields: Fields,
    },
}

#[derive(Args, Serialize)]
pub struct Fields {
    /// What it is for.
    #[arg(long)]
    goal: Option<String>,
    /// What everyone who works on it should know.
    #[arg(long)]
    context: Option<String>,
    /// Such as an issue's URL; unique in the project.
    #[arg(long, value_name = "REF")]
    external_ref: Option<String>,
    /// draft, active, completed or archived.
    #[arg(long)]
    status: Option<String>,
}

async fn all_tasks(session: &Session, plan: &PlanId) -> Result<Vec<tasks::Task>> {
    let mut tasks = Vec::new();
    let mut input = ListTasks {
        plan: Some(plan.clone()),
        limit: Some(limits::PAGE_ITEMS),
        ..ListTasks::default()
    };
    loop {
        let page = session.client.call(&input).await?;
        tasks.extend(page.items);
        let Some(next) = page.next_cursor else { return Ok(tasks) };
        input.cursor = Some(next);
    }
}

impl Plan {
    pub async fn run(self, session: &Session) -> Result<()> {
        let mut input = json!(self);
        match self {
            Self::List { .. } => {
                let row = |it: tasks::Plan| {
                    let done =
                        format!("{}/{}", it.counts.done, it.counts.all() - it.counts.cancelled);
                    [
                        it.id.to_string(),
                        it.status.to_string(),
                        output::place(it.project.as_ref()),
                        done,
                        it.title,
                    ]
                };
                session
                    .show::<ListPlans>(input, |page| {
                        output::page_table(page, ["ID", "STATUS", "PROJECT", "DONE", "TITLE"], row)
                    })
                    .await
            }
            Self::Create { file, .. } => {
                if let Some(file) = file {
                    let text = if file.as_os_str() == "-" {
                        text_or_stdin("-".into())?
                    } else {
                        files::read(&file)?
                    };
                    let written: serde_json::Map<String, Value> =
                        serde_json::from_str(text.trim_start_matches('\u{feff}'))
                            .context("the plan is not a JSON object")?;
                    for (name, value) in written {
                        input[&name] =
                            if input[&name].is_null() { value } else { input[&name].take() };
                    }
                }
                session
                    .show::<CreatePlan>(input, |CreatedPlan { plan, tasks }| {
                        output::plan(&plan, &tasks)
                    })
                    .await
            }
            Self::Show { id, mermaid } => {
                let tasks = all_tasks(session, &id).await?;
                let plan = session.client.call(&GetPlan { id }).await?;
                match (session.json, mermaid) {
                    (true, _) => output::print_json(&CreatedPlan { plan, tasks }),
                    (_, true) => output::print(&output::mermaid(&tasks)),
                    _ => output::print(&output::plan(&plan, &tasks)),
                }
            }
            Self::Edit { id, version, .. } => {
                if version.is_none() {
                    input["version"] = session.client.call(&GetPlan { id }).await?.version.into();
                }
                session.show::<UpdatePlan>(input, |plan| output::plan(&plan, &[])).await
            }
        }
    }
}

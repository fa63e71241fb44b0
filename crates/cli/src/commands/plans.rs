//! `teamlore plan`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::{Args, Subcommand};
use serde_json::{Map, Value};
use teamlore_core::{
    id::PlanId,
    tasks::{self, CreatePlan, CreatedPlan, GetPlan, ListPlans, ListTasks, UpdatePlan},
};

use super::Paging;
use crate::{
    arguments,
    checkout::guard,
    output,
    session::{Session, text_or_stdin},
};

#[derive(Subcommand)]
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
        paging: Paging,
    },
    /// Create one, empty or with all its tasks.
    Create {
        #[arg(required_unless_present = "file")]
        title: Option<String>,
        /// The whole plan as JSON, as `call create_plan --describe` shows; - reads standard input.
        #[arg(long)]
        file: Option<PathBuf>,
        /// A slug or git remote, or '*' for the whole org [default: this checkout's].
        #[arg(long, short)]
        project: Option<String>,
        #[command(flatten)]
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
        fields: Fields,
    },
}

#[derive(Args)]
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

/// Reads a plan from a JSON file. Arguments that were given replace the file's fields.
fn read_plan(
    file: &Path,
    title: Option<String>,
    project: Option<String>,
    fields: Fields,
) -> Result<CreatePlan> {
    let text =
        if file.as_os_str() == "-" { text_or_stdin("-".into())? } else { guard::read(file)? };
    const BYTE_ORDER_MARK: char = '\u{feff}';
    let mut plan: Map<String, Value> =
        serde_json::from_str(text.trim_start_matches(BYTE_ORDER_MARK))
            .context("the plan is not a JSON object")?;
    for (name, argument) in [
        ("title", title),
        ("project", project),
        ("goal", fields.goal),
        ("context", fields.context),
        ("external_ref", fields.external_ref),
        ("status", fields.status),
    ] {
        if let Some(argument) = argument {
            plan.insert(name.into(), argument.into());
        }
    }
    arguments::whole_input(plan)
}

fn row(plan: tasks::Plan) -> [String; 5] {
    let not_cancelled = plan.counts.all() - plan.counts.cancelled;
    [
        plan.id.to_string(),
        plan.status.to_string(),
        output::project_label(plan.project.as_ref()),
        format!("{}/{not_cancelled}", plan.counts.done),
        plan.title,
    ]
}

async fn show(session: &Session, id: PlanId, mermaid: bool) -> Result<()> {
    let in_plan = ListTasks { plan: Some(id.clone()), ..ListTasks::default() };
    let tasks = session.client.all(&in_plan).await?;
    let plan = session.client.call(&GetPlan { id }).await?;
    if session.json {
        output::print_json(&CreatedPlan { plan, tasks })
    } else if mermaid {
        output::print(&output::mermaid(&tasks))
    } else {
        output::print(&output::plan(&plan, &tasks))
    }
}

impl Plan {
    pub async fn run(self, session: &Session) -> Result<()> {
        match self {
            Self::List { project, status, paging } => {
                let input = ListPlans {
                    project: arguments::optional("project", project)?,
                    status: arguments::optional("status", status)?,
                    external_ref: None,
                    cursor: paging.cursor,
                    limit: paging.limit,
                };
                let heading = ["ID", "STATUS", "PROJECT", "DONE", "TITLE"];
                session.show(&input, |page| output::page_table(page, heading, row)).await
            }
            Self::Create { title, file, project, fields } => {
                let input = match file {
                    Some(file) => read_plan(&file, title, project, fields)?,
                    None => CreatePlan {
                        title: title.unwrap_or_default(),
                        project: arguments::optional("project", project)?,
                        goal: fields.goal,
                        context: fields.context,
                        external_ref: fields.external_ref,
                        status: arguments::optional("status", fields.status)?,
                        tasks: Vec::new(),
                    },
                };
                session
                    .show(&input, |CreatedPlan { plan, tasks }| output::plan(&plan, &tasks))
                    .await
            }
            Self::Show { id, mermaid } => show(session, id, mermaid).await,
            Self::Edit { id, title, version, fields } => {
                let version = match version {
                    Some(version) => version,
                    None => session.client.call(&GetPlan { id: id.clone() }).await?.version,
                };
                let input = UpdatePlan {
                    id,
                    version,
                    title,
                    goal: fields.goal,
                    context: fields.context,
                    external_ref: fields.external_ref,
                    status: arguments::optional("status", fields.status)?,
                };
                session.show(&input, |plan| output::plan(&plan, &[])).await
            }
        }
    }
}

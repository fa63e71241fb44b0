//! `teamlore task`.

use anyhow::Result;
use clap::{Args, Subcommand};
use serde::Serialize;
use serde_json::{Value, json};
use teamlore_core::{
    id::{PlanId, TaskId},
    operation::Operation,
    tasks::{
        AddTask, ChangeDependencies, ClaimNextTask, ClaimTask, GetTask, Heartbeat, ListTasks,
        MeetCriteria, NoteTask, ReleaseTask, TaskDetail, TransitionTask, UpdateTask, {self},
    },
};

use super::Paging;
use crate::{output, session::Session};

#[derive(Subcommand, Serialize)]
#[serde(untagged)]
pub enum Task {
    /// List tasks.
    List {
        /// Only this plan's.
        #[arg(long, value_name = "ID")]
        plan: Option<PlanId>,
        /// A slug or git remote, or '*' for all [default: this checkout's, else all].
        #[arg(long, short)]
        project: Option<String>,
        /// todo, doing, waiting, done or cancelled.
        #[arg(long)]
        state: Option<String>,
        /// P0 to P3.
        #[arg(long)]
        priority: Option<String>,
        /// A member's id, or an agent's name.
        #[arg(long)]
        holder: Option<String>,
        /// Only those that can be claimed now.
        #[arg(long)]
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        ready: bool,
        /// Only those that wait for another.
        #[arg(long)]
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        blocked: bool,
        #[command(flatten)]
        #[serde(flatten)]
        paging: Paging,
    },
    /// Add one to a plan.
    Add {
        #[arg(value_name = "PLAN")]
        id: PlanId,
        title: String,
        /// A task that must come first.
        #[arg(long, value_name = "ID", value_delimiter = ',')]
        depends_on: Vec<TaskId>,
        #[command(flatten)]
        #[serde(flatten)]
        fields: Fields,
    },
    /// Show one, with its notes.
    Show { id: TaskId },
    /// Change one. A list that you give replaces the old one.
    Edit {
        #[command(flatten)]
        #[serde(flatten)]
        target: Target,
        /// Its new title.
        #[arg(long)]
        title: Option<String>,
        #[command(flatten)]
        #[serde(flatten)]
        fields: Fields,
    },
    /// Make one depend on others.
    Depend {
        #[command(flatten)]
        #[serde(flatten)]
        target: Target,
        #[arg(required = true, value_name = "ON")]
        depends_on: Vec<TaskId>,
        /// No longer.
        #[arg(long)]
        remove: bool,
    },
    /// Claim one, or the next that is ready, and print what is known about it.
    Claim {
        id: Option<TaskId>,
        /// The next of this plan [default: of any in the project].
        #[arg(long, value_name = "ID", conflicts_with = "id")]
        plan: Option<PlanId>,
        /// A slug or git remote, or '*' for all [default: this checkout's, else all].
        #[arg(long, short, conflicts_with = "id")]
        project: Option<String>,
        /// A name to be listed under.
        #[arg(long)]
        agent: Option<String>,
        /// How long it stays yours without a heartbeat [default: 1800].
        #[arg(long = "lease", value_name = "SECONDS")]
        lease_seconds: Option<u32>,
    },
    /// Renew your lease.
    Heartbeat {
        id: TaskId,
        /// What `task claim` printed.
        #[arg(long = "claim", value_name = "CLAIM")]
        claim_id: String,
    },
    /// Give up your claim.
    Release {
        id: TaskId,
        /// What `task claim` printed.
        #[arg(long = "claim", value_name = "CLAIM")]
        claim_id: String,
        /// For the next holder.
        #[arg(long, short = 'm')]
        note: Option<String>,
    },
    /// Record that criteria are met.
    Meet {
        #[command(flatten)]
        #[serde(flatten)]
        target: Target,
        /// Their numbers, from 1.
        #[arg(required = true, value_name = "N")]
        criteria: Vec<u32>,
        /// What shows it.
        #[arg(long)]
        evidence: Option<String>,
        /// False takes it back.
        #[arg(long, value_name = "BOOL")]
        met: Option<bool>,
        /// What `task claim` printed.
        #[arg(long = "claim", value_name = "CLAIM")]
        claim_id: Option<String>,
    },
    /// Finish one.
    Done(Step),
    /// Move one to another state.
    Move {
        #[command(flatten)]
        #[serde(flatten)]
        step: Step,
        /// todo, doing, waiting, done or cancelled.
        state: String,
    },
    /// Leave a note on one.
    Note { id: TaskId, note: String },
}

#[derive(Args, Serialize)]
pub struct Target {
    id: TaskId,
    /// The version you read [default: the current one].
    #[arg(long)]
    version: Option<i32>,
}

#[derive(Args, Serialize)]
pub struct Fields {
    /// More than fits the title.
    #[arg(long)]
    description: Option<String>,
    /// P0 to P3 [default: P2].
    #[arg(long)]
    priority: Option<String>,
    /// What must be true for it to be done; repeat it for more.
    #[arg(long = "criterion", value_name = "TEXT")]
    criteria: Option<Vec<String>>,
    /// A memory that its holder should know.
    #[arg(long = "memory", value_name = "ID")]
    memories: Option<Vec<String>>,
}

#[derive(Args, Serialize)]
pub struct Step {
    #[command(flatten)]
    #[serde(flatten)]
    target: Target,
    /// What `task claim` printed.
    #[arg(long = "claim", value_name = "CLAIM")]
    claim_id: Option<String>,
    /// For whoever comes next.
    #[arg(long, short = 'm')]
    note: Option<String>,
    /// A fact to store as a draft; repeat it for more.
    #[arg(long, value_name = "FACT")]
    learned: Vec<String>,
}

async fn at_version(session: &Session, mut input: Value) -> Result<Value> {
    if input["version"].is_null() {
        input["version"] =
            session.client.call_json::<GetTask>(json!({ "id": input["id"] })).await?["version"]
                .take();
    }
    Ok(input)
}

async fn show<O: Operation<Output = tasks::Task>>(session: &Session, input: Value) -> Result<()> {
    session.show::<O>(input, |task| output::task(&task, &[])).await
}

impl Task {
    pub async fn run(self, session: &Session) -> Result<()> {
        let mut input = json!(self);
        match self {
            Self::List { .. } => {
                let row = |it: tasks::Task| {
                    [
                        it.id.to_string(),
                        it.priority.to_string(),
                        output::task_standing(&it),
                        it.title,
                    ]
                };
                session
                    .show::<ListTasks>(input, |page| {
                        output::page_table(page, ["ID", "PRIORITY", "STATE", "TITLE"], row)
                    })
                    .await
            }
            Self::Show { .. } => {
                session
                    .show::<GetTask>(input, |TaskDetail { task, notes }| {
                        output::task(&task, &notes)
                    })
                    .await
            }
            Self::Claim { id: None, .. } => {
                session.show::<ClaimNextTask>(input, output::claimed).await
            }
            Self::Claim { .. } => {
                session.show::<ClaimTask>(at_version(session, input).await?, output::claimed).await
            }
            Self::Add { .. } => show::<AddTask>(session, input).await,
            Self::Edit { .. } => {
                show::<UpdateTask>(session, at_version(session, input).await?).await
            }
            Self::Depend { .. } => {
                show::<ChangeDependencies>(session, at_version(session, input).await?).await
            }
            Self::Heartbeat { .. } => show::<Heartbeat>(session, input).await,
            Self::Release { .. } => show::<ReleaseTask>(session, input).await,
            Self::Meet { .. } => {
                show::<MeetCriteria>(session, at_version(session, input).await?).await
            }
            Self::Note { .. } => show::<NoteTask>(session, input).await,
            Self::Move { .. } => {
                show::<TransitionTask>(session, at_version(session, input).await?).await
            }
            Self::Done(_) => {
                input["state"] = "done".into();
                show::<TransitionTask>(session, at_version(session, input).await?).await
            }
        }
    }
}

//! `teamlore task`.

use anyhow::Result;
use clap::{Args, Subcommand};
use teamlore_core::{
    id::{PlanId, TaskId},
    operation::Operation,
    tasks::{
        self, AddTask, ChangeDependencies, ClaimNextTask, ClaimTask, GetTask, Heartbeat, ListTasks,
        MeetCriteria, NoteTask, ReleaseTask, TaskDetail, TaskState, TransitionTask, UpdateTask,
    },
};

use super::Paging;
use crate::{arguments, output, session::Session};

#[derive(Subcommand)]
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
        ready: bool,
        /// Only those that wait for another.
        #[arg(long)]
        blocked: bool,
        #[command(flatten)]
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
        fields: Fields,
    },
    /// Show one, with its notes.
    Show { id: TaskId },
    /// Change one. A list that you give replaces the old one.
    Edit {
        #[command(flatten)]
        target: TaskArgs,
        /// Its new title.
        #[arg(long)]
        title: Option<String>,
        #[command(flatten)]
        fields: Fields,
    },
    /// Make one depend on others.
    Depend {
        #[command(flatten)]
        target: TaskArgs,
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
        target: TaskArgs,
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
    Done(TransitionArgs),
    /// Move one to another state.
    Move {
        #[command(flatten)]
        step: TransitionArgs,
        /// todo, doing, waiting, done or cancelled.
        state: String,
    },
    /// Leave a note on one.
    Note { id: TaskId, note: String },
}

#[derive(Args)]
pub struct TaskArgs {
    id: TaskId,
    /// The version you read [default: the current one].
    #[arg(long)]
    version: Option<i32>,
}

#[derive(Args)]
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

#[derive(Args)]
pub struct TransitionArgs {
    #[command(flatten)]
    target: TaskArgs,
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

impl TaskArgs {
    /// Returns the version that was given, or else the task's current one.
    async fn version(&self, session: &Session) -> Result<i32> {
        match self.version {
            Some(version) => Ok(version),
            None => Ok(session.client.call(&GetTask { id: self.id.clone() }).await?.task.version),
        }
    }
}

impl TransitionArgs {
    async fn move_to(self, session: &Session, state: TaskState) -> Result<()> {
        let Self { target, claim_id, note, learned } = self;
        let version = target.version(session).await?;
        let input = TransitionTask { id: target.id, version, state, claim_id, note, learned };
        show(session, &input).await
    }
}

async fn show<O: Operation<Output = tasks::Task>>(session: &Session, input: &O) -> Result<()> {
    session.show(input, |task| output::task(&task, &[])).await
}

fn row(task: tasks::Task) -> [String; 4] {
    [task.id.to_string(), task.priority.to_string(), output::task_state_label(&task), task.title]
}

impl Task {
    pub async fn run(self, session: &Session) -> Result<()> {
        match self {
            Self::List { plan, project, state, priority, holder, ready, blocked, paging } => {
                let input = ListTasks {
                    plan,
                    project: arguments::optional("project", project)?,
                    state: arguments::optional("state", state)?,
                    priority: arguments::optional("priority", priority)?,
                    holder,
                    // `Some(false)` would ask for only the tasks that are not ready, or not blocked.
                    ready: ready.then_some(true),
                    blocked: blocked.then_some(true),
                    cursor: paging.cursor,
                    limit: paging.limit,
                };
                let heading = ["ID", "PRIORITY", "STATE", "TITLE"];
                session.show(&input, |page| output::page_table(page, heading, row)).await
            }
            Self::Show { id } => {
                let render = |TaskDetail { task, notes }| output::task(&task, &notes);
                session.show(&GetTask { id }, render).await
            }
            Self::Claim { id: None, plan, project, agent, lease_seconds } => {
                let project = arguments::optional("project", project)?;
                let input = ClaimNextTask { plan, project, agent, lease_seconds };
                session.show(&input, output::claimed).await
            }
            Self::Claim { id: Some(id), agent, lease_seconds, .. } => {
                let target = TaskArgs { id, version: None };
                let version = target.version(session).await?;
                let input = ClaimTask { id: target.id, version, agent, lease_seconds };
                session.show(&input, output::claimed).await
            }
            Self::Add { id, title, depends_on, fields } => {
                let input = AddTask {
                    id,
                    title,
                    description: fields.description,
                    priority: arguments::optional("priority", fields.priority)?,
                    criteria: fields.criteria.unwrap_or_default(),
                    depends_on,
                    memories: arguments::list("memories", fields.memories)?,
                };
                show(session, &input).await
            }
            Self::Edit { target, title, fields } => {
                let version = target.version(session).await?;
                let input = UpdateTask {
                    id: target.id,
                    version,
                    title,
                    description: fields.description,
                    priority: arguments::optional("priority", fields.priority)?,
                    criteria: fields.criteria,
                    memories: arguments::optional_list("memories", fields.memories)?,
                };
                show(session, &input).await
            }
            Self::Depend { target, depends_on, remove } => {
                let version = target.version(session).await?;
                let input = ChangeDependencies { id: target.id, version, depends_on, remove };
                show(session, &input).await
            }
            Self::Heartbeat { id, claim_id } => {
                show(session, &Heartbeat { id, claim_id, lease_seconds: None }).await
            }
            Self::Release { id, claim_id, note } => {
                show(session, &ReleaseTask { id, claim_id, note }).await
            }
            Self::Meet { target, criteria, evidence, met, claim_id } => {
                let version = target.version(session).await?;
                let input =
                    MeetCriteria { id: target.id, version, criteria, met, evidence, claim_id };
                show(session, &input).await
            }
            Self::Note { id, note } => show(session, &NoteTask { id, note, agent: None }).await,
            Self::Move { step, state } => {
                step.move_to(session, arguments::required("state", state)?).await
            }
            Self::Done(step) => step.move_to(session, TaskState::Done).await,
        }
    }
}

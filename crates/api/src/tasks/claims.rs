//! Claiming a task, working on it, and letting go of it.

use teamlore_core::{
    Error, Result,
    activity::events::EventKind,
    id::{PlanId, TaskId, random_text},
    limits,
    memories::{Memory, ProjectScope, Remember, State},
    projects::ProjectRef,
    require_version,
    search::{briefing::Brief, recall::Passage},
    tasks::{
        ClaimNextTask, ClaimTask, Claimed, DEFAULT_LEASE_SECONDS, Heartbeat, Lease, MeetCriteria,
        Plan, ReleaseTask, Task, TaskState, TransitionTask,
    },
    text::{sha256, shorten, tidy},
};
use teamlore_models::Priority;
use teamlore_store::OrgTx;

use super::{LockedPlan, editing::require_still_done};
use crate::{
    app::{context::Context, dispatch::report},
    memories::{self, IfRejected},
    projects,
    search::briefing,
};

const MAX_NOTES: i64 = 30;
const BRIEFING_TOKENS: u32 = 1_000;

pub(crate) async fn claim(cx: Context, input: ClaimTask) -> Result<Claimed> {
    let (locked, task) = LockedPlan::for_task_at_version(&cx, &input.id, input.version).await?;
    if let Some(lease) = &task.holder {
        return Err(Error::invalid_state(format!("{} is claimed until {}.", task.id, lease.until))
            .with_current(&task));
    }
    take(cx, locked, task, input.agent, input.lease_seconds).await
}

pub(crate) async fn claim_next(cx: Context, input: ClaimNextTask) -> Result<Claimed> {
    let plan = input.plan.as_ref();
    let org_wide_too = cx.actor.projects.is_none();
    loop {
        let mut tx = cx.begin().await?;
        let (project_scope, candidate) = match plan {
            Some(plan) => (ProjectScope::Everywhere, Some(plan.clone())),
            None => {
                let project_scope =
                    projects::scope_to_list(&cx, &mut tx, &input.project).await?.without_archived();
                let next = tx.tasks().next_ready(None, &project_scope, org_wide_too).await?;
                (project_scope, next.map(|(plan, _)| plan))
            }
        };
        let Some(candidate) = candidate else { return nothing_ready(&mut tx, None).await };
        let mut locked = LockedPlan::plan(&cx, tx, &candidate).await?;
        // Another agent may have taken it while this one waited for the lock.
        match locked.tx.tasks().next_ready(Some(&candidate), &project_scope, org_wide_too).await? {
            Some((_, id)) => {
                let task = locked.tx.tasks().get(&id).await?;
                return take(cx, locked, task, input.agent, input.lease_seconds).await;
            }
            None if plan.is_some() => return nothing_ready(&mut locked.tx, plan).await,
            None => {}
        }
    }
}

async fn nothing_ready(tx: &mut OrgTx, plan: Option<&PlanId>) -> Result<Claimed> {
    let Some(id) = plan else {
        let next_step =
            "No task is ready. `list_tasks` shows any that are claimed, blocked or waiting.".into();
        return Ok(Claimed { next_step, ..Claimed::default() });
    };
    let Plan { status, counts, .. } = tx.plans().get(id).await?;
    let next_step = match counts.open() {
        0 => format!("The plan is {status}, and has no open task."),
        open => format!(
            "The plan is {status}, and none of its {open} open tasks is ready. Try again later."
        ),
    };
    Ok(Claimed { next_step, ..Claimed::default() })
}

/// Claims the task, and returns it with what the agent needs to start.
async fn take(
    cx: Context,
    mut locked: LockedPlan,
    task: Task,
    agent: Option<String>,
    seconds: Option<u32>,
) -> Result<Claimed> {
    task.require_move(TaskState::Doing, locked.plan.status)?;
    let claim_id = format!("clm_{}", random_text(24));
    // `renew_lease`, below, sets the real `until`.
    let lease =
        Lease { member: cx.actor.member.clone(), agent: tidy(agent), until: locked.tx.now() };
    let task = Task {
        state: TaskState::Doing,
        holder: Some(lease),
        claim_hash: Some(sha256(&claim_id)),
        ..task
    };
    locked.tx.tasks().save(&locked.plan, &task, EventKind::TaskClaimed).await?;
    locked.tx.tasks().renew_lease(&task.id, Some(seconds.unwrap_or(DEFAULT_LEASE_SECONDS))).await?;
    let with_dependencies = Vec::from_iter([&task.id].into_iter().chain(&task.depends_on));
    let notes = locked.tx.tasks().notes(&with_dependencies, MAX_NOTES).await?;
    let plan = locked.plan.clone();
    let task = locked.commit(&task.id).await?;

    let about = format!("{}\n{}", task.title, task.description.as_deref().unwrap_or_default());
    let brief = Brief {
        task: Some(shorten(about.trim(), limits::QUERY_CHARS)),
        project: Some(plan.project.map_or(ProjectRef::WholeOrg, ProjectRef::Slug)),
        max_tokens: Some(BRIEFING_TOKENS),
        ..Brief::default()
    };
    // The claim has committed, so its id must reach the caller whatever happens here.
    let briefing = briefing::context_with(cx, brief, &task.memories).await.map_err(report).ok();
    Ok(Claimed {
        next_step: "Do the task, and call `heartbeat` before the lease ends. \
            Then `meet_criteria`, and `transition_task` to `done`; \
            or `release_task`. Each takes the `claim_id`."
            .into(),
        task: Some(task),
        claim_id: Some(claim_id),
        plan_goal: plan.goal,
        plan_context: plan.context,
        briefing,
        notes,
    })
}

pub(crate) async fn heartbeat(cx: Context, input: Heartbeat) -> Result<Task> {
    let (mut locked, task) = LockedPlan::task(&cx, &input.id).await?;
    task.require_holder(Some(&input.claim_id), &cx.actor)?;
    locked.require_not_archived()?;
    locked.tx.tasks().renew_lease(&task.id, input.lease_seconds).await?;
    locked.commit(&task.id).await
}

/// Moves the task to another state, and ends any claim on it.
async fn move_to(
    mut locked: LockedPlan,
    task: Task,
    state: TaskState,
    note: Option<&str>,
    kind: EventKind,
) -> Result<Task> {
    if let Some(note) = note {
        let agent = task.holder.as_ref().and_then(|lease| lease.agent.as_deref());
        locked.tx.tasks().add_note(&locked.plan, &task, note, agent).await?;
    }
    let task = Task { state, holder: None, claim_hash: None, ..task };
    locked.save_with_plan_status(&task, kind).await
}

pub(crate) async fn release(cx: Context, input: ReleaseTask) -> Result<Task> {
    let (locked, task) = LockedPlan::task(&cx, &input.id).await?;
    task.require_holder(Some(&input.claim_id), &cx.actor)?;
    move_to(locked, task, TaskState::Todo, input.note.as_deref(), EventKind::TaskReleased).await
}

/// Locks a task for its holder. A lost claim is reported before a stale version, because retrying
/// would not help.
async fn as_holder(
    cx: &Context,
    tx: OrgTx,
    id: &TaskId,
    version: i32,
    claim_id: Option<String>,
) -> Result<(LockedPlan, Task)> {
    let (locked, task) = LockedPlan::task_in(cx, tx, id).await?;
    let claim_id = tidy(claim_id);
    task.require_holder(claim_id.as_deref(), &cx.actor)?;
    require_version(id.as_str(), task.version, version, &task)?;
    locked.require_not_archived()?;
    Ok((locked, task))
}

pub(crate) async fn meet_criteria(cx: Context, input: MeetCriteria) -> Result<Task> {
    let (locked, mut task) =
        as_holder(&cx, cx.begin().await?, &input.id, input.version, input.claim_id).await?;
    let count = task.criteria.len();
    for number in input.criteria {
        let criterion = (number as usize).checked_sub(1).and_then(|at| task.criteria.get_mut(at));
        let criterion = criterion.ok_or_else(|| {
            Error::invalid(format!(
                "There is no criterion {number}; the task has {count}, numbered from 1."
            ))
        })?;
        criterion.met = input.met.unwrap_or(true);
        criterion.by = Some(cx.actor.member.clone());
        criterion.evidence = input.evidence.clone();
    }
    require_still_done(&task)?;
    locked.save(&task, EventKind::TaskUpdated).await
}

pub(crate) async fn transition(cx: Context, input: TransitionTask) -> Result<Task> {
    let mut learned: Vec<(State, Vec<Passage>)> = Vec::new();
    for content in input.learned {
        let draft =
            Remember { content, source_ref: Some(input.id.to_string()), ..Remember::default() }
                .draft();
        let passages = cx.indexer().passages(&draft, Priority::Query).await?;
        learned.push((draft, passages));
    }
    let is_holder = input.claim_id.is_some();
    // Only a holder of the write lock may lock many texts.
    let tx = if learned.len() > 1 { cx.begin_write().await?.into() } else { cx.begin().await? };
    let (mut locked, mut task) =
        as_holder(&cx, tx, &input.id, input.version, input.claim_id).await?;
    task.require_move(input.state, locked.plan.status)?;
    // A reviewer's note must not be signed with the holder's name.
    if !is_holder {
        task.holder = None;
    }
    for (draft, passages) in learned {
        let draft = State {
            project_id: locked.plan.project_id.clone(),
            context: Some(task.title.clone()),
            ..draft
        };
        if locked.tx.memories().rejected_copy(&draft).await?.is_some() {
            continue;
        }
        let memory = find_or_insert(&cx, &mut locked.tx, &draft, &passages).await?;
        if !task.memories.contains(&memory.id) {
            task.memories.push(memory.id);
        }
    }
    move_to(locked, task, input.state, input.note.as_deref(), EventKind::TaskMoved(input.state))
        .await
}

/// The caller has already checked that the text was not rejected.
async fn find_or_insert(
    cx: &Context,
    tx: &mut OrgTx,
    draft: &State,
    passages: &[Passage],
) -> Result<Memory> {
    if let Some(duplicate) = memories::live_duplicate(tx, draft, IfRejected::Allow).await? {
        return Ok(duplicate);
    }
    let learned = memories::Learned { head: &cx.head, on_default_branch: false };
    let (memory, _) =
        memories::insert(cx, tx, draft, passages, memories::Linking::Now, learned).await?;
    Ok(memory)
}

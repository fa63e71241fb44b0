//! Adding, reading and changing tasks.

use itertools::Itertools;
use teamlore_core::{
    Code, Error, Result,
    activity::events::EventKind,
    id::{MemoryId, TaskId},
    limits,
    memories::ProjectScope,
    page::{Page, PageRequest},
    tasks::{
        AddTask, ChangeDependencies, GetTask, ListTasks, NoteTask, Task, TaskDetail, TaskState,
        UpdateTask, criteria_from, dependencies::require_acyclic,
    },
    text::tidy,
};
use teamlore_store::OrgTx;

use super::LockedPlan;
use crate::{app::context::Context, projects};

async fn require_visible_memories(tx: &mut OrgTx, ids: Vec<MemoryId>) -> Result<Vec<MemoryId>> {
    let found = tx.memories().by_id(&Vec::from_iter(&ids), limits::NO_CONTENT).await?;
    if let Some(missing) = ids.iter().find(|id| !found.contains_key(id)) {
        return Err(missing.not_found());
    }
    Ok(ids.into_iter().unique().collect())
}

pub(super) async fn new_task(tx: &mut OrgTx, id: TaskId, fields: AddTask) -> Result<Task> {
    Ok(Task {
        id,
        plan: fields.id, // The path of `add_task` names the plan.
        version: 1,
        title: fields.title.trim().into(),
        description: tidy(fields.description),
        priority: fields.priority.unwrap_or_default(),
        state: TaskState::Todo,
        criteria: criteria_from(&fields.criteria, &[]),
        depends_on: fields.depends_on.into_iter().unique().collect(),
        blocked_by: Vec::new(),
        ready: false,
        holder: None,
        memories: require_visible_memories(tx, fields.memories).await?,
        created_at: tx.now(),
        updated_at: tx.now(),
        claim_hash: None,
    })
}

/// Checks that the task's dependencies are in its plan, and that they form no cycle.
async fn check_dependencies(tx: &mut OrgTx, task: &Task) -> Result<()> {
    limits::items("depends_on", &task.depends_on, limits::BATCH_ITEMS)?;
    let mut edges = tx.tasks().dependencies_in(&task.plan).await?;
    if let Some(unknown) =
        task.depends_on.iter().find(|&needed| edges.iter().all(|(id, _)| id != needed))
    {
        return Err(Error::not_found(format!("The plan {} has no task {unknown}.", task.plan)));
    }
    edges.retain(|(id, _)| *id != task.id);
    edges.insert(0, (task.id.clone(), task.depends_on.clone()));
    require_acyclic(&edges)
}

pub(crate) async fn add(cx: Context, input: AddTask) -> Result<Task> {
    let mut locked = LockedPlan::plan(&cx, cx.begin().await?, &input.id).await?;
    locked.require_not_archived()?;
    if locked.plan.counts.all() >= limits::PLAN_TASKS {
        return Err(Error::new(
            Code::LimitExceeded,
            format!("A plan has up to {} tasks.", limits::PLAN_TASKS),
        ));
    }
    let task = new_task(&mut locked.tx, TaskId::random(), input).await?;
    check_dependencies(&mut locked.tx, &task).await?;
    locked.save_with_plan_status(&task, EventKind::TaskCreated).await
}

pub(crate) async fn get(cx: Context, input: GetTask) -> Result<TaskDetail> {
    let mut tx = cx.begin().await?;
    Ok(TaskDetail {
        task: tx.tasks().get(&input.id).await?,
        notes: tx.tasks().notes(&[&input.id], limits::PAGE_ITEMS.into()).await?,
    })
}

pub(crate) async fn list(cx: Context, input: ListTasks) -> Result<Page<Task>> {
    let page_request = PageRequest::new(input.cursor.as_deref(), input.limit)?;
    let mut tx = cx.begin().await?;
    let project_scope = match &input.plan {
        Some(plan) => {
            // This fails if the caller cannot see the plan.
            tx.plans().get(plan).await?;
            ProjectScope::Everywhere
        }
        None => projects::scope_to_list(&cx, &mut tx, &input.project).await?,
    };
    tx.tasks().list(&input, &project_scope, page_request).await
}

pub(crate) async fn update(cx: Context, input: UpdateTask) -> Result<Task> {
    let (mut locked, mut task) =
        LockedPlan::for_task_at_version(&cx, &input.id, input.version).await?;
    if let Some(texts) = &input.criteria {
        task.criteria = criteria_from(texts, &task.criteria);
        require_still_done(&task)?;
    }
    if let Some(memories) = input.memories {
        task.memories = require_visible_memories(&mut locked.tx, memories).await?;
    }
    task.title = tidy(input.title).unwrap_or(task.title);
    task.description = tidy(input.description.or(task.description));
    task.priority = input.priority.unwrap_or(task.priority);
    locked.save(&task, EventKind::TaskUpdated).await
}

pub(super) fn require_still_done(task: &Task) -> Result<()> {
    if task.state == TaskState::Done && task.criteria.iter().any(|criterion| !criterion.met) {
        return Err(Error::invalid_state(
            "A task that is done has every criterion met. Reopen it first, with the state `todo`.",
        ));
    }
    Ok(())
}

pub(crate) async fn change_dependencies(cx: Context, input: ChangeDependencies) -> Result<Task> {
    let (mut locked, mut task) =
        LockedPlan::for_task_at_version(&cx, &input.id, input.version).await?;
    if input.remove {
        if let Some(absent) = input.depends_on.iter().find(|id| !task.depends_on.contains(id)) {
            return Err(Error::not_found(format!("{} does not depend on {absent}.", task.id)));
        }
        task.depends_on.retain(|id| !input.depends_on.contains(id));
    } else {
        task.depends_on = task.depends_on.into_iter().chain(input.depends_on).unique().collect();
        check_dependencies(&mut locked.tx, &task).await?;
    }
    locked.save(&task, EventKind::TaskUpdated).await
}

pub(crate) async fn note(cx: Context, input: NoteTask) -> Result<Task> {
    let (mut locked, task) = LockedPlan::task(&cx, &input.id).await?;
    let agent = tidy(input.agent);
    locked.tx.tasks().add_note(&locked.plan, &task, input.note.trim(), agent.as_deref()).await?;
    locked.commit(&task.id).await
}

//! Making, reading and changing plans.

use teamlore_core::{
    Result,
    activity::events::EventKind,
    id::{PlanId, ProjectId, TaskId},
    page::{Page, PageRequest},
    require_version,
    tasks::{
        AddTask, CreatePlan, CreatedPlan, GetPlan, ListPlans, Plan, PlanStatus, PlannedTask,
        TaskCounts, UpdatePlan,
    },
    text::tidy,
};
use teamlore_store::OrgTx;

use super::{LockedPlan, editing::new_task};
use crate::{app::context::Context, projects};

pub(crate) async fn create_plan(cx: Context, input: CreatePlan) -> Result<CreatedPlan> {
    let mut tx = cx.begin().await?;
    let project =
        projects::project_for_write(&cx, &mut tx, cx.project_or_default(&input.project)).await?;
    let id = insert_plan(&cx, &mut tx, project.map(|project| project.id), input).await?;
    let created =
        CreatedPlan { tasks: tx.tasks().of_plan(&id).await?, plan: tx.plans().get(&id).await? };
    tx.commit().await?;
    Ok(created)
}

/// Saves a new plan with its tasks, in a project that the caller may write to.
pub(crate) async fn insert_plan(
    cx: &Context,
    tx: &mut OrgTx,
    project_id: Option<ProjectId>,
    input: CreatePlan,
) -> Result<PlanId> {
    let dependencies = input.dependencies()?;
    let plan = Plan {
        id: PlanId::random(),
        version: 1,
        title: input.title.trim().into(),
        goal: tidy(input.goal),
        context: tidy(input.context),
        external_ref: tidy(input.external_ref),
        status: input.status.unwrap_or(PlanStatus::Active),
        project: None,
        project_id,
        counts: TaskCounts::default(),
        author: cx.actor.member.clone(),
        created_at: tx.now(),
        updated_at: tx.now(),
    };
    tx.plans().save(&plan, EventKind::PlanCreated).await?;
    let ids: Vec<TaskId> = input.tasks.iter().map(|_| TaskId::random()).collect();
    for ((planned, needs), id) in input.tasks.into_iter().zip(dependencies).zip(&ids) {
        let PlannedTask { title, description, priority, criteria, memories, .. } = planned;
        let depends_on = needs.into_iter().map(|index| ids[index].clone()).collect();
        let fields = AddTask {
            id: plan.id.clone(),
            title,
            description,
            priority,
            criteria,
            depends_on,
            memories,
        };
        let task = new_task(tx, id.clone(), fields).await?;
        tx.tasks().save(&plan, &task, EventKind::TaskCreated).await?;
    }
    Ok(plan.id)
}

pub(crate) async fn get_plan(cx: Context, input: GetPlan) -> Result<Plan> {
    cx.begin().await?.plans().get(&input.id).await
}

pub(crate) async fn list_plans(cx: Context, input: ListPlans) -> Result<Page<Plan>> {
    let page_request = PageRequest::new(input.cursor.as_deref(), input.limit)?;
    let mut tx = cx.begin().await?;
    let project_scope = projects::scope_to_list(&cx, &mut tx, &input.project).await?;
    tx.plans().list(&input, &project_scope, page_request).await
}

pub(crate) async fn update_plan(cx: Context, input: UpdatePlan) -> Result<Plan> {
    let LockedPlan { mut tx, plan: old } =
        LockedPlan::plan(&cx, cx.begin().await?, &input.id).await?;
    require_version(old.id.as_str(), old.version, input.version, &old)?;
    let status = input.status.unwrap_or(old.status);
    let mut event = EventKind::PlanUpdated;
    if status != old.status {
        old.status.require_move(status, old.counts)?;
        event = EventKind::PlanMoved(status);
    }
    let plan = Plan {
        title: tidy(input.title).unwrap_or(old.title),
        goal: tidy(input.goal.or(old.goal)),
        context: tidy(input.context.or(old.context)),
        external_ref: tidy(input.external_ref.or(old.external_ref)),
        status,
        ..old
    };
    tx.plans().save(&plan, event).await?;
    let plan = tx.plans().get(&plan.id).await?;
    tx.commit().await?;
    Ok(plan)
}

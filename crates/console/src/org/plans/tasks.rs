//! Reading, adding, editing and moving tasks.

use axum::body::Bytes;
use chrono::{TimeDelta, Utc};
use maud::{Markup, html};
use teamlore_core::{
    Result,
    access::Scope,
    id::PlanId,
    identity::members::Member,
    tasks::{
        AddTask, ChangeDependencies, GetPlan, GetTask, ListPlans, ListTasks, MeetCriteria,
        NoteTask, Plan, PlanStatus, Task, TaskState, TransitionTask, UpdateTask,
    },
};

use crate::{
    layout::{Page, hidden},
    org::OrgRequest,
    org::notices::Notice,
    parts::{
        badge, facts,
        forms::{
            Fields, choices, expandable, input, one_of, optional_text_area, required, several_of,
        },
        optional, question, table, text, when,
    },
};

pub async fn tasks_of(org: &OrgRequest, plan: &PlanId) -> Result<Vec<Task>> {
    org.every(|cursor, limit| ListTasks {
        plan: Some(plan.clone()),
        cursor,
        limit,
        ..Default::default()
    })
    .await
}

/// Returns the tasks that no agent will pick up by itself: those that wait, and those left in progress for a day with no holder.
pub async fn stuck(org: &OrgRequest) -> Result<Vec<Task>> {
    let project = org.query.optional("project")?;
    let mut tasks = Vec::new();
    for state in [TaskState::Waiting, TaskState::Doing] {
        tasks.extend(
            org.every(|cursor, limit| ListTasks {
                project: project.clone(),
                state: Some(state),
                cursor,
                limit,
                ..Default::default()
            })
            .await?,
        );
    }
    let is_left =
        |task: &Task| task.holder.is_none() && Utc::now() - task.updated_at > TimeDelta::days(1);
    let active = org
        .every(|cursor, limit| ListPlans {
            project: project.clone(),
            status: Some(PlanStatus::Active),
            cursor,
            limit,
            ..Default::default()
        })
        .await?;
    tasks.retain(|task| {
        active.iter().any(|plan| plan.id == task.plan)
            && (task.state == TaskState::Waiting || is_left(task))
    });
    Ok(tasks)
}

pub async fn list_stuck(org: OrgRequest) -> Page {
    let rows = html! {
        @for task in stuck(&org).await? { tr { td { (link(&org, &task)) } td { (badge(task.state)) } td { (when(task.updated_at)) } } }
    };
    let body = html! {
        p.muted { "These wait for someone, or have been in progress for a day with nobody holding them. No agent will claim them." }
        section { (table("Stuck tasks", &["Task", "State", "Since"], rows)) }
    };
    org.page("plans", "Stuck tasks", body).await
}

fn link(org: &OrgRequest, task: &Task) -> Markup {
    html! { a href=(org.url(&format!("tasks/{}", task.id))) { (task.title) } }
}

pub fn holder(task: &Task, members: &[Member]) -> Markup {
    html! {
        @if let Some(lease) = &task.holder {
            (optional(members.iter().find(|it| it.id == lease.member).map(|it| &it.name)))
            @if let Some(agent) = &lease.agent { " (" (agent) ")" } "; the lease ends " (when(lease.until))
        }
    }
}

/// The moves that the task's state allows, and the forms that change it. `this` names it and its version.
fn controls(
    org: &OrgRequest,
    task: &Task,
    plan: &Plan,
    siblings: &[Task],
    this: [(&str, &str); 2],
) -> Markup {
    let is_held = task.holder.is_some();
    let moves = [
        (TaskState::Todo, if is_held { "Free it" } else { "Put it back to do" }),
        (TaskState::Doing, "Start it"),
        (TaskState::Done, "Finish it"),
        (TaskState::Waiting, "Let it wait"),
        (TaskState::Cancelled, "Cancel it"),
    ];
    let criteria = Vec::from_iter(task.criteria.iter().map(|it| it.text.as_str())).join("\n");
    let edit = html! {
        (hidden("version", this[1].1)) (hidden("was.criteria", &criteria))
        div.row.filters { (input("Title", "title", &task.title)) (one_of("Priority", "priority", &choices::<UpdateTask>("priority"), &task.priority.to_string())) }
        (optional_text_area("Description", "description", task.description.as_deref().unwrap_or_default(), 4))
        (optional_text_area("It is done when, one criterion a line", "criteria", &criteria, 3))
    };
    let others = Vec::from_iter(
        siblings
            .iter()
            .filter(|it| it.id != task.id && !task.depends_on.contains(&it.id))
            .map(|it| (it.id.as_str(), it.title.as_str())),
    );
    html! {
        div.row {
            @for (state, words) in moves.into_iter().filter(|it| task.require_move(it.0, plan.status).is_ok()) {
                (org.button::<TransitionTask>(words, &[this[0], this[1], ("state", &state.to_string())], is_held.then_some(&question("Take", &task.title, "Its holder loses it."))))
            }
            (expandable("Edit", &org.url(&format!("tasks/{}", task.id)), edit, "Save"))
            @if !others.is_empty() { (expandable("Add dependencies", &org.action::<ChangeDependencies>(&this), several_of("It waits for", "depends_on", others), "Add them")) }
        }
    }
}

pub async fn show(org: OrgRequest) -> Page {
    let detail = org.call(GetTask { id: org.path_id()? }).await?;
    let task = &detail.task;
    let plan = org.call(GetPlan { id: task.plan.clone() }).await?;
    let siblings = tasks_of(&org, &plan.id).await?;
    let members = org.members().await?;
    let memories = org.memories(task.memories.clone()).await?;
    let version = task.version.to_string();
    let this = [("id", org.id.as_str()), ("version", version.as_str())];
    let may_change = org.can(Scope::Write) && task.require_holder(None, &org.actor).is_ok();
    let needs = html! {
        @for it in siblings.iter().filter(|it| task.depends_on.contains(&it.id)) {
            div.inline {
                (badge(it.state)) (link(&org, it))
                @if may_change { (org.button::<ChangeDependencies>("Remove", &[this[0], this[1], ("depends_on", it.id.as_str()), ("remove", "true")], None)) }
            }
        }
    };
    let criteria = html! {
        @for (it, number) in task.criteria.iter().zip(1u32..) {
            div.inline {
                (badge(if it.met { "met" } else { "not_met" })) span { (it.text) " " small { (optional(it.evidence.as_ref())) } }
                @if may_change && !it.met && task.state == TaskState::Doing {
                    (org.button::<MeetCriteria>("It is met", &[this[0], this[1], ("criteria", &number.to_string())], None))
                }
            }
        }
    };
    let body = html! {
        section {
            @if let Some(description) = &task.description { p.source { (description) } }
            (facts(&[
                ("State", badge(task.state)),
                ("Priority", text(task.priority)),
                ("Plan", html! { a href=(org.url(&format!("plans/{}", plan.id))) { (plan.title) } }),
                ("Held by", holder(task, &members)),
                ("Depends on", needs),
                ("Needed by", html! { @for it in siblings.iter().filter(|it| it.depends_on.contains(&task.id)) { div { (link(&org, it)) } } }),
                ("Criteria", criteria),
                ("Memories", html! { @for it in task.memories.iter().filter_map(|id| memories.get(id)) { div { (org.memory_link(&it.id, &it.state.content)) } } }),
            ]))
            @if may_change { (controls(&org, task, &plan, &siblings, this)) }
        }
        section {
            h2 { "Notes" }
            @for note in &detail.notes { p.meta { span { (note.author) } (when(note.created_at)) } p.source { (note.text) } }
            @if org.can(Scope::Write) {
                form.row method="post" action=(org.action::<NoteTask>(&this[..1])) { (required("A note for whoever works on it", "note")) button.quiet { "Add" } }
            }
        }
    };
    org.page("plans", &task.title, body).await
}

/// Adds a task to the plan that the URL names. Criteria are lines, since they may hold commas.
pub async fn add(org: OrgRequest, body: Bytes) -> Page {
    let fields = Fields::parse(&body);
    let others = fields.clone().with("criteria", "").with("id", &org.id).to_input()?;
    org.call_from_form(AddTask { criteria: fields.lines("criteria"), ..others }).await?;
    Ok(org.redirect_with(Notice::new("Added."), &org.url(&format!("plans/{}", org.id))).await)
}

pub async fn save(org: OrgRequest, body: Bytes) -> Page {
    let fields = Fields::parse(&body);
    let others = fields.clone().with("criteria", "").with("id", &org.id).to_input()?;
    let criteria =
        (fields.get("criteria") != fields.get("was.criteria")).then(|| fields.lines("criteria"));
    org.call_from_form(UpdateTask { criteria, ..others }).await?;
    Ok(org.redirect_with(Notice::new("Saved."), &org.url(&format!("tasks/{}", org.id))).await)
}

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
            Fields, as_shown, choices, expandable, input, one_of, optional_text_area, required,
            several_of,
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
        let input = |cursor, limit| ListTasks {
            project: project.clone(),
            state: Some(state),
            cursor,
            limit,
            ..Default::default()
        };
        tasks.extend(org.every(input).await?);
    }
    let is_abandoned =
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
            && (task.state == TaskState::Waiting || is_abandoned(task))
    });
    Ok(tasks)
}

pub async fn list_stuck(org: OrgRequest) -> Page {
    let rows = html! {
        @for task in stuck(&org).await? {
            tr {
                td { (link(&org, &task)) }
                td { (badge(task.state)) }
                td { (when(task.updated_at)) }
            }
        }
    };
    let body = html! {
        p.muted {
            "These wait for someone, or have been in progress for a day with nobody holding them. \
             No agent will claim them."
        }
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
            @if let Some(agent) = &lease.agent { " (" (agent) ")" }
            "; the lease ends " (when(lease.until))
        }
    }
}

/// The moves that the task's state allows, and the forms that change it.
fn controls(org: &OrgRequest, task: &Task, plan: &Plan, siblings: &[Task]) -> Markup {
    let id = ("id", org.id.as_str());
    let version = task.version.to_string();
    let is_held = task.holder.is_some();
    let take_over = question("Take", &task.title, "Its holder loses it.");
    let ask = is_held.then_some(take_over.as_str());
    let moves = [
        (TaskState::Todo, if is_held { "Free it" } else { "Put it back to do" }),
        (TaskState::Doing, "Start it"),
        (TaskState::Done, "Finish it"),
        (TaskState::Waiting, "Let it wait"),
        (TaskState::Cancelled, "Cancel it"),
    ];
    let criteria = Vec::from_iter(task.criteria.iter().map(|it| it.text.as_str())).join("\n");
    let description = task.description.as_deref().unwrap_or_default();
    let priorities = choices::<UpdateTask>("priority");
    let edit = html! {
        (hidden("version", &version))
        (as_shown("criteria", &criteria))
        div.row.filters {
            (input("Title", "title", &task.title))
            (one_of("Priority", "priority", &priorities, &task.priority.to_string()))
        }
        (optional_text_area("Description", "description", description, 4))
        (optional_text_area("It is done when, one criterion a line", "criteria", &criteria, 3))
    };
    let others: Vec<_> = siblings
        .iter()
        .filter(|other| other.id != task.id && !task.depends_on.contains(&other.id))
        .map(|other| (other.id.as_str(), other.title.as_str()))
        .collect();
    html! {
        div.row {
            @for (state, words) in moves {
                @if task.require_move(state, plan.status).is_ok() {
                    @let state = state.to_string();
                    @let fields = [id, ("version", &version), ("state", &state)];
                    (org.button::<TransitionTask>(words, &fields, ask))
                }
            }
            (expandable("Edit", &org.url(&format!("tasks/{}", task.id)), edit, "Save"))
            @if !others.is_empty() {
                @let action = org.action::<ChangeDependencies>(&[id, ("version", &version)]);
                @let boxes = several_of("It waits for", "depends_on", others);
                (expandable("Add dependencies", &action, boxes, "Add them"))
            }
        }
    }
}

fn may_change(org: &OrgRequest, task: &Task) -> bool {
    org.can(Scope::Write) && task.require_holder(None, &org.actor).is_ok()
}

fn dependency_list(org: &OrgRequest, task: &Task, siblings: &[Task]) -> Markup {
    let version = task.version.to_string();
    let remove_button = |needed: &Task| {
        let fields = [
            ("id", org.id.as_str()),
            ("version", &version),
            ("depends_on", needed.id.as_str()),
            ("remove", "true"),
        ];
        org.button::<ChangeDependencies>("Remove", &fields, None)
    };
    html! {
        @for needed in siblings.iter().filter(|other| task.depends_on.contains(&other.id)) {
            div.inline {
                (badge(needed.state))
                (link(org, needed))
                @if may_change(org, task) { (remove_button(needed)) }
            }
        }
    }
}

fn criteria_list(org: &OrgRequest, task: &Task) -> Markup {
    let version = task.version.to_string();
    let may_meet = may_change(org, task) && task.state == TaskState::Doing;
    let meet_button = |number: u32| {
        let fields =
            [("id", org.id.as_str()), ("version", &version), ("criteria", &number.to_string())];
        org.button::<MeetCriteria>("It is met", &fields, None)
    };
    html! {
        @for (criterion, number) in task.criteria.iter().zip(1..) {
            div.inline {
                (badge(if criterion.met { "met" } else { "not_met" }))
                span { (criterion.text) " " small { (optional(criterion.evidence.as_ref())) } }
                @if may_meet && !criterion.met { (meet_button(number)) }
            }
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
    let plan_link = html! { a href=(org.url(&format!("plans/{}", plan.id))) { (plan.title) } };
    let needed_by = html! {
        @for other in siblings.iter().filter(|other| other.depends_on.contains(&task.id)) {
            div { (link(&org, other)) }
        }
    };
    let memory_links = html! {
        @for memory in task.memories.iter().filter_map(|id| memories.get(id)) {
            div { (org.memory_link(&memory.id, &memory.state.content)) }
        }
    };
    let body = html! {
        section {
            @if let Some(description) = &task.description { p.source { (description) } }
            (facts(&[
                ("State", badge(task.state)),
                ("Priority", text(task.priority)),
                ("Plan", plan_link),
                ("Held by", holder(task, &members)),
                ("Depends on", dependency_list(&org, task, &siblings)),
                ("Needed by", needed_by),
                ("Criteria", criteria_list(&org, task)),
                ("Memories", memory_links),
            ]))
            @if may_change(&org, task) { (controls(&org, task, &plan, &siblings)) }
        }
        section {
            h2 { "Notes" }
            @for note in &detail.notes {
                p.meta { span { (note.author) } (when(note.created_at)) }
                p.source { (note.text) }
            }
            @if org.can(Scope::Write) {
                form.row method="post" action=(org.action::<NoteTask>(&[("id", &org.id)])) {
                    (required("A note for whoever works on it", "note"))
                    button.quiet { "Add" }
                }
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
    let is_changed = fields.get("criteria") != fields.get("was.criteria");
    let criteria = is_changed.then(|| fields.lines("criteria"));
    org.call_from_form(UpdateTask { criteria, ..others }).await?;
    Ok(org.redirect_with(Notice::new("Saved."), &org.url(&format!("tasks/{}", org.id))).await)
}

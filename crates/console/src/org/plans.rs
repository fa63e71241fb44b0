//! Plans, each as a board and a dependency graph, and their tasks.

use std::collections::HashMap;

use maud::{Markup, html};
use teamlore_core::{
    Result,
    access::Scope,
    id::{MemberId, TaskId},
    identity::members::ListMembers,
    limits,
    tasks::{GetPlan, GetTask, ListPlans, ListTasks, Task, TaskState, TransitionTask},
};

use super::OrgRequest;
use crate::{
    layout::Page,
    parts::{
        badge,
        diagram::{Edge, Node, diagram},
        empty, facts, optional, place, table, text, when,
    },
};

pub async fn list(org: OrgRequest) -> Page {
    let page = org.call_with_filters::<ListPlans>().await?;
    let rows = html! {
        @for plan in &page.items {
            @let counts = plan.counts;
            tr {
                td { a href=(org.url(&format!("plans/{}", plan.id))) { (plan.title) } }
                td { (place(plan.project.as_ref())) }
                td { (badge(plan.status)) }
                td { progress value=(counts.all() - counts.open()) max=(counts.all().max(1)) aria-label="Progress" {} " " (counts.done) " of " (counts.all()) }
                td { (when(plan.updated_at)) }
            }
        }
    };
    let body = html! {
        @if page.items.is_empty() { (empty("No plans here. Agents make them with create_plan, and you with: teamlore plan create")) }
        @else { section { (table("Plans", &["Plan", "Project", "Status", "Done", "Changed"], rows)) (org.pager(page.next_cursor.as_ref())) } }
    };
    org.page("plans", "Plans", body).await
}

async fn names(org: &OrgRequest) -> Result<HashMap<MemberId, String>> {
    Ok(org
        .call(ListMembers { limit: Some(limits::PAGE_ITEMS), ..Default::default() })
        .await?
        .items
        .into_iter()
        .map(|it| (it.id, it.name))
        .collect())
}

fn holder(task: &Task, names: &HashMap<MemberId, String>) -> Markup {
    html! {
        @if let Some(lease) = &task.holder {
            (names.get(&lease.member).map_or(lease.member.as_str(), String::as_str))
            @if let Some(agent) = &lease.agent { " (" (agent) ")" } "; the lease ends " (when(lease.until))
        }
    }
}

/// Draws the dependencies, with each task one column to the right of the last task it depends on.
fn dependencies(org: &OrgRequest, tasks: &[Task]) -> Markup {
    let mut columns = HashMap::<&TaskId, usize>::new();
    for _ in tasks {
        for task in tasks {
            let column = task.depends_on.iter().filter_map(|id| Some(columns.get(id)? + 1)).max();
            columns.insert(&task.id, column.unwrap_or(0));
        }
    }
    let node = |task: &Task| Node {
        id: task.id.to_string(),
        column: columns[&task.id],
        label: task.title.clone(),
        caption: format!("{}, {}", task.priority, task.state),
        word: task.state.to_string(),
        href: org.url(&format!("tasks/{}", task.id)),
    };
    let edges = tasks.iter().flat_map(|it| {
        it.depends_on.iter().map(|id| Edge {
            from: id.to_string(),
            to: it.id.to_string(),
            label: String::new(),
        })
    });
    diagram("Dependencies", &Vec::from_iter(tasks.iter().map(node)), &Vec::from_iter(edges))
}

pub async fn board(org: OrgRequest) -> Page {
    let plan = org.call(GetPlan { id: org.path_id()? }).await?;
    let page = org
        .call(ListTasks {
            plan: Some(org.path_id()?),
            cursor: org.query.optional("cursor")?,
            limit: Some(limits::PAGE_ITEMS),
            ..Default::default()
        })
        .await?;
    let names = names(&org).await?;
    let counts = plan.counts;
    let lanes = [
        (TaskState::Todo, counts.todo),
        (TaskState::Doing, counts.doing),
        (TaskState::Waiting, counts.waiting),
        (TaskState::Done, counts.done),
        (TaskState::Cancelled, counts.cancelled),
    ];
    let body = html! {
        p.meta { (badge(plan.status)) span { (place(plan.project.as_ref())) } span { (optional(plan.goal.as_ref())) } }
        @if let Some(context) = &plan.context { details { summary.muted { "Context" } p.source { (context) } } }
        div.board {
            @for (state, count) in lanes.into_iter().filter(|&(state, count)| state != TaskState::Cancelled || count > 0) {
                div {
                    h2 { (badge(state)) " " small { (count) } }
                    @for task in page.items.iter().filter(|it| it.state == state) {
                        div.item id=(task.id) tabindex="-1" {
                            a.title href=(org.url(&format!("tasks/{}", task.id))) data-key="o" { (task.title) }
                            p.meta {
                                span { (task.priority) }
                                @if task.ready { (badge("ready")) } @else if !task.blocked_by.is_empty() { span { "waits for " (task.blocked_by.len()) } }
                                span { (holder(task, &names)) }
                            }
                        }
                    }
                }
            }
        }
        @if !page.items.is_empty() { section { h2 { "Dependencies" } (dependencies(&org, &page.items)) } }
        (org.pager(page.next_cursor.as_ref()))
    };
    org.page("plans", &plan.title, body).await
}

pub async fn task(org: OrgRequest) -> Page {
    let detail = org.call(GetTask { id: org.path_id()? }).await?;
    let task = &detail.task;
    let names = names(&org).await?;
    let memories = org.memories(task.memories.clone()).await?;
    let free = [("id", org.id.as_str()), ("version", &task.version.to_string()), ("state", "todo")];
    let body = html! {
        section {
            @if let Some(description) = &task.description { p.source { (description) } }
            (facts(&[
                ("State", badge(task.state)),
                ("Priority", text(task.priority)),
                ("Plan", html! { a href=(org.url(&format!("plans/{}", task.plan))) { (task.plan) } }),
                ("Held by", holder(task, &names)),
                ("Waits for", html! { @for id in &task.blocked_by { div { a href=(org.url(&format!("tasks/{id}"))) { (id) } } } }),
                ("Criteria", html! { @for it in &task.criteria { div { (badge(if it.met { "met" } else { "not_met" })) " " (it.text) " " small { (optional(it.evidence.as_ref())) } } } }),
                ("Memories", html! { @for it in task.memories.iter().filter_map(|id| memories.get(id)) { div { (org.memory_link(&it.id, &it.state.content)) } } }),
            ]))
            @if task.holder.is_some() && org.can(Scope::Review) { (org.button::<TransitionTask>("Free it", &free, Some("Take the task from its holder?"))) }
        }
        @if !detail.notes.is_empty() {
            section { h2 { "Notes" } @for note in &detail.notes { p.meta { span { (note.author) } (when(note.created_at)) } p.source { (note.text) } } }
        }
    };
    org.page("plans", &task.title, body).await
}

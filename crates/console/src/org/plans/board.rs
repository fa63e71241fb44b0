//! One plan, as a board and a dependency graph.

use std::collections::HashSet;

use maud::{Markup, html};
use teamlore_core::{
    access::Scope,
    identity::members::Member,
    tasks::{AddTask, GetPlan, Plan, PlanStatus, Task, TaskState, UpdatePlan},
};

use super::tasks::{holder, tasks_of};
use crate::{
    layout::Page,
    org::{OrgRequest, timeline},
    parts::{
        badge,
        diagram::{Edge, Node, diagram},
        forms::{
            as_shown, choices, expandable, input, one_of, optional_text_area, required, several_of,
        },
        optional, place,
    },
};

/// A lane shows this many cards, and the rest when asked.
const CARDS_IN_VIEW: usize = 7;
const MAX_DRAWN: usize = 60;

fn is_open(task: &Task) -> bool {
    !matches!(task.state, TaskState::Done | TaskState::Cancelled)
}

/// Draws the tasks that have or are a dependency. In a large plan, the open ones come first.
fn dependencies(org: &OrgRequest, tasks: &[Task]) -> Markup {
    let needed: HashSet<_> = tasks.iter().flat_map(|it| &it.depends_on).collect();
    let mut drawn = Vec::from_iter(
        tasks.iter().filter(|it| !it.depends_on.is_empty() || needed.contains(&it.id)),
    );
    let linked = drawn.len();
    if linked > MAX_DRAWN {
        drawn.sort_by_key(|task| !is_open(task));
        drawn.truncate(MAX_DRAWN);
    }
    let first_open = drawn.iter().find(|task| is_open(task)).map(|task| &task.id);
    let node = |task: &&Task| Node {
        id: task.id.to_string(),
        label: task.title.clone(),
        caption: format!("{}, {}", task.priority, task.state),
        word: task.state.to_string(),
        href: org.url(&format!("tasks/{}", task.id)),
        is_centre: Some(&task.id) == first_open,
    };
    let nodes: Vec<Node> = drawn.iter().map(node).collect();
    let edges = drawn.iter().flat_map(|task| {
        task.depends_on.iter().map(|needed| Edge {
            from: needed.to_string(),
            to: task.id.to_string(),
            label: String::new(),
        })
    });
    html! {
        @if linked > 0 {
            section {
                h2 {
                    "Dependencies "
                    @if linked > MAX_DRAWN {
                        small { "the first " (MAX_DRAWN) " of " (linked) ", open ones first" }
                    }
                }
                (diagram("Dependencies", &nodes, &Vec::from_iter(edges)))
            }
        }
    }
}

fn lane(org: &OrgRequest, state: TaskState, tasks: &[Task], members: &[Member]) -> Markup {
    let mut tasks = Vec::from_iter(tasks.iter().filter(|it| it.state == state));
    tasks.sort_by_key(|it| (!it.ready, it.priority as u8));
    let card = |task: &Task| {
        html! {
            div.item id=(task.id) tabindex="-1" {
                a.title href=(org.url(&format!("tasks/{}", task.id))) data-key="o" { (task.title) }
                p.meta {
                    span { (task.priority) }
                    @if task.ready {
                        (badge("ready"))
                    } @else if !task.blocked_by.is_empty() {
                        span { "waits for " (task.blocked_by.len()) }
                    }
                    span { (holder(task, members)) }
                }
            }
        }
    };
    let shown =
        if org.query.get("lane") == state.to_string() { tasks.len() } else { CARDS_IN_VIEW };
    html! {
        @if state != TaskState::Cancelled || !tasks.is_empty() {
            div {
                h2 { (badge(state)) " " small { (tasks.len()) } }
                @for task in tasks.iter().take(shown) { (card(task)) }
                @if tasks.len() > shown {
                    a.button href=(org.here_with("lane", &state.to_string())) {
                        "Show " (tasks.len() - shown)
                        " more"
                    }
                }
            }
        }
    }
}

fn controls(org: &OrgRequest, plan: &Plan, tasks: &[Task]) -> Markup {
    let version = plan.version.to_string();
    let id = ("id", plan.id.as_str());
    let version = ("version", version.as_str());
    let goal = plan.goal.as_deref().unwrap_or_default();
    let context = plan.context.as_deref().unwrap_or_default();
    let earlier = Vec::from_iter(
        tasks.iter().filter(|it| is_open(it)).map(|it| (it.id.as_str(), it.title.as_str())),
    );
    let new_task = html! {
        div.row.filters {
            (required("Title", "title"))
            (one_of("Priority", "priority", &choices::<AddTask>("priority"), "P2"))
        }
        @if !earlier.is_empty() { (several_of("It waits for", "depends_on", earlier)) }
        (optional_text_area("Description", "description", "", 3))
        (optional_text_area("It is done when, one criterion a line", "criteria", "", 2))
    };
    let edit = html! {
        (input("Title", "title", &plan.title))
        (input("Goal", "goal", goal))
        (optional_text_area("Context", "context", context, 4))
        (as_shown("title", &plan.title)) (as_shown("goal", goal)) (as_shown("context", context))
    };
    let moves = [
        (PlanStatus::Active, "Make it active"),
        (PlanStatus::Completed, "Complete it"),
        (PlanStatus::Archived, "Archive it"),
    ];
    html! {
        div.row {
            @if plan.status != PlanStatus::Archived {
                @let action = org.url(&format!("plans/{}", plan.id));
                (expandable("Add a task", &action, new_task, "Add it"))
            }
            (expandable("Edit the plan", &org.action::<UpdatePlan>(&[id, version]), edit, "Save"))
            @for (status, words) in moves {
                @if plan.status.require_move(status, plan.counts).is_ok() {
                    @let status = status.to_string();
                    (org.button::<UpdatePlan>(words, &[id, version, ("status", &status)], None))
                }
            }
        }
    }
}

pub async fn show(org: OrgRequest) -> Page {
    use TaskState::{Cancelled, Doing, Done, Todo, Waiting};
    // Read first, so that no change falls between the board and its stream.
    let stream = timeline::stream_from_now(&org).await?;
    let plan = org.call(GetPlan { id: org.path_id()? }).await?;
    let tasks = tasks_of(&org, &plan.id).await?;
    let members = org.members().await?;
    let body = html! {
        // The script renews each part that has `data-renewed`.
        p.meta {
            span #plan-status data-renewed { (badge(plan.status)) }
            span { (place(plan.project.as_ref())) } span { (optional(plan.goal.as_ref())) }
            span.end #connection { "Not live" }
        }
        @if let Some(context) = &plan.context {
            details { summary.muted { "Context" } p.source { (context) } }
        }
        @if org.can(Scope::Write) { div #controls data-renewed { (controls(&org, &plan, &tasks)) } }
        div.board #board data-renewed data-stream=(stream) {
            @for state in [Todo, Doing, Waiting, Done, Cancelled] {
                (lane(&org, state, &tasks, &members))
            }
        }
        div #dependencies data-renewed { (dependencies(&org, &tasks)) }
    };
    org.page("plans", &plan.title, body).await
}

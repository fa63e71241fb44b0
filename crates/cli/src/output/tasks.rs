//! Plans and tasks, in words and as a flowchart.

use teamlore_core::tasks::{Claimed, Plan, Task, TaskNote, TaskState};

use super::{field, indented, joined, minute, one_line, project_label};

/// Limits indentation, so that a long chain of dependencies still fits the terminal.
const MAX_INDENT_LEVELS: usize = 8;

pub fn task_state_label(task: &Task) -> String {
    match (&task.holder, task.state) {
        (Some(lease), _) => format!(
            "doing by {}",
            one_line(lease.agent.as_deref().unwrap_or(lease.member.as_str()), 40)
        ),
        (_, TaskState::Todo) if task.ready => "ready".into(),
        (_, TaskState::Todo) if !task.blocked_by.is_empty() => "blocked".into(),
        (_, state) => state.to_string(),
    }
}

pub fn task(task: &Task, notes: &[TaskNote]) -> String {
    let mut text = format!(
        "{}  version {}  {}  {}  {}\n",
        task.id,
        task.version,
        task.priority,
        task_state_label(task),
        one_line(&task.title, 200)
    );
    text += &field("Plan", Some(task.plan.as_str()));
    text += &field("Lease ends", task.holder.as_ref().map(|it| minute(it.until)));
    text += &field("Depends on", Some(joined(&task.depends_on)));
    text += &field("Blocked by", Some(joined(&task.blocked_by)));
    text += &field("Memories", Some(joined(&task.memories)));
    text.extend(task.description.as_deref().map(indented));
    for (criterion, number) in task.criteria.iter().zip(1..) {
        let evidence = criterion.evidence.as_ref().map(|it| format!(" ({it})")).unwrap_or_default();
        let mark = if criterion.met { "[x]" } else { "[ ]" };
        text += &field(
            &format!("Criterion {number}"),
            Some(format!("{mark} {}{evidence}", criterion.text)),
        );
    }
    for note in notes {
        let by = one_line(note.agent.as_ref().unwrap_or(&note.author), 60);
        text += &format!(
            "  Unreviewed note on {} by {by}, {}:\n{}",
            note.task,
            minute(note.created_at),
            indented(&note.text)
        );
    }
    text
}

pub fn claimed(claimed: Claimed) -> String {
    let (Some(held), Some(claim)) = (&claimed.task, &claimed.claim_id) else {
        return claimed.next_step;
    };
    let plan = field("The plan's goal", claimed.plan_goal.as_ref())
        + &field("The plan's context", claimed.plan_context.as_ref());
    let briefing = claimed
        .briefing
        .filter(|it| !it.text.is_empty())
        .map(|it| format!("\n{}\n", it.text))
        .unwrap_or_default();
    format!(
        "{}{plan}{briefing}\nYour claim is shown only this once. \
         When you finish:\n  teamlore task done {} --claim {claim}",
        task(held, &claimed.notes),
        held.id
    )
}

pub fn plan(plan: &Plan, tasks: &[Task]) -> String {
    let mut text = format!(
        "{}  version {}  {}  {}  {}\n",
        plan.id,
        plan.version,
        plan.status,
        project_label(plan.project.as_ref()),
        one_line(&plan.title, 200)
    );
    text += &(field("Goal", plan.goal.as_ref())
        + &field("Context", plan.context.as_ref())
        + &field("Reference", plan.external_ref.as_ref()));
    text + &task_tree(tasks)
}

/// One line of the tree of tasks.
struct Branch<'a> {
    task: &'a Task,
    /// The lines of the branches above it, which stand to its left.
    indent: String,
    is_last: bool,
    depth: usize,
}

/// Returns the tasks whose last dependency is `parent`, in reverse, to be popped from a stack.
fn branches<'a>(
    tasks: &'a [Task],
    parent: Option<&Task>,
    indent: &str,
    depth: usize,
) -> Vec<Branch<'a>> {
    let parent = parent.map(|parent| &parent.id);
    let mut branches = Vec::new();
    for task in tasks.iter().rev().filter(|task| task.depends_on.last() == parent) {
        let is_last = branches.is_empty();
        branches.push(Branch { task, indent: indent.into(), is_last, depth });
    }
    branches
}

/// Draws each task under its last dependency, and names its others.
fn task_tree(tasks: &[Task]) -> String {
    let mut text = String::new();
    let mut stack = branches(tasks, None, "", 0);
    while let Some(Branch { task, mut indent, is_last, depth }) = stack.pop() {
        let others = match task.depends_on.split_last() {
            Some((_, others)) if !others.is_empty() => format!("  (also after {})", joined(others)),
            _ => String::new(),
        };
        let (fork, trunk) = if is_last { ("└─", "   ") } else { ("├─", "│  ") };
        text += &format!(
            "{indent}{fork} {}  {}  {}  {}{others}\n",
            task.id,
            task.priority,
            task_state_label(task),
            one_line(&task.title, 80)
        );
        if depth < MAX_INDENT_LEVELS {
            indent += trunk;
        }
        stack.extend(branches(tasks, Some(task), &indent, depth + 1));
    }
    text
}

pub fn mermaid(tasks: &[Task]) -> String {
    // Punctuation is written as entities, so that no title can end its label or add markup.
    let escaped = |text: &str| -> String {
        text.chars()
            .map(|c| {
                if c.is_alphanumeric() || " ,.-".contains(c) {
                    c.into()
                } else {
                    format!("#{};", u32::from(c))
                }
            })
            .collect()
    };
    let mut text = "flowchart TD\n".to_owned();
    for task in tasks {
        text += &format!(
            "    {}[\"{}<br>{} {}\"]\n",
            task.id,
            escaped(&one_line(&task.title, 80)),
            task.priority,
            escaped(&task_state_label(task))
        );
        text.extend(task.depends_on.iter().map(|needed| format!("    {needed} --> {}\n", task.id)));
    }
    text
}

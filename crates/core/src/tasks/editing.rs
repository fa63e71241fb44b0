//! Adding, reading and changing tasks.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Criterion, Priority, Task, TaskNote, TaskState};
use crate::{
    Result,
    access::Scope,
    id::{MemoryId, PlanId, TaskId},
    limits,
    operation::{Effect, Method, Operation, Spec},
    page::Page,
    projects::ProjectRef,
};

pub(super) fn check_task<T>(
    title: Option<&str>,
    description: &Option<String>,
    criteria: &[String],
    depends_on: &[T],
    memories: &[MemoryId],
) -> Result<()> {
    if let Some(title) = title {
        limits::filled("title", title, limits::TITLE_CHARS)?;
    }
    limits::chars("description", description.as_deref(), limits::CONTENT_CHARS)?;
    limits::items("criteria", criteria, limits::CRITERIA)?;
    limits::items("depends_on", depends_on, limits::BATCH_ITEMS)?;
    limits::items("memories", memories, limits::TASK_MEMORIES)?;
    criteria.iter().try_for_each(|text| limits::filled("criteria[]", text, limits::NOTE_CHARS))
}

/// Builds criteria from their texts. One whose text is unchanged keeps whether it is met.
pub fn criteria_from(texts: &[String], earlier: &[Criterion]) -> Vec<Criterion> {
    let criterion = |text: &str| match earlier.iter().find(|old| old.text == text) {
        Some(unchanged) => unchanged.clone(),
        None => Criterion { text: text.into(), ..Criterion::default() },
    };
    texts.iter().map(|text| criterion(text.trim())).collect()
}

/// Add a task to a plan.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct AddTask {
    /// The plan's.
    pub id: PlanId,
    pub title: String,
    pub description: Option<String>,
    /// Default P2.
    pub priority: Option<Priority>,
    /// What must be true for it to be done.
    #[serde(default)]
    pub criteria: Vec<String>,
    /// Tasks of the same plan.
    #[serde(default)]
    pub depends_on: Vec<TaskId>,
    /// Memories that whoever claims it should know.
    #[serde(default)]
    pub memories: Vec<MemoryId>,
}

impl Operation for AddTask {
    type Output = Task;
    const SPEC: Spec = Spec {
        name: "add_task",
        scope: Scope::Write,
        effect: Effect::Writes,
        method: Method::Post,
        path: "/v1/plans/{id}/tasks",
    };
    const ALSO_NEEDS: &'static [Scope] = &[Scope::Read];
    const STATUSES: &'static [u16] = &[201];

    fn check(&mut self) -> Result<()> {
        check_task(
            Some(&self.title),
            &self.description,
            &self.criteria,
            &self.depends_on,
            &self.memories,
        )
    }
}

/// Read a task, with its notes.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct GetTask {
    pub id: TaskId,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct TaskDetail {
    #[serde(flatten)]
    pub task: Task,
    /// The latest 200, oldest first.
    pub notes: Vec<TaskNote>,
}

impl Operation for GetTask {
    type Output = TaskDetail;
    const SPEC: Spec = Spec {
        name: "get_task",
        scope: Scope::Read,
        effect: Effect::Reads,
        method: Method::Get,
        path: "/v1/tasks/{id}",
    };
}

/// List tasks in the order they were added: by plan, state, priority or holder, ready or blocked.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct ListTasks {
    pub plan: Option<PlanId>,
    pub project: Option<ProjectRef>,
    pub state: Option<TaskState>,
    pub priority: Option<Priority>,
    /// A member's id, or an agent's name.
    pub holder: Option<String>,
    pub ready: Option<bool>,
    /// Open, and waiting for another task.
    pub blocked: Option<bool>,
    pub cursor: Option<String>,
    pub limit: Option<u32>,
}

impl Operation for ListTasks {
    type Output = Page<Task>;
    const SPEC: Spec = Spec {
        name: "list_tasks",
        scope: Scope::Read,
        effect: Effect::Reads,
        method: Method::Get,
        path: "/v1/tasks",
    };
}

/// Change a task's fields. A list replaces the old one.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct UpdateTask {
    pub id: TaskId,
    /// The version you read.
    pub version: i32,
    pub title: Option<String>,
    pub description: Option<String>,
    pub priority: Option<Priority>,
    pub criteria: Option<Vec<String>>,
    pub memories: Option<Vec<MemoryId>>,
}

impl Operation for UpdateTask {
    type Output = Task;
    const SPEC: Spec = Spec {
        name: "update_task",
        scope: Scope::Write,
        effect: Effect::Writes,
        method: Method::Patch,
        path: "/v1/tasks/{id}",
    };
    const ALSO_NEEDS: &'static [Scope] = &[Scope::Read];

    fn check(&mut self) -> Result<()> {
        let criteria = self.criteria.as_deref().unwrap_or_default();
        let memories = self.memories.as_deref().unwrap_or_default();
        check_task::<TaskId>(self.title.as_deref(), &self.description, criteria, &[], memories)
    }
}

/// Make a task depend on others of its plan, or with `remove` no longer.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ChangeDependencies {
    pub id: TaskId,
    /// The version you read.
    pub version: i32,
    pub depends_on: Vec<TaskId>,
    #[serde(default)]
    pub remove: bool,
}

impl Operation for ChangeDependencies {
    type Output = Task;
    const SPEC: Spec = Spec {
        name: "change_dependencies",
        scope: Scope::Write,
        effect: Effect::Writes,
        method: Method::Post,
        path: "/v1/tasks/{id}/dependencies",
    };
    const ALSO_NEEDS: &'static [Scope] = &[Scope::Read];

    fn check(&mut self) -> Result<()> {
        limits::items("depends_on", &self.depends_on, limits::BATCH_ITEMS)
    }
}

/// Leave a note on a task, for whoever claims it or what depends on it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct NoteTask {
    pub id: TaskId,
    pub note: String,
    /// Your name for yourself.
    pub agent: Option<String>,
}

impl Operation for NoteTask {
    type Output = Task;
    const SPEC: Spec = Spec {
        name: "note_task",
        scope: Scope::Write,
        effect: Effect::Writes,
        method: Method::Post,
        path: "/v1/tasks/{id}/notes",
    };
    const ALSO_NEEDS: &'static [Scope] = &[Scope::Read];

    fn check(&mut self) -> Result<()> {
        limits::chars("agent", self.agent.as_deref(), limits::NAME_CHARS)?;
        limits::filled("note", &self.note, limits::NOTE_CHARS)
    }
}

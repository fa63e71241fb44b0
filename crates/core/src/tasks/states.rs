//! The two state machines, and the guards on them.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Task;
use crate::{
    Error, Result,
    access::{Actor, Scope},
    text::{quote, sha256},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[cfg_attr(
    feature = "sqlx",
    derive(sqlx::Type),
    sqlx(type_name = "text", rename_all = "snake_case")
)]
pub enum PlanStatus {
    Draft,
    Active,
    Completed,
    Archived,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[cfg_attr(
    feature = "sqlx",
    derive(sqlx::Type),
    sqlx(type_name = "text", rename_all = "snake_case")
)]
pub enum TaskState {
    Todo,
    Doing,
    Waiting,
    Done,
    Cancelled,
}

/// How many of a plan's tasks are in each state.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct TaskCounts {
    pub todo: usize,
    pub doing: usize,
    pub waiting: usize,
    pub done: usize,
    pub cancelled: usize,
}

impl TaskCounts {
    pub fn open(self) -> usize {
        self.todo + self.doing + self.waiting
    }

    pub fn all(self) -> usize {
        self.open() + self.done + self.cancelled
    }
}

fn listed<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|it| it.to_string()).collect::<Vec<_>>().join(", ")
}

fn require_step<T: PartialEq + std::fmt::Display>(
    what: &str,
    from: T,
    to: T,
    allowed: &[T],
) -> Result<()> {
    if allowed.contains(&to) {
        return Ok(());
    }
    Err(Error::invalid_state(format!(
        "A {what} that is `{from}` cannot become `{to}`, only: {}.",
        listed(allowed)
    )))
}

impl PlanStatus {
    pub fn require_move(self, to: Self, tasks: TaskCounts) -> Result<()> {
        let allowed: &[Self] = match self {
            Self::Draft => &[Self::Active, Self::Archived],
            Self::Active => &[Self::Completed, Self::Archived],
            Self::Completed | Self::Archived => &[Self::Active],
        };
        require_step("plan", self, to, allowed)?;
        if to == Self::Completed && tasks.open() > 0 {
            return Err(Error::invalid_state(format!(
                "{} of its tasks are still open. Finish or cancel them, or archive the plan.",
                tasks.open()
            )));
        }
        Ok(())
    }

    /// What it becomes when a task has been added or has moved.
    pub fn following(self, tasks: TaskCounts) -> Self {
        match self {
            Self::Active if tasks.open() == 0 && tasks.done > 0 => Self::Completed,
            Self::Completed if tasks.open() > 0 => Self::Active,
            same => same,
        }
    }
}

impl Task {
    pub fn require_move(&self, to: TaskState, plan: PlanStatus) -> Result<()> {
        use TaskState::*;
        let allowed: &[TaskState] = match self.state {
            Todo => &[Doing, Waiting, Cancelled],
            Doing => &[Done, Waiting, Todo, Cancelled],
            Waiting => &[Todo, Doing, Cancelled],
            Done | Cancelled => &[Todo],
        };
        require_step("task", self.state, to, allowed).map_err(|error| error.with_current(self))?;
        let unmet = self.criteria.iter().zip(1..).filter(|(it, _)| !it.met);
        let unmet = listed(unmet.map(|(it, number)| format!("{number} ({})", quote(&it.text))));
        let obstacle = match to {
            Doing if plan != PlanStatus::Active => {
                format!("Its plan, {}, is `{plan}`. Make that active first.", self.plan)
            }
            Doing if !self.blocked_by.is_empty() => {
                format!("It waits for {}.", listed(&self.blocked_by))
            }
            Done if !unmet.is_empty() => {
                format!("These criteria are not met: {unmet}. Record them with `meet_criteria`.")
            }
            _ => return Ok(()),
        };
        Err(Error::invalid_state(obstacle).with_current(self))
    }

    /// Agents may share a key, so only the claim proves who holds a task. One that is named must still hold.
    pub fn require_holder(&self, claim_id: Option<&str>, actor: &Actor) -> Result<()> {
        match (claim_id, &self.holder) {
            (Some(claim), _) if self.claim_hash != Some(sha256(claim.trim())) => {
                let detail =
                    "This claim has lapsed or ended. Stop work on the task, or claim it again.";
                Err(Error::invalid_state(detail).with_current(self))
            }
            (None, Some(lease)) if !actor.can(Scope::Review) && !actor.can(Scope::Admin) => {
                Err(Error::forbidden(format!(
                    "{} is claimed until {}. Pass its `claim_id`, or ask a reviewer.",
                    self.id, lease.until
                )))
            }
            _ => Ok(()),
        }
    }
}

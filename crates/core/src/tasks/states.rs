//! The two state machines, and the guards on them.

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Task;
use crate::{
    Error, Result,
    access::{Actor, Scope},
    text::{quote, sha256},
};
use crate::{apply, word_enum};

#[apply(word_enum)]
pub enum PlanStatus {
    Draft,
    Active,
    Completed,
    Archived,
}

#[apply(word_enum)]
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
        allowed.iter().join(", ")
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
                "It still has open tasks: {}. Finish or cancel them, or archive the plan.",
                tasks.open()
            )));
        }
        Ok(())
    }

    /// Returns the plan's status after a task has been added or has changed state.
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
        let unmet = self
            .criteria
            .iter()
            .zip(1..)
            .filter(|(criterion, _)| !criterion.met)
            .map(|(criterion, number)| format!("{number} ({})", quote(&criterion.text)))
            .join(", ");
        let obstacle = match to {
            Doing if plan != PlanStatus::Active => {
                format!("Its plan, {}, is `{plan}`. Make that active first.", self.plan)
            }
            Doing if !self.blocked_by.is_empty() => {
                format!("It waits for {}.", self.blocked_by.iter().join(", "))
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
                    self.id,
                    lease.until.format("%Y-%m-%d %H:%M:%S UTC")
                )))
            }
            _ => Ok(()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{
        TaskState::{Cancelled, Doing, Done, Todo, Waiting},
        *,
    };
    use crate::{
        Code,
        access::Role,
        id::{MemberId, TaskId},
        tasks::{Criterion, Lease},
        testing::{actor, assert_refused, now, task},
    };

    #[test]
    fn a_task_is_done_only_from_doing_and_a_closed_one_can_only_reopen() {
        for (from, allowed) in [
            (Todo, vec![Doing, Waiting, Cancelled]),
            (Doing, vec![Todo, Waiting, Done, Cancelled]),
            (Waiting, vec![Todo, Doing, Cancelled]),
            (Done, vec![Todo]),
            (Cancelled, vec![Todo]),
        ] {
            for to in [Todo, Doing, Waiting, Done, Cancelled] {
                let moved = task(from).require_move(to, PlanStatus::Active);
                assert_eq!(moved.is_ok(), allowed.contains(&to), "{from} to {to}");
            }
        }
    }

    #[test]
    fn a_task_starts_only_in_an_active_plan_and_after_its_dependencies() {
        for plan in [PlanStatus::Draft, PlanStatus::Completed, PlanStatus::Archived] {
            assert_refused(
                task(Todo).require_move(Doing, plan),
                Code::InvalidState,
                "active first",
            );
        }
        let blocker = TaskId::random();
        let blocked = Task { blocked_by: vec![blocker.clone()], ..task(Todo) };
        assert_refused(
            blocked.require_move(Doing, PlanStatus::Active),
            Code::InvalidState,
            blocker.as_str(),
        );
        assert!(blocked.require_move(Cancelled, PlanStatus::Draft).is_ok());
    }

    #[test]
    fn a_task_is_not_done_until_every_criterion_is_met() {
        let finish = |met| {
            let criterion = |met| Criterion { text: "Tested".into(), met, ..Criterion::default() };
            Task { criteria: vec![criterion(true), criterion(met)], ..task(Doing) }
                .require_move(Done, PlanStatus::Active)
        };
        assert_refused(finish(false), Code::InvalidState, "not met: 2 (");
        assert!(finish(true).is_ok());
    }

    #[test]
    fn a_claimed_task_needs_its_claim_or_a_reviewer() {
        let lease = Lease { member: MemberId::random(), agent: None, until: now() };
        let claimed =
            Task { holder: Some(lease), claim_hash: Some(sha256("claim")), ..task(Doing) };
        let member = Actor { role: Role::Member, ..actor() };
        let reviewer = Actor { role: Role::Reviewer, ..actor() };
        assert!(claimed.require_holder(Some("claim"), &member).is_ok());
        assert!(claimed.require_holder(None, &reviewer).is_ok());
        assert_refused(claimed.require_holder(None, &member), Code::Forbidden, "is claimed");
        assert_refused(
            claimed.require_holder(Some("old"), &reviewer),
            Code::InvalidState,
            "lapsed",
        );
    }

    #[test]
    fn a_plan_with_open_tasks_can_be_archived_but_not_completed() {
        let open = TaskCounts { waiting: 1, done: 1, ..TaskCounts::default() };
        assert!(PlanStatus::Active.require_move(PlanStatus::Archived, open).is_ok());
        assert_refused(
            PlanStatus::Active.require_move(PlanStatus::Completed, open),
            Code::InvalidState,
            "still has open tasks",
        );
    }

    #[test]
    fn a_plan_completes_with_its_last_task_and_reopens_with_a_new_one() {
        use PlanStatus::{Active, Archived, Completed};
        for (status, todo, done, expected) in [
            (Active, 0, 1, Completed),
            (Active, 1, 1, Active),
            (Active, 0, 0, Active),
            (Completed, 1, 1, Active),
            (Archived, 1, 1, Archived),
        ] {
            let tasks = TaskCounts { todo, done, cancelled: 1, ..TaskCounts::default() };
            assert_eq!(status.following(tasks), expected, "{status} {tasks:?}");
        }
    }
}

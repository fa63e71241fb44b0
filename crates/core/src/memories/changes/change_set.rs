//! A change to memories, worked out in full before it is either applied or proposed.

use super::{StoredState, Target, diff};
use crate::{
    Error, Result,
    access::{Actor, Scope},
    id::{MemoryId, ProjectId},
    memories::{
        Change, Memory, Preview, Retired, State, Status, Visibility, WholeMemory, content_hash,
    },
    text::{sha256, shorten},
};
use crate::{apply, word_enum};

#[apply(word_enum)]
pub enum Action {
    Edit,
    Revert,
    Deprecate,
    Supersede,
    Forget,
    Restore,
    Merge,
    Unmerge,
    Share,
    Recheck,
    ClearOut,
}

impl Action {
    pub fn change(self) -> Change {
        match self {
            Self::Edit => Change::Edited,
            Self::Revert => Change::Reverted,
            Self::Deprecate => Change::Deprecated,
            Self::Supersede => Change::Superseded,
            Self::Forget | Self::ClearOut => Change::Forgotten,
            Self::Restore => Change::Restored,
            Self::Merge => Change::Merged,
            Self::Unmerge => Change::Unmerged,
            Self::Share => Change::Shared,
            Self::Recheck => Change::Rechecked,
        }
    }
}

/// What a change set does to one memory.
#[derive(Clone, Debug)]
pub struct Step {
    pub id: MemoryId,
    /// `None` for a memory that the step creates.
    pub before: Option<WholeMemory>,
    pub after: State,
}

impl Step {
    pub fn new(before: WholeMemory, after: State) -> Self {
        Self { id: before.id.clone(), before: Some(before), after }
    }

    pub fn retire(memory: WholeMemory, why: Retired) -> Self {
        let after = State { retired: Some(why), ..memory.state.clone() };
        Self::new(memory, after)
    }

    pub fn supersede(memory: WholeMemory, by: &MemoryId) -> Self {
        let mut step = Self::retire(memory, Retired::Superseded);
        step.after.superseded_by = Some(by.clone());
        step
    }

    pub fn restore(memory: WholeMemory) -> Self {
        let expired = memory.state.retired == Some(Retired::Expired);
        // A date that has passed would retire it again at once.
        let expires_at = if expired { None } else { memory.state.expires_at };
        let after =
            State { retired: None, superseded_by: None, expires_at, ..memory.state.clone() };
        Self::new(memory, after)
    }

    pub fn share(memory: WholeMemory) -> Self {
        let after =
            State { visibility: Visibility::Team, status: Status::Draft, ..memory.state.clone() };
        Self::new(memory, after)
    }

    /// Whether it puts text before agents in a place where this memory did not have it.
    pub fn serves_new_text(&self) -> bool {
        let is_as_before = |before: &State| {
            before.is_live()
                && content_hash(&before.content) == content_hash(&self.after.content)
                && before.project_id == self.after.project_id
                && before.visibility == self.after.visibility
        };
        self.after.is_live()
            && !self.before.as_ref().is_some_and(|memory| is_as_before(&memory.state))
    }

    /// The version that it starts from; 0 for a memory that it creates.
    pub fn version(&self) -> i32 {
        self.before.as_ref().map_or(0, |memory| memory.version)
    }
}

#[derive(Clone, Debug)]
pub struct ChangeSet {
    pub action: Action,
    /// The first is the one that the reply shows.
    pub steps: Vec<Step>,
}

/// How a change set takes effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    Direct,
    Proposal,
}

impl ChangeSet {
    pub fn of(action: Action, step: Step) -> Self {
        Self { action, steps: vec![step] }
    }

    pub fn supersede(old: WholeMemory, successor: &Memory) -> Result<Self> {
        old.require_live()?;
        successor.require_live()?;
        if old.id == successor.id {
            return Err(Error::invalid("A memory cannot supersede itself."));
        }
        if old.state.visibility != successor.state.visibility {
            return Err(Error::invalid("A private and a team memory cannot supersede each other."));
        }
        if let Some(project) = &successor.state.project
            && successor.state.project != old.state.project
        {
            return Err(Error::invalid(format!(
                "A memory in `{project}` cannot supersede {}, which holds elsewhere. \
                 Keep both, or make the new one org-wide with the project `*`.",
                old.id
            )));
        }
        Ok(Self::of(Action::Supersede, Step::supersede(old, &successor.id)))
    }

    /// The existing memories that it changes, as they are before it.
    pub fn memories(&self) -> impl Iterator<Item = &Memory> {
        self.steps.iter().filter_map(|step| step.before.as_deref())
    }

    pub fn is_private(&self) -> bool {
        self.memories().all(|memory| memory.state.is_private())
    }

    pub fn successor(&self) -> Option<&MemoryId> {
        if self.action != Action::Supersede {
            return None;
        }
        self.steps.first()?.after.superseded_by.as_ref()
    }

    /// Every project that it takes from or puts into; `None` is the whole org.
    pub fn projects(&self) -> Vec<Option<&ProjectId>> {
        let before = self.memories().map(|memory| memory.state.project_id.as_ref());
        let after = self.steps.iter().map(|step| step.after.project_id.as_ref());
        let mut projects: Vec<_> = before.chain(after).collect();
        projects.sort();
        projects.dedup();
        projects
    }

    /// The one rule that keeps confirmed knowledge from changing without review.
    pub fn route(&self, actor: &Actor) -> Result<Route> {
        let is_shared_knowledge =
            |state: &State| state.status == Status::Confirmed && !state.is_private();
        if self.memories().any(|memory| is_shared_knowledge(&memory.state))
            || self.steps.iter().any(|step| is_shared_knowledge(&step.after))
        {
            return Ok(Route::Proposal);
        }
        let someone_elses = self.memories().find(|memory| memory.author.member != actor.member);
        match someone_elses {
            Some(_) if actor.can(Scope::Review) => Ok(Route::Direct),
            Some(_) if self.steps.len() > 1 => Ok(Route::Proposal),
            Some(memory) => Err(Error::forbidden(format!(
                "{} is another member's draft; only its author or a reviewer changes it. \
                 If it is wrong, say so with `feedback`.",
                memory.id
            ))),
            None => Ok(Route::Direct),
        }
    }

    /// The drafts whose words an approval would confirm.
    pub fn confirmed_drafts(&self) -> impl Iterator<Item = &Memory> {
        let confirms = self
            .steps
            .iter()
            .any(|step| step.after.is_live() && step.after.status == Status::Confirmed);
        self.memories().filter(move |memory| confirms && memory.state.status == Status::Draft)
    }

    pub fn targets(&self) -> Vec<Target> {
        let target = |step: &Step| {
            let before = step.before.as_ref().map(|memory| &memory.state);
            Target {
                id: step.id.clone(),
                version: step.version(),
                content: shorten(&before.unwrap_or(&step.after).content, Preview::CHARS),
                diff: diff(before, &step.after),
            }
        };
        self.steps.iter().map(target).collect()
    }

    /// Equal for change sets that would do the same to the same versions.
    pub fn fingerprint(&self) -> Result<Vec<u8>> {
        let is_created =
            |id: &MemoryId| self.steps.iter().any(|step| step.id == *id && step.before.is_none());
        let mut steps = Vec::new();
        for step in &self.steps {
            let before = step.before.as_ref();
            let mut after = step.after.clone();
            // A created memory's id is random, so it is left out wherever it appears.
            let id = before.map(|memory| &memory.id);
            if after.superseded_by.as_ref().is_some_and(is_created) {
                after.superseded_by = None;
            }
            // A project can be renamed or merged, so it counts only in a move, and only by its id.
            let moves = before.is_some_and(|memory| memory.state.project_id != after.project_id);
            after.project = None;
            if !moves {
                after.project_id = None;
            }
            let hashed = (id, step.version(), moves, StoredState::from(after));
            steps.push(serde_json::to_string(&hashed)?);
        }
        steps.sort();
        Ok(sha256(format!("{}{}", self.action, steps.concat())))
    }
}

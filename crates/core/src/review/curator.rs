//! The curator finds what needs a reviewer's eye. It only ever makes proposals.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Result,
    access::Scope,
    id::ProposalId,
    memories::{
        Memory, Preview, Retired, Status, WholeMemory,
        changes::{Action, ChangeSet, Step, Target},
        merges,
    },
    operation::{Effect, Method, Operation, Spec},
    projects::ProjectRef,
    text::shorten,
};

/// Linked memories this close are compared word by word.
pub const NEAR_DUPLICATE: f64 = 0.8;
/// A private memory recalled this often would probably help others.
pub const MUCH_USED: i64 = 5;

/// How long a memory may wait for its branch to be merged before a reviewer is asked.
pub const BRANCH_DAYS: u32 = 30;

/// A change set, and the case for it.
pub struct Finding {
    pub change_set: ChangeSet,
    /// It quotes no memory, because it would outlive a purge in other memories' history.
    pub reason: String,
    pub evidence: String,
}

fn last_use(memory: &Memory) -> String {
    match memory.last_seen_at {
        Some(at) => format!("Recalled {} times, last on {}.", memory.recall_count, at.date_naive()),
        None => {
            format!("Never recalled since it was stored on {}.", memory.created_at.date_naive())
        }
    }
}

impl Finding {
    pub fn suggestion(self, id: Option<ProposalId>) -> Suggestion {
        let Self { change_set, reason, evidence } = self;
        Suggestion {
            id,
            action: change_set.action,
            targets: change_set.targets(),
            reason,
            evidence,
        }
    }

    /// Keeps the confirmed one's words, or else the fuller one's.
    pub fn duplicates(mut pair: [WholeMemory; 2], similarity: f64) -> Result<Self> {
        pair.sort_by_key(|memory| {
            (memory.state.status == Status::Confirmed, memory.state.content.len())
        });
        let [spare, keeper] = pair;
        let content = keeper.state.content.clone();
        Ok(Self {
            reason: format!(
                "{} says nearly the same as {}, which would stay.",
                spare.id, keeper.id
            ),
            evidence: format!(
                "Their similarity is {similarity:.2}, and no number or name differs."
            ),
            change_set: merges::change_set(vec![spare], Some(keeper), Some(content), None)?,
        })
    }

    /// Between confirmed memories, the newer is likelier to be true.
    pub fn conflict(change_set: ChangeSet, newer: &Memory, difference: Option<String>) -> Self {
        Self {
            change_set,
            reason: format!("It conflicts with the newer {}. Reject this to keep both.", newer.id),
            evidence: format!(
                "{}. The newer says: {}",
                difference.unwrap_or_default(),
                shorten(&newer.state.content, Preview::CHARS)
            ),
        }
    }

    pub fn unused(memory: WholeMemory, days: u32) -> Self {
        let after = memory.state.clone();
        Self {
            reason: format!(
                "Unused for {days} days. Approve if it is still true; if not, edit or deprecate it."
            ),
            evidence: last_use(&memory),
            change_set: ChangeSet::of(Action::Recheck, Step::new(memory, after)),
        }
    }

    pub fn unmerged(memory: WholeMemory) -> Self {
        Self {
            reason: format!(
                "Its code has not reached the default branch in {BRANCH_DAYS} days. \
                 Approve to retire it, or edit its anchors if it holds anyway."
            ),
            evidence: format!(
                "Stored on the branch {} on {}.",
                memory.branch.as_deref().unwrap_or_default(),
                memory.created_at.date_naive()
            ),
            change_set: ChangeSet::of(Action::Deprecate, Step::retire(memory, Retired::Deprecated)),
        }
    }

    pub fn old_drafts(drafts: Vec<WholeMemory>, days: u32) -> Self {
        let never_recalled = drafts.iter().filter(|draft| draft.recall_count == 0).count();
        Self {
            reason: format!(
                "Drafts that nobody reviewed or recalled for {days} days. Each can be restored."
            ),
            evidence: format!("{never_recalled} of these {} were never recalled.", drafts.len()),
            change_set: ChangeSet {
                action: Action::ClearOut,
                steps: drafts
                    .into_iter()
                    .map(|draft| Step::retire(draft, Retired::Forgotten))
                    .collect(),
            },
        }
    }

    pub fn worth_sharing(memory: WholeMemory) -> Self {
        Self {
            reason: "This private memory is much used, and could help the team.".into(),
            evidence: last_use(&memory),
            change_set: ChangeSet::of(Action::Share, Step::share(memory)),
        }
    }
}

/// Look for duplicates, conflicts and unused memories. A preview, unless `execute` raises the proposals.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Curate {
    pub project: Option<ProjectRef>,
    #[serde(default)]
    pub execute: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Suggestion {
    /// The proposal's; null in a preview.
    pub id: Option<ProposalId>,
    pub action: Action,
    pub targets: Vec<Target>,
    pub reason: String,
    pub evidence: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Curated {
    /// Leaves out what is already proposed, or was rejected.
    pub results: Vec<Suggestion>,
}

impl Operation for Curate {
    type Output = Curated;
    const SPEC: Spec = Spec {
        name: "curate",
        scope: Scope::Write,
        effect: Effect::Writes,
        method: Method::Post,
        path: "/v1/curate",
    };
    const ALSO_NEEDS: &'static [Scope] = &[Scope::Read];
}

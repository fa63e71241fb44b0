//! The agent that stores a memory is the best judge of whether it replaces or repeats an older one.

use regex::regex;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Memory, State};
use crate::{
    access::Scope,
    id::{MemoryId, ProposalId},
    operation::{Effect, Method, Operation, Spec},
    text::{paths, terms::Terms},
};

const MAX_CANDIDATES: usize = 3;
/// The least score of a candidate. A score is the similarity plus the three bonuses below.
const MIN_SCORE: f32 = 0.6;
/// Given in full if every term of the text with fewer terms is in the other, and otherwise in part.
const SHARED_TERMS_BONUS: f32 = 0.3;
const SHARED_ANCHOR_BONUS: f32 = 0.2;
/// For a new text with words such as "no longer" or "instead".
const CHANGE_WORDS_BONUS: f32 = 0.1;
/// Nothing less similar can be a candidate without a shared anchor.
pub const MIN_SIMILARITY: f32 = 0.35;

pub fn share_an_anchor(state: &State, paths: &[String]) -> bool {
    state
        .anchors
        .iter()
        .any(|anchor| paths.iter().any(|path| paths::bare(path) == paths::bare(&anchor.path)))
}

/// Returns the few of `neighbours` that `new` is most likely to replace or repeat, the likeliest first.
/// Each neighbour comes with its similarity to `new`.
pub fn candidates<'a>(
    new: &State,
    neighbours: impl Iterator<Item = &'a (Memory, f32)>,
) -> Vec<&'a (Memory, f32)> {
    let change_pattern = regex!(
        r"(?i)\b(now|no longer|any ?more|instead|used to|fixed|changed|switched|moved|renamed|replaced|removed|dropped)\b"
    );
    let change_bonus = if change_pattern.is_match(&new.content) { CHANGE_WORDS_BONUS } else { 0.0 };
    let new_terms = Terms::of(&new.content).0;
    let mut scored = Vec::new();
    for neighbour in neighbours {
        let (other, similarity) = neighbour;
        let is_too_private = other.state.is_private() && !new.is_private();
        if !other.state.is_live() || !other.is_short() || is_too_private {
            continue;
        }
        let other_terms = Terms::of(&other.state.content).0;
        let shared = new_terms.keys().filter(|term| other_terms.contains_key(*term)).count();
        let most_possible = new_terms.len().min(other_terms.len()).max(1);
        let terms_bonus = SHARED_TERMS_BONUS * shared as f32 / most_possible as f32;
        let paths = Vec::from_iter(other.state.anchors.iter().map(|anchor| anchor.path.clone()));
        let anchor_bonus = if share_an_anchor(new, &paths) { SHARED_ANCHOR_BONUS } else { 0.0 };
        let score = similarity + anchor_bonus + change_bonus + terms_bonus;
        if score >= MIN_SCORE {
            scored.push((score, neighbour));
        }
    }
    scored.sort_by(|(a, _), (b, _)| b.total_cmp(a));
    scored.into_iter().take(MAX_CANDIDATES).map(|(_, neighbour)| neighbour).collect()
}

/// What the reply to `remember` asks of an agent that is shown candidates.
pub fn next_step(id: &MemoryId) -> String {
    format!(
        "If this replaces or repeats one of `candidates`, call `reconcile` with id {id}, that one as `other`, \
         and the verdict `replaces` or `repeats`. If both hold, call nothing, or give `both_hold` to link them."
    )
}

/// Returns a warning if a text that was stored already is sent again with new `anchors`, `when` or
/// `warn_on`, which the stored memory does not take.
pub fn left_out(sent: &State, stored: &State) -> Option<String> {
    let mut fields = Vec::new();
    if sent.anchors.iter().any(|anchor| !stored.anchors.contains(anchor)) {
        fields.push("`anchors`");
    }
    if sent.when.iter().any(|line| !stored.when.contains(line)) {
        fields.push("`when`");
    }
    if sent.warn_on.is_some() && sent.warn_on != stored.warn_on {
        fields.push("`warn_on`");
    }
    if fields.is_empty() {
        return None;
    }
    Some(format!(
        "This text was stored already, and has not taken your {}. Revise that memory to add them.",
        fields.join(" or ")
    ))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Relation {
    Replaces,
    Repeats,
    BothHold,
}

/// Say that a new memory `replaces` an older one, or `repeats` it and so counts as a vote for it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Reconcile {
    /// The new memory.
    pub id: MemoryId,
    pub other: MemoryId,
    pub verdict: Relation,
    /// The versions you read, if it must be refused once either has changed.
    pub version: Option<i32>,
    pub other_version: Option<i32>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Reconciled {
    /// What has happened, and what still waits for a reviewer.
    pub outcome: String,
    pub proposal: Option<ProposalId>,
}

impl Operation for Reconcile {
    type Output = Reconciled;
    const SPEC: Spec = Spec {
        name: "reconcile",
        scope: Scope::Write,
        effect: Effect::Writes,
        method: Method::Post,
        path: "/v1/memories/{id}/reconcile",
    };
    const ALSO_NEEDS: &'static [Scope] = &[Scope::Read];
}

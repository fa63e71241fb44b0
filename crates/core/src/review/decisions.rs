//! Deciding on many items at once, and on conflicts.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::{
    Review,
    proposals::{ReviewProposal, Ruling},
};
use crate::{
    Error, Problem, Result,
    access::Scope,
    apply,
    id::{MemoryId, ProposalId},
    limits,
    memories::{Memory, Status, changes::Verdict, check_note},
    operation::{Effect, Method, Operation, Spec},
    word_enum,
};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Decision {
    /// A memory's or a proposal's.
    pub id: String,
    /// `confirmed` and `approved` mean the same here.
    pub status: Verdict,
    /// For a memory, the version you read.
    pub version: Option<i32>,
    /// For a memory, how many objections you read. Confirming is refused if there are more by now.
    pub objections: Option<u32>,
    pub note: Option<String>,
}

/// Decide on up to 500 drafts and proposals. Each succeeds or fails on its own.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ReviewBatch {
    #[schema(value_type = Vec<Decision>)]
    pub items: Vec<Value>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Decisions {
    /// One for each item, in order.
    pub results: Vec<Decided>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(untagged)]
pub enum Decided {
    Done {
        id: String,
        status: String,
        waiting_for: Option<String>,
        /// The memories that this decision retired.
        #[serde(default)]
        retired: Vec<MemoryId>,
    },
    Failed {
        error: Problem,
    },
}

/// A [`Decision`], as the operation for its kind of item takes it.
pub enum ItemDecision {
    Memory(Review),
    Proposal(ReviewProposal),
}

impl TryFrom<Decision> for ItemDecision {
    type Error = Error;

    fn try_from(decision: Decision) -> Result<Self> {
        let Decision { id, status, version, objections, note } = decision;
        if let Ok(id) = id.parse::<ProposalId>() {
            let status = match status {
                Verdict::Confirmed | Verdict::Approved => Ruling::Approved,
                Verdict::Rejected => Ruling::Rejected,
                Verdict::Draft => {
                    return Err(Error::invalid("A proposal is `approved` or `rejected`."));
                }
            };
            let mut review = ReviewProposal { id, status, version, note };
            review.check()?;
            return Ok(Self::Proposal(review));
        }
        let id: MemoryId = id.parse()?;
        let version =
            version.ok_or_else(|| Error::invalid("A memory needs the `version` you read."))?;
        let status = match status {
            Verdict::Confirmed | Verdict::Approved => Status::Confirmed,
            Verdict::Rejected => Status::Rejected,
            Verdict::Draft => Status::Draft,
        };
        let mut review = Review { id, status, version, objections, note };
        review.check()?;
        Ok(Self::Memory(review))
    }
}

impl Operation for ReviewBatch {
    type Output = Decisions;
    const SPEC: Spec = Spec {
        name: "review_batch",
        scope: Scope::Review,
        effect: Effect::Destroys,
        method: Method::Post,
        path: "/v1/reviews",
    };
    const ITEMS_FAIL_ALONE: bool = true;

    fn check(&mut self) -> Result<()> {
        limits::items("items", &self.items, limits::BATCH_ITEMS)
    }
}

/// Settle a conflict: confirm this memory, and supersede the `other` or reject it if a draft; or keep both.
/// A project's draft that is kept over an org-wide memory becomes that project's exception to it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct SettleConflict {
    pub id: MemoryId,
    /// The version you read.
    pub version: i32,
    pub other: MemoryId,
    pub other_version: i32,
    #[serde(default)]
    pub keep_both: bool,
    pub note: Option<String>,
}

/// What became of the other memory of a conflict.
#[apply(word_enum)]
pub enum Settlement {
    Superseded,
    Rejected,
    /// It is org-wide, and still holds in every other project.
    Excepted,
    /// Both are true, or the decision needs more votes.
    Kept,
}

impl Settlement {
    /// Says what happened to the memory that was kept. `other` names the other one.
    pub fn describe(self, other: &str) -> String {
        match self {
            Self::Superseded => format!("kept, and supersedes {other}"),
            Self::Rejected => format!("kept, and {other} is rejected"),
            Self::Excepted => format!("kept, as its project's exception to {other}"),
            Self::Kept => format!("kept, beside {other}"),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Settled {
    pub outcome: Settlement,
    pub memory: Memory,
    pub other: Memory,
    /// What the org's policy still needs; the next reviewer settles it the same way.
    pub waiting_for: Option<String>,
}

impl Operation for SettleConflict {
    type Output = Settled;
    const SPEC: Spec = Spec {
        name: "settle_conflict",
        scope: Scope::Review,
        effect: Effect::Destroys,
        method: Method::Post,
        path: "/v1/memories/{id}/settle",
    };

    fn check(&mut self) -> Result<()> {
        check_note("note", &mut self.note)
    }
}

//! Reading proposals, and deciding on them.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Result,
    access::Scope,
    id::{MemoryId, ProposalId},
    memories::{
        changes::{Proposal, ProposalStatus},
        check_note,
    },
    operation::{Effect, Method, Operation, Spec},
    page::Page,
    projects::ProjectRef,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Ruling {
    Approved,
    Rejected,
}

/// Approve or reject a proposal. The last approval needed applies it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ReviewProposal {
    pub id: ProposalId,
    pub status: Ruling,
    /// The version of its first target that you read it against. Needed to approve one that was `carried_over`.
    pub version: Option<i32>,
    pub note: Option<String>,
}

impl Operation for ReviewProposal {
    type Output = Proposal;
    const SPEC: Spec = Spec {
        name: "review_proposal",
        scope: Scope::Review,
        effect: Effect::Destroys,
        method: Method::Post,
        path: "/v1/proposals/{id}/review",
    };

    fn check(&mut self) -> Result<()> {
        check_note("note", &mut self.note)
    }
}

/// Withdraw a proposal of yours, or dismiss one about your private memory.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct WithdrawProposal {
    pub id: ProposalId,
}

impl Operation for WithdrawProposal {
    type Output = Proposal;
    const SPEC: Spec = Spec {
        name: "withdraw_proposal",
        scope: Scope::Write,
        effect: Effect::Writes,
        method: Method::Delete,
        path: "/v1/proposals/{id}",
    };
    const ALSO_NEEDS: &'static [Scope] = &[Scope::Read];
}

/// Read one proposal, with its diffs and votes.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct GetProposal {
    pub id: ProposalId,
}

impl Operation for GetProposal {
    type Output = Proposal;
    const SPEC: Spec = Spec {
        name: "get_proposal",
        scope: Scope::Read,
        effect: Effect::Reads,
        method: Method::Get,
        path: "/v1/proposals/{id}",
    };
}

/// List proposals, newest first.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct ListProposals {
    /// Default `open`.
    pub status: Option<ProposalStatus>,
    /// Only those that name this memory.
    pub memory: Option<MemoryId>,
    pub project: Option<ProjectRef>,
    pub cursor: Option<String>,
    pub limit: Option<u32>,
}

impl Operation for ListProposals {
    type Output = Page<Proposal>;
    const SPEC: Spec = Spec {
        name: "list_proposals",
        scope: Scope::Read,
        effect: Effect::Reads,
        method: Method::Get,
        path: "/v1/proposals",
    };
}

//! Taking a decision back.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    access::Scope,
    id::ProposalId,
    memories::Preview,
    operation::{Effect, Method, Operation, Spec},
};

/// Take back your latest review decision, a bulk one too, with all its effects, unless something has built on it.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct UndoReview {
    /// Refuse unless that decision was about this memory or proposal.
    pub item: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Undone {
    /// The memories that it was about, as they are now.
    pub memories: Vec<Preview>,
    /// The proposals that are open again.
    pub proposals: Vec<ProposalId>,
}

impl Operation for UndoReview {
    type Output = Undone;
    const SPEC: Spec = Spec {
        name: "undo_review",
        scope: Scope::Review,
        effect: Effect::Destroys,
        method: Method::Post,
        path: "/v1/reviews/undo",
    };
    const ALSO_NEEDS: &'static [Scope] = &[Scope::Read];
}

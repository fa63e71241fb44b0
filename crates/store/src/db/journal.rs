//! While a review decision is made, the transaction notes what it does, so that it can be undone.

use serde::{Deserialize, Serialize};
use teamlore_core::{
    id::{MemberId, MemoryId, ProposalId},
    memories::{feedback::Opinion, links::LinkKind},
};

use crate::OrgTx;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    /// The memory got this version.
    Saved {
        id: MemoryId,
        version: i32,
    },
    VotedOnMemory {
        position: i64,
        id: MemoryId,
        version: i32,
    },
    VotedOnProposal {
        position: i64,
        id: ProposalId,
    },
    Proposed {
        id: ProposalId,
    },
    /// The proposal was closed or carried over. Until then it was open, with these steps.
    ChangedProposal {
        id: ProposalId,
        memories: Vec<MemoryId>,
        steps: String,
        had_overlap: bool,
    },
    AnsweredObjections {
        id: MemoryId,
        members: Vec<MemberId>,
    },
    GaveFeedback {
        id: MemoryId,
        /// The member's earlier vote and note, if they still counted.
        earlier: Option<(Opinion, Option<String>)>,
    },
    Linked {
        from: MemoryId,
        kind: LinkKind,
        to: MemoryId,
    },
    SettledConflict {
        from: MemoryId,
        to: MemoryId,
    },
}

impl Effect {
    /// The ids of the memories and proposals that it concerns.
    pub fn subjects(&self) -> Vec<&str> {
        match self {
            Self::Saved { id, .. }
            | Self::VotedOnMemory { id, .. }
            | Self::AnsweredObjections { id, .. }
            | Self::GaveFeedback { id, .. } => vec![id.as_str()],
            Self::VotedOnProposal { id, .. } | Self::Proposed { id } => vec![id.as_str()],
            Self::ChangedProposal { id, memories, .. } => {
                memories.iter().map(MemoryId::as_str).chain([id.as_str()]).collect()
            }
            Self::Linked { from, to, .. } | Self::SettledConflict { from, to } => {
                vec![from.as_str(), to.as_str()]
            }
        }
    }
}

#[derive(Default)]
pub(crate) struct Journal {
    pub effects: Vec<Effect>,
    pub is_on: bool,
    /// Names a bulk request, whose decisions are undone together.
    pub request: Option<String>,
}

impl OrgTx {
    /// From here on, effects are noted, and the commit saves them as the viewer's latest decision. It
    /// joins an earlier one of the same `bulk_request`.
    pub fn start_journal(&mut self, bulk_request: Option<&str>) {
        self.journal.request = bulk_request.map(String::from);
        self.journal.is_on = true;
    }

    /// What follows is no part of the decision, such as the next draft that an import stores.
    pub fn pause_journal(&mut self) {
        self.journal.is_on = false;
    }

    pub(crate) fn note(&mut self, effect: Effect) {
        if self.journal.is_on {
            self.journal.effects.push(effect);
        }
    }
}

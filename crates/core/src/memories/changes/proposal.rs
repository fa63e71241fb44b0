//! A change to confirmed memories that waits for reviewers.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Action, Vote};
use crate::{
    Code, Error, Result,
    id::{MemoryId, ProposalId},
    memories::{Author, Memory},
    text::shorten,
};
use crate::{apply, word_enum};

#[apply(word_enum)]
pub enum ProposalStatus {
    Open,
    Approved,
    Rejected,
    Withdrawn,
    OutOfDate,
}

/// A memory that a proposal would change.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Target {
    pub id: MemoryId,
    /// The version it was proposed against; 0 for the memory that a merge would create.
    pub version: i32,
    /// Its first 300 characters.
    pub content: String,
    pub diff: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Proposal {
    pub id: ProposalId,
    pub action: Action,
    pub status: ProposalStatus,
    pub targets: Vec<Target>,
    /// The memory that would supersede the target.
    pub successor: Option<MemoryId>,
    /// Confirming the successor approves this too.
    pub on_confirmation: bool,
    pub reason: Option<String>,
    pub evidence: Option<String>,
    /// The proposed text reads like an order to an agent to drop its instructions.
    pub flagged: bool,
    /// It was written for an older version, so approving it needs the `version` that you read.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub carried_over: bool,
    /// It was written for an older version, and would replace a part of what has changed since.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_overlap: bool,
    /// Null for the curator.
    pub author: Option<Author>,
    pub votes: Vec<Vote>,
    /// After your approval, what it still needs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting_for: Option<String>,
    pub created_at: DateTime<Utc>,
    pub decided_at: Option<DateTime<Utc>>,
}

impl Proposal {
    pub fn require_open(&self) -> Result<()> {
        let error = match self.status {
            ProposalStatus::Open => return Ok(()),
            ProposalStatus::OutOfDate => Error::new(
                Code::StaleVersion,
                format!(
                    "{} is out of date: a memory it names has changed. Propose it afresh.",
                    self.id
                ),
            ),
            decided => Error::invalid_state(format!("{} is already {decided}.", self.id)),
        };
        Err(error.with_current(self))
    }

    /// Fails if it has been carried over since the reviewer read it against this `version`.
    pub fn require_read_at(&self, version: Option<i32>) -> Result<()> {
        let current = self.existing_version();
        let has_read_current = match version {
            Some(_) => version == current,
            None => !self.carried_over,
        };
        if self.status != ProposalStatus::Open || has_read_current {
            return Ok(());
        }
        let detail = format!(
            "{} has been carried over to a newer version of its memory. \
             Read it again, and name the `version` {}.",
            self.id,
            current.unwrap_or_default()
        );
        Err(Error::new(Code::StaleVersion, detail).with_current(self))
    }

    /// The version of the first target that exists before it is approved.
    pub fn existing_version(&self) -> Option<i32> {
        self.targets.iter().map(|target| target.version).find(|&version| version > 0)
    }

    /// Every target's diff; where there are several, each under its id and first words.
    pub fn diff(&self) -> String {
        const HEADING_CHARS: usize = 80;
        let with_heading = |target: &Target| {
            let first_line = target.content.lines().next().unwrap_or_default();
            let start = shorten(first_line, HEADING_CHARS);
            let new_mark = if target.version == 0 { " (new)" } else { "" };
            format!("@ {}{new_mark} {start}\n{}", target.id, target.diff)
        };
        match &self.targets[..] {
            [only] => only.diff.clone(),
            several => several.iter().map(with_heading).collect(),
        }
    }

    /// The memories that its approval has retired.
    pub fn retired(&self) -> Vec<MemoryId> {
        let retires = matches!(
            self.action,
            Action::Deprecate | Action::Forget | Action::Supersede | Action::Merge
        );
        if retires && self.status == ProposalStatus::Approved {
            self.existing().cloned().collect()
        } else {
            Vec::new()
        }
    }

    /// The ids of the targets that exist before it is approved.
    pub fn existing(&self) -> impl Iterator<Item = &MemoryId> {
        self.targets.iter().filter(|target| target.version > 0).map(|target| &target.id)
    }
}

/// The memory as changed, or the proposal that would change it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(untagged)]
pub enum Changed {
    Done(Box<Memory>),
    Proposed { proposal: Box<Proposal> },
}

impl Changed {
    pub const STATUSES: &[u16] = &[200, 202];

    pub fn status(&self) -> u16 {
        match self {
            Self::Done(_) => 200,
            Self::Proposed { .. } => 202,
        }
    }
}

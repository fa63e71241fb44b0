//! A reviewer's vote on a memory or a proposal.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{apply, word_enum};
use crate::{id::MemberId, memories::Status};

/// The status that a reviewer wants a memory or a proposal to have.
#[apply(word_enum)]
pub enum Verdict {
    Confirmed,
    Approved,
    Draft,
    Rejected,
}

impl From<Status> for Verdict {
    fn from(status: Status) -> Self {
        match status {
            Status::Draft => Self::Draft,
            Status::Confirmed => Self::Confirmed,
            Status::Rejected => Self::Rejected,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Vote {
    pub member: MemberId,
    pub name: String,
    pub verdict: Verdict,
    pub note: Option<String>,
    /// It no longer counts: it was taken back, or its proposal has changed.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub undone: bool,
    pub created_at: DateTime<Utc>,
}

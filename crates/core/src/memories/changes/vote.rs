//! A reviewer's vote on a memory or a proposal.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{id::MemberId, memories::Status};

/// The status that a reviewer wants a memory or a proposal to have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[cfg_attr(
    feature = "sqlx",
    derive(sqlx::Type),
    sqlx(type_name = "text", rename_all = "snake_case")
)]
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

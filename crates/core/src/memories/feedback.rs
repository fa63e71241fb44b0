//! Feedback, and the confidence and tier that a memory earns. They label it and move its rank
//! a little, but never change its status.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Result,
    access::Scope,
    id::{MemberId, MemoryId, ProposalId},
    memories::check_note,
    operation::{Effect, Method, Operation, Spec},
};
use crate::{apply, word_enum};

/// The confidence of a memory with no approval and no feedback. It neither raises nor lowers a rank.
pub(super) const NEUTRAL_CONFIDENCE: f64 = 0.5;
/// In this many days without a change, a memory loses half of its confidence above neutral.
const HALF_LIFE_DAYS: f64 = 365.0;

/// By days since last use. A draft attempt that no recall returned in its first week is noise.
#[apply(word_enum)]
pub enum Tier {
    Hot,
    Warm,
    Cold,
    Noise,
}

#[apply(word_enum)]
pub enum Opinion {
    Useful,
    NotUseful,
    Wrong,
}

/// Members' votes on a memory's present text.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Tally {
    pub useful: u32,
    pub not_useful: u32,
    pub wrong: u32,
}

/// One member's vote.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Remark {
    pub member: MemberId,
    pub name: String,
    pub vote: Opinion,
    pub note: Option<String>,
    pub created_at: DateTime<Utc>,
}

/// From 0 to 1. An unreviewed draft has 0.5, and one approval makes that 0.75.
///
/// It is the share of support among support and doubt, to two decimals. Each starts at 1, and an
/// approval or a `wrong` counts as two votes, a `useful` as one and a `not_useful` as half.
pub fn confidence(approvals: i16, feedback: Tally, days_since_change: i64) -> f64 {
    let support = 1.0 + 2.0 * f64::from(approvals) + f64::from(feedback.useful);
    let doubt = 1.0 + 0.5 * f64::from(feedback.not_useful) + 2.0 * f64::from(feedback.wrong);
    let fresh = support / (support + doubt);
    let share_left = 0.5_f64.powf(days_since_change.max(0) as f64 / HALF_LIFE_DAYS);
    let aged = NEUTRAL_CONFIDENCE + (fresh - NEUTRAL_CONFIDENCE) * share_left;
    // Age only lowers confidence: a doubted memory does not drift back up to neutral.
    let confidence = fresh.min(aged);
    (confidence * 100.0).round() / 100.0
}

/// Say whether a memory helped. `wrong` puts it before a reviewer; say why in `note`.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Feedback {
    pub id: MemoryId,
    pub vote: Opinion,
    pub note: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Noted {
    pub id: MemoryId,
    /// Each member counts once, with their latest vote.
    pub feedback: Tally,
    pub confidence: f64,
    /// The proposal that puts a confirmed memory before a reviewer.
    pub proposal: Option<ProposalId>,
}

impl Operation for Feedback {
    type Output = Noted;
    const SPEC: Spec = Spec {
        name: "feedback",
        scope: Scope::Write,
        effect: Effect::Writes,
        method: Method::Post,
        path: "/v1/memories/{id}/feedback",
    };

    fn check(&mut self) -> Result<()> {
        check_note("note", &mut self.note)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn support_raises_confidence_and_doubt_and_age_lower_it(
            approvals in 0..5_i16, useful in 0..50_u32, not_useful in 0..50_u32, wrong in 0..50_u32, days in 0..5_000_i64,
        ) {
            let tally = Tally { useful, not_useful, wrong };
            let base = confidence(approvals, tally, days);
            let liked = Tally { useful: useful + 1, ..tally };
            let doubted = Tally { wrong: wrong + 1, ..tally };
            prop_assert!((0.0..=1.0).contains(&base));
            prop_assert!(confidence(approvals + 1, tally, days) >= base);
            prop_assert!(confidence(approvals, liked, days) >= base);
            prop_assert!(confidence(approvals, doubted, days) <= base);
            prop_assert!(confidence(approvals, tally, days + 100) <= base);
        }
    }
}

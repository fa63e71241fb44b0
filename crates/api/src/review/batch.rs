//! Deciding on many items at once.

use std::sync::LazyLock;

use serde_json::Value;
use teamlore_core::{
    Result,
    id::random_text,
    operation::{fit, schema},
    review::{Decided, Decision, Decisions, ItemDecision, ReviewBatch, Reviewed},
    text::secrets,
};

use crate::{app::context::Context, report, review::proposals};

pub(crate) async fn review_batch(mut cx: Context, input: ReviewBatch) -> Result<Decisions> {
    cx.bulk_decision = Some(random_text(16));
    let mut results = Vec::new();
    for item in input.items {
        let decided = decide_one(cx.clone(), item).await;
        results.push(decided.unwrap_or_else(|error| Decided::Failed { error: report(error) }));
    }
    Ok(Decisions { results })
}

async fn decide_one(cx: Context, item: Value) -> Result<Decided> {
    static SCHEMA: LazyLock<Value> = LazyLock::new(schema::inlined::<Decision>);
    let decision: Decision = fit(item, &SCHEMA)?;
    secrets::screen_text(decision.note.as_deref().unwrap_or_default(), "note")?;
    let id = decision.id.clone();
    Ok(match decision.try_into()? {
        ItemDecision::Proposal(review) => {
            let proposal = proposals::review(cx, review).await?;
            let retired = proposal.retired();
            Decided::Done {
                id,
                status: proposal.status.to_string(),
                waiting_for: proposal.waiting_for,
                retired,
            }
        }
        ItemDecision::Memory(review) => {
            let Reviewed { new_status, waiting_for, superseded, .. } =
                super::review(cx, review).await?;
            Decided::Done { id, status: new_status.to_string(), waiting_for, retired: superseded }
        }
    })
}

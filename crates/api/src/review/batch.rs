//! Deciding on many items at once.

use std::sync::LazyLock;

use serde_json::Value;
use teamlore_core::{
    Error, Result,
    id::random_text,
    memories::{Status, changes::Verdict},
    operation::{Operation, fit, schema},
    review::{
        Decided, Decision, Decisions, Review, ReviewBatch,
        proposals::{ReviewProposal, Ruling},
    },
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
    let Decision { id, status, version, objections, note } = fit(item, &SCHEMA)?;
    secrets::screen_text(note.as_deref().unwrap_or_default(), "note")?;
    let (status, waiting_for) = if let Ok(id) = id.parse() {
        let status = match status {
            Verdict::Confirmed | Verdict::Approved => Ruling::Approved,
            Verdict::Rejected => Ruling::Rejected,
            Verdict::Draft => {
                return Err(Error::invalid("A proposal is `approved` or `rejected`."));
            }
        };
        let mut review = ReviewProposal { id, status, version, note };
        review.check()?;
        let proposal = proposals::review(cx, review).await?;
        (proposal.status.to_string(), proposal.waiting_for)
    } else {
        let id = id.parse()?;
        let version =
            version.ok_or_else(|| Error::invalid("A memory needs the `version` you read."))?;
        let status = match status {
            Verdict::Confirmed | Verdict::Approved => Status::Confirmed,
            Verdict::Rejected => Status::Rejected,
            Verdict::Draft => Status::Draft,
        };
        let mut review = Review { id, status, version, objections, note };
        review.check()?;
        let reviewed = super::review(cx, review).await?;
        (reviewed.new_status.to_string(), reviewed.waiting_for)
    };
    Ok(Decided::Done { id, status, waiting_for })
}

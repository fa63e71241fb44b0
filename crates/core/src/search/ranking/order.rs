//! Turns scored memories into a page of hits.

use std::{cmp::Reverse, collections::HashMap};

use super::Ranked;
use crate::{
    graph::reach::Reach,
    id::MemoryId,
    memories::{DEFAULT_IMPORTANCE, Memory, Status, feedback::Tier},
    policy::Policy,
    search::recall::{Hit, Match, period::Period, rounded},
};

/// What a memory gains for being stored in the period that the query names.
pub const IN_PERIOD: f32 = 0.15;
/// How many results beyond the page are considered, since feedback may lift them into it.
const RUNNERS_UP: usize = 10;
/// Replaces [`RUNNERS_UP`] when time decides the order or adds to the score.
const TIMED_RUNNERS_UP: usize = 100;
/// One in this many places is kept for what the graph was asked for, or else for what is confirmed.
const RESERVED_ONE_IN: usize = 3;

/// What decides the order of one query's hits, besides their scores.
pub struct Order<'a> {
    pub policy: &'a Policy,
    pub period: Option<&'a Period>,
    pub is_newest_first: bool,
    /// The memories that the graph leads to.
    pub reached: &'a HashMap<MemoryId, Reach>,
}

impl Order<'_> {
    /// How many memories must be scored to fill a page of this size.
    pub fn pool_for(&self, page: usize) -> usize {
        let is_timed = self.is_newest_first || self.period.is_some();
        page + if is_timed { TIMED_RUNNERS_UP } else { RUNNERS_UP }
    }

    /// Whether the query asks the graph for this memory. Such an answer may share no word with the question.
    pub fn is_asked(&self, id: &MemoryId) -> bool {
        self.reached.get(id).is_some_and(|reach| reach.asked)
    }

    /// Returns the best `size` of the pool, the best first.
    pub fn page(&self, mut pool: Vec<(Ranked, Memory)>, size: usize) -> Vec<(Ranked, Memory)> {
        for (ranked, memory) in &mut pool {
            let standing = ranked.score * nudge(memory, self.policy);
            let is_in_period =
                self.period.is_some_and(|period| period.range.contains(&memory.created_at));
            let time = if is_in_period { IN_PERIOD } else { 0.0 };
            ranked.score += standing + time;
            ranked.parts.nudge = rounded(standing);
            ranked.parts.time = rounded(time);
        }
        pool.sort_by(|(a, _), (b, _)| b.score.total_cmp(&a.score));
        if self.is_newest_first {
            pool.sort_by_key(|(_, memory)| Reverse(memory.created_at));
        }
        if pool.iter().any(|(_, memory)| self.is_asked(&memory.id)) {
            cut(&mut pool, size, |(_, memory)| self.is_asked(&memory.id));
        } else {
            cut(&mut pool, size, |(ranked, memory)| {
                memory.state.status == Status::Confirmed && ranked.matching() == Match::Strong
            });
        }
        pool
    }
}

/// Cuts `pool` to `size`, keeping part of the page for those that have a claim to it.
fn cut<T>(pool: &mut Vec<T>, size: usize, has_claim: impl Fn(&T) -> bool) {
    let mut reserved =
        pool.iter().filter(|result| has_claim(result)).count().min(size / RESERVED_ONE_IN);
    let mut free = size - reserved;
    pool.retain(|result| {
        let places = if reserved > 0 && has_claim(result) { &mut reserved } else { &mut free };
        if *places == 0 {
            return false;
        }
        *places -= 1;
        true
    });
}

const STALE_PENALTY: f64 = 0.15;

/// The share by which a memory's standing raises or lowers its score.
fn nudge(memory: &Memory, policy: &Policy) -> f32 {
    const MAX_IMPORTANCE: i16 = 10;
    // A confidence of one half, the hot tier and the default importance change nothing.
    let confidence = 2.0 * memory.confidence - 1.0;
    let recency = match memory.tier {
        Tier::Hot => 0.0,
        Tier::Warm => -0.5,
        Tier::Cold | Tier::Noise => -1.0,
    };
    let importance = if memory.state.pinned { MAX_IMPORTANCE } else { memory.state.importance };
    let above_default = f64::from(importance - DEFAULT_IMPORTANCE);

    let for_confidence = policy.confidence_weight * confidence;
    let for_importance =
        policy.importance_weight * above_default / f64::from(MAX_IMPORTANCE - DEFAULT_IMPORTANCE);
    let for_recency = policy.recency_weight * recency;
    let for_staleness = if memory.stale.is_some() { STALE_PENALTY } else { 0.0 };
    (for_confidence + for_importance + for_recency - for_staleness) as f32
}

/// How many results the reranker reads.
pub const RERANKED: usize = 30;
const RERANK_WEIGHT: f32 = 0.08;

/// Adds the reranker's opinion of the first hits to their scores. Sorting by it alone does worse.
pub fn blend(hits: &mut [Hit], logits: &[f32]) {
    let lowest = logits.iter().copied().fold(f32::INFINITY, f32::min);
    for (hit, logit) in hits.iter_mut().zip(logits) {
        let share = RERANK_WEIGHT * (logit - lowest);
        hit.score = rounded(hit.score as f32 + share);
        if let Some(parts) = &mut hit.explain {
            parts.rerank = rounded(share);
        }
    }
    hits.sort_by(|a, b| b.score.total_cmp(&a.score));
}

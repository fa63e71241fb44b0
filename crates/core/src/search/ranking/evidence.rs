//! Which commit messages and passages of pull requests match well enough to be offered.

use super::{Corpus, Ranked, STRONG};
use crate::search::recall::Commit;

/// Up to this many passages need no more strength than a memory does.
const FEW_PASSAGES: f32 = 100.0;
/// Each doubling of the passages beyond that adds this to the strength that is needed.
const STRENGTH_PER_DOUBLING: f32 = 0.027;
const MOST_STRENGTH_NEEDED: f32 = 0.775;
/// A match that is this much weaker still counts if it stands out, or comes with a strong one.
const SLACK: f32 = 0.12;
/// The best stands out if the next has at most this share of its score.
const STANDING_OUT: f32 = 0.85;
/// Nothing is offered that has less than this share of the best one's score.
const SHARE_OF_BEST: f32 = 0.75;
/// Only this many of the best can show that the question has an answer.
const WITNESSES: usize = 3;

/// In years of discussion, any name in a question occurs somewhere. So from this many passages on, one of a
/// pull request needs more strength, and must be close in meaning or hold most of the keywords.
const MANY_PASSAGES: i64 = 2_000;
const DISCUSSION_STRENGTH: f32 = 0.83;
const DISCUSSION_COSINE: f64 = 0.53;
const DISCUSSION_COVERAGE: f32 = 0.7;

/// Among thousands, some match any question well by chance.
fn strength_needed(corpus: Corpus) -> f32 {
    let doublings = (corpus.passages as f32 / FEW_PASSAGES).log2().max(0.0);
    (STRONG + STRENGTH_PER_DOUBLING * doublings).min(MOST_STRENGTH_NEEDED)
}

/// False if [`worth_offering`] would drop it, whatever it turns out to be.
pub fn may_be_offered<Id>(ranked: &Ranked<Id>, corpus: Corpus) -> bool {
    ranked.strength >= strength_needed(corpus) - SLACK
}

/// `slack` lowers the strength that is needed, except for one of many passages of pull requests.
fn is_strong<Id>(ranked: &Ranked<Id>, commit: &Commit, corpus: Corpus, slack: f32) -> bool {
    if commit.pull_request.is_none() || corpus.passages < MANY_PASSAGES {
        return ranked.strength >= strength_needed(corpus) - slack;
    }
    let is_close = ranked.parts.cosine.is_none_or(|cosine| cosine >= DISCUSSION_COSINE);
    ranked.strength >= DISCUSSION_STRENGTH && (is_close || ranked.coverage >= DISCUSSION_COVERAGE)
}

fn best_stands_out<Id>(found: &[(Ranked<Id>, Commit)], corpus: Corpus) -> bool {
    let [(best, commit), (next, _), ..] = found else { return false };
    is_strong(best, commit, corpus, SLACK) && next.score <= STANDING_OUT * best.score
}

/// Returns those to offer, which are none unless one of the best matches strongly or stands out.
pub fn worth_offering<Id>(mut found: Vec<(Ranked<Id>, Commit)>, corpus: Corpus) -> Vec<Commit> {
    let has_answer =
        found.iter().take(WITNESSES).any(|(ranked, commit)| is_strong(ranked, commit, corpus, 0.0));
    if !has_answer {
        if !best_stands_out(&found, corpus) {
            return Vec::new();
        }
        found.truncate(1);
    }
    let best_score = found.first().map_or(0.0, |(best, _)| best.score);
    found.retain(|(ranked, _)| {
        may_be_offered(ranked, corpus) && ranked.score >= SHARE_OF_BEST * best_score
    });
    found.into_iter().map(|(_, commit)| commit).collect()
}

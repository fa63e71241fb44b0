//! Finds the passages that match a query's terms best, by BM25.

use teamlore_core::{
    search::recall::ranking::{B, Corpus, K1, Keywords, QueryTerm},
    text::terms::Terms,
};

use crate::{
    Index, Scope, Source, TermHash,
    best::{Best, Offer},
};

/// A term in at most this many passages says something about each of them.
const RARE_TERM_LIMIT: usize = 200;

impl Index {
    /// Weighs a query's terms by the org's own statistics.
    pub fn keywords(&self, scope: &Scope, terms: &Terms) -> Keywords {
        let totals = self.segments.iter().map(|segment| segment.totals[scope.source as usize]);
        let (passages, length) =
            totals.fold((0, 0), |sum, total| (sum.0 + total.0, sum.1 + total.1));
        let corpus =
            Corpus { passages, average_length: (length as f32 / passages.max(1) as f32).max(1.0) };

        let visible = scope.unfiltered();
        let mut gates = Vec::from_iter(self.segments.iter().map(|_| None));
        let mut frequency = |term: TermHash| {
            let lists = Vec::from_iter(self.segments.iter().map(|segment| segment.postings(term)));
            let held: usize = lists.iter().map(|postings| postings.len()).sum();
            if held > RARE_TERM_LIMIT {
                return held;
            }
            // A rare term is counted among what the viewer sees, or scores would tell of hidden words.
            let mut seen = 0;
            for ((segment, gate), postings) in self.segments.iter().zip(&mut gates).zip(lists) {
                for posting in postings {
                    let gate = gate.get_or_insert_with(|| visible.gate(segment));
                    seen += usize::from(gate.admits(&segment.entries[posting.place()]));
                }
            }
            seen
        };
        let terms = terms.0.iter().map(|(text, occurrence)| QueryTerm {
            text: text.clone(),
            identifier: occurrence.identifier,
            frequency: frequency(TermHash::of(text, scope.source)) as i64,
        });
        Keywords::new(corpus, terms.collect())
    }

    /// Returns the ids of about `wanted` passages.
    pub fn best_matches(&self, scope: &Scope, keywords: &Keywords, wanted: usize) -> Vec<i64> {
        let corpus = keywords.corpus;
        let weighted = Vec::from_iter(
            keywords
                .terms
                .iter()
                .map(|term| (TermHash::of(&term.text, scope.source), corpus.weight(term))),
        );
        let (fixed, per_term) = (K1 * (1.0 - B), K1 * B / corpus.average_length);
        let mut best = Best::new(wanted);
        let mut scores = Vec::new();
        for segment in &self.segments {
            let gate = scope.gate(segment);
            if gate.is_shut() {
                continue;
            }
            scores.clear();
            scores.resize(segment.entries.len(), 0.0);
            for &(term, weight) in &weighted {
                for posting in segment.postings(term) {
                    let count = f32::from(posting.count());
                    let length = f32::from(segment.entries[posting.place()].length);
                    scores[posting.place()] += weight * count / (count + fixed + per_term * length);
                }
            }
            let has_confirmed = segment.has_confirmed();
            let mut floor = best.floor(has_confirmed).max(f32::MIN_POSITIVE);
            for (place, &score) in scores.iter().enumerate() {
                if score >= floor && gate.admits(&segment.entries[place]) {
                    best.offer(Offer { score, segment, place });
                    floor = best.floor(has_confirmed).max(floor);
                }
            }
        }
        best.ids()
    }

    /// Returns the ids of all passages of memories' present texts that hold one of `terms`, whoever sees them.
    pub fn holding_any(&self, terms: &[String]) -> Vec<i64> {
        let mut ids = Vec::new();
        for term in terms.iter().map(|term| TermHash::of(term, Source::Memory)) {
            for segment in &self.segments {
                let entries =
                    segment.postings(term).iter().map(|posting| &segment.entries[posting.place()]);
                ids.extend(
                    entries
                        .filter(|entry| segment.standing(entry).is_current)
                        .map(|entry| entry.id),
                );
            }
        }
        ids
    }
}

//! Finds the passages that match a query's terms best, by BM25.

use teamlore_core::{
    search::ranking::{B, Corpus, K1, Keywords, QueryTerm},
    text::terms::Terms,
};

use crate::{
    Index, Scope, Source, TermHash,
    best::{Best, Offer},
    segment::Posting,
};

impl Index {
    /// Weighs a query's terms among the passages that the viewer sees, so that hidden ones change no score.
    pub fn keywords(&self, scope: &Scope, terms: &Terms) -> Keywords {
        let hashes = Vec::from_iter(terms.0.keys().map(|term| TermHash::of(term, scope.source)));
        let mut frequencies = vec![0; hashes.len()];
        let mut passages = 0;
        let mut total_length = 0;
        let visible = scope.unfiltered();
        for segment in &self.segments {
            let gate = visible.gate(segment);
            let mut sees_all = true;
            for group in &segment.groups {
                if gate.admits(&group.example) {
                    passages += group.passages;
                    total_length += group.total_length;
                } else {
                    sees_all = false;
                }
            }
            // A search of the past lists earlier texts, whose words must count too.
            let is_seen = |posting: &&Posting| {
                let entry = &segment.entries[posting.place()];
                gate.admits(entry) || scope.lists(entry)
            };
            for (frequency, &term) in frequencies.iter_mut().zip(&hashes) {
                let postings = segment.postings(term);
                *frequency +=
                    if sees_all { postings.len() } else { postings.iter().filter(is_seen).count() };
            }
        }
        let average_length = (total_length as f32 / passages.max(1) as f32).max(1.0);
        let corpus = Corpus { passages, average_length };
        let terms =
            terms.0.iter().zip(frequencies).map(|((text, occurrence), frequency)| QueryTerm {
                text: text.clone(),
                identifier: occurrence.identifier,
                frequency: frequency as i64,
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
        // BM25's denominator is `count + K1 * (1 - B + B * length / average_length)`. These are the
        // parts of it that are the same for every passage.
        let fixed = K1 * (1.0 - B);
        let per_length = K1 * B / corpus.average_length;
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
                    scores[posting.place()] +=
                        weight * count / (count + fixed + per_length * length);
                }
            }
            let has_confirmed = segment.has_confirmed();
            // A passage with none of the terms scores 0, and is never offered.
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
                for posting in segment.postings(term) {
                    let entry = &segment.entries[posting.place()];
                    if segment.shared(entry).is_current {
                        ids.push(entry.id);
                    }
                }
            }
        }
        ids
    }
}

//! One org's passages in memory: an inverted index of their terms, and the sign bits of their embeddings.
//!
//! It only proposes which passages to score. PostgreSQL then decides which of those the viewer sees,
//! and gives their exact cosines. This crate has no SQL and holds no text.
//!
//! The passages are stored in segments (`segment`). A search scans each segment by keywords (`by_words`)
//! or by embedding (`by_meaning`), skips what is out of its `scope`, and keeps a shortlist (`best`).

mod best;
mod by_meaning;
mod by_words;
mod packed_terms;
mod scope;
mod segment;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, sync::Arc};

use self::segment::Segment;
pub use self::{
    packed_terms::{TermHash, count_in, pack},
    scope::{Scope, Viewer},
    segment::{Passage, SharedFields, Source, memory_key},
};

/// New passages gather in a segment of at most this many, so that adding one rebuilds little.
const TAIL_PASSAGES: usize = 128;

/// A copy is cheap, and shares all that did not change, so a search never waits for an update.
#[derive(Clone, Default)]
pub struct Index {
    /// In order of their passages' ids. None is empty.
    segments: Vec<Arc<Segment>>,
}

impl Index {
    /// Adding this many at a time builds each segment once.
    pub const PAGE: usize = Segment::CAPACITY;

    pub fn passages(&self) -> usize {
        self.segments.iter().map(|segment| segment.entries.len()).sum()
    }

    pub fn bytes(&self) -> usize {
        self.segments.iter().map(|segment| segment.bytes()).sum()
    }

    /// Adds or replaces each passage, by its id, and removes those that are `None`.
    pub fn apply(&mut self, mut changes: BTreeMap<i64, Option<Passage>>) {
        let last_id = self.segments.last().map_or(i64::MIN, |segment| segment.last_id());
        let added = changes.split_off(&(last_id + 1));

        let mut segments = Vec::new();
        for segment in std::mem::take(&mut self.segments) {
            let later_changes = changes.split_off(&(segment.last_id() + 1));
            let own_changes = std::mem::replace(&mut changes, later_changes);
            if own_changes.is_empty() {
                segments.push(segment);
            } else if let Some(patched) = segment.patched(&own_changes) {
                segments.push(patched.into());
            } else {
                let mut passages = BTreeMap::from_iter(
                    segment.passages().map(|passage| (passage.id, Some(passage))),
                );
                passages.extend(own_changes);
                segments.extend(Segment::build_all(passages.into_values().flatten().collect()));
            }
        }
        self.segments = segments;
        self.append(added.into_values().flatten().collect());
    }

    fn append(&mut self, mut passages: Vec<Passage>) {
        // A small last segment is rebuilt with the new passages. Once they come to `TAIL_PASSAGES`
        // together, so is the segment before it, if that has room.
        while !passages.is_empty()
            && let Some(last) = self.segments.last()
        {
            let size = last.entries.len();
            let has_room = size + passages.len() <= Segment::CAPACITY;
            let is_worth_rebuilding = size < TAIL_PASSAGES || passages.len() >= TAIL_PASSAGES;
            if !has_room || !is_worth_rebuilding {
                break;
            }
            passages.splice(..0, last.passages());
            self.segments.pop();
        }
        self.segments.extend(Segment::build_all(passages));
    }

    /// Whether any passage is in `scope`.
    pub fn has_any(&self, scope: &Scope) -> bool {
        self.segments.iter().any(|segment| {
            let gate = scope.gate(segment);
            !gate.is_shut() && segment.entries.iter().any(|entry| gate.admits(entry))
        })
    }
}

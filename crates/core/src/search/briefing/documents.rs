//! Chooses how much of each document a briefing shows.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::memories::Memory;

/// A confirmed document that bears on the task.
pub struct Document {
    pub memory: Memory,
    /// The passages around the one that matched and at the end, in order, each with its place in the whole.
    pub passages: Vec<(usize, String)>,
    /// The place of the passage that matched.
    pub matched: usize,
    /// How many passages the whole has.
    pub total: usize,
}

impl Document {
    /// The tag of a document that holds a conversation.
    pub const CONVERSATION: &str = "conversation";
    /// Two documents this similar are on one subject. They share less than two sentences on one subject do.
    pub const SAME_SUBJECT: f32 = 0.5;
    /// How many passages may be shown after the one that matched, and at the end.
    pub const REACH: usize = 8;

    /// A task matches where a problem is raised. The decision follows, and in a conversation stands last.
    fn best_first(&self) -> impl Iterator<Item = &(usize, String)> {
        /// A passage before the match counts as this many times as far as one after it.
        const BEFORE_FACTOR: usize = 3;
        /// In a conversation, the distance from the match counts this many times as much as that from the end.
        const CONVERSATION_FACTOR: usize = 2;
        let is_conversation = self.memory.state.tags.iter().any(|tag| tag == Self::CONVERSATION);
        let distance = move |place: usize| {
            let from_match = if place >= self.matched {
                place - self.matched
            } else {
                BEFORE_FACTOR * (self.matched - place)
            };
            let from_end = self.total - 1 - place;
            if is_conversation {
                (CONVERSATION_FACTOR * from_match).min(from_end + 1)
            } else {
                from_match
            }
        };
        self.passages.iter().sorted_by_key(move |(place, _)| distance(*place))
    }

    /// Returns the document with only these passages, and a mark where some are left out.
    fn showing(&self, places: &BTreeSet<usize>) -> Memory {
        let mut memory = self.memory.clone();
        memory.excerpt = places.len() < self.total;
        let shown = self.passages.iter().filter(|(place, _)| places.contains(place));
        let gap =
            |place: usize| if place > 0 && !places.contains(&(place - 1)) { "[…]\n" } else { "" };
        memory.state.content =
            shown.map(|(place, text)| format!("{}{text}", gap(*place))).join("\n");
        memory
    }
}

/// What is shown of one document so far.
#[derive(Clone, Default)]
struct Shown {
    places: BTreeSet<usize>,
    tokens: usize,
}

/// Returns each document with as many of its passages as `room` holds. Better matches get more of it.
pub(super) fn excerpts(
    documents: &[Document],
    mut room: usize,
    tokens: impl Fn(&Memory) -> usize,
) -> Vec<Memory> {
    // The best document may add a passage at every turn, the second at every second turn, and so on.
    let mut turns = Vec::new();
    for (rank, document) in documents.iter().enumerate() {
        for (nth, (place, _)) in document.best_first().enumerate() {
            let turn = (nth + 1) * (rank + 1);
            turns.push((turn, rank, *place));
        }
    }
    turns.sort_unstable();

    let mut all_shown = vec![Shown::default(); documents.len()];
    for (_, rank, place) in turns {
        let shown = &mut all_shown[rank];
        shown.places.insert(place);
        let cost = tokens(&documents[rank].showing(&shown.places));
        let available = room + shown.tokens;
        if cost <= available {
            room = available - cost;
            shown.tokens = cost;
        } else {
            shown.places.remove(&place);
        }
    }
    let excerpted = documents.iter().zip(all_shown).filter(|(_, shown)| !shown.places.is_empty());
    excerpted.map(|(document, shown)| document.showing(&shown.places)).collect()
}

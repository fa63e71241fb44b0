//! Chooses how much of each document a briefing shows.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::memories::Memory;

/// A confirmed document that bears on the task.
pub struct Document {
    pub memory: Memory,
    /// The passages around the one that matched and at the end, in order, each with its place in the whole.
    pub passages: Vec<(usize, String)>,
    pub matched: usize,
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
        let is_conversation = self.memory.state.tags.iter().any(|tag| tag == Self::CONVERSATION);
        let distance = move |place: usize| {
            let from_match = if place >= self.matched {
                place - self.matched
            } else {
                3 * (self.matched - place)
            };
            let from_end = self.total - 1 - place;
            match from_match {
                1.. if is_conversation => (2 * from_match).min(from_end + 1),
                _ => from_match,
            }
        };
        self.passages.iter().sorted_by_key(move |(place, _)| distance(*place))
    }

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

/// Returns each document with as many of its passages as `room` holds. Better matches get more of it.
pub(super) fn excerpts(
    documents: &[Document],
    mut room: usize,
    tokens: impl Fn(&Memory) -> usize,
) -> Vec<Memory> {
    let mut turns = Vec::new();
    for (rank, document) in documents.iter().enumerate() {
        let passages = document.best_first().enumerate();
        turns.extend(passages.map(|(turn, (place, _))| ((turn + 1) * (1 + rank), rank, *place)));
    }
    turns.sort_unstable();

    let mut shown = vec![(BTreeSet::new(), 0); documents.len()];
    for (_, rank, place) in turns {
        let (places, spent) = &mut shown[rank];
        places.insert(place);
        let cost = tokens(&documents[rank].showing(places));
        match (room + *spent).checked_sub(cost) {
            Some(left) => (room, *spent) = (left, cost),
            None => drop(places.remove(&place)),
        }
    }
    let shown = documents.iter().zip(shown).filter(|(_, (places, _))| !places.is_empty());
    shown.map(|(document, (places, _))| document.showing(&places)).collect()
}

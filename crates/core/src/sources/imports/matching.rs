//! Tells which of a file's blocks are the ones imported before, changed or not.

use std::collections::HashSet;

use super::{Item, Why};
use crate::{
    id::ProposalId,
    memories::{State, WholeMemory, content_hash},
    text::{sha256, terms::Terms},
};

/// The share of words that a changed block must keep to count as the same one.
const ALIKE: f32 = 0.5;

/// What an earlier import made of a block.
#[derive(Clone, Debug)]
pub struct Origin {
    pub memory: WholeMemory,
    pub label: Option<String>,
    /// Of the block as it was then; reviewers may have reworded the memory since.
    pub fingerprint: Vec<u8>,
    /// The last one that an import raised.
    pub proposal: Option<ProposalId>,
    /// Of the block as it was when an edit was last proposed.
    pub proposed: Option<Vec<u8>>,
    /// An import found the block gone.
    pub removed: bool,
}

impl Origin {
    /// For a memory that says what its block does.
    pub fn settled(memory: WholeMemory, item: &Item, is_whole: bool) -> Self {
        let label = item.label.clone();
        let fingerprint = fingerprint(&item.state, is_whole);
        Self { memory, label, fingerprint, proposal: None, proposed: None, removed: false }
    }
}

/// A short block, such as "Safe to restart.", means one thing under one heading and another elsewhere.
pub fn needs_its_heading(text: &str) -> bool {
    text.split_whitespace().count() < 8
}

/// Also true if the stored one has none.
pub fn is_under_the_same_heading(stored: &State, block: &State) -> bool {
    stored.title.is_none() || stored.heading() == block.heading()
}

/// A block's lines are left out, and all headings but the nearest: "Always" and "Never" differ.
pub fn fingerprint(state: &State, is_whole: bool) -> Vec<u8> {
    let paths: Vec<String> = state.chosen_anchors().into_iter().map(|anchor| anchor.path).collect();
    let title = if is_whole { state.title.as_deref() } else { state.heading() };
    sha256(
        serde_json::json!([content_hash(&state.content), paths, title, state.attributes])
            .to_string(),
    )
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Match {
    Same(usize),
    Changed(usize),
}

/// For each item, the index of its origin. Origins that none has are gone from the file.
pub fn pair(items: &[Item], origins: &[Origin], is_whole: bool) -> Vec<Option<Match>> {
    // A block that now holds a secret is still there, and must not be taken for removed.
    let is_tracked = |item: &Item| {
        !item.in_marked_block && matches!(item.skip, None | Some((Why::Secret | Why::Invalid, _)))
    };
    let known = |origin: &Origin| {
        let now = fingerprint(&origin.memory.state, is_whole);
        let was_approved = origin.proposed.as_ref() == Some(&now);
        [if was_approved { now.clone() } else { origin.fingerprint.clone() }, now]
    };
    let known: Vec<[Vec<u8>; 2]> = origins.iter().map(known).collect();
    let mut matches = vec![None; items.len()];
    let mut taken = HashSet::new();
    for (index, item) in items.iter().enumerate().filter(|(_, item)| is_tracked(item)) {
        let print = fingerprint(&item.state, is_whole);
        let same =
            (0..origins.len()).filter(|at| !taken.contains(at) && known[*at].contains(&print));
        if let Some(at) = same.max_by_key(|&at| origins[at].memory.state.is_live()) {
            taken.insert(at);
            matches[index] = Some(Match::Same(at));
        }
    }

    let terms = |state: &State| if is_whole { Terms::default() } else { Terms::of(&state.content) };
    let free = origins
        .iter()
        .enumerate()
        .filter(|(at, it)| !taken.contains(at) && it.memory.state.is_live());
    let free: Vec<(usize, &Origin, Terms)> =
        free.map(|(at, it)| (at, it, terms(&it.memory.state))).collect();
    let mut candidates = Vec::new();
    for (index, item) in items
        .iter()
        .enumerate()
        .filter(|(index, item)| matches[*index].is_none() && is_tracked(item))
    {
        let words = terms(&item.state);
        for (at, origin, earlier) in &free {
            let shared = words.0.keys().filter(|term| earlier.0.contains_key(*term)).count();
            let likeness = match (&item.label, &origin.label) {
                (Some(label), Some(earlier)) => f32::from(u8::from(label == earlier)) * 2.0,
                _ => 2.0 * shared as f32 / (words.0.len() + earlier.0.len()).max(1) as f32,
            };
            // Staying under the same heading counts for a little.
            let likeness =
                likeness + if item.state.title == origin.memory.state.title { 0.1 } else { 0.0 };
            candidates.extend((likeness >= ALIKE).then_some((likeness, index, *at)));
        }
    }
    candidates.sort_by(|a, b| b.0.total_cmp(&a.0));
    for (_, index, at) in candidates {
        if matches[index].is_none() && taken.insert(at) {
            matches[index] = Some(Match::Changed(at));
        }
    }
    matches
}

/// `stored` with the block's new words. What reviewers set, such as kind and tags, stays.
pub fn updated(stored: &State, block: &State) -> State {
    let State { content, title, context, source_ref, anchors, attributes, .. } = block.clone();
    let fits = content.chars().count() <= stored.kind.content_limit();
    State {
        content,
        title,
        context,
        source_ref,
        anchors,
        attributes,
        kind: if fits { stored.kind } else { block.kind },
        ..stored.clone()
    }
}

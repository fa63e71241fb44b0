//! Tells which of a file's blocks are the ones imported before, changed or not.

use std::collections::HashSet;

use super::{Item, Why};
use crate::{
    id::ProposalId,
    memories::{State, WholeMemory, content_hash},
    sources::markdown::{headings::SEPARATOR, wording::Words},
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
    pub fn settled(memory: WholeMemory, item: &Item) -> Self {
        let label = item.label.clone();
        let fingerprint = fingerprint(&item.state);
        Self { memory, label, fingerprint, proposal: None, proposed: None, removed: false }
    }

    /// For a memory that came whole from another product, where it was `state`.
    pub fn whole(memory: WholeMemory, state: &State) -> Self {
        Self {
            memory,
            label: Some("file".into()),
            fingerprint: fingerprint(state),
            proposal: None,
            proposed: None,
            removed: false,
        }
    }
}

/// The same words under another heading are another memory. Having no heading is the same as
/// having one that forbids nothing.
pub fn is_under_the_same_heading(stored: &State, block: &State) -> bool {
    match (&stored.title, &block.title) {
        (Some(title), None) | (None, Some(title)) => !Words::of(title).forbids(),
        (stored, block) => stored == block,
    }
}

/// Whether a block holds all that a memory says, as a list does one of its items.
pub fn is_part_of(stored: &State, block: &State) -> bool {
    let mut lines = stored.content.lines().map(|line| line.trim().trim_start_matches("- "));
    stored.content != block.content && lines.all(|line| block.content.contains(line))
}

/// What a block says, wherever in the file it stands.
pub fn fingerprint(state: &State) -> Vec<u8> {
    fingerprint_under(state.title.as_deref(), state)
}

fn fingerprint_under(title: Option<&str>, state: &State) -> Vec<u8> {
    let paths: Vec<String> = state.chosen_anchors().into_iter().map(|anchor| anchor.path).collect();
    sha256(
        serde_json::json!([content_hash(&state.content), paths, title, state.attributes])
            .to_string(),
    )
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Match {
    Same(usize),
    /// Its words are the same, and the memory lacks some of the headings above them.
    Retitled(usize),
    Changed(usize),
}

impl Match {
    pub fn origin(self) -> usize {
        let (Self::Same(at) | Self::Retitled(at) | Self::Changed(at)) = self;
        at
    }
}

/// For each item, the index of its origin. Origins that none has are gone from the file.
pub fn pair(items: &[Item], origins: &[Origin], is_whole: bool) -> Vec<Option<Match>> {
    // A block that now holds a secret is still there, and must not be taken for removed.
    let is_tracked = |item: &Item| {
        !item.in_marked_block && matches!(item.skip, None | Some((Why::Secret | Why::Invalid, _)))
    };
    let known = |origin: &Origin| {
        let now = fingerprint(&origin.memory.state);
        let was_approved = origin.proposed.as_ref() == Some(&now);
        [if was_approved { now.clone() } else { origin.fingerprint.clone() }, now]
    };
    let known: Vec<[Vec<u8>; 2]> = origins.iter().map(known).collect();
    let mut matches = vec![None; items.len()];
    let mut taken = HashSet::new();
    for (index, item) in items.iter().enumerate().filter(|(_, item)| is_tracked(item)) {
        let print = fingerprint(&item.state);
        let same =
            (0..origins.len()).filter(|at| !taken.contains(at) && known[*at].contains(&print));
        if let Some(at) = same.max_by_key(|&at| origins[at].memory.state.is_live()) {
            taken.insert(at);
            matches[index] = Some(Match::Same(at));
        }
    }

    // Format 1's stored fingerprints have only the nearest heading. Without this, an import would undo a reviewer's rewording.
    for (index, item) in items.iter().enumerate().filter(|(_, item)| is_tracked(item)) {
        let nearest = item.state.title.as_deref().and_then(|title| title.rsplit(SEPARATOR).next());
        let print = fingerprint_under(nearest, &item.state);
        let same = (0..origins.len())
            .filter(|at| !taken.contains(at) && origins[*at].fingerprint == print);
        let is_titled_alike = |at: usize| origins[at].memory.state.title == item.state.title;
        let Some(at) =
            same.max_by_key(|&at| is_titled_alike(at)).filter(|_| matches[index].is_none())
        else {
            continue;
        };
        matches[index] = match (origins[at].memory.state.is_live(), origins[at].removed) {
            _ if is_titled_alike(at) => Some(Match::Same(at)),
            (true, _) => Some(Match::Retitled(at)),
            // A person took it out, and more headings do not bring it back.
            (false, false) => Some(Match::Same(at)),
            (false, true) => continue,
        };
        taken.insert(at);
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
            let has_grown = likeness < ALIKE
                && shared == earlier.0.len()
                && origin.label.is_none()
                && is_part_of(&origin.memory.state, &item.state);
            let likeness = if has_grown { ALIKE } else { likeness };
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

/// `stored` under the block's headings. A reviewer's rewording stays.
pub fn retitled(stored: &State, block: &State) -> State {
    State { title: block.title.clone(), ..stored.clone() }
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

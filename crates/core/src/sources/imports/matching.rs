//! Tells which of a file's blocks are the ones imported before, changed or not.

use std::collections::HashSet;

use super::{Item, Skip, Why};
use crate::{
    id::ProposalId,
    memories::{State, WholeMemory, content_hash},
    sources::markdown::{headings::SEPARATOR, wording::Words},
    text::{sha256, terms::Terms},
};

/// The likeness from which a changed block counts as the same one. Without labels, likeness is the
/// share of words that the block and the memory have in common.
const MIN_LIKENESS: f32 = 0.5;
/// The same label outranks any share of words.
const SAME_LABEL_LIKENESS: f32 = 2.0;
/// Staying under the same heading counts for a little.
const SAME_HEADING_BONUS: f32 = 0.1;

/// The label of a file that is stored as one memory.
pub(super) const WHOLE_FILE_LABEL: &str = "file";

/// What an earlier import made of a block.
#[derive(Clone, Debug)]
pub struct Origin {
    pub memory: WholeMemory,
    pub label: Option<String>,
    /// The fingerprint of the block as it was then. Reviewers may have reworded the memory since.
    pub fingerprint: Vec<u8>,
    /// The last proposal that an import raised.
    pub proposal: Option<ProposalId>,
    /// The fingerprint of the block as it was when an edit was last proposed.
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
            label: Some(WHOLE_FILE_LABEL.into()),
            fingerprint: fingerprint(state),
            proposal: None,
            proposed: None,
            removed: false,
        }
    }

    /// A block is unchanged if it says what the memory says now, or what it said itself when it was
    /// imported. Once an edit of the block has been approved, only the first counts.
    fn unchanged_fingerprints(&self) -> Vec<Vec<u8>> {
        let current = fingerprint(&self.memory.state);
        let was_edit_approved = self.proposed.as_ref() == Some(&current);
        if was_edit_approved { vec![current] } else { vec![current, self.fingerprint.clone()] }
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
    let parts = serde_json::json!([content_hash(&state.content), paths, title, state.attributes]);
    sha256(parts.to_string())
}

/// How a block compares with its origin. Each variant holds the index of that origin.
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

/// Finds each item's origin. An origin that no item is matched with is gone from the file.
/// `is_whole` says that the file is stored as one memory.
pub fn pair(items: &[Item], origins: &[Origin], is_whole: bool) -> Vec<Option<Match>> {
    let mut pairing =
        Pairing { items, origins, matches: vec![None; items.len()], taken: HashSet::new() };
    pairing.match_by_fingerprint();
    pairing.match_by_format_1_fingerprint();
    pairing.match_by_likeness(is_whole);
    pairing.matches
}

/// The matches so far. Each pass looks only at the items and origins that the earlier ones left.
struct Pairing<'a> {
    items: &'a [Item],
    origins: &'a [Origin],
    /// One for each item.
    matches: Vec<Option<Match>>,
    /// The indexes of the origins that have an item.
    taken: HashSet<usize>,
}

impl<'a> Pairing<'a> {
    fn unmatched_items(&self) -> Vec<(usize, &'a Item)> {
        let items = self.items.iter().enumerate();
        items.filter(|&(index, item)| self.matches[index].is_none() && is_tracked(item)).collect()
    }

    fn free_origins(&self) -> impl Iterator<Item = (usize, &'a Origin)> {
        self.origins.iter().enumerate().filter(|(index, _)| !self.taken.contains(index))
    }

    fn record(&mut self, item_index: usize, found: Match) {
        self.matches[item_index] = Some(found);
        self.taken.insert(found.origin());
    }

    /// Matches the blocks that have not changed, with a live memory if there is a choice.
    fn match_by_fingerprint(&mut self) {
        let unchanged: Vec<_> = self.origins.iter().map(Origin::unchanged_fingerprints).collect();
        for (item_index, item) in self.unmatched_items() {
            let wanted = fingerprint(&item.state);
            let best = self
                .free_origins()
                .filter(|&(index, _)| unchanged[index].contains(&wanted))
                .max_by_key(|(_, origin)| origin.memory.state.is_live());
            if let Some((origin_index, _)) = best {
                self.record(item_index, Match::Same(origin_index));
            }
        }
    }

    /// A fingerprint that was stored in format 1 has only the nearest heading. Without this pass,
    /// an import would undo a reviewer's rewording.
    fn match_by_format_1_fingerprint(&mut self) {
        for (item_index, item) in self.unmatched_items() {
            let title = item.state.title.as_deref();
            let nearest_heading = title.and_then(|title| title.rsplit(SEPARATOR).next());
            let wanted = fingerprint_under(nearest_heading, &item.state);
            let has_same_title = |origin: &Origin| origin.memory.state.title == item.state.title;
            let best = self
                .free_origins()
                .filter(|(_, origin)| origin.fingerprint == wanted)
                .max_by_key(|(_, origin)| has_same_title(origin));
            let Some((origin_index, origin)) = best else { continue };
            if has_same_title(origin) {
                self.record(item_index, Match::Same(origin_index));
            } else if origin.memory.state.is_live() {
                self.record(item_index, Match::Retitled(origin_index));
            } else if !origin.removed {
                // A person took it out, and more headings do not bring it back.
                self.record(item_index, Match::Same(origin_index));
            }
        }
    }

    /// Matches the blocks that were edited with live memories, the most alike first.
    fn match_by_likeness(&mut self, is_whole: bool) {
        struct Candidate {
            likeness: f32,
            item_index: usize,
            origin_index: usize,
        }
        // A whole file is known by its label, so its words are not compared.
        let terms_of =
            |state: &State| if is_whole { Terms::default() } else { Terms::of(&state.content) };
        let live_origins: Vec<_> = self
            .free_origins()
            .filter(|(_, origin)| origin.memory.state.is_live())
            .map(|(index, origin)| (index, origin, terms_of(&origin.memory.state)))
            .collect();

        let mut candidates = Vec::new();
        for (item_index, item) in self.unmatched_items() {
            let item_terms = terms_of(&item.state);
            for &(origin_index, origin, ref origin_terms) in &live_origins {
                let likeness = likeness(item, &item_terms, origin, origin_terms);
                if likeness >= MIN_LIKENESS {
                    candidates.push(Candidate { likeness, item_index, origin_index });
                }
            }
        }
        candidates.sort_by(|a, b| b.likeness.total_cmp(&a.likeness));
        for Candidate { item_index, origin_index, .. } in candidates {
            if self.matches[item_index].is_none() && !self.taken.contains(&origin_index) {
                self.record(item_index, Match::Changed(origin_index));
            }
        }
    }
}

/// Whether an item can have an origin. A block that now holds a secret is still there, and must not
/// be taken for removed.
fn is_tracked(item: &Item) -> bool {
    !item.in_marked_block
        && matches!(item.skip, None | Some(Skip { why: Why::Secret | Why::Invalid, .. }))
}

fn likeness(item: &Item, item_terms: &Terms, origin: &Origin, origin_terms: &Terms) -> f32 {
    let shared = item_terms.0.keys().filter(|term| origin_terms.0.contains_key(*term)).count();
    let total = item_terms.0.len() + origin_terms.0.len();
    let mut likeness = match (&item.label, &origin.label) {
        (Some(label), Some(earlier)) if label == earlier => SAME_LABEL_LIKENESS,
        (Some(_), Some(_)) => 0.0,
        // A shared term is in the total twice.
        _ => 2.0 * shared as f32 / total.max(1) as f32,
    };
    // A block that still holds the whole memory is the same one, however much was added to it.
    let has_grown = likeness < MIN_LIKENESS
        && shared == origin_terms.0.len()
        && origin.label.is_none()
        && is_part_of(&origin.memory.state, &item.state);
    if has_grown {
        likeness = MIN_LIKENESS;
    }
    if item.state.title == origin.memory.state.title {
        likeness += SAME_HEADING_BONUS;
    }
    likeness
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

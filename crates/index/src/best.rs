//! Keeps the best of the passages that a scan offers.

use std::collections::HashMap;

use teamlore_core::memories::Status;

use crate::segment::{IndexedPassage, Segment};

/// A passage that a scan has scored.
#[derive(Clone, Copy)]
pub(crate) struct Offer<'a> {
    pub score: f32,
    pub segment: &'a Segment,
    /// Its index in the segment's `entries`.
    pub place: usize,
}

impl Offer<'_> {
    pub fn entry(&self) -> &IndexedPassage {
        &self.segment.entries[self.place]
    }

    fn is_confirmed(&self) -> bool {
        self.segment.shared(self.entry()).status == Status::Confirmed
    }

    /// Packs the score and the id into one integer, which sorts the best offer first.
    #[inline]
    fn sort_key(&self) -> u64 {
        const SIGN_BIT: u32 = 1 << 31;
        // A float's bits sort as the float does, once those of a negative one are flipped and any
        // other is lifted above them.
        let bits = self.score.to_bits();
        let score = if self.score < 0.0 { !bits } else { bits | SIGN_BIT };
        // The id's low half breaks ties. Of equals, the newer wins, as it does in the ranking.
        let id = self.entry().id as u32;
        let worst_first = u64::from(score) << 32 | u64::from(id);
        // Flipping every bit reverses the order.
        !worst_first
    }
}

/// What a shortlist should hold. It grows beyond `passages` to reach the two minimums.
#[derive(Clone, Copy)]
struct Quotas {
    passages: usize,
    max_passages_per_memory: usize,
    min_memories: usize,
    min_confirmed_memories: usize,
}

impl Quotas {
    fn for_passages(passages: usize) -> Self {
        Self {
            passages,
            // A sixth, so that one long document does not hide the rest.
            max_passages_per_memory: passages.div_ceil(6),
            // Half as many as passages, since a few long documents could fill the list.
            min_memories: passages / 2,
            // A sixth as many, so that a crowd of drafts does not hide them.
            min_confirmed_memories: passages.div_ceil(6),
        }
    }

    /// Whether a list has enough passages, and enough different memories.
    fn is_full(self, passages: usize, memories: usize) -> bool {
        passages >= self.passages && memories >= self.min_memories
    }
}

/// The shortlist of one scan.
pub(crate) struct Best<'a> {
    quotas: Quotas,
    /// Each with its [`Offer::sort_key`].
    offers: Vec<(u64, Offer<'a>)>,
    /// A passage that is not confirmed cannot be kept with a lower score.
    draft_floor: f32,
    /// The same for a confirmed passage.
    confirmed_floor: f32,
}

impl<'a> Best<'a> {
    pub fn new(wanted: usize) -> Self {
        Self {
            quotas: Quotas::for_passages(wanted.max(1)),
            offers: Vec::new(),
            draft_floor: f32::MIN,
            confirmed_floor: f32::MIN,
        }
    }

    /// The lowest score that is worth offering from a segment, by whether it has confirmed passages.
    pub fn floor(&self, has_confirmed: bool) -> f32 {
        if has_confirmed { self.confirmed_floor } else { self.draft_floor }
    }

    /// The caller has already skipped scores below [`Self::floor`].
    #[inline]
    pub fn offer(&mut self, offer: Offer<'a>) {
        if offer.score >= self.draft_floor || offer.is_confirmed() {
            self.offers.push((offer.sort_key(), offer));
            if self.offers.len() > 2 * self.quotas.passages {
                self.trim();
            }
        }
    }

    /// Keeps the offers that the quotas have room for, the best first, and sets the floors.
    fn trim(&mut self) {
        self.offers.sort_unstable_by_key(|(key, _)| *key);
        let quotas = self.quotas;
        let mut kept_by_memory = HashMap::<u64, usize>::with_capacity(quotas.passages);
        let mut kept_passages = 0;
        let mut confirmed_memories = 0;
        self.offers.retain(|(_, offer)| {
            let memory = offer.entry().memory;
            let is_confirmed = offer.is_confirmed();
            let was_full = quotas.is_full(kept_passages, kept_by_memory.len());
            let kept_of_memory = kept_by_memory.get(&memory).copied().unwrap_or(0);
            let is_new_memory = kept_of_memory == 0;
            // A full list takes only confirmed memories, and only until it has enough of those.
            let has_room = if is_new_memory {
                !was_full || (is_confirmed && confirmed_memories < quotas.min_confirmed_memories)
            } else {
                kept_passages < quotas.passages && kept_of_memory < quotas.max_passages_per_memory
            };
            if !has_room {
                return false;
            }

            kept_by_memory.insert(memory, kept_of_memory + 1);
            kept_passages += 1;
            confirmed_memories += usize::from(is_confirmed && is_new_memory);

            // The offer that takes the last place sets the score to beat.
            let is_full = quotas.is_full(kept_passages, kept_by_memory.len());
            if is_full && !was_full {
                self.draft_floor = offer.score;
            }
            if is_full && confirmed_memories >= quotas.min_confirmed_memories {
                self.confirmed_floor = offer.score;
            }
            true
        });
    }

    /// The best first.
    pub fn finish(mut self) -> Vec<Offer<'a>> {
        self.trim();
        self.offers.into_iter().map(|(_, offer)| offer).collect()
    }

    pub fn ids(self) -> Vec<i64> {
        self.finish().iter().map(|offer| offer.entry().id).collect()
    }
}

//! Keeps the best of the passages that a scan offers.

use std::collections::HashMap;

use teamlore_core::memories::Status;

use crate::segment::{IndexedPassage, Segment};

/// One memory fills at most this part of a shortlist, and as many confirmed memories are on it, so
/// that neither a long document nor a crowd of drafts hides the rest.
const PART: usize = 6;

#[derive(Clone, Copy)]
pub(crate) struct Offer<'a> {
    pub score: f32,
    pub segment: &'a Segment,
    pub place: usize,
}

impl Offer<'_> {
    pub fn entry(&self) -> &IndexedPassage {
        &self.segment.entries[self.place]
    }

    fn is_confirmed(&self) -> bool {
        self.segment.standing(self.entry()).status == Status::Confirmed
    }
}

pub(crate) struct Best<'a> {
    wanted: usize,
    /// Each with a key that sorts the best first.
    offers: Vec<(u64, Offer<'a>)>,
    /// A lower score cannot be kept, for a draft and for a confirmed memory.
    floors: [f32; 2],
}

impl<'a> Best<'a> {
    pub fn new(wanted: usize) -> Self {
        Self { wanted: wanted.max(1), offers: Vec::new(), floors: [f32::MIN; 2] }
    }

    /// The lowest score in this segment that is worth offering.
    pub fn floor(&self, has_confirmed: bool) -> f32 {
        self.floors[usize::from(has_confirmed)]
    }

    #[inline]
    pub fn offer(&mut self, offer: Offer<'a>) {
        if offer.score >= self.floors[0] || offer.is_confirmed() {
            // A float's bits sort as it does, once those of a negative one are flipped.
            let bits = offer.score.to_bits();
            let rising = if offer.score < 0.0 { !bits } else { bits | 1 << 31 };
            // Of equals, the newer wins, as it does in the ranking.
            self.offers
                .push((!(u64::from(rising) << 32 | u64::from(offer.entry().id as u32)), offer));
            if self.offers.len() > 2 * self.wanted {
                self.trim();
            }
        }
    }

    fn trim(&mut self) {
        self.offers.sort_unstable_by_key(|(key, _)| *key);
        let part = self.wanted.div_ceil(PART);
        let mut of_memory = HashMap::<u64, usize>::with_capacity(self.wanted);
        let mut kept = 0;
        let mut confirmed = 0;
        // Long documents may take all the places, so it also holds half as many different memories.
        let is_full = |kept, memories| kept >= self.wanted && memories >= self.wanted / 2;
        self.offers.retain(|(_, offer)| {
            let is_confirmed = offer.is_confirmed();
            let was_full = is_full(kept, of_memory.len());
            let same_memory = of_memory.get(&offer.entry().memory).copied().unwrap_or(0);
            let is_wanted = if same_memory == 0 {
                !was_full || is_confirmed && confirmed < part
            } else {
                kept < self.wanted && same_memory < part
            };
            if !is_wanted {
                return false;
            }
            of_memory.insert(offer.entry().memory, same_memory + 1);
            kept += 1;
            confirmed += usize::from(is_confirmed && same_memory == 0);
            if !was_full && is_full(kept, of_memory.len()) {
                self.floors[0] = offer.score;
            }
            if is_full(kept, of_memory.len()) && confirmed >= part {
                self.floors[1] = offer.score;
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

impl Segment {
    pub(crate) fn has_confirmed(&self) -> bool {
        self.standings.iter().any(|standing| standing.status == Status::Confirmed)
    }
}

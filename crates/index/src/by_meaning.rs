//! Finds the passages that are likely to be closest to an embedding.
//!
//! Hamming distance between sign bits picks a few hundred. Those are ordered by the dot product of the
//! whole query with their signs, which is much nearer to the true cosine.

use multiversion::multiversion;
use teamlore_core::search::vectors::Embedding;

use crate::{
    Index, Scope,
    best::{Best, Offer},
    segment::sign_words,
};

/// The first step picks this many times as many as are wanted.
const OVERSAMPLING: usize = 4;
/// The built-in models' 384 dimensions take this many words of sign bits.
const BUILT_IN_WORDS: usize = 6;

/// Writes how many of each passage's bits differ from the query's.
#[multiversion(targets("x86_64+avx512f+avx512vl+avx512vpopcntdq+popcnt", "x86_64+avx2+popcnt"))]
fn hamming(query: &[u64], signs: &[u64], distances: &mut [u16]) {
    #[inline(always)]
    fn distance(query: &[u64], signs: &[u64]) -> u16 {
        query.iter().zip(signs).map(|(a, b)| (a ^ b).count_ones()).sum::<u32>() as u16
    }
    // With a length that it knows, the compiler can unroll the loop.
    if let Ok(query) = <&[u64; BUILT_IN_WORDS]>::try_from(query) {
        distances
            .iter_mut()
            .zip(signs.as_chunks::<BUILT_IN_WORDS>().0)
            .for_each(|(to, signs)| *to = distance(query, signs));
    } else {
        distances
            .iter_mut()
            .zip(signs.chunks_exact(query.len()))
            .for_each(|(to, signs)| *to = distance(query, signs));
    }
}

/// For each byte of signs and each value that it can have, the sum of the query's dimensions whose bits are set.
fn sums_by_byte(vector: &[f32]) -> Vec<[f32; 256]> {
    let of_byte = |dimensions: &[f32]| {
        let mut sums = [0.0; 256];
        for byte in 1..256_usize {
            // A byte's sum is that of the same byte without its lowest set bit, plus that bit's
            // dimension. The highest bit stands for the first dimension.
            let without_lowest_bit = byte & (byte - 1);
            let dimension = 7 - byte.trailing_zeros() as usize;
            sums[byte] = sums[without_lowest_bit] + dimensions.get(dimension).unwrap_or(&0.0);
        }
        sums
    };
    vector.chunks(8).map(of_byte).collect()
}

/// Packs a vector as [`crate::Passage::signs`] is packed.
pub(crate) fn signs(vector: &[f32]) -> Vec<u8> {
    let byte = |dimensions: &[f32]| {
        (0..).zip(dimensions).map(|(bit, &value)| u8::from(value > 0.0) << (7 - bit)).sum()
    };
    vector.chunks(8).map(byte).collect()
}

impl Index {
    /// Returns the ids of about `wanted` passages that the same model has embedded.
    pub fn closest(&self, scope: &Scope, embedding: &Embedding, wanted: usize) -> Vec<i64> {
        let rough = self.closest_by_hamming(scope, embedding, OVERSAMPLING * wanted);
        let sums = sums_by_byte(&embedding.vector);
        let mut best = Best::new(wanted);
        for offer in rough {
            let bytes =
                offer.segment.signs_at(offer.place).iter().flat_map(|word| word.to_le_bytes());
            let score = bytes.zip(&sums).map(|(byte, sums)| sums[usize::from(byte)]).sum();
            best.offer(Offer { score, ..offer });
        }
        best.ids()
    }

    /// A shortlist keeps the highest scores, so each offer's score is its distance, negated.
    fn closest_by_hamming(
        &self,
        scope: &Scope,
        embedding: &Embedding,
        wanted: usize,
    ) -> Vec<Offer<'_>> {
        let mut query = Vec::from_iter(sign_words(&signs(&embedding.vector)));
        let words = query.len();
        let mut rough = Best::new(wanted);
        let mut distances = Vec::new();
        for segment in self.segments.iter().filter(|segment| segment.words_per_entry >= words) {
            let gate = scope.gate(segment);
            if gate.is_shut() {
                continue;
            }
            let is_comparable = Vec::from_iter(
                segment
                    .shared_fields
                    .iter()
                    .map(|shared| shared.model.as_deref() == Some(&*embedding.model)),
            );
            query.resize(segment.words_per_entry, 0);
            distances.resize(segment.entries.len(), 0);
            hamming(&query, &segment.signs, &mut distances);

            let has_confirmed = segment.has_confirmed();
            let mut farthest = -rough.floor(has_confirmed) as u16;
            for (place, &distance) in distances.iter().enumerate() {
                if distance <= farthest
                    && let entry = &segment.entries[place]
                    && is_comparable[usize::from(entry.shared)]
                    && gate.admits(entry)
                {
                    rough.offer(Offer { score: -f32::from(distance), segment, place });
                    farthest = -rough.floor(has_confirmed) as u16;
                }
            }
        }
        rough.finish()
    }
}

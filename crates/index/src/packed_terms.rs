//! A passage's terms as it stores them: for each, five bytes of its SHA-256 and its count, in order.

use teamlore_core::text::{sha256, terms::Terms};

use crate::Source;

const HASH_BYTES: usize = 5;
/// The hash, and then one byte for the count.
const ENTRY_BYTES: usize = HASH_BYTES + 1;
/// No window of text has this many. The limit keeps a segment's offsets small.
const MAX_TERMS: usize = 4_000;

/// Among a million different terms, the chance that another has the same 40 bits is one in a million.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TermHash(pub(crate) u64);

impl TermHash {
    /// A commit's terms differ from a memory's, so that each has statistics of its own.
    pub fn of(term: &str, source: Source) -> Self {
        let prefix = if source == Source::Commit { "#" } else { "" };
        Self::from_bytes(&sha256(format!("{prefix}{term}")))
    }

    fn from_bytes(bytes: &[u8]) -> Self {
        Self(bytes[..HASH_BYTES].iter().fold(0, |hash, &byte| hash << 8 | u64::from(byte)))
    }

    /// Packs the term with its count.
    pub(crate) fn entry(self, count: u8) -> [u8; ENTRY_BYTES] {
        let [_, _, entry @ ..] = (self.0 << 8 | u64::from(count)).to_be_bytes();
        entry
    }
}

pub fn pack(terms: &Terms, source: Source) -> Vec<u8> {
    let mut entries = Vec::from_iter(terms.0.iter().take(MAX_TERMS).map(|(term, occurrence)| {
        TermHash::of(term, source).entry(occurrence.count.try_into().unwrap_or(u8::MAX))
    }));
    entries.sort_unstable();
    entries.into_flattened()
}

pub(crate) fn unpack(packed: &[u8]) -> impl Iterator<Item = (TermHash, u8)> {
    let entries = packed.as_chunks::<ENTRY_BYTES>().0.iter().take(MAX_TERMS);
    entries.map(|entry| (TermHash::from_bytes(entry), entry[HASH_BYTES]))
}

/// How often the packed terms hold `term`, if at all.
pub fn count_in(packed: &[u8], term: TermHash) -> Option<u8> {
    let entries = packed.as_chunks::<ENTRY_BYTES>().0;
    let place = entries.binary_search_by_key(&term, |entry| TermHash::from_bytes(entry)).ok()?;
    Some(entries[place][HASH_BYTES])
}

//! A few thousand passages, packed tightly. A passage's "place" is its index in the segment's `entries`.

use std::{
    collections::BTreeMap,
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

use chrono::{DateTime, Utc};
use indexmap::{IndexMap, IndexSet};
use teamlore_core::{
    id::{MemberId, MemoryId, ProjectId},
    memories::{Kind, Retired, Status, Visibility},
};

use crate::packed_terms::{TermHash, unpack};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    Memory,
    Commit,
}

/// The fields that many passages have in common, so that a segment stores each combination once.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SharedFields {
    pub source: Source,
    /// False for a memory's earlier text.
    pub is_current: bool,
    pub kind: Option<Kind>,
    pub visibility: Visibility,
    pub status: Status,
    pub retired: Option<Retired>,
    pub expires_at: Option<DateTime<Utc>>,
    /// The model that embedded it, if one has.
    pub model: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Passage {
    pub id: i64,
    /// From [`memory_key`], or for a commit its id.
    pub memory: u64,
    pub project: Option<ProjectId>,
    pub author: MemberId,
    pub shared: SharedFields,
    /// The sum of its terms' counts.
    pub length: u16,
    /// From [`crate::pack`].
    pub terms: Vec<u8>,
    /// A bit for each dimension of its embedding, set if that is positive. The first is the highest bit of the first byte.
    pub signs: Vec<u8>,
}

/// Stands for a memory's id in the index.
pub fn memory_key(id: &MemoryId) -> u64 {
    let mut hasher = DefaultHasher::new();
    id.hash(&mut hasher);
    hasher.finish()
}

/// A passage in a segment. `project`, `author` and `shared` are places in the segment's lists.
#[derive(Clone, Copy)]
pub(crate) struct IndexedPassage {
    pub id: i64,
    pub memory: u64,
    pub length: u16,
    pub project: u16,
    pub author: u16,
    pub shared: u16,
}

/// Passages that are seen by the same members.
#[derive(Clone, Copy)]
pub(crate) struct Group {
    /// Any one of them.
    pub example: IndexedPassage,
    pub passages: i64,
    pub total_length: i64,
}

/// A passage's place in its segment in the high 12 bits, and how often it holds a term in the low 4.
#[derive(Clone, Copy)]
pub(crate) struct Posting(u16);

impl Posting {
    const COUNT_BITS: u32 = 4;
    /// BM25 gains little from a higher count.
    const MAX_COUNT: u8 = (1 << Self::COUNT_BITS) - 1;

    fn new(place: usize, count: u8) -> Self {
        Self((place as u16) << Self::COUNT_BITS | u16::from(count.min(Self::MAX_COUNT)))
    }

    pub fn place(self) -> usize {
        usize::from(self.0 >> Self::COUNT_BITS)
    }

    pub fn count(self) -> u8 {
        self.0 as u8 & Self::MAX_COUNT
    }
}

/// The inverted index: for each term, the passages that hold it.
#[derive(Default)]
struct Inverted {
    /// Sorted. Each has a term's hash in its high bits, and in its low `OFFSET_BITS` where the term's
    /// postings start. They end where the next term's start.
    terms: Vec<u64>,
    postings: Vec<Posting>,
}

impl Inverted {
    const OFFSET_BITS: u32 = 24;

    fn of(passages: &[Passage]) -> Self {
        const POSTING_BITS: u32 = u16::BITS;
        // Each key has a term's hash above a posting, so one sort orders them by term and then by place.
        let mut keys = Vec::new();
        for (place, passage) in passages.iter().enumerate() {
            let key = |(term, count): (TermHash, u8)| {
                term.0 << POSTING_BITS | u64::from(Posting::new(place, count).0)
            };
            keys.extend(unpack(&passage.terms).map(key));
        }
        keys.sort_unstable();

        let mut terms = Vec::new();
        let mut postings = Vec::with_capacity(keys.len());
        for of_one_term in keys.chunk_by(|a, b| a >> POSTING_BITS == b >> POSTING_BITS) {
            let hash = of_one_term[0] >> POSTING_BITS;
            let offset = postings.len() as u64;
            terms.push(hash << Self::OFFSET_BITS | offset);
            postings.extend(of_one_term.iter().map(|&key| Posting(key as u16)));
        }
        terms.shrink_to_fit();
        Self { terms, postings }
    }

    fn term_at(&self, index: usize) -> (TermHash, &[Posting]) {
        let offset = |term: &u64| (term & ((1 << Self::OFFSET_BITS) - 1)) as usize;
        let start = offset(&self.terms[index]);
        let end = self.terms.get(index + 1).map_or(self.postings.len(), offset);
        (TermHash(self.terms[index] >> Self::OFFSET_BITS), &self.postings[start..end])
    }
}

#[derive(Clone, Default)]
pub(crate) struct Segment {
    /// In order of id.
    pub entries: Vec<IndexedPassage>,
    pub projects: IndexSet<Option<ProjectId>>,
    pub authors: IndexSet<MemberId>,
    pub shared_fields: IndexSet<SharedFields>,
    /// The entries' sign bits, in `words_per_entry` words each, with zeros after an entry's last bit.
    pub signs: Vec<u64>,
    pub words_per_entry: usize,
    /// Its passages by project, author and shared fields, which decide who sees them.
    pub groups: Vec<Group>,
    inverted: Arc<Inverted>,
}

/// Reads sign bytes as little-endian words. The last word is padded with zeros.
pub(crate) fn sign_words(bytes: &[u8]) -> impl Iterator<Item = u64> {
    bytes.chunks(8).map(|word| word.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte)))
}

impl Segment {
    /// A place must fit in a [`Posting`].
    pub const CAPACITY: usize = 1 << 12;

    /// `passages` must be in order of id.
    pub fn build_all(passages: Vec<Passage>) -> Vec<Arc<Self>> {
        passages.chunks(Self::CAPACITY).map(Self::build).map(Arc::new).collect()
    }

    fn build(passages: &[Passage]) -> Self {
        let words_per_entry =
            passages.iter().map(|passage| passage.signs.len().div_ceil(8)).max().unwrap_or(0);
        let mut segment = Self {
            entries: Vec::with_capacity(passages.len()),
            signs: vec![0; words_per_entry * passages.len()],
            words_per_entry,
            inverted: Inverted::of(passages).into(),
            ..Self::default()
        };
        for (place, passage) in passages.iter().enumerate() {
            let entry = segment.store(place, passage);
            segment.entries.push(entry);
        }
        segment.with_groups()
    }

    fn with_groups(mut self) -> Self {
        let mut groups = IndexMap::new();
        for &entry in &self.entries {
            let key = (entry.project, entry.author, entry.shared);
            let group =
                groups.entry(key).or_insert(Group { example: entry, passages: 0, total_length: 0 });
            group.passages += 1;
            group.total_length += i64::from(entry.length);
        }
        self.groups = groups.into_values().collect();
        self
    }

    /// Stores all of a passage but its terms, and returns the entry that the caller puts at `place`.
    fn store(&mut self, place: usize, passage: &Passage) -> IndexedPassage {
        fn place_in<T: Clone + Eq + Hash>(list: &mut IndexSet<T>, value: &T) -> u16 {
            list.get_index_of(value).unwrap_or_else(|| list.insert_full(value.clone()).0) as u16
        }
        let signs = &mut self.signs[place * self.words_per_entry..][..self.words_per_entry];
        signs.fill(0);
        signs.iter_mut().zip(sign_words(&passage.signs)).for_each(|(word, bits)| *word = bits);
        IndexedPassage {
            id: passage.id,
            memory: passage.memory,
            length: passage.length,
            project: place_in(&mut self.projects, &passage.project),
            author: place_in(&mut self.authors, &passage.author),
            shared: place_in(&mut self.shared_fields, &passage.shared),
        }
    }

    /// Returns a copy with the changes, if they leave every passage its terms. That takes far less than a rebuild.
    pub fn patched(&self, changes: &BTreeMap<i64, Option<Passage>>) -> Option<Self> {
        // Values that are no longer used stay in the lists until a rebuild.
        if self.projects.len().max(self.shared_fields.len()) > 2 * Self::CAPACITY {
            return None;
        }
        let mut patched = self.clone();
        for (id, passage) in changes {
            let passage = passage.as_ref()?;
            let place = self.entries.binary_search_by_key(id, |entry| entry.id).ok()?;
            let is_indexed = |(term, count): (TermHash, u8)| {
                let wanted = Posting::new(place, count).0;
                self.postings(term).binary_search_by_key(&wanted, |posting| posting.0).is_ok()
            };
            // The length is the sum of the counts, so with the same length no term is left over.
            if passage.length != self.entries[place].length
                || passage.signs.len() > 8 * self.words_per_entry
                || !unpack(&passage.terms).all(is_indexed)
            {
                return None;
            }
            patched.entries[place] = patched.store(place, passage);
        }
        Some(patched.with_groups())
    }

    /// Unpacks the segment again, for a rebuild.
    pub fn passages(&self) -> impl Iterator<Item = Passage> {
        let mut terms = vec![Vec::new(); self.entries.len()];
        for index in 0..self.inverted.terms.len() {
            let (term, postings) = self.inverted.term_at(index);
            for posting in postings {
                terms[posting.place()].extend(term.entry(posting.count()));
            }
        }
        self.entries.iter().zip(terms).enumerate().map(|(place, (entry, terms))| Passage {
            id: entry.id,
            memory: entry.memory,
            project: self.projects[usize::from(entry.project)].clone(),
            author: self.authors[usize::from(entry.author)].clone(),
            shared: self.shared(entry).clone(),
            length: entry.length,
            terms,
            signs: self.signs_at(place).iter().flat_map(|word| word.to_le_bytes()).collect(),
        })
    }

    pub fn shared(&self, entry: &IndexedPassage) -> &SharedFields {
        &self.shared_fields[usize::from(entry.shared)]
    }

    pub fn has_confirmed(&self) -> bool {
        self.shared_fields.iter().any(|shared| shared.status == Status::Confirmed)
    }

    pub fn signs_at(&self, place: usize) -> &[u64] {
        &self.signs[place * self.words_per_entry..][..self.words_per_entry]
    }

    pub fn postings(&self, term: TermHash) -> &[Posting] {
        let found = self
            .inverted
            .terms
            .binary_search_by_key(&term.0, |packed| packed >> Inverted::OFFSET_BITS);
        found.map_or(&[], |index| self.inverted.term_at(index).1)
    }

    pub fn last_id(&self) -> i64 {
        self.entries.last().map_or(i64::MIN, |entry| entry.id)
    }

    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        const BYTES_PER_LISTED_VALUE: usize = 100;
        size_of_val(&self.entries[..])
            + size_of_val(&self.signs[..])
            + size_of_val(&self.groups[..])
            + size_of_val(&self.inverted.terms[..])
            + size_of_val(&self.inverted.postings[..])
            + BYTES_PER_LISTED_VALUE
                * (self.projects.len() + self.authors.len() + self.shared_fields.len())
    }
}

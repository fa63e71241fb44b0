//! Of two entries on one subject, the newer is more likely to be true, so it comes first and says so.

use std::collections::HashMap;

use super::Document;
use crate::{
    id::MemoryId,
    memories::{Kind, Memory},
    review::conflicts::are_from_one_file,
    search::vectors::{Embedding, dot},
};

/// Two memories this similar are on one subject. Documents have [`Document::SAME_SUBJECT`].
const SAME_SUBJECT: f32 = 0.7;

fn are_close(memory: &Memory, other: &Memory, embeddings: &HashMap<MemoryId, Embedding>) -> bool {
    let (Some(a), Some(b)) = (embeddings.get(&memory.id), embeddings.get(&other.id)) else {
        return false;
    };
    let needed =
        if memory.state.kind == Kind::Document { Document::SAME_SUBJECT } else { SAME_SUBJECT };
    a.model == b.model && a.scale.apply(dot(&a.vector, &b.vector)) >= needed
}

/// Returns the order in which to show `memories`, each as its place among them and the older entry that it
/// stands before. But for that, the order stays.
pub(super) fn newer_first<'a>(
    memories: &[&'a Memory],
    embeddings: &HashMap<MemoryId, Embedding>,
) -> Vec<(usize, Option<&'a MemoryId>)> {
    let is_newer = |memory: &Memory, other: &Memory| {
        let has_same_subject =
            are_close(memory, other, embeddings) || memory.conflicts_with.contains(&other.id);
        has_same_subject
            && memory.created_at > other.created_at
            && !are_from_one_file(&memory.state, &other.state)
    };
    let mut order = Vec::<usize>::new();
    for (place, memory) in memories.iter().enumerate() {
        let older = order.iter().position(|&other| is_newer(memory, memories[other]));
        order.insert(older.unwrap_or(order.len()), place);
    }
    let with_older = |(at, &place): (usize, &usize)| {
        let mut later = order[at..].iter().map(|&other| memories[other]);
        (place, later.find(|other| is_newer(memories[place], other)).map(|older| &older.id))
    };
    order.iter().enumerate().map(with_older).collect()
}

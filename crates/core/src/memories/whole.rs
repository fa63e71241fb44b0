//! The only type of memory that a change can start from.

use std::ops::Deref;

use super::Memory;

/// A memory with all of its text. Lists and searches cut long texts short, and a change that
/// started from one of those would write the cut text back.
#[derive(Clone, Debug)]
pub struct WholeMemory(Memory);

impl WholeMemory {
    /// Returns `None` for an excerpt.
    pub fn new(memory: Memory) -> Option<Self> {
        (!memory.excerpt).then_some(Self(memory))
    }
}

impl Deref for WholeMemory {
    type Target = Memory;

    fn deref(&self) -> &Memory {
        &self.0
    }
}

impl From<WholeMemory> for Memory {
    fn from(whole: WholeMemory) -> Self {
        whole.0
    }
}

//! What a transaction holds of the search index, and what it has changed of it.

use std::sync::Arc;

use teamlore_index::{Index, Viewer};

/// With more changes than this, reading every passage again is as quick.
pub(crate) const MAX_CHANGES: usize = 20_000;

/// The org's index, and who is searching it.
#[derive(Clone)]
pub(crate) struct Searcher {
    pub index: Arc<Index>,
    pub viewer: Arc<Viewer>,
}

/// The passages that a transaction has added, changed or deleted.
#[derive(Default)]
pub(crate) struct ChangedPassages {
    pub ids: Vec<i64>,
    /// Any passage may have changed, whatever `ids` holds.
    pub is_all: bool,
}

impl ChangedPassages {
    pub fn is_empty(&self) -> bool {
        self.ids.is_empty() && !self.is_all
    }

    /// Returns their ids, or `None` if any may have changed or they are too many to list.
    pub fn listed(&self) -> Option<&[i64]> {
        (!self.is_all && self.ids.len() <= MAX_CHANGES).then_some(&self.ids)
    }
}

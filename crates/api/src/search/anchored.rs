//! Finds the memories that are anchored to a request's files.

use std::collections::{HashMap, HashSet};

use teamlore_core::{
    Result,
    id::MemoryId,
    memories::Filter,
    text::paths::{self, Cover, Paths},
};
use teamlore_store::{AnchorPaths, OrgTx};

use crate::app::threads::off_thread;

#[derive(Default)]
pub(super) struct Anchored {
    /// Those with an anchor that covers one of the files, the most important first.
    pub here: Vec<(Cover, MemoryId)>,
    /// Rules whose folders and globs cover none of the files.
    pub elsewhere: Vec<MemoryId>,
    /// Those of `here` that have a `warn_on`.
    pub warning: HashSet<MemoryId>,
}

pub(super) async fn anchored(
    tx: &mut OrgTx,
    filter: &Filter,
    files: &[String],
) -> Result<Anchored> {
    let memories = tx.briefing().anchored(filter).await?;
    let files = Paths::new(files);
    off_thread(move |has_ended| {
        let mut found = Anchored::default();
        // Each anchor is matched once, since the rules of one imported file all have its folder.
        let mut covers = HashMap::new();
        for AnchorPaths { id, paths: anchors, warns } in &memories {
            if has_ended.is_cancelled() {
                break;
            }
            let mut best_cover = None;
            for anchor in anchors {
                let cover = *covers.entry(anchor).or_insert_with(|| files.cover(anchor));
                best_cover = best_cover.max(cover);
            }
            if let Some(cover) = best_cover {
                found.here.push((cover, id.clone()));
                if *warns {
                    found.warning.insert(id.clone());
                }
            } else if anchors.iter().all(|anchor| paths::is_scope(anchor)) {
                found.elsewhere.push(id.clone());
            }
        }
        found
    })
    .await
}

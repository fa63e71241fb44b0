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
    /// The most important first.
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
        // The rules of one imported file all have its folder.
        let mut covers = HashMap::new();
        for AnchorPaths { id, paths: anchors, warns } in
            memories.iter().take_while(|_| !has_ended.is_cancelled())
        {
            let cover = |anchor| *covers.entry(anchor).or_insert_with(|| files.cover(anchor));
            match anchors.iter().map(String::as_str).filter_map(cover).max() {
                Some(cover) => {
                    found.here.push((cover, id.clone()));
                    found.warning.extend(warns.then(|| id.clone()));
                }
                None if anchors.iter().all(|anchor| paths::is_scope(anchor)) => {
                    found.elsewhere.push(id.clone());
                }
                None => {}
            }
        }
        found
    })
    .await
}

//! The one search that recall and the briefing share.

use std::collections::HashMap;

use teamlore_core::{
    Result,
    graph::reach::Reach,
    id::MemoryId,
    memories::Filter,
    search::{
        ranking::{self, Ranked},
        recall::{Embedding, SearchMethod},
        vectors::Script,
    },
    text::terms::Terms,
};
use teamlore_store::{OrgTx, Search, Shortlist};

use crate::app::context::Context;

/// Without a vector, a query in a script such as Japanese must share this much with a hit, since even
/// unrelated sentences share their endings and particles.
const MIN_FOREIGN_COVERAGE: f32 = 0.25;

pub(super) fn semantic_weight(cx: &Context, embedding: Option<&Embedding>) -> f32 {
    if embedding.is_some() { cx.actor.policy.semantic_weight as f32 } else { 0.0 }
}

pub(super) struct Retrieval<'a> {
    pub filter: &'a Filter,
    pub text: &'a str,
    pub terms: &'a Terms,
    pub embedding: Option<&'a Embedding>,
    pub method: SearchMethod,
    /// The memories that the graph leads to.
    pub reached: &'a HashMap<MemoryId, Reach>,
}

impl Retrieval<'_> {
    /// Returns the best `limit` memories, each by its best passage.
    pub async fn rank(&self, cx: &Context, tx: &mut OrgTx, limit: usize) -> Result<Vec<Ranked>> {
        let Self { filter, embedding, method, reached, .. } = *self;
        let no_terms = Terms::default();
        let (terms, semantic_weight) = match (method, embedding) {
            (SearchMethod::Semantic, Some(_)) => (&no_terms, 1.0),
            _ => (self.terms, semantic_weight(cx, embedding)),
        };
        let search =
            Search { filter, terms, embedding, also: &Vec::from_iter(reached.keys()), limit };
        let Shortlist { keywords, mut candidates, postings } =
            tx.search().shortlist(&search).await?;
        if method == SearchMethod::Graph {
            candidates.retain(|candidate| reached.contains_key(&candidate.memory));
        }
        let mut ranked =
            ranking::rank(&keywords, &candidates, &postings, semantic_weight, reached, limit);
        if embedding.is_none() && method != SearchMethod::Keyword && Script::of(self.text).is_some()
        {
            ranked.retain(|found| {
                found.coverage >= MIN_FOREIGN_COVERAGE || found.parts.identifier > 0.0
            });
        }
        Ok(ranked)
    }
}

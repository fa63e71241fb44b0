//! Recall: gather candidates from the index, rank them, and fit the reply to its budget.

use teamlore_core::{
    Error, Result,
    id::MemoryId,
    recall::{Hit, Recall, Recalled, SearchMethod, budget, ranking},
    text::terms::Terms,
};
use teamlore_models::count_tokens;
use teamlore_store::Search;

use crate::{context::Context, projects};

const DEFAULT_LIMIT: u32 = 10;
const DEFAULT_MAX_TOKENS: u32 = 8_000;

pub(crate) async fn recall(cx: Context, input: Recall) -> Result<Recalled> {
    let asked = input.method.unwrap_or_default();
    let embedding = match asked {
        SearchMethod::Keyword => None,
        _ => cx.indexer().query(&input.query).await,
    };
    let method = if embedding.is_some() { asked } else { SearchMethod::Keyword };
    let terms = Terms::of(if method == SearchMethod::Semantic { "" } else { &input.query });

    let mut tx = cx.begin().await?;
    let place = projects::place_to_search(&cx, &mut tx, &input.project).await?;
    let filter = input.filter(place, tx.now());
    let keywords = tx.keywords(terms).await?;
    let search = Search { filter: &filter, embedding: embedding.as_ref(), keywords: &keywords };
    let candidates = tx.candidates(&search).await?;
    let postings = tx.postings(&keywords, &candidates).await?;
    let limit = input.limit.unwrap_or(DEFAULT_LIMIT) as usize;
    let ranked = ranking::rank(&keywords, &candidates, &postings, method, limit);

    let ids: Vec<&MemoryId> = ranked.iter().map(|hit| &hit.memory).collect();
    let mut memories = tx.memories_by_id(&ids, Hit::WHOLE_CHARS).await?;
    let is_long = |id| memories.get(id).is_some_and(|memory| memory.excerpt);
    let excerpts: Vec<i64> =
        ranked.iter().filter(|hit| is_long(&hit.memory)).map(|hit| hit.passage).collect();
    let mut bodies = tx.passage_bodies(&excerpts).await?;
    drop(tx);

    let results = ranked.into_iter().filter_map(|found| {
        let hit =
            Hit::of(memories.remove(&found.memory)?, bodies.remove(&found.passage), found.score);
        Some(Hit { explain: input.explain.then_some(found.parts), ..hit })
    });
    let reply = Recalled { results: results.collect(), cut: None, keyword_only: method != asked };
    let max_tokens = input.max_tokens.unwrap_or(DEFAULT_MAX_TOKENS) as usize;
    let fit = tokio::task::spawn_blocking(move || budget::fit(reply, max_tokens, count_tokens));
    let reply = fit.await.map_err(Error::internal)?;
    cx.usage().saw(cx.actor.org, reply.results.iter().map(|hit| &hit.id), cx.now());
    Ok(reply)
}

//! Recall: gather candidates from the index, rank them, and fit the reply to its budget.

use teamlore_core::{
    Error, Result,
    feedback::nudge,
    id::MemoryId,
    limits,
    memories::{Filter, Memory},
    page::Window,
    policy::Policy,
    recall::{
        Hit, Recall, Recalled, SearchMethod, Via, budget,
        ranking::{self, Ranked},
        rounded,
    },
    text::terms::Terms,
};
use teamlore_models::count_tokens;
use teamlore_store::{Search, Tx};

use crate::{context::Context, projects};

const DEFAULT_LIMIT: u32 = 10;
const DEFAULT_MAX_TOKENS: u32 = 8_000;
/// How many results just short of the page a nudge may lift into it.
const RUNNERS_UP: usize = 10;

pub(crate) async fn recall(cx: Context, input: Recall) -> Result<Recalled> {
    let asked = input.method.unwrap_or_default();
    let embedding = match asked {
        SearchMethod::Keyword => None,
        _ => cx.indexer().query(&input.query).await,
    };
    let method = if embedding.is_some() { asked } else { SearchMethod::Keyword };
    let terms = Terms::of(&input.query);
    let (searched, semantic_weight) = match method {
        SearchMethod::Hybrid => (terms.clone(), cx.actor.policy.semantic_weight as f32),
        SearchMethod::Semantic => (Terms::default(), 1.0),
        SearchMethod::Keyword => (terms.clone(), 0.0),
    };

    let mut tx = cx.begin().await?;
    let place = projects::place_to_search(&cx, &mut tx, &input.project).await?;
    let filter = input.filter(place, tx.now());
    if let Some(as_of) = &input.as_of {
        tx.look_back(as_of.end(tx.now())).await?;
    }
    let keywords = tx.keywords(searched).await?;
    let search = Search { filter: &filter, embedding: embedding.as_ref(), keywords: &keywords };
    let candidates = tx.candidates(&search).await?;
    let postings = tx.postings(&keywords, &candidates).await?;
    let limit = input.limit.unwrap_or(DEFAULT_LIMIT) as usize;
    let ranked =
        ranking::rank(&keywords, &candidates, &postings, semantic_weight, limit + RUNNERS_UP);
    let mut results = hits(&mut tx, ranked, &cx.actor.policy, limit, input.explain).await?;
    if input.links {
        let linked = one_hop(&mut tx, &results, &filter, limit).await?;
        results.extend(linked);
    }
    drop(tx);

    let reply = Recalled { results, cut: None, keyword_only: method != asked };
    let max_tokens = input.max_tokens.unwrap_or(DEFAULT_MAX_TOKENS) as usize;
    let fit =
        tokio::task::spawn_blocking(move || budget::fit(reply, &terms, max_tokens, count_tokens));
    let reply = fit.await.map_err(Error::internal)?;
    cx.log_recall(&input, &filter.place, &reply);
    Ok(reply)
}

/// The best `limit` of `ranked`, once each one's standing has nudged its score.
async fn hits(
    tx: &mut Tx,
    ranked: Vec<Ranked>,
    policy: &Policy,
    limit: usize,
    explain: bool,
) -> Result<Vec<Hit>> {
    let ids: Vec<&MemoryId> = ranked.iter().map(|found| &found.memory).collect();
    let mut memories = tx.memories_by_id(&ids, Hit::WHOLE_CHARS).await?;
    let mut best: Vec<(Ranked, Memory)> = Vec::new();
    for mut found in ranked {
        let Some(memory) = memories.remove(&found.memory) else { continue };
        let by = found.score * nudge(&memory, policy);
        (found.score, found.parts.nudge) = (found.score + by, rounded(by));
        best.push((found, memory));
    }
    best.sort_by(|(a, _), (b, _)| b.score.total_cmp(&a.score));
    best.truncate(limit);

    let excerpts: Vec<i64> =
        best.iter().filter(|(_, it)| it.excerpt).map(|(found, _)| found.passage).collect();
    let mut bodies = tx.passage_bodies(&excerpts).await?;
    let hit = |(found, memory): (Ranked, Memory)| Hit {
        explain: explain.then_some(found.parts),
        ..Hit::of(memory, bodies.remove(&found.passage), found.score)
    };
    Ok(best.into_iter().map(hit).collect())
}

/// Up to `most` memories that pass the filter and are linked to a hit, the best hit's first.
async fn one_hop(tx: &mut Tx, hits: &[Hit], filter: &Filter, most: usize) -> Result<Vec<Hit>> {
    let found: Vec<&MemoryId> = hits.iter().map(|hit| &hit.id).collect();
    let links =
        tx.links(&found, filter, false, Window::new(None, Some(limits::PAGE_ITEMS))?).await?.items;
    let mut reached: Vec<(&MemoryId, Via)> = Vec::new();
    for &id in &found {
        for link in links.iter().filter(|link| link.from == *id || link.to == *id) {
            let other = link.other_end(id);
            if !found.contains(&other) && reached.iter().all(|(id, _)| *id != other) {
                reached.push((
                    other,
                    Via { from: link.from.clone(), kind: link.kind, to: link.to.clone() },
                ));
            }
        }
    }
    reached.truncate(most);
    let ids: Vec<&MemoryId> = reached.iter().map(|(id, _)| *id).collect();
    let mut memories = tx.memories_by_id(&ids, Hit::WHOLE_CHARS).await?;
    let hit = |(id, via)| Some(Hit { via: Some(via), ..Hit::of(memories.remove(id)?, None, 0.0) });
    Ok(reached.into_iter().filter_map(hit).collect())
}

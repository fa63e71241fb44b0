//! Recall: gather candidates from the index, rank them, and fit the reply to its budget.

use std::{cmp::Reverse, collections::HashMap};

use teamlore_core::{
    Error, Result, anchors,
    feedback::nudge,
    graph::reach::{self, Reach},
    id::MemoryId,
    limits,
    memories::{Filter, Memory},
    page::Window,
    policy::Policy,
    recall::{Depth, embedding_input},
    recall::{
        Embedding, Hit, Recall, Recalled, SearchMethod, Via, budget, period,
        ranking::{self, Ranked},
        rounded,
    },
    text::shorten,
    text::terms::Terms,
};
use teamlore_models::count_tokens;
use teamlore_store::{Search, Tx};

use crate::{
    context::{Context, Use},
    graph, projects,
};

/// How many results just short of the page a nudge may lift into it.
const RUNNERS_UP: usize = 10;
/// Weighed instead when time decides the order, or adds to the score.
const TIMED_POOL: usize = 100;
const IN_PERIOD: f32 = 0.15;
const RERANK_PATIENCE: std::time::Duration = std::time::Duration::from_secs(45);

pub(crate) async fn recall(cx: Context, input: Recall) -> Result<Recalled> {
    let method = input.method.unwrap_or_default();
    let embedding = match method {
        SearchMethod::Keyword => None,
        _ => cx.indexer().query(&input.query).await,
    };
    let keyword_only = embedding.is_none() && method != SearchMethod::Keyword;
    let terms = Terms::of(&input.query);

    let mut tx = cx.begin().await?;
    let place = projects::place_to_search(&cx, &mut tx, &input.project).await?;
    let mut filter = input.filter(place, tx.now());
    if !input.paths.is_empty() {
        let is_covered = |path: &String| anchors::cover(path, &input.paths).is_some();
        let anchored = tx
            .anchored(&filter)
            .await?
            .into_iter()
            .filter(|(_, paths)| paths.iter().any(is_covered));
        filter.only = Some(anchored.map(|(id, _)| id).collect());
    }
    if let Some(as_of) = &input.as_of {
        tx.look_back(as_of.end(tx.now())).await?;
    }
    let query = Query {
        input: &input,
        terms: &terms,
        embedding: embedding.as_ref(),
        policy: &cx.actor.policy,
    };
    let Found { mut results, is_worth_reranking } = query.hits(&mut tx, filter.clone()).await?;
    drop(tx);
    let not_reranked = is_worth_reranking && !rerank(&cx, &input.query, &mut results).await;
    results.truncate(input.limit());
    if input.links {
        let linked = one_hop(&mut cx.begin().await?, &results, &filter, input.limit()).await?;
        results.extend(linked);
    }

    let reply = Recalled { results, cut: None, keyword_only, not_reranked };
    let max_tokens = input.max_tokens();
    let fit =
        tokio::task::spawn_blocking(move || budget::fit(reply, &terms, max_tokens, count_tokens));
    let reply = fit.await.map_err(Error::internal)?;
    let used = Use {
        query: &input.query,
        session: &input.in_session,
        memory_ids: reply.results.iter().map(|hit| hit.id.clone()).collect(),
        is_unanswered: reply.results.is_empty() && reply.cut.is_none(),
        looks_back: input.as_of.is_some(),
    };
    cx.log_use(&filter.place, used);
    Ok(reply)
}

/// Returns false if the reranker is down.
async fn rerank(cx: &Context, query: &str, hits: &mut [Hit]) -> bool {
    let Some(reranker) = cx.reranker() else { return false };
    let read = |hit: &Hit| embedding_input(hit.title.as_deref().unwrap_or_default(), &hit.content);
    let logits = reranker.logits(
        shorten(query, Hit::WHOLE_CHARS),
        hits.iter().take(ranking::RERANKED).map(read).collect(),
    );
    let logits = async { tokio::time::timeout(RERANK_PATIENCE, logits).await? }.await;
    logits
        .map(|logits| ranking::blend(hits, &logits))
        .inspect_err(|error| tracing::warn!("The reranker failed: {error:#}"))
        .is_ok()
}

struct Found {
    results: Vec<Hit>,
    /// It is asked for, and neither time nor the graph decides the order. There are then more results than a page.
    is_worth_reranking: bool,
}

pub(crate) struct Query<'a> {
    pub input: &'a Recall,
    pub terms: &'a Terms,
    pub embedding: Option<&'a Embedding>,
    pub policy: &'a Policy,
}

impl Query<'_> {
    async fn hits(&self, tx: &mut Tx, mut filter: Filter) -> Result<Found> {
        let (text, method) = (&self.input.query, self.input.method.unwrap_or_default());
        let is_now = self.input.as_of.is_none();
        let by_time = method == SearchMethod::Temporal;
        let reads_time = is_now && (by_time || method == SearchMethod::Hybrid);
        let period = period::named_in(text, tx.now()).filter(|_| reads_time);
        let asks_only_when = (period.is_some() || by_time && is_now) && !period::has_topic(text);
        if let Some(period) = period.as_ref().filter(|_| by_time || asks_only_when) {
            filter.since.get_or_insert(*period.start());
            filter.until.get_or_insert(*period.end());
        }
        if asks_only_when {
            let newest = tx
                .memories(&filter, true, Window::new(None, Some(self.input.limit() as u32))?)
                .await?;
            let ids: Vec<&MemoryId> = newest.items.iter().map(|it| &it.id).collect();
            let mut shown = tx.memories_by_id(&ids, Hit::WHOLE_CHARS).await?;
            let results = ids
                .into_iter()
                .filter_map(|id| Some(Hit::of(shown.remove(id)?, None, IN_PERIOD)))
                .collect();
            return Ok(Found { results, is_worth_reranking: false });
        }

        let reached = match method {
            SearchMethod::Hybrid | SearchMethod::Graph if is_now => {
                graph::reach(tx, text, self.terms, &filter).await?
            }
            _ => HashMap::new(),
        };
        let is_thorough = self.input.depth == Some(Depth::Thorough)
            && !by_time
            && !reached.values().any(|it| it.asked);
        let page = self.input.limit().max(if is_thorough { ranking::RERANKED } else { 0 });
        let pool = page + if by_time || period.is_some() { TIMED_POOL } else { RUNNERS_UP };
        let ranked = self.rank(tx, &filter, &reached, pool).await?;
        let ids: Vec<&MemoryId> = ranked.iter().map(|found| &found.memory).collect();
        let mut memories = tx.memories_by_id(&ids, Hit::WHOLE_CHARS).await?;
        let mut best: Vec<(Ranked, Memory)> = Vec::new();
        for mut found in ranked {
            let Some(memory) = memories.remove(&found.memory) else { continue };
            let by = found.score * nudge(&memory, self.policy);
            let time = if period.as_ref().is_some_and(|it| it.contains(&memory.created_at)) {
                IN_PERIOD
            } else {
                0.0
            };
            (found.score, found.parts.nudge, found.parts.time) =
                (found.score + by + time, rounded(by), rounded(time));
            best.push((found, memory));
        }
        best.sort_by(|(a, _), (b, _)| b.score.total_cmp(&a.score));
        if by_time {
            best.sort_by_key(|(_, memory)| Reverse(memory.created_at));
        }
        reach::fill_page(&mut best, page, |(found, _)| {
            reached.get(&found.memory).is_some_and(|it| it.asked)
        });

        let excerpts: Vec<i64> =
            best.iter().filter(|(_, it)| it.excerpt).map(|(found, _)| found.passage).collect();
        let mut bodies = tx.passage_bodies(&excerpts).await?;
        let hit = |(found, memory): (Ranked, Memory)| Hit {
            through: reached.get(&found.memory).map(|reach| reach.path.clone()),
            explain: self.input.explain.then_some(found.parts),
            ..Hit::of(memory, bodies.remove(&found.passage), found.score)
        };
        Ok(Found {
            is_worth_reranking: is_thorough && best.len() > 1,
            results: best.into_iter().map(hit).collect(),
        })
    }

    pub async fn rank(
        &self,
        tx: &mut Tx,
        filter: &Filter,
        reached: &HashMap<MemoryId, Reach>,
        most: usize,
    ) -> Result<Vec<Ranked>> {
        let (terms, semantic_weight) = match (self.input.method, self.embedding) {
            (_, None) => (self.terms.clone(), 0.0),
            (Some(SearchMethod::Semantic), _) => (Terms::default(), 1.0),
            _ => (self.terms.clone(), self.policy.semantic_weight as f32),
        };
        let keywords = tx.keywords(terms).await?;
        let also = Vec::from_iter(reached.keys());
        let search = Search { filter, embedding: self.embedding, keywords: &keywords, also: &also };
        let mut candidates = tx.candidates(&search).await?;
        if self.input.method == Some(SearchMethod::Graph) {
            candidates.retain(|it| reached.contains_key(&it.memory));
        }
        let postings = tx.postings(&keywords, &candidates).await?;
        Ok(ranking::rank(&keywords, &candidates, &postings, semantic_weight, reached, most))
    }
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

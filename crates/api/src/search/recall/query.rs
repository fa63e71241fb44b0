//! One recall: its filters, the period that it names, and the order of its hits.

use std::{cmp::Reverse, ops::RangeInclusive};

use chrono::{DateTime, Utc};
use teamlore_core::{
    Result,
    graph::reach::{self},
    id::MemoryId,
    memories::{Filter, Memory, feedback::nudge},
    page::PageRequest,
    search::recall::{
        Depth, Embedding, Hit, Recall, SearchMethod, period,
        ranking::{
            Ranked, {self},
        },
        rounded,
    },
    text::{paths, terms::Terms},
};
use teamlore_store::OrgTx;

use crate::{app::context::Context, projects, search::retrieval::Retrieval};

/// How many results beyond the page are considered, since feedback may lift them into it.
const RUNNERS_UP: usize = 10;
/// Replaces [`RUNNERS_UP`] when time decides the order or adds to the score.
const TIMED_POOL: usize = 100;
const IN_PERIOD: f32 = 0.15;

pub(super) struct Found {
    pub results: Vec<Hit>,
    /// True if reranking was asked for, and neither time nor the graph decides the order. `results`
    /// may then hold more than a page.
    pub is_worth_reranking: bool,
}

pub(super) struct Query<'a> {
    cx: &'a Context,
    input: &'a Recall,
    terms: &'a Terms,
    /// The transaction for the keyword and graph searches.
    tx: OrgTx,
    pub filter: Filter,
    period: Option<RangeInclusive<DateTime<Utc>>>,
    /// True if the query names a period and no topic.
    asks_only_when: bool,
    as_of: Option<DateTime<Utc>>,
}

impl<'a> Query<'a> {
    pub async fn prepare(cx: &'a Context, input: &'a Recall, terms: &'a Terms) -> Result<Self> {
        let mut tx = cx.begin().await?;
        let mut filter =
            input.filter(projects::scope_to_search(cx, &mut tx, &input.project).await?, tx.now());
        let as_of = input.as_of.as_ref().map(|moment| moment.end(tx.now()));
        if let Some(then) = as_of {
            tx.look_back(then).await?;
        }
        if !input.paths.is_empty() {
            let is_covered = |path: &String| paths::cover(path, &input.paths).is_some();
            let anchored = tx
                .anchored(&filter)
                .await?
                .into_iter()
                .filter(|(_, paths)| paths.iter().any(is_covered));
            filter.only = Some(anchored.map(|(id, _)| id).collect());
        }

        let text = &input.query;
        let method = input.method.unwrap_or_default();
        let is_now = input.as_of.is_none();
        let by_time = method == SearchMethod::Temporal;
        let period = period::named_in(text, tx.now())
            .filter(|_| is_now && (by_time || method == SearchMethod::Hybrid));
        let asks_only_when = (period.is_some() || by_time && is_now) && !period::has_topic(text);
        if let Some(period) = period.as_ref().filter(|_| by_time || asks_only_when) {
            filter.since.get_or_insert(*period.start());
            filter.until.get_or_insert(*period.end());
        }
        Ok(Self { cx, input, terms, tx, filter, period, asks_only_when, as_of })
    }

    pub async fn hits(self, embedding: impl Future<Output = Option<Embedding>>) -> Result<Found> {
        let Self { cx, input, terms, mut tx, filter, period, asks_only_when, as_of } = self;
        if asks_only_when {
            return newest(&mut tx, &filter, input.limit()).await;
        }
        let method = input.method.unwrap_or_default();
        let follows_graph =
            as_of.is_none() && matches!(method, SearchMethod::Hybrid | SearchMethod::Graph);
        let retrieval =
            Retrieval { filter: &filter, text: &input.query, terms, method, follows_graph, as_of };
        let (mut tx, shortlist) = retrieval.shortlist(cx, tx, embedding).await?;
        let reached = &shortlist.reached;

        let (by_time, policy) = (input.method == Some(SearchMethod::Temporal), &cx.actor.policy);
        let is_thorough = input.depth == Some(Depth::Thorough)
            && !by_time
            && !reached.values().any(|it| it.asked);
        let page = input.limit().max(if is_thorough { ranking::RERANKED } else { 0 });
        let pool = page + if by_time || period.is_some() { TIMED_POOL } else { RUNNERS_UP };
        let ranked = shortlist.rank(cx, &mut tx, pool).await?;
        let ids: Vec<&MemoryId> = ranked.iter().map(|found| &found.memory).collect();
        let mut memories = tx.memories_by_id(&ids, Hit::WHOLE_CHARS).await?;
        let mut best: Vec<(Ranked, Memory)> = Vec::new();
        for mut found in ranked {
            let Some(memory) = memories.remove(&found.memory) else { continue };
            let by = found.score * nudge(&memory, policy);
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
            explain: input.explain.then_some(found.parts),
            ..Hit::of(memory, bodies.remove(&found.passage), found.score)
        };
        Ok(Found {
            is_worth_reranking: is_thorough && best.len() > 1,
            results: best.into_iter().map(hit).collect(),
        })
    }
}

async fn newest(tx: &mut OrgTx, filter: &Filter, limit: usize) -> Result<Found> {
    let newest = tx.memories(filter, true, PageRequest::new(None, Some(limit as u32))?).await?;
    let ids: Vec<&MemoryId> = newest.items.iter().map(|it| &it.id).collect();
    let mut shown = tx.memories_by_id(&ids, Hit::WHOLE_CHARS).await?;
    let results = ids
        .into_iter()
        .filter_map(|id| Some(Hit::of(shown.remove(id)?, None, IN_PERIOD)))
        .collect();
    Ok(Found { results, is_worth_reranking: false })
}

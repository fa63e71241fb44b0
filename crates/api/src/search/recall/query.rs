//! One recall: its filters, the period that it names, and its hits.

use std::{collections::HashMap, pin::pin, time::Duration};

use chrono::{DateTime, Utc};
use teamlore_core::{
    Result,
    id::MemoryId,
    memories::{Filter, Memory},
    page::PageRequest,
    search::ranking::{self, IN_PERIOD, Order, Ranked},
    search::recall::{
        Commit, Depth, Embedding, Hit, Match, Recall, SearchMethod,
        period::{self, Period},
    },
    text::{paths, shorten, terms::Terms},
};
use teamlore_store::OrgTx;

use crate::{
    app::context::Context,
    graph, projects,
    search::{anchored::anchored, commits, retrieval::Retrieval},
};

const COMMIT_CHARS: usize = 800;
const COMMIT_PATHS: usize = 3;
/// The score of a memory that the query names by its id.
const NAMED_BY_ID: f32 = 1.0;
/// A search that waits longer than this for its embedding gives its connection back meanwhile.
const MAX_IDLE: Duration = Duration::from_millis(25);

#[derive(Default)]
pub(super) struct PageOfHits {
    pub results: Vec<Hit>,
    pub commits: Vec<Commit>,
    /// True if reranking was asked for, and neither time nor the graph decides the order. `results`
    /// may then hold more than a page.
    pub is_worth_reranking: bool,
}

pub(super) struct Query<'a> {
    cx: &'a Context,
    input: &'a Recall,
    terms: &'a Terms,
    tx: OrgTx,
    pub filter: Filter,
    period: Option<Period>,
    /// True if the query names a period and no topic.
    asks_only_when: bool,
    as_of: Option<DateTime<Utc>>,
}

impl<'a> Query<'a> {
    pub async fn prepare(cx: &'a Context, input: &'a Recall, terms: &'a Terms) -> Result<Self> {
        let mut tx = cx.begin().await?;
        let project_scope = projects::scope_to_search(cx, &mut tx, &input.project).await?;
        let mut filter = input.filter(project_scope, tx.now());
        let as_of = input.as_of.as_ref().map(|moment| moment.end(tx.now()));
        if let Some(then) = as_of {
            tx.look_back(then).await?;
        }
        if !input.paths.is_empty() {
            let found = anchored(&mut tx, &filter, &input.paths).await?;
            filter.only = Some(found.here.into_iter().map(|(_, id)| id).collect());
        }

        let text = &input.query;
        let method = input.method.unwrap_or_default();
        let is_now = input.as_of.is_none();
        let by_time = method == SearchMethod::Temporal;
        let heeds_period = is_now && (by_time || method == SearchMethod::Hybrid);
        let period = if heeds_period { period::named_in(text, tx.now()) } else { None };
        let is_about_time = period.is_some() || (by_time && is_now);
        let asks_only_when = is_about_time && !period::has_topic(text);
        if by_time && let Some(period) = &period {
            filter = during(period, filter);
        }
        Ok(Self { cx, input, terms, tx, filter, period, asks_only_when, as_of })
    }

    pub async fn hits(
        mut self,
        embedding: impl Future<Output = Option<Embedding>>,
    ) -> Result<PageOfHits> {
        // These are found without a search: by their ids, or by when they were stored.
        let mut listed = self.named_by_id().await?;
        let asks_only_for_ids =
            !listed.is_empty() && self.input.query.split_whitespace().count() == listed.len();
        if self.asks_only_when {
            let mut filter = self.filter.clone();
            if let Some(period) = &self.period {
                filter = during(period, filter);
            }
            listed = newest(&mut self.tx, &filter, self.input.limit(), IN_PERIOD).await?;
        }
        // A memory may also mention a date, as when it tells of a freeze or an outage.
        let may_be_mentioned = self.period.as_ref().is_some_and(|period| period.is_date);
        if asks_only_for_ids || (self.asks_only_when && !may_be_mentioned) {
            return Ok(PageOfHits { results: listed, ..PageOfHits::default() });
        }

        let asks_only_when = self.asks_only_when;
        let mut page = self.search(embedding).await?;
        if asks_only_when {
            // What mentions the date comes before what was stored on it.
            page.results.retain(Hit::is_strong);
            page.results = concat_unique(page.results, listed);
            page.is_worth_reranking = false;
        } else if !listed.is_empty() {
            page.results = concat_unique(listed, page.results);
            page.is_worth_reranking = false;
        }
        Ok(page)
    }

    async fn named_by_id(&mut self) -> Result<Vec<Hit>> {
        let words = self.input.query.split(|c: char| !c.is_alphanumeric() && c != '_');
        let mut ids = Vec::from_iter(
            words.filter(|word| word.starts_with("mem_")).filter_map(|word| word.parse().ok()),
        );
        ids.retain(|id: &MemoryId| self.filter.only.as_ref().is_none_or(|only| only.contains(id)));
        if ids.is_empty() || self.as_of.is_some() {
            return Ok(Vec::new());
        }
        let filter = Filter { only: Some(ids), ..self.filter.clone() };
        newest(&mut self.tx, &filter, self.input.limit(), NAMED_BY_ID).await
    }

    async fn search(
        self,
        embedding: impl Future<Output = Option<Embedding>>,
    ) -> Result<PageOfHits> {
        let Self { cx, input, terms, mut tx, filter, period, as_of, .. } = self;
        let method = input.method.unwrap_or_default();
        let mut reached = HashMap::new();
        let may_name_an_entity = tx.search().prepare(&input.query).await?;
        if may_name_an_entity
            && as_of.is_none()
            && matches!(method, SearchMethod::Hybrid | SearchMethod::Graph)
        {
            reached = graph::reach(&mut tx, &input.query, terms, &filter).await?;
        }
        let (mut tx, embedding) = wait_for_embedding(cx, tx, as_of, embedding).await?;
        let embedding = embedding.as_ref();
        let reached = &reached;
        let retrieval =
            Retrieval { filter: &filter, text: &input.query, terms, embedding, method, reached };

        let order = Order {
            policy: &cx.actor.policy,
            period: period.as_ref(),
            is_newest_first: method == SearchMethod::Temporal,
            reached,
        };
        let is_thorough = input.depth == Some(Depth::Thorough)
            && !order.is_newest_first
            && !reached.values().any(|reach| reach.asked);
        let page_size =
            if is_thorough { input.limit().max(ranking::RERANKED) } else { input.limit() };
        let ranked = retrieval.rank(cx, &mut tx, order.pool_for(page_size)).await?;

        let ids: Vec<&MemoryId> = ranked.iter().map(|found| &found.memory).collect();
        let mut memories = tx.memories().by_id(&ids, Hit::WHOLE_CHARS).await?;
        let mut pool = Vec::new();
        for found in ranked {
            if let Some(memory) = memories.remove(&found.memory) {
                pool.push((found, memory));
            }
        }
        let best = order.page(pool, page_size);

        let excerpts: Vec<i64> = best
            .iter()
            .filter(|(_, memory)| memory.excerpt)
            .map(|(found, _)| found.passage)
            .collect();
        let mut bodies = tx.passages().bodies(&excerpts).await?;
        let hit = |(found, memory): (Ranked, Memory)| {
            let is_named = order.is_asked(&memory.id) || method == SearchMethod::Graph;
            let strength = if is_named { Match::Strong } else { found.matching() };
            Hit {
                through: reached.get(&found.memory).map(|reach| reach.path.clone()),
                explain: input.explain.then_some(found.parts),
                ..Hit::of(memory, bodies.remove(&found.passage), found.score, strength)
            }
        };

        let mut commits = Vec::new();
        if input.covers_commits() {
            commits =
                commits::matching(cx, &mut tx, &filter.project_scope, terms, embedding).await?;
            commits = shown_commits(commits, &input.paths);
        }
        Ok(PageOfHits {
            is_worth_reranking: is_thorough && best.len() > 1,
            results: best.into_iter().map(hit).collect(),
            commits,
        })
    }
}

/// Returns the transaction to go on in, which is a new one if the embedding took over [`MAX_IDLE`].
async fn wait_for_embedding(
    cx: &Context,
    tx: OrgTx,
    as_of: Option<DateTime<Utc>>,
    embedding: impl Future<Output = Option<Embedding>>,
) -> Result<(OrgTx, Option<Embedding>)> {
    let mut embedding = pin!(embedding);
    if let Ok(embedding) = tokio::time::timeout(MAX_IDLE, &mut embedding).await {
        return Ok((tx, embedding));
    }
    drop(tx);
    let embedding = embedding.await;
    let mut tx = cx.begin().await?;
    if let Some(then) = as_of {
        tx.look_back(then).await?;
    }
    Ok((tx, embedding))
}

/// Keeps the commits that touch `files`, if any are named, and shortens them.
fn shown_commits(mut commits: Vec<Commit>, files: &[String]) -> Vec<Commit> {
    if !files.is_empty() {
        commits
            .retain(|commit| commit.paths.iter().any(|path| paths::cover(path, files).is_some()));
    }
    for commit in &mut commits {
        commit.message = shorten(&commit.message, COMMIT_CHARS);
        commit.paths.truncate(COMMIT_PATHS);
    }
    commits
}

/// Returns `first`, and then those of `rest` that are not among them.
fn concat_unique(mut first: Vec<Hit>, mut rest: Vec<Hit>) -> Vec<Hit> {
    rest.retain(|hit| first.iter().all(|earlier| earlier.id != hit.id));
    first.extend(rest);
    first
}

fn during(period: &Period, filter: Filter) -> Filter {
    Filter {
        since: filter.since.or(Some(*period.range.start())),
        until: filter.until.or(Some(*period.range.end())),
        ..filter
    }
}

async fn newest(tx: &mut OrgTx, filter: &Filter, limit: usize, score: f32) -> Result<Vec<Hit>> {
    let page_request = PageRequest::new(None, Some(limit as u32))?;
    let newest =
        tx.memories().list(filter, teamlore_store::Order::Descending, page_request).await?;
    let ids: Vec<&MemoryId> = newest.items.iter().map(|memory| &memory.id).collect();
    let mut shown = tx.memories().by_id(&ids, Hit::WHOLE_CHARS).await?;
    Ok(ids
        .into_iter()
        .filter_map(|id| Some(Hit::of(shown.remove(id)?, None, score, Match::Strong)))
        .collect())
}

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
        let mut filter =
            input.filter(projects::scope_to_search(cx, &mut tx, &input.project).await?, tx.now());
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
        let period = period::named_in(text, tx.now())
            .filter(|_| is_now && (by_time || method == SearchMethod::Hybrid));
        let asks_only_when = (period.is_some() || by_time && is_now) && !period::has_topic(text);
        if let Some(period) = period.as_ref().filter(|_| by_time) {
            filter = during(period, filter);
        }
        Ok(Self { cx, input, terms, tx, filter, period, asks_only_when, as_of })
    }

    pub async fn hits(
        mut self,
        embedding: impl Future<Output = Option<Embedding>>,
    ) -> Result<PageOfHits> {
        let mut named = self.named_by_id().await?;
        let asks_only_for_ids =
            !named.is_empty() && self.input.query.split_whitespace().count() == named.len();
        if self.asks_only_when {
            let filter = self
                .period
                .iter()
                .fold(self.filter.clone(), |filter, period| during(period, filter));
            named = newest(&mut self.tx, &filter, self.input.limit(), IN_PERIOD).await?;
        }
        // A memory may also mention a date, as when it tells of a freeze or an outage.
        let may_be_mentioned = self.period.as_ref().is_some_and(|period| period.is_date);
        if asks_only_for_ids || self.asks_only_when && !may_be_mentioned {
            return Ok(PageOfHits { results: named, ..PageOfHits::default() });
        }

        let asks_only_when = self.asks_only_when;
        let mut found = self.search(embedding).await?;
        if asks_only_when {
            found.results.retain(Hit::is_strong);
            std::mem::swap(&mut named, &mut found.results);
        }
        found.is_worth_reranking &= named.is_empty() && !asks_only_when;
        found.results.retain(|hit| named.iter().all(|first| first.id != hit.id));
        found.results.splice(..0, named);
        Ok(found)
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
        newest(
            &mut self.tx,
            &Filter { only: Some(ids), ..self.filter.clone() },
            self.input.limit(),
            1.0,
        )
        .await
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
        let mut embedding = pin!(embedding);
        let embedding = match tokio::time::timeout(MAX_IDLE, &mut embedding).await {
            Ok(embedding) => embedding,
            Err(_) => {
                drop(tx);
                let embedding = embedding.await;
                tx = cx.begin().await?;
                if let Some(then) = as_of {
                    tx.look_back(then).await?;
                }
                embedding
            }
        };
        let (embedding, reached) = (embedding.as_ref(), &reached);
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
        let page = input.limit().max(if is_thorough { ranking::RERANKED } else { 0 });
        let ranked = retrieval.rank(cx, &mut tx, order.pool_for(page)).await?;

        let ids: Vec<&MemoryId> = ranked.iter().map(|found| &found.memory).collect();
        let mut memories = tx.memories().by_id(&ids, Hit::WHOLE_CHARS).await?;
        let mut pool = Vec::new();
        for found in ranked {
            if let Some(memory) = memories.remove(&found.memory) {
                pool.push((found, memory));
            }
        }
        let best = order.page(pool, page);

        let excerpts: Vec<i64> =
            best.iter().filter(|(_, it)| it.excerpt).map(|(found, _)| found.passage).collect();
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
            let touches = |commit: &Commit| {
                commit.paths.iter().any(|path| paths::cover(path, &input.paths).is_some())
            };
            commits.retain(|commit| input.paths.is_empty() || touches(commit));
            for commit in &mut commits {
                commit.message = shorten(&commit.message, COMMIT_CHARS);
                commit.paths.truncate(3);
            }
        }
        Ok(PageOfHits {
            is_worth_reranking: is_thorough && best.len() > 1,
            results: best.into_iter().map(hit).collect(),
            commits,
        })
    }
}

fn during(period: &Period, filter: Filter) -> Filter {
    Filter {
        since: filter.since.or(Some(*period.range.start())),
        until: filter.until.or(Some(*period.range.end())),
        ..filter
    }
}

async fn newest(tx: &mut OrgTx, filter: &Filter, limit: usize, score: f32) -> Result<Vec<Hit>> {
    let newest =
        tx.memories().list(filter, true, PageRequest::new(None, Some(limit as u32))?).await?;
    let ids: Vec<&MemoryId> = newest.items.iter().map(|it| &it.id).collect();
    let mut shown = tx.memories().by_id(&ids, Hit::WHOLE_CHARS).await?;
    Ok(ids
        .into_iter()
        .filter_map(|id| Some(Hit::of(shown.remove(id)?, None, score, Match::Strong)))
        .collect())
}

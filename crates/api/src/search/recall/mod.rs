//! Recall: gather candidates from the index, rank them, and fit the reply to its budget.

mod query;

use std::time::Duration;

use futures::FutureExt;
use teamlore_core::{
    Error, Result,
    id::MemoryId,
    limits,
    memories::{Filter, ProjectScope},
    page::PageRequest,
    search::ranking,
    search::recall::{
        Embedding, Hit, Match, Recall, Recalled, SearchMethod, Via, budget, embedding_input,
    },
    text::{shorten, terms::Terms},
};
use teamlore_models::count_tokens;
use teamlore_store::OrgTx;

use self::query::{PageOfHits, Query};
use crate::app::{context::Context, usage_log::Use};

const RERANK_TIMEOUT: Duration = Duration::from_secs(45);

pub(crate) async fn recall(cx: Context, input: Recall) -> Result<Recalled> {
    let by_meaning = input.method != Some(SearchMethod::Keyword);
    let terms = Terms::of(&input.query);
    let embedding =
        async { if by_meaning { cx.indexer().query(&input.query).await } else { None } }.shared();
    let search = async {
        let query = Query::prepare(&cx, &input, &terms).await?;
        Ok::<_, Error>((query.filter.clone(), query.hits(embedding.clone()).await?))
    };
    let (embedded, found) = tokio::join!(embedding.clone(), search);
    let keyword_only = by_meaning && embedded.is_none();
    let (filter, PageOfHits { mut results, commits, is_worth_reranking }) = found?;
    let not_reranked = is_worth_reranking && !rerank(&cx, &input.query, &mut results).await;
    results.truncate(input.limit());
    let is_unanswered = commits.is_empty() && !results.iter().any(Hit::is_strong);
    let mut matched_ids =
        Vec::from_iter(results.iter().filter(|hit| hit.is_strong()).map(|hit| hit.id.clone()));
    let mut reply =
        Recalled { results, commits, keyword_only, not_reranked, ..Recalled::default() };
    if input.only_strong {
        reply.keep_strong();
    }
    if is_unanswered
        && input.only_strong
        && matches!(filter.project_scope, ProjectScope::ProjectAndOrgWide(_))
        && let Some(hit) = in_another_project(&cx, &input, &terms, embedding).await?
    {
        matched_ids.push(hit.id.clone());
        reply.offer_from_elsewhere(hit);
    }
    if input.links {
        let linked =
            one_hop(&mut cx.begin().await?, &reply.results, &filter, input.limit()).await?;
        reply.results.extend(linked);
    }
    let branch = cx.branch_or_default(&input.branch);
    for hit in &mut reply.results {
        hit.only_on_branch.take_if(|own| Some(&*own) == branch.as_ref());
    }
    let max_tokens = input.max_tokens();
    // Counting tokens can take long, but no token is shorter than a byte.
    if serde_json::to_vec(&reply)?.len() > max_tokens {
        let fit = tokio::task::spawn_blocking(move || {
            budget::fit(reply, &terms, max_tokens, count_tokens)
        });
        reply = fit.await.map_err(Error::internal)?;
    }

    let used = Use {
        matched_ids,
        query: &input.query,
        session: &input.in_session,
        memory_ids: reply.results.iter().map(|hit| hit.id.clone()).collect(),
        is_unanswered,
        counts_as_use: input.as_of.is_none(),
        sent: None,
    };
    cx.log_use(&filter.project_scope, used);
    Ok(reply)
}

/// Returns the best strong match among all the projects that the caller can see.
async fn in_another_project(
    cx: &Context,
    input: &Recall,
    terms: &Terms,
    embedding: impl Future<Output = Option<Embedding>>,
) -> Result<Option<Hit>> {
    // Paths belong to one repository.
    if !input.paths.is_empty() {
        return Ok(None);
    }
    let mut query = Query::prepare(cx, input, terms).await?;
    query.filter.project_scope = ProjectScope::Active;
    Ok(query
        .hits(embedding)
        .await?
        .results
        .into_iter()
        .find(|hit| hit.is_strong() && hit.project.is_some()))
}

/// Returns false if the reranker is down.
async fn rerank(cx: &Context, query: &str, hits: &mut [Hit]) -> bool {
    let Some(reranker) = cx.reranker() else { return false };
    if !reranker.can_read(query) {
        return true;
    }
    let read = |hit: &Hit| embedding_input(hit.title.as_deref().unwrap_or_default(), &hit.content);
    let logits = reranker.logits(
        shorten(query, Hit::WHOLE_CHARS),
        hits.iter().take(ranking::RERANKED).map(read).collect(),
    );
    let logits = async { tokio::time::timeout(RERANK_TIMEOUT, logits).await? }.await;
    logits
        .map(|logits| ranking::blend(hits, &logits))
        .inspect_err(|error| tracing::warn!("The reranker failed: {error:#}"))
        .is_ok()
}

/// Returns up to `limit` memories that pass the filter and are linked to a hit. Those linked to the
/// best hit come first.
async fn one_hop(tx: &mut OrgTx, hits: &[Hit], filter: &Filter, limit: usize) -> Result<Vec<Hit>> {
    let found: Vec<&MemoryId> = hits.iter().map(|hit| &hit.id).collect();
    let links = tx
        .links()
        .list(&found, filter, false, PageRequest::new(None, Some(limits::PAGE_ITEMS))?)
        .await?
        .items;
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
    reached.truncate(limit);
    let ids: Vec<&MemoryId> = reached.iter().map(|(id, _)| *id).collect();
    let mut memories = tx.memories().by_id(&ids, Hit::WHOLE_CHARS).await?;
    let hit = |(id, via)| {
        Some(Hit { via: Some(via), ..Hit::of(memories.remove(id)?, None, 0.0, Match::Weak) })
    };
    Ok(reached.into_iter().filter_map(hit).collect())
}

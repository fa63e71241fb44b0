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
        Embedding, Hit, Recall, Recalled, SearchMethod, Via, budget, embedding_input,
    },
    text::{shorten, terms::Terms},
};
use teamlore_models::count_tokens;
use teamlore_store::{OrgTx, SourceLinks};

use self::query::{PageOfHits, Query};
use crate::app::{context::Context, usage_log::Use};

const RERANK_TIMEOUT: Duration = Duration::from_secs(45);

pub(crate) async fn recall(cx: Context, input: Recall) -> Result<Recalled> {
    let by_meaning = input.method != Some(SearchMethod::Keyword);
    let terms = Terms::of(&input.query);
    // The query is embedded while its filter is prepared. `shared` lets several places await the result.
    let embedding =
        async { if by_meaning { cx.indexer().query(&input.query).await } else { None } }.shared();
    let search = async {
        let query = Query::prepare(&cx, &input, &terms).await?;
        Ok::<_, Error>((query.filter.clone(), query.hits(embedding.clone()).await?))
    };
    let (embedded, found) = tokio::join!(embedding.clone(), search);
    let keyword_only = by_meaning && embedded.is_none();
    let (filter, PageOfHits { mut results, commits, is_worth_reranking }) = found?;
    let mut not_reranked = false;
    if is_worth_reranking {
        not_reranked = !rerank(&cx, &input.query, &mut results).await;
    }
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
        if hit.only_on_branch == branch {
            hit.only_on_branch = None;
        }
    }
    let reply = fit_to_budget(reply, terms, input.max_tokens()).await?;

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

async fn fit_to_budget(reply: Recalled, terms: Terms, max_tokens: usize) -> Result<Recalled> {
    // Counting tokens can take long, but no token is shorter than a byte.
    if serde_json::to_vec(&reply)?.len() <= max_tokens {
        return Ok(reply);
    }
    let fit = move || budget::fit(reply, &terms, max_tokens, count_tokens);
    tokio::task::spawn_blocking(fit).await.map_err(Error::internal)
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
    let hits = query.hits(embedding).await?.results;
    Ok(hits.into_iter().find(|hit| hit.is_strong() && hit.project.is_some()))
}

/// Returns false if there is no reranker, or if it fails.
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
    match logits {
        Ok(logits) => {
            ranking::blend(hits, &logits);
            true
        }
        Err(error) => {
            tracing::warn!("The reranker failed: {error:#}");
            false
        }
    }
}

/// Returns up to `limit` memories that pass the filter and are linked to a hit. Those linked to the
/// best hit come first.
async fn one_hop(tx: &mut OrgTx, hits: &[Hit], filter: &Filter, limit: usize) -> Result<Vec<Hit>> {
    let found: Vec<&MemoryId> = hits.iter().map(|hit| &hit.id).collect();
    let page_request = PageRequest::new(None, Some(limits::PAGE_ITEMS))?;
    let links = tx.links().list(&found, filter, SourceLinks::Filtered, page_request).await?.items;
    let mut reached: Vec<(&MemoryId, Via)> = Vec::new();
    for &id in &found {
        for link in links.iter().filter(|link| link.from == *id || link.to == *id) {
            let other = link.other_end(id);
            if !found.contains(&other) && reached.iter().all(|(id, _)| *id != other) {
                let via = Via { from: link.from.clone(), kind: link.kind, to: link.to.clone() };
                reached.push((other, via));
            }
        }
    }
    reached.truncate(limit);
    let ids: Vec<&MemoryId> = reached.iter().map(|(id, _)| *id).collect();
    let mut memories = tx.memories().by_id(&ids, Hit::WHOLE_CHARS).await?;
    let hit = |(id, via)| Some(Hit { via: Some(via), ..Hit::unscored(memories.remove(id)?) });
    Ok(reached.into_iter().filter_map(hit).collect())
}

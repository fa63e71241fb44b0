//! Finds the commits whose messages bear on a question.

use std::collections::HashMap;

use teamlore_core::{
    Result,
    memories::{Filter, ProjectScope},
    search::{
        briefing, ranking,
        recall::{Commit, Embedding},
    },
    text::terms::Terms,
};
use teamlore_store::{OrgTx, Search, Shortlist};

use super::retrieval::semantic_weight;
use crate::app::context::Context;

const RANKED: usize = 10;

/// Returns the few that match strongly, the best first.
pub(super) async fn matching(
    cx: &Context,
    tx: &mut OrgTx,
    project_scope: &ProjectScope,
    terms: &Terms,
    embedding: Option<&Embedding>,
) -> Result<Vec<Commit>> {
    if !tx.has_commits(project_scope).await? {
        return Ok(Vec::new());
    }
    let filter = Filter { project_scope: project_scope.clone(), ..Filter::default() };
    let search = Search { filter: &filter, terms, embedding, also: &[], limit: RANKED };
    let Shortlist { keywords, candidates, postings } = tx.shortlist::<i64>(&search).await?;
    let weight = semantic_weight(cx, embedding);
    let ranked = ranking::rank(&keywords, &candidates, &postings, weight, &HashMap::new(), RANKED);
    tx.commits_by_passage(&Vec::from_iter(
        briefing::best_sources(ranked, keywords.corpus.strong_for_commits())
            .iter()
            .map(|it| it.passage),
    ))
    .await
}

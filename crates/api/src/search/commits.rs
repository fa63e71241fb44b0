//! Finds the commits whose messages bear on a question.

use std::collections::HashMap;

use itertools::Itertools;
use teamlore_core::{
    Result,
    memories::{Filter, ProjectScope},
    search::{
        ranking,
        recall::{Commit, Embedding},
    },
    text::terms::Terms,
};
use teamlore_store::{OrgTx, Search, Shortlist};

use super::retrieval::semantic_weight;
use crate::app::context::Context;

const MAX_RANKED: usize = 10;
const MAX_OFFERED: usize = 3;

/// Returns the few that match strongly, the best first.
pub(super) async fn matching(
    cx: &Context,
    tx: &mut OrgTx,
    project_scope: &ProjectScope,
    terms: &Terms,
    embedding: Option<&Embedding>,
) -> Result<Vec<Commit>> {
    if !tx.search().has_commits(project_scope).await? {
        return Ok(Vec::new());
    }
    let filter = Filter { project_scope: project_scope.clone(), ..Filter::default() };
    let search = Search { filter: &filter, terms, embedding, also: &[], limit: MAX_RANKED };
    let Shortlist { keywords, candidates, postings } =
        tx.search().shortlist::<i64>(&search).await?;
    let weight = semantic_weight(cx, embedding);
    let ranked =
        ranking::rank(&keywords, &candidates, &postings, weight, &HashMap::new(), MAX_RANKED);

    if !ranked.iter().any(|found| ranking::may_be_offered(found, keywords.corpus)) {
        return Ok(Vec::new());
    }
    let mut commits =
        tx.commits().by_passage(&Vec::from_iter(ranked.iter().map(|found| found.passage))).await?;
    let mut found = Vec::new();
    for passage in ranked {
        if let Some(commit) = commits.remove(&passage.passage) {
            found.push((passage, commit));
        }
    }
    let offered = ranking::worth_offering(found, keywords.corpus);
    Ok(offered.into_iter().unique_by(Commit::source).take(MAX_OFFERED).collect())
}

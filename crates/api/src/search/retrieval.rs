//! The one search that recall and the briefing share. Its keyword arm and its vector arm run side by side.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use teamlore_core::{
    Error, Result,
    graph::reach::Reach,
    id::MemoryId,
    memories::Filter,
    search::recall::{
        Embedding, SearchMethod,
        ranking::{self, Ranked},
    },
    text::terms::Terms,
};
use teamlore_store::{KeywordCandidates, OrgTx, Search};

use crate::{app::context::Context, graph};

pub(super) struct Retrieval<'a> {
    pub filter: &'a Filter,
    pub text: &'a str,
    pub terms: &'a Terms,
    pub method: SearchMethod,
    /// Whether to add the memories of the entities that the text names.
    pub follows_graph: bool,
    /// The past moment that is searched, if not the present.
    pub as_of: Option<DateTime<Utc>>,
}

/// The passages that are worth scoring.
pub(super) struct Shortlist<'a> {
    retrieval: Retrieval<'a>,
    /// The memories that the graph leads to.
    pub reached: HashMap<MemoryId, Reach>,
    keyword_candidates: KeywordCandidates,
    closest: Vec<i64>,
    embedding: Option<Embedding>,
}

impl<'a> Retrieval<'a> {
    /// Uses up `tx` for the keyword arm, and returns the vector arm's transaction in its place.
    pub async fn shortlist(
        self,
        cx: &Context,
        mut tx: OrgTx,
        embedding: impl Future<Output = Option<Embedding>>,
    ) -> Result<(OrgTx, Shortlist<'a>)> {
        let filter = self.filter;
        let size = tx.size(filter).await?;
        let is_semantic = self.method == SearchMethod::Semantic;

        // This arm returns its connection without waiting for the other, so searches cannot deadlock on the pool.
        let by_words = async {
            let mut tx = tx;
            let mut reached = HashMap::new();
            if self.follows_graph {
                reached = graph::reach(&mut tx, self.text, self.terms, filter).await?;
            }
            let terms = if is_semantic { Terms::default() } else { self.terms.clone() };
            Ok::<_, Error>((reached, tx.keyword_candidates(filter, size, terms).await?))
        };
        let by_meaning = async {
            let embedding = embedding.await;
            let mut tx = cx.begin().await?;
            if let Some(then) = self.as_of {
                tx.look_back(then).await?;
            }
            Ok((tx.closest_passages(filter, size, embedding.as_ref()).await?, embedding, tx))
        };
        let ((reached, mut keyword_candidates), (closest, embedding, mut tx)) =
            tokio::try_join!(by_words, by_meaning)?;
        if is_semantic && embedding.is_none() {
            keyword_candidates = tx.keyword_candidates(filter, size, self.terms.clone()).await?;
        }
        Ok((tx, Shortlist { retrieval: self, reached, keyword_candidates, closest, embedding }))
    }
}

impl Shortlist<'_> {
    /// Returns the best `limit` memories, each by its best passage.
    pub async fn rank(&self, cx: &Context, tx: &mut OrgTx, limit: usize) -> Result<Vec<Ranked>> {
        let method = self.retrieval.method;
        let semantic_weight = match (method, &self.embedding) {
            (_, None) => 0.0,
            (SearchMethod::Semantic, _) => 1.0,
            _ => cx.actor.policy.semantic_weight as f32,
        };
        let search = Search {
            filter: self.retrieval.filter,
            embedding: self.embedding.as_ref(),
            keyword_candidates: &self.keyword_candidates,
            closest: &self.closest,
            also: &Vec::from_iter(self.reached.keys()),
        };
        let mut candidates = tx.candidates(&search).await?;
        if method == SearchMethod::Graph {
            candidates.retain(|candidate| self.reached.contains_key(&candidate.memory));
        }
        let keywords = &self.keyword_candidates.keywords;
        let postings = tx.postings(keywords, &candidates).await?;
        Ok(ranking::rank(keywords, &candidates, &postings, semantic_weight, &self.reached, limit))
    }
}

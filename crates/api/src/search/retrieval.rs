//! The one search that recall and the briefing share. Its keyword arm and its vector arm run side by side.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use itertools::Itertools;
use teamlore_core::{
    Error, Result,
    graph::reach::Reach,
    id::MemoryId,
    memories::{Filter, Status},
    search::{
        recall::{
            Embedding, SearchMethod,
            ranking::{self, Candidate, Keywords, Ranked},
        },
        vectors::Script,
    },
    text::terms::Terms,
};
use teamlore_store::{CandidateId, Holdings, KeywordCandidates, OrgTx, Search, Size};

use crate::{app::context::Context, graph};

/// How many long documents a search looks past.
const MAX_CROWDING_DOCUMENTS: usize = 3;
/// Without a vector, a query in a script such as Japanese must share this much with a hit, since even
/// unrelated sentences share their endings and particles.
const MIN_FOREIGN_COVERAGE: f32 = 0.25;

pub(super) fn semantic_weight(cx: &Context, embedding: Option<&Embedding>) -> f32 {
    embedding.map_or(0.0, |_| cx.actor.policy.semantic_weight as f32)
}

/// Runs both arms of a search, one after the other, for a caller that has the embedding already.
pub(super) async fn candidates_in<Id: CandidateId>(
    tx: &mut OrgTx,
    filter: &Filter,
    terms: &Terms,
    embedding: Option<&Embedding>,
) -> Result<(Keywords, Vec<Candidate<Id>>)> {
    let size = tx.size(filter).await?;
    let keyword_candidates = tx.keyword_candidates(filter, size, terms.clone()).await?;
    let closest = &tx.closest_passages(filter, size, embedding).await?;
    let search =
        Search { filter, embedding, keyword_candidates: &keyword_candidates, closest, also: &[] };
    let candidates = tx.candidates(&search).await?;
    Ok((keyword_candidates.keywords, candidates))
}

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
    pub holdings: Holdings,
    pub embedding: Option<Embedding>,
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
            let holdings = tx.holdings().await?;
            Ok::<_, Error>((reached, holdings, tx.keyword_candidates(filter, size, terms).await?))
        };
        let by_meaning = async {
            let embedding = embedding.await;
            let mut tx = cx.begin().await?;
            if let Some(then) = self.as_of {
                tx.look_back(then).await?;
            }
            Ok((tx.closest_passages(filter, size, embedding.as_ref()).await?, embedding, tx))
        };
        let ((reached, holdings, mut keyword_candidates), (closest, embedding, mut tx)) =
            tokio::try_join!(by_words, by_meaning)?;
        if is_semantic && embedding.is_none() {
            keyword_candidates = tx.keyword_candidates(filter, size, self.terms.clone()).await?;
        }
        Ok((
            tx,
            Shortlist {
                retrieval: self,
                reached,
                keyword_candidates,
                closest,
                holdings,
                embedding,
            },
        ))
    }
}

impl Shortlist<'_> {
    /// Returns the best `limit` memories, each by its best passage.
    pub async fn rank(&self, cx: &Context, tx: &mut OrgTx, limit: usize) -> Result<Vec<Ranked>> {
        let method = self.retrieval.method;
        let semantic_weight = match (method, &self.embedding) {
            (SearchMethod::Semantic, Some(_)) => 1.0,
            (_, embedding) => semantic_weight(cx, embedding.as_ref()),
        };
        let search = Search {
            filter: self.retrieval.filter,
            embedding: self.embedding.as_ref(),
            keyword_candidates: &self.keyword_candidates,
            closest: &self.closest,
            also: &Vec::from_iter(self.reached.keys()),
        };
        let mut candidates = tx.candidates(&search).await?;
        if self.keyword_candidates.size != Size::Small && self.retrieval.as_of.is_none() {
            self.add_crowded_out(tx, &mut candidates).await?;
        }
        if method == SearchMethod::Graph {
            candidates.retain(|candidate| self.reached.contains_key(&candidate.memory));
        }
        let keywords = &self.keyword_candidates.keywords;
        let postings = tx.postings(keywords, &candidates).await?;
        let mut ranked =
            ranking::rank(keywords, &candidates, &postings, semantic_weight, &self.reached, limit);
        if self.embedding.is_none()
            && method != SearchMethod::Keyword
            && Script::of(self.retrieval.text).is_some()
        {
            ranked.retain(|it| it.coverage >= MIN_FOREIGN_COVERAGE || it.parts.identifier > 0.0);
        }
        Ok(ranked)
    }

    /// One long document, or a crowd of drafts, can fill a whole shortlist. Then this searches past it.
    async fn add_crowded_out(&self, tx: &mut OrgTx, candidates: &mut Vec<Candidate>) -> Result<()> {
        let Retrieval { filter, terms, .. } = self.retrieval;
        let embedding = self.embedding.as_ref();
        let mut filter = filter.clone();
        let mut latest = 0;
        for _ in 0..MAX_CROWDING_DOCUMENTS {
            let found = &candidates[latest..];
            let counts = found.iter().counts_by(|candidate| &candidate.memory);
            let Some((crowding, _)) =
                counts.into_iter().find(|(_, count)| 3 * count > found.len().max(100))
            else {
                break;
            };
            filter.without_ids.push(crowding.clone());
            latest = candidates.len();
            candidates.extend(candidates_in(tx, &filter, terms, embedding).await?.1);
        }

        // A confirmed memory among the closest shows that none closer was left out.
        let is_seen_past = |candidate: &Candidate| {
            candidate.is_confirmed
                && (latest > 0
                    || self.closest.is_empty()
                    || self.closest.contains(&candidate.passage))
        };
        if filter.status.is_none()
            && self.holdings.confirmed_memories
            && !candidates[latest..].iter().any(is_seen_past)
        {
            filter.status = Some(Status::Confirmed);
            if tx.has_any(&filter).await? {
                candidates.extend(candidates_in(tx, &filter, terms, embedding).await?.1);
            }
        }
        candidates.sort_unstable_by_key(|candidate| candidate.passage);
        candidates.dedup_by_key(|candidate| candidate.passage);
        Ok(())
    }
}

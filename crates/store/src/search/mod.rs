//! Finds the passages to score. The index in memory proposes them, and PostgreSQL decides which the
//! viewer sees. Scoring itself is in `teamlore_core::search::ranking`.

pub(crate) mod briefing;
pub(crate) mod cache;
pub(crate) mod neighbours;
pub(crate) mod passages;
pub(crate) mod reembedding;
pub(crate) mod reindexing;

use std::sync::Arc;

use pgvector::HalfVector;
use teamlore_core::{
    Error, Result,
    graph::names,
    id::{MemoryId, ProjectId},
    memories::{Filter, ProjectScope},
    search::{
        ranking::{Candidate, Keywords, Postings},
        recall::Embedding,
    },
    text::terms::Terms,
};
use teamlore_index::{Index, Scope, Source, TermHash, count_in};
use tracing::instrument;

use crate::{
    OrgTx,
    db::{indexed::Searcher, query::Sql, subject::subject},
    memories::filter::needs_memories,
};

/// Each arm proposes twice as many passages as there are to be results, and at least this many.
const SHORTLIST: usize = 80;
/// Scanning more passages than this would hold up the other requests on its thread.
const MAX_SCANNED_INLINE: usize = 200_000;
/// Setting a scan up takes about as long as going over this many passages.
const SCAN_OVERHEAD: usize = 20_000;

pub struct Search<'a> {
    pub filter: &'a Filter,
    pub terms: &'a Terms,
    pub embedding: Option<&'a Embedding>,
    /// Memories to score even if neither arm proposes them.
    pub also: &'a [&'a MemoryId],
    /// How many results are wanted.
    pub limit: usize,
}

/// What the ranking needs.
pub struct Shortlist<Id = MemoryId> {
    pub keywords: Keywords,
    pub candidates: Vec<Candidate<Id>>,
    pub postings: Postings,
}

/// What a passage belongs to: a memory's id, or for a commit the passage's own.
pub trait CandidateId:
    for<'r> sqlx::Decode<'r, sqlx::Postgres> + sqlx::Type<sqlx::Postgres>
{
    const SOURCE: Source;
}

impl CandidateId for MemoryId {
    const SOURCE: Source = Source::Memory;
}

impl CandidateId for i64 {
    const SOURCE: Source = Source::Commit;
}

/// A passage's id, its memory's, its length, its terms, whether it is confirmed, and its cosine.
type CandidateRow<Id> = (i64, Id, i16, Vec<u8>, bool, Option<f32>);

impl Searcher {
    /// Runs `work`, which goes over the index so many times.
    async fn scan<T: Send + 'static>(
        &self,
        times: usize,
        work: impl FnOnce(&Index) -> T + Send + 'static,
    ) -> Result<T> {
        if times * (self.index.passages() + SCAN_OVERHEAD) <= MAX_SCANNED_INLINE {
            return Ok(work(&self.index));
        }
        let index = Arc::clone(&self.index);
        tokio::task::spawn_blocking(move || work(&index)).await.map_err(Error::internal)
    }
}

impl Sql {
    /// Adds the cosine between `embedding` and the passage `p`, which is null if the same model has
    /// not embedded `p`.
    fn cosine(&mut self, embedding: Option<&Embedding>) -> &mut Self {
        match embedding {
            None => self.push("NULL::real"),
            Some(Embedding { model, vector, .. }) => self
                .push("CASE WHEN p.model = ")
                .push_bind(model.as_ref())
                .push(" THEN -(p.embedding <#> ")
                .push_bind(HalfVector::from_f32_slice(vector))
                .push(")::real END"),
        }
    }
}

subject!(SearchStore, OrgTx::search);

impl SearchStore<'_> {
    /// Brings the index up to date, as the first search would, and in the same round trip returns whether
    /// `query` may name an entity. Call it while waiting for an embedding.
    pub async fn prepare(&mut self, query: &str) -> Result<bool> {
        Ok(self.load_searcher(&Vec::from_iter(names::key(query).split(' '))).await?.1)
    }

    async fn searcher(&mut self) -> Result<Searcher> {
        match &self.tx.searcher {
            Some(searcher) => Ok(searcher.clone()),
            None => Ok(self.load_searcher(&[]).await?.0),
        }
    }

    async fn load_searcher(&mut self, words: &[&str]) -> Result<(Searcher, bool)> {
        let org = sqlx::query!(
            r#"SELECT coalesce((SELECT index_version FROM event_counters WHERE org_id = $1), 0) AS "version!",
                EXISTS (SELECT FROM entity_names WHERE org_id = $1 AND first_word = ANY ($2)) AS "starts_a_name!",
                array_agg(id) FILTER (WHERE status = 'active') AS "active: Vec<ProjectId>",
                array_agg(id) FILTER (WHERE status <> 'active') AS "archived: Vec<ProjectId>"
            FROM projects WHERE org_id = $1"#,
            self.tx.org.0,
            words as _
        );
        let org = org.fetch_one(self.tx.db()).await?;
        let viewer = teamlore_index::Viewer {
            member: self.tx.member.clone(),
            sees_drafts: self.tx.sees_all_drafts(),
            sees_everything: self.tx.sees_everything(),
            active_projects: org.active.into_iter().flatten().collect(),
            archived_projects: org.archived.into_iter().flatten().collect(),
        };
        let index = self.index(Some(org.version)).await?;
        Ok((
            self.tx.searcher.insert(Searcher { index, viewer: viewer.into() }).clone(),
            org.starts_a_name,
        ))
    }

    /// With `exactly`, PostgreSQL lists the passages in scope, which takes as long as they are many.
    async fn scope(&mut self, source: Source, filter: &Filter, exactly: bool) -> Result<Scope> {
        let scope = Scope::new(self.searcher().await?.viewer, source, filter, self.tx.now());
        if !exactly {
            return Ok(scope);
        }
        let mut sql = Sql::new(self.tx.org, "SELECT p.id");
        Ok(scope.exactly(
            sql.passages_in_scope(self.tx.tables_of(source), filter).fetch_column(self.tx).await?,
        ))
    }

    /// Whether the index alone would mostly propose what `filter` leaves out.
    fn needs_exact_scope(&self, filter: &Filter) -> bool {
        self.tx.is_looking_back() || filter.only.is_some() || filter.entity.is_some()
    }

    /// Whether anything may pass `filter`. It is never false if something does.
    pub async fn may_find_any(&mut self, filter: &Filter) -> Result<bool> {
        let scope = self.scope(Source::Memory, filter, false).await?;
        Ok(!self.tx.changed_passages.is_empty() || self.searcher().await?.index.has_any(&scope))
    }

    pub async fn has_commits(&mut self, project_scope: &ProjectScope) -> Result<bool> {
        let Searcher { index, viewer } = self.searcher().await?;
        let filter = Filter { project_scope: project_scope.clone(), ..Filter::default() };
        Ok(index.has_any(&Scope::new(viewer, Source::Commit, &filter, self.tx.now())))
    }

    /// Returns the passages that hold one of `terms`, whether or not the viewer sees them.
    pub(crate) async fn passages_holding(&mut self, terms: &[String]) -> Result<Vec<i64>> {
        Ok([&self.searcher().await?.index.holding_any(terms)[..], &self.tx.changed_passages.ids]
            .concat())
    }

    /// Returns the best passages by keywords and by meaning, with their exact cosines and postings.
    #[instrument(level = "debug", skip_all)]
    pub async fn shortlist<Id: CandidateId>(
        &mut self,
        search: &Search<'_>,
    ) -> Result<Shortlist<Id>> {
        let wanted = SHORTLIST.max(2 * search.limit);
        let mut exactly = self.needs_exact_scope(search.filter);
        loop {
            let scope = Arc::new(self.scope(Id::SOURCE, search.filter, exactly).await?);
            let searcher = self.searcher().await?;
            let by_words = {
                let (scope, terms) = (Arc::clone(&scope), search.terms.clone());
                searcher.scan(2, move |index| {
                    let keywords = index.keywords(&scope, &terms);
                    (index.best_matches(&scope, &keywords, wanted), keywords)
                })
            };
            let embedding = search.embedding.cloned();
            let by_meaning = searcher.scan(2, move |index| {
                embedding
                    .map_or_else(Vec::new, |embedding| index.closest(&scope, &embedding, wanted))
            });
            // In a large index, each scan has a thread of its own.
            let ((mut proposed, keywords), closest) = tokio::try_join!(by_words, by_meaning)?;
            proposed.extend(closest);
            proposed.sort_unstable();
            proposed.dedup();
            let mut shortlist =
                Shortlist { keywords, candidates: Vec::new(), postings: Postings::new() };
            self.add_candidates(&mut shortlist, search, "p.id", &proposed).await?;
            if !exactly
                && is_mostly_refused(search.filter, proposed.len(), shortlist.candidates.len())
            {
                exactly = true;
                continue;
            }
            if !search.also.is_empty() {
                self.add_candidates(&mut shortlist, search, "p.memory_id", search.also).await?;
            }
            return Ok(shortlist);
        }
    }

    /// Adds the passages whose `column` is among `keys`, if they pass the filter and are not there yet.
    async fn add_candidates<'a, Id: CandidateId>(
        &mut self,
        shortlist: &mut Shortlist<Id>,
        search: &Search<'_>,
        column: &str,
        keys: impl sqlx::Encode<'a, sqlx::Postgres> + sqlx::Type<sqlx::Postgres>,
    ) -> Result<()> {
        let mut sql = Sql::new(
            self.tx.org,
            "SELECT p.id, p.memory_id, p.length, p.terms, p.status = 'confirmed', ",
        );
        sql.cosine(search.embedding).passages_by_key(
            self.tx.tables_of(Id::SOURCE),
            search.filter,
            column,
            keys,
        );
        let mut rows: Vec<CandidateRow<Id>> = sql.fetch_all(self.tx).await?;
        let Shortlist { keywords, candidates, postings } = shortlist;
        rows.retain(|row| candidates.iter().all(|earlier| earlier.passage != row.0));

        for term in &keywords.terms {
            let hash = TermHash::of(&term.text, Id::SOURCE);
            let held = rows
                .iter()
                .filter_map(|(id, _, _, terms, ..)| Some((*id, count_in(terms, hash)?.into())));
            postings.entry(term.text.clone()).or_default().extend(held);
        }
        let scale = search.embedding.map(|embedding| embedding.scale).unwrap_or_default();
        candidates.extend(rows.into_iter().map(
            |(passage, memory, length, _, is_confirmed, cosine)| Candidate {
                passage,
                memory,
                length,
                cosine: cosine.map(|cosine| scale.apply(cosine)),
                is_confirmed,
            },
        ));
        Ok(())
    }
}

/// Whether a condition that the index does not know, such as a tag, has left too few.
fn is_mostly_refused(filter: &Filter, proposed: usize, accepted: usize) -> bool {
    2 * accepted < proposed && (needs_memories(filter) || filter.without_noise)
}

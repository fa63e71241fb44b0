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
use sqlx::{Row, postgres::PgRow};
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
    db::{indexed::Searcher, query::Sql, rows::FromColumns, subject::subject},
    memories::filter::needs_memories,
};

/// A search scans the index once by keywords, and once by meaning.
const SCANS_PER_SEARCH: usize = 2;
/// Each scan proposes twice as many passages as there are to be results, and at least this many.
const MIN_PROPOSED: usize = 80;
/// Scanning more passages than this would hold up the other requests on its thread.
const MAX_SCANNED_INLINE: usize = 200_000;
/// Setting a scan up takes about as long as going over this many passages.
const SCAN_OVERHEAD: usize = 20_000;

pub struct Search<'a> {
    pub filter: &'a Filter,
    pub terms: &'a Terms,
    pub embedding: Option<&'a Embedding>,
    /// Memories to score even if neither scan proposes them.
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

struct CandidateRow<Id> {
    passage: i64,
    memory: Id,
    length: i16,
    packed_terms: Vec<u8>,
    is_confirmed: bool,
    cosine: Option<f32>,
}

/// The columns are those that `add_candidates` selects, in its order.
impl<Id: CandidateId> FromColumns for CandidateRow<Id> {
    fn from_columns(row: &PgRow) -> sqlx::Result<Self> {
        Ok(Self {
            passage: row.try_get(0)?,
            memory: row.try_get(1)?,
            length: row.try_get(2)?,
            packed_terms: row.try_get(3)?,
            is_confirmed: row.try_get(4)?,
            cosine: row.try_get(5)?,
        })
    }
}

/// How closely the passages that the index may propose follow a filter.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Precision {
    /// The index applies the conditions that it knows.
    Approximate,
    /// PostgreSQL lists the passages that pass, which takes longer the more there are.
    Exact,
}

impl Searcher {
    /// Runs `work` on the index: on a thread of its own, if going over it so many `times` takes long.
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

    /// Returns the ids of the best passages by keywords and by meaning, and the keywords that it went by.
    async fn propose(&self, scope: Scope, search: &Search<'_>) -> Result<(Vec<i64>, Keywords)> {
        let wanted = MIN_PROPOSED.max(2 * search.limit);
        let scope = Arc::new(scope);
        let by_words = {
            let scope = Arc::clone(&scope);
            let terms = search.terms.clone();
            self.scan(SCANS_PER_SEARCH, move |index| {
                let keywords = index.keywords(&scope, &terms);
                (index.best_matches(&scope, &keywords, wanted), keywords)
            })
        };
        let embedding = search.embedding.cloned();
        let by_meaning = self.scan(SCANS_PER_SEARCH, move |index| match embedding {
            Some(embedding) => index.closest(&scope, &embedding, wanted),
            None => Vec::new(),
        });
        // In a large index, each scan has a thread of its own.
        let ((mut proposed, keywords), closest) = tokio::try_join!(by_words, by_meaning)?;
        proposed.extend(closest);
        proposed.sort_unstable();
        proposed.dedup();
        Ok((proposed, keywords))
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
        let key = names::key(query);
        let words = Vec::from_iter(key.split(' '));
        let (_, starts_a_name) = self.load_searcher(&words).await?;
        Ok(starts_a_name)
    }

    async fn searcher(&mut self) -> Result<Searcher> {
        if let Some(searcher) = &self.tx.searcher {
            return Ok(searcher.clone());
        }
        let (searcher, _) = self.load_searcher(&[]).await?;
        Ok(searcher)
    }

    /// Also returns whether one of `words` starts an entity's name.
    async fn load_searcher(&mut self, words: &[&str]) -> Result<(Searcher, bool)> {
        let org = sqlx::query!(
            r#"SELECT coalesce((SELECT index_version FROM event_counters WHERE org_id = $1), 0) AS "version!",
                EXISTS (SELECT FROM entity_names WHERE org_id = $1 AND first_word = ANY ($2))
                    AS "starts_a_name!",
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
        let searcher = Searcher { index, viewer: viewer.into() };
        self.tx.searcher = Some(searcher.clone());
        Ok((searcher, org.starts_a_name))
    }

    async fn scope(
        &mut self,
        source: Source,
        filter: &Filter,
        precision: Precision,
    ) -> Result<Scope> {
        let scope = Scope::new(self.searcher().await?.viewer, source, filter, self.tx.now());
        if precision == Precision::Approximate {
            return Ok(scope);
        }
        let mut sql = Sql::new(self.tx.org, "SELECT p.id");
        sql.passages_in_scope(self.tx.tables_of(source), filter);
        Ok(scope.exactly(sql.fetch_column(self.tx).await?))
    }

    /// A search starts out exact if the index alone would mostly propose what `filter` leaves out.
    fn first_precision(&self, filter: &Filter) -> Precision {
        if self.tx.is_looking_back() || filter.only.is_some() || filter.entity.is_some() {
            Precision::Exact
        } else {
            Precision::Approximate
        }
    }

    /// Whether anything may pass `filter`. It is never false if something does.
    pub async fn may_find_any(&mut self, filter: &Filter) -> Result<bool> {
        let scope = self.scope(Source::Memory, filter, Precision::Approximate).await?;
        Ok(!self.tx.changed_passages.is_empty() || self.searcher().await?.index.has_any(&scope))
    }

    pub async fn has_commits(&mut self, project_scope: &ProjectScope) -> Result<bool> {
        let Searcher { index, viewer } = self.searcher().await?;
        let filter = Filter { project_scope: project_scope.clone(), ..Filter::default() };
        Ok(index.has_any(&Scope::new(viewer, Source::Commit, &filter, self.tx.now())))
    }

    /// Returns the passages that hold one of `terms`, whether or not the viewer sees them.
    pub(crate) async fn passages_holding(&mut self, terms: &[String]) -> Result<Vec<i64>> {
        let mut ids = self.searcher().await?.index.holding_any(terms);
        // The index may not have this transaction's own changes.
        ids.extend(&self.tx.changed_passages.ids);
        Ok(ids)
    }

    /// Returns the best passages by keywords and by meaning, with their exact cosines and postings.
    #[instrument(level = "debug", skip_all)]
    pub async fn shortlist<Id: CandidateId>(
        &mut self,
        search: &Search<'_>,
    ) -> Result<Shortlist<Id>> {
        let mut precision = self.first_precision(search.filter);
        loop {
            let scope = self.scope(Id::SOURCE, search.filter, precision).await?;
            let (proposed, keywords) = self.searcher().await?.propose(scope, search).await?;
            let mut shortlist =
                Shortlist { keywords, candidates: Vec::new(), postings: Postings::new() };
            self.add_candidates(&mut shortlist, search, "p.id", &proposed).await?;
            if precision == Precision::Approximate
                && is_mostly_refused(search.filter, proposed.len(), shortlist.candidates.len())
            {
                precision = Precision::Exact;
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
        let tables = self.tx.tables_of(Id::SOURCE);
        sql.cosine(search.embedding).passages_by_key(tables, search.filter, column, keys);
        let mut rows: Vec<CandidateRow<Id>> = sql.fetch_all(self.tx).await?;
        let Shortlist { keywords, candidates, postings } = shortlist;
        rows.retain(|row| candidates.iter().all(|earlier| earlier.passage != row.passage));

        for term in &keywords.terms {
            let hash = TermHash::of(&term.text, Id::SOURCE);
            let holders = postings.entry(term.text.clone()).or_default();
            for row in &rows {
                if let Some(count) = count_in(&row.packed_terms, hash) {
                    holders.push((row.passage, count.into()));
                }
            }
        }
        let scale = search.embedding.map(|embedding| embedding.scale).unwrap_or_default();
        candidates.extend(rows.into_iter().map(|row| Candidate {
            passage: row.passage,
            memory: row.memory,
            length: row.length,
            cosine: row.cosine.map(|cosine| scale.apply(cosine)),
            is_confirmed: row.is_confirmed,
        }));
        Ok(())
    }
}

/// Whether a condition that the index does not know, such as a tag, has refused over half of its proposals.
fn is_mostly_refused(filter: &Filter, proposed: usize, accepted: usize) -> bool {
    2 * accepted < proposed && (needs_memories(filter) || filter.without_noise)
}

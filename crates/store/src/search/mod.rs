//! Reads the search index. Scoring itself is in `teamlore_core::search::recall::ranking`.

pub(crate) mod briefing;
pub(crate) mod passages;
pub(crate) mod reembedding;
pub(crate) mod reindexing;
pub(crate) mod vector_index;

use std::{collections::HashMap, time::Duration};
use tracing::instrument;

use moka::sync::Cache;
use pgvector::HalfVector;
use teamlore_core::{
    Result,
    id::{MemoryId, OrgId},
    memories::Filter,
    search::recall::{
        Embedding,
        ranking::{B, Candidate, Corpus, K1, Keywords, Postings, QueryTerm},
    },
    text::{sha256, terms::Terms},
};

use crate::db::query::Sql;
use crate::{OrgTx, db::transaction::TableNames, memories::filter::needs_memories};

/// How many postings one search reads in full.
const POSTINGS_BUDGET: i64 = 20_000;
const VECTOR_SHORTLIST: usize = 250;
/// A scope of this many times the exact limit is searched through an index.
const HNSW_THRESHOLD: i64 = 5;
const KEYWORD_SHORTLIST: i64 = 200;
/// A term in at most this many passages says something about each of them.
const RARE_TERM_LIMIT: i64 = 200;
/// Counts above this are slow to take and barely move, so they are kept for a minute.
const CACHE_THRESHOLD: i64 = 2_000;

pub(crate) struct Statistics {
    /// Scope sizes, by a hash of the viewer and the filter. Small scopes are quick to count, and
    /// are not cached.
    sizes: Cache<(OrgId, Vec<u8>), Size>,
    /// By the org and the prefix of its terms.
    corpora: Cache<(OrgId, &'static str), Corpus>,
    frequencies: Cache<(OrgId, String), i64>,
}

impl Default for Statistics {
    fn default() -> Self {
        let minute = Duration::from_secs(60);
        Self {
            sizes: Cache::builder().max_capacity(10_000).time_to_live(minute).build(),
            corpora: Cache::builder().max_capacity(10_000).time_to_live(minute).build(),
            frequencies: Cache::builder().max_capacity(100_000).time_to_live(minute).build(),
        }
    }
}

/// How many passages a filter leaves, which decides how they are searched.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Size {
    Small,
    Large,
    Huge,
}

/// What the keyword search finds.
pub struct KeywordCandidates {
    pub keywords: Keywords,
    pub size: Size,
    /// The best passages by keywords, unless all will be scored.
    shortlist: Vec<i64>,
}

pub struct Search<'a> {
    pub filter: &'a Filter,
    pub embedding: Option<&'a Embedding>,
    pub keyword_candidates: &'a KeywordCandidates,
    /// From [`OrgTx::closest_passages`].
    pub closest: &'a [i64],
    /// Memories to score even if neither the keyword nor the vector search shortlists them. They
    /// must pass the filter.
    pub also: &'a [&'a MemoryId],
}

/// What a passage belongs to: a memory's id, or for a commit the passage's own.
pub trait CandidateId:
    for<'r> sqlx::Decode<'r, sqlx::Postgres> + sqlx::Type<sqlx::Postgres>
{
}
impl CandidateId for MemoryId {}
impl CandidateId for i64 {}

/// What the viewer can see any of, so that a search can skip the steps that would find nothing.
#[derive(Clone, Copy)]
pub struct Holdings {
    pub confirmed_memories: bool,
    pub commits: bool,
}

/// Asks for the memories closest to `embedding`.
pub struct NeighbourQuery {
    pub filter: Filter,
    pub embedding: Embedding,
    pub limit: usize,
}

impl Sql {
    /// Adds a query for the passages closest to `embedding`, by Hamming distance between sign bits.
    /// It uses the org's HNSW index if `by_index`, and else scans the covering index.
    fn vector_shortlist(
        &mut self,
        tables: TableNames,
        filter: &Filter,
        embedding: &Embedding,
        by_index: bool,
    ) -> &mut Self {
        self.push("SELECT p.id");
        self.passages_in_scope(tables, filter).and("p.model = ", Some(embedding.model.as_ref()));
        let signs = if by_index {
            vector_index::expression(embedding.vector.len())
        } else {
            "signs".into()
        };
        self.push(format_args!(" ORDER BY {signs} <~> binary_quantize("))
            .push_bind(HalfVector::from_f32_slice(&embedding.vector));
        self.push(format_args!(") LIMIT {VECTOR_SHORTLIST}"));
        self
    }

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
        };
        self
    }
}

impl OrgTx {
    #[instrument(level = "debug", skip_all)]
    pub async fn keyword_candidates(
        &mut self,
        filter: &Filter,
        size: Size,
        terms: Terms,
    ) -> Result<KeywordCandidates> {
        self.reuse_plans(size != Size::Small).await?;
        let keywords = self.keywords(terms).await?;
        let shortlist = if size == Size::Small {
            Vec::new()
        } else {
            self.keyword_shortlist(filter, &keywords).await?
        };
        self.reuse_plans(false).await?;
        Ok(KeywordCandidates { keywords, size, shortlist })
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn holdings(&mut self) -> Result<Holdings> {
        // Asking for the first in an index's order keeps even a cached plan on that index.
        let holdings = sqlx::query_as!(
            Holdings,
            r#"SELECT (SELECT kind FROM memories WHERE org_id = $1 AND status = 'confirmed' ORDER BY kind LIMIT 1) IS NOT NULL AS "confirmed_memories!",
                (SELECT passage_id FROM commits WHERE org_id = $1 ORDER BY passage_id LIMIT 1) IS NOT NULL AS "commits!""#,
            self.org.0
        );
        self.reuse_plans(true).await?;
        Ok(holdings.fetch_one(self.db()).await?)
    }

    /// Weighs a query's terms by the org's own statistics.
    async fn keywords(&mut self, terms: Terms) -> Result<Keywords> {
        let org = self.org;
        let shared = self.shared.clone();
        let cache = &shared.statistics.frequencies;
        let prefix = self.tables().term_prefix;
        let terms = Terms(
            terms.0.into_iter().map(|(term, held)| (format!("{prefix}{term}"), held)).collect(),
        );
        let mut frequencies: HashMap<String, i64> = (terms.0.keys())
            .filter_map(|term| Some((term.clone(), cache.get(&(org, term.clone()))?)))
            .collect();
        let unknown: Vec<&String> =
            terms.0.keys().filter(|it| !frequencies.contains_key(*it)).collect();
        // A rare term is counted among what the viewer sees, or scores would tell of hidden words.
        let mut sql = Sql::new(org, format!(
            "SELECT term, CASE WHEN held > {RARE_TERM_LIMIT} THEN held ELSE (
                SELECT count(*) FROM postings g WHERE g.org_id = $1 AND g.term = counted.term AND EXISTS (
                    SELECT FROM {} p WHERE p.org_id = $1 AND p.id = g.passage_id AND p.current OFFSET 0
                )
            ) END
            FROM (
                SELECT term, count(*) AS held FROM postings g",
self.tables().passages));
        sql.in_org("g").and("term = ANY ", Some(unknown)).push(" GROUP BY term) counted");
        let counted: Vec<(String, i64)> = sql.fetch_all(self).await?;
        for (term, frequency) in counted {
            if frequency > CACHE_THRESHOLD {
                cache.insert((org, term.clone()), frequency);
            }
            frequencies.insert(term, frequency);
        }
        let terms = terms.0.into_iter().map(|(text, occurrence)| QueryTerm {
            frequency: frequencies.get(&text).copied().unwrap_or(0),
            identifier: occurrence.identifier,
            text,
        });
        Ok(Keywords::new(self.corpus().await?, terms.collect()))
    }

    /// Counts what postings count, every passage of the org, so that it is the same for all viewers.
    async fn corpus(&mut self) -> Result<Corpus> {
        let key = (self.org, self.tables().term_prefix);
        if let Some(corpus) = self.shared.statistics.corpora.get(&key) {
            return Ok(corpus);
        }
        let corpus: Corpus = sqlx::query_as!(
            Corpus,
            r#"SELECT count(*) AS "passages!", coalesce(avg(length), 1)::real AS "average_length!"
            FROM postings WHERE org_id = $1 AND term = $2"#,
            self.org.0,
            key.1
        )
        .fetch_one(self.db())
        .await?;
        if corpus.passages > CACHE_THRESHOLD {
            self.shared.statistics.corpora.insert(key, corpus);
        }
        Ok(corpus)
    }

    /// Returns the passages to score: all that are in scope, or for a large scope the keyword and
    /// vector shortlists.
    #[instrument(level = "debug", skip_all)]
    pub async fn candidates<Id: CandidateId>(
        &mut self,
        search: &Search<'_>,
    ) -> Result<Vec<Candidate<Id>>> {
        let mut sql = Sql::new(self.org, "SELECT p.id, p.memory_id, p.length, ");
        sql.cosine(search.embedding).push(", p.status = 'confirmed'");
        if search.keyword_candidates.size == Size::Small {
            sql.passages_in_scope(self.tables(), search.filter);
        } else {
            let shortlist = [&search.keyword_candidates.shortlist[..], search.closest].concat();
            sql.push(format_args!(" FROM {} p", self.tables().passages));
            sql.in_org("p").push(" AND (p.id = ANY (").push_bind(shortlist).push(")");
            if !search.also.is_empty() {
                sql.push(" OR p.current AND p.memory_id = ANY (").push_bind(search.also).push(")");
            }
            sql.push(")");
        }
        let scale = search.embedding.map(|embedding| embedding.scale).unwrap_or_default();
        let candidate =
            |(passage, memory, length, cosine, is_confirmed): (i64, Id, i16, Option<f32>, bool)| {
                Candidate {
                    passage,
                    memory,
                    length,
                    cosine: cosine.map(|cosine| scale.apply(cosine)),
                    is_confirmed,
                }
            };
        let is_by_id = search.keyword_candidates.size != Size::Small && search.also.is_empty();
        let before = self.reuse_plans(is_by_id).await?;
        let found = sql.fetch_all(self).await?;
        self.reuse_plans(before).await?;
        Ok(found.into_iter().map(candidate).collect())
    }

    /// Returns the vector search's shortlist. It is empty without an embedding, or if the scope is
    /// small enough to score in full.
    #[instrument(level = "debug", skip_all)]
    pub async fn closest_passages(
        &mut self,
        filter: &Filter,
        size: Size,
        embedding: Option<&Embedding>,
    ) -> Result<Vec<i64>> {
        let Some(embedding) = embedding.filter(|_| size != Size::Small) else {
            return Ok(Vec::new());
        };
        let mut by_index =
            size == Size::Huge && self.use_vector_index(embedding, VECTOR_SHORTLIST).await?;
        loop {
            let mut sql = Sql::new(self.org, "");
            let found: Vec<i64> = sql
                .vector_shortlist(self.tables(), filter, embedding, by_index)
                .fetch_column(self)
                .await?;
            // The index gives up if the filter rules out nearly all that is close.
            if !std::mem::take(&mut by_index) || found.len() == VECTOR_SHORTLIST {
                return Ok(found);
            }
        }
    }

    /// Returns the closest memories for each query, each with the similarity of its best passage.
    #[instrument(level = "debug", skip_all)]
    pub async fn nearest(
        &mut self,
        probes: &[NeighbourQuery],
    ) -> Result<Vec<Vec<(MemoryId, f32)>>> {
        self.reuse_plans(false).await?;
        let (size, shortlist) = match probes {
            [] => return Ok(Vec::new()),
            [NeighbourQuery { filter, embedding, .. }] => {
                let size = self.size(filter).await?;
                (size, Some(self.closest_passages(filter, size, Some(embedding)).await?))
            }
            _ => (self.size(&Filter::default()).await?, None),
        };
        let mut sql = Sql::new(self.org, "");
        for (at, NeighbourQuery { filter, embedding, limit }) in probes.iter().enumerate() {
            sql.push(if at == 0 { "" } else { " UNION ALL " })
                .push(format_args!("(SELECT {at}, p.memory_id, max("));
            sql.cosine(Some(embedding)).push(")");
            if size != Size::Small {
                sql.push(" FROM passages p");
                sql.in_org("p").push(" AND p.id = ANY (");
                if let Some(shortlist) = &shortlist {
                    sql.push_bind(shortlist).push(")");
                } else {
                    sql.push("ARRAY(");
                    sql.vector_shortlist(self.tables(), filter, embedding, false).push("))");
                }
            } else {
                sql.passages_in_scope(self.tables(), filter)
                    .and("p.model = ", Some(embedding.model.as_ref()));
            }
            sql.push(format_args!(" GROUP BY 2 ORDER BY 3 DESC, 2 LIMIT {limit})"));
        }
        let found: Vec<(i32, MemoryId, f32)> =
            sql.build_query_as().persistent(probes.len() == 1).fetch_all(self.db()).await?;
        let mut nearest = vec![Vec::new(); probes.len()];
        for (at, id, cosine) in found {
            nearest[at as usize].push((id, probes[at as usize].embedding.scale.apply(cosine)));
        }
        Ok(nearest)
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn size(&mut self, filter: &Filter) -> Result<Size> {
        let tables = self.tables();
        let shared = self.shared.clone();
        let filter = Filter { except: None, ..filter.clone() };
        let key =
            (self.org, sha256(format!("{:?} {} {filter:?}", self.credential, tables.passages)));
        if let Some(size) = shared.statistics.sizes.get(&key) {
            return Ok(size);
        }
        let large = shared.exact_scan_limit;
        let mut sql = Sql::new(self.org, "SELECT count(*) FROM (SELECT");
        sql.passages_in_scope(tables, &filter)
            .push(" LIMIT ")
            .push_bind(HNSW_THRESHOLD * large + 1)
            .push(") counted");
        let size = match sql.fetch_value::<i64>(self).await? {
            count if count <= large => return Ok(Size::Small),
            count if count <= HNSW_THRESHOLD * large || tables.passages != "passages" => {
                Size::Large
            }
            _ => Size::Huge,
        };
        shared.statistics.sizes.insert(key, size);
        Ok(size)
    }

    /// Returns the best passages by BM25 over the rarest terms. They are checked against the scope
    /// best first, until enough pass.
    async fn keyword_shortlist(
        &mut self,
        filter: &Filter,
        keywords: &Keywords,
    ) -> Result<Vec<i64>> {
        let corpus = keywords.corpus;
        let (terms, weights): (Vec<&str>, Vec<f32>) = (keywords.rarest(POSTINGS_BUDGET).iter())
            .map(|term| (term.text.as_str(), corpus.weight(term)))
            .unzip();
        let mut sql = Sql::new(
            self.org,
            format!(
                "SELECT passage_id FROM (
                SELECT passage_id,
                    sum(weight * count / (count + {K1} * (1 - {B} + {B} * length::real / "
            ),
        );
        sql.push_bind(corpus.average_length.max(1.0)).push("))) AS bm25 FROM unnest(");
        sql.push_bind(terms).push(", ").push_bind(weights);
        sql.push(") AS wanted (term, weight) JOIN postings g ON g.term = wanted.term");
        sql.in_org("g").push(" GROUP BY 1 ORDER BY 2 DESC OFFSET 0) scored WHERE EXISTS (SELECT");
        sql.passages_in_scope(self.tables(), filter);
        sql.push(format_args!(
            " AND p.id = passage_id OFFSET 0) ORDER BY bm25 DESC LIMIT {KEYWORD_SHORTLIST}"
        ));
        // A condition on the memories' own columns needs a plan that knows its values.
        self.reuse_plans(!needs_memories(filter)).await?;
        sql.fetch_column(self).await
    }

    /// Where the query's terms occur among `candidates`, and perhaps elsewhere.
    #[instrument(level = "debug", skip_all)]
    pub async fn postings<Id>(
        &mut self,
        keywords: &Keywords,
        candidates: &[Candidate<Id>],
    ) -> Result<Postings> {
        let terms: Vec<&str> = keywords.terms.iter().map(|term| term.text.as_str()).collect();
        let in_full: i64 = keywords.terms.iter().map(|term| term.frequency).sum();
        let lookups_are_fewer = in_full > (candidates.len() * terms.len()) as i64;
        let ids =
            lookups_are_fewer.then(|| candidates.iter().map(|it| it.passage).collect::<Vec<_>>());
        let mut sql = Sql::new(
            self.org,
            "SELECT term, array_agg(passage_id), array_agg(count) FROM postings g",
        );
        sql.in_org("g").and("term = ANY ", Some(terms)).and("passage_id = ANY ", ids);
        let rows: Vec<(String, Vec<i64>, Vec<i16>)> =
            sql.push(" GROUP BY term").fetch_all(self).await?;
        Ok(rows
            .into_iter()
            .map(|(term, ids, counts)| (term, ids.into_iter().zip(counts).collect()))
            .collect())
    }
}

//! Finds the memories that are closest to an embedding.

use itertools::Itertools;
use pgvector::HalfVector;
use teamlore_core::{Result, id::MemoryId, memories::Filter, search::recall::Embedding};
use teamlore_index::{Index, Source};
use tracing::instrument;

use super::{Precision, is_mostly_refused};
use crate::{db::query::Sql, search::SearchStore};

/// Asks for the memories closest to `embedding`.
pub struct NeighbourQuery {
    pub filter: Filter,
    pub embedding: Embedding,
    pub limit: usize,
}

/// Each memory with the similarity of its best passage, the closest first.
type Nearest = Vec<(MemoryId, f32)>;

impl NeighbourQuery {
    /// How many passages the index proposes. Several may be of one memory, and PostgreSQL may refuse some.
    fn passages_wanted(&self) -> usize {
        3 * self.limit + 10
    }

    /// Ranks the memories of `passages`, each of which is given as its memory and its cosine.
    fn best_of(&self, passages: impl Iterator<Item = (MemoryId, f32)>) -> Nearest {
        let best_first = passages.sorted_by(|(id, cosine), (other_id, other_cosine)| {
            other_cosine.total_cmp(cosine).then_with(|| id.cmp(other_id))
        });
        let memories = best_first.unique_by(|(id, _)| id.clone()).take(self.limit);
        memories.map(|(id, cosine)| (id, self.embedding.scale.apply(cosine))).collect()
    }
}

impl SearchStore<'_> {
    /// It also finds what this transaction has written.
    #[instrument(level = "debug", skip_all)]
    pub async fn nearest(&mut self, query: &NeighbourQuery) -> Result<Nearest> {
        let NeighbourQuery { filter, embedding, .. } = query;
        let mut precision = self.first_precision(filter);
        loop {
            let scope = self.scope(Source::Memory, filter, precision).await?;
            let wanted = query.passages_wanted();
            let probe = embedding.clone();
            let closest = move |index: &Index| index.closest(&scope, &probe, wanted);
            let proposed = self.searcher().await?.scan(1, closest).await?;
            let ids = [&proposed[..], &self.tx.changed_passages.ids].concat();
            let mut sql = Sql::new(self.tx.org, "SELECT p.memory_id, ");
            sql.cosine(Some(embedding)).passages_by_key(self.tx.tables(), filter, "p.id", ids);
            let found: Vec<(MemoryId, Option<f32>)> = sql.fetch_all(self.tx).await?;
            if precision == Precision::Exact
                || !is_mostly_refused(filter, proposed.len(), found.len())
            {
                let embedded = found.into_iter().filter_map(|(id, cosine)| Some((id, cosine?)));
                return Ok(query.best_of(embedded));
            }
            precision = Precision::Exact;
        }
    }

    /// Answers many queries in one statement. Their filters may hold only what a passage copies from its memory.
    #[instrument(level = "debug", skip_all)]
    pub async fn nearest_to_each(&mut self, queries: &[NeighbourQuery]) -> Result<Vec<Nearest>> {
        let mut probes = Vec::new();
        for query in queries {
            debug_assert!(!super::needs_memories(&query.filter));
            let scope = self.scope(Source::Memory, &query.filter, Precision::Approximate).await?;
            probes.push((scope, query.embedding.clone(), query.passages_wanted()));
        }
        // Each proposed passage goes with the number of its query, which counts from 1 as SQL arrays do.
        let propose = move |index: &Index| {
            let mut numbers = Vec::new();
            let mut ids = Vec::new();
            for (number, (scope, embedding, wanted)) in (1..).zip(&probes) {
                for id in index.closest(scope, embedding, *wanted) {
                    numbers.push(number);
                    ids.push(id);
                }
            }
            (numbers, ids)
        };
        let (numbers, ids): (Vec<i32>, Vec<i64>) =
            self.searcher().await?.scan(queries.len(), propose).await?;
        let models = Vec::from_iter(queries.iter().map(|query| query.embedding.model.as_ref()));
        let vectors = Vec::from_iter(
            queries.iter().map(|query| HalfVector::from_f32_slice(&query.embedding.vector)),
        );
        let found = sqlx::query!(
            r#"SELECT number AS "number!", memory_id AS "id!: MemoryId",
                -(embedding <#> ($5::halfvec[])[number])::real AS "cosine!"
            FROM unnest($2::integer[], $3::bigint[]) AS proposed (number, passage_id),
                LATERAL (
                    SELECT memory_id, embedding FROM passages
                    WHERE org_id = $1 AND id = passage_id AND model = ($4::text[])[number] OFFSET 0
                ) p"#,
            self.tx.org.0,
            &numbers,
            &ids,
            models as _,
            vectors as _
        );
        let found = found.fetch_all(self.tx.db()).await?;
        let mut by_number =
            found.into_iter().map(|row| (row.number, (row.id, row.cosine))).into_group_map();
        let mut answers = Vec::with_capacity(queries.len());
        for (number, query) in (1..).zip(queries) {
            let passages = by_number.remove(&number).unwrap_or_default();
            answers.push(query.best_of(passages.into_iter()));
        }
        Ok(answers)
    }
}

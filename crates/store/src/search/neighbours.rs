//! Finds the memories that are closest to an embedding.

use itertools::Itertools;
use pgvector::HalfVector;
use teamlore_core::{Result, id::MemoryId, memories::Filter, search::recall::Embedding};
use teamlore_index::Index;
use teamlore_index::Source;
use tracing::instrument;

use super::is_mostly_refused;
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
    fn shortlist(&self) -> usize {
        3 * self.limit + 10
    }

    /// Takes each passage's memory and cosine.
    fn best_of(&self, passages: impl Iterator<Item = (MemoryId, f32)>) -> Nearest {
        let best_first = passages.sorted_by(|a, b| b.1.total_cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
        let memories = best_first.unique_by(|(id, _)| id.clone()).take(self.limit);
        memories.map(|(id, cosine)| (id, self.embedding.scale.apply(cosine))).collect()
    }
}

impl SearchStore<'_> {
    /// It also finds what this transaction has written.
    #[instrument(level = "debug", skip_all)]
    pub async fn nearest(&mut self, query: &NeighbourQuery) -> Result<Nearest> {
        let NeighbourQuery { filter, embedding, .. } = query;
        let mut exactly = self.needs_exact_scope(filter);
        loop {
            let scope = self.scope(Source::Memory, filter, exactly).await?;
            let (wanted, probe) = (query.shortlist(), embedding.clone());
            let proposed = self
                .searcher()
                .await?
                .scan(1, move |index| index.closest(&scope, &probe, wanted))
                .await?;
            let ids = [&proposed[..], &self.tx.changed_passages.ids].concat();
            let mut sql = Sql::new(self.tx.org, "SELECT p.memory_id, ");
            sql.cosine(Some(embedding)).passages_by_key(self.tx.tables(), filter, "p.id", ids);
            let found: Vec<(MemoryId, Option<f32>)> = sql.fetch_all(self.tx).await?;
            if exactly || !is_mostly_refused(filter, proposed.len(), found.len()) {
                return Ok(
                    query.best_of(found.into_iter().filter_map(|(id, cosine)| Some((id, cosine?))))
                );
            }
            exactly = true;
        }
    }

    /// Answers many queries in one statement. Their filters may hold only what a passage copies from its memory.
    #[instrument(level = "debug", skip_all)]
    pub async fn nearest_to_each(&mut self, queries: &[NeighbourQuery]) -> Result<Vec<Nearest>> {
        let mut probes = Vec::new();
        for query in queries {
            debug_assert!(!super::needs_memories(&query.filter));
            probes.push((
                self.scope(Source::Memory, &query.filter, false).await?,
                query.embedding.clone(),
                query.shortlist(),
            ));
        }
        let propose = move |index: &Index| {
            let numbered = (1..).zip(&probes).flat_map(|(number, (scope, embedding, wanted))| {
                index.closest(scope, embedding, *wanted).into_iter().map(move |id| (number, id))
            });
            numbered.unzip()
        };
        let (numbers, ids): (Vec<i32>, Vec<i64>) =
            self.searcher().await?.scan(queries.len(), propose).await?;
        let models = Vec::from_iter(queries.iter().map(|it| it.embedding.model.as_ref()));
        let vectors = Vec::from_iter(
            queries.iter().map(|it| HalfVector::from_f32_slice(&it.embedding.vector)),
        );
        let found = sqlx::query!(
            r#"SELECT number AS "number!", memory_id AS "id!: MemoryId",
                -(embedding <#> ($5::halfvec[])[number])::real AS "cosine!"
            FROM unnest($2::integer[], $3::bigint[]) AS proposed (number, passage_id), LATERAL (
                SELECT memory_id, embedding FROM passages WHERE org_id = $1 AND id = passage_id
                    AND model = ($4::text[])[number] OFFSET 0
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
        let answer = |(number, query): (i32, &NeighbourQuery)| {
            query.best_of(by_number.remove(&number).into_iter().flatten())
        };
        Ok((1..).zip(queries).map(answer).collect())
    }
}

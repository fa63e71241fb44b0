//! Writes the search index: passages, their embeddings and their postings.

use std::collections::HashMap;

use pgvector::HalfVector;
use teamlore_core::{
    Result,
    id::MemoryId,
    search::recall::{Embedding, Passage},
    sources::imports::Progress,
    text::terms::Terms,
};

use crate::{Job, OrgTx, memories::filter::Sql};

#[derive(Debug, sqlx::FromRow)]
pub struct Unembedded {
    pub id: i64,
    pub heading: String,
    pub body: String,
}

pub(crate) fn clamped(count: usize) -> i16 {
    count.try_into().unwrap_or(i16::MAX)
}

/// `None` for no passages. All must be of one model.
pub(crate) fn columns(embedded: &[(i64, Embedding)]) -> Option<(&str, Vec<i64>, Vec<HalfVector>)> {
    let (ids, vectors) =
        embedded.iter().map(|(id, it)| (*id, HalfVector::from_f32_slice(&it.vector))).unzip();
    Some((&embedded.first()?.1.model, ids, vectors))
}

impl OrgTx {
    pub(crate) async fn insert_passages(
        &mut self,
        memory: &MemoryId,
        earlier_version: Option<i32>,
        passages: &[Passage],
    ) -> Result<()> {
        let embeddings = passages.iter().map(|passage| passage.embedding.as_ref());
        let lengths: Vec<i16> = passages.iter().map(|it| clamped(it.terms.length())).collect();
        // A passage that an edit left alone keeps its embedding.
        let mut inserted: Vec<(i64, bool)> = sqlx::query_as(
            "INSERT INTO passages (memory_id, version, project_id, visibility, author_id, status, retired,
                expires_at, heading, body, length, model, embedding, signs, terms_version)
            SELECT m.id, coalesce($8, m.version), m.project_id, m.visibility, m.author_id, m.status, m.retired, m.expires_at,
                heading, body, new.length, coalesce(new.model, old.model),
                coalesce(new.embedding, old.embedding), binary_quantize(coalesce(new.embedding, old.embedding)), $9
            FROM unnest($3::text[], $4::text[], $5::smallint[], $6::text[], $7::halfvec[])
                WITH ORDINALITY AS new (heading, body, length, model, embedding, ordinal)
            LEFT JOIN (
                SELECT DISTINCT ON (heading, body) heading, body, model, embedding FROM passages
                WHERE org_id = $1 AND memory_id = $2 AND model IS NOT NULL
            ) old USING (heading, body)
            JOIN memories m ON m.org_id = $1 AND m.id = $2
            ORDER BY ordinal
            RETURNING id, model IS NULL",
        )
        .bind(self.org)
        .bind(memory)
        .bind(passages.iter().map(|passage| passage.heading.as_str()).collect::<Vec<_>>())
        .bind(passages.iter().map(|passage| passage.body.as_str()).collect::<Vec<_>>())
        .bind(&lengths)
        .bind(embeddings.clone().map(|it| it.map(|it| it.model.as_ref())).collect::<Vec<_>>())
        .bind(embeddings.map(|it| it.map(|it| HalfVector::from_f32_slice(&it.vector))).collect::<Vec<_>>())
        .bind(earlier_version)
        .bind(Terms::VERSION)
        .fetch_all(self.db())
        .await?;
        inserted.sort_unstable();

        let terms = inserted.iter().zip(passages).map(|((id, _), passage)| (*id, &passage.terms));
        self.insert_postings(&Vec::from_iter(terms)).await?;
        if inserted.iter().any(|&(_, unembedded)| unembedded) {
            self.request_now(Job::Embed);
        }
        Ok(())
    }

    pub(crate) async fn insert_postings(&mut self, passages: &[(i64, &Terms)]) -> Result<()> {
        let mut ids = vec![];
        let mut terms = vec![];
        let mut counts = vec![];
        let mut sizes = vec![];
        for (id, passage_terms) in passages {
            let length = clamped(passage_terms.length());
            let held = passage_terms.0.iter().map(|(term, held)| (term.as_str(), held.count));
            // Every passage holds the empty term, whose postings give the org's size and mean length.
            for (term, count) in held.chain([("", 0)]) {
                ids.push(*id);
                terms.push(term);
                counts.push(clamped(count.into()));
                sizes.push(length);
            }
        }
        sqlx::query(
            "INSERT INTO postings (org_id, passage_id, term, count, length)
            SELECT $1, * FROM unnest($2::bigint[], $3::text[], $4::smallint[], $5::smallint[])",
        )
        .bind(self.org)
        .bind(ids)
        .bind(terms)
        .bind(counts)
        .bind(sizes)
        .execute(self.db())
        .await?;
        Ok(())
    }

    /// Copies a memory's filter columns to its passages. Those of earlier texts stay, for history.
    pub(crate) async fn sync_passages(&mut self, memory: &MemoryId) -> Result<()> {
        sqlx::query(
            "UPDATE passages p
            SET (current, project_id, visibility, status, retired, expires_at) =
                (p.version = m.indexed_version, m.project_id, m.visibility, m.status, m.retired, m.expires_at)
            FROM memories m
            WHERE m.org_id = $1 AND m.id = $2 AND p.org_id = $1 AND p.memory_id = $2",
        )
        .bind(self.org)
        .bind(memory)
        .execute(self.db())
        .await?;
        Ok(())
    }

    pub async fn passage_bodies(&mut self, ids: &[i64]) -> Result<HashMap<i64, String>> {
        if ids.is_empty() {
            return Ok(HashMap::new());
        }
        let bodies =
            sqlx::query_as("SELECT id, body FROM passages WHERE org_id = $1 AND id = ANY ($2)");
        Ok(bodies.bind(self.org).bind(ids).fetch_all(self.db()).await?.into_iter().collect())
    }

    /// Those of one memory's present text, or any.
    pub async fn unembedded(
        &mut self,
        memory: Option<&MemoryId>,
        limit: i64,
    ) -> Result<Vec<Unembedded>> {
        let mut sql = Sql::new("SELECT id, heading, body FROM passages p");
        sql.in_org("p", self.org).and("current AND memory_id = ", memory);
        sql.push(" AND model IS NULL AND (refused_at IS NULL OR refused_at < clock() - interval '1 day') ORDER BY id LIMIT ").push_bind(limit);
        Ok(sql.build_query_as().fetch_all(self.db()).await?)
    }

    /// Sets aside passages that the embedder refuses, so that the rest go on. They are tried again after a day.
    pub async fn mark_refused(&mut self, ids: &[i64]) -> Result<()> {
        if ids.is_empty() {
            return Ok(());
        }
        sqlx::query(
            "UPDATE passages SET refused_at = clock(), model = NULL, embedding = NULL, signs = NULL
             WHERE org_id = $1 AND id IN (
                 SELECT id FROM passages WHERE org_id = $1 AND id = ANY ($2) FOR NO KEY UPDATE SKIP LOCKED
             )",
).bind(self.org).bind(ids).execute(self.db()).await?;
        Ok(())
    }

    pub async fn has_refused_passages(&mut self) -> Result<bool> {
        let any = sqlx::query_scalar(
            "SELECT EXISTS (SELECT FROM passages WHERE org_id = $1 AND model IS NULL AND refused_at IS NOT NULL)",
        );
        Ok(any.bind(self.org).fetch_one(self.db()).await?)
    }

    pub async fn progress(&mut self, memory: &MemoryId) -> Result<Progress> {
        let progress = sqlx::query_as(
            "SELECT count(*) AS passages, count(model) AS embedded FROM passages
            WHERE org_id = $1 AND memory_id = $2 AND current",
        );
        Ok(progress.bind(self.org).bind(memory).fetch_one(self.db()).await?)
    }

    /// What stands for a memory in comparisons: its first passage's embedding, if it has one yet.
    pub async fn embeddings_of(
        &mut self,
        memories: &[&MemoryId],
    ) -> Result<HashMap<MemoryId, Embedding>> {
        let first = sqlx::query_as(
            "SELECT * FROM (
                SELECT DISTINCT ON (memory_id) memory_id, model, embedding::real[] FROM passages
                WHERE org_id = $1 AND memory_id = ANY ($2) AND current ORDER BY memory_id, id
            ) first WHERE model IS NOT NULL",
        );
        let first: Vec<(MemoryId, String, Vec<f32>)> =
            first.bind(self.org).bind(memories).fetch_all(self.db()).await?;
        Ok(first
            .into_iter()
            .map(|(id, model, vector)| (id, Embedding { model: model.into(), vector }))
            .collect())
    }

    pub async fn embedding_of(&mut self, memory: &MemoryId) -> Result<Option<Embedding>> {
        Ok(self.embeddings_of(&[memory]).await?.remove(memory))
    }

    /// Rows that an edit has locked are left for the next round, so the two never deadlock.
    pub async fn set_embeddings(&mut self, embedded: &[(i64, Embedding)]) -> Result<()> {
        let Some((model, ids, vectors)) = columns(embedded) else { return Ok(()) };
        sqlx::query(
            "UPDATE passages p SET refused_at = NULL, model = $2, embedding = new.embedding, signs = binary_quantize(new.embedding)
            FROM unnest($3::bigint[], $4::halfvec[]) AS new (id, embedding)
            WHERE p.org_id = $1 AND p.id = new.id AND p.id IN (
                SELECT id FROM passages WHERE org_id = $1 AND id = ANY ($3) FOR NO KEY UPDATE SKIP LOCKED
            )",
        )
        .bind(self.org)
        .bind(model)
        .bind(ids)
        .bind(vectors)
        .execute(self.db())
        .await?;
        Ok(())
    }
}

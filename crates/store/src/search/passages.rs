//! Writes passages, with their embeddings and terms. Each change is noted, for the indexes in memory.

use std::collections::HashMap;

use pgvector::HalfVector;
use teamlore_core::{
    Result,
    id::MemoryId,
    search::{
        recall::{Embedding, Passage},
        vectors::Scale,
    },
    sources::imports::Progress,
    text::terms::Terms,
};
use teamlore_index::{Source, pack};
use tracing::instrument;

use crate::{
    Job, OrgTx,
    db::{query::Sql, rows::from_columns, subject::subject},
};

#[derive(Debug)]
pub struct Unembedded {
    pub id: i64,
    pub heading: String,
    pub body: String,
}

from_columns!(Unembedded { id, heading, body });

/// The `length` column of a passage that has these terms. It is a `smallint`.
pub(crate) fn stored_length(terms: &Terms) -> i16 {
    terms.length().try_into().unwrap_or(i16::MAX)
}

/// The embeddings of some passages, as a statement binds them.
pub(crate) struct EmbeddingColumns<'a> {
    pub model: &'a str,
    pub ids: Vec<i64>,
    pub vectors: Vec<HalfVector>,
}

impl<'a> EmbeddingColumns<'a> {
    /// Returns `None` if there are no embeddings. All must be of one model.
    pub fn of(embedded: &'a [(i64, Embedding)]) -> Option<Self> {
        let (_, first) = embedded.first()?;
        let (ids, vectors) =
            embedded.iter().map(|(id, embedding)| (*id, half_vector(embedding))).unzip();
        Some(Self { model: &first.model, ids, vectors })
    }
}

fn half_vector(embedding: &Embedding) -> HalfVector {
    HalfVector::from_f32_slice(&embedding.vector)
}

subject!(PassageStore, OrgTx::passages);

impl PassageStore<'_> {
    /// Stores the passages of a memory's present text, or of the text of its `earlier_version`.
    pub(crate) async fn insert(
        &mut self,
        memory: &MemoryId,
        earlier_version: Option<i32>,
        passages: &[Passage],
    ) -> Result<()> {
        let embeddings = passages.iter().map(|passage| passage.embedding.as_ref());
        let models =
            Vec::from_iter(embeddings.clone().map(|embedding| Some(embedding?.model.as_ref())));
        let vectors = Vec::from_iter(embeddings.map(|embedding| embedding.map(half_vector)));
        let headings = Vec::from_iter(passages.iter().map(|passage| passage.heading.as_str()));
        let bodies = Vec::from_iter(passages.iter().map(|passage| passage.body.as_str()));
        let lengths = Vec::from_iter(passages.iter().map(|passage| stored_length(&passage.terms)));
        let terms =
            Vec::from_iter(passages.iter().map(|passage| pack(&passage.terms, Source::Memory)));
        // A passage that an edit left alone keeps its embedding.
        let inserted = sqlx::query!(
            r#"INSERT INTO passages (org_id, memory_id, version, project_id, visibility, author_id, status,
                retired, expires_at, kind, heading, body, length, terms, model, embedding, terms_version)
            SELECT $1, m.id, coalesce($8, m.version), m.project_id, m.visibility, m.author_id, m.status,
                m.retired, m.expires_at, m.kind, heading, body, new.length, terms,
                coalesce(new.model, old.model), coalesce(new.embedding, old.embedding), $9
            FROM unnest($3::text[], $4::text[], $5::smallint[], $6::text[], $7::halfvec[], $10::bytea[])
                WITH ORDINALITY AS new (heading, body, length, model, embedding, terms, ordinal)
            LEFT JOIN (
                SELECT DISTINCT ON (heading, body) heading, body, model, embedding FROM passages
                WHERE org_id = $1 AND memory_id = $2 AND model IS NOT NULL
            ) old USING (heading, body)
            JOIN memories m ON m.org_id = $1 AND m.id = $2 ORDER BY ordinal
            RETURNING id, model IS NULL AS "is_unembedded!""#,
            self.tx.org.0,
            memory as _,
            headings as _,
            bodies as _,
            &lengths,
            models as _,
            vectors as _,
            earlier_version,
            Terms::VERSION,
            &terms
        );
        let inserted = inserted.fetch_all(self.tx.db()).await?;
        self.tx.changed_passages.ids.extend(inserted.iter().map(|row| row.id));
        if inserted.iter().any(|row| row.is_unembedded) {
            self.tx.schedule_now(Job::Embed);
        }
        Ok(())
    }

    /// Gives a memory's first passage the terms of its new labels. No other passage holds them.
    pub(crate) async fn relabel(&mut self, memory: &MemoryId, labels: &str) -> Result<()> {
        // `id + 0` keeps the planner from walking all passages in the order of their ids.
        let first = sqlx::query_as!(
            Unembedded,
            "SELECT id, heading, body FROM passages
            WHERE org_id = $1
                AND id = (SELECT min(id + 0) FROM passages WHERE org_id = $1 AND memory_id = $2 AND current)",
            self.tx.org.0,
            memory as _
        );
        let Some(first) = first.fetch_optional(self.tx.db()).await? else { return Ok(()) };
        let terms = Terms::of_passage(&first.heading, &first.body, labels);
        self.replace_terms(&[(first.id, terms)], Source::Memory).await
    }

    /// Replaces the terms of each passage, by its id.
    pub async fn replace_terms(&mut self, passages: &[(i64, Terms)], source: Source) -> Result<()> {
        let ids = Vec::from_iter(passages.iter().map(|(id, _)| *id));
        let replace = sqlx::query!(
            "UPDATE passages p SET length = new.length, terms = new.terms, terms_version = $5
            FROM unnest($2::bigint[], $3::smallint[], $4::bytea[]) AS new (id, length, terms)
            WHERE p.org_id = $1 AND p.id = new.id AND p.id = ANY ($2)",
            self.tx.org.0,
            &ids,
            &Vec::from_iter(passages.iter().map(|(_, terms)| stored_length(terms))),
            &Vec::from_iter(passages.iter().map(|(_, terms)| pack(terms, source))),
            Terms::VERSION
        );
        replace.execute(self.tx.db()).await?;
        self.tx.changed_passages.ids.extend(ids);
        Ok(())
    }

    /// Copies a memory's filter columns to those of its passages that differ. Those of earlier texts stay, for history.
    pub(crate) async fn sync(&mut self, memory: &MemoryId) -> Result<()> {
        let sync = sqlx::query_scalar!(
            "UPDATE passages p
            SET (current, project_id, visibility, status, retired, expires_at, kind) =
                (p.version = m.indexed_version, m.project_id, m.visibility, m.status, m.retired, m.expires_at,
                    m.kind)
            FROM memories m
            WHERE m.org_id = $1 AND m.id = $2 AND p.org_id = $1 AND p.memory_id = $2
                AND (p.current, p.project_id, p.visibility, p.status, p.retired, p.expires_at, p.kind)
                    IS DISTINCT FROM (p.version = m.indexed_version, m.project_id, m.visibility, m.status,
                        m.retired, m.expires_at, m.kind)
            RETURNING p.id",
            self.tx.org.0,
            memory as _
        );
        let changed = sync.fetch_all(self.tx.db()).await?;
        self.tx.changed_passages.ids.extend(changed);
        Ok(())
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn bodies(&mut self, ids: &[i64]) -> Result<HashMap<i64, String>> {
        if ids.is_empty() {
            return Ok(HashMap::new());
        }
        let bodies = sqlx::query!(
            "SELECT id, body FROM passages WHERE org_id = $1 AND id = ANY ($2)",
            self.tx.org.0,
            ids
        );
        let rows = bodies.fetch_all(self.tx.db()).await?;
        Ok(rows.into_iter().map(|row| (row.id, row.body)).collect())
    }

    /// Returns for each memory its first passage that holds one of `texts`, or else its first.
    #[instrument(level = "debug", skip_all)]
    pub async fn naming(
        &mut self,
        memories: &[MemoryId],
        texts: &[String],
    ) -> Result<Vec<(MemoryId, i64)>> {
        let passages = sqlx::query!(
            r#"SELECT DISTINCT ON (memory_id) memory_id AS "memory_id!: MemoryId", id FROM passages
            WHERE org_id = $1 AND memory_id = ANY ($2) AND current
            ORDER BY memory_id,
                EXISTS (SELECT FROM unnest($3::text[]) text WHERE strpos(body, text) > 0) DESC, id"#,
            self.tx.org.0,
            memories as _,
            texts
        );
        Ok(passages.map(|row| (row.memory_id, row.id)).fetch_all(self.tx.db()).await?)
    }

    /// Returns each passage of a memory's present text: its id, and the text if it is within `reach`
    /// passages of `matched` or of the end.
    #[instrument(level = "debug", skip_all)]
    pub async fn around(
        &mut self,
        memory: &MemoryId,
        matched: i64,
        reach: i64,
    ) -> Result<Vec<(i64, Option<String>)>> {
        let passages = sqlx::query!(
            "SELECT id,
                CASE WHEN bool_or(id = $3) OVER near OR count(*) OVER later <= $4 THEN body END AS body
            FROM passages
            WHERE org_id = $1 AND memory_id = $2 AND current
            WINDOW near AS (ORDER BY id ROWS BETWEEN $4 PRECEDING AND $4 FOLLOWING),
                later AS (ORDER BY id DESC)
            ORDER BY id",
            self.tx.org.0,
            memory as _,
            matched,
            reach
        );
        Ok(passages.map(|row| (row.id, row.body)).fetch_all(self.tx.db()).await?)
    }

    /// Returns up to `limit` passages that wait for an embedding, only of the present texts of `memories`
    /// if given.
    #[instrument(level = "debug", skip_all)]
    pub async fn unembedded(
        &mut self,
        memories: Option<&[MemoryId]>,
        limit: i64,
    ) -> Result<Vec<Unembedded>> {
        let mut sql = Sql::new(self.tx.org, "SELECT id, heading, body FROM passages p");
        sql.in_org("p").and("current AND memory_id = ANY ", memories);
        sql.push(
            " AND model IS NULL AND (refused_at IS NULL OR refused_at < clock() - interval '1 day')
            ORDER BY memory_id IS NULL, id LIMIT ",
        )
        .push_bind(limit);
        sql.fetch_all(self.tx).await
    }

    /// Sets aside passages that the embedder refuses, so that the rest go on. They are tried again after a day.
    #[instrument(level = "debug", skip_all)]
    pub async fn mark_refused(&mut self, ids: &[i64]) -> Result<()> {
        if ids.is_empty() {
            return Ok(());
        }
        let mark = sqlx::query!(
            "UPDATE passages SET refused_at = clock(), model = NULL, embedding = NULL
            WHERE org_id = $1 AND id IN (
                SELECT id FROM passages WHERE org_id = $1 AND id = ANY ($2) FOR NO KEY UPDATE SKIP LOCKED
            )",
            self.tx.org.0,
            ids
        );
        mark.execute(self.tx.db()).await?;
        self.tx.changed_passages.ids.extend(ids);
        Ok(())
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn has_refused(&mut self) -> Result<bool> {
        let any = sqlx::query_scalar!(
            r#"SELECT EXISTS
                (SELECT FROM passages WHERE org_id = $1 AND model IS NULL AND refused_at IS NOT NULL)
                AS "any!""#,
            self.tx.org.0
        );
        Ok(any.fetch_one(self.tx.db()).await?)
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn progress(&mut self, memory: &MemoryId) -> Result<Progress> {
        let progress = sqlx::query_as!(
            Progress,
            r#"SELECT count(*) AS "passages!", count(model) AS "embedded!" FROM passages
            WHERE org_id = $1 AND memory_id = $2 AND current"#,
            self.tx.org.0,
            memory as _
        );
        Ok(progress.fetch_one(self.tx.db()).await?)
    }

    /// What stands for a memory in comparisons: its first passage's embedding, if it has one yet.
    /// `scale` gives the scale for a model's vector of a text.
    #[instrument(level = "debug", skip_all)]
    pub async fn embeddings_of(
        &mut self,
        memories: &[&MemoryId],
        scale: impl Fn(&str, &str) -> Scale,
    ) -> Result<HashMap<MemoryId, Embedding>> {
        let first = sqlx::query!(
            r#"SELECT memory_id AS "id!: MemoryId", model AS "model!", embedding AS "vector!: HalfVector",
                body
            FROM (
                SELECT DISTINCT ON (memory_id) memory_id, model, body, embedding FROM passages
                WHERE org_id = $1 AND memory_id = ANY ($2) AND current ORDER BY memory_id, id
            ) first
            WHERE model IS NOT NULL"#,
            self.tx.org.0,
            memories as _
        );
        let mut embeddings = HashMap::new();
        for row in first.fetch_all(self.tx.db()).await? {
            let embedding = Embedding {
                scale: scale(&row.model, &row.body),
                model: row.model.into(),
                vector: row.vector.as_slice().iter().map(|value| value.to_f32()).collect(),
            };
            embeddings.insert(row.id, embedding);
        }
        Ok(embeddings)
    }

    /// Rows that an edit has locked are left for the next round, so the two never deadlock.
    #[instrument(level = "debug", skip_all)]
    pub async fn set_embeddings(&mut self, embedded: &[(i64, Embedding)]) -> Result<()> {
        let Some(EmbeddingColumns { model, ids, vectors }) = EmbeddingColumns::of(embedded) else {
            return Ok(());
        };
        let update = sqlx::query!(
            "UPDATE passages p SET refused_at = NULL, model = $2, embedding = new.embedding
            FROM unnest($3::bigint[], $4::halfvec[]) AS new (id, embedding)
            WHERE p.org_id = $1 AND p.id = new.id AND p.id IN (
                SELECT id FROM passages WHERE org_id = $1 AND id = ANY ($3) FOR NO KEY UPDATE SKIP LOCKED
            )",
            self.tx.org.0,
            model,
            &ids,
            vectors as _
        );
        update.execute(self.tx.db()).await?;
        self.tx.changed_passages.ids.extend(ids);
        Ok(())
    }
}

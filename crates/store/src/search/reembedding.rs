//! Moving an org's vectors to another model: the new ones are gathered aside, then put in place at once.

use serde::Serialize;
use teamlore_core::{Result, search::recall::Embedding};
use tracing::instrument;

use crate::{OrgTx, Unembedded, WriteTx, db::subject::subject, search::passages::EmbeddingColumns};

/// How many of an org's passages one model has embedded.
#[derive(Serialize)]
pub struct Coverage {
    pub passages: i64,
    /// The passages that the model has embedded, whether or not those vectors are in use yet.
    pub done: i64,
}

subject!(ReembeddingStore, OrgTx::reembedding);

impl ReembeddingStore<'_> {
    /// Returns the model of the org's vectors. It reads only the oldest, since a change of model
    /// replaces them all at once.
    #[instrument(level = "debug", skip_all)]
    pub async fn model_in_use(&mut self) -> Result<Option<String>> {
        let model = sqlx::query_scalar!(
            r#"SELECT model AS "model!" FROM passages WHERE org_id = $1 AND model IS NOT NULL
            ORDER BY id LIMIT 1"#,
            self.tx.org.0
        );
        Ok(model.fetch_optional(self.tx.db()).await?)
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn coverage(&mut self, model: &str) -> Result<Coverage> {
        let coverage = sqlx::query_as!(
            Coverage,
            r#"SELECT count(*) AS "passages!",
                count(*) FILTER (WHERE model = $2
                    OR id IN (SELECT passage_id FROM next_embeddings WHERE org_id = $1 AND model = $2))
                    AS "done!"
            FROM passages WHERE org_id = $1 AND refused_at IS NULL"#,
            self.tx.org.0,
            model
        );
        Ok(coverage.fetch_one(self.tx.db()).await?)
    }

    /// Returns the next passages to embed again with `model`, after the last one whose new vector
    /// is waiting.
    #[instrument(level = "debug", skip_all)]
    pub async fn embedded_by_another(
        &mut self,
        model: &str,
        limit: i64,
    ) -> Result<Vec<Unembedded>> {
        let next = sqlx::query_as!(
            Unembedded,
            "SELECT id, heading, body FROM passages
            WHERE org_id = $1 AND model <> $2
                AND id > (SELECT coalesce(max(passage_id), 0) FROM next_embeddings
                    WHERE org_id = $1 AND model = $2)
            ORDER BY id LIMIT $3",
            self.tx.org.0,
            model,
            limit
        );
        Ok(next.fetch_all(self.tx.db()).await?)
    }

    /// Keeps new vectors aside, until [`WriteTx::switch_embeddings`] puts them into use.
    #[instrument(level = "debug", skip_all)]
    pub async fn stage(&mut self, embedded: &[(i64, Embedding)]) -> Result<()> {
        let Some(EmbeddingColumns { model, ids, vectors }) = EmbeddingColumns::of(embedded) else {
            return Ok(());
        };
        let stage = sqlx::query!(
            "INSERT INTO next_embeddings (org_id, model, passage_id, embedding)
            SELECT $1, $2, id, new.embedding
            FROM unnest($3::bigint[], $4::halfvec[]) AS new (id, embedding) JOIN passages p USING (id)
            WHERE p.org_id = $1
            ON CONFLICT DO NOTHING",
            self.tx.org.0,
            model,
            &ids,
            vectors as _
        );
        stage.execute(self.tx.db()).await?;
        Ok(())
    }
}

impl WriteTx {
    /// Puts the waiting vectors of `model` into use. Returns whether there were any.
    #[instrument(level = "debug", skip_all)]
    pub async fn switch_embeddings(&mut self, model: &str) -> Result<bool> {
        let switch = sqlx::query!(
            "WITH n AS (DELETE FROM next_embeddings WHERE org_id = $1 AND model = $2 RETURNING *)
            UPDATE passages p SET model = n.model, embedding = n.embedding FROM n
            WHERE p.org_id = $1 AND p.id = n.passage_id",
            self.org.0,
            model
        );
        let has_switched = switch.execute(self.db()).await?.rows_affected() > 0;
        self.changed_passages.is_all |= has_switched;
        Ok(has_switched)
    }
}

//! Moving an org's vectors to another model: the new ones are gathered aside, then put in place at once.

use serde::Serialize;
use teamlore_core::{Result, search::recall::Embedding};

use crate::{OrgTx, Unembedded, WriteTx, memories::filter::Sql, search::passages::columns};

/// Counts of an org's passages, as they stand towards one model.
#[derive(Serialize, sqlx::FromRow)]
pub struct Coverage {
    pub passages: i64,
    /// Those that it has embedded, whether or not they are in use yet.
    pub done: i64,
}

impl OrgTx {
    /// That of the oldest vector, since a change of model replaces them all at once.
    pub async fn model_in_use(&mut self) -> Result<Option<String>> {
        let model = sqlx::query_scalar(
            "SELECT model FROM passages WHERE org_id = $1 AND model IS NOT NULL ORDER BY id LIMIT 1",
        );
        Ok(model.bind(self.org).fetch_optional(self.db()).await?)
    }

    pub async fn coverage(&mut self, model: &str) -> Result<Coverage> {
        let coverage = sqlx::query_as(
            "SELECT count(*) AS passages,
                count(*) FILTER (WHERE model = $2 OR id IN (SELECT passage_id FROM next_embeddings WHERE model = $2)) AS done
            FROM passages WHERE org_id = $1 AND refused_at IS NULL",
);
        Ok(coverage.bind(self.org).bind(model).fetch_one(self.db()).await?)
    }

    /// The next passages that another model embedded, after the last whose new vector is waiting.
    pub async fn embedded_by_another(
        &mut self,
        model: &str,
        limit: i64,
    ) -> Result<Vec<Unembedded>> {
        let mut sql = Sql::new("SELECT id, heading, body FROM passages p");
        sql.in_org("p", self.org)
            .and("model <> ", Some(model))
            .push(" AND id > (SELECT coalesce(max(passage_id), 0) FROM next_embeddings n");
        sql.in_org("n", self.org)
            .and("n.model = ", Some(model))
            .push(") ORDER BY id LIMIT ")
            .push_bind(limit);
        Ok(sql.build_query_as().fetch_all(self.db()).await?)
    }

    pub async fn stage_embeddings(&mut self, embedded: &[(i64, Embedding)]) -> Result<()> {
        let Some((model, ids, vectors)) = columns(embedded) else { return Ok(()) };
        let stage = sqlx::query(
            "INSERT INTO next_embeddings (model, passage_id, embedding)
            SELECT $2, id, new.embedding FROM unnest($3::bigint[], $4::halfvec[]) AS new (id, embedding) JOIN passages p USING (id)
            WHERE p.org_id = $1 ON CONFLICT DO NOTHING",
        );
        stage.bind(self.org).bind(model).bind(ids).bind(vectors).execute(self.db()).await?;
        Ok(())
    }
}

impl WriteTx {
    /// Returns whether any were waiting.
    pub async fn switch_embeddings(&mut self, model: &str) -> Result<bool> {
        let switch = sqlx::query(
            "WITH n AS (DELETE FROM next_embeddings WHERE org_id = $1 AND model = $2 RETURNING *)
            UPDATE passages p SET model = n.model, embedding = n.embedding, signs = binary_quantize(n.embedding)
            FROM n WHERE p.org_id = $1 AND p.id = n.passage_id",
        );
        Ok(switch.bind(self.org).bind(model).execute(self.db()).await?.rows_affected() > 0)
    }
}

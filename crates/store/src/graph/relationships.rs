//! Relationships between entities. One is seen by those who see both of its ends.

use sqlx::types::Json;
use teamlore_core::{
    Result,
    activity::events::EventKind,
    graph::{Entity, Relationship},
    id::EntityId,
    memories::ProjectScope,
};
use tracing::instrument;

use crate::{
    OrgTx,
    db::{query::Sql, rows::from_columns, subject::subject},
};

const SELECT_RELATIONSHIP: &str = r#"
    SELECT r.from_id AS "from", f.name AS from_name, r.kind, r.to_id AS "to", t.name AS to_name, r.strength,
        r.metadata
    FROM relationships r JOIN entities f ON f.org_id = $1 AND f.id = r.from_id
    JOIN entities t ON t.org_id = $1 AND t.id = r.to_id"#;

from_columns!(Relationship { from, from_name, kind, to, to_name, strength, metadata: json });

subject!(RelationshipStore, OrgTx::relationships);

impl RelationshipStore<'_> {
    #[instrument(level = "debug", skip_all)]
    pub async fn find(
        &mut self,
        from: &EntityId,
        kind: &str,
        to: &EntityId,
    ) -> Result<Option<Relationship>> {
        let mut sql = Sql::new(self.tx.org, SELECT_RELATIONSHIP);
        sql.in_org("r")
            .and("from_id = ", Some(from))
            .and("r.kind = ", Some(kind))
            .and("to_id = ", Some(to));
        sql.fetch_optional(self.tx).await
    }

    /// Returns the strongest relationships that have one of `ids` at an end, and both ends in scope.
    #[instrument(level = "debug", skip_all)]
    pub async fn around(
        &mut self,
        ids: &[&EntityId],
        project_scope: &ProjectScope,
        limit: u32,
    ) -> Result<Vec<Relationship>> {
        let mut sql = Sql::new(self.tx.org, SELECT_RELATIONSHIP);
        sql.in_org("r").entity_in("f", project_scope).entity_in("t", project_scope);
        sql.push(" AND (from_id = ANY (").push_bind(ids).push(") OR to_id = ANY (").push_bind(ids);
        sql.push(")) ORDER BY strength DESC, f.position, t.position, r.kind LIMIT ")
            .push_bind(i64::from(limit));
        sql.fetch_all(self.tx).await
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn save(&mut self, subject: &Entity, relationship: &Relationship) -> Result<()> {
        let save = sqlx::query!(
            "INSERT INTO relationships (org_id, from_id, kind, to_id, strength, metadata)
            VALUES ($1, $2, $3, $4, $5, $6)
            ON CONFLICT (org_id, from_id, kind, to_id) DO UPDATE SET strength = $5, metadata = $6",
            self.tx.org.0,
            relationship.from as _,
            relationship.kind,
            relationship.to as _,
            relationship.strength,
            Json(&relationship.metadata) as _
        );
        save.execute(self.tx.db()).await?;
        self.tx.entities().record_change(EventKind::EntityRelated, subject, None);
        Ok(())
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn delete(&mut self, subject: &Entity, relationship: &Relationship) -> Result<()> {
        let delete = sqlx::query!(
            "DELETE FROM relationships WHERE org_id = $1 AND from_id = $2 AND kind = $3 AND to_id = $4",
            self.tx.org.0,
            relationship.from as _,
            relationship.kind,
            relationship.to as _
        );
        delete.execute(self.tx.db()).await?;
        self.tx.entities().record_change(EventKind::EntityUnrelated, subject, None);
        Ok(())
    }
}

//! Relationships between entities. One is seen by those who see both of its ends.

use sqlx::types::Json;
use teamlore_core::{
    Result,
    activity::events::EventKind,
    graph::{Entity, Relationship},
    id::EntityId,
    memories::ProjectScope,
};

use crate::{OrgTx, memories::filter::Sql};

const SELECT_RELATIONSHIP: &str = r#"
    SELECT r.from_id AS "from", f.name AS from_name, r.kind, r.to_id AS "to", t.name AS to_name, r.strength, r.metadata
    FROM relationships r
    JOIN entities f ON f.org_id = r.org_id AND f.id = r.from_id
    JOIN entities t ON t.org_id = r.org_id AND t.id = r.to_id"#;

impl OrgTx {
    pub async fn relationship(
        &mut self,
        from: &EntityId,
        kind: &str,
        to: &EntityId,
    ) -> Result<Option<Relationship>> {
        let mut sql = Sql::new(SELECT_RELATIONSHIP);
        sql.in_org("r", self.org)
            .and("from_id = ", Some(from))
            .and("r.kind = ", Some(kind))
            .and("to_id = ", Some(to));
        Ok(sql.build_query_as().fetch_optional(self.db()).await?)
    }

    /// The `most` strongest that have one of `ids` at an end, and both ends in `place`.
    pub async fn relationships(
        &mut self,
        ids: &[&EntityId],
        project_scope: &ProjectScope,
        limit: u32,
    ) -> Result<Vec<Relationship>> {
        let mut sql = Sql::new(SELECT_RELATIONSHIP);
        sql.in_org("r", self.org).entity_in("f", project_scope).entity_in("t", project_scope);
        sql.push(" AND (from_id = ANY (").push_bind(ids).push(") OR to_id = ANY (").push_bind(ids);
        sql.push(")) ORDER BY strength DESC, f.position, t.position, r.kind LIMIT ")
            .push_bind(i64::from(limit));
        Ok(sql.build_query_as().fetch_all(self.db()).await?)
    }

    pub async fn save_relationship(&mut self, subject: &Entity, it: &Relationship) -> Result<()> {
        let save = sqlx::query(
            "INSERT INTO relationships (from_id, kind, to_id, strength, metadata) VALUES ($1, $2, $3, $4, $5)
            ON CONFLICT (org_id, from_id, kind, to_id) DO UPDATE SET strength = $4, metadata = $5",
        );
        let save = save.bind(&it.from).bind(&it.kind).bind(&it.to).bind(it.strength);
        save.bind(Json(&it.metadata)).execute(self.db()).await?;
        self.record_entity_change(EventKind::EntityRelated, subject, None);
        Ok(())
    }

    pub async fn delete_relationship(&mut self, subject: &Entity, it: &Relationship) -> Result<()> {
        let delete = sqlx::query(
            "DELETE FROM relationships WHERE (org_id, from_id, kind, to_id) = ($1, $2, $3, $4)",
        );
        delete.bind(self.org).bind(&it.from).bind(&it.kind).bind(&it.to).execute(self.db()).await?;
        self.record_entity_change(EventKind::EntityUnrelated, subject, None);
        Ok(())
    }
}

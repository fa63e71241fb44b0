//! What a reviewer needs to know about memories, read for a whole page at once.

use std::collections::HashMap;

use serde::Deserialize;
use teamlore_core::{Result, anchors::BrokenAnchor, feedback::Remark, id::MemoryId, review::Vote};

use crate::{OrgTx, filter::Sql, votes::votes_where};

#[derive(Clone, Default, sqlx::FromRow)]
pub struct Dossier {
    #[sqlx(json)]
    pub conflicts: Vec<Conflict>,
    #[sqlx(json)]
    pub broken_anchors: Vec<BrokenAnchor>,
    /// The votes that call its present text wrong.
    #[sqlx(json)]
    pub objections: Vec<Remark>,
    /// On its present version.
    #[sqlx(json)]
    pub votes: Vec<Vote>,
}

#[derive(Clone, Deserialize)]
pub struct Conflict {
    pub other_id: MemoryId,
    pub similarity: Option<f64>,
    pub note: Option<String>,
}

#[derive(sqlx::FromRow)]
struct Row {
    id: MemoryId,
    #[sqlx(flatten)]
    dossier: Dossier,
}

impl OrgTx {
    pub async fn dossiers(&mut self, ids: &[&MemoryId]) -> Result<HashMap<MemoryId, Dossier>> {
        let its = "it.org_id = m.org_id AND it.memory_id = m.id";
        let mut sql = Sql::new(format!(
            "SELECT m.id, {} AS votes,
                (SELECT coalesce(jsonb_agg(it ORDER BY other_id), '[]') FROM open_conflicts it WHERE {its}) AS conflicts,
                (SELECT coalesce(jsonb_agg(it ORDER BY key), '[]') FROM broken_anchors it WHERE {its}) AS broken_anchors,
                (
                    SELECT coalesce(jsonb_agg(it ORDER BY created_at), '[]') FROM (
                        SELECT *, member_id AS member, (SELECT name FROM members WHERE id = member_id) FROM standing_feedback
                    ) it WHERE {its} AND vote = 'wrong'
                ) AS objections
            FROM memories m",
            votes_where("v.org_id = m.org_id AND v.memory_id = m.id AND v.version = m.version"),
        ));
        sql.in_org("m", self.org).and("m.id = ANY ", Some(ids));
        let rows: Vec<Row> = sql.build_query_as().fetch_all(self.db()).await?;
        Ok(rows.into_iter().map(|row| (row.id, row.dossier)).collect())
    }

    pub async fn dossier(&mut self, id: &MemoryId) -> Result<Dossier> {
        Ok(self.dossiers(&[id]).await?.remove(id).unwrap_or_default())
    }
}

//! What a reviewer needs to know about memories, read for a whole page at once.

use std::collections::HashMap;

use serde::Deserialize;
use teamlore_core::{
    Result,
    code::anchors::BrokenAnchor,
    id::MemoryId,
    memories::{Anchor, changes::Vote, feedback::Remark},
};
use tracing::instrument;

use crate::{
    db::{query::Sql, rows::from_columns},
    memories::history::votes_where,
    review::queue::QueueStore,
};

#[derive(Clone, Default)]
pub struct ReviewDetails {
    pub conflicts: Vec<Conflict>,
    pub broken_anchors: Vec<BrokenAnchor>,
    /// The anchors that the default branch's last report found to hold.
    pub holding_anchors: Vec<Anchor>,
    /// The votes that call the memory's current text wrong.
    pub objections: Vec<Remark>,
    /// The votes on the memory's current version.
    pub votes: Vec<Vote>,
}

#[derive(Clone, Deserialize)]
pub struct Conflict {
    pub other_id: MemoryId,
    pub similarity: Option<f64>,
    pub note: Option<String>,
}

struct Row {
    id: MemoryId,
    details: ReviewDetails,
}

from_columns!(ReviewDetails {
    conflicts: json,
    broken_anchors: json,
    holding_anchors: json,
    objections: json,
    votes: json
});
from_columns!(Row { id, details: nested });

impl QueueStore<'_> {
    #[instrument(level = "debug", skip_all)]
    pub async fn details_of_each(
        &mut self,
        ids: &[&MemoryId],
    ) -> Result<HashMap<MemoryId, ReviewDetails>> {
        let of_this_memory = "it.org_id = $1 AND it.memory_id = m.id";
        let votes = votes_where(
            "v.org_id = $1 AND v.memory_id = m.id AND v.version = m.version AND NOT v.undone",
        );
        let mut sql = Sql::new(
            self.tx.org,
            format!(
                "SELECT m.id, {votes} AS votes,
                    (SELECT coalesce(jsonb_agg(it ORDER BY other_id), '[]') FROM open_conflicts it
                        WHERE {of_this_memory}) AS conflicts,
                    (SELECT coalesce(jsonb_agg(it ORDER BY key), '[]') FROM broken_anchors it
                        WHERE {of_this_memory}) AS broken_anchors,
                    (SELECT coalesce(jsonb_agg(anchor), '[]') FROM seen_anchors it
                        WHERE {of_this_memory} AND broken IS NULL) AS holding_anchors,
                    (
                        SELECT coalesce(jsonb_agg(it ORDER BY created_at), '[]') FROM (
                            SELECT *, member_id AS member,
                                (SELECT name FROM members WHERE org_id = $1 AND id = member_id)
                            FROM standing_feedback WHERE org_id = $1
                        ) it
                        WHERE {of_this_memory} AND vote = 'wrong'
                    ) AS objections
                FROM memories m"
            ),
        );
        sql.in_org("m").and("m.id = ANY ", Some(ids));
        let rows: Vec<Row> = sql.fetch_all(self.tx).await?;
        Ok(rows.into_iter().map(|row| (row.id, row.details)).collect())
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn details(&mut self, id: &MemoryId) -> Result<ReviewDetails> {
        Ok(self.details_of_each(&[id]).await?.remove(id).unwrap_or_default())
    }
}

//! What waits for review, and in what order.

use teamlore_core::{
    Result,
    id::{MemoryId, OrgId},
    memories::{Filter, Life, Place, Visibility},
    page::{Page, Window},
    review::{ItemType, ReviewQueue},
    usage::QueueHealth,
};

use crate::{Tx, filter::Sql, page_of};

#[derive(Debug, sqlx::FromRow)]
pub struct Waiting {
    pub id: String,
    pub item_type: ItemType,
    /// The memory, or the first that the proposal names.
    pub memory_id: MemoryId,
}

/// Conflicts, then what members called wrong, then the most recalled, then the oldest. As one
/// number it is also a cursor, which skips nothing when earlier items are decided.
const RANK: &str = "
    (CASE WHEN in_conflict THEN 0 WHEN disputed THEN 1 ELSE 2 END::bigint << 60)
    | ((65535 - least(recalls, 65535)) << 44) | (position * 2 + (item_type = 'proposal')::integer)";

impl Sql {
    /// `FROM … WHERE …` for the items that pass the queue's filters.
    fn waiting(&mut self, org: OrgId, queue: &ReviewQueue, place: Place) -> &mut Self {
        let filter = Filter { visibility: Some(Visibility::Team), ..queue.filter(place) };
        self.push(
            " FROM (
            SELECT m.id, CASE m.status WHEN 'draft' THEN 'draft' ELSE 'conflict' END AS item_type,
                ARRAY[m.id] AS memory_ids, m.position, m.author_id, m.created_at
            FROM memories m",
        );
        self.where_memories(org, &filter).push(
            " AND (m.status = 'draft' OR m.id IN (
                SELECT memory_id FROM open_conflicts c JOIN memories o ON o.org_id = c.org_id AND o.id = other_id
                WHERE forward AND o.status = 'confirmed' AND o.visibility = 'team' AND NOT EXISTS (
                    SELECT FROM open_proposals p WHERE p.memory_ids @> ARRAY[memory_id, other_id]
                )
            ))
            UNION ALL
            SELECT p.id, 'proposal', p.memory_ids, p.position, p.author_id, p.created_at FROM open_proposals p",
        );
        // One that rides on a draft is shown with that draft.
        self.in_org("p", org).push(
            " AND NOT (p.on_confirmation AND EXISTS (
                SELECT FROM memories s WHERE s.org_id = p.org_id AND s.id = p.successor_id AND s.status = 'draft'
            )) AND EXISTS (SELECT FROM memories m",
        );
        self.where_memories(org, &Filter { life: Life::Any, visibility: None, ..filter }).push(
            " AND m.id = ANY (p.memory_ids))
            ) item, LATERAL (SELECT
                memory_ids && ARRAY(SELECT memory_id FROM open_conflicts) AS in_conflict,
                memory_ids && ARRAY(
                    SELECT memory_id FROM feedback f JOIN memories m ON m.org_id = f.org_id AND m.id = f.memory_id
                    WHERE vote = 'wrong' AND f.version >= m.indexed_version
                ) AS disputed,
                (SELECT coalesce(max(recall_count), 0) FROM memory_usage WHERE memory_id = ANY (memory_ids)) AS recalls
            ) signals WHERE true",
        );
        self.and("item_type = ", queue.item_type).and("author_id = ", queue.author.as_ref());
        self.and("in_conflict = ", queue.conflicts.then_some(true))
    }
}

impl Tx {
    pub async fn queue(
        &mut self,
        queue: &ReviewQueue,
        place: Place,
        window: Window,
    ) -> Result<Page<Waiting>> {
        let mut sql = Sql::new(format!(
            "SELECT * FROM (SELECT id, item_type, memory_ids[1] AS memory_id, {RANK} AS position"
        ));
        sql.waiting(self.org, queue, place).push(" OFFSET 0) ranked WHERE true");
        sql.paged("position", false, window);
        Ok(page_of(window, sql.build_query_as().fetch_all(self.db()).await?))
    }

    pub async fn queue_health(&mut self, place: Place) -> Result<QueueHealth> {
        let mut sql = Sql::new(
            "SELECT count(*) FILTER (WHERE item_type = 'draft') AS drafts,
                count(*) FILTER (WHERE item_type = 'proposal') AS proposals,
                max(days) AS oldest_days, percentile_disc(0.5) WITHIN GROUP (ORDER BY days) AS median_days
            FROM (SELECT item_type, round(extract(epoch FROM clock() - created_at) / 86400, 1)::float8 AS days",
        );
        sql.waiting(self.org, &ReviewQueue::default(), place).push(") aged");
        Ok(sql.build_query_as().fetch_one(self.db()).await?)
    }
}

//! What waits for review, and in what order.

use chrono::{DateTime, Utc};
use teamlore_core::{
    Result,
    code::notes,
    id::MemoryId,
    memories::{Filter, Liveness, ProjectScope, Visibility},
    page::{Page, PageRequest},
    review::{ItemType, QueueHealth, ReviewQueue},
};
use tracing::instrument;

use crate::db::rows::from_columns;
use crate::{OrgTx, db::query::Sql};

#[derive(Debug)]
pub struct Waiting {
    pub id: String,
    pub item_type: ItemType,
    /// The memory, or the first that the proposal names.
    pub memory_id: MemoryId,
}

from_columns!(Waiting { id, item_type, memory_id });
from_columns!(QueueHealth { drafts, proposals, stale, in_conflict, all, oldest_days, median_days });

/// The queue's sort key: merged items, then conflicts, then what is stale or called wrong, then the
/// most recalled, then the oldest. It is one number, so it also serves as a cursor that skips
/// nothing when earlier items are decided.
const RANK: &str = "
    (CASE WHEN merged THEN 0 WHEN in_conflict THEN 1 WHEN disputed THEN 2 ELSE 3 END::bigint << 60)
    | ((65535 - least(recalls, 65535)) << 44) | (position * 2 + (item_type = 'proposal')::integer)";

/// When an item began to wait: when it was proposed, became a team draft, or was first doubted.
const WAITING_SINCE: &str = "
    coalesce(CASE item_type
        WHEN 'draft' THEN (
            SELECT max(replaced_at) FROM memory_versions v
            WHERE v.org_id = $1 AND v.id = item.id AND (status <> 'draft' OR visibility <> 'team')
        )
        WHEN 'conflict' THEN (
            SELECT min(created_at) FROM links l WHERE l.org_id = $1 AND from_id = item.id AND kind = 'contradicts' AND NOT settled
        )
        WHEN 'stale' THEN (
            SELECT min((broken->>'since')::timestamptz) FROM broken_anchors a WHERE a.org_id = $1 AND a.memory_id = item.id
        )
        WHEN 'disputed' THEN least(
            (SELECT min(created_at) FROM standing_feedback f WHERE f.org_id = $1 AND f.memory_id = item.id AND vote = 'wrong'),
            (SELECT max(created_at) FROM votes v WHERE v.org_id = $1 AND v.memory_id = item.id AND verdict <> 'confirmed' AND NOT undone)
        )
    END, created_at)";

impl Sql {
    /// An item's sort key on a page that follows others. What may have moved up the queue since the
    /// first page was `started` goes last instead, so that the cursor cannot have passed it.
    fn rank_since(&mut self, started: Option<DateTime<Utc>>) -> &mut Self {
        if started.is_none() {
            return self.push(RANK);
        }
        self.push("CASE WHEN memory_id IN (WITH started (at) AS (SELECT ").push_bind(started).push(format_args!(
            ")
                SELECT memory_id FROM memory_usage, started WHERE org_id = $1 AND last_seen_at > at
                UNION SELECT memory_id FROM feedback, started WHERE org_id = $1 AND vote = 'wrong' AND created_at > at
                UNION SELECT memory_id FROM broken_anchors, started WHERE org_id = $1 AND (broken->>'since')::timestamptz > at
                UNION SELECT unnest(ARRAY[from_id, to_id]) FROM links, started WHERE org_id = $1 AND kind = 'contradicts' AND created_at > at
            ) THEN (4::bigint << 60) | (position * 2 + (item_type = 'proposal')::integer) ELSE {RANK} END"
        ))
    }
    /// `FROM … WHERE …` for the items that pass the queue's filters.
    fn waiting(&mut self, queue: &ReviewQueue, project_scope: ProjectScope) -> &mut Self {
        let filter = Filter { visibility: Some(Visibility::Team), ..queue.filter(project_scope) };
        self.push(
            " FROM (WITH
            conflicts AS MATERIALIZED (SELECT memory_id, other_id, forward FROM open_conflicts WHERE org_id = $1),
            proposals AS MATERIALIZED (
                SELECT id, memory_ids, successor_id, on_confirmation, position, author_id, created_at FROM open_proposals
                WHERE org_id = $1
            ),
            disputed AS MATERIALIZED (
                SELECT memory_id FROM standing_feedback WHERE org_id = $1 AND vote = 'wrong'
                UNION SELECT memory_id FROM votes v
                JOIN memories m ON (m.org_id, m.id, m.version) = (v.org_id, memory_id, v.version)
                WHERE v.org_id = $1 AND verdict IN ('draft', 'rejected') AND NOT undone
            ),
            stale AS MATERIALIZED (SELECT memory_id FROM broken_anchors WHERE org_id = $1),
            unsettled AS MATERIALIZED (
                SELECT memory_id FROM (
                    SELECT memory_id, other_id FROM conflicts WHERE forward
                    EXCEPT SELECT memory_ids[side], memory_ids[3 - side] FROM proposals, generate_series(1, 2) side
                ) pairs JOIN memories o ON o.org_id = $1 AND o.id = other_id WHERE o.status = 'confirmed' AND o.visibility = 'team'
            ),
            items AS (
                SELECT m.id, m.id AS memory_id, 1 AS place, m.position, m.author_id, m.created_at, CASE
                    WHEN m.status = 'draft' THEN 'draft'
                    WHEN m.id IN (SELECT * FROM unsettled) THEN 'conflict'
                    WHEN m.id IN (SELECT * FROM stale) THEN 'stale' ELSE 'disputed'
                END AS item_type
                FROM memories m",
        );
        // A proposal that is linked to a draft is shown with that draft.
        self.where_memories(&filter).push(
            " AND (m.status = 'draft' OR m.id IN (SELECT * FROM unsettled)
                    OR m.id IN (SELECT * FROM disputed UNION SELECT * FROM stale EXCEPT SELECT unnest(memory_ids) FROM proposals))
                UNION ALL
                SELECT p.id, named.id, named.place, p.position, p.author_id, p.created_at, 'proposal'
                FROM proposals p, unnest(memory_ids) WITH ORDINALITY AS named (id, place)
                WHERE NOT (p.on_confirmation AND (SELECT status FROM memories WHERE org_id = $1 AND id = p.successor_id) = 'draft')
                    AND EXISTS (SELECT FROM memories m",
        );
        self.where_memories(&Filter { liveness: Liveness::Any, visibility: None, ..filter }).push(
            " AND m.id = named.id OFFSET 0)
            )
            SELECT id, item_type, position, author_id, created_at, (array_agg(memory_id ORDER BY place))[1] AS memory_id,
                bool_or(memory_id IN (SELECT memory_id FROM conflicts)) AS in_conflict,
                bool_or(memory_id IN (SELECT * FROM disputed UNION SELECT * FROM stale)) AS disputed,
                bool_or(memory_id IN (SELECT * FROM stale UNION SELECT memory_id FROM outdated_imports WHERE org_id = $1)) AS is_stale,
                id IN (SELECT id FROM merged_items WHERE org_id = $1) AS merged,
                coalesce(max(recall_count), 0) AS recalls
            FROM items LEFT JOIN (SELECT memory_id, recall_count FROM memory_usage WHERE org_id = $1) usage USING (memory_id) GROUP BY 1, 2, 3, 4, 5
            ) item WHERE true",
        );
        // A merged proposal does not bring the other proposals for its memory into the group.
        let is_merged_group = |group: &&str| [notes::MERGED_GROUP, notes::FOLDER].contains(group);
        self.and("merged = ", queue.group.as_deref().filter(is_merged_group).map(|_| true));
        match queue.item_type {
            Some(ItemType::Stale) => self.push(" AND is_stale"),
            item_type => self.and("item_type = ", item_type),
        };
        self.and("author_id = ", queue.author.as_ref());
        self.and(
            "coalesce((SELECT branch FROM proposals WHERE org_id = $1 AND id = item.id), (SELECT branch FROM memories WHERE org_id = $1 AND id = item.id)) = ",
            queue.branch.as_ref(),
        );
        if let Some(path) = &queue.path {
            self.push(
                " AND EXISTS (SELECT FROM memories m, jsonb_array_elements(m.anchors) anchor",
            );
            self.in_org("m")
                .push(" AND m.id = item.memory_id AND starts_with(anchor->>'path' || '/', ");
            self.push_bind(format!(
                "{}/",
                path.trim().trim_start_matches("./").trim_end_matches('/')
            ))
            .push("))");
        }
        self.and("in_conflict = ", queue.conflicts.then_some(true))
    }
}

impl OrgTx {
    #[instrument(level = "debug", skip_all)]
    pub async fn queue(
        &mut self,
        queue: &ReviewQueue,
        project_scope: ProjectScope,
        started: Option<DateTime<Utc>>,
        page_request: PageRequest,
    ) -> Result<Page<Waiting>> {
        let mut sql = Sql::new(self.org, "SELECT * FROM (SELECT id, item_type, memory_id, ");
        sql.rank_since(started).push(" AS position");
        sql.waiting(queue, project_scope).push(" OFFSET 0) ranked WHERE true");
        sql.paged("position", false, page_request);
        sql.fetch_page(self, page_request).await
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn queue_health(
        &mut self,
        queue: &ReviewQueue,
        project_scope: ProjectScope,
    ) -> Result<QueueHealth> {
        let mut sql = Sql::new(self.org, format!(
            "SELECT count(*) FILTER (WHERE item_type = 'draft') AS drafts,
                count(*) FILTER (WHERE item_type = 'proposal') AS proposals,
                count(*) FILTER (WHERE is_stale) AS stale,
                count(*) FILTER (WHERE in_conflict) AS in_conflict, count(*) AS \"all\",
                max(days) AS oldest_days, percentile_disc(0.5) WITHIN GROUP (ORDER BY days) AS median_days
            FROM (SELECT item_type, in_conflict, is_stale, round(extract(epoch FROM clock() - {WAITING_SINCE}) / 86400, 1)::float8 AS days",
        ));
        sql.waiting(queue, project_scope).push(" OFFSET 0) aged");
        sql.fetch_one(self).await
    }
}

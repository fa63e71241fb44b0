//! What waits for review, and in what order.

use chrono::{DateTime, Utc};
use teamlore_core::{
    Result,
    code::files,
    id::MemoryId,
    memories::{Filter, Liveness, ProjectScope, Status, Visibility},
    page::{Page, PageRequest},
    review::{ItemType, QueueHealth, ReviewQueue},
};
use tracing::instrument;

use crate::{
    OrgTx,
    db::{
        query::{Order, Sql},
        rows::from_columns,
        subject::subject,
    },
};

#[derive(Debug)]
pub struct Waiting {
    pub id: String,
    pub item_type: ItemType,
    /// The memory, or the first that the proposal names.
    pub memory_id: MemoryId,
}

from_columns!(Waiting { id, item_type, memory_id });
from_columns!(QueueHealth { drafts, proposals, stale, in_conflict, all, oldest_days, median_days });

// An item's rank is its sort key, and the lowest comes first. It is one number, so it also serves as a
// cursor that skips nothing when earlier items are decided. From its highest bits to its lowest:
//
// | Bits     | Hold                                  | So that                                   |
// |----------|---------------------------------------|-------------------------------------------|
// | 60 to 62 | its urgency, one of the five below    | the most urgent come first                |
// | 44 to 59 | `MAX_RECALLS` less its recalls        | among those, the most recalled come first |
// | 1 to 43  | its `position`                        | among those, the oldest come first        |
// | 0        | 1 for a proposal, and 0 for a memory  | two with the same position do not tie     |
const URGENCY_SHIFT: u32 = 60;
const RECALLS_SHIFT: u32 = 44;
/// The most recalls that fit their 16 bits. More count as this many.
const MAX_RECALLS: i64 = 65_535;
/// One for a memory, and one for a proposal.
const RANKS_PER_POSITION: i64 = 2;

// The urgencies.
const MERGED: i64 = 0;
const IN_CONFLICT: i64 = 1;
/// It is stale, or was called wrong.
const DISPUTED: i64 = 2;
const ORDINARY: i64 = 3;
/// It may have moved up the queue since the first page was read. It goes last instead, so that the
/// cursor cannot have passed it.
const MOVED: i64 = 4;

/// The rank of an ordinary draft that was never recalled, before its position is added.
const UNRECALLED_DRAFT_RANK: i64 = ORDINARY << URGENCY_SHIFT | MAX_RECALLS << RECALLS_SHIFT;

/// Returns the SQL for the rank of an item that [`Sql::waiting`] finds.
fn rank() -> String {
    let urgency = format!(
        "CASE WHEN merged THEN {MERGED}
            WHEN in_conflict THEN {IN_CONFLICT}
            WHEN disputed THEN {DISPUTED}
            ELSE {ORDINARY} END"
    );
    let recalls = format!("({MAX_RECALLS} - least(recalls, {MAX_RECALLS}))");
    let age = format!("(position * {RANKS_PER_POSITION} + (item_type = 'proposal')::integer)");
    format!(
        "CASE WHEN has_moved THEN ({MOVED}::bigint << {URGENCY_SHIFT}) | {age}
            ELSE ({urgency}::bigint << {URGENCY_SHIFT}) | ({recalls} << {RECALLS_SHIFT}) | {age} END"
    )
}

/// When an item began to wait: when it was proposed, became a team draft, or was first doubted.
const WAITING_SINCE: &str = "
    coalesce(CASE item_type
        WHEN 'draft' THEN CASE WHEN version = 1 THEN updated_at ELSE (
            SELECT max(replaced_at) FROM memory_versions v
            WHERE v.org_id = $1 AND v.id = item.id AND (status <> 'draft' OR visibility <> 'team')
        ) END
        WHEN 'conflict' THEN (
            SELECT min(created_at) FROM links l
            WHERE l.org_id = $1 AND from_id = item.id AND kind = 'contradicts' AND NOT settled
        )
        WHEN 'stale' THEN (
            SELECT min((broken->>'since')::timestamptz) FROM broken_anchors a
            WHERE a.org_id = $1 AND a.memory_id = item.id
        )
        WHEN 'disputed' THEN least(
            (SELECT min(created_at) FROM standing_feedback f
                WHERE f.org_id = $1 AND f.memory_id = item.id AND vote = 'wrong'),
            (SELECT max(created_at) FROM votes v
                WHERE v.org_id = $1 AND v.memory_id = item.id AND verdict <> 'confirmed' AND NOT undone)
        )
    END, created_at)";

/// An age is given to a tenth of a day.
const SECONDS_IN_TENTH_OF_DAY: u32 = 8_640;

/// One page of the queue.
#[derive(Clone, Copy)]
struct QueuePage {
    request: PageRequest,
    /// When the first page was read, if this is a later one.
    started: Option<DateTime<Utc>>,
}

impl Sql {
    /// Adds the sets of memories and proposals that stand out. All are small beside the drafts.
    ///
    /// `unsettled` has the memories whose `contradicts` link points to a confirmed team memory, unless a
    /// proposal's first two memories are that pair.
    /// `moved` has those that may have moved up the queue since `started`.
    fn with_what_stands_out(&mut self, started: Option<DateTime<Utc>>) -> &mut Self {
        self.push(
            "WITH
            conflicts AS MATERIALIZED
                (SELECT memory_id, other_id FROM open_conflicts WHERE org_id = $1 AND forward),
            conflicting AS (SELECT unnest(ARRAY[memory_id, other_id]) AS memory_id FROM conflicts),
            proposed AS MATERIALIZED (
                SELECT id, memory_ids, successor_id, on_confirmation, position, author_id, created_at
                FROM open_proposals WHERE org_id = $1
            ),
            disputed AS MATERIALIZED (
                SELECT memory_id FROM standing_feedback WHERE org_id = $1 AND vote = 'wrong'
                UNION SELECT memory_id
                FROM votes v JOIN memories m ON m.org_id = $1 AND m.id = memory_id AND m.version = v.version
                WHERE v.org_id = $1 AND verdict IN ('draft', 'rejected') AND NOT undone
            ),
            stale AS MATERIALIZED (SELECT memory_id FROM broken_anchors WHERE org_id = $1),
            merged AS MATERIALIZED (SELECT id FROM merged_items WHERE org_id = $1),
            unsettled AS MATERIALIZED (
                SELECT memory_id FROM (
                    SELECT memory_id, other_id FROM conflicts
                    EXCEPT SELECT memory_ids[side], memory_ids[3 - side]
                    FROM proposed, generate_series(1, 2) side
                ) pairs JOIN memories o ON o.org_id = $1 AND o.id = other_id
                WHERE o.status = 'confirmed' AND o.visibility = 'team'
            ),
            moved AS MATERIALIZED (",
        );
        // On the first page, nothing has moved.
        let Some(started) = started else {
            return self.push("SELECT '' AS memory_id WHERE false)");
        };
        self.push("WITH started (at) AS (SELECT ").push_bind(started).push(
            ")
                SELECT memory_id FROM memory_usage, started WHERE org_id = $1 AND last_seen_at > at
                UNION SELECT memory_id FROM feedback, started
                    WHERE org_id = $1 AND vote = 'wrong' AND created_at > at
                UNION SELECT memory_id FROM broken_anchors, started
                    WHERE org_id = $1 AND (broken->>'since')::timestamptz > at
                UNION SELECT unnest(ARRAY[from_id, to_id]) FROM links, started
                    WHERE org_id = $1 AND kind = 'contradicts' AND created_at > at
            )",
        )
    }

    /// Adds the ids of the memories that may be on a page: all that stand out, and of the other drafts
    /// the next most recalled and the next oldest. So a page costs the same however many drafts wait.
    fn on_page(&mut self, drafts: &Filter, page: PageRequest) -> &mut Self {
        let after = page.after.unwrap_or(0);
        let rows = page.rows_to_fetch();
        self.push(format_args!(
            "WITH standing_out AS (
                SELECT * FROM conflicting UNION SELECT * FROM disputed UNION SELECT * FROM stale
                UNION SELECT * FROM merged UNION SELECT * FROM moved
            )
            SELECT * FROM standing_out UNION (SELECT id FROM (
                SELECT m.id, ({ORDINARY}::bigint << {URGENCY_SHIFT})
                    | (({MAX_RECALLS} - least(recall_count, {MAX_RECALLS})) << {RECALLS_SHIFT})
                    | (m.position * {RANKS_PER_POSITION}) AS rank
                FROM memories m JOIN memory_usage u ON u.org_id = $1 AND u.memory_id = m.id"
        ));
        self.where_memories(drafts)
            .push(" AND m.id NOT IN (SELECT * FROM standing_out)) recalled WHERE rank > ");
        self.push_bind(after)
            .push(" ORDER BY rank LIMIT ")
            .push_bind(rows)
            .push(") UNION (SELECT m.id FROM memories m");
        // This is negative until the cursor reaches the drafts that were never recalled, so all of them pass.
        let after_position =
            after.saturating_sub(UNRECALLED_DRAFT_RANK).div_euclid(RANKS_PER_POSITION);
        self.where_memories(drafts).and("m.position > ", Some(after_position));
        self.push(
            " AND m.id NOT IN (SELECT * FROM standing_out)
                AND NOT EXISTS
                    (SELECT FROM memory_usage u WHERE u.org_id = $1 AND u.memory_id = m.id OFFSET 0)
            ORDER BY m.position LIMIT ",
        );
        self.push_bind(rows).push(")")
    }

    /// `FROM … WHERE …` for the items that pass the queue's filters. With a `page`, it may leave out those of other pages.
    fn waiting(
        &mut self,
        queue: &ReviewQueue,
        project_scope: ProjectScope,
        page: Option<QueuePage>,
    ) -> &mut Self {
        let filter = Filter { visibility: Some(Visibility::Team), ..queue.filter(project_scope) };
        self.push(" FROM (").with_what_stands_out(page.and_then(|page| page.started));
        self.waiting_memories(queue, &filter, page);
        self.waiting_proposals(filter);
        self.select_items().push(") item WHERE true");
        self.matching_items(queue)
    }

    /// Adds the set `of_memories`: the drafts, and the memories that are in conflict, stale or disputed.
    fn waiting_memories(
        &mut self,
        queue: &ReviewQueue,
        filter: &Filter,
        page: Option<QueuePage>,
    ) -> &mut Self {
        self.push(
            ", of_memories AS (
                SELECT m.id, m.id AS memory_id, m.version, m.position, m.author_id, m.created_at,
                    m.updated_at,
                    CASE
                        WHEN m.status = 'draft' THEN 'draft'
                        WHEN m.id IN (SELECT * FROM unsettled) THEN 'conflict'
                        WHEN m.id IN (SELECT * FROM stale) THEN 'stale'
                        ELSE 'disputed'
                    END AS item_type
                FROM memories m",
        );
        self.where_memories(filter);
        // `on_page` does not know these filters, and might choose only drafts that they then leave out.
        let has_item_filter = queue.branch.is_some()
            || queue.path.is_some()
            || queue.changed_by.is_some()
            || queue.item_type == Some(ItemType::Stale);
        if let Some(page) = page
            && !has_item_filter
        {
            let drafts = Filter {
                status: Some(Status::Draft),
                author: queue.author.clone(),
                ..filter.clone()
            };
            self.push(" AND m.id = ANY (ARRAY(").on_page(&drafts, page.request).push("))");
        }
        self.push(
            " AND (m.status = 'draft' OR m.id IN (SELECT * FROM unsettled)
                OR m.id IN (SELECT * FROM disputed UNION SELECT * FROM stale
                    EXCEPT SELECT unnest(memory_ids) FROM proposed))
            )",
        )
    }

    /// Adds the set `of_proposals`: a row for each memory that an open proposal names and `filter` passes.
    fn waiting_proposals(&mut self, filter: Filter) -> &mut Self {
        // A proposal that is linked to a draft is shown with that draft.
        self.push(
            ", of_proposals AS (
                SELECT p.id, named.id AS memory_id, named.place, p.position, p.author_id, p.created_at
                FROM proposed p, unnest(memory_ids) WITH ORDINALITY AS named (id, place)
                WHERE NOT (p.on_confirmation
                        AND (SELECT status FROM memories WHERE org_id = $1 AND id = p.successor_id) = 'draft')
                    AND EXISTS (SELECT FROM memories m",
        );
        self.where_memories(&Filter { liveness: Liveness::Any, visibility: None, ..filter });
        self.push(" AND m.id = named.id OFFSET 0) )")
    }

    /// Adds the query that makes one item of each waiting memory and proposal, with what ranks it.
    fn select_items(&mut self) -> &mut Self {
        let in_conflict = "memory_id IN (SELECT * FROM conflicting)";
        let disputed = "memory_id IN (SELECT * FROM disputed UNION SELECT * FROM stale)";
        let is_stale = "memory_id IN
                (SELECT * FROM stale UNION SELECT memory_id FROM outdated_imports WHERE org_id = $1)";
        let recalls = "(SELECT recall_count FROM memory_usage u
                WHERE u.org_id = $1 AND u.memory_id = it.memory_id)";
        self.push(format_args!(
            " SELECT *, id IN (SELECT * FROM merged) AS merged,
                memory_id IN (SELECT * FROM moved) AS has_moved
            FROM (
                SELECT id, item_type, version, position, author_id, created_at, updated_at, memory_id,
                    {in_conflict} AS in_conflict, {disputed} AS disputed, {is_stale} AS is_stale,
                    coalesce({recalls}, 0) AS recalls
                FROM of_memories it
                UNION ALL SELECT id, 'proposal', 1, position, author_id, created_at, created_at,
                    (array_agg(memory_id ORDER BY place))[1], bool_or({in_conflict}), bool_or({disputed}),
                    bool_or({is_stale}), coalesce(max({recalls}), 0)
                FROM of_proposals it GROUP BY id, position, author_id, created_at
            ) both_sorts "
        ))
    }

    /// Adds the conditions on an `item` that `queue` asks for.
    fn matching_items(&mut self, queue: &ReviewQueue) -> &mut Self {
        // A merged proposal does not bring the other proposals for its memory into the group.
        if let Some(group) = queue.group.as_deref()
            && [files::MERGED_GROUP, files::FOLDER].contains(&group)
        {
            self.and("merged = ", Some(true));
        }
        match queue.item_type {
            Some(ItemType::Stale) => self.push(" AND is_stale"),
            item_type => self.and("item_type = ", item_type),
        };
        self.and("author_id = ", queue.author.as_ref());
        self.and(
            "coalesce((SELECT branch FROM proposals WHERE org_id = $1 AND id = item.id),
                (SELECT branch FROM memories WHERE org_id = $1 AND id = item.id)) = ",
            queue.branch.as_ref(),
        );
        if let Some(author) = &queue.changed_by {
            self.push(" AND item.memory_id IN (SELECT memory_id FROM broken_anchors a").in_org("a");
            self.push(" AND lower(broken->>'changed_by') = lower(")
                .push_bind(author.trim())
                .push("))");
        }
        if let Some(path) = &queue.path {
            // With a slash after both, `src/a` matches itself and `src/a/b`, but not `src/ab`.
            let path = path.trim().trim_start_matches("./").trim_end_matches('/');
            self.push(
                " AND EXISTS (SELECT FROM memories m, jsonb_array_elements(m.anchors) anchor",
            );
            self.in_org("m").push(
                " AND m.id = item.memory_id
                    AND starts_with(split_part(anchor->>'path', '#', 1) || '/', ",
            );
            self.push_bind(format!("{path}/")).push("))");
        }
        self.and("in_conflict = ", queue.conflicts.then_some(true))
    }
}

subject!(QueueStore, OrgTx::queue);

impl QueueStore<'_> {
    #[instrument(level = "debug", skip_all)]
    pub async fn list(
        &mut self,
        queue: &ReviewQueue,
        project_scope: ProjectScope,
        started: Option<DateTime<Utc>>,
        page_request: PageRequest,
    ) -> Result<Page<Waiting>> {
        let mut sql = Sql::new(self.tx.org, "SELECT * FROM (SELECT id, item_type, memory_id, ");
        sql.push(format_args!("{} AS position", rank()));
        sql.waiting(queue, project_scope, Some(QueuePage { request: page_request, started }))
            .push(" OFFSET 0) ranked WHERE true");
        sql.paged("position", Order::Ascending, page_request);
        sql.fetch_page(self.tx, page_request).await
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn count(
        &mut self,
        queue: &ReviewQueue,
        project_scope: ProjectScope,
    ) -> Result<QueueHealth> {
        let select = format!(
            "SELECT count(*) FILTER (WHERE item_type = 'draft') AS drafts,
                count(*) FILTER (WHERE item_type = 'proposal') AS proposals,
                count(*) FILTER (WHERE is_stale) AS stale,
                count(*) FILTER (WHERE in_conflict) AS in_conflict, count(*) AS \"all\",
                max(days) AS oldest_days,
                percentile_disc(0.5) WITHIN GROUP (ORDER BY days) AS median_days
            FROM (SELECT item_type, in_conflict, is_stale,
                round(date_part('epoch', (SELECT clock()) - {WAITING_SINCE}) / {SECONDS_IN_TENTH_OF_DAY})
                    / 10 AS days"
        );
        let mut sql = Sql::new(self.tx.org, select);
        sql.waiting(queue, project_scope, None).push(" OFFSET 0) aged");
        sql.fetch_one(self.tx).await
    }
}

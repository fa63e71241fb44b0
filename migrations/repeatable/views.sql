-- Every view. They are dropped before migrations run and created from this file afterwards, so a
-- migration never has to mind them, and `SELECT *` always means the table's present columns.
-- Edit this file in place. Each view runs as its reader, so the tables' policies hold in it.

CREATE VIEW live_memories WITH (security_invoker) AS
    SELECT * FROM memories WHERE is_live(status, retired, expires_at, clock());

-- Memories and passages as they were at `clock()`.
CREATE VIEW memories_then WITH (security_invoker) AS
    SELECT * FROM memory_versions WHERE updated_at <= clock() AND (replaced_at IS NULL OR replaced_at > clock());

CREATE VIEW passages_then WITH (security_invoker) AS
    SELECT p.org_id, p.id, p.memory_id, true AS current, p.length, p.model, p.signs, p.embedding,
        m.project_id, m.visibility, m.author_id, m.status, m.retired, m.expires_at
    FROM passages p
    JOIN memories_then m ON m.org_id = p.org_id AND m.id = p.memory_id AND m.indexed_version = p.version;

-- Commits' messages, in the shape that search reads. Each goes by its passage's id.
CREATE VIEW commit_passages WITH (security_invoker) AS
    SELECT org_id, id, id AS memory_id, true AS current, length, model, signs, embedding,
        project_id, visibility, author_id, status, retired, expires_at
    FROM passages WHERE memory_id IS NULL;

-- The feedback that counts: on a memory's present words, and not overruled.
CREATE VIEW standing_feedback WITH (security_invoker) AS
    SELECT f.* FROM feedback f JOIN memories m ON m.org_id = f.org_id AND m.id = f.memory_id
    WHERE f.version >= m.worded_version AND NOT f.answered;

-- Each unsettled conflict between live memories, once from either end.
CREATE VIEW open_conflicts WITH (security_invoker) AS
    SELECT * FROM (
        SELECT org_id, from_id AS memory_id, to_id AS other_id, true AS forward, similarity, note
        FROM links WHERE kind = 'contradicts' AND NOT settled
        UNION ALL
        SELECT org_id, to_id, from_id, false, similarity, note
        FROM links WHERE kind = 'contradicts' AND NOT settled
    ) c
    WHERE 2 = (SELECT count(*) FROM live_memories m WHERE m.org_id = c.org_id AND m.id IN (memory_id, other_id));

-- A mention counts unless the entity and the memory belong to different projects.
CREATE VIEW entity_links WITH (security_invoker) AS
    SELECT l.org_id, l.entity_id, l.memory_id FROM entity_memories l
    JOIN entities e ON e.org_id = l.org_id AND e.id = l.entity_id
    JOIN memories m ON m.org_id = l.org_id AND m.id = l.memory_id
    WHERE coalesce(l.linked, e.project_ids = '{}' OR m.project_id IS NULL OR m.project_id = ANY (e.project_ids));

-- Editing an anchor away is enough to mend it.
CREATE VIEW broken_anchors WITH (security_invoker) AS
    SELECT a.* FROM seen_anchors a JOIN memories m ON m.org_id = a.org_id AND m.id = a.memory_id
    WHERE a.broken IS NOT NULL AND a.anchor IN (SELECT jsonb_array_elements(m.anchors));

CREATE VIEW tasks_now WITH (security_invoker) AS
    SELECT *, state_now = 'todo' AND blocked_by = '{}' AND plan_status = 'active' AS ready FROM (
        SELECT t.*, p.project_id, p.status AS plan_status, p.position AS plan_position,
            CASE WHEN lease_until <= clock() THEN 'todo' ELSE state END AS state_now,
            ARRAY(
                SELECT id FROM unnest(t.depends_on) AS needed (id)
                WHERE (SELECT state FROM tasks d WHERE d.org_id = t.org_id AND d.id = needed.id) NOT IN ('done', 'cancelled')
            ) AS blocked_by
        FROM tasks t JOIN plans p ON p.org_id = t.org_id AND p.id = t.plan_id
    ) tasks;

CREATE VIEW proposals_now WITH (security_invoker) AS
    SELECT p.*, CASE WHEN status = 'open' AND EXISTS (
        SELECT FROM unnest(memory_ids, versions) AS named (id, version)
        JOIN memories m ON m.org_id = p.org_id AND m.id = named.id
        WHERE m.version <> named.version
            OR named.version IS NULL AND (
                NOT is_live(m.status, m.retired, m.expires_at, clock())
                OR m.worded_version <> successor_wording
            )
    ) THEN 'out_of_date' ELSE status END AS status_now
    FROM proposals p;

-- Naming `status` too lets the index find them.
CREATE VIEW open_proposals WITH (security_invoker) AS
    SELECT * FROM proposals_now WHERE status = 'open' AND status_now = 'open';

-- Imported memories whose file has changed on the default branch, until a reviewer decides on the change.
CREATE VIEW outdated_imports WITH (security_invoker) AS
    SELECT o.org_id, o.memory_id, o.stale FROM origins o
    JOIN proposals p ON p.org_id = o.org_id AND p.id = o.proposal_id
    WHERE o.stale IS NOT NULL AND p.status = 'open';

-- The drafts that say what a merged note said, and the proposals that one made.
CREATE VIEW merged_items WITH (security_invoker) AS
    SELECT n.org_id, coalesce(n.proposal_id, m.id) AS id, m.id AS memory_id FROM merged_notes n
    JOIN memories m ON m.org_id = n.org_id AND m.id = n.memory_id
    WHERE n.proposal_id IS NOT NULL OR m.status = 'draft' AND m.version = n.version;

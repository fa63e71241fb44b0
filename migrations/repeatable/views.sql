-- Every view. They are dropped before migrations run and created from this file afterwards, so a
-- migration never has to mind them, and `SELECT *` always means the table's present columns.
-- Edit this file in place. Each view runs as its reader, so the tables' policies hold in it.
-- A view reads other tables by a join on `org_id` or through a function, never in a subquery, so that
-- its reader's `org_id = $1` reaches them all and Citus can send the statement to one shard.

CREATE VIEW live_memories WITH (security_invoker) AS
    SELECT * FROM memories WHERE is_live(status, retired, expires_at, clock());

-- Every version with its text. A new column of `memories` belongs here too.
CREATE VIEW whole_versions WITH (security_invoker) AS
    SELECT v.org_id, v.id, v.position, v.version, v.indexed_version, v.worded_version, v.worded_by,
        coalesce(v.content, m.content) AS content, v.content_hash, v.title, v.kind, v.status, v.retired, v.superseded_by,
        v.project_id, v.visibility, v.context, v.tags, v.importance, v.source_ref, v.session, v.anchors, v.attributes,
        v.pinned, v.expires_at, v.needed_when, v.warn_on, v.flagged, v.approvals, v.author_id, v.author_credential, v.author_client,
        v.branch, v.commit, v.branch_only, v.created_at, v.updated_at,
        v.change, v.reason, v.actor_id, v.actor_credential, v.actor_client, v.proposal_id, v.replaced_at
    FROM memory_versions v JOIN memories m ON m.org_id = v.org_id AND m.id = v.id;

-- Memories and passages as they were at `clock()`.
CREATE VIEW memories_then WITH (security_invoker) AS
    SELECT * FROM whole_versions WHERE updated_at <= clock() AND (replaced_at IS NULL OR replaced_at > clock());

CREATE VIEW passages_then WITH (security_invoker) AS
    SELECT p.org_id, p.id, p.memory_id, true AS current, p.length, p.terms, p.model, p.embedding,
        m.project_id, m.visibility, m.author_id, m.status, m.retired, m.expires_at, m.kind
    FROM passages p
    JOIN memory_versions m ON m.org_id = p.org_id AND m.id = p.memory_id AND m.indexed_version = p.version
    WHERE m.updated_at <= clock() AND (m.replaced_at IS NULL OR m.replaced_at > clock());

-- Commits' messages, in the shape that search reads. Each goes by its passage's id.
CREATE VIEW commit_passages WITH (security_invoker) AS
    SELECT org_id, id, id AS memory_id, true AS current, length, terms, model, embedding,
        project_id, visibility, author_id, status, retired, expires_at, kind
    FROM passages WHERE memory_id IS NULL;

-- The feedback that counts: on a memory's present words, and not overruled.
CREATE VIEW standing_feedback WITH (security_invoker) AS
    SELECT f.* FROM feedback f JOIN memories m ON m.org_id = f.org_id AND m.id = f.memory_id
    WHERE f.version >= m.worded_version AND NOT f.answered;

-- Each unsettled conflict between live memories, once from either end.
CREATE VIEW open_conflicts WITH (security_invoker) AS
    SELECT c.* FROM (
        SELECT org_id, from_id AS memory_id, to_id AS other_id, true AS forward, similarity, note
        FROM links WHERE kind = 'contradicts' AND NOT settled
        UNION ALL
        SELECT org_id, to_id, from_id, false, similarity, note
        FROM links WHERE kind = 'contradicts' AND NOT settled
    ) c
    JOIN live_memories one ON one.org_id = c.org_id AND one.id = memory_id
    JOIN live_memories other ON other.org_id = c.org_id AND other.id = other_id;

-- A mention counts unless the entity and the memory belong to different projects.
CREATE VIEW entity_links WITH (security_invoker) AS
    SELECT l.org_id, l.entity_id, l.memory_id, l.memory_position FROM entity_memories l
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
            CASE WHEN t.depends_on = '{}' THEN '{}' ELSE unfinished_tasks(t.org_id, t.depends_on) END AS blocked_by
        FROM tasks t JOIN plans p ON p.org_id = t.org_id AND p.id = t.plan_id
    ) tasks;

CREATE VIEW proposals_now WITH (security_invoker) AS
    SELECT *, CASE
        WHEN status = 'open' AND is_outdated(org_id, memory_ids, versions, successor_wording) THEN 'out_of_date' ELSE status
    END AS status_now
    FROM proposals;

-- Naming `status` too lets the index find them.
CREATE VIEW open_proposals WITH (security_invoker) AS
    SELECT * FROM proposals_now WHERE status = 'open' AND status_now = 'open';

-- Imported memories whose file has changed on the default branch, until a reviewer decides on the change.
CREATE VIEW outdated_imports WITH (security_invoker) AS
    SELECT o.org_id, o.memory_id, o.stale FROM origins o
    JOIN proposals p ON p.org_id = o.org_id AND p.id = o.proposal_id
    WHERE o.stale IS NOT NULL AND p.status = 'open';

-- The drafts that say what a merged file says, and the proposals that one made.
CREATE VIEW merged_items WITH (security_invoker) AS
    SELECT f.org_id, coalesce(f.proposal_id, m.id) AS id, m.id AS memory_id FROM reported_files f
    JOIN memories m ON m.org_id = f.org_id AND m.id = f.memory_id
    WHERE f.proposal_id IS NOT NULL OR m.status = 'draft' AND m.worded_version <= f.version;

-- An imported file is followed once someone with review rights has imported it, or confirmed from it.
CREATE VIEW followed_origins WITH (security_invoker) AS
    SELECT o.* FROM origins o JOIN memories m ON m.org_id = o.org_id AND m.id = o.memory_id
    WHERE m.visibility = 'team' AND (label IS DISTINCT FROM 'file' OR starts_with(m.context, 'Decision record '))
        AND (o.by_reviewer OR m.status = 'confirmed' AND EXISTS (
            SELECT FROM votes v WHERE v.org_id = o.org_id AND v.memory_id = m.id
                AND v.verdict = 'confirmed' AND NOT v.by_merge AND NOT v.undone
        ));

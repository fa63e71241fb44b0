-- A passage's row holds its own terms. Servers build their inverted index and sign bits from these rows.
DO $$
DECLARE
    vector_index regclass;
BEGIN
    FOR vector_index IN SELECT indexrelid::regclass FROM pg_index JOIN pg_class c ON c.oid = indexrelid
        WHERE indrelid = 'passages'::regclass AND starts_with(relname, 'vectors_')
    LOOP
        EXECUTE format('DROP INDEX %s', vector_index);
    END LOOP;
END $$;
DROP INDEX passages_in_scope, commit_passages_in_scope;

ALTER TABLE passages
    DROP signs,
    -- In the form of `teamlore_index::pack`.
    ADD terms bytea NOT NULL DEFAULT '',
    -- Copied from the memory. Null for a commit's message.
    ADD kind text;
ALTER TABLE passages ALTER terms SET STORAGE MAIN;

UPDATE passages p SET terms = packed.terms, kind = (SELECT kind FROM memories m WHERE m.org_id = p.org_id AND m.id = p.memory_id)
FROM (
    SELECT org_id, passage_id,
        coalesce(string_agg(entry, '' ORDER BY entry) FILTER (WHERE term NOT IN ('', '#')), '') AS terms
    FROM (SELECT *, set_byte(substr(sha256(convert_to(term, 'UTF8')), 1, 6), 5, least(count, 255)) AS entry FROM postings) entries
    GROUP BY 1, 2
) packed
WHERE p.org_id = packed.org_id AND p.id = packed.passage_id;
DROP TABLE postings;

-- It rises with each commit that changes a passage, and tells a server whether its index is up to date.
ALTER TABLE event_counters ADD index_version bigint NOT NULL DEFAULT 0, ADD earlier_index_version bigint NOT NULL DEFAULT 0;

-- What each of the last day's versions changed. A server that finds a gap reads all passages again.
CREATE TABLE index_changes (
    org_id bigint NOT NULL,
    version bigint NOT NULL,
    earlier_version bigint NOT NULL,
    -- Null if any may have changed.
    passage_ids bigint[],
    PRIMARY KEY (org_id, version)
);

-- Null while it is the memory's present text, so that an edit of anything else copies no text.
-- Read it through `whole_versions`.
ALTER TABLE memory_versions ALTER content DROP NOT NULL;
CREATE INDEX versions_by_content ON memory_versions (org_id, content_hash) WHERE content IS NOT NULL;

-- Copied from the memory, so that a recall finds an entity's newest memories without reading all of them.
ALTER TABLE entity_memories ADD memory_position bigint;
UPDATE entity_memories l SET memory_position = m.position FROM memories m WHERE m.org_id = l.org_id AND m.id = l.memory_id;
ALTER TABLE entity_memories ALTER memory_position SET NOT NULL;
CREATE INDEX newest_memories_by_entity ON entity_memories (org_id, entity_id, memory_position);

CREATE INDEX pinned_memories ON memories (org_id) WHERE pinned;
CREATE INDEX memories_by_session ON memories (org_id, session, created_at) WHERE session IS NOT NULL;
CREATE INDEX session_memories_by_time ON memories (org_id, created_at) WHERE session IS NOT NULL;
CREATE INDEX memories_by_branch ON memories (org_id, branch) WHERE branch IS NOT NULL;
DROP INDEX origins_by_file;
CREATE INDEX origins_by_file ON origins (org_id, file, fingerprint);
CREATE INDEX waiting_drafts ON memories (org_id, position) WHERE status = 'draft' AND retired IS NULL;
CREATE INDEX confirmed_by_importance ON memories (org_id, importance DESC, (project_id IS NULL), position DESC)
    WHERE status = 'confirmed';
CREATE INDEX unsettled_conflicts ON links (org_id, from_id) WHERE kind = 'contradicts' AND NOT settled;
CREATE INDEX dissenting_votes ON votes (org_id) WHERE verdict IN ('draft', 'rejected');
CREATE INDEX objections ON feedback (org_id) WHERE vote = 'wrong';
CREATE INDEX recalls_by_session ON recalls (org_id, session, created_at) WHERE session IS NOT NULL;
CREATE INDEX session_recalls_by_time ON recalls (org_id, created_at) WHERE session IS NOT NULL;
CREATE INDEX work_by_due_time ON work_due (due_at);

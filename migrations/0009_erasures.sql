-- It now applies to a newer version than it was written for, so approving it needs the version that was read.
ALTER TABLE proposals ADD carried_over boolean NOT NULL DEFAULT false;

-- A hash of each text that a purged memory had, so that no extraction or import brings it back.
CREATE TABLE purged_texts (
    org_id bigint NOT NULL,
    content_hash bytea NOT NULL,
    memory_id text NOT NULL,
    PRIMARY KEY (org_id, content_hash, memory_id)
);
CALL shard_by_org('purged_texts');
ALTER TABLE purged_texts ADD FOREIGN KEY (org_id, memory_id) REFERENCES memories ON DELETE CASCADE;
CREATE POLICY tenant ON purged_texts USING (org_id = current_org());

-- Fills in what format 2 did not record. An import of that format calls this too.
CREATE FUNCTION complete_format_2(org bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE proposals SET carried_over = true
    WHERE org_id = org AND status = 'open' AND action = 'edit'
        AND id IN (SELECT subject FROM events WHERE org_id = org AND kind = 'proposal.reopened');

    UPDATE memories SET branch = NULL, commit = NULL WHERE org_id = org AND retired = 'purged';
    UPDATE memory_versions SET branch = NULL, commit = NULL WHERE org_id = org AND retired = 'purged';

    UPDATE projects SET members = ARRAY(
        SELECT id FROM members WHERE org_id = org AND id = ANY (projects.members) AND removed_at IS NULL ORDER BY id
    ) WHERE org_id = org AND members <> '{}';

    -- Undoing a merge removed the links by which a purge finds the merged copy.
    INSERT INTO links (org_id, from_id, kind, to_id, created_at)
    SELECT v.org_id, v.superseded_by, 'derived_from', v.id, min(v.updated_at)
    FROM memory_versions v JOIN memories merged ON merged.org_id = org AND merged.id = v.superseded_by
    WHERE v.org_id = org AND v.change = 'merged' GROUP BY 1, 2, 4
    ON CONFLICT DO NOTHING;
END $$;

DO $$ BEGIN PERFORM complete_format_2(id) FROM orgs; END $$;

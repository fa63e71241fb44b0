-- The projects, links, entities and plans that imports have brought, so that importing again brings back none that was removed.
CREATE TABLE imported_parts (
    org_id bigint NOT NULL,
    -- A hash of what says which part it is.
    fingerprint bytea NOT NULL,
    -- The id that a project, entity or plan has here.
    subject text,
    PRIMARY KEY (org_id, fingerprint)
);
CALL shard_by_org('imported_parts');
CREATE POLICY tenant ON imported_parts USING (org_id = current_org());

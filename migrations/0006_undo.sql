-- Each member's latest review decision, so that they can take it back.
CREATE TABLE decisions (
    org_id bigint NOT NULL DEFAULT current_org(),
    member_id text NOT NULL,
    -- The same for every part of a bulk decision.
    request text NOT NULL,
    -- The ids of the memories and proposals that it touched.
    subjects text[] NOT NULL,
    -- A list of what it did, in order, each as JSON text.
    effects text[] NOT NULL,
    created_at timestamptz NOT NULL DEFAULT clock(),
    PRIMARY KEY (org_id, member_id),
    FOREIGN KEY (org_id, member_id) REFERENCES members
);
CREATE POLICY tenant ON decisions USING (org_id = (SELECT current_org()));

-- It stays in the history, and no longer counts.
ALTER TABLE votes ADD undone boolean NOT NULL DEFAULT false;

-- It was carried over to a newer version, and replaces a part of what that changed.
ALTER TABLE proposals ADD has_overlap boolean NOT NULL DEFAULT false;

-- Finds the project memories that are exceptions to org-wide ones.
CREATE INDEX superseding_links ON links (org_id, to_id) WHERE kind = 'supersedes';

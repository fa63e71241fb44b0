-- Where a memory was learned. While `branch_only`, its anchors have never held on the default branch.
ALTER TABLE memories ADD branch text, ADD commit text, ADD branch_only boolean NOT NULL DEFAULT false;
ALTER TABLE memory_versions ADD branch text, ADD commit text, ADD branch_only boolean NOT NULL DEFAULT false;

-- The branch whose notes list it.
ALTER TABLE proposals ADD branch text;

ALTER TABLE projects ADD confirm_on_merge boolean NOT NULL DEFAULT false;

-- The default branch's name, as the last report gave it.
ALTER TABLE checked_commits ADD branch text;

-- Cast by a merge, on the word of the member who reported it.
ALTER TABLE votes ADD by_merge boolean NOT NULL DEFAULT false;

-- The default branch's file no longer says this. It counts while the origin's proposal is open.
ALTER TABLE origins ADD stale jsonb;
CREATE INDEX stale_origins ON origins (org_id, memory_id) WHERE stale IS NOT NULL;

-- The entries of branch notes that reports have taken in, so that none is taken twice.
CREATE TABLE merged_notes (
    org_id bigint NOT NULL DEFAULT current_org(),
    project_id text NOT NULL,
    -- A hash of what the entry says.
    key bytea NOT NULL,
    -- The version or the proposal that holds its words, if any does.
    memory_id text,
    version integer,
    proposal_id text,
    PRIMARY KEY (org_id, project_id, key),
    FOREIGN KEY (org_id, project_id) REFERENCES projects
);
CREATE POLICY tenant ON merged_notes USING (org_id = (SELECT current_org()));

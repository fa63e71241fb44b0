-- A commit's message is one passage, which belongs to no memory. It is never `current`, so no search for
-- memories meets it, and its postings' terms start with `#`.
ALTER TABLE passages ALTER memory_id DROP NOT NULL;
CREATE INDEX commit_passages_in_scope ON passages (org_id, project_id)
    INCLUDE (id, visibility, author_id, status, retired, expires_at, model, signs) WHERE memory_id IS NULL;

-- Memories are embedded before commits.
DROP INDEX passages_to_embed;
CREATE INDEX passages_to_embed ON passages (org_id, (memory_id IS NULL), id) WHERE model IS NULL;

CREATE TABLE commits (
    org_id bigint NOT NULL DEFAULT current_org(),
    project_id text NOT NULL,
    commit text NOT NULL,
    -- Null once an admin has erased it. The row stays, so that it is not learned again.
    passage_id bigint,
    -- Orders commits by time, with no ties.
    position bigint NOT NULL,
    committed_at timestamptz NOT NULL,
    kind text NOT NULL CONSTRAINT kind_is_known CHECK (kind IN ('fix', 'revert', 'change')),
    paths text[] NOT NULL,
    reverts text,
    flagged boolean NOT NULL,
    PRIMARY KEY (org_id, project_id, commit),
    FOREIGN KEY (org_id, project_id) REFERENCES projects
);
CREATE INDEX commits_by_passage ON commits (org_id, passage_id);
CREATE INDEX commits_by_position ON commits (org_id, project_id, position);
CREATE INDEX reverting_commits ON commits (org_id, project_id) WHERE reverts IS NOT NULL;
CREATE POLICY tenant ON commits USING (org_id = (SELECT current_org()));
CREATE POLICY visible ON commits AS RESTRICTIVE FOR SELECT USING (
    project_id IN (SELECT id FROM projects) OR (SELECT viewer_sees('everything'))
);

-- Tells at once whether there is any draft, or any confirmed document, to search.
CREATE INDEX memories_by_status ON memories (org_id, status, kind);

-- The only branch that may report.
ALTER TABLE projects ADD default_branch text;

CREATE INDEX confirmed_on_branches ON memories (org_id, project_id) WHERE branch_only AND status = 'confirmed';

-- `needed_when` is the API's `when`, which is a keyword here.
ALTER TABLE memories ADD needed_when text[] NOT NULL DEFAULT '{}', ADD warn_on text;
ALTER TABLE memory_versions ADD needed_when text[] NOT NULL DEFAULT '{}', ADD warn_on text;
CREATE INDEX memories_that_warn ON memories (org_id, project_id) WHERE warn_on IS NOT NULL;

-- The last event whose memory a report's anchors took into account.
ALTER TABLE checked_commits ADD checked_event bigint;

-- Someone who may review imported it, so reports follow its file.
ALTER TABLE origins ADD by_reviewer boolean NOT NULL DEFAULT false;

-- The commit that each of a project's repositories last reported its files at.
CREATE TABLE repositories (
    org_id bigint NOT NULL,
    project_id text NOT NULL,
    name text NOT NULL,
    commit text NOT NULL,
    committed_at timestamptz NOT NULL,
    PRIMARY KEY (org_id, project_id, name)
);
CALL shard_by_org('repositories');
ALTER TABLE repositories ADD FOREIGN KEY (org_id, project_id) REFERENCES projects ON DELETE CASCADE;
CREATE POLICY tenant ON repositories USING (org_id = current_org());

-- Each file as it was last reported.
CREATE TABLE reported_files (
    org_id bigint NOT NULL,
    project_id text NOT NULL,
    repository text NOT NULL,
    path_hash bytea NOT NULL,
    -- Null after a purge.
    path text,
    -- Null once the file is deleted.
    blob text,
    -- Its fields when it was last taken in, and a hash of their text.
    said json,
    words bytea,
    -- What it said before the change that `proposal_id` proposes.
    said_before json,
    -- Its present text was refused, so it no longer says `said`.
    is_refused boolean NOT NULL DEFAULT false,
    -- No diff showed its last change.
    is_unseen boolean NOT NULL DEFAULT false,
    -- Null for a file that was refused, and for an imported one.
    memory_id text,
    -- The memory's version that says just what the file says.
    version integer,
    proposal_id text,
    -- The version that deleting the file gives the memory.
    retiring_version integer,
    PRIMARY KEY (org_id, project_id, repository, path_hash)
);
CREATE INDEX reported_files_by_memory ON reported_files (org_id, memory_id);
CREATE INDEX reported_files_by_words ON reported_files (org_id, words);
CALL shard_by_org('reported_files');
ALTER TABLE reported_files ADD FOREIGN KEY (org_id, project_id) REFERENCES projects ON DELETE CASCADE;
CREATE POLICY tenant ON reported_files USING (org_id = current_org());

-- The memories whose file has been written and not yet reported, and those that are to have none.
CREATE TABLE written_files (
    org_id bigint NOT NULL,
    memory_id text NOT NULL,
    member_id text NOT NULL,
    -- 'now', 'on_request' or 'never'. Only the first has a file.
    wish text NOT NULL,
    path_hash bytea,
    path text,
    said json,
    -- The version that withdrew the draft, when its file was deleted.
    retiring_version integer,
    PRIMARY KEY (org_id, memory_id)
);
CREATE INDEX written_files_by_path ON written_files (org_id, path_hash);
CALL shard_by_org('written_files');
ALTER TABLE written_files ADD FOREIGN KEY (org_id, memory_id) REFERENCES memories ON DELETE CASCADE;
CREATE POLICY tenant ON written_files USING (org_id = current_org());

-- What was merged as a note and still waits stays at the head of the queue.
INSERT INTO reported_files (org_id, project_id, repository, path_hash, memory_id, version, proposal_id)
SELECT org_id, project_id, '', key, memory_id, version, proposal_id FROM merged_notes;
DROP TABLE merged_notes;

-- Set for what a hook sent unasked.
ALTER TABLE recalls ADD COLUMN moment text, ADD COLUMN tokens integer;

-- Fills in what format 2 did not record about files. An import of that format calls this too.
CREATE FUNCTION complete_files_of_format_2(org bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE projects p SET default_branch = c.branch FROM checked_commits c
    WHERE p.org_id = org AND c.org_id = org AND c.project_id = p.id;

    UPDATE origins o SET by_reviewer = true FROM memories m, members author
    WHERE o.org_id = org AND m.org_id = org AND author.org_id = org
        AND m.id = o.memory_id AND author.id = m.author_id AND author.role IN ('reviewer', 'admin');

    INSERT INTO written_files (org_id, memory_id, member_id, wish)
    SELECT org_id, id, author_id, 'on_request' FROM memories
    WHERE org_id = org AND status = 'draft' AND source_ref LIKE 'conversation, message %'
    ON CONFLICT DO NOTHING;
END $$;

DO $$ BEGIN PERFORM complete_files_of_format_2(id) FROM orgs; END $$;

-- Format 1 raised conflicts by a wider rule.
INSERT INTO work_due (org_id, job, due_at) SELECT id, 'recheck_conflicts', now() FROM orgs ON CONFLICT DO NOTHING;

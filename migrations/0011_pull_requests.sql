-- A commit's message is its part 0. Its pull request's passages are the parts after that.
ALTER TABLE commits ADD part integer NOT NULL DEFAULT 0;
-- Where in the pull request a later part was written.
ALTER TABLE commits ADD pull_request jsonb;
ALTER TABLE commits DROP CONSTRAINT commits_pkey;
ALTER TABLE commits ADD PRIMARY KEY (org_id, project_id, commit, part);

-- Every transaction sets these with SET LOCAL; see `Tx` in crates/store.

CREATE FUNCTION current_org() RETURNS bigint LANGUAGE sql STABLE PARALLEL SAFE
    RETURN nullif(current_setting('teamlore.org', true), '')::bigint;

-- The member who is acting; null when the server acts for itself.
CREATE FUNCTION viewer() RETURNS text LANGUAGE sql STABLE PARALLEL SAFE
    RETURN nullif(current_setting('teamlore.member', true), '');

-- The projects that the credential is limited to; null for no limit.
CREATE FUNCTION viewer_projects() RETURNS text[] LANGUAGE sql STABLE PARALLEL SAFE
    RETURN string_to_array(nullif(current_setting('teamlore.projects', true), ''), ',');

-- `restricted` projects, others' `drafts`, the org's `administration`, or `everything`.
CREATE FUNCTION viewer_sees(what text) RETURNS boolean LANGUAGE sql STABLE PARALLEL SAFE
    RETURN string_to_array(current_setting('teamlore.sees', true), ',') && ARRAY[what, 'everything'];

-- The server's clock, so that expiry has one source of time.
CREATE FUNCTION clock() RETURNS timestamptz LANGUAGE sql STABLE PARALLEL SAFE
    RETURN current_setting('teamlore.now')::timestamptz;

-- Global tables: what must be read before an org is known.

CREATE TABLE orgs (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    slug text NOT NULL CONSTRAINT org_slug_is_unique UNIQUE,
    created_at timestamptz NOT NULL DEFAULT clock()
);

CREATE TABLE credential_orgs (
    hash bytea PRIMARY KEY,
    org_id bigint NOT NULL REFERENCES orgs,
    credential_id text NOT NULL
);

CREATE TABLE work_due (
    org_id bigint NOT NULL REFERENCES orgs,
    job text NOT NULL,
    due_at timestamptz NOT NULL,
    leased_until timestamptz,
    -- Counts requests, so that one made while the job runs is not lost.
    requests bigint NOT NULL DEFAULT 1,
    PRIMARY KEY (org_id, job)
);

-- Tenant tables. `position` orders a list and is its cursor.

CREATE TABLE members (
    org_id bigint NOT NULL DEFAULT current_org() REFERENCES orgs,
    id text NOT NULL,
    position bigint GENERATED ALWAYS AS IDENTITY,
    name text NOT NULL,
    role text NOT NULL,
    kind text NOT NULL,
    email text,
    created_at timestamptz NOT NULL DEFAULT clock(),
    removed_at timestamptz,
    PRIMARY KEY (org_id, id)
);
CREATE UNIQUE INDEX member_email_is_unique ON members (org_id, email) WHERE removed_at IS NULL;

CREATE TABLE credentials (
    org_id bigint NOT NULL DEFAULT current_org(),
    id text NOT NULL,
    position bigint GENERATED ALWAYS AS IDENTITY,
    name text NOT NULL,
    member_id text NOT NULL,
    holder text NOT NULL,
    scopes text[] NOT NULL,
    projects text[],
    issued_by text,
    created_at timestamptz NOT NULL DEFAULT clock(),
    expires_at timestamptz,
    revoked_at timestamptz,
    PRIMARY KEY (org_id, id),
    FOREIGN KEY (org_id, member_id) REFERENCES members,
    FOREIGN KEY (org_id, issued_by) REFERENCES members
);

CREATE TABLE projects (
    org_id bigint NOT NULL DEFAULT current_org() REFERENCES orgs,
    id text NOT NULL,
    position bigint GENERATED ALWAYS AS IDENTITY,
    slug text NOT NULL,
    description text,
    status text NOT NULL DEFAULT 'active',
    restricted boolean NOT NULL DEFAULT false,
    members text[] NOT NULL DEFAULT '{}',
    created_at timestamptz NOT NULL DEFAULT clock(),
    PRIMARY KEY (org_id, id),
    CONSTRAINT project_slug_is_unique UNIQUE (org_id, slug)
);

CREATE TABLE project_remotes (
    org_id bigint NOT NULL DEFAULT current_org(),
    remote text NOT NULL,
    project_id text NOT NULL,
    CONSTRAINT remote_is_unique PRIMARY KEY (org_id, remote),
    FOREIGN KEY (org_id, project_id) REFERENCES projects
);

CREATE TABLE memories (
    org_id bigint NOT NULL DEFAULT current_org(),
    id text NOT NULL,
    position bigint GENERATED ALWAYS AS IDENTITY,
    version integer NOT NULL,
    -- The version whose passages hold this text.
    indexed_version integer NOT NULL,
    content text NOT NULL,
    content_hash bytea NOT NULL,
    title text,
    kind text NOT NULL,
    status text NOT NULL,
    retired text,
    superseded_by text,
    project_id text,
    visibility text NOT NULL,
    context text,
    tags text[] NOT NULL,
    importance smallint NOT NULL,
    source_ref text,
    session text,
    anchors jsonb NOT NULL,
    -- Not jsonb, which would reorder a skill's front matter.
    attributes json NOT NULL,
    pinned boolean NOT NULL,
    expires_at timestamptz,
    flagged boolean NOT NULL,
    author_id text NOT NULL,
    author_credential text,
    author_client text,
    created_at timestamptz NOT NULL DEFAULT clock(),
    updated_at timestamptz NOT NULL DEFAULT clock(),
    PRIMARY KEY (org_id, id),
    FOREIGN KEY (org_id, project_id) REFERENCES projects,
    FOREIGN KEY (org_id, author_id) REFERENCES members
) WITH (autovacuum_analyze_scale_factor = 0.02);
CREATE INDEX memories_by_position ON memories (org_id, position);
CREATE INDEX memories_by_content ON memories (org_id, content_hash);

-- Every version of every memory, the current one too: a copy of its row, then who changed it and why.
CREATE TABLE memory_versions (
    LIKE memories,
    change text NOT NULL,
    reason text,
    actor_id text,
    actor_credential text,
    actor_client text,
    PRIMARY KEY (org_id, id, version),
    FOREIGN KEY (org_id, id) REFERENCES memories ON DELETE CASCADE
);

-- Narrow, because every recall updates it.
CREATE TABLE memory_usage (
    org_id bigint NOT NULL DEFAULT current_org(),
    memory_id text NOT NULL,
    recall_count bigint NOT NULL,
    last_seen_at timestamptz NOT NULL,
    PRIMARY KEY (org_id, memory_id),
    FOREIGN KEY (org_id, memory_id) REFERENCES memories ON DELETE CASCADE
) WITH (fillfactor = 70);

CREATE TABLE passages (
    org_id bigint NOT NULL DEFAULT current_org(),
    id bigint GENERATED ALWAYS AS IDENTITY,
    memory_id text NOT NULL,
    version integer NOT NULL,
    current boolean NOT NULL DEFAULT true,
    length smallint NOT NULL,
    -- Copied from the memory as it is now, so that a search needs no join.
    project_id text,
    visibility text NOT NULL,
    author_id text NOT NULL,
    status text NOT NULL,
    retired text,
    expires_at timestamptz,
    -- No fixed dimension: each row names the model that made it.
    model text,
    signs bit varying,
    embedding halfvec,
    heading text NOT NULL,
    body text NOT NULL,
    PRIMARY KEY (org_id, id),
    FOREIGN KEY (org_id, memory_id) REFERENCES memories ON DELETE CASCADE
) WITH (autovacuum_analyze_scale_factor = 0.02, autovacuum_vacuum_insert_scale_factor = 0.02);
ALTER TABLE passages ALTER embedding SET STORAGE MAIN;
CREATE INDEX passages_by_memory ON passages (org_id, memory_id);
CREATE INDEX passages_in_scope ON passages (org_id, project_id)
    INCLUDE (id, length, visibility, author_id, status, retired, expires_at, memory_id, model, signs)
    WHERE current;
CREATE INDEX passages_to_embed ON passages (org_id, id) WHERE model IS NULL;

-- The inverted index behind BM25. It is read index-only, which needs frequent vacuuming.
CREATE TABLE postings (
    org_id bigint NOT NULL DEFAULT current_org(),
    passage_id bigint NOT NULL,
    count smallint NOT NULL,
    length smallint NOT NULL,
    term text COLLATE "C" NOT NULL,
    PRIMARY KEY (org_id, term, passage_id) INCLUDE (count, length)
) WITH (autovacuum_analyze_scale_factor = 0.02, autovacuum_vacuum_insert_scale_factor = 0.02);

-- Locked last in a transaction, so that `seq` is commit order and a cursor skips nothing.
CREATE TABLE event_counters (
    org_id bigint PRIMARY KEY DEFAULT current_org() REFERENCES orgs,
    last_seq bigint NOT NULL
);

CREATE TABLE events (
    org_id bigint NOT NULL DEFAULT current_org() REFERENCES orgs,
    seq bigint NOT NULL,
    kind text NOT NULL,
    subject text NOT NULL,
    version integer,
    -- Whoever cannot see these cannot see the event.
    memory_id text,
    project_id text,
    only_for text,
    actor_id text,
    credential_id text,
    created_at timestamptz NOT NULL DEFAULT clock(),
    PRIMARY KEY (org_id, seq)
);
CREATE INDEX events_by_subject ON events (org_id, subject);

CREATE TABLE idempotency_records (
    org_id bigint NOT NULL DEFAULT current_org() REFERENCES orgs,
    key_hash bytea NOT NULL,
    request_hash bytea NOT NULL,
    -- Null while the request runs. The reply is kept without its text.
    http_status smallint,
    reply jsonb,
    created_at timestamptz NOT NULL DEFAULT clock(),
    PRIMARY KEY (org_id, key_hash)
);

-- Tenant isolation, for every table above that is not global.
DO $$
DECLARE
    tenant_table text;
BEGIN
    FOREACH tenant_table IN ARRAY ARRAY[
        'members', 'credentials', 'projects', 'project_remotes', 'memories', 'memory_versions',
        'memory_usage', 'passages', 'postings', 'event_counters', 'events', 'idempotency_records'
    ] LOOP
        EXECUTE format('ALTER TABLE %I ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY', tenant_table);
        EXECUTE format('CREATE POLICY tenant ON %I USING (org_id = (SELECT current_org()))', tenant_table);
    END LOOP;
END $$;

-- The one visibility rule. It is a policy, so no query can forget it.

CREATE POLICY visible ON projects AS RESTRICTIVE FOR SELECT USING (
    (NOT restricted OR (SELECT viewer_sees('restricted')) OR (SELECT viewer()) = ANY (members))
    AND ((SELECT viewer_projects()) IS NULL OR id = ANY ((SELECT viewer_projects())::text[]))
);

DO $$
DECLARE
    memory_table text;
BEGIN
    FOREACH memory_table IN ARRAY ARRAY['memories', 'memory_versions', 'passages'] LOOP
        EXECUTE format($policy$
            CREATE POLICY visible ON %I AS RESTRICTIVE FOR SELECT USING (
                (SELECT viewer_sees('everything')) OR (
                    (project_id IS NULL OR project_id IN (SELECT id FROM projects))
                    AND (author_id = (SELECT viewer()) OR (
                        visibility = 'team' AND (status = 'confirmed' OR (SELECT viewer_sees('drafts')))
                    ))
                )
            )
        $policy$, memory_table);
    END LOOP;
END $$;

-- Whatever hangs on a memory is as visible as that memory. OFFSET 0 keeps each check a key lookup.

CREATE POLICY follows_memory ON memory_versions AS RESTRICTIVE FOR SELECT USING (
    EXISTS (SELECT FROM memories m WHERE m.org_id = memory_versions.org_id AND m.id = memory_versions.id OFFSET 0)
);

CREATE POLICY visible ON events AS RESTRICTIVE FOR SELECT USING (
    (project_id IS NULL OR project_id IN (SELECT id FROM projects))
    AND (only_for IS NULL OR only_for = (SELECT viewer())
        OR (memory_id IS NULL AND (SELECT viewer_sees('administration'))))
    AND (memory_id IS NULL
        OR EXISTS (SELECT FROM memories m WHERE m.org_id = events.org_id AND m.id = events.memory_id OFFSET 0))
);

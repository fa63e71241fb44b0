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
    -- Set by the operator: live memories, and requests a minute.
    memory_quota bigint,
    rate_limit bigint,
    created_at timestamptz NOT NULL DEFAULT clock()
);

CREATE TABLE credential_orgs (
    hash bytea PRIMARY KEY,
    org_id bigint NOT NULL REFERENCES orgs,
    credential_id text NOT NULL
);

-- A person, who may be a member of several orgs.
CREATE TABLE accounts (
    id text PRIMARY KEY,
    name text NOT NULL,
    -- What they sign in with beside their password. Nobody has verified it.
    login text CONSTRAINT login_is_unique UNIQUE,
    password_hash text,
    created_at timestamptz NOT NULL DEFAULT clock()
);

-- An account at a single sign-on provider.
CREATE TABLE identities (
    issuer text NOT NULL,
    subject text NOT NULL,
    account_id text NOT NULL REFERENCES accounts,
    verified_email text,
    PRIMARY KEY (issuer, subject)
);
CREATE INDEX identities_by_account ON identities (account_id);

-- It outlasts a member's removal, so that an allowed domain does not let them back in.
CREATE TABLE memberships (
    account_id text NOT NULL REFERENCES accounts,
    org_id bigint NOT NULL REFERENCES orgs,
    member_id text NOT NULL,
    -- What the console acts through.
    credential_id text NOT NULL,
    PRIMARY KEY (account_id, org_id),
    UNIQUE (org_id, member_id)
);

-- A copy of each org's `allowed_domains`.
CREATE TABLE org_domains (
    domain text NOT NULL,
    org_id bigint NOT NULL REFERENCES orgs,
    PRIMARY KEY (domain, org_id)
);

-- Secrets that expire, by their hash: links, browser sessions, codes and refresh tokens.
CREATE TABLE tickets (
    hash bytea PRIMARY KEY,
    kind text NOT NULL,
    -- Whose it is, so that all of theirs can be voided.
    subject text NOT NULL,
    data jsonb NOT NULL,
    expires_at timestamptz NOT NULL,
    used_at timestamptz
);
CREATE INDEX tickets_by_subject ON tickets (subject);
CREATE INDEX tickets_by_expiry ON tickets (expires_at);

-- Recent guesses at a password or a code.
CREATE TABLE guesses (
    target_hash bytea PRIMARY KEY,
    count integer NOT NULL,
    first_at timestamptz NOT NULL
);

CREATE TABLE oauth_clients (
    id text PRIMARY KEY,
    name text NOT NULL,
    redirect_uris text[] NOT NULL,
    saved_at timestamptz NOT NULL DEFAULT clock(),
    -- Someone has consented to it. Anyone may register, so the others are cleared out.
    is_used boolean NOT NULL DEFAULT false
);
CREATE INDEX unused_clients ON oauth_clients (saved_at) WHERE NOT is_used;

CREATE TABLE signing_keys (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    secret text NOT NULL,
    -- Null for the key that signs.
    verifies_until timestamptz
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

CREATE TABLE policies (
    org_id bigint PRIMARY KEY DEFAULT current_org() REFERENCES orgs,
    policy jsonb NOT NULL
);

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
    kind text NOT NULL,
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
    -- The version that gave it this title and content, and who did.
    worded_version integer NOT NULL,
    worded_by text,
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
    approvals smallint NOT NULL,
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
CREATE INDEX anchored_memories ON memories (org_id, project_id) WHERE anchors <> '[]';
CREATE INDEX draft_attempts ON memories (org_id) WHERE kind = 'attempt' AND status = 'draft';

-- Every version of every memory, the current one too: a copy of its row, then who changed it and why.
CREATE TABLE memory_versions (
    LIKE memories,
    change text NOT NULL,
    reason text,
    actor_id text,
    actor_credential text,
    actor_client text,
    proposal_id text,
    replaced_at timestamptz,
    PRIMARY KEY (org_id, id, version),
    FOREIGN KEY (org_id, id) REFERENCES memories ON DELETE CASCADE
);

CREATE TABLE proposals (
    org_id bigint NOT NULL DEFAULT current_org() REFERENCES orgs,
    id text NOT NULL,
    position bigint GENERATED ALWAYS AS IDENTITY,
    action text NOT NULL,
    -- Read it through `proposals_now`, which knows when an open one is out of date.
    status text NOT NULL DEFAULT 'open',
    fingerprint bytea NOT NULL,
    -- Every memory it names, with the version it must still have; a successor need only be live.
    memory_ids text[] NOT NULL,
    versions integer[] NOT NULL,
    project_ids text[] NOT NULL,
    -- The owner, if the memories were private: it stays theirs alone once they are shared.
    only_for text,
    -- What reviewers are shown, and the states that approval writes.
    targets json NOT NULL,
    steps json NOT NULL,
    successor_id text,
    -- The successor's `worded_version`, unless reviewers vote on this as they vote on it.
    successor_wording integer,
    on_confirmation boolean NOT NULL,
    reason text,
    evidence text,
    flagged boolean NOT NULL,
    -- Null for the curator.
    author_id text,
    author_credential text,
    author_client text,
    created_at timestamptz NOT NULL DEFAULT clock(),
    decided_at timestamptz,
    PRIMARY KEY (org_id, id),
    FOREIGN KEY (org_id, author_id) REFERENCES members
);
CREATE INDEX proposals_by_fingerprint ON proposals (org_id, fingerprint);
CREATE INDEX proposals_by_status ON proposals (org_id, status, position);
CREATE INDEX proposals_by_successor ON proposals (org_id, successor_id);

-- A reviewer's vote on one version of a memory, or on a proposal.
CREATE TABLE votes (
    org_id bigint NOT NULL DEFAULT current_org(),
    position bigint GENERATED ALWAYS AS IDENTITY,
    memory_id text,
    version integer,
    proposal_id text,
    member_id text NOT NULL,
    verdict text NOT NULL,
    note text,
    created_at timestamptz NOT NULL DEFAULT clock(),
    PRIMARY KEY (org_id, position),
    FOREIGN KEY (org_id, memory_id, version) REFERENCES memory_versions ON DELETE CASCADE,
    FOREIGN KEY (org_id, proposal_id) REFERENCES proposals ON DELETE CASCADE,
    FOREIGN KEY (org_id, member_id) REFERENCES members
);
CREATE INDEX votes_by_memory ON votes (org_id, memory_id, version);
CREATE INDEX votes_by_proposal ON votes (org_id, proposal_id);

CREATE TABLE feedback (
    org_id bigint NOT NULL DEFAULT current_org(),
    memory_id text NOT NULL,
    member_id text NOT NULL,
    version integer NOT NULL,
    vote text NOT NULL,
    note text,
    -- A reviewer has since held that it is true.
    answered boolean NOT NULL DEFAULT false,
    created_at timestamptz NOT NULL DEFAULT clock(),
    PRIMARY KEY (org_id, memory_id, member_id),
    FOREIGN KEY (org_id, memory_id, version) REFERENCES memory_versions ON DELETE CASCADE,
    FOREIGN KEY (org_id, member_id) REFERENCES members
);

CREATE TABLE links (
    org_id bigint NOT NULL DEFAULT current_org(),
    from_id text NOT NULL,
    kind text NOT NULL,
    to_id text NOT NULL,
    position bigint GENERATED ALWAYS AS IDENTITY,
    similarity double precision,
    note text,
    -- Null if the server made it.
    author_id text,
    settled boolean NOT NULL DEFAULT false,
    created_at timestamptz NOT NULL DEFAULT clock(),
    PRIMARY KEY (org_id, from_id, kind, to_id),
    FOREIGN KEY (org_id, from_id) REFERENCES memories ON DELETE CASCADE,
    FOREIGN KEY (org_id, to_id) REFERENCES memories ON DELETE CASCADE
);
CREATE INDEX links_by_target ON links (org_id, to_id, kind);

-- Memories whose links and conflicts are still to be worked out.
CREATE TABLE memories_to_link (
    org_id bigint NOT NULL DEFAULT current_org(),
    memory_id text NOT NULL,
    PRIMARY KEY (org_id, memory_id),
    FOREIGN KEY (org_id, memory_id) REFERENCES memories ON DELETE CASCADE
);

-- The block of a file that a memory was imported from.
CREATE TABLE origins (
    org_id bigint NOT NULL DEFAULT current_org(),
    memory_id text NOT NULL,
    -- Together these say which file; a reviewer may since have moved the memory.
    file text NOT NULL,
    project_id text,
    path text NOT NULL,
    label text,
    fingerprint bytea NOT NULL,
    -- What an import last proposed, and the block's fingerprint then.
    proposal_id text,
    proposed bytea,
    removed boolean NOT NULL,
    PRIMARY KEY (org_id, memory_id),
    FOREIGN KEY (org_id, memory_id) REFERENCES memories ON DELETE CASCADE
);
CREATE INDEX origins_by_file ON origins (org_id, file);

CREATE TABLE entities (
    org_id bigint NOT NULL DEFAULT current_org(),
    id text NOT NULL,
    position bigint GENERATED ALWAYS AS IDENTITY,
    version integer NOT NULL,
    name text NOT NULL,
    kind text NOT NULL,
    aliases text[] NOT NULL,
    notes text,
    tags text[] NOT NULL,
    -- All of its text, folded as names are, for searching.
    words text NOT NULL,
    project_ids text[] NOT NULL,
    author_id text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT clock(),
    PRIMARY KEY (org_id, id),
    FOREIGN KEY (org_id, author_id) REFERENCES members
);

-- The next three are shown only joined to their entities and memories, whose policies then apply.

CREATE TABLE entity_names (
    org_id bigint NOT NULL DEFAULT current_org(),
    first_word text COLLATE "C" NOT NULL,
    key text NOT NULL,
    entity_id text NOT NULL,
    FOREIGN KEY (org_id, entity_id) REFERENCES entities ON DELETE CASCADE
);
CREATE INDEX names_by_first_word ON entity_names (org_id, first_word);
CREATE INDEX names_by_entity ON entity_names (org_id, entity_id);

CREATE TABLE relationships (
    org_id bigint NOT NULL DEFAULT current_org(),
    from_id text NOT NULL,
    kind text NOT NULL,
    to_id text NOT NULL,
    strength double precision NOT NULL,
    metadata jsonb NOT NULL,
    PRIMARY KEY (org_id, from_id, kind, to_id),
    FOREIGN KEY (org_id, from_id) REFERENCES entities ON DELETE CASCADE,
    FOREIGN KEY (org_id, to_id) REFERENCES entities ON DELETE CASCADE
);
CREATE INDEX relationships_by_target ON relationships (org_id, to_id);

CREATE TABLE entity_memories (
    org_id bigint NOT NULL DEFAULT current_org(),
    entity_id text NOT NULL,
    memory_id text NOT NULL,
    -- What a member said; null while the link is only a mention.
    linked boolean,
    PRIMARY KEY (org_id, entity_id, memory_id),
    FOREIGN KEY (org_id, entity_id) REFERENCES entities ON DELETE CASCADE,
    FOREIGN KEY (org_id, memory_id) REFERENCES memories ON DELETE CASCADE
);
CREATE INDEX entities_by_memory ON entity_memories (org_id, memory_id);

CREATE TABLE plans (
    org_id bigint NOT NULL DEFAULT current_org(),
    id text NOT NULL,
    position bigint GENERATED ALWAYS AS IDENTITY,
    version integer NOT NULL,
    project_id text,
    title text NOT NULL,
    goal text,
    context text,
    external_ref text,
    status text NOT NULL,
    author_id text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT clock(),
    updated_at timestamptz NOT NULL DEFAULT clock(),
    PRIMARY KEY (org_id, id),
    FOREIGN KEY (org_id, project_id) REFERENCES projects,
    FOREIGN KEY (org_id, author_id) REFERENCES members
);
CREATE UNIQUE INDEX external_ref_is_unique ON plans (org_id, coalesce(project_id, ''), external_ref);

-- Read it through `tasks_now`, which knows when a lease has lapsed.
CREATE TABLE tasks (
    org_id bigint NOT NULL DEFAULT current_org(),
    id text NOT NULL,
    position bigint GENERATED ALWAYS AS IDENTITY,
    plan_id text NOT NULL,
    version integer NOT NULL,
    title text NOT NULL,
    description text,
    priority text NOT NULL,
    state text NOT NULL,
    criteria jsonb NOT NULL,
    depends_on text[] NOT NULL,
    memory_ids text[] NOT NULL,
    claim_hash bytea,
    holder_id text,
    holder_agent text,
    lease_seconds integer,
    lease_until timestamptz,
    created_at timestamptz NOT NULL DEFAULT clock(),
    updated_at timestamptz NOT NULL DEFAULT clock(),
    PRIMARY KEY (org_id, id),
    FOREIGN KEY (org_id, plan_id) REFERENCES plans
);
CREATE INDEX tasks_by_plan ON tasks (org_id, plan_id, priority, position);

CREATE TABLE task_notes (
    org_id bigint NOT NULL DEFAULT current_org(),
    task_id text NOT NULL,
    position bigint GENERATED ALWAYS AS IDENTITY,
    text text NOT NULL,
    author_id text NOT NULL,
    agent text,
    created_at timestamptz NOT NULL DEFAULT clock(),
    PRIMARY KEY (org_id, task_id, position),
    FOREIGN KEY (org_id, task_id) REFERENCES tasks
);

-- An anchor that has been seen on its project's default branch.
CREATE TABLE seen_anchors (
    org_id bigint NOT NULL DEFAULT current_org(),
    memory_id text NOT NULL,
    key text NOT NULL,
    anchor jsonb NOT NULL,
    -- A `Stale`, while it is broken.
    broken jsonb,
    -- The lines that seem to have taken its quote's place.
    now text,
    PRIMARY KEY (org_id, memory_id, key),
    FOREIGN KEY (org_id, memory_id) REFERENCES memories ON DELETE CASCADE
);
CREATE INDEX anchors_that_broke ON seen_anchors (org_id, memory_id) WHERE broken IS NOT NULL;

-- The commit of each project's latest report.
CREATE TABLE checked_commits (
    org_id bigint NOT NULL DEFAULT current_org(),
    project_id text NOT NULL,
    commit text NOT NULL,
    committed_at timestamptz NOT NULL,
    PRIMARY KEY (org_id, project_id),
    FOREIGN KEY (org_id, project_id) REFERENCES projects ON DELETE CASCADE
);

CREATE TABLE failures (
    org_id bigint NOT NULL DEFAULT current_org(),
    id text NOT NULL,
    position bigint GENERATED ALWAYS AS IDENTITY,
    project_id text NOT NULL,
    signature text NOT NULL,
    category text NOT NULL,
    test text,
    file text,
    message text NOT NULL,
    excerpt text NOT NULL,
    source_ref text,
    count bigint NOT NULL DEFAULT 1,
    -- How often it came back after it was resolved.
    returns integer NOT NULL DEFAULT 0,
    resolved boolean NOT NULL DEFAULT false,
    fix_ids text[] NOT NULL DEFAULT '{}',
    first_seen_at timestamptz NOT NULL DEFAULT clock(),
    last_seen_at timestamptz NOT NULL DEFAULT clock(),
    PRIMARY KEY (org_id, id),
    UNIQUE (org_id, project_id, signature),
    FOREIGN KEY (org_id, project_id) REFERENCES projects
);

CREATE TABLE failure_days (
    org_id bigint NOT NULL DEFAULT current_org(),
    failure_id text NOT NULL,
    day date NOT NULL,
    count integer NOT NULL,
    PRIMARY KEY (org_id, failure_id, day),
    FOREIGN KEY (org_id, failure_id) REFERENCES failures ON DELETE CASCADE
);

-- Which of a CI system's tokens stand for a credential.
CREATE TABLE trusts (
    org_id bigint NOT NULL DEFAULT current_org(),
    credential_id text NOT NULL,
    issuer text NOT NULL,
    claims jsonb NOT NULL,
    PRIMARY KEY (org_id, credential_id),
    FOREIGN KEY (org_id, credential_id) REFERENCES credentials
);

CREATE TABLE digests (
    org_id bigint PRIMARY KEY DEFAULT current_org() REFERENCES orgs,
    url text NOT NULL,
    hour integer NOT NULL,
    next_at timestamptz NOT NULL,
    failure text
);

-- The usage log.
CREATE TABLE recalls (
    org_id bigint NOT NULL DEFAULT current_org() REFERENCES orgs,
    position bigint GENERATED ALWAYS AS IDENTITY,
    member_id text NOT NULL,
    credential_id text NOT NULL,
    client text,
    project_id text,
    session text,
    query text NOT NULL,
    memory_ids text[] NOT NULL,
    found boolean NOT NULL,
    created_at timestamptz NOT NULL,
    PRIMARY KEY (org_id, position)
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

-- A new model's vectors wait here until the org has them all.
CREATE TABLE next_embeddings (
    org_id bigint NOT NULL DEFAULT current_org(),
    passage_id bigint NOT NULL,
    model text NOT NULL,
    embedding halfvec NOT NULL,
    PRIMARY KEY (org_id, model, passage_id),
    FOREIGN KEY (org_id, passage_id) REFERENCES passages ON DELETE CASCADE
);
CREATE INDEX next_embeddings_by_passage ON next_embeddings (org_id, passage_id);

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
    other_memory_id text,
    proposal_id text,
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
    -- It has changed something, so it must not run again unless that is harmless.
    committed boolean NOT NULL DEFAULT false,
    -- Null while the request runs. The reply is kept without its text.
    http_status smallint,
    reply jsonb,
    -- Renewed while it runs.
    alive_at timestamptz NOT NULL DEFAULT clock(),
    PRIMARY KEY (org_id, key_hash)
);

-- Tenant isolation, for every table above that is not global.
DO $$
DECLARE
    tenant_table text;
BEGIN
    FOREACH tenant_table IN ARRAY ARRAY[
        'members', 'credentials', 'projects', 'project_remotes', 'memories', 'memory_versions',
        'memory_usage', 'passages', 'postings', 'event_counters', 'events', 'idempotency_records',
        'policies', 'proposals', 'votes', 'feedback', 'links', 'memories_to_link', 'recalls',
        'origins', 'entities', 'entity_names', 'relationships', 'entity_memories', 'plans', 'tasks', 'task_notes',
        'seen_anchors', 'checked_commits', 'failures', 'failure_days', 'trusts', 'digests', 'next_embeddings'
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
    (SELECT viewer_sees('everything')) OR
    (project_id IS NULL OR project_id IN (SELECT id FROM projects))
    AND (only_for IS NULL OR only_for = (SELECT viewer())
        OR (memory_id IS NULL AND proposal_id IS NULL AND (SELECT viewer_sees('administration'))))
    AND (memory_id IS NULL
        OR EXISTS (SELECT FROM memories m WHERE m.org_id = events.org_id AND m.id = events.memory_id OFFSET 0))
    AND (other_memory_id IS NULL
        OR EXISTS (SELECT FROM memories m WHERE m.org_id = events.org_id AND m.id = events.other_memory_id OFFSET 0))
    AND (proposal_id IS NULL
        OR EXISTS (SELECT FROM proposals p WHERE p.org_id = events.org_id AND p.id = events.proposal_id OFFSET 0))
);

CREATE POLICY visible ON proposals AS RESTRICTIVE FOR SELECT USING (
    (SELECT viewer_sees('everything')) OR
    (only_for IS NULL OR only_for = (SELECT viewer()))
    AND project_ids <@ ARRAY(SELECT id FROM projects)
    AND cardinality(memory_ids) =
        (SELECT count(*) FROM memories m WHERE m.org_id = proposals.org_id AND m.id = ANY (memory_ids))
);

CREATE POLICY visible ON votes AS RESTRICTIVE FOR SELECT USING (
    EXISTS (SELECT FROM memory_versions v
        WHERE v.org_id = votes.org_id AND v.id = votes.memory_id AND v.version = votes.version OFFSET 0)
    OR EXISTS (SELECT FROM proposals p WHERE p.org_id = votes.org_id AND p.id = votes.proposal_id OFFSET 0)
);

CREATE POLICY visible ON feedback AS RESTRICTIVE FOR SELECT USING (
    EXISTS (SELECT FROM memory_versions v
        WHERE v.org_id = feedback.org_id AND v.id = feedback.memory_id AND v.version = feedback.version OFFSET 0)
);

CREATE POLICY visible ON links AS RESTRICTIVE FOR SELECT USING (
    EXISTS (SELECT FROM memories m WHERE m.org_id = links.org_id AND m.id = links.from_id OFFSET 0)
    AND EXISTS (SELECT FROM memories m WHERE m.org_id = links.org_id AND m.id = links.to_id OFFSET 0)
);

CREATE POLICY visible ON origins AS RESTRICTIVE FOR SELECT USING (
    (project_id IS NULL OR project_id IN (SELECT id FROM projects))
    AND EXISTS (SELECT FROM memories m WHERE m.org_id = origins.org_id AND m.id = origins.memory_id OFFSET 0)
    OR (SELECT viewer_sees('everything'))
);

CREATE POLICY visible ON entities AS RESTRICTIVE FOR SELECT USING (
    project_ids = '{}' OR project_ids && ARRAY(SELECT id FROM projects) OR (SELECT viewer_sees('everything'))
);

CREATE POLICY visible ON plans AS RESTRICTIVE FOR SELECT USING (
    project_id IS NULL OR project_id IN (SELECT id FROM projects) OR (SELECT viewer_sees('everything'))
);

CREATE POLICY visible ON tasks AS RESTRICTIVE FOR SELECT USING (plan_id IN (SELECT id FROM plans));

CREATE POLICY visible ON task_notes AS RESTRICTIVE FOR SELECT USING (
    EXISTS (SELECT FROM tasks t WHERE t.org_id = task_notes.org_id AND t.id = task_notes.task_id OFFSET 0)
);

CREATE POLICY visible ON seen_anchors AS RESTRICTIVE FOR SELECT USING (
    EXISTS (SELECT FROM memories m WHERE m.org_id = seen_anchors.org_id AND m.id = seen_anchors.memory_id OFFSET 0)
);

CREATE POLICY visible ON failures AS RESTRICTIVE FOR SELECT USING (
    project_id IN (SELECT id FROM projects) OR (SELECT viewer_sees('everything'))
);

CREATE POLICY visible ON recalls AS RESTRICTIVE FOR SELECT USING (
    (SELECT viewer_sees('everything')) OR
    (member_id = (SELECT viewer()) OR (SELECT viewer_sees('administration')))
    AND (project_id IS NULL OR project_id IN (SELECT id FROM projects))
);

-- Views. Each runs as its reader, so the policies above hold in it.

CREATE VIEW live_memories WITH (security_invoker) AS
    SELECT * FROM memories
    WHERE retired IS NULL AND status <> 'rejected' AND (expires_at IS NULL OR expires_at > clock());

-- Memories and passages as they were at `clock()`.
CREATE VIEW memories_then WITH (security_invoker) AS
    SELECT * FROM memory_versions WHERE updated_at <= clock() AND (replaced_at IS NULL OR replaced_at > clock());

CREATE VIEW passages_then WITH (security_invoker) AS
    SELECT p.org_id, p.id, p.memory_id, true AS current, p.length, p.model, p.signs, p.embedding,
        m.project_id, m.visibility, m.author_id, m.status, m.retired, m.expires_at
    FROM passages p
    JOIN memories_then m ON m.org_id = p.org_id AND m.id = p.memory_id AND m.indexed_version = p.version;

-- The feedback that counts: on a memory's present words, and not overruled.
CREATE VIEW standing_feedback WITH (security_invoker) AS
    SELECT f.* FROM feedback f JOIN memories m ON m.org_id = f.org_id AND m.id = f.memory_id
    WHERE f.version >= m.worded_version AND NOT f.answered;

-- Each unsettled conflict between live memories, once from either end.
CREATE VIEW open_conflicts WITH (security_invoker) AS
    SELECT * FROM (
        SELECT org_id, from_id AS memory_id, to_id AS other_id, true AS forward, similarity, note
        FROM links WHERE kind = 'contradicts' AND NOT settled
        UNION ALL
        SELECT org_id, to_id, from_id, false, similarity, note
        FROM links WHERE kind = 'contradicts' AND NOT settled
    ) c
    WHERE 2 = (SELECT count(*) FROM live_memories m WHERE m.org_id = c.org_id AND m.id IN (memory_id, other_id));

-- A mention counts unless the entity and the memory belong to different projects.
CREATE VIEW entity_links WITH (security_invoker) AS
    SELECT l.org_id, l.entity_id, l.memory_id FROM entity_memories l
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
            ARRAY(
                SELECT id FROM unnest(t.depends_on) AS needed (id)
                WHERE (SELECT state FROM tasks d WHERE d.org_id = t.org_id AND d.id = needed.id) NOT IN ('done', 'cancelled')
            ) AS blocked_by
        FROM tasks t JOIN plans p ON p.org_id = t.org_id AND p.id = t.plan_id
    ) tasks;

CREATE VIEW proposals_now WITH (security_invoker) AS
    SELECT p.*, CASE WHEN status = 'open' AND EXISTS (
        SELECT FROM unnest(memory_ids, versions) AS named (id, version)
        JOIN memories m ON m.org_id = p.org_id AND m.id = named.id
        WHERE m.version <> named.version
            OR named.version IS NULL AND (
                m.retired IS NOT NULL OR m.status = 'rejected' OR m.expires_at <= clock()
                OR m.worded_version <> successor_wording
            )
    ) THEN 'out_of_date' ELSE status END AS status_now
    FROM proposals p;

-- Naming `status` too lets the index find them.
CREATE VIEW open_proposals WITH (security_invoker) AS
    SELECT * FROM proposals_now WHERE status = 'open' AND status_now = 'open';

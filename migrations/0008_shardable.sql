-- Row-level security in a form that Citus can copy to its workers. A policy holds no subquery, and
-- none is RESTRICTIVE, which a worker would silently make PERMISSIVE. So each command has one policy.

-- These are inlined, and run for every row.
CREATE OR REPLACE FUNCTION viewer_sees(what text) RETURNS boolean LANGUAGE sql STABLE PARALLEL SAFE
    RETURN strpos(current_setting('teamlore.sees', true), what) > 0
        OR current_setting('teamlore.sees', true) = 'everything';

-- Ids are all of one length, so none is a part of another.
CREATE FUNCTION sees_project(project text) RETURNS boolean LANGUAGE sql STABLE PARALLEL SAFE
    RETURN project IS NULL OR strpos(current_setting('teamlore.visible_projects', true), project) > 0;

CREATE FUNCTION visible_projects() RETURNS text[] LANGUAGE sql STABLE PARALLEL SAFE
    RETURN string_to_array(current_setting('teamlore.visible_projects', true), ',');

-- Runs as a transaction begins, and again when it changes a project or meets a new one.
CREATE FUNCTION list_visible_projects(org bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    listed text;
BEGIN
    SELECT string_agg(id, ',') INTO listed FROM projects WHERE org_id = org;
    EXECUTE format('SET LOCAL teamlore.visible_projects = %L', coalesce(listed, ''));
END $$;

-- Lookups for policies and views. Each runs as its caller, so the policies hold in it, and keeps its plan.

CREATE FUNCTION sees_memory(org bigint, memory text) RETURNS boolean
LANGUAGE plpgsql STABLE SET plan_cache_mode = auto SET enable_seqscan = off AS $$
BEGIN
    PERFORM FROM memories WHERE org_id = org AND id = memory;
    RETURN FOUND;
END $$;

CREATE FUNCTION sees_memories(org bigint, wanted text[]) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
DECLARE
    memory text;
BEGIN
    FOREACH memory IN ARRAY wanted LOOP
        IF NOT sees_memory(org, memory) THEN
            RETURN false;
        END IF;
    END LOOP;
    RETURN true;
END $$;

CREATE FUNCTION sees_version(org bigint, memory text, number integer) RETURNS boolean
LANGUAGE plpgsql STABLE SET plan_cache_mode = auto SET enable_seqscan = off AS $$
BEGIN
    PERFORM FROM memory_versions WHERE org_id = org AND id = memory AND version = number;
    RETURN FOUND;
END $$;

CREATE FUNCTION sees_proposal(org bigint, proposal text) RETURNS boolean
LANGUAGE plpgsql STABLE SET plan_cache_mode = auto SET enable_seqscan = off AS $$
BEGIN
    PERFORM FROM proposals WHERE org_id = org AND id = proposal;
    RETURN FOUND;
END $$;

CREATE FUNCTION sees_plan(org bigint, wanted text) RETURNS boolean
LANGUAGE plpgsql STABLE SET plan_cache_mode = auto SET enable_seqscan = off AS $$
BEGIN
    PERFORM FROM plans WHERE org_id = org AND id = wanted;
    RETURN FOUND;
END $$;

CREATE FUNCTION sees_task(org bigint, task text) RETURNS boolean
LANGUAGE plpgsql STABLE SET plan_cache_mode = auto SET enable_seqscan = off AS $$
BEGIN
    PERFORM FROM tasks WHERE org_id = org AND id = task;
    RETURN FOUND;
END $$;

-- Whether a memory that a proposal names has changed since. With no `named_version` it is a successor.
CREATE FUNCTION is_outdated(org bigint, named text[], named_versions integer[], successor_wording integer) RETURNS boolean
LANGUAGE plpgsql STABLE SET plan_cache_mode = auto SET enable_seqscan = off AS $$
DECLARE
    m record;
BEGIN
    FOR place IN 1..cardinality(named) LOOP
        SELECT version, worded_version, status, retired, expires_at INTO m FROM memories WHERE org_id = org AND id = named[place];
        IF FOUND AND (m.version <> named_versions[place] OR named_versions[place] IS NULL AND (
            NOT is_live(m.status, m.retired, m.expires_at, clock()) OR m.worded_version <> successor_wording
        )) THEN
            RETURN true;
        END IF;
    END LOOP;
    RETURN false;
END $$;

CREATE FUNCTION unfinished_tasks(org bigint, needed text[]) RETURNS text[]
LANGUAGE plpgsql STABLE SET plan_cache_mode = auto SET enable_seqscan = off AS $$
BEGIN
    RETURN ARRAY(
        SELECT id FROM tasks WHERE org_id = org AND id = ANY (needed) AND state NOT IN ('done', 'cancelled')
        ORDER BY array_position(needed, id)
    );
END $$;

-- The one visibility rule. It is a policy, so no query can forget it.
DO $$
DECLARE
    -- The cheapest test that usually passes comes first.
    of_a_memory constant text := $rule$sees_project(project_id) AND (
        visibility = 'team' AND (status = 'confirmed' OR viewer_sees('drafts')) OR author_id = viewer()
    )$rule$;
    rules constant jsonb := jsonb_build_object(
        'memories', of_a_memory,
        'passages', of_a_memory,
        'plans', 'sees_project(project_id)',
        'failures', 'sees_project(project_id)',
        'commits', 'sees_project(project_id)',
        'entities', $rule$project_ids = '{}' OR project_ids && visible_projects()$rule$,
        'recalls', $rule$(member_id = viewer() OR viewer_sees('administration')) AND sees_project(project_id)$rule$,
        -- Whatever hangs on something is as visible as that.
        'memory_versions', of_a_memory || ' AND sees_memory(org_id, id)',
        'origins', 'sees_project(project_id) AND sees_memory(org_id, memory_id)',
        'seen_anchors', 'sees_memory(org_id, memory_id)',
        'links', 'sees_memory(org_id, from_id) AND sees_memory(org_id, to_id)',
        'feedback', 'sees_version(org_id, memory_id, version)',
        'votes', 'CASE WHEN memory_id IS NULL THEN sees_proposal(org_id, proposal_id) ELSE sees_version(org_id, memory_id, version) END',
        'proposals', '(only_for IS NULL OR only_for = viewer()) AND project_ids <@ visible_projects() AND sees_memories(org_id, memory_ids)',
        'tasks', 'sees_plan(org_id, plan_id)',
        'task_notes', 'sees_task(org_id, task_id)',
        'events', $rule$sees_project(project_id)
            AND (only_for IS NULL OR only_for = viewer() OR memory_id IS NULL AND proposal_id IS NULL AND viewer_sees('administration'))
            AND (memory_id IS NULL OR sees_memory(org_id, memory_id))
            AND (other_memory_id IS NULL OR sees_memory(org_id, other_memory_id))
            AND (proposal_id IS NULL OR sees_proposal(org_id, proposal_id))$rule$
    );
    sees_everything constant text := $rule$current_setting('teamlore.sees', true) = 'everything'$rule$;
    tenant_tables constant text[] := ARRAY(
        SELECT tablename::text FROM pg_policies WHERE schemaname = current_schema() AND policyname = 'tenant'
    ) || 'index_changes'::text;
    earlier record;
    tenant_table text;
    rule text;
BEGIN
    FOR earlier IN SELECT policyname, tablename FROM pg_policies WHERE schemaname = current_schema() AND tablename = ANY (tenant_tables) LOOP
        EXECUTE format('DROP POLICY %I ON %I', earlier.policyname, earlier.tablename);
    END LOOP;

    FOREACH tenant_table IN ARRAY tenant_tables LOOP
        rule := CASE
            WHEN tenant_table = 'projects' THEN $rule$
                (NOT restricted OR viewer_sees('restricted') OR viewer() = ANY (members))
                AND (viewer_projects() IS NULL OR id = ANY (viewer_projects()))$rule$
            WHEN rules->>tenant_table ~ 'sees_(memor|version|proposal|plan|task)' THEN sees_everything || ' OR ' || (rules->>tenant_table)
            ELSE (rules->>tenant_table) || ' OR ' || sees_everything
        END;
        IF rule IS NULL THEN
            EXECUTE format('CREATE POLICY tenant ON %I USING (org_id = current_org())', tenant_table);
        ELSE
            EXECUTE format('CREATE POLICY tenant ON %I FOR SELECT USING (org_id = current_org() AND (%s))', tenant_table, rule);
            EXECUTE format('CREATE POLICY tenant_inserts ON %I FOR INSERT WITH CHECK (org_id = current_org())', tenant_table);
            EXECUTE format('CREATE POLICY tenant_updates ON %I FOR UPDATE USING (org_id = current_org())', tenant_table);
            EXECUTE format('CREATE POLICY tenant_deletes ON %I FOR DELETE USING (org_id = current_org())', tenant_table);
        END IF;
        -- Every statement names its org, and a coordinator cannot route by a default.
        EXECUTE format('ALTER TABLE %I ALTER org_id DROP DEFAULT', tenant_table);
    END LOOP;
END $$;

-- Each worker counts an identity column by itself, so a list's order would change with a move of its
-- shard. A default is drawn on the coordinator.
DO $$
DECLARE
    counted record;
    last bigint;
BEGIN
    FOR counted IN SELECT relname, attname, relname || '_' || attname || '_seq' AS sequence FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
        WHERE relnamespace = quote_ident(current_schema())::regnamespace AND attidentity <> '' AND EXISTS (SELECT FROM pg_policy WHERE polrelid = c.oid)
    LOOP
        last := nextval(pg_get_serial_sequence(quote_ident(counted.relname), counted.attname));
        EXECUTE format('ALTER TABLE %I ALTER %I DROP IDENTITY', counted.relname, counted.attname);
        EXECUTE format('CREATE SEQUENCE %I START %s OWNED BY %I.%I', counted.sequence, last, counted.relname, counted.attname);
        EXECUTE format('ALTER TABLE %I ALTER %I SET DEFAULT nextval(%L)', counted.relname, counted.attname, counted.sequence);
    END LOOP;
END $$;

-- Moving a shard while it takes writes needs a key.
DELETE FROM entity_names a USING entity_names b
WHERE (a.org_id, a.entity_id, a.key) = (b.org_id, b.entity_id, b.key) AND a.ctid > b.ctid;
ALTER TABLE entity_names ADD PRIMARY KEY (org_id, entity_id, key);
DROP INDEX names_by_entity;

-- Who acts through a credential, or null if it is revoked or expired, or its member was removed.
CREATE FUNCTION actor(org bigint, credential text) RETURNS jsonb LANGUAGE plpgsql STABLE AS $$
DECLARE
    in_org jsonb;
BEGIN
    SELECT jsonb_build_object(
        'credential', c.id, 'holder', c.holder, 'scopes', c.scopes, 'projects', c.projects, 'expires_at', c.expires_at,
        'member', m.id, 'name', m.name, 'role', m.role, 'kind', m.kind, 'policy', p.policy
    ) INTO in_org
    FROM credentials c JOIN members m ON m.org_id = org AND m.id = c.member_id, policies p
    WHERE c.org_id = org AND p.org_id = org AND c.id = credential
        AND c.revoked_at IS NULL AND m.removed_at IS NULL AND (c.expires_at IS NULL OR c.expires_at > clock());
    RETURN (
        SELECT in_org || jsonb_build_object('org', id, 'org_slug', slug, 'memory_quota', memory_quota, 'rate_limit', rate_limit)
        FROM orgs WHERE id = org
    );
END $$;

-- The same for an API key, whose org is not known yet. As a function, it takes one round trip.
CREATE FUNCTION actor_with_key(key_hash bytea) RETURNS jsonb LANGUAGE plpgsql AS $$
DECLARE
    key record;
BEGIN
    SELECT org_id, credential_id INTO key FROM credential_orgs WHERE hash = key_hash;
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;
    EXECUTE format('SET LOCAL teamlore.org = %L', key.org_id);
    RETURN actor(key.org_id, key.credential_id);
END $$;

-- A migration calls this on a new tenant table, before it adds the table's foreign keys.
CREATE PROCEDURE shard_by_org(new_table regclass) LANGUAGE plpgsql AS $$
BEGIN
    IF to_regclass('pg_catalog.pg_dist_partition') IS NOT NULL THEN
        PERFORM create_distributed_table(new_table, 'org_id', colocate_with => 'members')
        FROM pg_dist_partition WHERE logicalrelid = 'members'::regclass;
    END IF;
END $$;

-- A memory that has expired counts as retired, though no row changes when it does.
CREATE FUNCTION is_retired(retired text, expires_at timestamptz, at timestamptz) RETURNS boolean
    LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN retired IS NOT NULL OR (expires_at IS NOT NULL AND expires_at <= at);

-- SQL's one definition of a live memory. `teamlore_core::memories::liveness` has Rust's.
CREATE FUNCTION is_live(status text, retired text, expires_at timestamptz, at timestamptz) RETURNS boolean
    LANGUAGE sql IMMUTABLE PARALLEL SAFE
    RETURN status <> 'rejected' AND NOT is_retired(retired, expires_at, at);

ALTER TABLE members
    ADD CONSTRAINT role_is_known CHECK (role IN ('viewer', 'member', 'reviewer', 'admin')),
    ADD CONSTRAINT kind_is_known CHECK (kind IN ('person', 'service'));

ALTER TABLE credentials
    ADD CONSTRAINT kind_is_known CHECK (kind IN ('key', 'app', 'console', 'trust')),
    ADD CONSTRAINT holder_is_known CHECK (holder IN ('agent', 'person')),
    ADD CONSTRAINT scopes_are_known CHECK (scopes <@ '{read, write, review, report, admin}');

ALTER TABLE projects ADD CONSTRAINT status_is_known CHECK (status IN ('active', 'archived'));

DO $$
DECLARE
    memory_table text;
BEGIN
    FOREACH memory_table IN ARRAY ARRAY['memories', 'memory_versions'] LOOP
        EXECUTE format($checks$
            ALTER TABLE %I
                ADD CONSTRAINT kind_is_known CHECK (kind IN (
                    'fact', 'decision', 'convention', 'preference', 'gotcha', 'failure', 'attempt',
                    'playbook', 'document', 'snippet', 'skill', 'persona'
                )),
                ADD CONSTRAINT status_is_known CHECK (status IN ('draft', 'confirmed', 'rejected')),
                ADD CONSTRAINT retired_is_known CHECK (retired IN ('deprecated', 'superseded', 'forgotten', 'purged')),
                ADD CONSTRAINT visibility_is_known CHECK (visibility IN ('team', 'private'))
        $checks$, memory_table);
    END LOOP;
END $$;

ALTER TABLE proposals ADD CONSTRAINT status_is_known
    CHECK (status IN ('open', 'approved', 'rejected', 'withdrawn', 'out_of_date'));

ALTER TABLE votes ADD CONSTRAINT verdict_is_known CHECK (verdict IN ('confirmed', 'approved', 'draft', 'rejected'));

ALTER TABLE feedback ADD CONSTRAINT vote_is_known CHECK (vote IN ('useful', 'not_useful', 'wrong'));

ALTER TABLE links ADD CONSTRAINT kind_is_known
    CHECK (kind IN ('related', 'derived_from', 'supersedes', 'contradicts', 'depends_on'));

ALTER TABLE plans ADD CONSTRAINT status_is_known CHECK (status IN ('draft', 'active', 'completed', 'archived'));

ALTER TABLE tasks
    ADD CONSTRAINT priority_is_known CHECK (priority IN ('P0', 'P1', 'P2', 'P3')),
    ADD CONSTRAINT state_is_known CHECK (state IN ('todo', 'doing', 'waiting', 'done', 'cancelled'));

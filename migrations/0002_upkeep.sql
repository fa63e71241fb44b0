-- A purge erases an entity that extraction made, once no other memory names it.
ALTER TABLE entities ADD extracted boolean NOT NULL DEFAULT false;

ALTER TABLE passages
    -- The version of the tokenizer that made its postings; see `Terms::VERSION`.
    ADD terms_version smallint NOT NULL DEFAULT 1,
    -- When the embedder last refused its text while it took others.
    ADD refused_at timestamptz;

-- A reply is kept whole but encrypted, with what it names. The older ones held no text, so a
-- repeat of those requests is answered as if the reply had been lost.
ALTER TABLE idempotency_records
    DROP reply,
    ADD sealed_reply bytea,
    ADD memory_ids text[] NOT NULL DEFAULT '{}',
    ADD project_ids text[] NOT NULL DEFAULT '{}';
UPDATE idempotency_records SET http_status = NULL;

-- One row, which says where PostgreSQL stored it. A restore stores it elsewhere, and so shows.
CREATE TABLE restore_marker (
    only_row boolean PRIMARY KEY DEFAULT true CHECK (only_row),
    stored_at text NOT NULL
);

-- Format 1 named the approver of a proposed edit as its writer. An import of that format calls this too.
CREATE FUNCTION credit_proposers(org bigint) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE memory_versions v SET worded_by = p.author_id
    FROM memory_versions worded JOIN proposals p ON p.org_id = org AND p.id = worded.proposal_id
    WHERE v.org_id = org AND worded.org_id = org AND worded.id = v.id
        AND worded.version = v.worded_version AND v.worded_by IS NOT NULL;
    UPDATE memories m SET worded_by = v.worded_by FROM memory_versions v
    WHERE m.org_id = org AND v.org_id = org AND v.id = m.id AND v.version = m.version
        AND m.worded_by IS DISTINCT FROM v.worded_by;
END $$;
DO $$ BEGIN PERFORM credit_proposers(id) FROM orgs; END $$;

-- Google vouches for an address outside Gmail only in a Workspace account. The next sign-in says which these are.
UPDATE identities SET verified_email = NULL
WHERE issuer = 'https://accounts.google.com' AND verified_email !~ '@(gmail|googlemail)\.com$';

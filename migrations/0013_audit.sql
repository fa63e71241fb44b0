-- Who signed in and who exported is for admins alone.
DO $$ BEGIN
    EXECUTE format(
        'ALTER POLICY tenant ON events USING (%s AND (%s))',
        (SELECT qual FROM pg_policies
         WHERE schemaname = current_schema() AND tablename = 'events' AND policyname = 'tenant'),
        $rule$kind NOT LIKE 'audit.%' OR viewer_sees('administration') OR viewer_sees('everything')$rule$
    );
END $$;

-- A session now says when it began, and whether a provider vouched for it. Each lasted 14 days.
UPDATE tickets
SET data = jsonb_build_object('account', data, 'by_provider', false, 'started_at', expires_at - interval '14 days')
WHERE kind = 'session';

-- One row, which whatever takes a backup replaces.
CREATE TABLE backups_taken (taken_at timestamptz PRIMARY KEY);

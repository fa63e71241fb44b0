//! The usage log, and how often each memory was recalled.

use chrono::{DateTime, TimeDelta, Utc};
use serde::Serialize;
use sqlx::types::Json;
use teamlore_core::{
    Result,
    activity::health::Unanswered,
    activity::hooks::SentAt,
    activity::usage::{ClientUsage, ListUsage, Usage},
    id::{KeyId, MemberId, MemoryId, ProjectId},
    memories::ProjectScope,
    page::{Page, PageRequest},
    sources::conversations::Session,
};
use tracing::instrument;

use crate::{
    Job, OrgTx,
    db::{
        query::{Order, Sql},
        rows::from_columns,
        subject::subject,
    },
    memories::filter::{PolicyDays, author, policy_days_ago},
};

/// A conversation's briefings show their task only to whoever asked. Earlier releases logged prompts there.
const SHOWN_QUERY: &str =
    "CASE WHEN session IS NOT NULL AND query ^@ 'Briefing: ' AND member_id <> viewer()
    THEN 'Briefing' ELSE query END";

/// An entry shows this many of its results, and this much of each one's text.
const SHOWN_RESULTS: usize = 20;
const SHOWN_CHARS: usize = 200;

/// One recall, on its way into the log.
#[derive(Clone, Debug, Serialize)]
pub struct UsageEntry {
    pub member_id: MemberId,
    pub credential_id: KeyId,
    pub client: Option<String>,
    pub project_id: Option<ProjectId>,
    pub session: Option<String>,
    pub query: String,
    pub memory_ids: Vec<MemoryId>,
    /// What matched well, whether or not it is in the reply.
    pub matched_ids: Vec<MemoryId>,
    /// Something matched, whether or not it fitted the reply.
    pub found: bool,
    /// False for a recall of an earlier time, which does not count as using a memory today.
    pub counts_as_use: bool,
    /// When a hook sent this unasked, and how long it was.
    pub moment: Option<SentAt>,
    pub tokens: Option<u16>,
    pub created_at: DateTime<Utc>,
}

from_columns!(Usage {
    asker: json,
    credential_name,
    project,
    session,
    query,
    memory_ids,
    results: json,
    created_at
});
from_columns!(ClientUsage {
    member,
    credential,
    credential_id,
    client,
    recalls,
    unanswered,
    stored,
    confirmed,
    last_at
});
from_columns!(Session { session, stored, recalls, first_at, last_at });
from_columns!(Unanswered { query, times, last_asked_at });

impl Sql {
    /// Adds `FROM recalls r WHERE …` for the entries still kept.
    pub(super) fn logged(&mut self, project_scope: &ProjectScope) -> &mut Self {
        self.push(" FROM recalls r");
        self.in_org("r").in_scope("r", project_scope);
        self.push(format_args!(" AND r.created_at > {}", policy_days_ago(PolicyDays::Usage)));
        self
    }
}

subject!(UsageStore, OrgTx::usage);

impl UsageStore<'_> {
    #[instrument(level = "debug", skip_all)]
    pub async fn record(&mut self, recalls: &[UsageEntry]) -> Result<()> {
        let named_memories = Vec::from_iter(
            recalls.iter().flat_map(|recall| recall.matched_ids.iter().chain(&recall.memory_ids)),
        );
        // Admins read the log, and a query tells much of the private memory that it found. Preferences
        // are the exception, since every briefing has them.
        let logged = sqlx::query_scalar!(
            "INSERT INTO recalls (org_id, member_id, credential_id, client, project_id, session, query,
                memory_ids, found, moment, tokens, created_at)
            SELECT $1, member_id, credential_id, client, project_id, session,
                CASE WHEN matched_ids && ARRAY(
                    SELECT id FROM memories
                    WHERE org_id = $1 AND id = ANY ($3) AND visibility = 'private' AND kind <> 'preference'
                ) THEN '[private]' ELSE query END,
                memory_ids, found, moment, tokens, asked.created_at
            FROM jsonb_to_recordset($2) AS asked (member_id text, credential_id text, client text,
                project_id text, session text, query text, memory_ids text[], matched_ids text[],
                found boolean, moment text, tokens integer, created_at timestamptz)
            JOIN members m ON m.org_id = $1 AND m.id = member_id
            WHERE NOT memory_ids &&
                ARRAY(SELECT id FROM memories WHERE org_id = $1 AND id = ANY ($3) AND retired = 'purged')
            ORDER BY asked.created_at RETURNING position",
            self.tx.org.0,
            Json(recalls) as _,
            named_memories as _
        );
        logged.fetch_all(self.tx.db()).await?;
        // Counts are updated in id order, so that two replicas never deadlock.
        sqlx::query!(
            "INSERT INTO memory_usage AS u (org_id, memory_id, recall_count, last_seen_at)
            SELECT $1, id, count(*), max(created_at)
            FROM jsonb_to_recordset($2) AS asked
                (memory_ids text[], counts_as_use boolean, created_at timestamptz),
                unnest(memory_ids) AS id
            WHERE counts_as_use GROUP BY id ORDER BY id
            ON CONFLICT (org_id, memory_id) DO UPDATE
            SET recall_count = u.recall_count + excluded.recall_count,
                last_seen_at = greatest(u.last_seen_at, excluded.last_seen_at)",
            self.tx.org.0,
            Json(recalls) as _
        )
        .execute(self.tx.db())
        .await?;
        self.tx.schedule(Job::Tidy, self.tx.now() + TimeDelta::days(1));
        Ok(())
    }

    /// Deletes old entries from the usage log. Returns whether any entry is left.
    #[instrument(level = "debug", skip_all)]
    pub async fn delete_old(&mut self) -> Result<bool> {
        let mut sql = Sql::new(self.tx.org, "WITH deleted AS (DELETE FROM recalls r");
        sql.in_org("r");
        sql.push(format_args!(
            " AND created_at <= {}) SELECT EXISTS (SELECT",
            policy_days_ago(PolicyDays::Usage)
        ));
        sql.logged(&ProjectScope::Everywhere).push(")");
        sql.fetch_value(self.tx).await
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn list(
        &mut self,
        project_scope: &ProjectScope,
        wanted: &ListUsage,
        page_request: PageRequest,
    ) -> Result<Page<Usage>> {
        let mut sql = Sql::new(
            self.tx.org,
            format!(
                "SELECT position, session, {SHOWN_QUERY} AS query, created_at, {} AS asker,
                    (SELECT name FROM credentials WHERE org_id = $1 AND id = r.credential_id)
                        AS credential_name,
                    (SELECT slug FROM projects WHERE org_id = $1 AND id = r.project_id) AS project,
                    ARRAY(
                        SELECT id FROM memories m WHERE m.org_id = $1 AND id = ANY (r.memory_ids)
                        ORDER BY array_position(r.memory_ids, id)
                    ) AS memory_ids,
                    (
                        SELECT coalesce(jsonb_agg(
                            jsonb_build_object('id', id, 'version', version,
                                'content', left(content, {SHOWN_CHARS}))
                            ORDER BY array_position(r.memory_ids, id)
                        ), '[]')
                        FROM whole_versions v
                        WHERE v.org_id = $1 AND id = ANY (r.memory_ids[:{SHOWN_RESULTS}])
                            AND v.updated_at <= r.created_at
                            AND (replaced_at IS NULL OR replaced_at > r.created_at)
                    ) AS results",
                author(["r.member_id", "r.credential_id", "r.client"])
            ),
        );
        sql.logged(project_scope)
            .and("member_id = ", wanted.member.as_ref())
            .and("session = ", wanted.session.as_ref());
        sql.and("credential_id = ", wanted.credential.as_ref())
            .and("client = ", wanted.client.as_ref());
        sql.and("found = ", wanted.answered).paged("position", Order::Descending, page_request);
        sql.fetch_page(self.tx, page_request).await
    }

    /// Returns usage for each credential and client, the busiest first, for `member` alone if
    /// given.
    #[instrument(level = "debug", skip_all)]
    pub async fn by_client(
        &mut self,
        project_scope: &ProjectScope,
        member: Option<&MemberId>,
        page_request: PageRequest,
    ) -> Result<Page<ClientUsage>> {
        let mut sql = Sql::new(self.tx.org,
            "SELECT * FROM (
                SELECT (SELECT name FROM members WHERE org_id = $1 AND id = member_id) AS member,
                    client, credential_id,
                    (SELECT name FROM credentials WHERE org_id = $1 AND id = credential_id) AS credential,
                    max(created_at) AS last_at,
                    count(found) AS recalls, count(*) FILTER (WHERE NOT found) AS unanswered,
                    count(status) AS stored, count(*) FILTER (WHERE status = 'confirmed') AS confirmed,
                    row_number() OVER (ORDER BY count(*) DESC, credential_id, client) AS position
                FROM (SELECT member_id, credential_id, client, created_at, found, NULL AS status",
        );
        sql.logged(project_scope).push(
            " UNION ALL SELECT author_id, author_credential, author_client, created_at, NULL, status
            FROM memories m",
        );
        sql.in_org("m").in_scope("m", project_scope).push(format_args!(
            " AND created_at > {}) used WHERE true",
            policy_days_ago(PolicyDays::Usage)
        ));
        sql.and("member_id = ", member)
            .push(" GROUP BY member_id, credential_id, client) clients WHERE true");
        sql.paged("position", Order::Ascending, page_request);
        sql.fetch_page(self.tx, page_request).await
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn sessions(
        &mut self,
        project_scope: &ProjectScope,
        page_request: PageRequest,
    ) -> Result<Page<Session>> {
        let mut sql = Sql::new(
            self.tx.org,
            "WITH stored AS NOT MATERIALIZED (SELECT session, created_at FROM memories m",
        );
        sql.in_org("m").in_scope("m", project_scope);
        sql.push("), asked AS NOT MATERIALIZED (SELECT session, created_at").logged(project_scope);
        // The page's sessions are found by their last rows, newest first, so only theirs are counted.
        let before = page_request.after.and_then(DateTime::from_timestamp_micros);
        let rows = page_request.rows_to_fetch();
        let last_rows_in = |sql: &mut Sql, table: &str| {
            sql.push(format_args!(
                "), last_{table} AS (SELECT DISTINCT created_at, session FROM {table} it
                WHERE session IS NOT NULL
                    AND NOT EXISTS (SELECT FROM stored
                        WHERE session = it.session AND created_at > it.created_at OFFSET 0)
                    AND NOT EXISTS (SELECT FROM asked
                        WHERE session = it.session AND created_at > it.created_at OFFSET 0)"
            ));
            sql.and("created_at < ", before);
        };
        last_rows_in(&mut sql, "stored");
        sql.push(" ORDER BY created_at DESC LIMIT ").push_bind(rows);
        last_rows_in(&mut sql, "asked");
        // Once a page of sessions is found, an older recall cannot be on it.
        sql.push(
            " AND created_at >= coalesce((SELECT min(created_at) FROM last_stored
                HAVING count(*) = ",
        );
        sql.push_bind(rows).push("), '-infinity') ORDER BY created_at DESC LIMIT ").push_bind(rows);
        sql.push(
            "), latest AS (SELECT * FROM last_stored UNION SELECT * FROM last_asked)
            SELECT * FROM (
                SELECT session, s.count AS stored, a.count AS recalls,
                    least(s.min, a.min) AS first_at, created_at AS last_at,
                    (extract(epoch FROM created_at) * 1e6)::bigint AS position
                FROM latest,
                    LATERAL (SELECT count(*), min(created_at) FROM stored WHERE session = latest.session) s,
                    LATERAL (SELECT count(*), min(created_at) FROM asked WHERE session = latest.session) a
            ) sessions WHERE true",
        );
        sql.paged("position", Order::Descending, page_request);
        sql.fetch_page(self.tx, page_request).await
    }

    /// Returns the twenty queries that most often found nothing.
    #[instrument(level = "debug", skip_all)]
    pub async fn unanswered(&mut self, project_scope: &ProjectScope) -> Result<Vec<Unanswered>> {
        let mut sql = Sql::new(
            self.tx.org,
            "SELECT min(query) AS query, count(*) AS times, max(created_at) AS last_asked_at",
        );
        sql.logged(project_scope)
            .push(" AND NOT found GROUP BY lower(query) ORDER BY 2 DESC, 3 DESC LIMIT 20");
        sql.fetch_all(self.tx).await
    }
}

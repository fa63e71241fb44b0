//! What pipelines have seen of memories' anchors.

use chrono::{DateTime, Utc};
use serde::Serialize;
use sqlx::types::Json;
use teamlore_core::{
    Result,
    activity::events::EventKind,
    code::anchors::Anchored,
    id::{MemoryId, ProjectId},
    limits,
    memories::{Anchor, Filter, ProjectScope, Stale},
    page::{Page, PageRequest},
};
use tracing::instrument;

use crate::{
    OrgTx,
    db::{
        events::NewEvent,
        query::{Order, Sql},
        rows::from_columns,
        subject::subject,
    },
};

/// How much of a memory's text is listed, and searched for something that looks like a path.
const LISTED_CHARS: usize = limits::CONTENT_CHARS;

/// An anchor as a report found it.
#[derive(Serialize)]
pub struct CheckedAnchor {
    pub memory_id: MemoryId,
    pub key: String,
    pub anchor: Anchor,
    pub broken: Option<Stale>,
    /// The lines that seem to have taken its quote's place.
    pub now: Option<String>,
}

/// The project's last report of its anchors.
pub struct CheckedCommit {
    pub commit: String,
    pub committed_at: DateTime<Utc>,
    /// The org's last event when the report fetched its list. `None` unless it tested every anchor.
    pub checked_event: Option<i64>,
}

/// Which of a project's memories to list.
pub enum Listed<'a> {
    All,
    Only(Vec<MemoryId>),
    /// The confirmed ones that have a `warn_on`.
    Warning,
    /// Those that may be about one of these files.
    About(&'a [String]),
    /// The same, and those that are stale or have changed since this event. Any other anchor stands as it did.
    ChangedSince(i64, &'a [String]),
}

impl Sql {
    /// Adds a condition: the memory may be about one of `paths`. It errs towards yes, since a glob or a
    /// Windows path may cover any file. The first `strpos` on anchors finds a folder that holds the changed
    /// file, and the second an anchor that is longer than the path, such as `src/a.rs#name`.
    fn is_about(&mut self, paths: &[String]) -> &mut Self {
        if paths.is_empty() {
            return self.push("false");
        }
        self.push("EXISTS (SELECT FROM unnest(").push_bind(paths).push(
            r"::text[]) changed WHERE strpos(content, changed) > 0 OR EXISTS (
                SELECT FROM jsonb_array_elements(anchors) anchor, btrim(anchor->>'path', './ ') path
                WHERE strpos(changed, path) > 0 OR strpos(anchor->>'path', changed) > 0
                    OR path ~ '[*?{\\]'
            ))",
        )
    }
}

from_columns!(Anchored {
    id,
    status,
    visibility,
    kind,
    title,
    content,
    warn_on,
    file,
    anchors: json,
    seen,
    mentions: unset,
    proposals: json
});

/// What is needed to list only those of a project's memories that have changed.
pub struct ListingFacts {
    /// The number of the org's last event.
    pub last_event: i64,
    /// The project has more than a page of memories.
    pub is_large: bool,
}

subject!(AnchorStore, OrgTx::anchors);

impl AnchorStore<'_> {
    /// Lists the live memories that have an anchor or a `warn_on`, or whose text may mention a path.
    /// Each comes with its file, the anchors that a report has seen, and its open proposals. Its file is
    /// the reported one, unless that was deleted and so has no blob, or else the one that was written for it.
    #[instrument(level = "debug", skip_all)]
    pub async fn memories_in(
        &mut self,
        project: &ProjectId,
        listed: Listed<'_>,
        page_request: PageRequest,
    ) -> Result<Page<Anchored>> {
        let mut sql = Sql::new(
            self.tx.org,
            format!(
                r"SELECT m.id, m.position, status, visibility, kind, title, substr(content, 1, {LISTED_CHARS}) AS content,
                    anchors, warn_on,
                    coalesce(
                        (SELECT min(path) FROM reported_files f
                            WHERE f.org_id = $1 AND f.memory_id = m.id AND blob IS NOT NULL),
                        (SELECT path FROM written_files w WHERE w.org_id = $1 AND w.memory_id = m.id)
                    ) AS file,
                    ARRAY(SELECT key FROM seen_anchors a WHERE a.org_id = $1 AND a.memory_id = m.id) AS seen,
                    coalesce(proposed.list, '[]') AS proposals
                FROM memories m
                LEFT JOIN (
                    SELECT step->>'id' AS id,
                        jsonb_agg(jsonb_build_object(
                            'id', p.id, 'branch', p.branch,
                            'retires', step->'state'->>'retired' IS NOT NULL,
                            'anchors', step->'state'->'anchors'
                        )) AS list
                    FROM open_proposals p, json_array_elements(p.steps) step WHERE p.org_id = $1
                    GROUP BY 1
                ) proposed USING (id)"
            ),
        );
        sql.where_memories(&Filter {
            project_scope: ProjectScope::Project(project.clone()),
            ..Filter::default()
        });
        // A skill's or a snippet's paths are not what it is about.
        sql.push(format_args!(
            r" AND (anchors <> '[]' OR warn_on IS NOT NULL
                OR kind NOT IN ('snippet', 'skill')
                    AND substr(content, 1, {LISTED_CHARS}) ~ '[./]\w')"
        ));
        match listed {
            Listed::All => &mut sql,
            Listed::Only(ids) => sql.and("m.id = ANY ", Some(ids)),
            Listed::Warning => sql.push(" AND warn_on IS NOT NULL AND status = 'confirmed'"),
            Listed::About(paths) => sql.push(" AND ").is_about(paths),
            Listed::ChangedSince(event, paths) => {
                sql.push(
                    " AND (m.id IN (SELECT memory_id FROM broken_anchors WHERE org_id = $1)
                    OR m.id IN (SELECT memory_id FROM events WHERE org_id = $1 AND seq > ",
                );
                sql.push_bind(event).push(") OR ").is_about(paths).push(")")
            }
        };
        sql.paged("m.position", Order::Ascending, page_request);
        sql.fetch_page(self.tx, page_request).await
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn checked_commit(&mut self, project: &ProjectId) -> Result<Option<CheckedCommit>> {
        let last = sqlx::query_as!(
            CheckedCommit,
            "SELECT commit, committed_at, checked_event FROM checked_commits
            WHERE org_id = $1 AND project_id = $2",
            self.tx.org.0,
            project as _
        );
        Ok(last.fetch_optional(self.tx.db()).await?)
    }

    /// A commit date in the future would shut out later reports, so the stored date is kept instead.
    #[instrument(level = "debug", skip_all)]
    pub async fn save_checked_commit(
        &mut self,
        project: &ProjectId,
        checked: &CheckedCommit,
        branch: Option<&str>,
    ) -> Result<()> {
        let save = sqlx::query!(
            "INSERT INTO checked_commits AS c
                (org_id, project_id, commit, committed_at, branch, checked_event)
            VALUES ($1, $2, $3, coalesce($4, 'epoch'::timestamptz), $5, $6)
            ON CONFLICT (org_id, project_id) DO UPDATE
            SET commit = $3, committed_at = coalesce($4, c.committed_at), branch = coalesce($5, c.branch),
                checked_event = $6",
            self.tx.org.0,
            project as _,
            checked.commit,
            Some(checked.committed_at).filter(|&time| time <= self.tx.now()),
            branch,
            checked.checked_event
        );
        save.execute(self.tx.db()).await?;
        Ok(())
    }

    /// Answers both in one round trip.
    #[instrument(level = "debug", skip_all)]
    pub async fn listing_facts(&mut self, project: &ProjectId) -> Result<ListingFacts> {
        let found = sqlx::query!(
            r#"SELECT coalesce((SELECT last_seq FROM event_counters WHERE org_id = $1), 0) AS "event!",
                EXISTS (SELECT FROM live_memories WHERE org_id = $1 AND project_id = $2 OFFSET $3)
                    AS "is_large!""#,
            self.tx.org.0,
            project as _,
            i64::from(limits::PAGE_ITEMS)
        );
        let found = found.fetch_one(self.tx.db()).await?;
        Ok(ListingFacts { last_event: found.event, is_large: found.is_large })
    }

    /// An anchor that stays broken keeps the commit that broke it. The lines in its quote's place, `now`,
    /// are kept only while the quote is missing. An anchor that held and still holds is not written again.
    #[instrument(level = "debug", skip_all)]
    pub async fn save_checked(&mut self, checked_anchors: &[CheckedAnchor]) -> Result<()> {
        let save = sqlx::query!(
            "INSERT INTO seen_anchors AS a (org_id, memory_id, key, anchor, broken, now)
            SELECT DISTINCT ON (memory_id, key) $1, memory_id, key, anchor, broken, now
            FROM jsonb_populate_recordset(NULL::seen_anchors, $2)
            ON CONFLICT (org_id, memory_id, key) DO UPDATE
            SET now = CASE WHEN excluded.broken->>'missing' = 'quote' THEN coalesce(excluded.now, a.now) END,
                broken = CASE WHEN a.broken->'missing' = excluded.broken->'missing' THEN a.broken
                    ELSE excluded.broken END
            WHERE a.broken IS NOT NULL OR excluded.broken IS NOT NULL",
            self.tx.org.0,
            Json(checked_anchors) as _
        );
        save.execute(self.tx.db()).await?;
        Ok(())
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn stale_in(&mut self, project: &ProjectId) -> Result<Vec<MemoryId>> {
        let stale = sqlx::query_scalar!(
            r#"SELECT id AS "id!: MemoryId" FROM live_memories
            WHERE org_id = $1 AND project_id = $2
                AND id IN (SELECT memory_id FROM broken_anchors WHERE org_id = $1)
            ORDER BY position"#,
            self.tx.org.0,
            project as _
        );
        Ok(stale.fetch_all(self.tx.db()).await?)
    }

    /// Records an event of `kind` for each of these memories.
    #[instrument(level = "debug", skip_all)]
    pub async fn record_events(&mut self, ids: &[MemoryId], kind: EventKind) -> Result<()> {
        let memories = self.tx.memories().by_id(&Vec::from_iter(ids), limits::NO_CONTENT).await?;
        for memory in ids.iter().filter_map(|id| memories.get(id)) {
            self.tx.events.push(NewEvent::about(kind, memory));
        }
        Ok(())
    }
}

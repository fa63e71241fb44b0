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

use crate::{OrgTx, activity::events::NewEvent, memories::filter::Sql, page_of};

/// An anchor as a report found it.
#[derive(Serialize)]
pub struct CheckedAnchor {
    pub memory_id: MemoryId,
    pub key: String,
    pub anchor: Anchor,
    pub broken: Option<Stale>,
    pub now: Option<String>,
}

impl OrgTx {
    /// A whole text's many paths are not what it is about, so it is listed only for its anchors.
    pub async fn anchored_in(
        &mut self,
        project: &ProjectId,
        only: Option<Vec<MemoryId>>,
        page_request: PageRequest,
    ) -> Result<Page<Anchored>> {
        let mut sql = Sql::new(format!(
            r"SELECT m.id, m.position, status, visibility, kind, substr(content, 1, {}) AS content, anchors,
                ARRAY(SELECT key FROM seen_anchors a WHERE a.org_id = m.org_id AND a.memory_id = m.id) AS seen,
                coalesce(proposed.list, '[]') AS proposals
            FROM memories m LEFT JOIN (
                SELECT step->>'id' AS id, jsonb_agg(jsonb_build_object(
                    'id', p.id, 'retires', step->'state'->>'retired' IS NOT NULL, 'anchors', step->'state'->'anchors'
                )) AS list
                FROM open_proposals p, json_array_elements(p.steps) step GROUP BY 1
            ) proposed USING (id)",
            limits::CONTENT_CHARS
        ));
        sql.where_memories(
            self.org,
            &Filter {
                project_scope: ProjectScope::Project(project.clone()),
                only,
                ..Filter::default()
            },
        );
        sql.push(r" AND (anchors <> '[]' OR kind NOT IN ('document', 'snippet', 'skill') AND content ~ '[./]\w')");
        sql.paged("m.position", false, page_request);
        Ok(page_of(page_request, sql.build_query_as().fetch_all(self.db()).await?))
    }

    pub async fn checked_commit(
        &mut self,
        project: &ProjectId,
    ) -> Result<Option<(String, DateTime<Utc>)>> {
        let last = sqlx::query_as(
            "SELECT commit, committed_at FROM checked_commits WHERE org_id = $1 AND project_id = $2",
        );
        Ok(last.bind(self.org).bind(project).fetch_optional(self.db()).await?)
    }

    /// A commit from the future counts as made now, or it would shut out every later report.
    pub async fn save_checked_commit(
        &mut self,
        project: &ProjectId,
        commit: &str,
        committed_at: DateTime<Utc>,
    ) -> Result<()> {
        let save = sqlx::query(
            "INSERT INTO checked_commits (project_id, commit, committed_at) VALUES ($1, $2, least($3, clock()))
            ON CONFLICT (org_id, project_id) DO UPDATE SET commit = $2, committed_at = excluded.committed_at",
        );
        save.bind(project).bind(commit).bind(committed_at).execute(self.db()).await?;
        Ok(())
    }

    /// One that stays broken keeps the commit that broke it.
    pub async fn save_checked_anchors(&mut self, checked_anchors: &[CheckedAnchor]) -> Result<()> {
        let save = sqlx::query(
            "INSERT INTO seen_anchors AS a (memory_id, key, anchor, broken, now)
            SELECT DISTINCT ON (memory_id, key) memory_id, key, anchor, broken, now FROM jsonb_populate_recordset(NULL::seen_anchors, $1)
            ON CONFLICT (org_id, memory_id, key) DO UPDATE SET now = excluded.now,
                broken = CASE WHEN a.broken->'missing' = excluded.broken->'missing' THEN a.broken ELSE excluded.broken END
            WHERE a.broken IS NOT NULL OR excluded.broken IS NOT NULL",
        );
        save.bind(Json(checked_anchors)).execute(self.db()).await?;
        Ok(())
    }

    pub async fn stale_in(&mut self, project: &ProjectId) -> Result<Vec<MemoryId>> {
        let stale = sqlx::query_scalar(
            "SELECT id FROM live_memories WHERE org_id = $1 AND project_id = $2 AND id IN (SELECT memory_id FROM broken_anchors) ORDER BY position",
        );
        Ok(stale.bind(self.org).bind(project).fetch_all(self.db()).await?)
    }

    pub async fn record_staleness(&mut self, ids: &[MemoryId], kind: EventKind) -> Result<()> {
        let memories = self.memories_by_id(&Vec::from_iter(ids), 0).await?;
        self.events.extend(
            ids.iter().filter_map(|id| memories.get(id)).map(|it| NewEvent::about(kind, it)),
        );
        Ok(())
    }
}

//! Memories. Every write leaves a version and an event, and keeps the passages in step.

use std::collections::HashMap;

use sqlx::types::Json;
use teamlore_core::{
    Result,
    id::MemoryId,
    limits,
    memories::{
        Change, Filter, Kind, Memory, Retired, State, Status, Summary, Visibility, content_hash,
    },
    page::{Page, Window},
    recall::Passage,
};

use crate::{Tx, events::NewEvent, filter::Sql, page_of};

/// `SELECT … FROM {table} m`, with each `content` cut to `most_chars`.
pub(crate) fn select_memories(table: &str, most_chars: usize) -> Sql {
    // `substr` reads only the start of a long value from disk.
    Sql::new(format!(
        "SELECT m.id, m.position, m.version, substr(m.content, 1, {most_chars}) AS content,
            substr(m.content, {most_chars} + 1, 1) <> '' AS excerpt,
            m.title, m.kind, m.status, m.superseded_by, m.project_id, m.visibility, m.context, m.tags,
            m.importance, m.source_ref, m.session, m.anchors, m.pinned, m.expires_at, m.flagged,
            m.created_at, m.updated_at,
            CASE WHEN length(m.attributes::text) <= {most_chars} THEN m.attributes ELSE '{{}}' END AS attributes,
            coalesce(m.retired, CASE WHEN m.expires_at <= clock() THEN 'expired' END) AS retired,
            (SELECT slug FROM projects WHERE org_id = m.org_id AND id = m.project_id) AS project,
            jsonb_build_object(
                'member', m.author_id, 'credential', m.author_credential, 'client', m.author_client,
                'name', (SELECT name FROM members WHERE org_id = m.org_id AND id = m.author_id)
            ) AS author,
            u.last_seen_at, coalesce(u.recall_count, 0) AS recall_count
        FROM {table} m LEFT JOIN memory_usage u ON u.org_id = m.org_id AND u.memory_id = m.id"
    ))
}

const STATE_COLUMNS: &str = "content, content_hash, title, kind, status, retired, superseded_by,
    project_id, visibility, context, tags, importance, source_ref, session, anchors, attributes,
    pinned, expires_at, flagged";

/// Binds the values of [`STATE_COLUMNS`].
fn push_state(sql: &mut Sql, state: &State) -> Result<()> {
    sql.separated(", ")
        .push_bind(&state.content)
        .push_bind(content_hash(&state.content))
        .push_bind(&state.title)
        .push_bind(state.kind)
        .push_bind(state.status)
        .push_bind(state.retired.filter(|&why| why != Retired::Expired))
        .push_bind(&state.superseded_by)
        .push_bind(&state.project_id)
        .push_bind(state.visibility)
        .push_bind(&state.context)
        .push_bind(&state.tags)
        .push_bind(state.importance)
        .push_bind(&state.source_ref)
        .push_bind(&state.session)
        .push_bind(Json(&state.anchors))
        .push_bind(serde_json::to_string(&state.attributes)?)
        .push_unseparated("::json")
        .push_bind(state.pinned)
        .push_bind(state.expires_at)
        .push_bind(state.reads_like_an_order());
    Ok(())
}

impl Tx {
    pub async fn memory(&mut self, id: &MemoryId) -> Result<Memory> {
        self.one_memory(id, "").await
    }

    /// Reads a memory and keeps others from changing it until this transaction ends.
    pub async fn lock_memory(&mut self, id: &MemoryId) -> Result<Memory> {
        self.one_memory(id, " FOR NO KEY UPDATE OF m").await
    }

    async fn one_memory(&mut self, id: &MemoryId, locking: &str) -> Result<Memory> {
        let mut sql = select_memories("memories", limits::DOCUMENT_CHARS);
        sql.in_org("m", self.org).and("m.id = ", Some(id)).push(locking);
        sql.build_query_as().fetch_optional(self.db()).await?.ok_or_else(|| id.not_found())
    }

    /// Those of `ids` that the viewer can see, each cut to `most_chars`.
    pub async fn memories_by_id(
        &mut self,
        ids: &[&MemoryId],
        most_chars: usize,
    ) -> Result<HashMap<MemoryId, Memory>> {
        if ids.is_empty() {
            return Ok(HashMap::new());
        }
        let mut sql = select_memories("memories", most_chars);
        sql.in_org("m", self.org).and("m.id = ANY ", Some(ids));
        let memories: Vec<Memory> = sql.build_query_as().fetch_all(self.db()).await?;
        Ok(memories.into_iter().map(|memory| (memory.id.clone(), memory)).collect())
    }

    pub async fn memories(
        &mut self,
        filter: &Filter,
        newest_first: bool,
        window: Window,
    ) -> Result<Page<Memory>> {
        let mut sql = select_memories("memories", limits::CONTENT_CHARS);
        sql.where_memories(self.org, filter).paged("m.position", newest_first, window);
        Ok(page_of(window, sql.build_query_as().fetch_all(self.db()).await?))
    }

    /// Memories with the text, project and visibility of `state`, and its title if it has one.
    pub async fn twins(&mut self, state: &State) -> Result<Vec<Memory>> {
        let mut sql = select_memories("memories", limits::CONTENT_CHARS);
        sql.in_org("m", self.org)
            .and("m.content_hash = ", Some(content_hash(&state.content)))
            .and("m.visibility = ", Some(state.visibility))
            .and("m.title = ", state.title.as_ref())
            .and("m.project_id IS NOT DISTINCT FROM ", Some(&state.project_id))
            .push(" ORDER BY m.status = 'confirmed' DESC, m.position");
        Ok(sql.build_query_as().fetch_all(self.db()).await?)
    }

    /// The reason given for a memory's latest change, if it is no longer live.
    pub async fn why_gone(&mut self, memory: &Memory) -> Result<Option<String>> {
        if memory.state.is_live() || memory.state.retired == Some(Retired::Expired) {
            return Ok(None);
        }
        let reason = sqlx::query_scalar(
            "SELECT reason FROM memory_versions WHERE org_id = $1 AND id = $2 AND version = $3",
        );
        let reason = reason.bind(self.org).bind(&memory.id).bind(memory.version);
        Ok(reason.fetch_optional(self.db()).await?.flatten())
    }

    pub async fn insert_memory(&mut self, state: &State, passages: &[Passage]) -> Result<Memory> {
        let id = MemoryId::random();
        let mut sql = Sql::new(format!(
            "INSERT INTO memories
                (version, indexed_version, author_id, id, author_credential, author_client, {STATE_COLUMNS})
            VALUES (1, 1, viewer(), "
        ));
        sql.separated(", ")
            .push_bind(&id)
            .push_bind(&self.credential)
            .push_bind(&self.client)
            .push("");
        push_state(&mut sql, state)?;
        sql.push(")").build().execute(self.db()).await?;
        self.insert_passages(&id, passages).await?;
        self.record_version(&id, Change::Created, None).await
    }

    /// Makes `state` the next version of a locked memory. `passages` are needed if its text changed.
    pub async fn save_memory(
        &mut self,
        id: &MemoryId,
        state: &State,
        passages: Option<&[Passage]>,
        change: Change,
        reason: Option<&str>,
    ) -> Result<Memory> {
        let mut sql =
            Sql::new("UPDATE memories m SET version = version + 1, updated_at = clock(), ");
        if passages.is_some() {
            sql.push("indexed_version = version + 1, ");
        }
        sql.push(format_args!("({STATE_COLUMNS}) = ("));
        push_state(&mut sql, state)?;
        sql.push(")");
        sql.in_org("m", self.org).and("id = ", Some(id)).build().execute(self.db()).await?;
        self.sync_passages(id).await?;
        if let Some(passages) = passages {
            self.insert_passages(id, passages).await?;
        }
        self.record_version(id, change, reason).await
    }

    async fn record_version(
        &mut self,
        id: &MemoryId,
        change: Change,
        reason: Option<&str>,
    ) -> Result<Memory> {
        sqlx::query(
            "INSERT INTO memory_versions
            SELECT m.*, $3, $4, viewer(), $5, $6 FROM memories m WHERE org_id = $1 AND id = $2",
        )
        .bind(self.org)
        .bind(id)
        .bind(change)
        .bind(reason)
        .bind(self.credential.clone())
        .bind(self.client.clone())
        .execute(self.db())
        .await?;
        let memory = self.memory(id).await?;
        let private = memory.state.visibility == Visibility::Private;
        self.events.push(NewEvent {
            version: Some(memory.version),
            memory_id: Some(id.clone()),
            project_id: memory.state.project_id.clone(),
            only_for: private.then(|| memory.author.member.clone()),
            ..NewEvent::new(format!("memory.{change}"), id)
        });
        Ok(memory)
    }

    /// The counts of a summary, over every memory that passes `filter`.
    pub async fn count_memories(&mut self, filter: &Filter) -> Result<Summary> {
        let mut sql = Sql::new(
            "SELECT (SELECT slug FROM projects WHERE id = m.project_id), status, kind,
                (retired IS NOT NULL OR expires_at <= clock()) IS TRUE AS gone, count(*)
            FROM memories m",
        );
        sql.where_memories(self.org, filter).push(" GROUP BY project_id, status, kind, gone");
        let groups: Vec<(Option<String>, Status, Kind, bool, i64)> =
            sql.build_query_as().fetch_all(self.db()).await?;

        let mut summary = Summary::default();
        for (project, status, kind, retired, count) in groups {
            if retired {
                summary.retired += count;
                continue;
            }
            *summary.by_status.entry(status.to_string()).or_default() += count;
            if status != Status::Rejected {
                summary.total += count;
                *summary.by_kind.entry(kind.to_string()).or_default() += count;
                *summary.by_project.entry(project.unwrap_or_else(|| "*".into())).or_default() +=
                    count;
            }
        }
        Ok(summary)
    }
}

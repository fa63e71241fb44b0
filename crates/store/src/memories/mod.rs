//! Reads memories. `writing` changes them.

mod counts;
pub(crate) mod feedback;
pub(crate) mod filter;
pub(crate) mod history;
pub(crate) mod links;
pub(crate) mod purge;
mod writing;

use std::collections::HashMap;

use teamlore_core::{
    Result,
    id::{MemoryId, OrgId},
    limits,
    memories::{Filter, Memory, Retired, State, WholeMemory, content_hash},
    page::{Page, PageRequest},
    search::offline::Revision,
};
use tracing::instrument;

pub use self::writing::{VersionCause, Writer};
use crate::{
    OrgTx,
    db::{
        query::{Order, Sql},
        rows::from_columns,
        subject::subject,
    },
    memories::filter::{IS_BRANCH_ONLY, WITH_USAGE, author, tier},
};

from_columns!(State {
    content,
    title,
    kind,
    status,
    retired,
    superseded_by,
    project,
    project_id,
    visibility,
    context,
    tags,
    importance,
    source_ref,
    session,
    anchors: json,
    attributes: json,
    pinned,
    expires_at,
    when,
    warn_on,
});

from_columns!(Memory {
    id,
    version,
    state: nested,
    excerpt,
    flagged,
    author: json,
    branch,
    commit,
    branch_only,
    editor,
    created_at,
    updated_at,
    last_seen_at,
    recall_count,
    tier,
    approvals,
    feedback: json,
    confidence: unset,
    conflicts_with,
    stale: nullable_json,
    supersedes,
});

/// Returns the columns of a `State` of `m` at the time `at`, with `content` cut to `max_chars`.
pub(crate) fn select_state(max_chars: usize, at: &str) -> String {
    // `substr` reads only the start of a long value from disk.
    format!(
        "SELECT m.version, m.updated_at, substr(m.content, 1, {max_chars}) AS content,
            substr(m.content, {max_chars} + 1, 1) <> ''
                OR length(m.attributes::text) > {max_chars} AS excerpt,
            m.title, m.kind, m.status, m.project_id, m.visibility, m.context, m.tags, m.importance,
            m.source_ref, m.session, m.anchors, m.pinned, m.expires_at, m.needed_when AS \"when\", m.warn_on,
            CASE WHEN length(m.attributes::text) <= {max_chars} THEN m.attributes ELSE '{{}}' END
                AS attributes,
            coalesce(m.retired, CASE WHEN m.expires_at <= {at} THEN 'expired' END) AS retired,
            (SELECT id FROM memories WHERE org_id = $1 AND id = m.superseded_by) AS superseded_by,
            (SELECT slug FROM projects WHERE org_id = $1 AND id = m.project_id) AS project"
    )
}

/// Begins `SELECT … FROM {table} m`, with each `content` cut to `max_chars`. The table
/// `tx.tables().memories` follows `look_back`, and "memories" is always the present.
///
/// `stale` is the first anchor that broke and that the memory still has, or else its outdated import. One
/// that broke after the time that is read does not count. A supersession names one memory, the old one.
pub(crate) fn select_memories(org: OrgId, table: &str, max_chars: usize) -> Sql {
    let state = select_state(max_chars, "clock()");
    let tier = tier();
    let author = author(["m.author_id", "m.author_credential", "m.author_client"]);
    let select = format!(
        "{state}, m.id, m.position, m.flagged, m.approvals, m.created_at, {author} AS author,
            nullif(m.worded_by, m.author_id) AS editor, m.branch, m.commit, {IS_BRANCH_ONLY} AS branch_only,
            {tier} AS tier, u.last_seen_at, coalesce(u.recall_count, 0) AS recall_count,
            (
                SELECT jsonb_build_object(
                    'useful', count(*) FILTER (WHERE vote = 'useful'),
                    'not_useful', count(*) FILTER (WHERE vote = 'not_useful'),
                    'wrong', count(*) FILTER (WHERE vote = 'wrong')
                )
                FROM feedback f
                WHERE f.org_id = $1 AND f.memory_id = m.id AND NOT f.answered
                    AND f.version BETWEEN m.worded_version AND m.version
            ) AS feedback,
            ARRAY(
                SELECT other_id FROM open_conflicts c WHERE c.org_id = $1 AND c.memory_id = m.id ORDER BY 1
            ) AS conflicts_with,
            coalesce((
                SELECT broken FROM seen_anchors a
                WHERE a.org_id = $1 AND a.memory_id = m.id AND (broken->>'since')::timestamptz <= clock()
                    AND anchor IN (SELECT jsonb_array_elements(m.anchors))
                ORDER BY broken->>'since', key LIMIT 1
            ), (
                SELECT stale FROM outdated_imports o
                WHERE o.org_id = $1 AND o.memory_id = m.id AND (stale->>'since')::timestamptz <= clock()
            )) AS stale,
            ARRAY(
                SELECT p.memory_ids[1] FROM open_proposals p
                WHERE p.org_id = $1 AND p.successor_id = m.id AND p.on_confirmation AND m.status = 'draft'
                ORDER BY p.position
            ) AS supersedes
        FROM {table} m {WITH_USAGE}"
    );
    Sql::new(org, select)
}

/// Converts a memory that was read in full. Fails if its text was cut short.
pub(crate) fn whole(memory: Memory) -> Result<WholeMemory> {
    WholeMemory::new(memory)
        .ok_or_else(|| teamlore_core::Error::internal("a stored text is over the limit"))
}

subject!(MemoryStore, OrgTx::memories);

impl MemoryStore<'_> {
    fn with_confidence(&self, memory: Memory) -> Memory {
        let days = (self.tx.now() - memory.updated_at).num_days();
        let confidence =
            teamlore_core::memories::feedback::confidence(memory.approvals, memory.feedback, days);
        Memory { confidence, ..memory }
    }

    /// Runs a query that [`select_memories`] began.
    pub(crate) async fn fetch_all(&mut self, mut sql: Sql) -> Result<Vec<Memory>> {
        let memories = sql.fetch_all(self.tx).await?;
        Ok(memories.into_iter().map(|memory| self.with_confidence(memory)).collect())
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn get(&mut self, id: &MemoryId) -> Result<WholeMemory> {
        let sql = select_memories(self.tx.org, self.tx.tables().memories, limits::DOCUMENT_CHARS);
        whole(self.look_up(sql, id).await?)
    }

    async fn look_up(&mut self, mut sql: Sql, id: &MemoryId) -> Result<Memory> {
        sql.in_org("m").and("m.id = ", Some(id));
        self.fetch_all(sql).await?.pop().ok_or_else(|| id.not_found())
    }

    /// Returns the memories among `ids` that the viewer can see, with `content` cut to `max_chars`.
    #[instrument(level = "debug", skip_all)]
    pub async fn by_id(
        &mut self,
        ids: &[&MemoryId],
        max_chars: usize,
    ) -> Result<HashMap<MemoryId, Memory>> {
        if ids.is_empty() {
            return Ok(HashMap::new());
        }
        let mut sql = select_memories(self.tx.org, self.tx.tables().memories, max_chars);
        sql.in_org("m").and("m.id = ANY ", Some(ids));
        let memories = self.fetch_all(sql).await?;
        Ok(memories.into_iter().map(|memory| (memory.id.clone(), memory)).collect())
    }

    /// `order` is that of storing, so `Descending` lists the newest first.
    #[instrument(level = "debug", skip_all)]
    pub async fn list(
        &mut self,
        filter: &Filter,
        order: Order,
        page_request: PageRequest,
    ) -> Result<Page<Memory>> {
        let mut sql = select_memories(self.tx.org, "memories", limits::CONTENT_CHARS);
        // The page is chosen first, so that only its memories are described.
        sql.in_org("m")
            .push(" AND m.id = ANY (ARRAY(SELECT m.id FROM memories m")
            .where_memories(filter);
        sql.paged("m.position", order, page_request).push("))");
        sql.paged("m.position", order, page_request);
        Ok(sql.fetch_page(self.tx, page_request).await?.map(|memory| self.with_confidence(memory)))
    }

    /// Returns up to `limit` memories that pass `filter`, those stored closest in time to `memory`
    /// first.
    #[instrument(level = "debug", skip_all)]
    pub async fn stored_around(
        &mut self,
        memory: &Memory,
        filter: &Filter,
        limit: usize,
    ) -> Result<Vec<Memory>> {
        let mut sql = select_memories(self.tx.org, "memories", limits::NOTE_CHARS);
        let order_by_distance = |sql: &mut Sql| {
            sql.push(" ORDER BY abs(date_part('epoch', m.created_at - ")
                .push_bind(memory.created_at)
                .push("))");
        };
        // The closest are chosen first, so that only they are described.
        sql.in_org("m")
            .push(" AND m.id = ANY (ARRAY(SELECT m.id FROM memories m")
            .where_memories(filter);
        order_by_distance(&mut sql);
        sql.push(" LIMIT ").push_bind(limit as i64).push("))");
        order_by_distance(&mut sql);
        self.fetch_all(sql).await
    }

    /// Memories with the text, project and visibility of `state`.
    #[instrument(level = "debug", skip_all)]
    pub async fn duplicates(&mut self, state: &State) -> Result<Vec<Memory>> {
        // There seldom is one, and the full query is slow to start.
        let any = sqlx::query_scalar!(
            r#"SELECT EXISTS (SELECT FROM memories WHERE org_id = $1 AND content_hash = $2) AS "any!""#,
            self.tx.org.0,
            content_hash(&state.content)
        );
        let any: bool = any.fetch_one(self.tx.db()).await?;
        if !any {
            return Ok(Vec::new());
        }
        let mut sql = select_memories(self.tx.org, "memories", limits::CONTENT_CHARS);
        sql.in_org("m")
            .and("m.content_hash = ", Some(content_hash(&state.content)))
            .and("m.visibility = ", Some(state.visibility))
            .and("m.project_id IS NOT DISTINCT FROM ", Some(&state.project_id))
            .push(" ORDER BY m.status = 'confirmed' DESC, m.position");
        self.fetch_all(sql).await
    }

    /// The reason given for a memory's latest change, if it is no longer live.
    #[instrument(level = "debug", skip_all)]
    pub async fn reason_for_removal(&mut self, memory: &Memory) -> Result<Option<String>> {
        if memory.state.is_live() || memory.state.retired == Some(Retired::Expired) {
            return Ok(None);
        }
        let reason = sqlx::query_scalar!(
            "SELECT reason FROM memory_versions WHERE org_id = $1 AND id = $2 AND version = $3",
            self.tx.org.0,
            memory.id as _,
            memory.version
        );
        Ok(reason.fetch_optional(self.tx.db()).await?.flatten())
    }

    /// Whether [`Self::duplicates`] may leave out a rejected copy, because others' drafts are hidden.
    pub fn may_hide_rejections(&self) -> bool {
        !self.tx.sees_all_drafts()
    }

    /// Returns the last rejected memory with the text, project and visibility of `state`, even if
    /// the viewer cannot see it. Another member's private memory never counts.
    #[instrument(level = "debug", skip_all)]
    pub async fn rejected_copy(&mut self, state: &State) -> Result<Option<MemoryId>> {
        let query = sqlx::query_scalar!(
            r#"SELECT id AS "id: MemoryId" FROM memories
            WHERE org_id = $1 AND content_hash = $2 AND status = 'rejected'
                AND project_id IS NOT DISTINCT FROM $3 AND visibility = $4
                AND (visibility = 'team' OR author_id = viewer())
            ORDER BY updated_at DESC LIMIT 1"#,
            self.tx.org.0,
            content_hash(&state.content),
            state.project_id as _,
            state.visibility as _
        );
        if self.tx.sees_all_drafts() {
            return Ok(query.fetch_optional(self.tx.db()).await?);
        }
        self.tx.unrestricted(async |db| query.fetch_optional(db).await).await
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn live_revisions(&mut self) -> Result<Vec<Revision>> {
        let live = sqlx::query_as!(
            Revision,
            r#"SELECT id AS "id!: _", project_id AS "project_id: _", updated_at AS "updated_at!",
                version AS "version!"
            FROM live_memories WHERE org_id = $1"#,
            self.tx.org.0
        );
        Ok(live.fetch_all(self.tx.db()).await?)
    }
}

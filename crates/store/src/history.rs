//! Reading a memory's versions, and erasing them.

use teamlore_core::{
    Error, Result,
    history::Version,
    id::MemoryId,
    limits,
    memories::{Change, Memory},
    page::{Page, Window},
};

use crate::{
    Cause, Tx,
    filter::{Sql, author},
    memories::{select_memories, select_state},
    votes::votes_where,
};

impl Tx {
    pub async fn history(&mut self, id: &MemoryId, window: Window) -> Result<Page<Version>> {
        let mut sql = Sql::new(format!(
            "{}, m.change, m.reason, m.proposal_id AS proposal, {} AS actor, {} AS votes,
                (SELECT {} FROM proposals p WHERE p.org_id = m.org_id AND p.id = m.proposal_id) AS proposed_by,
                {} AS approvals
            FROM memory_versions m",
            select_state(limits::CONTENT_CHARS, "m.updated_at"),
            author(["m.actor_id", "m.actor_credential", "m.actor_client"]),
            votes_where("v.org_id = m.org_id AND v.memory_id = m.id AND v.version = m.version"),
            author(["p.author_id", "p.author_credential", "p.author_client"]),
            votes_where("v.org_id = m.org_id AND v.proposal_id = m.proposal_id"),
        ));
        sql.in_org("m", self.org).and("m.id = ", Some(id)).paged("m.version", true, window);
        let versions = sql.build_query_as().fetch_all(self.db()).await?;
        Ok(window.page(versions, |it: &Version| it.version.into()))
    }

    pub async fn memory_version(&mut self, id: &MemoryId, version: i32) -> Result<Memory> {
        let mut sql = select_memories("memory_versions", limits::DOCUMENT_CHARS);
        sql.in_org("m", self.org).and("m.id = ", Some(id)).and("m.version = ", Some(version));
        let found = self.fetch_all_memories(sql).await?.pop();
        found.ok_or_else(|| Error::not_found(format!("{id} has no version {version}.")))
    }

    /// The version that a reviewer compares each draft with: its last confirmed one, or else its first.
    pub async fn baselines(&mut self, drafts: &[&MemoryId]) -> Result<Vec<Memory>> {
        let mut sql = select_memories("memory_versions", limits::CONTENT_CHARS);
        sql.in_org("m", self.org).and("m.id = ANY ", Some(drafts)).push(
            " AND m.version = (
                SELECT version FROM memory_versions v WHERE v.org_id = m.org_id AND v.id = m.id AND visibility = 'team'
                ORDER BY CASE WHEN status = 'confirmed' THEN -version ELSE version END LIMIT 1
            )",
        );
        self.fetch_all_memories(sql).await
    }

    /// The version that the first merge still in force made.
    pub async fn first_merge(&mut self, id: &MemoryId) -> Result<Option<i32>> {
        let first = sqlx::query_scalar(
            "WITH versions AS (SELECT * FROM memory_versions WHERE org_id = $1 AND id = $2)
            SELECT min(version) FROM versions WHERE change = 'merged' AND retired IS NULL
                AND version > ALL (SELECT version FROM versions WHERE change = 'unmerged')",
        );
        Ok(first.bind(self.org).bind(id).fetch_one(self.db()).await?)
    }

    /// Erases all that holds a memory's text or speaks of it, and leaves its row empty.
    pub async fn purge(&mut self, memory: &Memory, reason: Option<&str>) -> Result<Memory> {
        const STATEMENTS: &[&str] = &[
            "DELETE FROM postings WHERE org_id = $1
                AND passage_id IN (SELECT id FROM passages WHERE org_id = $1 AND memory_id = $2)",
            "DELETE FROM passages WHERE org_id = $1 AND memory_id = $2",
            // What was decided about other memories stays on record, without its words.
            "UPDATE memory_versions SET reason = NULL WHERE org_id = $1
                AND proposal_id IN (SELECT id FROM proposals WHERE org_id = $1 AND $2 = ANY (memory_ids))",
            "DELETE FROM proposals WHERE org_id = $1 AND $2 = ANY (memory_ids)
                AND (status <> 'approved' OR cardinality(memory_ids) = 1)",
            "UPDATE votes SET note = NULL WHERE org_id = $1
                AND proposal_id IN (SELECT id FROM proposals WHERE org_id = $1 AND $2 = ANY (memory_ids))",
            r#"UPDATE proposals SET reason = NULL, evidence = NULL, targets = (
                SELECT json_agg(target || '{"content": "", "diff": ""}') FROM jsonb_array_elements(targets::jsonb) target
            ) WHERE org_id = $1 AND $2 = ANY (memory_ids)"#,
            "DELETE FROM links WHERE org_id = $1 AND $2 IN (from_id, to_id)",
            "DELETE FROM entity_memories WHERE org_id = $1 AND memory_id = $2",
            "DELETE FROM seen_anchors WHERE org_id = $1 AND memory_id = $2",
            "DELETE FROM recalls WHERE org_id = $1 AND $2 = ANY (memory_ids)",
            // Votes and feedback go with their versions.
            "DELETE FROM memory_versions WHERE org_id = $1 AND id = $2",
        ];
        self.upkeep(STATEMENTS, &[memory.id.as_str()]).await?;
        self.save_memory(
            &memory.id,
            &memory.state.tombstone(),
            None,
            Cause::new(Change::Purged, reason),
        )
        .await
    }
}

//! Reading a memory's versions.

use teamlore_core::{
    Error, Result,
    id::{MemberId, MemoryId},
    limits,
    memories::{Memory, WholeMemory, history::Version},
    page::{Page, PageRequest},
};
use tracing::instrument;

use crate::{
    OrgTx,
    db::{
        query::{Order, Sql},
        rows::from_columns,
        subject::subject,
    },
    memories::{filter::author, select_memories, select_state},
};

from_columns!(Version {
    version,
    change,
    reason,
    actor: nullable_json,
    proposal,
    proposed_by: nullable_json,
    approvals: json,
    changed_at,
    votes: json,
    objections: json,
    state: nested,
    excerpt,
});

subject!(HistoryStore, OrgTx::history);

impl HistoryStore<'_> {
    #[instrument(level = "debug", skip_all)]
    pub async fn list(
        &mut self,
        id: &MemoryId,
        page_request: PageRequest,
    ) -> Result<Page<Version>> {
        let state = select_state(limits::CONTENT_CHARS, "m.updated_at");
        let actor = author(["m.actor_id", "m.actor_credential", "m.actor_client"]);
        let votes = votes_where("v.org_id = $1 AND v.memory_id = m.id AND v.version = m.version");
        let proposer = author(["p.author_id", "p.author_credential", "p.author_client"]);
        // A proposal that was undone and approved again has made two versions.
        let approvals = votes_where(
            "v.org_id = $1 AND v.proposal_id = m.proposal_id
                AND v.created_at <= coalesce(m.replaced_at, 'infinity')",
        );
        let select = format!(
            "{state}, m.change, m.reason, m.proposal_id AS proposal, m.updated_at AS changed_at,
                {actor} AS actor, {votes} AS votes,
                (SELECT {proposer} FROM proposals p WHERE p.org_id = $1 AND p.id = m.proposal_id)
                    AS proposed_by,
                {approvals} AS approvals,
                (
                    SELECT coalesce(jsonb_agg(it ORDER BY created_at), '[]') FROM (
                        SELECT f.*, member_id AS member,
                            (SELECT name FROM members WHERE org_id = $1 AND id = member_id)
                        FROM feedback f
                        WHERE f.org_id = $1 AND f.memory_id = m.id AND f.version = m.version
                            AND vote = 'wrong'
                    ) it
                ) AS objections
            FROM whole_versions m"
        );
        let mut sql = Sql::new(self.tx.org, select);
        sql.in_org("m").and("m.id = ", Some(id)).paged(
            "m.version",
            Order::Descending,
            page_request,
        );
        let versions = sql.fetch_all(self.tx).await?;
        Ok(page_request.page(versions, |entry: &Version| entry.version.into()))
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn version(&mut self, id: &MemoryId, version: i32) -> Result<WholeMemory> {
        let mut sql = select_memories(self.tx.org, "whole_versions", limits::DOCUMENT_CHARS);
        sql.in_org("m").and("m.id = ", Some(id)).and("m.version = ", Some(version));
        let Some(memory) = self.tx.memories().fetch_all(sql).await?.pop() else {
            return Err(Error::not_found(format!("{id} has no version {version}.")));
        };
        super::whole(memory)
    }

    /// The version that a reviewer compares each draft with: its last confirmed one that was not undone, or else its first.
    #[instrument(level = "debug", skip_all)]
    pub async fn baselines(&mut self, drafts: &[&MemoryId]) -> Result<Vec<Memory>> {
        if drafts.is_empty() {
            return Ok(Vec::new());
        }
        let mut sql = select_memories(self.tx.org, "whole_versions", limits::CONTENT_CHARS);
        sql.in_org("m").and("m.id = ANY ", Some(drafts)).push(
            " AND m.version = (
                SELECT version FROM memory_versions v
                WHERE v.org_id = $1 AND v.id = m.id AND visibility = 'team' AND (version = 1 OR NOT EXISTS (
                    SELECT FROM memory_versions undo
                    WHERE undo.org_id = $1 AND undo.id = v.id AND undo.version = v.version + 1
                        AND undo.change = 'reverted' AND undo.status <> v.status
                ))
                ORDER BY CASE WHEN status = 'confirmed' THEN -version ELSE version END LIMIT 1
            )",
        );
        self.tx.memories().fetch_all(sql).await
    }

    /// The version that the first merge still in force made.
    #[instrument(level = "debug", skip_all)]
    pub async fn first_merge(&mut self, id: &MemoryId) -> Result<Option<i32>> {
        let first = sqlx::query_scalar!(
            "WITH versions AS
                (SELECT version, change, retired FROM memory_versions WHERE org_id = $1 AND id = $2)
            SELECT min(version) FROM versions
            WHERE change = 'merged' AND retired IS NULL
                AND version > ALL (SELECT version FROM versions WHERE change = 'unmerged')",
            self.tx.org.0,
            id as _
        );
        Ok(first.fetch_one(self.tx.db()).await?)
    }

    /// Returns who has changed what a draft says, up to this version of it, since it was last confirmed.
    #[instrument(level = "debug", skip_all)]
    pub async fn draft_writers(&mut self, draft: &Memory) -> Result<Vec<MemberId>> {
        let writers = sqlx::query_scalar!(
            r#"WITH versions AS (SELECT version, status, worded_by FROM memory_versions
                WHERE org_id = $1 AND id = $2 AND version <= $3)
            SELECT DISTINCT worded_by AS "writer!: MemberId" FROM versions
            WHERE worded_by IS NOT NULL
                AND version > ALL (SELECT version FROM versions WHERE status = 'confirmed')"#,
            self.tx.org.0,
            draft.id as _,
            draft.version
        );
        Ok(writers.fetch_all(self.tx.db()).await?)
    }
}

pub(crate) const VOTES_AS_JSON: &str = "
    SELECT coalesce(jsonb_agg(jsonb_build_object(
        'member', v.member_id, 'name', (SELECT name FROM members WHERE org_id = $1 AND id = v.member_id),
        'verdict', v.verdict, 'note', v.note, 'undone', v.undone, 'created_at', v.created_at
    ) ORDER BY v.position), '[]')
    FROM votes v";

pub(crate) fn votes_where(condition: &str) -> String {
    format!("({VOTES_AS_JSON} WHERE {condition})")
}

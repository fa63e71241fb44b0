//! Links between memories. A conflict is a `contradicts` link that no reviewer has settled.

use teamlore_core::{
    Result,
    activity::events::EventKind,
    id::{MemoryId, ProjectId, ProposalId},
    memories::{
        Filter, Memory, ProjectScope,
        changes::ProposalStatus,
        links::{Link, LinkKind},
    },
    page::{Page, PageRequest},
};
use tracing::instrument;

use crate::{
    Effect, Job, OrgTx,
    db::{
        events::NewEvent,
        query::{Order, Sql},
        rows::from_columns,
        subject::subject,
    },
};

pub(crate) const SELECT_LINK: &str = r#"
    SELECT l.from_id AS "from", l.kind, l.to_id AS "to", l.position, l.similarity, l.note,
        l.author_id AS author, l.settled, l.created_at
    FROM links l"#;

from_columns!(Link { from, kind, to, similarity, note, author, settled, created_at });

/// Which links to the memories that one was derived from are listed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SourceLinks {
    /// All of them, whatever the filter.
    All,
    /// Those whose other end passes the filter, as with any other link.
    Filtered,
}

subject!(LinkStore, OrgTx::links);

impl LinkStore<'_> {
    /// Returns the link of this kind between two memories. A mutual link is found from either end.
    #[instrument(level = "debug", skip_all)]
    pub async fn find(
        &mut self,
        from: &MemoryId,
        kind: LinkKind,
        to: &MemoryId,
    ) -> Result<Option<Link>> {
        let mut sql = Sql::new(self.tx.org, SELECT_LINK);
        sql.in_org("l").and("kind = ", Some(kind));
        sql.and("from_id = ANY ", Some([from, to])).and("to_id = ANY ", Some([from, to]));
        if !kind.is_mutual() {
            sql.and("from_id = ", Some(from));
        }
        sql.fetch_optional(self.tx).await
    }

    /// Does nothing if the two are already linked so.
    #[instrument(level = "debug", skip_all)]
    pub async fn insert(&mut self, link: &Link) -> Result<()> {
        let inserted = sqlx::query!(
            "INSERT INTO links (org_id, from_id, kind, to_id, similarity, note, author_id)
            SELECT $1, $2, $3, $4, $5, $6, $7 FROM memories
            WHERE org_id = $1 AND id = $2
                AND NOT ($8 AND EXISTS (SELECT 1 FROM links
                    WHERE org_id = $1 AND from_id = $4 AND kind = $3 AND to_id = $2))
            ON CONFLICT DO NOTHING",
            self.tx.org.0,
            link.from as _,
            link.kind as _,
            link.to as _,
            link.similarity,
            link.note,
            link.author as _,
            link.kind.is_mutual()
        )
        .execute(self.tx.db())
        .await?;
        if inserted.rows_affected() > 0 {
            self.tx.note(Effect::Linked {
                from: link.from.clone(),
                kind: link.kind,
                to: link.to.clone(),
            });
        }
        Ok(())
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn delete(&mut self, link: &Link) -> Result<()> {
        sqlx::query!(
            "DELETE FROM links WHERE org_id = $1 AND from_id = $2 AND kind = $3 AND to_id = $4",
            self.tx.org.0,
            link.from as _,
            link.kind as _,
            link.to as _
        )
        .execute(self.tx.db())
        .await?;
        Ok(())
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn settle(&mut self, link: &Link, note: Option<&str>) -> Result<()> {
        sqlx::query!(
            "UPDATE links SET settled = true, note = coalesce($5, note)
            WHERE org_id = $1 AND from_id = $2 AND kind = $3 AND to_id = $4",
            self.tx.org.0,
            link.from as _,
            link.kind as _,
            link.to as _,
            note
        )
        .execute(self.tx.db())
        .await?;
        let from = self.tx.memories().get(&link.from).await?;
        let to = self.tx.memories().get(&link.to).await?;
        self.record_change(EventKind::LinkSettled, &from, &to);
        self.tx.note(Effect::SettledConflict { from: link.from.clone(), to: link.to.clone() });
        Ok(())
    }

    /// Returns the org-wide memories to which a reviewer has confirmed an exception in this project.
    #[instrument(level = "debug", skip_all)]
    pub async fn overruled_in(&mut self, project: &ProjectId) -> Result<Vec<MemoryId>> {
        let overruled = sqlx::query_scalar!(
            r#"SELECT to_id AS "id: MemoryId" FROM links l
            WHERE l.org_id = $1 AND l.kind = 'supersedes' AND l.author_id IS NULL
                AND EXISTS (SELECT FROM live_memories m
                    WHERE m.org_id = $1 AND m.id = to_id AND m.project_id IS NULL OFFSET 0)
                AND EXISTS (
                    SELECT FROM live_memories m
                    WHERE m.org_id = $1 AND m.id = from_id AND m.project_id = $2 AND m.status = 'confirmed'
                        AND NOT m.branch_only OFFSET 0
                )"#,
            self.tx.org.0,
            project as _
        );
        Ok(overruled.fetch_all(self.tx.db()).await?)
    }

    /// Records a member's change to a link. The event is seen only by those who see both ends.
    pub fn record_change(&mut self, kind: EventKind, from: &Memory, to: &Memory) {
        let event = NewEvent::about(kind, from);
        let other = NewEvent::about(kind, to);
        self.tx.events.push(NewEvent {
            other_memory_id: other.memory_id,
            only_for: event.only_for.clone().or(other.only_for),
            ..event
        });
    }

    /// Counts the pairs of live memories in conflict that have an end in `project_scope`.
    #[instrument(level = "debug", skip_all)]
    pub async fn count_conflicts(&mut self, project_scope: &ProjectScope) -> Result<i64> {
        let mut sql = Sql::new(
            self.tx.org,
            "SELECT count(*) FROM open_conflicts c WHERE c.org_id = $1 AND forward
                AND EXISTS (SELECT FROM memories m",
        );
        sql.in_org("m").in_scope("m", project_scope).push(" AND m.id IN (memory_id, other_id))");
        sql.fetch_value(self.tx).await
    }

    /// Drops what was inferred or settled about a memory's earlier text.
    #[instrument(level = "debug", skip_all)]
    pub async fn drop_inferred(&mut self, id: &MemoryId) -> Result<()> {
        let delete = sqlx::query!(
            "DELETE FROM links
            WHERE org_id = $1 AND (from_id = $2 OR to_id = $2) AND (author_id IS NULL OR settled)
                AND kind IN ('related', 'contradicts')",
            self.tx.org.0,
            id as _
        );
        self.tx.unrestricted(async |db| delete.execute(db).await.map(drop)).await
    }

    /// Erases the notes written on a memory's links while it was private.
    #[instrument(level = "debug", skip_all)]
    pub async fn drop_notes(&mut self, id: &MemoryId) -> Result<()> {
        let erase = sqlx::query!(
            "UPDATE links SET note = NULL
            WHERE org_id = $1 AND (from_id = $2 OR to_id = $2) AND (author_id IS NOT NULL OR settled)",
            self.tx.org.0,
            id as _
        );
        self.tx.unrestricted(async |db| erase.execute(db).await.map(drop)).await
    }

    /// Returns the open conflicts that the server raised, and that no reviewer has voted on.
    #[instrument(level = "debug", skip_all)]
    pub async fn untouched_conflicts(&mut self) -> Result<Vec<Link>> {
        let mut sql = Sql::new(self.tx.org, SELECT_LINK);
        sql.in_org("l").push(
            " AND l.kind = 'contradicts' AND l.author_id IS NULL AND NOT l.settled AND NOT EXISTS (
                SELECT FROM proposals p JOIN votes v ON v.org_id = $1 AND v.proposal_id = p.id
                WHERE p.org_id = $1 AND p.successor_id IN (l.from_id, l.to_id)
                    AND p.memory_ids @> ARRAY[l.from_id, l.to_id]
            )",
        );
        sql.fetch_all(self.tx).await
    }

    /// Deletes a conflict, and withdraws what the curator proposed because of it.
    #[instrument(level = "debug", skip_all)]
    pub async fn withdraw_conflict(&mut self, link: &Link) -> Result<()> {
        let proposals = sqlx::query_scalar!(
            r#"SELECT id AS "id: ProposalId" FROM proposals
            WHERE org_id = $1 AND status = 'open' AND author_id IS NULL AND successor_id IN ($2, $3)
                AND memory_ids @> ARRAY[$2, $3]"#,
            self.tx.org.0,
            link.from as _,
            link.to as _
        );
        for id in proposals.fetch_all(self.tx.db()).await? {
            self.tx.proposals().close(&id, ProposalStatus::Withdrawn, None).await?;
        }
        self.delete(link).await
    }

    /// Queues a memory for the background job that finds its links once it is embedded.
    #[instrument(level = "debug", skip_all)]
    pub async fn queue_for_linking(&mut self, id: &MemoryId) -> Result<()> {
        let enqueue = sqlx::query!(
            "INSERT INTO memories_to_link (org_id, memory_id) VALUES ($1, $2) ON CONFLICT DO NOTHING",
            self.tx.org.0,
            id as _
        );
        enqueue.execute(self.tx.db()).await?;
        self.tx.schedule_now(Job::Embed);
        Ok(())
    }

    /// Removes up to `limit` memories from the linking queue and returns them: those of `among`, if given.
    /// Skips memories that still wait for their first embedding.
    pub async fn take_next_to_link(
        &mut self,
        among: Option<&[MemoryId]>,
        limit: usize,
    ) -> Result<Vec<MemoryId>> {
        // `id + 0` keeps the planner from walking all passages in the order of their ids.
        let mut sql = Sql::new(self.tx.org, "SELECT memory_id FROM memories_to_link w");
        sql.in_org("w").and("memory_id = ANY ", among).push(format_args!(
            " AND (
                SELECT model IS NULL FROM passages p
                WHERE p.org_id = $1 AND p.memory_id = w.memory_id AND current ORDER BY id + 0 LIMIT 1
            ) IS NOT TRUE LIMIT {limit}"
        ));
        let next: Vec<MemoryId> = sql.fetch_column(self.tx).await?;
        if !next.is_empty() {
            let take = sqlx::query!(
                "DELETE FROM memories_to_link WHERE org_id = $1 AND memory_id = ANY ($2)",
                self.tx.org.0,
                next as _
            );
            take.execute(self.tx.db()).await?;
        }
        Ok(next)
    }

    /// Returns the links between any of `ids` and memories that pass `other_end`.
    #[instrument(level = "debug", skip_all)]
    pub async fn list(
        &mut self,
        ids: &[&MemoryId],
        other_end: &Filter,
        sources: SourceLinks,
        page_request: PageRequest,
    ) -> Result<Page<Link>> {
        let mut sql = Sql::new(self.tx.org, SELECT_LINK);
        sql.in_org("l").push(" AND (l.kind = 'derived_from' AND l.from_id = ANY (");
        sql.push_bind(if sources == SourceLinks::All { ids } else { &[] }).push(")");
        for (near, far) in [("from_id", "to_id"), ("to_id", "from_id")] {
            sql.push(format_args!(" OR l.{near} = ANY ("))
                .push_bind(ids)
                .push(") AND EXISTS (SELECT FROM memories m");
            sql.where_memories(other_end).push(format_args!(" AND m.id = l.{far} OFFSET 0)"));
        }
        sql.push(")");
        sql.paged("l.position", Order::Ascending, page_request);
        sql.fetch_page(self.tx, page_request).await
    }

    /// The memories that one was derived from.
    #[instrument(level = "debug", skip_all)]
    pub async fn derivations(&mut self, id: &MemoryId) -> Result<Vec<MemoryId>> {
        let mut sql = Sql::new(self.tx.org, "SELECT to_id FROM links l");
        sql.in_org("l")
            .and("from_id = ", Some(id))
            .push(" AND kind = 'derived_from' ORDER BY position");
        sql.fetch_column(self.tx).await
    }
}

//! Links between memories. A conflict is a `contradicts` link that no reviewer has settled.

use teamlore_core::{
    Result,
    activity::events::EventKind,
    id::MemoryId,
    memories::{
        Filter, Memory,
        links::{Link, LinkKind},
    },
    page::{Page, PageRequest},
};

use crate::{Job, OrgTx, activity::events::NewEvent, memories::filter::Sql, page_of};

pub(crate) const SELECT_LINK: &str = r#"
    SELECT l.from_id AS "from", l.kind, l.to_id AS "to", l.position, l.similarity, l.note,
        l.author_id AS author, l.settled, l.created_at
    FROM links l"#;

impl Sql {
    fn is_link(&mut self, link: &Link) -> &mut Self {
        self.and("kind = ", Some(link.kind))
            .and("from_id = ", Some(&link.from))
            .and("to_id = ", Some(&link.to))
    }
}

impl OrgTx {
    /// A mutual link is found from either end.
    pub async fn link(
        &mut self,
        from: &MemoryId,
        kind: LinkKind,
        to: &MemoryId,
    ) -> Result<Option<Link>> {
        let mut sql = Sql::new(SELECT_LINK);
        sql.in_org("l", self.org).and("kind = ", Some(kind));
        sql.and("from_id = ANY ", Some([from, to])).and("to_id = ANY ", Some([from, to]));
        sql.and("from_id = ", (!kind.is_mutual()).then_some(from));
        Ok(sql.build_query_as().fetch_optional(self.db()).await?)
    }

    /// Does nothing if the two are already linked so.
    pub async fn insert_link(&mut self, link: &Link) -> Result<()> {
        sqlx::query(
            "INSERT INTO links (from_id, kind, to_id, similarity, note, author_id) SELECT $2, $3, $4, $5, $6, $7
            WHERE NOT ($8 AND EXISTS (SELECT FROM links WHERE org_id = $1 AND from_id = $4 AND kind = $3 AND to_id = $2))
            ON CONFLICT DO NOTHING",
        )
        .bind(self.org)
        .bind(&link.from)
        .bind(link.kind)
        .bind(&link.to)
        .bind(link.similarity)
        .bind(&link.note)
        .bind(&link.author)
        .bind(link.kind.is_mutual())
        .execute(self.db())
        .await?;
        Ok(())
    }

    pub async fn delete_link(&mut self, link: &Link) -> Result<()> {
        Sql::new("DELETE FROM links l")
            .in_org("l", self.org)
            .is_link(link)
            .build()
            .execute(self.db())
            .await?;
        Ok(())
    }

    pub async fn settle_link(&mut self, link: &Link, note: Option<&str>) -> Result<()> {
        let mut sql = Sql::new("UPDATE links l SET settled = true, note = coalesce(");
        sql.push_bind(note).push(", note)");
        sql.in_org("l", self.org).is_link(link).build().execute(self.db()).await?;
        let from = self.memory(&link.from).await?;
        let to = self.memory(&link.to).await?;
        self.record_link_change(EventKind::LinkSettled, &from, &to);
        Ok(())
    }

    /// Records a member's change to a link. The event is seen only by those who see both ends.
    pub fn record_link_change(&mut self, kind: EventKind, from: &Memory, to: &Memory) {
        let event = NewEvent::about(kind, from);
        let other = NewEvent::about(kind, to);
        self.events.push(NewEvent {
            other_memory_id: other.memory_id,
            only_for: event.only_for.clone().or(other.only_for),
            ..event
        });
    }

    /// Drops what was inferred or settled about a memory's earlier text.
    pub async fn drop_inferred_links(&mut self, id: &MemoryId) -> Result<()> {
        let statement = "DELETE FROM links WHERE org_id = $1 AND (from_id = $2 OR to_id = $2)
            AND (author_id IS NULL OR settled) AND kind IN ('related', 'contradicts')";
        self.upkeep(&[statement], &[id.as_str()]).await
    }

    /// Erases the notes written on a memory's links while it was private.
    pub async fn drop_link_notes(&mut self, id: &MemoryId) -> Result<()> {
        let statement = "UPDATE links SET note = NULL
            WHERE org_id = $1 AND (from_id = $2 OR to_id = $2) AND (author_id IS NOT NULL OR settled)";
        self.upkeep(&[statement], &[id.as_str()]).await
    }

    /// Has the background work out a memory's links, once it is embedded.
    pub async fn queue_for_linking(&mut self, id: &MemoryId) -> Result<()> {
        let want = sqlx::query(
            "INSERT INTO memories_to_link (memory_id) VALUES ($1) ON CONFLICT DO NOTHING",
        );
        want.bind(id).execute(self.db()).await?;
        self.request_now(Job::Embed);
        Ok(())
    }

    /// Takes `memory`, or any, off that list, unless it still waits for its first embedding.
    pub async fn next_to_link(&mut self, memory: Option<&MemoryId>) -> Result<Option<MemoryId>> {
        let next = sqlx::query_scalar(
            "DELETE FROM memories_to_link WHERE org_id = $1 AND memory_id = (
                SELECT memory_id FROM memories_to_link w
                WHERE org_id = $1 AND ($2::text IS NULL OR memory_id = $2) AND (
                    SELECT model IS NULL FROM passages p
                    WHERE p.org_id = $1 AND p.memory_id = w.memory_id AND current ORDER BY id LIMIT 1
                ) IS NOT TRUE
                LIMIT 1
            ) RETURNING memory_id",
        );
        Ok(next.bind(self.org).bind(memory).fetch_optional(self.db()).await?)
    }

    /// The links between any of `ids` and memories that pass `other_end`, or that they came from.
    pub async fn links(
        &mut self,
        ids: &[&MemoryId],
        other_end: &Filter,
        with_sources: bool,
        page_request: PageRequest,
    ) -> Result<Page<Link>> {
        let mut sql = Sql::new(SELECT_LINK);
        sql.in_org("l", self.org).push(" AND (l.kind = 'derived_from' AND l.from_id = ANY (");
        sql.push_bind(if with_sources { ids } else { &[] }).push(")");
        for (near, far) in [("from_id", "to_id"), ("to_id", "from_id")] {
            sql.push(format_args!(" OR l.{near} = ANY ("))
                .push_bind(ids)
                .push(") AND EXISTS (SELECT FROM memories m");
            sql.where_memories(self.org, other_end)
                .push(format_args!(" AND m.id = l.{far} OFFSET 0)"));
        }
        sql.push(")");
        sql.paged("l.position", false, page_request);
        Ok(page_of(page_request, sql.build_query_as().fetch_all(self.db()).await?))
    }

    /// The memories that one was derived from, or with `reverse` those derived from it.
    pub async fn derivations(&mut self, id: &MemoryId, reverse: bool) -> Result<Vec<MemoryId>> {
        let [near, far] = if reverse { ["to_id = ", "from_id"] } else { ["from_id = ", "to_id"] };
        let mut sql = Sql::new(format!("SELECT {far} FROM links l"));
        sql.in_org("l", self.org)
            .and(near, Some(id))
            .push(" AND kind = 'derived_from' ORDER BY position");
        Ok(sql.build_query_scalar().fetch_all(self.db()).await?)
    }
}

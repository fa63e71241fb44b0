//! Which memories are about which entities: by a mention of a name, or by a member's word.

use std::collections::BTreeSet;

use teamlore_core::{
    Result,
    activity::events::EventKind,
    graph::{Entity, names},
    id::{EntityId, MemoryId},
    memories::{Filter, Memory, State},
};
use tracing::instrument;

use crate::{
    OrgTx,
    db::{query::Sql, subject::subject},
};

/// How many of an entity's newest memories one recall considers.
const MAX_MEMORIES_PER_ENTITY: i64 = 100;

impl Sql {
    /// `FROM entity_names n WHERE …` for the names that `text` holds.
    pub(crate) fn names_in(&mut self, text: &str) -> &mut Self {
        let key = names::key(text);
        let words: BTreeSet<&str> = key.split(' ').collect();
        self.push(" FROM entity_names n");
        self.in_org("n").and("first_word = ANY ", Some(Vec::from_iter(words)));
        self.push(" AND strpos(").push_bind(format!(" {key} ")).push(", ' ' || key || ' ') > 0");
        self
    }
}

subject!(MentionStore, OrgTx::mentions);

impl MentionStore<'_> {
    /// Records which entities a memory's title and text mention.
    pub(crate) async fn find_in(&mut self, memory: &MemoryId, state: &State) -> Result<()> {
        let text = format!("{}\n{}", state.title.as_deref().unwrap_or_default(), state.content);
        // The lock makes a name that is being deleted drop out, rather than fail the write.
        let mut sql = Sql::new(
            self.tx.org,
            "INSERT INTO entity_memories (org_id, entity_id, memory_position, memory_id)
            SELECT $1, entity_id, (SELECT position FROM memories WHERE org_id = $1 AND id = $2), ",
        );
        sql.push_bind(memory);
        sql.names_in(&text).push(" FOR KEY SHARE SKIP LOCKED ON CONFLICT DO NOTHING");
        sql.execute(self.tx).await?;
        Ok(())
    }

    /// Forgets a memory's mentions. What a member has linked or unlinked stays.
    pub(crate) async fn drop_in(&mut self, memory: &MemoryId) -> Result<()> {
        let delete = sqlx::query!(
            "DELETE FROM entity_memories WHERE org_id = $1 AND memory_id = $2 AND linked IS NULL",
            self.tx.org.0,
            memory as _
        );
        delete.execute(self.tx.db()).await?;
        Ok(())
    }

    /// Saves an entity's names. If they changed, also finds the memories that mention them.
    pub(crate) async fn save_names(&mut self, entity: &Entity) -> Result<()> {
        let keys = entity.keys();
        let earlier = sqlx::query_scalar!(
            "DELETE FROM entity_names WHERE org_id = $1 AND entity_id = $2 RETURNING key",
            self.tx.org.0,
            entity.id as _
        );
        let mut earlier: Vec<String> = earlier.fetch_all(self.tx.db()).await?;
        let insert = sqlx::query!(
            "INSERT INTO entity_names (org_id, first_word, key, entity_id)
            SELECT DISTINCT $1::bigint, split_part(key, ' ', 1), key, $2::text
            FROM unnest($3::text[]) AS key RETURNING key",
            self.tx.org.0,
            entity.id as _,
            keys as _
        );
        insert.fetch_all(self.tx.db()).await?;
        earlier.sort();
        if earlier == keys {
            return Ok(());
        }
        self.find_memories_naming(entity, keys).await
    }

    /// Replaces an entity's mentions with the memories that hold one of its name `keys`.
    async fn find_memories_naming(&mut self, entity: &Entity, keys: Vec<String>) -> Result<()> {
        // Others' private memories are linked too, for those who see them.
        let terms: Vec<String> = keys.iter().flat_map(|key| names::index_terms(key)).collect();
        let passages = self.tx.search().passages_holding(&terms).await?;
        self.tx.reuse_plans(false).await?;
        let texts = sqlx::query!(
            r#"SELECT id AS "id: MemoryId", position, concat_ws(' ', title, content) AS "text!"
            FROM memories
            WHERE org_id = $1
                AND id IN (SELECT memory_id FROM passages WHERE org_id = $1 AND id = ANY ($2))"#,
            self.tx.org.0,
            &passages
        );
        let texts = self.tx.unrestricted(async |db| texts.fetch_all(db).await).await?;
        let find = tokio::task::spawn_blocking(move || {
            let mentions = |text: String| keys.iter().any(|key| names::mentions(&text, key));
            let found = texts.into_iter().filter(|row| mentions(names::key(&row.text)));
            found.map(|row| (row.id, row.position)).unzip()
        });
        let (found, positions): (Vec<_>, Vec<_>) =
            find.await.map_err(teamlore_core::Error::internal)?;
        sqlx::query!(
            "WITH gone AS (
                DELETE FROM entity_memories
                WHERE org_id = $1 AND entity_id = $2 AND linked IS NULL AND memory_id <> ALL ($3)
            )
            INSERT INTO entity_memories (org_id, entity_id, memory_id, memory_position)
            SELECT $1, $2, unnest($3), unnest($4::bigint[])
            ON CONFLICT DO NOTHING",
            self.tx.org.0,
            entity.id as _,
            found as _,
            &positions
        )
        .execute(self.tx.db())
        .await?;
        Ok(())
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn link(&mut self, entity: &Entity, memory: &Memory, linked: bool) -> Result<()> {
        let link = sqlx::query!(
            "INSERT INTO entity_memories (org_id, entity_id, memory_id, linked, memory_position)
            SELECT org_id, $2, id, $4, position FROM memories WHERE org_id = $1 AND id = $3
            ON CONFLICT (org_id, entity_id, memory_id) DO UPDATE SET linked = $4",
            self.tx.org.0,
            entity.id as _,
            memory.id as _,
            linked
        );
        link.execute(self.tx.db()).await?;
        let kind = if linked { EventKind::EntityLinked } else { EventKind::EntityUnlinked };
        self.tx.entities().record_change(kind, entity, Some(memory));
        Ok(())
    }

    /// Returns whether a member has linked the two or unlinked them, if any has done either.
    #[instrument(level = "debug", skip_all)]
    pub async fn stated_link(
        &mut self,
        entity: &EntityId,
        memory: &MemoryId,
    ) -> Result<Option<bool>> {
        let linked = sqlx::query_scalar!(
            "SELECT linked FROM entity_memories WHERE org_id = $1 AND entity_id = $2 AND memory_id = $3",
            self.tx.org.0,
            entity as _,
            memory as _
        );
        Ok(linked.fetch_optional(self.tx.db()).await?.flatten())
    }

    /// The newest memories of each entity that pass the filter, the newest first.
    #[instrument(level = "debug", skip_all)]
    pub async fn memories_of(
        &mut self,
        entities: &[&EntityId],
        filter: &Filter,
    ) -> Result<Vec<(EntityId, MemoryId)>> {
        let mut sql = Sql::new(self.tx.org, "SELECT entity, newest.id FROM unnest(");
        sql.push_bind(entities).push(
            ") AS entity, LATERAL (
            SELECT memory_id AS id FROM entity_links l WHERE l.org_id = $1 AND entity_id = entity
                AND EXISTS (SELECT FROM memories m",
        );
        sql.where_memories(filter).push(format_args!(
            " AND m.id = l.memory_id OFFSET 0)
            ORDER BY memory_position DESC LIMIT {MAX_MEMORIES_PER_ENTITY}) newest"
        ));
        sql.needs_fresh_plan = false;
        sql.fetch_all(self.tx).await
    }
}

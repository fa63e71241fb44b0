//! The entities of the knowledge graph.

use teamlore_core::{
    Result,
    activity::events::EventKind,
    graph::{Entity, ListEntities, names},
    id::{EntityId, ProjectId},
    memories::{Memory, ProjectScope},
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

const SELECT_ENTITY: &str = "
    SELECT e.*, e.author_id AS author,
        ARRAY(SELECT slug FROM projects WHERE org_id = $1 AND id = ANY (e.project_ids) ORDER BY slug)
            AS projects
    FROM entities e";

from_columns!(Entity {
    id,
    version,
    name,
    kind,
    aliases,
    notes,
    tags,
    projects,
    project_ids,
    author,
    created_at
});

/// The most entities that one query is taken to be about.
const MAX_NAMED: i64 = 8;
const MAX_NAME_KEYS: usize = 20_000;

impl Sql {
    /// Adds a condition that keeps the entities of the project in scope, and the org-wide ones.
    pub(crate) fn entity_in(&mut self, table: &str, project_scope: &ProjectScope) -> &mut Self {
        let project = match project_scope {
            ProjectScope::Everywhere | ProjectScope::Active => return self,
            ProjectScope::OrgWide => None,
            ProjectScope::Project(id) | ProjectScope::ProjectAndOrgWide(id) => Some(id),
        };
        self.push(format_args!(" AND ({table}.project_ids = '{{}}' OR ")).push_bind(project);
        self.push(format_args!(" = ANY ({table}.project_ids))"));
        self
    }
}

subject!(EntityStore, OrgTx::entities);

impl EntityStore<'_> {
    #[instrument(level = "debug", skip_all)]
    pub async fn by_id(&mut self, ids: &[&EntityId]) -> Result<Vec<Entity>> {
        let mut sql = Sql::new(self.tx.org, SELECT_ENTITY);
        sql.in_org("e").and("e.id = ANY ", Some(ids));
        sql.push(" ORDER BY array_position(").push_bind(ids).push(", e.id)");
        sql.fetch_all(self.tx).await
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn get(&mut self, id: &EntityId) -> Result<Entity> {
        self.by_id(&[id]).await?.pop().ok_or_else(|| id.not_found())
    }

    /// Returns the entities with this name or alias.
    #[instrument(level = "debug", skip_all)]
    pub async fn called(&mut self, name: &str) -> Result<Vec<Entity>> {
        let key = names::key(name);
        let mut sql = Sql::new(self.tx.org, SELECT_ENTITY);
        sql.in_org("e").push(" AND e.id IN (SELECT entity_id FROM entity_names n");
        sql.in_org("n").and("first_word = ", key.split(' ').next()).and("key = ", Some(&key));
        sql.push(") ORDER BY position").fetch_all(self.tx).await
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn named_in(
        &mut self,
        text: &str,
        project_scope: &ProjectScope,
    ) -> Result<Vec<(EntityId, String)>> {
        let mut sql = Sql::new(self.tx.org, "SELECT e.id, e.name FROM entities e");
        sql.in_org("e").entity_in("e", project_scope).push(" AND e.id IN (SELECT entity_id");
        sql.names_in(text)
            .push(format_args!(") ORDER BY length(e.name) DESC, e.id LIMIT {MAX_NAMED}"));
        sql.fetch_all(self.tx).await
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn list(
        &mut self,
        wanted: &ListEntities,
        project_scope: &ProjectScope,
        page_request: PageRequest,
    ) -> Result<Page<Entity>> {
        let query = names::key(wanted.query.as_deref().unwrap_or_default());
        // An entity of exactly that name sorts before all others, since 2^62 is taken off its position.
        let mut sql = Sql::new(
            self.tx.org,
            "SELECT * FROM (
                SELECT org_id, id, version, name, kind, aliases, notes, tags, words, project_ids,
                    author_id AS author, created_at,
                    ARRAY(SELECT slug FROM projects WHERE org_id = $1 AND id = ANY (project_ids)
                        ORDER BY slug) AS projects,
                    position - ((id IN (SELECT entity_id FROM entity_names n",
        );
        sql.in_org("n").and("first_word = ", query.split(' ').next()).and("key = ", Some(&query));
        sql.push("))::integer::bigint << 62) AS position FROM entities WHERE org_id = $1) e");
        sql.in_org("e").entity_in("e", project_scope).and("kind = ", wanted.kind.as_ref());
        sql.and("tags @> ", Some(&wanted.tags));
        for word in query.split_whitespace() {
            sql.push(" AND strpos(words, ").push_bind(word).push(") > 0");
        }
        if let Some(memory) = &wanted.memory {
            sql.push(
                " AND e.id IN (SELECT entity_id FROM entity_links
                WHERE org_id = $1 AND memory_id = ",
            );
            sql.push_bind(memory).push(")");
        }
        sql.paged("position", Order::Ascending, page_request);
        sql.fetch_page(self.tx, page_request).await
    }

    /// Returns the lookup keys of the entities' names and aliases, up to `MAX_NAME_KEYS` of them.
    #[instrument(level = "debug", skip_all)]
    pub async fn name_keys(&mut self, project_scope: &ProjectScope) -> Result<Vec<String>> {
        let mut sql = Sql::new(
            self.tx.org,
            "SELECT DISTINCT key FROM entity_names n JOIN entities e ON e.org_id = $1 AND e.id = entity_id",
        );
        sql.in_org("n").entity_in("e", project_scope).push(format_args!(" LIMIT {MAX_NAME_KEYS}"));
        sql.fetch_column(self.tx).await
    }

    /// Writes every field, and records the event.
    #[instrument(level = "debug", skip_all)]
    pub async fn save(&mut self, entity: &Entity, kind: EventKind) -> Result<Entity> {
        let texts = [&entity.name]
            .into_iter()
            .chain(&entity.aliases)
            .chain(&entity.notes)
            .chain(&entity.tags);
        let words: Vec<String> = texts.map(|text| names::key(text)).collect();
        sqlx::query!(
            "INSERT INTO entities AS e
                (org_id, id, version, name, kind, aliases, notes, tags, words, project_ids, author_id)
            VALUES ($1, $2, 1, $3, $4, $5, $6, $7, $8, $9, $10)
            ON CONFLICT (org_id, id) DO UPDATE
            SET (version, name, kind, aliases, notes, tags, words, project_ids) =
                (e.version + 1, $3, $4, $5, $6, $7, $8, $9),
                extracted = false",
            self.tx.org.0,
            entity.id as _,
            entity.name,
            entity.kind,
            entity.aliases as _,
            entity.notes,
            entity.tags as _,
            words.join(" "),
            entity.project_ids as _,
            entity.author as _
        )
        .execute(self.tx.db())
        .await?;
        self.tx.mentions().save_names(entity).await?;
        self.record_change(kind, entity, None);
        self.get(&entity.id).await
    }

    /// Records that extraction made the entity. Any later edit makes it a member's own.
    #[instrument(level = "debug", skip_all)]
    pub async fn mark_extracted(&mut self, id: &EntityId) -> Result<()> {
        let mark = sqlx::query!(
            "UPDATE entities SET extracted = true WHERE org_id = $1 AND id = $2",
            self.tx.org.0,
            id as _
        );
        mark.execute(self.tx.db()).await?;
        Ok(())
    }

    /// Removes an entity from all its projects except those in `kept`.
    #[instrument(level = "debug", skip_all)]
    pub async fn withdraw(&mut self, entity: &Entity, kept: &[ProjectId]) -> Result<()> {
        let withdraw = sqlx::query!(
            "UPDATE entities SET project_ids = $3 WHERE org_id = $1 AND id = $2",
            self.tx.org.0,
            entity.id as _,
            kept as _
        );
        self.tx.unrestricted(async |db| withdraw.execute(db).await).await?;
        let project_ids =
            entity.project_ids.iter().filter(|id| !kept.contains(id)).cloned().collect();
        self.record_change(
            EventKind::EntityDeleted,
            &Entity { project_ids, ..entity.clone() },
            None,
        );
        Ok(())
    }

    /// Deletes an entity. Its relationships and memories go to `successor`, if given.
    #[instrument(level = "debug", skip_all)]
    pub async fn delete(&mut self, entity: &Entity, successor: Option<&EntityId>) -> Result<()> {
        if let Some(successor) = successor {
            self.hand_over(&entity.id, successor).await?;
        }
        let delete = sqlx::query!(
            "DELETE FROM entities WHERE org_id = $1 AND id = $2",
            self.tx.org.0,
            entity.id as _
        );
        delete.execute(self.tx.db()).await?;
        self.record_change(EventKind::EntityDeleted, entity, None);
        Ok(())
    }

    /// Gives `successor` an entity's relationships and memories, also those that the viewer cannot see.
    async fn hand_over(&mut self, entity: &EntityId, successor: &EntityId) -> Result<()> {
        let relationships = sqlx::query!(
            "INSERT INTO relationships AS r (org_id, from_id, kind, to_id, strength, metadata)
            SELECT org_id, replace(from_id, $2, $3), kind, replace(to_id, $2, $3), strength, metadata
            FROM relationships
            WHERE org_id = $1 AND $2 IN (from_id, to_id) AND $3 NOT IN (from_id, to_id)
            ON CONFLICT (org_id, from_id, kind, to_id) DO UPDATE
            SET strength = greatest(r.strength, excluded.strength),
                metadata = excluded.metadata || r.metadata",
            self.tx.org.0,
            entity as _,
            successor as _
        );
        let memories = sqlx::query!(
            "INSERT INTO entity_memories AS l (org_id, entity_id, memory_id, linked, memory_position)
            SELECT org_id, $3, memory_id, linked, memory_position FROM entity_memories
            WHERE org_id = $1 AND entity_id = $2
            ON CONFLICT (org_id, entity_id, memory_id) DO UPDATE
            SET linked = greatest(l.linked, excluded.linked)",
            self.tx.org.0,
            entity as _,
            successor as _
        );
        let copy_both = async |db: &mut sqlx::PgConnection| {
            relationships.execute(&mut *db).await?;
            memories.execute(db).await?;
            Ok(())
        };
        self.tx.unrestricted(copy_both).await
    }

    /// Records one event in each of the entity's projects, so that whoever sees the entity sees the
    /// change.
    pub(crate) fn record_change(
        &mut self,
        kind: EventKind,
        entity: &Entity,
        memory: Option<&Memory>,
    ) {
        let mut projects = Vec::from_iter(entity.project_ids.iter().cloned().map(Some));
        if projects.is_empty() {
            // An org-wide entity gets one event, in no project.
            projects.push(None);
        }
        for project_id in projects {
            self.tx.events.push(NewEvent {
                project_id,
                memory_id: memory.map(|memory| memory.id.clone()),
                only_for: memory.and_then(|memory| NewEvent::about(kind, memory).only_for),
                ..NewEvent::new(kind, &entity.id)
            });
        }
    }
}

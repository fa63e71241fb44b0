//! Erasing a memory for good, and finding what else holds its text.

use sqlx::PgConnection;
use teamlore_core::{
    Result,
    graph::Entity,
    id::{EntityId, MemoryId, OrgId},
    memories::{Change, State, WholeMemory, content_hash},
};
use tracing::instrument;

use crate::{OrgTx, VersionCause, WriteTx, db::subject::subject};

/// What may repeat a memory's text, of what the viewer can see.
pub struct Copies {
    /// The memories that it was merged into or that were drawn from it, through any number of steps.
    pub derived: Vec<MemoryId>,
    /// Those, the memories that it came from, and the ones that ever had the same text.
    pub all: Vec<MemoryId>,
}

/// An entity that no memory will name after a purge.
pub struct OrphanedEntity {
    pub entity: Entity,
    /// Extraction made it.
    pub is_extracted: bool,
}

subject!(PurgeStore, OrgTx::purges);

impl PurgeStore<'_> {
    #[instrument(level = "debug", skip_all)]
    pub async fn copies_of(&mut self, id: &MemoryId) -> Result<Copies> {
        let found = sqlx::query!(
            r#"WITH RECURSIVE sources AS (
                SELECT $2::text AS id
                UNION SELECT to_id
                FROM links l JOIN sources ON from_id = sources.id
                WHERE l.org_id = $1 AND kind = 'derived_from'
            ), texts AS (
                SELECT content_hash FROM memory_versions
                WHERE org_id = $1 AND id = $2 AND retired IS DISTINCT FROM 'purged'
            ), same_text AS (
                SELECT $2::text AS id
                UNION SELECT id FROM memories
                WHERE org_id = $1 AND content_hash = ANY (ARRAY(SELECT * FROM texts))
                UNION SELECT id FROM memory_versions
                WHERE org_id = $1 AND content IS NOT NULL AND content_hash = ANY (ARRAY(SELECT * FROM texts))
            ), derived AS (
                SELECT id, id = $2 AS from_this FROM same_text
                UNION SELECT from_id, from_this
                FROM links l JOIN derived ON to_id = derived.id
                WHERE l.org_id = $1 AND kind = 'derived_from'
            )
            SELECT id AS "id: MemoryId", id IN (SELECT id FROM derived WHERE from_this) AS "is_derived!"
            FROM memories
            WHERE org_id = $1 AND id <> $2 AND retired IS DISTINCT FROM 'purged'
                AND id = ANY (ARRAY(SELECT id FROM sources UNION SELECT id FROM derived))
            ORDER BY position"#,
            self.tx.org.0,
            id as _
        )
        .fetch_all(self.tx.db())
        .await?;
        Ok(Copies {
            derived: found
                .iter()
                .filter(|copy| copy.is_derived)
                .map(|copy| copy.id.clone())
                .collect(),
            all: found.into_iter().map(|copy| copy.id).collect(),
        })
    }

    /// Whether the text of `state` was purged, unless from another's private memory or a hidden project.
    #[instrument(level = "debug", skip_all)]
    pub async fn was_purged(&mut self, state: &State) -> Result<bool> {
        let holders = sqlx::query_scalar!(
            r#"SELECT memory_id AS "id: MemoryId" FROM purged_texts WHERE org_id = $1 AND content_hash = $2"#,
            self.tx.org.0,
            content_hash(&state.content)
        );
        let holders = holders.fetch_all(self.tx.db()).await?;
        if holders.is_empty() {
            return Ok(false);
        }
        // Where drafts are hidden, so is what is left of a purged one.
        let counts = sqlx::query_scalar!(
            r#"SELECT EXISTS (
                SELECT FROM memories
                WHERE org_id = $1 AND id = ANY ($2) AND sees_project(project_id)
                    AND (visibility = 'team' OR author_id = viewer())
            ) AS "any!""#,
            self.tx.org.0,
            holders as _
        );
        self.tx.unrestricted(async |db| counts.fetch_one(db).await).await
    }

    /// Returns the entities that no memory but these names.
    #[instrument(level = "debug", skip_all)]
    pub async fn entities_only_in(
        &mut self,
        memories: &[&MemoryId],
    ) -> Result<Vec<OrphanedEntity>> {
        // `entity_memories` has no visibility policy, so a hidden memory's mention counts too.
        let found = sqlx::query!(
            r#"SELECT id AS "id: EntityId", extracted FROM entities e
            WHERE org_id = $1
                AND id IN (SELECT entity_id FROM entity_memories WHERE org_id = $1 AND memory_id = ANY ($2))
                AND NOT EXISTS (
                    SELECT FROM entity_memories
                    WHERE org_id = $1 AND entity_id = e.id AND memory_id <> ALL ($2)
                )
            ORDER BY position"#,
            self.tx.org.0,
            memories as _
        );
        let found = found.fetch_all(self.tx.db()).await?;
        let ids = Vec::from_iter(found.iter().map(|row| &row.id));
        // They come back in the order of `ids`.
        let entities = self.tx.entities().by_id(&ids).await?;
        Ok(entities
            .into_iter()
            .zip(found)
            .map(|(entity, row)| OrphanedEntity { entity, is_extracted: row.extracted })
            .collect())
    }
}

impl WriteTx {
    /// Erases all that holds a memory's text or speaks of it, and leaves its row empty.
    #[instrument(level = "debug", skip_all)]
    pub async fn purge(
        &mut self,
        memory: &WholeMemory,
        reason: Option<&str>,
    ) -> Result<WholeMemory> {
        let org = self.org;
        let id = &memory.id;
        let passages = sqlx::query_scalar!(
            "DELETE FROM passages WHERE org_id = $1 AND memory_id = $2 RETURNING id",
            org.0,
            id as _
        );
        let passages = self.unrestricted(async |db| passages.fetch_all(db).await).await?;
        self.changed_passages.ids.extend(passages);
        self.unrestricted(async |db| {
            erase_from_proposals(db, org, id).await?;
            erase_links_and_sources(db, org, id).await?;
            erase_from_logs(db, org, id).await?;
            keep_only_hashes(db, org, memory).await?;
            erase_history(db, org, id).await
        })
        .await?;
        let cause = VersionCause::new(Change::Purged, reason);
        self.save_memory(memory, &memory.state.tombstone(), None, cause).await
    }
}

/// What was decided about other memories stays on record, without its words.
async fn erase_from_proposals(
    db: &mut PgConnection,
    org: OrgId,
    id: &MemoryId,
) -> sqlx::Result<()> {
    let clear_reasons = sqlx::query!(
        "UPDATE memory_versions SET reason = NULL
        WHERE org_id = $1
            AND proposal_id IN (SELECT id FROM proposals WHERE org_id = $1 AND $2 = ANY (memory_ids))",
        org.0,
        id as _
    );
    clear_reasons.execute(&mut *db).await?;
    let delete_proposals = sqlx::query!(
        "DELETE FROM proposals
        WHERE org_id = $1 AND $2 = ANY (memory_ids)
            AND (status <> 'approved' OR cardinality(memory_ids) = 1)",
        org.0,
        id as _
    );
    delete_proposals.execute(&mut *db).await?;
    let clear_vote_notes = sqlx::query!(
        "UPDATE votes SET note = NULL
        WHERE org_id = $1
            AND proposal_id IN (SELECT id FROM proposals WHERE org_id = $1 AND $2 = ANY (memory_ids))",
        org.0,
        id as _
    );
    clear_vote_notes.execute(&mut *db).await?;
    let clear_proposals = sqlx::query!(
        r#"UPDATE proposals
        SET reason = NULL, evidence = NULL, branch = NULL,
            targets = (
                SELECT json_agg(target || '{"content": "", "diff": ""}')
                FROM jsonb_array_elements(targets::jsonb) target
            )
        WHERE org_id = $1 AND $2 = ANY (memory_ids)"#,
        org.0,
        id as _
    );
    clear_proposals.execute(&mut *db).await?;
    Ok(())
}

async fn erase_links_and_sources(
    db: &mut PgConnection,
    org: OrgId,
    id: &MemoryId,
) -> sqlx::Result<()> {
    // What it came from and went into stays on record, so that a second purge finds the copies.
    let delete_links = sqlx::query!(
        "DELETE FROM links WHERE org_id = $1 AND $2 IN (from_id, to_id) AND kind <> 'derived_from'",
        org.0,
        id as _
    );
    delete_links.execute(&mut *db).await?;
    let clear_link_notes = sqlx::query!(
        "UPDATE links SET note = NULL WHERE org_id = $1 AND $2 IN (from_id, to_id)",
        org.0,
        id as _
    );
    clear_link_notes.execute(&mut *db).await?;
    let delete_mentions = sqlx::query!(
        "DELETE FROM entity_memories WHERE org_id = $1 AND memory_id = $2",
        org.0,
        id as _
    );
    delete_mentions.execute(&mut *db).await?;
    let delete_anchors = sqlx::query!(
        "DELETE FROM seen_anchors WHERE org_id = $1 AND memory_id = $2",
        org.0,
        id as _
    );
    delete_anchors.execute(&mut *db).await?;
    let clear_origin = sqlx::query!(
        "UPDATE origins SET label = NULL WHERE org_id = $1 AND memory_id = $2 AND label <> 'file'",
        org.0,
        id as _
    );
    clear_origin.execute(&mut *db).await?;
    Ok(())
}

async fn erase_from_logs(db: &mut PgConnection, org: OrgId, id: &MemoryId) -> sqlx::Result<()> {
    let delete_recalls = sqlx::query!(
        "DELETE FROM recalls WHERE org_id = $1 AND $2 = ANY (memory_ids)",
        org.0,
        id as _
    );
    delete_recalls.execute(&mut *db).await?;
    let clear_replies = sqlx::query!(
        "UPDATE idempotency_records SET sealed_reply = NULL WHERE org_id = $1 AND $2 = ANY (memory_ids)",
        org.0,
        id as _
    );
    clear_replies.execute(&mut *db).await?;
    let delete_decisions = sqlx::query!(
        "DELETE FROM decisions WHERE org_id = $1 AND $2 = ANY (subjects)",
        org.0,
        id as _
    );
    delete_decisions.execute(&mut *db).await?;
    Ok(())
}

/// Notes the hashes of its texts, and clears what its files said. A file is named from its words, so
/// its path goes too.
async fn keep_only_hashes(
    db: &mut PgConnection,
    org: OrgId,
    memory: &WholeMemory,
) -> sqlx::Result<()> {
    let id = &memory.id;
    let keep_hashes = sqlx::query!(
        "INSERT INTO purged_texts (org_id, content_hash, memory_id)
        SELECT DISTINCT org_id, content_hash, id FROM memory_versions WHERE org_id = $1 AND id = $2
        ON CONFLICT DO NOTHING",
        org.0,
        id as _
    );
    keep_hashes.execute(&mut *db).await?;
    // Anyone may purge a private memory, whatever words they gave it, so that must not clear other files.
    let also_files_with_its_words = !memory.state.is_private();
    let clear_reported = sqlx::query!(
        "UPDATE reported_files SET path = NULL, said = NULL, said_before = NULL, proposal_id = NULL
        WHERE org_id = $1 AND (memory_id = $2 OR $3 AND memory_id IS NULL AND words IN (
            SELECT content_hash FROM purged_texts WHERE org_id = $1 AND memory_id = $2
        ))",
        org.0,
        id as _,
        also_files_with_its_words
    );
    clear_reported.execute(&mut *db).await?;
    let clear_written = sqlx::query!(
        "UPDATE written_files SET path = NULL, said = NULL WHERE org_id = $1 AND memory_id = $2",
        org.0,
        id as _
    );
    clear_written.execute(&mut *db).await?;
    Ok(())
}

async fn erase_history(db: &mut PgConnection, org: OrgId, id: &MemoryId) -> sqlx::Result<()> {
    let clear_branch = sqlx::query!(
        "UPDATE memories SET branch = NULL, commit = NULL, branch_only = false WHERE org_id = $1 AND id = $2",
        org.0,
        id as _
    );
    clear_branch.execute(&mut *db).await?;
    // Votes and feedback go with their versions.
    let delete_versions =
        sqlx::query!("DELETE FROM memory_versions WHERE org_id = $1 AND id = $2", org.0, id as _);
    delete_versions.execute(&mut *db).await?;
    Ok(())
}

//! Which block of which file each imported memory came from.

pub(crate) mod commits;
mod imported_parts;
mod threads;

use std::collections::HashMap;

use teamlore_core::{
    Result,
    id::{MemoryId, ProjectId, ProposalId},
    limits,
    memories::{Stale, State, WholeMemory},
    review::Group,
    sources::imports::{Origin, fingerprint},
};
use tracing::instrument;

use crate::{
    OrgTx,
    db::{query::Sql, rows::from_columns, subject::subject},
};

#[derive(Clone)]
pub struct SourceFile {
    pub id: String,
    pub project: Option<ProjectId>,
    pub path: String,
}

/// The file that a memory was imported from.
pub struct ImportedFrom {
    pub path: String,
    /// Its block is gone from there.
    pub removed: bool,
    pub is_followed: bool,
    pub open_proposal: Option<ProposalId>,
}

struct Row {
    memory_id: MemoryId,
    label: Option<String>,
    fingerprint: Vec<u8>,
    proposal_id: Option<ProposalId>,
    proposed: Option<Vec<u8>>,
    removed: bool,
}

from_columns!(Row { memory_id, label, fingerprint, proposal_id, proposed, removed });

subject!(OriginStore, OrgTx::origins);

impl OriginStore<'_> {
    #[instrument(level = "debug", skip_all)]
    pub async fn in_file(&mut self, file: &SourceFile) -> Result<Vec<Origin>> {
        self.select(file, "file = ", None).await
    }

    pub async fn find(&mut self, file: &SourceFile, memory: &MemoryId) -> Result<Option<Origin>> {
        Ok(self.select(file, "file = ", Some(memory)).await?.pop())
    }

    /// Returns the memory that was made from one of `states` when it came from `file` before, into any project.
    #[instrument(level = "debug", skip_all)]
    pub async fn imported_as(
        &mut self,
        file: &SourceFile,
        states: &[State],
    ) -> Result<Option<MemoryId>> {
        let earlier = sqlx::query_scalar!(
            r#"SELECT memory_id AS "id: MemoryId" FROM origins
            WHERE org_id = $1 AND file = $2 AND fingerprint = ANY ($3) LIMIT 1"#,
            self.tx.org.0,
            file.id,
            &Vec::from_iter(states.iter().map(fingerprint))
        );
        Ok(earlier.fetch_optional(self.tx.db()).await?)
    }

    /// Where a memory was imported from, if that is another file of the same project.
    #[instrument(level = "debug", skip_all)]
    pub async fn elsewhere(
        &mut self,
        file: &SourceFile,
        memory: &MemoryId,
    ) -> Result<Option<Origin>> {
        Ok(self.select(file, "file <> ", Some(memory)).await?.pop())
    }

    /// Returns the origins in the project of `file` whose own file compares so with it, such as `"file = "`.
    async fn select(
        &mut self,
        file: &SourceFile,
        comparison: &str,
        memory: Option<&MemoryId>,
    ) -> Result<Vec<Origin>> {
        let mut sql = Sql::new(self.tx.org, "SELECT * FROM origins o");
        sql.in_org("o").and(comparison, Some(&file.id)).and("memory_id = ", memory);
        sql.and("project_id IS NOT DISTINCT FROM ", Some(&file.project))
            .push(" ORDER BY memory_id");
        let rows: Vec<Row> = sql.fetch_all(self.tx).await?;
        let ids: Vec<&MemoryId> = rows.iter().map(|row| &row.memory_id).collect();
        let mut memories = self.tx.memories().by_id(&ids, limits::DOCUMENT_CHARS).await?;
        let mut origins = Vec::new();
        for row in rows {
            let Some(memory) = memories.remove(&row.memory_id).and_then(WholeMemory::new) else {
                continue;
            };
            origins.push(Origin {
                memory,
                label: row.label,
                fingerprint: row.fingerprint,
                proposal: row.proposal_id,
                proposed: row.proposed,
                removed: row.removed,
            });
        }
        Ok(origins)
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn save(&mut self, file: &SourceFile, origin: &Origin) -> Result<()> {
        sqlx::query!(
            "INSERT INTO origins (org_id, memory_id, file, project_id, path, label, fingerprint, proposal_id,
                proposed, removed)
            VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)
            ON CONFLICT (org_id, memory_id) DO UPDATE
            SET (file, project_id, label, fingerprint, proposal_id, proposed, removed) =
                ($3, $4, $6, $7, $8, $9, $10),
                path = CASE WHEN origins.file = $3 THEN origins.path ELSE $5 END,
                by_reviewer = origins.by_reviewer AND origins.file = $3,
                stale = CASE WHEN origins.proposal_id = $8 THEN origins.stale END",
            self.tx.org.0,
            origin.memory.id as _,
            file.id,
            file.project as _,
            file.path,
            origin.label,
            origin.fingerprint,
            origin.proposal as _,
            origin.proposed,
            origin.removed
        )
        .execute(self.tx.db())
        .await?;
        Ok(())
    }

    /// Returns the files that reports follow: those that were imported block by block, and decision records.
    #[instrument(level = "debug", skip_all)]
    pub async fn followed_files(&mut self, project: &ProjectId) -> Result<Vec<SourceFile>> {
        let files = sqlx::query_as!(
            SourceFile,
            r#"SELECT DISTINCT file AS "id!", project_id AS "project: _", path AS "path!"
            FROM followed_origins WHERE org_id = $1 AND project_id = $2 ORDER BY 3"#,
            self.tx.org.0,
            project as _
        );
        Ok(files.fetch_all(self.tx.db()).await?)
    }

    /// Records that someone with review rights has imported the file, under this path.
    #[instrument(level = "debug", skip_all)]
    pub async fn mark_followed(&mut self, file: &SourceFile) -> Result<()> {
        let mark = sqlx::query!(
            "UPDATE origins SET by_reviewer = true, path = $4
            WHERE org_id = $1 AND project_id = $2 AND file = $3 AND (NOT by_reviewer OR path <> $4)",
            self.tx.org.0,
            file.project as _,
            file.id,
            file.path
        );
        mark.execute(self.tx.db()).await?;
        Ok(())
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn imported_from(
        &mut self,
        project: &ProjectId,
        memory: &MemoryId,
    ) -> Result<Option<ImportedFrom>> {
        let origin = sqlx::query_as!(
            ImportedFrom,
            r#"SELECT path, removed,
                EXISTS (SELECT FROM followed_origins f WHERE f.org_id = $1 AND f.memory_id = $3)
                    AS "is_followed!",
                (SELECT id FROM open_proposals p WHERE p.org_id = $1 AND p.id = o.proposal_id)
                    AS "open_proposal: _"
            FROM origins o WHERE org_id = $1 AND project_id = $2 AND memory_id = $3"#,
            self.tx.org.0,
            project as _,
            memory as _
        );
        Ok(origin.fetch_optional(self.tx.db()).await?)
    }

    /// Points the memories that were imported from `from` at `to`, after the file was renamed.
    #[instrument(level = "debug", skip_all)]
    pub async fn move_all(&mut self, from: &SourceFile, to: &SourceFile) -> Result<()> {
        let rename = sqlx::query!(
            "UPDATE origins SET file = $4, path = $5 WHERE org_id = $1 AND project_id = $2 AND file = $3",
            self.tx.org.0,
            from.project as _,
            from.id,
            to.id,
            to.path
        );
        rename.execute(self.tx.db()).await?;
        Ok(())
    }

    /// Records that the file on the default branch no longer holds this memory. Returns false if
    /// nothing was newly marked.
    #[instrument(level = "debug", skip_all)]
    pub async fn mark_stale(&mut self, memory: &MemoryId, stale: &Stale) -> Result<bool> {
        let mark = sqlx::query!(
            "UPDATE origins SET stale = $3 WHERE org_id = $1 AND memory_id = $2 AND stale IS NULL",
            self.tx.org.0,
            memory as _,
            sqlx::types::Json(stale) as _
        );
        Ok(mark.execute(self.tx.db()).await?.rows_affected() > 0)
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn delete(&mut self, memory: &MemoryId) -> Result<()> {
        let delete = sqlx::query!(
            "DELETE FROM origins WHERE org_id = $1 AND memory_id = $2",
            self.tx.org.0,
            memory as _
        );
        delete.execute(self.tx.db()).await?;
        Ok(())
    }

    /// Returns the file that each of `ids` was imported from, if any, with its count of live
    /// drafts.
    #[instrument(level = "debug", skip_all)]
    pub async fn groups(&mut self, ids: &[&MemoryId]) -> Result<HashMap<MemoryId, Group>> {
        let groups = sqlx::query!(
            r#"SELECT unnest(memory_ids) AS "memory!: MemoryId", file AS "file!", path AS "path!",
                drafts AS "drafts!"
            FROM (
                SELECT array_agg(memory_id) AS memory_ids, file, path,
                    (
                        SELECT count(*)
                        FROM origins s JOIN live_memories m ON m.org_id = $1 AND m.id = s.memory_id
                        WHERE s.org_id = $1 AND s.file = o.file AND m.status = 'draft'
                    ) AS drafts
                FROM origins o WHERE org_id = $1 AND memory_id = ANY ($2) GROUP BY file, path OFFSET 0
            ) files"#,
            self.tx.org.0,
            ids as _
        );
        let groups = groups
            .map(|row| (row.memory, Group { id: row.file, path: row.path, drafts: row.drafts }));
        Ok(groups.fetch_all(self.tx.db()).await?.into_iter().collect())
    }
}

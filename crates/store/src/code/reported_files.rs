//! The files of each repository, as they were last reported.

use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use sqlx::types::Json;
use teamlore_core::{
    Result,
    code::files::{Fields, MAX_FILES, path_hash},
    id::{MemoryId, ProjectId, ProposalId},
    memories::Anchor,
};
use tracing::instrument;

use crate::{
    OrgTx,
    db::{query::Sql, rows::from_columns, subject::subject},
};

/// A file as it was last reported: a row of `reported_files`.
#[derive(Clone, Default)]
pub struct ReportedFile {
    /// Which of the project's repositories has the file.
    pub repository: String,
    /// Identifies the file in its repository, even once `path` is gone.
    pub path_hash: Vec<u8>,
    /// `None` after a purge.
    pub path: Option<String>,
    /// Git's id for the file's contents. `None` means that the file is deleted.
    pub blob: Option<String>,
    /// Its fields when it was last read.
    pub said: Option<Fields>,
    /// A hash of the text of `said`.
    pub words: Option<Vec<u8>>,
    /// What it said before the change that `proposal_id` proposes.
    pub said_before: Option<Fields>,
    /// Its present text was refused, so it no longer says `said`.
    pub is_refused: bool,
    /// No diff showed its last change, so later commits confirm nothing until a reviewer decides that.
    pub is_unseen: bool,
    /// `None` for a file that was refused, and for an imported one.
    pub memory_id: Option<MemoryId>,
    /// The memory's version that says just what the file says.
    pub version: Option<i32>,
    /// The proposal that a change to the file raised.
    pub proposal_id: Option<ProposalId>,
    /// The version that deleting the file gives the memory.
    pub retiring_version: Option<i32>,
}

from_columns!(ReportedFile {
    repository,
    path_hash,
    path,
    blob,
    said: nullable_json,
    words,
    said_before: nullable_json,
    is_refused,
    is_unseen,
    memory_id,
    version,
    proposal_id,
    retiring_version
});

pub struct ReportedRepository {
    pub name: String,
    pub commit: String,
    pub committed_at: DateTime<Utc>,
}

/// The drafts and proposals whose files were merged.
pub struct MergedItems {
    /// Those of the ids that were asked about.
    pub ids: Vec<String>,
    /// How many drafts were merged in all.
    pub drafts: i64,
}

subject!(ReportedFileStore, OrgTx::reported_files);

impl ReportedFileStore<'_> {
    fn select(&self, project: &ProjectId) -> Sql {
        let mut sql = Sql::new(self.tx.org, "SELECT * FROM reported_files f");
        sql.in_org("f").and("project_id = ", Some(project));
        sql
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn repositories(&mut self, project: &ProjectId) -> Result<Vec<ReportedRepository>> {
        let repositories = sqlx::query_as!(
            ReportedRepository,
            "SELECT name, commit, committed_at FROM repositories WHERE org_id = $1 AND project_id = $2",
            self.tx.org.0,
            project as _
        );
        Ok(repositories.fetch_all(self.tx.db()).await?)
    }

    /// A commit date in the future would shut out later reports, so the stored date is kept instead.
    #[instrument(level = "debug", skip_all)]
    pub async fn save_repository(
        &mut self,
        project: &ProjectId,
        repository: &ReportedRepository,
    ) -> Result<()> {
        let save = sqlx::query!(
            "INSERT INTO repositories AS r (org_id, project_id, name, commit, committed_at)
            VALUES ($1, $2, $3, $4, coalesce($5, 'epoch'::timestamptz))
            ON CONFLICT (org_id, project_id, name) DO UPDATE
            SET commit = $4, committed_at = coalesce($5, r.committed_at)",
            self.tx.org.0,
            project as _,
            repository.name,
            repository.commit,
            Some(repository.committed_at).filter(|&time| time <= self.tx.now())
        );
        save.execute(self.tx.db()).await?;
        Ok(())
    }

    /// Returns each file's path, with its blob.
    #[instrument(level = "debug", skip_all)]
    pub async fn blobs(
        &mut self,
        project: &ProjectId,
        repository: &str,
    ) -> Result<BTreeMap<String, String>> {
        let files = sqlx::query!(
            r#"SELECT path AS "path!", blob AS "blob!" FROM reported_files
            WHERE org_id = $1 AND project_id = $2 AND repository = $3 AND path IS NOT NULL
                AND blob IS NOT NULL"#,
            self.tx.org.0,
            project as _,
            repository
        );
        let rows = files.fetch_all(self.tx.db()).await?;
        Ok(rows.into_iter().map(|row| (row.path, row.blob)).collect())
    }

    /// Returns a blank one for a path that has never been reported.
    #[instrument(level = "debug", skip_all)]
    pub async fn at_path(
        &mut self,
        project: &ProjectId,
        repository: &str,
        path: &str,
    ) -> Result<ReportedFile> {
        let mut sql = self.select(project);
        sql.and("repository = ", Some(repository)).and("path_hash = ", Some(path_hash(path)));
        Ok(sql.fetch_optional(self.tx).await?.unwrap_or_else(|| ReportedFile {
            repository: repository.into(),
            path_hash: path_hash(path),
            path: Some(path.into()),
            ..ReportedFile::default()
        }))
    }

    /// Returns the files, also deleted ones, that said these `words` or belong to one of `memories`.
    #[instrument(level = "debug", skip_all)]
    pub async fn matching(
        &mut self,
        project: &ProjectId,
        words: Option<&[u8]>,
        memories: &[&MemoryId],
    ) -> Result<Vec<ReportedFile>> {
        let mut sql = self.select(project);
        sql.push(" AND path IS NOT NULL AND (words = ").push_bind(words);
        sql.push(" OR memory_id = ANY (").push_bind(memories).push(")) ORDER BY path");
        sql.fetch_all(self.tx).await
    }

    /// Returns the files whose memory has changed since they were in step, and that wait for no review.
    #[instrument(level = "debug", skip_all)]
    pub async fn behind_their_memories(
        &mut self,
        project: &ProjectId,
    ) -> Result<Vec<ReportedFile>> {
        let mut sql = self.select(project);
        sql.push(format_args!(
            " AND blob IS NOT NULL AND EXISTS (
                SELECT FROM memories m
                WHERE m.org_id = $1 AND m.id = f.memory_id AND m.version IS DISTINCT FROM f.version
            ) AND NOT EXISTS (SELECT FROM open_proposals p WHERE p.org_id = $1 AND p.id = f.proposal_id)
            ORDER BY path LIMIT {MAX_FILES}"
        ));
        sql.fetch_all(self.tx).await
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn save(&mut self, project: &ProjectId, file: &ReportedFile) -> Result<()> {
        let save = sqlx::query!(
            "INSERT INTO reported_files (
                org_id, project_id, repository, path_hash, path, blob, said, words, said_before, memory_id,
                version, proposal_id, retiring_version, is_refused, is_unseen
            )
            VALUES ($1, $2, $3, $4, $5, $6, $7::text::json, $8, $9::text::json, $10, $11, $12, $13, $14, $15)
            ON CONFLICT (org_id, project_id, repository, path_hash) DO UPDATE
            SET (path, blob, said, words, said_before, memory_id, version, proposal_id, retiring_version,
                is_refused, is_unseen) =
                ($5, $6, excluded.said, $8, excluded.said_before, $10, $11, $12, $13, $14, $15)",
            self.tx.org.0,
            project as _,
            file.repository,
            file.path_hash,
            file.path,
            file.blob,
            file.said.as_ref().map(serde_json::to_string).transpose()?,
            file.words,
            file.said_before.as_ref().map(serde_json::to_string).transpose()?,
            file.memory_id as _,
            file.version,
            file.proposal_id as _,
            file.retiring_version,
            file.is_refused,
            file.is_unseen
        );
        save.execute(self.tx.db()).await?;
        Ok(())
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn delete(&mut self, project: &ProjectId, file: &ReportedFile) -> Result<()> {
        let delete = sqlx::query!(
            "DELETE FROM reported_files
            WHERE org_id = $1 AND project_id = $2 AND repository = $3 AND path_hash = $4",
            self.tx.org.0,
            project as _,
            file.repository,
            file.path_hash
        );
        delete.execute(self.tx.db()).await?;
        Ok(())
    }

    /// Returns the anchors that a memory was last given by anything but a report of its code.
    #[instrument(level = "debug", skip_all)]
    pub async fn chosen_anchors(&mut self, memory: &MemoryId) -> Result<Vec<Anchor>> {
        let anchors = sqlx::query_scalar!(
            r#"SELECT anchors AS "anchors!: Json<Vec<Anchor>>" FROM (
                SELECT version, change, anchors, lag(anchors) OVER (ORDER BY version) AS earlier
                FROM memory_versions WHERE org_id = $1 AND id = $2
            ) versions
            WHERE change <> 'reanchored' AND anchors IS DISTINCT FROM earlier
            ORDER BY version DESC LIMIT 1"#,
            self.tx.org.0,
            memory as _
        );
        Ok(anchors
            .fetch_optional(self.tx.db())
            .await?
            .map(|Json(anchors)| anchors)
            .unwrap_or_default())
    }

    /// For a draft, this means that a reviewer has sent it back, or taken back its confirmation.
    #[instrument(level = "debug", skip_all)]
    pub async fn was_ever_confirmed(&mut self, memory: &MemoryId) -> Result<bool> {
        let any = sqlx::query_scalar!(
            r#"SELECT EXISTS (
                SELECT FROM memory_versions
                WHERE org_id = $1 AND id = $2 AND status = 'confirmed' AND visibility = 'team'
            ) AS "any!""#,
            self.tx.org.0,
            memory as _
        );
        Ok(any.fetch_one(self.tx.db()).await?)
    }

    /// Returns those of `ids`, each a draft's or a proposal's, that were merged.
    #[instrument(level = "debug", skip_all)]
    pub async fn merged_among(&mut self, ids: &[&str]) -> Result<MergedItems> {
        let merged = sqlx::query_as!(
            MergedItems,
            r#"SELECT coalesce(array_agg(id) FILTER (WHERE id = ANY ($2)), '{}') AS "ids!",
                count(DISTINCT id) FILTER (WHERE id = memory_id) AS "drafts!"
            FROM merged_items WHERE org_id = $1"#,
            self.tx.org.0,
            ids as _
        );
        Ok(merged.fetch_one(self.tx.db()).await?)
    }
}

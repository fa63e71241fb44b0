//! The memory files that members have written, and that no report has seen yet.

use teamlore_core::{
    Result,
    code::files::{Fields, MAX_FILES, path_hash},
    id::{MemoryId, ProjectId},
    memories::FileWish,
};
use tracing::instrument;

use crate::{
    OrgTx,
    db::{query::Sql, rows::from_columns, subject::subject},
};

pub struct WrittenFile {
    pub memory_id: MemoryId,
    /// Null after a purge, as `said` is.
    pub path: Option<String>,
    pub said: Option<Fields>,
    /// The version that withdrew the draft, when its file was deleted.
    pub retiring_version: Option<i32>,
}

from_columns!(WrittenFile { memory_id, path, said: nullable_json, retiring_version });

subject!(WrittenFileStore, OrgTx::written_files);

impl WrittenFileStore<'_> {
    fn select(&self, project: &ProjectId) -> Sql {
        let mut sql = Sql::new(
            self.tx.org,
            "SELECT memory_id, path, said, retiring_version
            FROM written_files w JOIN memories m ON m.org_id = $1 AND m.id = w.memory_id",
        );
        sql.in_org("w").and("m.project_id = ", Some(project)).push(" AND wish = 'now'");
        sql
    }

    /// Returns the newest memory whose file was written to `path`.
    #[instrument(level = "debug", skip_all)]
    pub async fn at_path(
        &mut self,
        project: &ProjectId,
        path: &str,
    ) -> Result<Option<WrittenFile>> {
        let mut sql = self.select(project);
        sql.and("path_hash = ", Some(path_hash(path))).push(" ORDER BY m.position DESC LIMIT 1");
        sql.fetch_optional(self.tx).await
    }

    /// Returns the files that the viewer has written, the newest first.
    #[instrument(level = "debug", skip_all)]
    pub async fn by_viewer(&mut self, project: &ProjectId) -> Result<Vec<WrittenFile>> {
        let mut sql = self.select(project);
        sql.push(format_args!(
            " AND member_id = viewer() AND path IS NOT NULL AND retiring_version IS NULL
            ORDER BY m.position DESC LIMIT {MAX_FILES}"
        ));
        sql.fetch_all(self.tx).await
    }

    /// Returns the team memories that have no file, oldest first: the viewer's drafts that never had
    /// one, those of `asked`, and with `confirmed` the confirmed ones. An imported one is in a file already.
    #[instrument(level = "debug", skip_all)]
    pub async fn memories_without(
        &mut self,
        project: &ProjectId,
        asked: &[MemoryId],
        confirmed: bool,
    ) -> Result<Vec<MemoryId>> {
        let ids = sqlx::query_scalar!(
            r#"SELECT m.id AS "id!: MemoryId"
            FROM live_memories m
            LEFT JOIN written_files w ON w.org_id = $1 AND w.memory_id = m.id
            WHERE m.org_id = $1 AND m.project_id = $2 AND m.visibility = 'team' AND NOT EXISTS (
                SELECT FROM reported_files f
                WHERE f.org_id = $1 AND f.memory_id = m.id AND f.path IS NOT NULL
                    AND (f.blob IS NOT NULL OR f.retiring_version > m.version)
            )
                AND (m.id = ANY ($3)
                    OR NOT EXISTS (SELECT FROM origins o WHERE o.org_id = $1 AND o.memory_id = m.id) AND (
                        m.status = 'draft' AND m.author_id = viewer() AND w.wish IS NULL
                            OR m.status = 'confirmed' AND $4 AND w.wish IS DISTINCT FROM 'never'
                    ))
            ORDER BY m.position LIMIT $5"#,
            self.tx.org.0,
            project as _,
            asked as _,
            confirmed,
            MAX_FILES as i64
        );
        Ok(ids.fetch_all(self.tx.db()).await?)
    }

    /// Records that the viewer writes the memory's file, and returns its path, which stays as it first was.
    #[instrument(level = "debug", skip_all)]
    pub async fn save(&mut self, memory: &MemoryId, says: &Fields) -> Result<String> {
        let path = says.path();
        let save = sqlx::query_scalar!(
            r#"INSERT INTO written_files AS w (org_id, memory_id, member_id, wish, path_hash, path, said)
            VALUES ($1, $2, $3, 'now', $4, $5, $6::text::json)
            ON CONFLICT (org_id, memory_id) DO UPDATE
            SET member_id = $3, wish = 'now', said = excluded.said, path_hash = coalesce(w.path_hash, $4),
                path = coalesce(w.path, $5), retiring_version = NULL
            RETURNING path AS "path!""#,
            self.tx.org.0,
            memory as _,
            self.tx.member as _,
            path_hash(&path),
            path,
            serde_json::to_string(says)?
        );
        Ok(save.fetch_one(self.tx.db()).await?)
    }

    /// Keeps a memory out of the repository, unless it has a file already.
    #[instrument(level = "debug", skip_all)]
    pub async fn hold_back(&mut self, memory: &MemoryId, wish: FileWish) -> Result<()> {
        let save = sqlx::query!(
            "INSERT INTO written_files (org_id, memory_id, member_id, wish) VALUES ($1, $2, $3, $4)
            ON CONFLICT DO NOTHING",
            self.tx.org.0,
            memory as _,
            self.tx.member as _,
            if wish == FileWish::Never { "never" } else { "on_request" }
        );
        save.execute(self.tx.db()).await?;
        Ok(())
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn mark_withdrawn(&mut self, memory: &MemoryId, version: i32) -> Result<()> {
        let mark = sqlx::query!(
            "UPDATE written_files SET retiring_version = $3 WHERE org_id = $1 AND memory_id = $2",
            self.tx.org.0,
            memory as _,
            version
        );
        mark.execute(self.tx.db()).await?;
        Ok(())
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn delete(&mut self, memory: &MemoryId) -> Result<()> {
        let delete = sqlx::query!(
            "DELETE FROM written_files WHERE org_id = $1 AND memory_id = $2",
            self.tx.org.0,
            memory as _
        );
        delete.execute(self.tx.db()).await?;
        Ok(())
    }

    /// Returns the hashes of the purged texts that have had a file in this project.
    #[instrument(level = "debug", skip_all)]
    pub async fn purged_words(&mut self, project: &ProjectId) -> Result<Vec<Vec<u8>>> {
        let words = sqlx::query_scalar!(
            r#"SELECT words AS "words!" FROM reported_files
            WHERE org_id = $1 AND project_id = $2 AND path IS NULL AND words IS NOT NULL
            UNION SELECT t.content_hash
            FROM purged_texts t
            JOIN written_files w ON w.org_id = $1 AND w.memory_id = t.memory_id AND w.wish = 'now'
            JOIN memories m ON m.org_id = $1 AND m.id = t.memory_id AND m.project_id = $2
            WHERE t.org_id = $1"#,
            self.tx.org.0,
            project as _
        );
        Ok(words.fetch_all(self.tx.db()).await?)
    }
}

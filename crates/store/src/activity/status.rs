//! The database's versions, and how much an org keeps in it.

use teamlore_core::{
    Result,
    activity::status::{DatabaseStatus, ProjectStorage},
    page::{Page, PageRequest},
};
use tracing::instrument;

use crate::{
    OrgTx, Store,
    db::{
        migrations::last_migration,
        query::{Order, Sql},
        rows::from_columns,
        subject::subject,
    },
};

from_columns!(ProjectStorage { project, memories, versions, bytes });

impl Store {
    /// Writes a megabyte and takes it back. A small write can succeed on a full disk, in space that a file already has.
    #[instrument(level = "debug", skip_all)]
    pub async fn probe_writes(&self) -> Result<()> {
        self.ping().await?;
        let mut tx = self.pool.begin().await?;
        let write = "CREATE TEMPORARY TABLE write_probe AS \
                     SELECT repeat('x', 1000) FROM generate_series(1, 1000)";
        sqlx::raw_sql(write).execute(&mut *tx).await?;
        Ok(tx.rollback().await?)
    }
}

subject!(StatusStore, OrgTx::status);

impl StatusStore<'_> {
    #[instrument(level = "debug", skip_all)]
    pub async fn of_database(&mut self) -> Result<DatabaseStatus> {
        let versions = sqlx::query!(
            r#"SELECT current_setting('server_version') AS "postgresql!", extversion AS pgvector
            FROM pg_extension WHERE extname = 'vector'"#
        );
        let versions = versions.fetch_one(self.tx.db()).await?;
        let status = sqlx::query_as!(
            DatabaseStatus,
            r#"SELECT $3::text AS "postgresql!", $2::bigint AS "migration!", $4::text AS "pgvector!",
                (SELECT count(*) FROM passages
                    WHERE org_id = $1 AND model IS NULL AND current AND refused_at IS NULL)
                    AS "embedding_backlog!",
                (SELECT count(*) FROM passages
                    WHERE org_id = $1 AND model IS NULL AND current AND refused_at IS NOT NULL)
                    AS "refused_passages!",
                (
                    SELECT count(*)
                    FROM memories_to_link w JOIN memories m ON m.org_id = $1 AND m.id = w.memory_id
                    WHERE w.org_id = $1 AND NOT EXISTS (
                        SELECT FROM passages p
                        WHERE p.org_id = $1 AND p.memory_id = m.id AND current AND refused_at IS NOT NULL
                    )
                ) AS "linking_backlog!""#,
            self.tx.org.0,
            last_migration(),
            versions.postgresql,
            versions.pgvector
        );
        Ok(status.fetch_one(self.tx.db()).await?)
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn storage(&mut self, page_request: PageRequest) -> Result<Page<ProjectStorage>> {
        let mut sql = Sql::new(self.tx.org,
            "SELECT * FROM (
                SELECT (SELECT slug FROM projects WHERE org_id = $1 AND id = m.project_id) AS project,
                    count(*) AS memories,
                    sum(m.version) AS versions, sum(size)::bigint AS bytes,
                    row_number() OVER (ORDER BY sum(size) DESC, m.project_id) AS position
                FROM memories m JOIN (
                    SELECT id, sum(size) AS size FROM (
                        SELECT id, pg_column_size(content) AS size FROM memories WHERE org_id = $1
                        UNION ALL SELECT id, pg_column_size(content) FROM memory_versions
                            WHERE org_id = $1 AND content IS NOT NULL
                        UNION ALL SELECT memory_id,
                            pg_column_size(body) + coalesce(pg_column_size(embedding), 0)
                            FROM passages WHERE org_id = $1
                    ) parts GROUP BY id
                ) sizes USING (id)",
        );
        sql.in_org("m").push(" GROUP BY m.project_id) projects WHERE true");
        sql.paged("position", Order::Ascending, page_request);
        sql.fetch_page(self.tx, page_request).await
    }
}

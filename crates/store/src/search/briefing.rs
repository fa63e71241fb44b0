//! What a briefing draws on besides search.

use std::collections::HashSet;

use teamlore_core::{
    Result,
    id::MemoryId,
    memories::{Filter, ProjectScope},
    search::briefing::BlockHash,
};
use tracing::instrument;

use crate::{
    OrgTx,
    db::{query::Sql, rows::from_columns, subject::subject},
};

/// The most important first, then a project's before the org's, then as they were stored.
const BY_IMPORTANCE: &str = " ORDER BY m.importance DESC, m.project_id IS NULL, m.position";

/// An anchored memory.
pub struct AnchorPaths {
    pub id: MemoryId,
    pub paths: Vec<String>,
    /// It has a `warn_on`.
    pub warns: bool,
}

from_columns!(AnchorPaths { id, paths, warns });

subject!(BriefingStore, OrgTx::briefing);

impl BriefingStore<'_> {
    /// Returns the first `limit` memories that pass `filter`, and how many pass it in all.
    #[instrument(level = "debug", skip_all)]
    pub async fn most_important(
        &mut self,
        filter: &Filter,
        limit: usize,
    ) -> Result<(Vec<MemoryId>, usize)> {
        let mut sql = Sql::new(self.tx.org, "SELECT m.id, count(*) OVER () FROM memories m");
        sql.where_memories(filter).push(format_args!("{BY_IMPORTANCE} LIMIT {limit}"));
        let rows: Vec<(MemoryId, i64)> = sql.fetch_all(self.tx).await?;
        let total = rows.first().map_or(0, |&(_, total)| total as usize);
        Ok((rows.into_iter().map(|(id, _)| id).collect(), total))
    }

    /// Returns those of `ids` that have a quote, and whose anchors the last report all found on the default branch.
    #[instrument(level = "debug", skip_all)]
    pub async fn with_holding_quotes(&mut self, ids: &[MemoryId]) -> Result<Vec<MemoryId>> {
        let holding = sqlx::query_scalar!(
            r#"SELECT id AS "id: MemoryId" FROM memories m
            WHERE org_id = $1 AND id = ANY ($2) AND anchors @? '$[*].quote' AND anchors <@ (
                SELECT jsonb_agg(anchor) FROM seen_anchors
                WHERE org_id = $1 AND memory_id = m.id AND broken IS NULL
            )"#,
            self.tx.org.0,
            ids as _
        );
        Ok(holding.fetch_all(self.tx.db()).await?)
    }

    /// Returns the memories that say, word for word, what one of these blocks of a file says.
    #[instrument(level = "debug", skip_all)]
    pub async fn memories_saying(&mut self, blocks: &[BlockHash]) -> Result<Vec<MemoryId>> {
        if blocks.is_empty() {
            return Ok(Vec::new());
        }
        let same_content = sqlx::query!(
            r#"SELECT id AS "id: MemoryId", content_hash, title FROM memories
            WHERE org_id = $1 AND content_hash = ANY ($2)"#,
            self.tx.org.0,
            Vec::from_iter(blocks.iter().map(BlockHash::content_hash)) as _
        )
        .fetch_all(self.tx.db())
        .await?;
        let blocks = HashSet::<&BlockHash>::from_iter(blocks);
        let same = same_content.into_iter().filter(|row| {
            blocks.contains(&BlockHash::new(&row.content_hash, row.title.as_deref()))
        });
        Ok(same.map(|row| row.id).collect())
    }

    /// Returns the memories that were made from a file at one of these paths, and still have the words
    /// that they had there. `source_ref` and the version are reviewed; an origin alone is not.
    #[instrument(level = "debug", skip_all)]
    pub async fn memories_unchanged_from(
        &mut self,
        paths: &[String],
        project_scope: &ProjectScope,
    ) -> Result<Vec<MemoryId>> {
        if paths.is_empty() {
            return Ok(Vec::new());
        }
        // Another repository's file of that name has not been read.
        let project_scope = match project_scope {
            ProjectScope::ProjectAndOrgWide(id) => ProjectScope::Project(id.clone()),
            other => other.clone(),
        };
        let mut sql = Sql::new(
            self.tx.org,
            "SELECT m.id FROM origins o JOIN memories m ON m.org_id = $1 AND m.id = o.memory_id",
        );
        sql.in_org("o").in_scope("o", &project_scope).and("o.path = ANY ", Some(paths));
        sql.push(
            " AND NOT o.removed AND o.proposal_id IS NULL AND m.worded_version = 1
                AND starts_with(m.source_ref || ':', o.path || ':')",
        );
        sql.fetch_column(self.tx).await
    }

    /// Each memory that has anchors, with their paths, the most important first.
    #[instrument(level = "debug", skip_all)]
    pub async fn anchored(&mut self, filter: &Filter) -> Result<Vec<AnchorPaths>> {
        let mut sql = Sql::new(
            self.tx.org,
            format!(
                "SELECT m.id, ARRAY(SELECT jsonb_array_elements(m.anchors)->>'path') AS paths,
                    m.warn_on IS NOT NULL AS warns
                FROM {} m",
                self.tx.tables().memories
            ),
        );
        sql.where_memories(filter).push(format_args!(" AND m.anchors <> '[]' {BY_IMPORTANCE}"));
        sql.fetch_all(self.tx).await
    }
}

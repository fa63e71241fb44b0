//! What a briefing draws on besides search.

use teamlore_core::{Result, id::MemoryId, memories::Filter};

use crate::{Tx, filter::Sql};

/// The most important first, then a project's before the org's, then as they were stored.
const BY_IMPORTANCE: &str = " ORDER BY m.importance DESC, m.project_id IS NULL, m.position";

impl Tx {
    /// The first `most`, and how many there are in all.
    pub async fn most_important(
        &mut self,
        filter: &Filter,
        most: usize,
    ) -> Result<(Vec<MemoryId>, usize)> {
        let mut sql = Sql::new("SELECT m.id, count(*) OVER () FROM memories m");
        sql.where_memories(self.org, filter).push(format_args!("{BY_IMPORTANCE} LIMIT {most}"));
        let rows: Vec<(MemoryId, i64)> = sql.build_query_as().fetch_all(self.db()).await?;
        let total = rows.first().map_or(0, |row| row.1 as usize);
        Ok((rows.into_iter().map(|row| row.0).collect(), total))
    }

    /// Each memory that has anchors, with their paths, the most important first.
    pub async fn anchored(&mut self, filter: &Filter) -> Result<Vec<(MemoryId, Vec<String>)>> {
        let mut sql = Sql::new(format!(
            "SELECT m.id, ARRAY(SELECT jsonb_array_elements(m.anchors)->>'path') FROM {} m",
            self.frame().memories
        ));
        sql.where_memories(self.org, filter)
            .push(format_args!(" AND m.anchors <> '[]' {BY_IMPORTANCE}"));
        Ok(sql.build_query_as().fetch_all(self.db()).await?)
    }
}

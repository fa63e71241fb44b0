//! How often and how lately each memory was recalled.

use chrono::{DateTime, Utc};
use teamlore_core::{Result, id::MemoryId};

use crate::Tx;

#[derive(Clone, Debug)]
pub struct Sighting {
    pub memory: MemoryId,
    pub at: DateTime<Utc>,
}

impl Tx {
    pub async fn record_sightings(&mut self, sightings: &[Sighting]) -> Result<()> {
        let (ids, times): (Vec<_>, Vec<_>) = sightings.iter().map(|it| (&it.memory, it.at)).unzip();
        // In id order, so that two replicas never deadlock.
        sqlx::query(
            "INSERT INTO memory_usage AS u (memory_id, recall_count, last_seen_at)
            SELECT id, count(*), max(at) FROM unnest($2::text[], $3::timestamptz[]) AS seen (id, at)
            WHERE id IN (SELECT id FROM memories WHERE org_id = $1 AND id = ANY ($2))
            GROUP BY id ORDER BY id
            ON CONFLICT (org_id, memory_id) DO UPDATE SET
                recall_count = u.recall_count + excluded.recall_count,
                last_seen_at = greatest(u.last_seen_at, excluded.last_seen_at)",
        )
        .bind(self.org)
        .bind(ids)
        .bind(times)
        .execute(self.db())
        .await?;
        Ok(())
    }
}

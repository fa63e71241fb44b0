//! When the database was last backed up. `docker/backup.sh` writes the same row.

use chrono::{DateTime, Utc};
use teamlore_core::Result;

use crate::GlobalTx;

impl GlobalTx {
    pub async fn last_backup(&mut self) -> Result<Option<DateTime<Utc>>> {
        let last = sqlx::query_scalar!("SELECT max(taken_at) FROM backups_taken");
        Ok(last.fetch_one(self.db()).await?)
    }

    pub async fn record_backup(&mut self) -> Result<()> {
        let record = sqlx::query!(
            "WITH earlier AS (DELETE FROM backups_taken) INSERT INTO backups_taken VALUES (clock())"
        );
        record.execute(self.db()).await?;
        Ok(())
    }
}

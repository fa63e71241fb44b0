//! When the database was last backed up. `docker/backup.sh` writes the same row.

use chrono::{DateTime, Utc};
use teamlore_core::Result;

use crate::{GlobalTx, db::subject::subject};

subject!(BackupStore, GlobalTx::backups);

impl BackupStore<'_> {
    pub async fn last_taken(&mut self) -> Result<Option<DateTime<Utc>>> {
        let last = sqlx::query_scalar!("SELECT max(taken_at) FROM backups_taken");
        Ok(last.fetch_one(self.tx.db()).await?)
    }

    pub async fn record(&mut self) -> Result<()> {
        let record = sqlx::query!(
            "WITH earlier AS (DELETE FROM backups_taken) INSERT INTO backups_taken VALUES (clock())"
        );
        record.execute(self.tx.db()).await?;
        Ok(())
    }
}

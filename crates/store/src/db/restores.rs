//! Notices that the database has been restored from a backup.
//!
//! A restore takes each org's event counter back, so followers would skip the next events as ones
//! that they have seen. The counters are moved past every number that was ever given out.

use chrono::{DateTime, Utc};
use teamlore_core::{Result, activity::events::EventKind, id::OrgId};

use crate::{Store, db::events::NewEvent};

impl Store {
    /// Moves the event counters forward if the database has been restored. `is_restored` forces
    /// this, since a backup in format 1 has no marker.
    pub(crate) async fn notice_restore(&self, is_restored: bool, now: DateTime<Utc>) -> Result<()> {
        let mut tx = self.begin_global(now).await?;
        // Loading a dump gives the row another table and transaction id than those that it names.
        let has_moved: Option<bool> = sqlx::query_scalar!(
            r#"SELECT stored_at <> concat(tableoid, ' ', xmin) AS "moved!" FROM restore_marker FOR UPDATE"#
        )
        .fetch_optional(tx.db())
        .await?;
        if is_restored || has_moved == Some(true) {
            let orgs: Vec<OrgId> =
                sqlx::query_scalar!(r#"SELECT id AS "id: OrgId" FROM orgs ORDER BY id"#)
                    .fetch_all(tx.db())
                    .await?;
            for org in orgs {
                let mut in_org = tx.enter(org).await?;
                // No org writes a million events a second, so the time is ahead of every counter.
                sqlx::query!(
                    "UPDATE event_counters SET last_seq = greatest(last_seq, $2) WHERE org_id = $1",
                    org.0,
                    now.timestamp_micros()
                )
                .execute(in_org.db())
                .await?;
                in_org.events.push(NewEvent::new(EventKind::OrgRestored, &"org"));
                tx = in_org.leave().await?;
            }
        } else if has_moved == Some(false) {
            // The marker is there, and up to date.
            return Ok(());
        }
        sqlx::query!(
            "INSERT INTO restore_marker (stored_at)
            VALUES (concat('restore_marker'::regclass::oid, ' ', pg_current_xact_id()::xid))
            ON CONFLICT (only_row) DO UPDATE SET stored_at = excluded.stored_at"
        )
        .execute(tx.db())
        .await?;
        tx.commit().await
    }
}

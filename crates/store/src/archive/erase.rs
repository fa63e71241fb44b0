//! Erases an org, or what it knows.

use sqlx::AssertSqlSafe;
use teamlore_core::{Result, activity::events::EventKind};
use tracing::instrument;

use crate::{
    WriteTx,
    db::{events::NewEvent, subject::subject},
};

/// What an org knows, in an order in which it can be deleted. Other tables follow by cascade.
pub(super) const KNOWLEDGE: &[&str] = &[
    "passages",
    "commits",
    "proposals",
    "memories",
    "entities",
    "imported_parts",
    "task_notes",
    "tasks",
    "plans",
    "failures",
    "checked_commits",
    "repositories",
    "reported_files",
    "decisions",
    "recalls",
    "events",
    "idempotency_records",
];
pub(super) const SETTINGS: &[&str] = &["project_remotes", "projects", "policies", "org_domains"];
pub(super) const ACCESS: &[&str] =
    &["trusts", "credential_orgs", "memberships", "credentials", "digests", "members"];

subject!(ErasureStore, WriteTx::erasures);

impl ErasureStore<'_> {
    pub(super) async fn delete_from(&mut self, tables: &[&str]) -> Result<()> {
        self.tx.changed_passages.is_all = true;
        self.tx.reuse_plans(false).await?;
        for table in tables {
            sqlx::query(AssertSqlSafe(format!("DELETE FROM {table} WHERE org_id = $1")))
                .bind(self.tx.org)
                .execute(self.tx.db())
                .await?;
        }
        Ok(())
    }

    /// Erases what the org knows. Its members, credentials, projects and settings stay.
    #[instrument(level = "debug", skip_all)]
    pub async fn reset_org(&mut self) -> Result<()> {
        self.tx.events.push(NewEvent::new(EventKind::OrgReset, &"org"));
        self.delete_from(KNOWLEDGE).await
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn delete_org(&mut self) -> Result<()> {
        let tables =
            [KNOWLEDGE, SETTINGS, ACCESS, &["event_counters", "index_changes", "work_due"]]
                .concat();
        self.delete_from(&tables).await?;
        // The commit would log the changed passages, for an org that is gone.
        self.tx.changed_passages = Default::default();
        self.tx.store.shared.indexes.forget(self.tx.org);
        sqlx::query!("DELETE FROM orgs WHERE id = $1", self.tx.org.0).execute(self.tx.db()).await?;
        Ok(())
    }
}

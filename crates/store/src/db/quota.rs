//! The operator's limit on an org's live memories.

use teamlore_core::{Code, Error, Result};
use tracing::instrument;

use crate::{Lock, OrgTx};

impl OrgTx {
    /// Fails if what this transaction has done so far would put the org over its quota. The commit
    /// checks in any case; call this to refuse one step of many.
    #[instrument(level = "debug", skip_all)]
    pub async fn check_quota(&mut self) -> Result<()> {
        let Some(quota) = self.quota_to_check() else { return Ok(()) };
        let org = self.org;
        let live: i64 = self
            .unrestricted(async |db| {
                let count = sqlx::query_scalar!(
                    r#"SELECT count(*) AS "count!" FROM live_memories WHERE org_id = $1"#,
                    org.0
                );
                count.fetch_one(db).await
            })
            .await?;
        if live > quota {
            let detail = format!(
                "This org may hold {quota} live memories. Forget some, or ask the server's operator for more."
            );
            return Err(Error::new(Code::QuotaExceeded, detail));
        }
        Ok(())
    }

    /// The lock is held until the commit, so two writers cannot both take the last place.
    pub(crate) async fn enforce_quota(&mut self) -> Result<()> {
        if self.quota_to_check().is_some() {
            self.lock(Lock::Quota).await?;
        }
        self.check_quota().await
    }

    /// Returns the quota if this transaction adds live memories. An org that is over a lowered
    /// quota may still do anything that adds none.
    fn quota_to_check(&self) -> Option<i64> {
        if self.live_memories_added > 0 { self.memory_quota } else { None }
    }
}

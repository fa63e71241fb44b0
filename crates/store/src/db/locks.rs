//! Advisory locks within one org. Each is held until its transaction ends.

use teamlore_core::{Result, id::ProjectId};
use tracing::instrument;

use crate::OrgTx;

/// A transaction takes its locks in the order that they are listed here, so no two can deadlock.
/// A plan's row is locked after `Write` and before `Text`; the event counter's comes last of all.
#[derive(Clone, Copy, Debug)]
pub enum Lock<'a> {
    /// Changes to existing memories; see [`crate::WriteTx`].
    Write,
    Members,
    Policy,
    Digest,
    /// Creating and changing projects.
    Projects,
    /// Recording one project's failures.
    Failures(&'a ProjectId),
    /// Storing the text with this hash. Only a holder of `Write` may take more than one.
    Text(&'a [u8]),
    /// Counting the org's live memories, at the commit.
    Quota,
}

impl Lock<'_> {
    fn rank_and_name(&self) -> (u8, &[u8]) {
        match *self {
            Self::Write => (1, b"changes"),
            Self::Members => (2, b"members"),
            Self::Policy => (3, b"policy"),
            Self::Digest => (4, b"digest"),
            Self::Projects => (5, b"projects"),
            Self::Failures(project) => (6, project.as_str().as_bytes()),
            Self::Text(hash) => (7, hash),
            Self::Quota => (8, b"quota"),
        }
    }
}

impl OrgTx {
    /// Waits until no other transaction of this org holds `lock`.
    #[instrument(level = "debug", skip_all)]
    pub async fn lock(&mut self, lock: Lock<'_>) -> Result<()> {
        let (rank, name) = lock.rank_and_name();
        let is_held_already = matches!(lock, Lock::Projects) && self.lock_ranks.contains(&rank);
        let is_in_order = self.lock_ranks.last().is_none_or(|&highest| rank >= highest);
        debug_assert!(is_held_already || is_in_order, "{lock:?} is out of order");
        self.lock_ranks.insert(rank);
        // Others may write while this waits, so the next search must check the index again. A holder
        // of the write lock has done its waiting, and lists its own changes.
        if self.write_permit.is_none() {
            self.searcher = None;
        }
        sqlx::query!(
            "SELECT FROM pg_advisory_xact_lock(hashtextextended(encode($2, 'hex'), $1))",
            self.org.0,
            name
        )
        .execute(self.db())
        .await?;
        Ok(())
    }
}

//! Records of requests that carried an `Idempotency-Key`.

use chrono::TimeDelta;
use teamlore_core::{Result, id::MemoryId};
use tracing::instrument;

use crate::{Job, OrgTx, db::subject::subject};

/// How long a record is kept after its last sign of life.
const KEPT: TimeDelta = TimeDelta::hours(24);
/// A request with no sign of life for this long is assumed to have died with its server.
const ABANDONED: TimeDelta = TimeDelta::seconds(8);

pub struct SealedReply {
    pub http_status: u16,
    /// Encrypted, with a key that only a repeat of the request gives.
    pub body: Vec<u8>,
}

pub enum Claim {
    /// The key is new, and the caller now runs the request.
    Granted,
    Running,
    Finished(SealedReply),
    /// It changed something, and then its server died.
    ReplyLost,
    /// It finished, but its reply names a memory that was purged, or the caller has lost a project since.
    ReplyWithheld,
    UsedForAnotherRequest,
}

subject!(RequestStore, OrgTx::requests);

impl RequestStore<'_> {
    /// Takes the key for this request, or says what became of the request that has it. An abandoned key
    /// is free again if nothing was committed under it, or if this is the same request and `is_repeatable`.
    #[instrument(level = "debug", skip_all)]
    pub async fn claim(
        &mut self,
        key_hash: &[u8],
        request_hash: &[u8],
        is_repeatable: bool,
    ) -> Result<Claim> {
        let granted = sqlx::query!(
            "INSERT INTO idempotency_records AS r (org_id, key_hash, request_hash) VALUES ($1, $2, $3)
            ON CONFLICT (org_id, key_hash) DO UPDATE
            SET request_hash = $3, committed = false, http_status = NULL, sealed_reply = NULL,
                alive_at = excluded.alive_at
            WHERE r.alive_at < CASE
                WHEN r.http_status IS NULL AND (NOT r.committed OR $6 AND r.request_hash = $3)
                THEN $4::timestamptz ELSE $5
            END",
            self.tx.org.0,
            key_hash,
            request_hash,
            self.tx.now() - ABANDONED,
            self.tx.now() - KEPT,
            is_repeatable
        )
        .execute(self.tx.db())
        .await?;
        if granted.rows_affected() == 1 {
            self.tx.schedule(Job::Tidy, self.tx.now() + KEPT);
            return Ok(Claim::Granted);
        }
        let record = sqlx::query!(
            r#"SELECT request_hash = $3 AS "is_same!", http_status, alive_at < $4 AS "is_abandoned!",
                CASE WHEN project_ids <@ ARRAY(SELECT id FROM projects WHERE org_id = $1)
                    THEN sealed_reply END AS reply
            FROM idempotency_records WHERE org_id = $1 AND key_hash = $2"#,
            self.tx.org.0,
            key_hash,
            request_hash,
            self.tx.now() - ABANDONED
        )
        .fetch_one(self.tx.db())
        .await?;
        if !record.is_same {
            return Ok(Claim::UsedForAnotherRequest);
        }
        let Some(status) = record.http_status else {
            return Ok(if record.is_abandoned { Claim::ReplyLost } else { Claim::Running });
        };
        let Some(body) = record.reply else { return Ok(Claim::ReplyWithheld) };
        Ok(Claim::Finished(SealedReply { http_status: status as u16, body }))
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn renew(&mut self, key_hash: &[u8]) -> Result<()> {
        let renew = sqlx::query!(
            "UPDATE idempotency_records SET alive_at = clock() WHERE org_id = $1 AND key_hash = $2",
            self.tx.org.0,
            key_hash
        );
        renew.execute(self.tx.db()).await?;
        Ok(())
    }

    /// Marks the request's idempotency record as committed. This runs in the transaction that makes
    /// the change, so that a crash cannot separate the two.
    pub(crate) async fn mark_committed(&mut self) -> Result<()> {
        let Some(key_hash) = self.tx.request.take() else { return Ok(()) };
        let has_changed_nothing = self.tx.events.is_empty();
        if has_changed_nothing {
            return Ok(());
        }
        let mark = sqlx::query!(
            "UPDATE idempotency_records SET committed = true
            WHERE org_id = $1 AND key_hash = $2 AND NOT committed",
            self.tx.org.0,
            key_hash
        );
        mark.execute(self.tx.db()).await?;
        Ok(())
    }

    /// Keeps the reply, with the memories that it names and the projects that the caller can see.
    #[instrument(level = "debug", skip_all)]
    pub async fn finish(
        &mut self,
        key_hash: &[u8],
        reply: &SealedReply,
        memories: &[MemoryId],
    ) -> Result<()> {
        sqlx::query!(
            "UPDATE idempotency_records
            SET http_status = $3, sealed_reply = $4, memory_ids = $5,
                project_ids = ARRAY(SELECT id FROM projects WHERE org_id = $1)
            WHERE org_id = $1 AND key_hash = $2",
            self.tx.org.0,
            key_hash,
            reply.http_status as i16,
            reply.body,
            memories as _
        )
        .execute(self.tx.db())
        .await?;
        Ok(())
    }

    /// Frees the key of a request that failed, so that it can be tried again.
    #[instrument(level = "debug", skip_all)]
    pub async fn release(&mut self, key_hash: &[u8]) -> Result<()> {
        let release = sqlx::query!(
            "DELETE FROM idempotency_records WHERE org_id = $1 AND key_hash = $2 AND NOT committed",
            self.tx.org.0,
            key_hash
        );
        release.execute(self.tx.db()).await?;
        Ok(())
    }

    /// Deletes old idempotency records. Returns whether any record is left.
    #[instrument(level = "debug", skip_all)]
    pub async fn delete_old(&mut self) -> Result<bool> {
        let left = sqlx::query_scalar!(
            r#"WITH deleted AS (DELETE FROM idempotency_records WHERE org_id = $1 AND alive_at <= $2)
            SELECT EXISTS (SELECT FROM idempotency_records WHERE org_id = $1 AND alive_at > $2) AS "any!""#,
            self.tx.org.0,
            self.tx.now() - KEPT
        );
        Ok(left.fetch_one(self.tx.db()).await?)
    }
}

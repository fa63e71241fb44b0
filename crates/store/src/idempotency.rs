//! Records of requests that carried an `Idempotency-Key`.

use chrono::TimeDelta;
use serde_json::Value;
use teamlore_core::Result;

use crate::{Job, Tx};

const KEPT: TimeDelta = TimeDelta::hours(24);
/// A request that has shown no life for so long died with its server.
const ABANDONED: TimeDelta = TimeDelta::seconds(8);

pub enum Claim {
    /// The key is new, and the caller now runs the request.
    Granted,
    Running,
    Finished {
        http_status: u16,
        reply: Value,
    },
    /// It changed something, and then its server died.
    ReplyLost,
    UsedForAnotherRequest,
}

impl Tx {
    pub async fn claim_request(
        &mut self,
        key_hash: &[u8],
        request_hash: &[u8],
        is_repeatable: bool,
    ) -> Result<Claim> {
        let granted = sqlx::query(
            "INSERT INTO idempotency_records AS r (key_hash, request_hash) VALUES ($1, $2)
            ON CONFLICT (org_id, key_hash) DO UPDATE SET
                request_hash = $2, committed = false, http_status = NULL, reply = NULL, alive_at = clock()
            WHERE r.alive_at < CASE WHEN r.reply IS NULL AND (NOT r.committed OR $5 AND r.request_hash = $2) THEN $3 ELSE $4 END",
        )
        .bind(key_hash)
        .bind(request_hash)
        .bind(self.now() - ABANDONED)
        .bind(self.now() - KEPT)
        .bind(is_repeatable)
        .execute(self.db())
        .await?;
        if granted.rows_affected() == 1 {
            self.request(Job::Tidy, self.now() + KEPT);
            return Ok(Claim::Granted);
        }
        let record: (bool, Option<i16>, Option<Value>, bool) = sqlx::query_as(
            "SELECT request_hash = $2, http_status, reply, alive_at < $3 FROM idempotency_records WHERE key_hash = $1",
        )
        .bind(key_hash)
        .bind(request_hash)
.bind(self.now() - ABANDONED)
        .fetch_one(self.db())
        .await?;
        Ok(match record {
            (false, ..) => Claim::UsedForAnotherRequest,
            (_, Some(status), Some(reply), _) => {
                Claim::Finished { http_status: status as u16, reply }
            }
            (.., true) => Claim::ReplyLost,
            _ => Claim::Running,
        })
    }

    pub async fn renew_request(&mut self, key_hash: &[u8]) -> Result<()> {
        let renew =
            sqlx::query("UPDATE idempotency_records SET alive_at = clock() WHERE key_hash = $1");
        renew.bind(key_hash).execute(self.db()).await?;
        Ok(())
    }

    /// In the transaction that makes the change, so that no crash comes between them.
    pub(crate) async fn mark_committed(&mut self) -> Result<()> {
        if let Some(key_hash) = self.request.take().filter(|_| !self.events.is_empty()) {
            let mark = sqlx::query(
                "UPDATE idempotency_records SET committed = true WHERE key_hash = $1 AND NOT committed",
            );
            mark.bind(key_hash).execute(self.db()).await?;
        }
        Ok(())
    }

    pub async fn finish_request(
        &mut self,
        key_hash: &[u8],
        http_status: u16,
        reply: &Value,
    ) -> Result<()> {
        sqlx::query(
            "UPDATE idempotency_records SET http_status = $2, reply = $3 WHERE key_hash = $1",
        )
        .bind(key_hash)
        .bind(http_status as i16)
        .bind(reply)
        .execute(self.db())
        .await?;
        Ok(())
    }

    /// Frees the key of a request that failed, so that it can be tried again.
    pub async fn release_request(&mut self, key_hash: &[u8]) -> Result<()> {
        let release =
            sqlx::query("DELETE FROM idempotency_records WHERE key_hash = $1 AND NOT committed");
        release.bind(key_hash).execute(self.db()).await?;
        Ok(())
    }

    /// Returns whether any record is left.
    pub async fn delete_old_requests(&mut self) -> Result<bool> {
        let left = sqlx::query_scalar(
            "WITH deleted AS (DELETE FROM idempotency_records WHERE org_id = $1 AND alive_at <= $2)
            SELECT EXISTS (SELECT FROM idempotency_records WHERE org_id = $1 AND alive_at > $2)",
        );
        Ok(left.bind(self.org).bind(self.now() - KEPT).fetch_one(self.db()).await?)
    }
}

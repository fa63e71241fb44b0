//! Records of requests that carried an `Idempotency-Key`.

use chrono::TimeDelta;
use serde_json::Value;
use teamlore_core::Result;

use crate::{Job, Tx};

const KEPT: TimeDelta = TimeDelta::hours(24);
/// A request that has not finished by then died with its server.
const ABANDONED: TimeDelta = TimeDelta::minutes(10);

#[derive(Debug)]
pub enum Claim {
    /// The key is new, and the caller now runs the request.
    Granted,
    Running,
    Finished {
        http_status: u16,
        reply: Value,
    },
    UsedForAnotherRequest,
}

impl Tx {
    pub async fn claim_request(&mut self, key_hash: &[u8], request_hash: &[u8]) -> Result<Claim> {
        let granted = sqlx::query(
            "INSERT INTO idempotency_records AS r (key_hash, request_hash) VALUES ($1, $2)
            ON CONFLICT (org_id, key_hash) DO UPDATE
                SET request_hash = $2, http_status = NULL, reply = NULL, created_at = clock()
                WHERE r.created_at < CASE WHEN r.reply IS NULL THEN $3 ELSE $4 END",
        )
        .bind(key_hash)
        .bind(request_hash)
        .bind(self.now() - ABANDONED)
        .bind(self.now() - KEPT)
        .execute(self.db())
        .await?;
        if granted.rows_affected() == 1 {
            self.request(Job::Tidy, self.now() + KEPT).await?;
            return Ok(Claim::Granted);
        }
        let record: (bool, Option<i16>, Option<Value>) = sqlx::query_as(
            "SELECT request_hash = $2, http_status, reply FROM idempotency_records WHERE key_hash = $1",
        )
        .bind(key_hash)
        .bind(request_hash)
        .fetch_one(self.db())
        .await?;
        Ok(match record {
            (false, ..) => Claim::UsedForAnotherRequest,
            (_, Some(status), Some(reply)) => Claim::Finished { http_status: status as u16, reply },
            _ => Claim::Running,
        })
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
        let release = sqlx::query("DELETE FROM idempotency_records WHERE key_hash = $1");
        release.bind(key_hash).execute(self.db()).await?;
        Ok(())
    }

    /// Returns whether any record is left.
    pub async fn delete_old_requests(&mut self) -> Result<bool> {
        let left = sqlx::query_scalar(
            "WITH deleted AS (DELETE FROM idempotency_records WHERE org_id = $1 AND created_at <= $2)
            SELECT EXISTS (SELECT FROM idempotency_records WHERE org_id = $1 AND created_at > $2)",
        );
        Ok(left.bind(self.org).bind(self.now() - KEPT).fetch_one(self.db()).await?)
    }
}

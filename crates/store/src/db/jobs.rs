//! The list of orgs with background work due, which replicas share.

use chrono::{DateTime, Utc};
use teamlore_core::{Result, id::OrgId};
use tracing::instrument;

use crate::{GlobalTx, OrgTx, Store};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, sqlx::Type, strum::Display)]
#[strum(serialize_all = "snake_case")]
#[sqlx(type_name = "text", rename_all = "snake_case")]
pub enum Job {
    /// Embed passages that have no embedding.
    Embed,
    /// Embed passages again that another model embedded.
    Reembed,
    /// Rebuild the terms that an older tokenizer made.
    Reindex,
    /// Withdraw the conflicts that an older rule raised, and today's would not.
    RecheckConflicts,
    /// Delete records that have outlived their use.
    Tidy,
    /// Propose what the curator finds.
    Curate,
    /// Send the daily digest.
    Digest,
}

/// One replica's hold on a job. Unless it is renewed, the job is free again in two minutes.
#[derive(Clone, Copy, Debug)]
pub struct Lease {
    pub org: OrgId,
    pub job: Job,
    /// How often the job had been requested when it was leased. A higher count shows a request since.
    requests: i64,
}

impl GlobalTx {
    #[instrument(level = "debug", skip_all)]
    pub async fn orgs_waiting_for(&mut self, job: Job) -> Result<Vec<OrgId>> {
        Ok(sqlx::query_scalar!(
            r#"SELECT org_id AS "org: OrgId" FROM work_due WHERE job = $1"#,
            job as _
        )
        .fetch_all(self.db())
        .await?)
    }
}

impl OrgTx {
    /// Asks for `job` to run in this org, no later than `due`.
    pub fn schedule(&mut self, job: Job, due: DateTime<Utc>) {
        let earliest = self.jobs.entry(job).or_insert(due);
        *earliest = due.min(*earliest);
    }

    pub fn schedule_now(&mut self, job: Job) {
        self.schedule(job, self.now());
    }

    /// Writes the jobs that this transaction requested. This runs at the commit, so that a long
    /// transaction does not keep these rows locked.
    pub(crate) async fn write_scheduled_jobs(&mut self) -> Result<()> {
        for (job, due) in std::mem::take(&mut self.jobs) {
            sqlx::query!(
                "INSERT INTO work_due AS w (org_id, job, due_at) VALUES ($1, $2, $3)
                ON CONFLICT (org_id, job) DO UPDATE
                SET due_at = least(w.due_at, $3), requests = w.requests + 1",
                self.org.0,
                job as _,
                due
            )
            .execute(self.db())
            .await?;
        }
        Ok(())
    }
}

impl Store {
    #[instrument(level = "debug", skip_all)]
    pub async fn request_everywhere(&self, job: Job, now: DateTime<Utc>) -> Result<()> {
        let mut tx = self.begin_global(now).await?;
        let request = sqlx::query!(
            "INSERT INTO work_due (org_id, job, due_at) SELECT id, $1, clock() FROM orgs ON CONFLICT DO NOTHING",
            job as _
        );
        request.execute(tx.db()).await?;
        tx.commit().await
    }

    /// Takes the job that has waited longest, of an org that is not among the `busy`.
    #[instrument(level = "debug", skip_all)]
    pub async fn lease_job(&self, busy: &[OrgId], now: DateTime<Utc>) -> Result<Option<Lease>> {
        let mut tx = self.begin_global(now).await?;
        let lease = sqlx::query_as!(
            Lease,
            r#"UPDATE work_due
            SET leased_until = clock() + interval '2 minutes', due_at = clock() + interval '2 minutes'
            WHERE (org_id, job) = (
                SELECT org_id, job FROM work_due
                WHERE due_at <= clock() AND (leased_until IS NULL OR leased_until <= clock())
                    AND org_id <> ALL ($1)
                ORDER BY due_at LIMIT 1 FOR UPDATE SKIP LOCKED
            )
            RETURNING org_id AS "org: _", job AS "job: _", requests"#,
            &Vec::from_iter(busy.iter().map(|org| org.0))
        );
        let lease = lease.fetch_optional(tx.db()).await?;
        tx.commit().await?;
        Ok(lease)
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn renew_job(&self, lease: Lease, now: DateTime<Utc>) -> Result<()> {
        let mut tx = self.begin_global(now).await?;
        let renew = sqlx::query!(
            "UPDATE work_due SET leased_until = clock() + interval '2 minutes'
            WHERE org_id = $1 AND job = $2 AND leased_until IS NOT NULL",
            lease.org.0,
            lease.job as _
        );
        renew.execute(tx.db()).await?;
        tx.commit().await
    }

    /// Ends a lease. The job stays listed if it is wanted `again`, or was requested meanwhile.
    #[instrument(level = "debug", skip_all)]
    pub async fn finish_job(
        &self,
        lease: Lease,
        again: Option<DateTime<Utc>>,
        now: DateTime<Utc>,
    ) -> Result<()> {
        let mut tx = self.begin_global(now).await?;
        if again.is_none() {
            sqlx::query!(
                "DELETE FROM work_due WHERE org_id = $1 AND job = $2 AND requests = $3",
                lease.org.0,
                lease.job as _,
                lease.requests
            )
            .execute(tx.db())
            .await?;
        }
        // A request that came while it ran may be due sooner than the job wants.
        sqlx::query!(
            "UPDATE work_due
            SET leased_until = NULL, due_at = CASE WHEN requests = $4 THEN $3 ELSE least($3, due_at) END
            WHERE org_id = $1 AND job = $2",
            lease.org.0,
            lease.job as _,
            again.unwrap_or(now),
            lease.requests
        )
        .execute(tx.db())
        .await?;
        tx.commit().await
    }
}

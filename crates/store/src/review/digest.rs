//! Where an org's daily digest goes.

use chrono::{DateTime, Utc};
use teamlore_core::{Result, activity::events::EventKind};
use tracing::instrument;

use crate::{
    Job, Lock, OrgTx,
    db::{events::NewEvent, subject::subject},
};

pub struct Webhook {
    pub url: String,
    pub hour: i32,
    pub next_at: DateTime<Utc>,
    pub failure: Option<String>,
}

subject!(DigestStore, OrgTx::digest);

impl DigestStore<'_> {
    #[instrument(level = "debug", skip_all)]
    pub async fn webhook(&mut self) -> Result<Option<Webhook>> {
        let webhook = sqlx::query_as!(
            Webhook,
            "SELECT url, hour, next_at, failure FROM digests WHERE org_id = $1",
            self.tx.org.0
        );
        Ok(webhook.fetch_optional(self.tx.db()).await?)
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn set_webhook(&mut self, webhook: Option<&Webhook>) -> Result<()> {
        self.tx.lock(Lock::Digest).await?;
        sqlx::query!("DELETE FROM digests WHERE org_id = $1", self.tx.org.0)
            .execute(self.tx.db())
            .await?;
        if let Some(webhook) = webhook {
            let insert = sqlx::query!(
                "INSERT INTO digests (org_id, url, hour, next_at) VALUES ($1, $2, $3, $4)",
                self.tx.org.0,
                webhook.url,
                webhook.hour,
                webhook.next_at
            );
            insert.execute(self.tx.db()).await?;
            self.tx.schedule(Job::Digest, webhook.next_at);
        }
        self.tx.events.push(NewEvent::new(EventKind::DigestUpdated, &"digest"));
        Ok(())
    }

    /// Saves the next delivery time and any failure. Does nothing if the webhook has been changed
    /// meanwhile.
    #[instrument(level = "debug", skip_all)]
    pub async fn record_delivery(&mut self, webhook: &Webhook) -> Result<()> {
        let record = sqlx::query!(
            "UPDATE digests SET next_at = $4, failure = $5 WHERE org_id = $1 AND url = $2 AND hour = $3",
            self.tx.org.0,
            webhook.url,
            webhook.hour,
            webhook.next_at,
            webhook.failure
        );
        record.execute(self.tx.db()).await?;
        Ok(())
    }
}

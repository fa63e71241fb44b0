//! Where an org's daily digest goes.

use chrono::{DateTime, Utc};
use teamlore_core::{Result, activity::events::EventKind};

use crate::{Job, Lock, OrgTx, activity::events::NewEvent};

#[derive(sqlx::FromRow)]
pub struct Webhook {
    pub url: String,
    pub hour: i32,
    pub next_at: DateTime<Utc>,
    pub failure: Option<String>,
}

impl OrgTx {
    pub async fn webhook(&mut self) -> Result<Option<Webhook>> {
        Ok(sqlx::query_as("SELECT * FROM digests").fetch_optional(self.db()).await?)
    }

    pub async fn set_webhook(&mut self, webhook: Option<&Webhook>) -> Result<()> {
        self.lock(Lock::Digest).await?;
        sqlx::query("DELETE FROM digests").execute(self.db()).await?;
        if let Some(it) = webhook {
            let insert =
                sqlx::query("INSERT INTO digests (url, hour, next_at) VALUES ($1, $2, $3)");
            insert.bind(&it.url).bind(it.hour).bind(it.next_at).execute(self.db()).await?;
            self.request(Job::Digest, it.next_at);
        }
        self.events.push(NewEvent::new(EventKind::DigestUpdated, &"digest"));
        Ok(())
    }

    /// Does nothing if the webhook has been changed meanwhile.
    pub async fn record_delivery(&mut self, it: &Webhook) -> Result<()> {
        let record = sqlx::query(
            "UPDATE digests SET next_at = $3, failure = $4 WHERE url = $1 AND hour = $2",
        );
        record
            .bind(&it.url)
            .bind(it.hour)
            .bind(it.next_at)
            .bind(&it.failure)
            .execute(self.db())
            .await?;
        Ok(())
    }
}

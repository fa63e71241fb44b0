//! Tickets, which are expiring secrets stored as hashes, and counts of guesses at other secrets.

use chrono::{DateTime, TimeDelta, Utc};
use serde::{Serialize, de::DeserializeOwned};
use sqlx::types::Json;
use teamlore_core::{Result, identity::keys::Secret, text::sha256};
use tracing::instrument;

use crate::{GlobalTx, db::subject::subject};

/// The data that a secret stands for. A lookup finds only tickets of its own `KIND`.
pub trait Ticket: Serialize + DeserializeOwned + Send + Sync + Unpin + 'static {
    const KIND: &str;
    const LIFETIME: TimeDelta;

    /// Whom the ticket belongs to, so that [`TicketStore::void`] can delete all of theirs.
    fn subject(&self) -> &str {
        ""
    }
}

pub struct Taken<T> {
    pub ticket: T,
    /// When the ticket was first used, or `None` if this is its first use.
    pub used_at: Option<DateTime<Utc>>,
}

subject!(TicketStore, GlobalTx::tickets);

impl TicketStore<'_> {
    #[instrument(level = "debug", skip_all)]
    pub async fn issue<T: Ticket>(&mut self, ticket: &T) -> Result<Secret> {
        let secret = Secret::random();
        self.issue_as(&secret, ticket).await?;
        Ok(secret)
    }

    /// Stores a ticket under the given secret, and deletes a few expired tickets.
    #[instrument(level = "debug", skip_all)]
    pub async fn issue_as<T: Ticket>(&mut self, secret: &Secret, ticket: &T) -> Result<()> {
        sqlx::query!(
            "WITH expired AS (
                DELETE FROM tickets
                WHERE hash IN
                    (SELECT hash FROM tickets WHERE expires_at < clock() LIMIT 10 FOR UPDATE SKIP LOCKED)
            )
            INSERT INTO tickets (hash, kind, subject, data, expires_at) VALUES ($1, $2, $3, $4, $5)",
            secret.hash(),
            T::KIND,
            ticket.subject(),
            Json(ticket) as _,
            self.tx.now() + T::LIFETIME
        )
        .execute(self.tx.db())
        .await?;
        Ok(())
    }

    /// Returns the ticket without using it, or `None` if it is unknown, expired or used.
    #[instrument(level = "debug", skip_all)]
    pub async fn peek<T: Ticket>(&mut self, secret: &Secret) -> Result<Option<T>> {
        let peek = sqlx::query_scalar!(
            r#"SELECT data AS "data: Json<T>" FROM tickets
            WHERE hash = $1 AND kind = $2 AND expires_at > clock() AND used_at IS NULL"#,
            secret.hash(),
            T::KIND
        );
        Ok(peek.fetch_optional(self.tx.db()).await?.map(|Json(ticket)| ticket))
    }

    /// Marks the ticket as used and returns it, even if it was used before. Of two concurrent
    /// calls, the second sees the first one's `used_at`.
    #[instrument(level = "debug", skip_all)]
    pub async fn take<T: Ticket>(&mut self, secret: &Secret) -> Result<Option<Taken<T>>> {
        let take = sqlx::query!(
            r#"WITH found AS (SELECT hash, data, used_at FROM tickets
                WHERE hash = $1 AND kind = $2 AND expires_at > clock() FOR UPDATE)
            UPDATE tickets t SET used_at = coalesce(found.used_at, clock()) FROM found
            WHERE t.hash = found.hash
            RETURNING found.data AS "data: Json<serde_json::Value>", found.used_at"#,
            secret.hash(),
            T::KIND
        );
        let taken = take.fetch_optional(self.tx.db()).await?;
        let Some(taken) = taken else { return Ok(None) };
        Ok(Some(Taken { ticket: serde_json::from_value(taken.data.0)?, used_at: taken.used_at }))
    }

    /// Like `take`, but returns the ticket only on its first use.
    #[instrument(level = "debug", skip_all)]
    pub async fn take_once<T: Ticket>(&mut self, secret: &Secret) -> Result<Option<T>> {
        match self.take(secret).await? {
            Some(Taken { ticket, used_at: None }) => Ok(Some(ticket)),
            _ => Ok(None),
        }
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn void<T: Ticket>(&mut self, subject: &str) -> Result<()> {
        let void =
            sqlx::query!("DELETE FROM tickets WHERE kind = $1 AND subject = $2", T::KIND, subject);
        void.execute(self.tx.db()).await?;
        Ok(())
    }

    /// Replaces one value in the unused tickets of a kind.
    #[instrument(level = "debug", skip_all)]
    pub async fn replace_in<T: Ticket>(&mut self, field: &str, old: &str, new: &str) -> Result<()> {
        let replace = sqlx::query!(
            "UPDATE tickets SET data = jsonb_set(data, ARRAY[$2], to_jsonb($4::text))
            WHERE kind = $1 AND used_at IS NULL AND data->>$2 = $3",
            T::KIND,
            field,
            old,
            new
        );
        replace.execute(self.tx.db()).await?;
        Ok(())
    }

    /// Counts a guess at `target`, and returns the count so far. The count restarts `period` after
    /// the first guess.
    #[instrument(level = "debug", skip_all)]
    pub async fn count_guess(&mut self, target: &str, period: TimeDelta) -> Result<i32> {
        let forget = sqlx::query!(
            "DELETE FROM guesses
            WHERE target_hash IN
                (SELECT target_hash FROM guesses WHERE first_at < $1 FOR UPDATE SKIP LOCKED)",
            self.tx.now() - period
        );
        forget.execute(self.tx.db()).await?;
        let count = sqlx::query_scalar!(
            "INSERT INTO guesses AS g (target_hash, count, first_at) VALUES ($1, 1, clock())
            ON CONFLICT (target_hash) DO UPDATE SET count = g.count + 1 RETURNING count",
            sha256(target)
        );
        Ok(count.fetch_one(self.tx.db()).await?)
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn forget_guesses(&mut self, target: &str) -> Result<()> {
        sqlx::query!("DELETE FROM guesses WHERE target_hash = $1", sha256(target))
            .execute(self.tx.db())
            .await?;
        Ok(())
    }
}

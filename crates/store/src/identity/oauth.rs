//! OAuth clients, and the keys that sign access tokens.

use chrono::{DateTime, Utc};
use teamlore_core::{
    Result,
    identity::{keys::Secret, oauth::Client},
};
use tracing::instrument;

use crate::{GlobalTx, db::subject::subject};

subject!(OAuthStore, GlobalTx::oauth);

impl OAuthStore<'_> {
    #[instrument(level = "debug", skip_all)]
    pub async fn client(
        &mut self,
        id: &str,
        saved_since: Option<DateTime<Utc>>,
    ) -> Result<Option<Client>> {
        let client = sqlx::query_as!(
            Client,
            "SELECT id, name, redirect_uris FROM oauth_clients WHERE id = $1 AND (saved_at > $2) IS NOT FALSE",
            id,
            saved_since
        );
        Ok(client.fetch_optional(self.tx.db()).await?)
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn save_client(&mut self, client: &Client) -> Result<()> {
        let save = sqlx::query!(
            "WITH unused AS (DELETE FROM oauth_clients
                WHERE NOT is_used AND saved_at < clock() - interval '30 days' AND id <> $1)
            INSERT INTO oauth_clients (id, name, redirect_uris) VALUES ($1, $2, $3)
            ON CONFLICT (id) DO UPDATE SET (name, redirect_uris, saved_at) = ($2, $3, clock())",
            client.id,
            client.name,
            client.redirect_uris as _
        );
        save.execute(self.tx.db()).await?;
        Ok(())
    }

    /// Marks a client as used. `save_client` deletes those that stay unused for 30 days.
    #[instrument(level = "debug", skip_all)]
    pub async fn keep_client(&mut self, id: &str) -> Result<()> {
        sqlx::query!("UPDATE oauth_clients SET is_used = true WHERE id = $1", id)
            .execute(self.tx.db())
            .await?;
        Ok(())
    }

    /// The key that signs, with its id. The first use makes one.
    #[instrument(level = "debug", skip_all)]
    pub async fn signing_key(&mut self) -> Result<(i64, Secret)> {
        // This is stored only if there is no key yet.
        let fresh = format!("{}{}", Secret::random().expose(), Secret::random().expose());
        let key = sqlx::query!(
            r#"WITH newest AS
                (SELECT id, secret FROM signing_keys WHERE verifies_until IS NULL ORDER BY id DESC LIMIT 1),
            made AS (INSERT INTO signing_keys (secret)
                SELECT $1 WHERE NOT EXISTS (SELECT FROM newest) RETURNING id, secret)
            SELECT id AS "id!", secret AS "secret!" FROM newest
            UNION ALL SELECT id, secret FROM made"#,
            fresh
        );
        let key = key.fetch_one(self.tx.db()).await?;
        Ok((key.id, key.secret.as_str().into()))
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn verifying_key(&mut self, id: i64) -> Result<Option<Secret>> {
        let key = sqlx::query_scalar!(
            "SELECT secret FROM signing_keys WHERE id = $1 AND (verifies_until > clock()) IS NOT FALSE",
            id
        );
        Ok(key.fetch_optional(self.tx.db()).await?.map(|secret: String| secret.as_str().into()))
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn retire_signing_keys(&mut self, verify_until: DateTime<Utc>) -> Result<()> {
        let retire = sqlx::query!(
            "UPDATE signing_keys SET verifies_until = least(verifies_until, $1)",
            verify_until
        );
        retire.execute(self.tx.db()).await?;
        Ok(())
    }
}

//! API keys, stored as hashes, and the lookup that turns one into an actor.

use chrono::{DateTime, Utc};
use teamlore_core::{
    Result,
    access::Actor,
    id::{KeyId, MemberId},
    keys::{Grant, Key, Secret},
    page::{Page, Window},
};

use crate::{Store, Tx, events::NewEvent, filter::Sql, page_of};

const SELECT_KEY: &str = "
    SELECT id, position, name, member_id AS member, holder, scopes, issued_by, created_at, expires_at, revoked_at,
        CASE WHEN c.projects IS NOT NULL
            THEN ARRAY(SELECT slug FROM projects WHERE id = ANY (c.projects) ORDER BY slug)
        END AS projects
    FROM credentials c";

impl Store {
    /// Read afresh for every request, so that a revocation or a lowered role applies at once.
    pub async fn actor(&self, secret: &Secret, now: DateTime<Utc>) -> Result<Option<Actor>> {
        let mut tx = self.begin_global(now).await?;
        let credential: Option<KeyId> = sqlx::query_scalar(
            "SELECT credential_id, set_config('teamlore.org', org_id::text, true)
            FROM credential_orgs WHERE hash = $1",
        )
        .bind(secret.hash())
        .fetch_optional(tx.db())
        .await?;
        let Some(credential) = credential else { return Ok(None) };
        let actor = sqlx::query_as(
            "SELECT o.id AS org, o.slug AS org_slug, m.id AS member, m.name, m.role, m.kind,
                c.id AS credential, c.holder, c.scopes AS granted, c.projects, c.expires_at,
                (SELECT policy FROM policies)
            FROM credentials c
            JOIN members m ON m.org_id = c.org_id AND m.id = c.member_id
            JOIN orgs o ON o.id = c.org_id
            WHERE c.id = $1 AND c.revoked_at IS NULL AND m.removed_at IS NULL
                AND (c.expires_at IS NULL OR c.expires_at > clock())",
        );
        Ok(actor.bind(credential).fetch_optional(tx.db()).await?)
    }
}

impl Tx {
    /// The returned key is the only one that ever carries its secret.
    pub async fn insert_key(&mut self, grant: &Grant) -> Result<Key> {
        let (id, secret) = (KeyId::random(), Secret::random());
        sqlx::query(
            "WITH lookup AS (
                INSERT INTO credential_orgs (hash, org_id, credential_id) VALUES ($1, current_org(), $2)
            )
            INSERT INTO credentials (id, name, member_id, holder, scopes, projects, expires_at, issued_by)
            VALUES ($2, $3, $4, $5, $6, $7, $8, viewer())",
        )
        .bind(secret.hash())
        .bind(&id)
        .bind(&grant.name)
        .bind(&grant.member)
        .bind(grant.holder)
        .bind(&grant.scopes)
        .bind(&grant.projects)
        .bind(grant.expires_at)
        .execute(self.db())
        .await?;
        let key = self.record_key_change("key.created", &id).await?;
        Ok(Key { key: Some(secret), ..key })
    }

    pub async fn key(&mut self, id: &KeyId) -> Result<Key> {
        let mut sql = Sql::new(SELECT_KEY);
        sql.in_org("c", self.org).and("id = ", Some(id));
        sql.build_query_as().fetch_optional(self.db()).await?.ok_or_else(|| id.not_found())
    }

    pub async fn keys(&mut self, member: Option<&MemberId>, window: Window) -> Result<Page<Key>> {
        let mut sql = Sql::new(SELECT_KEY);
        sql.in_org("c", self.org).and("member_id = ", member).paged("position", false, window);
        Ok(page_of(window, sql.build_query_as().fetch_all(self.db()).await?))
    }

    pub async fn revoke_key(&mut self, id: &KeyId) -> Result<Key> {
        sqlx::query("UPDATE credentials SET revoked_at = clock() WHERE org_id = $1 AND id = $2")
            .bind(self.org)
            .bind(id)
            .execute(self.db())
            .await?;
        self.record_key_change("key.revoked", id).await
    }

    async fn record_key_change(&mut self, kind: &str, id: &KeyId) -> Result<Key> {
        let key = self.key(id).await?;
        self.events
            .push(NewEvent { only_for: Some(key.member.clone()), ..NewEvent::new(kind, id) });
        Ok(key)
    }
}

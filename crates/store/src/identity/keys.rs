//! API keys, stored as hashes, and the lookup that turns one into an actor.

use chrono::{DateTime, Utc};
use teamlore_core::{
    Result,
    access::Actor,
    activity::events::EventKind,
    id::{KeyId, MemberId, OrgId},
    identity::keys::{CredentialKind, Grant, Key, Secret},
    page::{Page, PageRequest},
};

use crate::{OrgTx, Store, activity::events::NewEvent, memories::filter::Sql, page_of};

const SELECT_KEY: &str = "
    SELECT id, position, kind, name, member_id AS member, holder, scopes, issued_by, created_at, expires_at,
        coalesce(revoked_at, (SELECT removed_at FROM members WHERE org_id = c.org_id AND id = c.member_id)) AS revoked_at,
        CASE WHEN c.projects IS NOT NULL
            THEN ARRAY(SELECT slug FROM projects WHERE id = ANY (c.projects) ORDER BY slug)
        END AS projects
    FROM credentials c";
/// It has no secret, and revoking it would only lock its member out.
const NOT_THE_CONSOLE: &str = " AND kind <> 'console'";

impl Store {
    /// Read afresh for every request, so that a revocation or a lowered role applies at once.
    pub async fn actor(&self, secret: &Secret, now: DateTime<Utc>) -> Result<Option<Actor>> {
        let mut tx = self.begin_global(now).await?;
        tx.reuse_plans(true).await?;
        let found: Option<(OrgId, KeyId)> =
            sqlx::query_as("SELECT org_id, credential_id FROM credential_orgs WHERE hash = $1")
                .bind(secret.hash())
                .fetch_optional(tx.db())
                .await?;
        match found {
            Some((org, credential)) => tx.enter(org).await?.actor(&credential).await,
            None => Ok(None),
        }
    }
}

impl OrgTx {
    /// `None` if the credential no longer works.
    pub async fn actor(&mut self, credential: &KeyId) -> Result<Option<Actor>> {
        let actor = sqlx::query_as(
            "SELECT o.id AS org, o.slug AS org_slug, o.memory_quota, o.rate_limit AS org_rate_limit,
                m.id AS member, m.name, m.role, m.kind,
                c.id AS credential, c.holder, c.scopes AS granted, c.projects, c.expires_at,
                (SELECT policy FROM policies)
            FROM credentials c
            JOIN members m ON m.org_id = c.org_id AND m.id = c.member_id
            JOIN orgs o ON o.id = c.org_id
            WHERE c.id = $1 AND c.revoked_at IS NULL AND m.removed_at IS NULL
                AND (c.expires_at IS NULL OR c.expires_at > clock())",
        );
        Ok(actor.bind(credential).fetch_optional(self.db()).await?)
    }

    /// The returned key is the only one that ever carries its secret.
    pub async fn insert_key(&mut self, grant: &Grant) -> Result<Key> {
        let id = KeyId::random();
        let secret = Secret::random();
        let lookup = sqlx::query(
            "INSERT INTO credential_orgs (hash, org_id, credential_id) VALUES ($1, current_org(), $2)",
        );
        lookup.bind(secret.hash()).bind(&id).execute(self.db()).await?;
        self.insert_credential(&id, CredentialKind::Key, grant).await?;
        Ok(Key { key: Some(secret), ..self.key(&id).await? })
    }

    pub async fn insert_credential(
        &mut self,
        id: &KeyId,
        kind: CredentialKind,
        grant: &Grant,
    ) -> Result<()> {
        sqlx::query(
            "INSERT INTO credentials (id, kind, name, member_id, holder, scopes, projects, expires_at, issued_by)
            VALUES ($1, $2, $3, $4, $5, $6, $7, $8, viewer())",
        )
        .bind(id)
        .bind(kind)
        .bind(&grant.name)
        .bind(&grant.member)
        .bind(grant.holder)
        .bind(&grant.scopes)
        .bind(&grant.projects)
        .bind(grant.expires_at)
        .execute(self.db())
        .await?;
        if kind != CredentialKind::Console {
            self.record_key_change(EventKind::KeyCreated, id).await?;
        }
        Ok(())
    }

    /// The working keys that a member made for others.
    pub async fn keys_issued_by(&mut self, member: &MemberId) -> Result<Vec<Key>> {
        let mut sql = Sql::new(SELECT_KEY);
        sql.in_org("c", self.org).and("issued_by = ", Some(member)).push(
            " AND member_id <> issued_by AND revoked_at IS NULL AND (expires_at IS NULL OR expires_at > clock()) ORDER BY position",
        );
        Ok(sql.build_query_as().fetch_all(self.db()).await?)
    }

    pub async fn disconnect_apps(&mut self, member: &MemberId) -> Result<()> {
        let revoke = sqlx::query_scalar(
            "UPDATE credentials SET revoked_at = clock()
             WHERE org_id = $1 AND member_id = $2 AND kind = 'app' AND revoked_at IS NULL RETURNING id",
);
        let revoked: Vec<KeyId> = revoke.bind(self.org).bind(member).fetch_all(self.db()).await?;
        for id in &revoked {
            self.record_key_change(EventKind::KeyRevoked, id).await?;
        }
        Ok(())
    }

    pub async fn key(&mut self, id: &KeyId) -> Result<Key> {
        let mut sql = Sql::new(SELECT_KEY);
        sql.in_org("c", self.org).push(NOT_THE_CONSOLE);
        sql.and("id = ", Some(id));
        sql.build_query_as().fetch_optional(self.db()).await?.ok_or_else(|| id.not_found())
    }

    pub async fn keys(
        &mut self,
        member: Option<&MemberId>,
        page_request: PageRequest,
    ) -> Result<Page<Key>> {
        let mut sql = Sql::new(SELECT_KEY);
        sql.in_org("c", self.org).push(NOT_THE_CONSOLE);
        sql.and("member_id = ", member).paged("position", false, page_request);
        Ok(page_of(page_request, sql.build_query_as().fetch_all(self.db()).await?))
    }

    pub async fn revoke_key(&mut self, id: &KeyId) -> Result<Key> {
        sqlx::query("UPDATE credentials SET revoked_at = clock() WHERE org_id = $1 AND id = $2")
            .bind(self.org)
            .bind(id)
            .execute(self.db())
            .await?;
        self.record_key_change(EventKind::KeyRevoked, id).await
    }

    async fn record_key_change(&mut self, kind: EventKind, id: &KeyId) -> Result<Key> {
        let key = self.key(id).await?;
        self.events
            .push(NewEvent { only_for: Some(key.member.clone()), ..NewEvent::new(kind, id) });
        Ok(key)
    }
}

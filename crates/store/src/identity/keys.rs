//! API keys, stored as hashes, and the lookup that turns one into an actor.

use chrono::{DateTime, Utc};
use sqlx::types::Json;
use teamlore_core::{
    Result,
    access::{Actor, Holder, MemberKind, Role, Scope},
    activity::events::EventKind,
    id::{KeyId, MemberId, OrgId, ProjectId},
    identity::keys::{CredentialKind, Grant, Key, Secret},
    page::{Page, PageRequest},
    policy::Policy,
};
use tracing::instrument;

use crate::{
    OrgTx, Store,
    db::{
        events::NewEvent,
        query::{Order, Sql},
        rows::from_columns,
        subject::subject,
        transaction::in_time,
    },
};

const SELECT_KEY: &str = "
    SELECT id, position, kind, name, member_id AS member, holder, scopes, issued_by, created_at, expires_at,
        coalesce(revoked_at, (SELECT removed_at FROM members WHERE org_id = $1 AND id = c.member_id))
            AS revoked_at,
        CASE WHEN c.projects IS NOT NULL
            THEN ARRAY(SELECT slug FROM projects WHERE org_id = $1 AND id = ANY (c.projects) ORDER BY slug)
        END AS projects
    FROM credentials c";
from_columns!(Key {
    id,
    key: unset,
    kind,
    name,
    member,
    holder,
    scopes,
    projects,
    issued_by,
    created_at,
    expires_at,
    revoked_at,
});

/// The console's credential is never listed: it has no secret, and revoking it would only lock its member out.
const NOT_THE_CONSOLE: &str = " AND kind <> 'console'";

/// What the SQL function `actor` returns.
#[derive(serde::Deserialize)]
struct ActorRow {
    org: OrgId,
    org_slug: String,
    memory_quota: Option<i64>,
    rate_limit: Option<i64>,
    policy: Policy,
    member: MemberId,
    name: String,
    role: Role,
    kind: MemberKind,
    credential: KeyId,
    holder: Holder,
    scopes: Vec<Scope>,
    projects: Option<Vec<ProjectId>>,
    expires_at: Option<DateTime<Utc>>,
}

fn into_actor(Json(row): Json<ActorRow>) -> Actor {
    Actor {
        org: row.org,
        org_slug: row.org_slug,
        member: row.member,
        name: row.name,
        role: row.role,
        kind: row.kind,
        credential: row.credential,
        holder: row.holder,
        granted: row.scopes,
        projects: row.projects,
        expires_at: row.expires_at,
        is_narrowed: false,
        is_in_console: false,
        memory_quota: row.memory_quota,
        org_rate_limit: row.rate_limit,
        policy: row.policy,
    }
}

impl Store {
    /// Returns the actor for an API key, or `None` if the key does not work. It is read for every
    /// request, so that a revocation or a lowered role applies at once.
    #[instrument(level = "debug", skip_all)]
    pub async fn actor(&self, secret: &Secret, now: DateTime<Utc>) -> Result<Option<Actor>> {
        let hash = format!("decode('{}', 'hex')", hex::encode(secret.hash()));
        let read = self.read_at_once::<Option<_>>(&format!("SELECT actor_with_key({hash})"), now);
        if !self.shared.database.has_citus {
            return Ok(in_time(read).await?.map(into_actor));
        }
        // A key is read on its org's worker. If that hangs, so does the connection, so the org is looked
        // up first and the read counts against its share of the pool.
        let query = format!("SELECT (SELECT org_id FROM credential_orgs WHERE hash = {hash})");
        let Some(org) = in_time(self.read_at_once(&query, now)).await? else { return Ok(None) };
        let (actor, _permit) = self.within_share(org, read).await?;
        Ok(actor.map(into_actor))
    }
}

subject!(KeyStore, OrgTx::keys);

impl KeyStore<'_> {
    /// Returns the actor for a credential, or `None` if it is revoked or expired, or its member was
    /// removed.
    #[instrument(level = "debug", skip_all)]
    pub async fn actor(&mut self, credential: &KeyId) -> Result<Option<Actor>> {
        let actor = sqlx::query_scalar!(
            r#"SELECT actor($1, $2) AS "actor: Json<ActorRow>""#,
            self.tx.org.0,
            credential as _
        );
        Ok(actor.fetch_one(self.tx.db()).await?.map(into_actor))
    }

    /// The returned key is the only one that ever carries its secret.
    #[instrument(level = "debug", skip_all)]
    pub async fn insert(&mut self, grant: &Grant) -> Result<Key> {
        let id = KeyId::random();
        let secret = Secret::random();
        let lookup = sqlx::query!(
            "INSERT INTO credential_orgs (hash, org_id, credential_id) VALUES ($2, $1, $3)",
            self.tx.org.0,
            secret.hash(),
            id as _
        );
        lookup.execute(self.tx.db()).await?;
        self.insert_credential(&id, CredentialKind::Key, grant).await?;
        Ok(Key { key: Some(secret), ..self.get(&id).await? })
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn insert_credential(
        &mut self,
        id: &KeyId,
        kind: CredentialKind,
        grant: &Grant,
    ) -> Result<()> {
        let mut expires_at = grant.expires_at;
        // The console's credential and a trust have no secret. They work only with a fresh sign-in or token.
        if matches!(kind, CredentialKind::Key | CredentialKind::App) {
            let policy = self.tx.this_org().policy().await?;
            if let Some(latest) = policy.latest_expiry(self.tx.now()) {
                expires_at = Some(expires_at.map_or(latest, |asked| asked.min(latest)));
            }
        }
        sqlx::query!(
            "INSERT INTO credentials
                (org_id, id, kind, name, member_id, holder, scopes, projects, expires_at, issued_by)
            VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, viewer())",
            self.tx.org.0,
            id as _,
            kind as _,
            grant.name,
            grant.member as _,
            grant.holder as _,
            grant.scopes as _,
            grant.projects as _,
            expires_at
        )
        .execute(self.tx.db())
        .await?;
        if kind != CredentialKind::Console {
            self.record_change(EventKind::KeyCreated, id).await?;
        }
        Ok(())
    }

    /// Has every key and app that would last longer expire at `end`.
    #[instrument(level = "debug", skip_all)]
    pub async fn expire_all_by(&mut self, end: DateTime<Utc>) -> Result<()> {
        let shorten = sqlx::query!(
            "UPDATE credentials SET expires_at = least(expires_at, $2)
            WHERE org_id = $1 AND kind IN ('key', 'app') AND revoked_at IS NULL",
            self.tx.org.0,
            end
        );
        shorten.execute(self.tx.db()).await?;
        Ok(())
    }

    /// The working keys that a member made for others.
    #[instrument(level = "debug", skip_all)]
    pub async fn issued_by(&mut self, member: &MemberId) -> Result<Vec<Key>> {
        let mut sql = Sql::new(self.tx.org, SELECT_KEY);
        sql.in_org("c").and("issued_by = ", Some(member)).push(
            " AND member_id <> issued_by AND revoked_at IS NULL
                AND (expires_at IS NULL OR expires_at > clock())
            ORDER BY position",
        );
        sql.fetch_all(self.tx).await
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn disconnect_apps(&mut self, member: &MemberId) -> Result<()> {
        let revoke = sqlx::query_scalar!(
            r#"UPDATE credentials SET revoked_at = clock()
            WHERE org_id = $1 AND member_id = $2 AND kind = 'app' AND revoked_at IS NULL
            RETURNING id AS "id: KeyId""#,
            self.tx.org.0,
            member as _
        );
        let revoked: Vec<KeyId> = revoke.fetch_all(self.tx.db()).await?;
        for id in &revoked {
            self.record_change(EventKind::KeyRevoked, id).await?;
        }
        Ok(())
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn get(&mut self, id: &KeyId) -> Result<Key> {
        let mut sql = Sql::new(self.tx.org, SELECT_KEY);
        sql.in_org("c").push(NOT_THE_CONSOLE);
        sql.and("id = ", Some(id));
        sql.fetch_optional(self.tx).await?.ok_or_else(|| id.not_found())
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn list(
        &mut self,
        member: Option<&MemberId>,
        page_request: PageRequest,
    ) -> Result<Page<Key>> {
        let mut sql = Sql::new(self.tx.org, SELECT_KEY);
        sql.in_org("c").push(NOT_THE_CONSOLE);
        sql.and("member_id = ", member).paged("position", Order::Ascending, page_request);
        sql.fetch_page(self.tx, page_request).await
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn revoke(&mut self, id: &KeyId) -> Result<Key> {
        sqlx::query!(
            "UPDATE credentials SET revoked_at = clock() WHERE org_id = $1 AND id = $2",
            self.tx.org.0,
            id as _
        )
        .execute(self.tx.db())
        .await?;
        self.record_change(EventKind::KeyRevoked, id).await
    }

    async fn record_change(&mut self, kind: EventKind, id: &KeyId) -> Result<Key> {
        let key = self.get(id).await?;
        self.tx
            .events
            .push(NewEvent { only_for: Some(key.member.clone()), ..NewEvent::new(kind, id) });
        Ok(key)
    }
}

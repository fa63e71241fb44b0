//! Orgs, which are the tenants, and their policies.

use chrono::{DateTime, TimeDelta, Utc};
use serde::Serialize;
use sqlx::types::Json;
use teamlore_core::{
    Result, activity::events::EventKind, id::OrgId, policy::Policy, projects::Slug,
};
use tracing::instrument;

use crate::{
    GlobalTx, Job, OrgTx, Store, WriteTx,
    db::{events::NewEvent, subject::subject},
    on_conflict,
};

#[derive(Clone, Debug, Serialize)]
pub struct Org {
    #[serde(skip)]
    pub id: OrgId,
    pub slug: Slug,
    pub memory_quota: Option<i64>,
    pub rate_limit: Option<i64>,
    pub created_at: DateTime<Utc>,
}

impl Store {
    /// Creates an org, and returns a transaction inside it. The org exists once that commits.
    #[instrument(level = "debug", skip_all)]
    pub async fn create_org(&self, slug: &Slug, now: DateTime<Utc>) -> Result<WriteTx> {
        insert_org(self.begin_global(now).await?, slug).await
    }

    /// Like [`Store::create_org`], but only if there is no org yet.
    #[instrument(level = "debug", skip_all)]
    pub async fn create_first_org(
        &self,
        slug: &Slug,
        now: DateTime<Utc>,
    ) -> Result<Option<WriteTx>> {
        let mut tx = self.begin_global(now).await?;
        sqlx::raw_sql("SELECT pg_advisory_xact_lock(hashtextextended('teamlore.first_org', 0))")
            .execute(tx.db())
            .await?;
        let any = sqlx::query_scalar!(r#"SELECT EXISTS (SELECT FROM orgs) AS "any!""#)
            .fetch_one(tx.db())
            .await?;
        if any { Ok(None) } else { insert_org(tx, slug).await.map(Some) }
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn orgs(&self, now: DateTime<Utc>) -> Result<Vec<Org>> {
        let mut tx = self.begin_global(now).await?;
        let orgs = sqlx::query_as!(
            Org,
            r#"SELECT id AS "id: _", slug AS "slug: _", memory_quota, rate_limit, created_at FROM orgs
            ORDER BY slug"#
        );
        Ok(orgs.fetch_all(tx.db()).await?)
    }
}

async fn insert_org(mut tx: GlobalTx, slug: &Slug) -> Result<WriteTx> {
    let org = sqlx::query_scalar!(
        r#"INSERT INTO orgs (slug) VALUES ($1) RETURNING id AS "id: OrgId""#,
        slug as _
    )
    .fetch_one(tx.db())
    .await
    .map_err(on_conflict("org_slug_is_unique", format!("The org `{slug}` already exists.")))?;
    let mut tx = tx.enter(org).await?;
    let policy = sqlx::query!(
        "INSERT INTO policies (org_id, policy) VALUES ($1, $2)",
        org.0,
        Json(Policy::default()) as _
    );
    policy.execute(tx.db()).await?;
    tx.schedule(Job::Curate, tx.now() + TimeDelta::days(1));
    tx.events.push(NewEvent::new(EventKind::OrgCreated, slug));
    WriteTx::lock_org(tx).await
}

impl GlobalTx {
    #[instrument(level = "debug", skip_all)]
    pub async fn org_named(&mut self, slug: &str) -> Result<Option<OrgId>> {
        Ok(sqlx::query_scalar!(r#"SELECT id AS "id: OrgId" FROM orgs WHERE slug = $1"#, slug)
            .fetch_optional(self.db())
            .await?)
    }
}

subject!(OrgStore, OrgTx::this_org);

impl OrgStore<'_> {
    /// The org that the transaction is in.
    #[instrument(level = "debug", skip_all)]
    pub async fn get(&mut self) -> Result<Org> {
        let org = sqlx::query_as!(
            Org,
            r#"SELECT id AS "id: _", slug AS "slug: _", memory_quota, rate_limit, created_at FROM orgs
            WHERE id = $1"#,
            self.tx.org.0
        );
        Ok(org.fetch_one(self.tx.db()).await?)
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn set_limits(
        &mut self,
        memory_quota: Option<i64>,
        rate_limit: Option<i64>,
    ) -> Result<()> {
        let set = sqlx::query!(
            "UPDATE orgs SET memory_quota = $2, rate_limit = $3 WHERE id = $1",
            self.tx.org.0,
            memory_quota,
            rate_limit
        );
        set.execute(self.tx.db()).await?;
        self.tx.events.push(NewEvent::new(EventKind::OrgLimited, &"org"));
        Ok(())
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn slug(&mut self) -> Result<String> {
        Ok(sqlx::query_scalar!("SELECT slug FROM orgs WHERE id = $1", self.tx.org.0)
            .fetch_one(self.tx.db())
            .await?)
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn policy(&mut self) -> Result<Policy> {
        let Json(policy) = sqlx::query_scalar!(
            r#"SELECT policy AS "policy: Json<Policy>" FROM policies WHERE org_id = $1"#,
            self.tx.org.0
        )
        .fetch_one(self.tx.db())
        .await?;
        Ok(policy)
    }

    #[instrument(level = "debug", skip_all)]
    pub async fn save_policy(&mut self, policy: &Policy) -> Result<()> {
        let forget = sqlx::query!("DELETE FROM org_domains WHERE org_id = $1", self.tx.org.0);
        forget.execute(self.tx.db()).await?;
        let list = sqlx::query!(
            "INSERT INTO org_domains (domain, org_id) SELECT DISTINCT unnest($2::text[]), $1::bigint",
            self.tx.org.0,
            policy.allowed_domains as _
        );
        list.execute(self.tx.db()).await?;
        let save = sqlx::query!(
            "UPDATE policies SET policy = $2 WHERE org_id = $1",
            self.tx.org.0,
            Json(policy) as _
        );
        save.execute(self.tx.db()).await?;
        self.tx.events.push(NewEvent::new(EventKind::PolicyUpdated, &"policy"));
        Ok(())
    }
}

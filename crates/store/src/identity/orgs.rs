//! Orgs, which are the tenants, and their policies.

use chrono::{DateTime, TimeDelta, Utc};
use serde::Serialize;
use sqlx::types::Json;
use teamlore_core::{
    Result, activity::events::EventKind, id::OrgId, policy::Policy, projects::Slug,
};

use crate::{GlobalTx, Job, OrgTx, Store, WriteTx, activity::events::NewEvent, on_conflict};

#[derive(Clone, Debug, Serialize, sqlx::FromRow)]
pub struct Org {
    #[serde(skip)]
    pub id: OrgId,
    pub slug: Slug,
    pub memory_quota: Option<i64>,
    pub rate_limit: Option<i64>,
    pub created_at: DateTime<Utc>,
}

impl Store {
    /// The org exists once the returned transaction, which is inside it, commits.
    pub async fn create_org(&self, slug: &Slug, now: DateTime<Utc>) -> Result<WriteTx> {
        insert_org(self.begin_global(now).await?, slug).await
    }

    /// Like [`Store::create_org`], but only if there is no org yet.
    pub async fn create_first_org(
        &self,
        slug: &Slug,
        now: DateTime<Utc>,
    ) -> Result<Option<WriteTx>> {
        let mut tx = self.begin_global(now).await?;
        sqlx::raw_sql("SELECT pg_advisory_xact_lock(hashtextextended('teamlore.first_org', 0))")
            .execute(tx.db())
            .await?;
        let any = sqlx::query_scalar("SELECT EXISTS (SELECT FROM orgs)").fetch_one(tx.db()).await?;
        if any { Ok(None) } else { insert_org(tx, slug).await.map(Some) }
    }

    pub async fn orgs(&self, now: DateTime<Utc>) -> Result<Vec<Org>> {
        let mut tx = self.begin_global(now).await?;
        Ok(sqlx::query_as("SELECT * FROM orgs ORDER BY slug").fetch_all(tx.db()).await?)
    }
}

async fn insert_org(mut tx: GlobalTx, slug: &Slug) -> Result<WriteTx> {
    let org = sqlx::query_scalar("INSERT INTO orgs (slug) VALUES ($1) RETURNING id")
        .bind(slug)
        .fetch_one(tx.db())
        .await
        .map_err(on_conflict("org_slug_is_unique", format!("The org `{slug}` already exists.")))?;
    let mut tx = tx.enter(org).await?;
    let policy = sqlx::query("INSERT INTO policies (policy) VALUES ($1)");
    policy.bind(Json(Policy::default())).execute(tx.db()).await?;
    tx.request(Job::Curate, tx.now() + TimeDelta::days(1));
    tx.events.push(NewEvent::new(EventKind::OrgCreated, slug));
    WriteTx::lock_org(tx).await
}

impl GlobalTx {
    pub async fn org_named(&mut self, slug: &str) -> Result<Option<OrgId>> {
        Ok(sqlx::query_scalar("SELECT id FROM orgs WHERE slug = $1")
            .bind(slug)
            .fetch_optional(self.db())
            .await?)
    }
}

impl OrgTx {
    pub async fn set_limits(
        &mut self,
        memory_quota: Option<i64>,
        rate_limit: Option<i64>,
    ) -> Result<()> {
        let set = sqlx::query(
            "UPDATE orgs SET memory_quota = $1, rate_limit = $2 WHERE id = current_org()",
        );
        set.bind(memory_quota).bind(rate_limit).execute(self.db()).await?;
        self.events.push(NewEvent::new(EventKind::OrgLimited, &"org"));
        Ok(())
    }

    pub async fn org_slug(&mut self) -> Result<String> {
        Ok(sqlx::query_scalar("SELECT slug FROM orgs WHERE id = current_org()")
            .fetch_one(self.db())
            .await?)
    }

    pub async fn policy(&mut self) -> Result<Policy> {
        let Json(policy) =
            sqlx::query_scalar("SELECT policy FROM policies").fetch_one(self.db()).await?;
        Ok(policy)
    }

    pub async fn save_policy(&mut self, policy: &Policy) -> Result<()> {
        let forget = sqlx::query("DELETE FROM org_domains WHERE org_id = $1");
        forget.bind(self.org).execute(self.db()).await?;
        let save = sqlx::query(
            "WITH domains AS (INSERT INTO org_domains SELECT DISTINCT unnest($2::text[]), current_org())
            UPDATE policies SET policy = $1",
        );
        save.bind(Json(policy)).bind(&policy.allowed_domains).execute(self.db()).await?;
        self.events.push(NewEvent::new(EventKind::PolicyUpdated, &"policy"));
        Ok(())
    }
}

//! A transaction inside one org, seen through one member's eyes.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use sqlx::{PgConnection, Postgres, Transaction};
use teamlore_core::{
    Result,
    access::{Actor, Role, Scope},
    id::{KeyId, MemberId, OrgId},
};

use crate::{Shared, Store, events::NewEvent};

/// Whom a transaction acts for.
#[derive(Clone, Copy)]
pub enum Viewer<'a> {
    Member {
        actor: &'a Actor,
        client: Option<&'a str>,
    },
    /// Background work and `teamlore admin`, which see all of one org.
    Server(OrgId),
}

/// Dropping it without [`Tx::commit`] rolls it back.
pub struct Tx {
    inner: Transaction<'static, Postgres>,
    pub(crate) shared: Arc<Shared>,
    pub(crate) org: OrgId,
    pub(crate) member: Option<MemberId>,
    pub(crate) credential: Option<KeyId>,
    pub(crate) client: Option<String>,
    pub(crate) events: Vec<NewEvent>,
    now: DateTime<Utc>,
}

/// No org has this id, so a transaction in it sees only the global tables.
const NO_ORG: OrgId = OrgId(0);

fn sees(actor: &Actor) -> String {
    let sights = [
        ("restricted", actor.role == Role::Admin),
        ("drafts", true),
        ("administration", actor.can(Scope::Admin)),
    ];
    let granted: Vec<&str> =
        sights.iter().filter(|(_, has)| *has).map(|(sight, _)| *sight).collect();
    granted.join(",")
}

impl Store {
    pub async fn begin(&self, viewer: Viewer<'_>, now: DateTime<Utc>) -> Result<Tx> {
        let (org, actor, client) = match viewer {
            Viewer::Member { actor, client } => (actor.org, Some(actor), client),
            Viewer::Server(org) => (org, None, None),
        };
        let mut inner = self.pool.begin().await?;
        // Custom plans, because a plan made for a large org is wrong for a small one.
        sqlx::query(
            "SELECT set_config('role', $1, true),
                set_config('teamlore.org', $2::text, true),
                set_config('teamlore.member', coalesce($3, ''), true),
                set_config('teamlore.projects', coalesce(array_to_string($4, ','), ''), true),
                set_config('teamlore.sees', $5, true),
                set_config('teamlore.now', $6, true),
                set_config('plan_cache_mode', 'force_custom_plan', true),
                set_config('jit', 'off', true)",
        )
        .bind(&self.shared.tenant_role)
        .bind(org)
        .bind(actor.map(|actor| &actor.member))
        .bind(actor.and_then(|actor| actor.projects.as_ref()))
        .bind(actor.map_or_else(|| "everything".to_owned(), sees))
        .bind(now.to_rfc3339())
        .execute(&mut *inner)
        .await?;
        Ok(Tx {
            inner,
            shared: Arc::clone(&self.shared),
            org,
            member: actor.map(|actor| actor.member.clone()),
            credential: actor.map(|actor| actor.credential.clone()),
            client: client.map(str::to_owned),
            events: Vec::new(),
            now,
        })
    }

    pub(crate) async fn begin_global(&self, now: DateTime<Utc>) -> Result<Tx> {
        self.begin(Viewer::Server(NO_ORG), now).await
    }
}

impl Tx {
    pub(crate) fn db(&mut self) -> &mut PgConnection {
        &mut self.inner
    }

    pub fn org(&self) -> OrgId {
        self.org
    }

    pub fn now(&self) -> DateTime<Utc> {
        self.now
    }

    pub(crate) async fn enter(&mut self, org: OrgId) -> Result<()> {
        self.org = org;
        let enter = sqlx::query("SELECT set_config('teamlore.org', $1::text, true)");
        enter.bind(org).execute(self.db()).await?;
        Ok(())
    }

    /// Makes transactions of this org that name the same `subject` take turns.
    pub async fn lock(&mut self, subject: &[u8]) -> Result<()> {
        sqlx::query("SELECT pg_advisory_xact_lock(hashtextextended(encode($2, 'hex'), $1))")
            .bind(self.org)
            .bind(subject)
            .execute(self.db())
            .await?;
        Ok(())
    }

    pub async fn commit(mut self) -> Result<()> {
        self.write_events().await?;
        Ok(self.inner.commit().await?)
    }
}

//! A transaction inside one org, seen through one member's eyes.

use std::{
    collections::BTreeMap,
    sync::{Arc, atomic::Ordering},
};

use chrono::{DateTime, Utc};
use sqlx::{PgConnection, Postgres, Transaction};
use teamlore_core::{
    Result,
    access::{Actor, Role, Scope},
    id::{KeyId, MemberId, OrgId},
};
use tokio::sync::OwnedMutexGuard;

use crate::{Job, Shared, Store, events::NewEvent, filter::Frame};

/// Whom a transaction acts for.
#[derive(Clone, Copy)]
pub enum Viewer<'a> {
    Member {
        actor: &'a Actor,
        client: Option<&'a str>,
    },
    /// Background work and `teamlore admin`, which see all of one org.
    Server(OrgId),
    /// What leaves for a channel that the whole team reads: nothing private or restricted.
    Team(OrgId),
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
    pub(crate) jobs: BTreeMap<Job, DateTime<Utc>>,
    pub(crate) memory_quota: Option<i64>,
    /// The idempotency record of the request that it is part of.
    pub request: Option<Vec<u8>>,
    now: DateTime<Utc>,
    sees: String,
    looking_back: bool,
    reuses_plans: bool,
    _turn: Option<OwnedMutexGuard<()>>,
}

const EVERYTHING: &str = "everything";

/// No org has this id, so a transaction in it sees only the global tables.
const NO_ORG: OrgId = OrgId(0);

fn sees(actor: &Actor) -> String {
    let sights = [
        ("restricted", actor.role == Role::Admin),
        ("drafts", actor.policy.drafts_visible || actor.can(Scope::Review)),
        ("administration", actor.can(Scope::Admin)),
    ];
    let granted: Vec<&str> =
        sights.iter().filter(|(_, has)| *has).map(|(sight, _)| *sight).collect();
    granted.join(",")
}

impl Store {
    pub async fn begin(&self, viewer: Viewer<'_>, now: DateTime<Utc>) -> Result<Tx> {
        self.begin_with("BEGIN", viewer, now).await
    }

    /// It sees the org as it is at this moment, however long it reads.
    pub async fn begin_snapshot(&self, viewer: Viewer<'_>, now: DateTime<Utc>) -> Result<Tx> {
        let mut tx =
            self.begin_with("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY", viewer, now).await?;
        tx.set("statement_timeout", "0").await?;
        tx.set("timezone", "UTC").await?;
        Ok(tx)
    }

    async fn begin_with(
        &self,
        statement: &'static str,
        viewer: Viewer<'_>,
        now: DateTime<Utc>,
    ) -> Result<Tx> {
        let (org, actor, client) = match viewer {
            Viewer::Member { actor, client } => (actor.org, Some(actor), client),
            Viewer::Server(org) | Viewer::Team(org) => (org, None, None),
        };
        let sees = match viewer {
            Viewer::Member { actor, .. } => sees(actor),
            Viewer::Server(_) => EVERYTHING.into(),
            Viewer::Team(_) => "drafts".into(),
        };
        let mut inner = self.pool.begin_with(statement).await?;
        // Custom plans, because a plan made for a large org is wrong for a small one.
        sqlx::query(
            "SELECT set_config('role', $1, true),
                set_config('teamlore.org', $2::text, true),
                set_config('teamlore.member', coalesce($3, ''), true),
                set_config('teamlore.projects', coalesce(array_to_string($4, ','), ''), true),
                set_config('teamlore.sees', $5, true),
                set_config('teamlore.now', $6, true),
                set_config('plan_cache_mode', 'force_custom_plan', true),
                set_config('statement_timeout', CASE WHEN $3 IS NULL THEN '0' ELSE '60s' END, true),
                set_config('jit', 'off', true)",
        )
        .bind(&self.shared.tenant_role)
        .bind(org)
        .bind(actor.map(|actor| &actor.member))
        .bind(actor.and_then(|actor| actor.projects.as_ref()))
        .bind(&sees)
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
            jobs: BTreeMap::new(),
            memory_quota: actor.and_then(|actor| actor.memory_quota),
            request: None,
            now,
            sees,
            looking_back: false,
            reuses_plans: false,
            _turn: None,
        })
    }

    /// An org's changes take turns, so that what one has read stays true until it commits.
    pub async fn begin_turn(
        &self,
        viewer: Viewer<'_>,
        now: impl FnOnce() -> DateTime<Utc>,
    ) -> Result<Tx> {
        let org = match viewer {
            Viewer::Member { actor, .. } => actor.org,
            Viewer::Server(org) | Viewer::Team(org) => org,
        };
        // Waiting here holds no connection, so a busy org cannot drain the pool that all share.
        let turn = self.shared.turns.get_with(org, Arc::default).lock_owned().await;
        let mut tx = self.begin(viewer, now()).await?;
        tx.lock(b"changes").await?;
        Ok(Tx { _turn: Some(turn), ..tx })
    }

    /// In no org yet, so it sees only the global tables.
    pub async fn begin_global(&self, now: DateTime<Utc>) -> Result<Tx> {
        self.begin(Viewer::Server(NO_ORG), now).await
    }
}

impl Tx {
    pub(crate) fn db(&mut self) -> &mut PgConnection {
        self.shared.queries.fetch_add(1, Ordering::Relaxed);
        &mut self.inner
    }

    pub fn org(&self) -> OrgId {
        self.org
    }

    pub fn now(&self) -> DateTime<Utc> {
        self.now
    }

    pub async fn enter(&mut self, org: OrgId) -> Result<()> {
        self.org = org;
        self.set("teamlore.org", &org.0.to_string()).await
    }

    pub(crate) async fn set(&mut self, setting: &str, value: &str) -> Result<()> {
        sqlx::query("SELECT set_config($1, $2, true)")
            .bind(setting)
            .bind(value)
            .execute(self.db())
            .await?;
        Ok(())
    }

    /// For lookups and writes by key, which take far longer to plan than to run and have one good plan.
    /// Returns whether it was on.
    pub async fn reuse_plans(&mut self, on: bool) -> Result<bool> {
        if on != self.reuses_plans {
            self.set(
                "plan_cache_mode",
                if on { "force_generic_plan" } else { "force_custom_plan" },
            )
            .await?;
        }
        Ok(std::mem::replace(&mut self.reuses_plans, on))
    }

    /// From here on, memories are read and searched as they were at `then`.
    pub async fn look_back(&mut self, then: DateTime<Utc>) -> Result<()> {
        if then >= self.now {
            return Ok(());
        }
        self.looking_back = true;
        self.set("teamlore.now", &then.to_rfc3339()).await
    }

    pub(crate) fn frame(&self) -> Frame {
        match self.looking_back {
            false => Frame { org: self.org, memories: "memories", passages: "passages" },
            true => Frame { org: self.org, memories: "memories_then", passages: "passages_then" },
        }
    }

    /// Runs `statements` on the whole org's rows, for upkeep that must reach what the viewer cannot
    /// see. They return nothing, so they can reveal nothing.
    pub(crate) async fn upkeep(
        &mut self,
        statements: &[&'static str],
        values: &[&str],
    ) -> Result<()> {
        self.see_everything(true).await?;
        for &statement in statements {
            let query = sqlx::query(statement).bind(self.org);
            values.iter().fold(query, |query, value| query.bind(value)).execute(self.db()).await?;
        }
        self.see_everything(false).await
    }

    /// Nothing read while this is on may leave the store.
    pub(crate) async fn see_everything(&mut self, on: bool) -> Result<()> {
        let sees = if on { EVERYTHING.to_owned() } else { self.sees.clone() };
        self.set("teamlore.sees", &sees).await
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
        self.mark_committed().await?;
        self.write_requests().await?;
        self.write_events().await?;
        Ok(self.inner.commit().await?)
    }
}

//! Transactions. The type of one says what it may do.
//!
//! | Type | Reaches |
//! |---|---|
//! | [`GlobalTx`] | The global tables |
//! | [`OrgTx`] | Also one org's rows, as one viewer sees them. It may add a memory. |
//! | [`WriteTx`] | The same with the org's write lock. Only this one changes an existing memory. |
//!
//! Dropping a transaction without `commit` rolls it back.

use std::{
    collections::BTreeMap,
    ops::{Deref, DerefMut},
    sync::{Arc, atomic::Ordering},
};

use chrono::{DateTime, Utc};
use sqlx::{AssertSqlSafe, PgConnection, Postgres, Transaction};
use teamlore_core::{
    Result,
    id::{KeyId, MemberId, OrgId},
    memories::GitHead,
};
use tokio::sync::OwnedMutexGuard;

use crate::{
    Job, Lock, Shared, Store, Viewer,
    db::{
        events::NewEvent,
        journal::Effect,
        viewer::{Access, access_setting},
    },
};

pub struct GlobalTx {
    inner: Transaction<'static, Postgres>,
    pub(crate) shared: Arc<Shared>,
    now: DateTime<Utc>,
    reuses_plans: bool,
}

pub struct OrgTx {
    global: GlobalTx,
    pub(crate) org: OrgId,
    pub(crate) member: Option<MemberId>,
    pub(crate) credential: Option<KeyId>,
    pub(crate) client: Option<String>,
    pub(crate) events: Vec<NewEvent>,
    pub(crate) journal: Option<Vec<Effect>>,
    pub(crate) jobs: BTreeMap<Job, DateTime<Utc>>,
    pub(crate) memory_quota: Option<i64>,
    /// How many more live memories the org has because of this transaction.
    pub(crate) live_memories_added: i64,
    /// The rank of the last lock taken; see [`Lock`].
    pub(crate) lock_rank: u8,
    /// The idempotency record of the request that this is part of.
    pub request: Option<Vec<u8>>,
    /// Where in git the caller is working, which new memories and proposals record.
    pub head: GitHead,
    access: Vec<Access>,
    looking_back: bool,
    /// While it is set, searches read commits' messages instead of memories.
    pub searches_commits: bool,
    /// Keeps this replica's other writers off the pool while they wait for the write lock.
    pub(crate) write_permit: Option<OwnedMutexGuard<()>>,
}

pub struct WriteTx(OrgTx);

/// Where a read finds memories and passages: as they are now, or as they were.
#[derive(Clone, Copy)]
pub(crate) struct TableNames {
    pub memories: &'static str,
    pub passages: &'static str,
    /// Starts each term of these passages, so that commits and memories have statistics of their own.
    pub term_prefix: &'static str,
}

impl TableNames {
    pub const NOW: Self = Self { memories: "memories", passages: "passages", term_prefix: "" };
    const THEN: Self = Self { memories: "memories_then", passages: "passages_then", ..Self::NOW };
    pub const COMMITS: Self = Self { passages: "commit_passages", term_prefix: "#", ..Self::NOW };
}

/// Where to return to if the next step is refused. End it with [`OrgTx::end_savepoint`].
#[must_use]
pub struct Savepoint {
    events: usize,
    lock_rank: u8,
    live_memories_added: i64,
    reuses_plans: bool,
}

/// `SET` takes no parameters, so each value is written as a quoted literal.
fn set_local<'a>(settings: impl IntoIterator<Item = (&'static str, &'a str)>) -> String {
    let statement = |(name, value): (&str, &str)| {
        format!("SET LOCAL {name} = E'{}';", value.replace('\\', r"\\").replace('\'', "''"))
    };
    settings.into_iter().map(statement).collect()
}

impl Store {
    pub async fn begin_global(&self, now: DateTime<Utc>) -> Result<GlobalTx> {
        self.begin_with("BEGIN", &[("statement_timeout", "60s")], now).await
    }

    pub async fn begin(&self, viewer: Viewer<'_>, now: DateTime<Utc>) -> Result<OrgTx> {
        self.begin_in_org("BEGIN", viewer, now).await
    }

    /// Begins a transaction that sees the org as it is at this moment, however long it reads.
    pub async fn begin_snapshot(&self, viewer: Viewer<'_>, now: DateTime<Utc>) -> Result<OrgTx> {
        let begin = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY";
        let mut tx = self.begin_in_org(begin, viewer, now).await?;
        tx.set(&[("statement_timeout", "0")]).await?;
        Ok(tx)
    }

    /// Waits for the org's write lock, so that what the transaction reads stays true until it commits.
    pub async fn begin_write(
        &self,
        viewer: Viewer<'_>,
        now: impl FnOnce() -> DateTime<Utc>,
    ) -> Result<WriteTx> {
        // Waiting here holds no connection, so a busy org cannot drain the pool that all share.
        let writers = self.shared.write_permits.get_with(viewer.org(), Arc::default);
        let permit = writers.lock_owned().await;
        let mut tx = self.begin(viewer, now()).await?;
        tx.write_permit = Some(permit);
        WriteTx::lock_org(tx).await
    }

    async fn begin_in_org(
        &self,
        begin: &str,
        viewer: Viewer<'_>,
        now: DateTime<Utc>,
    ) -> Result<OrgTx> {
        let settings = viewer.settings();
        let settings = settings.each_ref().map(|(name, value)| (*name, value.as_str()));
        Ok(OrgTx::new(self.begin_with(begin, &settings, now).await?, viewer))
    }

    /// `BEGIN` and every setting go in one round trip.
    async fn begin_with(
        &self,
        begin: &str,
        settings: &[(&'static str, &str)],
        now: DateTime<Utc>,
    ) -> Result<GlobalTx> {
        let time = now.to_rfc3339();
        let common = [
            ("role", self.shared.tenant_role.as_str()),
            ("teamlore.now", &time),
            // A plan made for a large org is wrong for a small one.
            ("plan_cache_mode", "force_custom_plan"),
            ("jit", "off"),
        ];
        let statement = format!(
            "{begin}; SET LOCAL search_path = {}; {}",
            self.shared.search_path,
            set_local(common.into_iter().chain(settings.iter().copied()))
        );
        let inner = self.pool.begin_with(AssertSqlSafe(statement)).await?;
        Ok(GlobalTx { inner, shared: Arc::clone(&self.shared), now, reuses_plans: false })
    }
}

impl GlobalTx {
    pub(crate) fn db(&mut self) -> &mut PgConnection {
        self.shared.queries.fetch_add(1, Ordering::Relaxed);
        &mut self.inner
    }

    pub fn now(&self) -> DateTime<Utc> {
        self.now
    }

    pub(crate) async fn set(&mut self, settings: &[(&'static str, &str)]) -> Result<()> {
        let statements = set_local(settings.iter().copied());
        sqlx::raw_sql(AssertSqlSafe(statements)).execute(self.db()).await?;
        Ok(())
    }

    /// Goes on inside an org, as the server, which sees all of it.
    pub async fn enter(mut self, org: OrgId) -> Result<OrgTx> {
        let viewer = Viewer::Server(org);
        let settings = viewer.settings();
        self.set(&settings.each_ref().map(|(name, value)| (*name, value.as_str()))).await?;
        Ok(OrgTx::new(self, viewer))
    }

    /// Turns cached query plans on or off, and returns whether they were on. They suit lookups and
    /// writes by key, which take far longer to plan than to run and have one good plan.
    pub async fn reuse_plans(&mut self, on: bool) -> Result<bool> {
        if on != self.reuses_plans {
            let mode = if on { "force_generic_plan" } else { "force_custom_plan" };
            self.set(&[("plan_cache_mode", mode)]).await?;
        }
        Ok(std::mem::replace(&mut self.reuses_plans, on))
    }

    pub async fn commit(self) -> Result<()> {
        Ok(self.inner.commit().await?)
    }
}

impl OrgTx {
    fn new(global: GlobalTx, viewer: Viewer<'_>) -> Self {
        let (actor, client) = match viewer {
            Viewer::Member { actor, client } => (Some(actor), client),
            Viewer::Server(_) | Viewer::Team(_) => (None, None),
        };
        Self {
            global,
            org: viewer.org(),
            member: actor.map(|actor| actor.member.clone()),
            credential: actor.map(|actor| actor.credential.clone()),
            client: client.map(str::to_owned),
            events: Vec::new(),
            journal: None,
            jobs: BTreeMap::new(),
            memory_quota: actor.and_then(|actor| actor.memory_quota),
            live_memories_added: 0,
            lock_rank: 0,
            request: None,
            head: GitHead::default(),
            access: viewer.access(),
            looking_back: false,
            searches_commits: false,
            write_permit: None,
        }
    }

    pub fn org(&self) -> OrgId {
        self.org
    }

    pub(crate) fn sees_all_drafts(&self) -> bool {
        self.access.iter().any(|access| matches!(access, Access::Drafts | Access::Everything))
    }

    /// From here on, memories are read and searched as they were at `then`.
    pub async fn look_back(&mut self, then: DateTime<Utc>) -> Result<()> {
        if then >= self.now {
            return Ok(());
        }
        self.looking_back = true;
        self.set(&[("teamlore.now", &then.to_rfc3339())]).await
    }

    pub(crate) fn tables(&self) -> TableNames {
        if self.searches_commits {
            TableNames::COMMITS
        } else if self.looking_back {
            TableNames::THEN
        } else {
            TableNames::NOW
        }
    }

    /// Runs `statements` on all of the org's rows, also those that the viewer cannot see. No text
    /// that they read may leave the store.
    ///
    /// They get only the connection, so they can fail only in SQL. That aborts the transaction, so
    /// no path carries on with visibility switched off.
    pub(crate) async fn unrestricted<T>(
        &mut self,
        statements: impl AsyncFnOnce(&mut PgConnection) -> sqlx::Result<T>,
    ) -> Result<T> {
        if self.access.contains(&Access::Everything) {
            return Ok(statements(self.db()).await?);
        }
        let usual = access_setting(&self.access);
        self.set(&[("teamlore.sees", &access_setting(&[Access::Everything]))]).await?;
        let outcome = statements(self.db()).await;
        let restored = self.set(&[("teamlore.sees", &usual)]).await;
        let value = outcome?;
        restored.map(|()| value)
    }

    /// Starts a step that may be refused without ending the transaction.
    pub async fn savepoint(&mut self) -> Result<Savepoint> {
        // Steps may nest: a name means the latest savepoint that has it.
        sqlx::raw_sql("SAVEPOINT step").execute(self.db()).await?;
        Ok(Savepoint {
            events: self.events.len(),
            lock_rank: self.lock_rank,
            live_memories_added: self.live_memories_added,
            reuses_plans: self.reuses_plans,
        })
    }

    /// Keeps what the step did, or undoes all of it if it was refused. The inner result is the
    /// step's; the outer error is a fault of the server, which must end the transaction.
    pub async fn end_savepoint<T>(
        &mut self,
        savepoint: Savepoint,
        outcome: Result<T>,
    ) -> Result<Result<T>> {
        match outcome {
            Err(fault) if !fault.is_refusal() => return Err(fault),
            Ok(_) => sqlx::raw_sql("RELEASE step").execute(self.db()).await?,
            Err(_) => {
                self.events.truncate(savepoint.events);
                self.lock_rank = savepoint.lock_rank;
                self.live_memories_added = savepoint.live_memories_added;
                self.reuses_plans = savepoint.reuses_plans;
                sqlx::raw_sql("ROLLBACK TO step; RELEASE step").execute(self.db()).await?
            }
        };
        Ok(outcome)
    }

    /// Writes what was saved up for the end, whose rows every other writer of the org also locks.
    async fn flush(&mut self) -> Result<()> {
        self.enforce_quota().await?;
        self.mark_committed().await?;
        self.write_scheduled_jobs().await?;
        self.write_events().await
    }

    /// Goes on outside any org, in the same transaction.
    pub async fn leave(mut self) -> Result<GlobalTx> {
        self.flush().await?;
        self.set(&[("teamlore.org", "")]).await?;
        Ok(self.global)
    }

    pub async fn commit(mut self) -> Result<()> {
        self.flush().await?;
        self.global.commit().await
    }
}

impl WriteTx {
    pub(crate) async fn lock_org(mut tx: OrgTx) -> Result<Self> {
        tx.lock(Lock::Write).await?;
        Ok(Self(tx))
    }

    pub async fn commit(self) -> Result<()> {
        self.0.commit().await
    }
}

/// The lock is held until the transaction ends, whatever its type.
impl From<WriteTx> for OrgTx {
    fn from(tx: WriteTx) -> Self {
        tx.0
    }
}

impl Deref for OrgTx {
    type Target = GlobalTx;

    fn deref(&self) -> &GlobalTx {
        &self.global
    }
}

impl DerefMut for OrgTx {
    fn deref_mut(&mut self) -> &mut GlobalTx {
        &mut self.global
    }
}

impl Deref for WriteTx {
    type Target = OrgTx;

    fn deref(&self) -> &OrgTx {
        &self.0
    }
}

impl DerefMut for WriteTx {
    fn deref_mut(&mut self) -> &mut OrgTx {
        &mut self.0
    }
}

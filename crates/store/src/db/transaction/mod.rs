//! Transactions. The type of one says what it may do.
//!
//! | Type | Reaches |
//! |---|---|
//! | [`GlobalTx`] | The global tables |
//! | [`OrgTx`] | Also one org's rows, as one viewer sees them. It may add a memory. |
//! | [`WriteTx`] | The same with the org's write lock. Only this one changes an existing memory. |
//!
//! They have only what any subject needs: locks, savepoints, jobs and the commit. The statements are
//! on the subjects that they lend; see `subject!`.
//!
//! Dropping a transaction without `commit` rolls it back.

mod beginning;

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::{Deref, DerefMut},
    sync::atomic::Ordering,
    time::Duration,
};

use chrono::{DateTime, Utc};
use sqlx::{AssertSqlSafe, PgConnection, Postgres, Transaction};
use teamlore_core::{
    Result,
    id::{KeyId, MemberId, OrgId},
};
use teamlore_index::Source;
use tokio::sync::OwnedSemaphorePermit;

pub(crate) use self::beginning::in_time;
use self::beginning::{list_visible_projects, plan_settings};
use crate::{
    Job, Lock, Store, Viewer,
    db::{
        events::NewEvent,
        indexed::{ChangedPassages, Searcher},
        journal::Journal,
        viewer::{Access, access_setting},
    },
};

pub(crate) const CONNECTION_TIMEOUT: Duration = Duration::from_secs(10);

/// A transaction that changes more passages than this is taken to be one of a batch.
const MAX_PASSAGES_OF_ONE_WRITE: usize = 4;

pub struct GlobalTx {
    inner: Transaction<'static, Postgres>,
    pub(crate) store: Store,
    now: DateTime<Utc>,
    reuses_plans: bool,
}

pub struct OrgTx {
    global: GlobalTx,
    pub(crate) org: OrgId,
    pub(crate) member: Option<MemberId>,
    pub(crate) credential: Option<KeyId>,
    pub(crate) client: Option<String>,
    /// The idempotency record of the request that this is part of.
    pub(crate) request: Option<Vec<u8>>,
    pub(crate) events: Vec<NewEvent>,
    pub(crate) journal: Journal,
    pub(crate) jobs: BTreeMap<Job, DateTime<Utc>>,
    pub(crate) memory_quota: Option<i64>,
    /// How many more live memories the org has because of this transaction.
    pub(crate) live_memories_added: i64,
    /// The ranks of the locks that it holds; see [`Lock`].
    pub(crate) lock_ranks: BTreeSet<u8>,

    access: Vec<Access>,
    looking_back: bool,

    /// Keeps this replica's other writers off the pool while they wait for the write lock.
    pub(super) write_permit: Option<OwnedSemaphorePermit>,
    /// Counts its connection against the org's share.
    _connection_permit: Option<OwnedSemaphorePermit>,
    /// Kept from the first search on, until a lock shows that others may have written.
    pub(crate) searcher: Option<Searcher>,
    pub(crate) changed_passages: ChangedPassages,
}

pub struct WriteTx(OrgTx);

/// Where a read finds memories and passages: as they are now, or as they were.
#[derive(Clone, Copy)]
pub(crate) struct TableNames {
    pub memories: &'static str,
    pub passages: &'static str,
}

impl TableNames {
    const NOW: Self = Self { memories: "memories", passages: "passages" };
    const THEN: Self = Self { memories: "memories_then", passages: "passages_then" };
    const COMMITS: Self = Self { passages: "commit_passages", ..Self::NOW };
}

/// Where to return to if the next step is refused. End it with [`OrgTx::end_savepoint`].
#[must_use]
pub struct Savepoint {
    event_count: usize,
    effect_count: usize,
    lock_ranks: BTreeSet<u8>,
    live_memories_added: i64,
    reuses_plans: bool,
}

impl GlobalTx {
    /// Lends the connection for one query, which is counted for [`Store::queries`].
    pub(crate) fn db(&mut self) -> &mut PgConnection {
        self.store.shared.queries.fetch_add(1, Ordering::Relaxed);
        &mut self.inner
    }

    pub fn now(&self) -> DateTime<Utc> {
        self.now
    }

    pub(crate) async fn set(&mut self, settings: &[(&'static str, &str)]) -> Result<()> {
        let statements = self.store.settings(settings.iter().copied());
        sqlx::raw_sql(AssertSqlSafe(statements)).execute(self.db()).await?;
        Ok(())
    }

    /// Goes on inside an org, as the server, which sees all of it.
    pub async fn enter(mut self, org: OrgId) -> Result<OrgTx> {
        let viewer = Viewer::Server(org);
        sqlx::raw_sql(AssertSqlSafe(self.store.viewer_statements(viewer)))
            .execute(self.db())
            .await?;
        Ok(OrgTx::new(self, viewer))
    }

    /// Turns cached query plans on or off. They start on, and suit lookups and writes by key, which
    /// take far longer to plan than to run. A list's best plan depends on the org and on the filter.
    pub(crate) async fn reuse_plans(&mut self, on: bool) -> Result<()> {
        if on != self.reuses_plans && self.store.shared.can_reuse_plans {
            self.set(&plan_settings(on)).await?;
            self.reuses_plans = on;
        }
        Ok(())
    }

    pub async fn commit(self) -> Result<()> {
        Ok(self.inner.commit().await?)
    }
}

impl OrgTx {
    fn new(global: GlobalTx, viewer: Viewer<'_>) -> Self {
        let (actor, client, request) = match viewer {
            Viewer::Member { actor, client, request } => (Some(actor), client, request),
            Viewer::Server(_) | Viewer::Team(_) => (None, None, None),
        };
        Self {
            global,
            org: viewer.org(),
            member: actor.map(|actor| actor.member.clone()),
            credential: actor.map(|actor| actor.credential.clone()),
            client: client.map(str::to_owned),
            events: Vec::new(),
            journal: Journal::default(),
            jobs: BTreeMap::new(),
            memory_quota: actor.and_then(|actor| actor.memory_quota),
            live_memories_added: 0,
            lock_ranks: BTreeSet::new(),
            request: request.map(Vec::from),
            access: viewer.access(),
            looking_back: false,

            write_permit: None,
            _connection_permit: None,
            searcher: None,
            changed_passages: ChangedPassages::default(),
        }
    }

    pub fn org(&self) -> OrgId {
        self.org
    }

    pub(crate) fn sees_all_drafts(&self) -> bool {
        self.access.iter().any(|access| matches!(access, Access::Drafts | Access::Everything))
    }

    pub(crate) fn sees_everything(&self) -> bool {
        self.access.contains(&Access::Everything)
    }

    /// The policies go by a list of projects that was made as the transaction began. This makes it again.
    pub(crate) async fn relist_projects(&mut self) -> Result<()> {
        self.searcher = None;
        if !self.sees_everything() {
            sqlx::raw_sql(AssertSqlSafe(list_visible_projects(self.org)))
                .execute(self.db())
                .await?;
        }
        Ok(())
    }

    pub(crate) fn is_looking_back(&self) -> bool {
        self.looking_back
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
        if self.looking_back { TableNames::THEN } else { TableNames::NOW }
    }

    pub(crate) fn tables_of(&self, source: Source) -> TableNames {
        match source {
            Source::Commit => TableNames::COMMITS,
            Source::Memory => self.tables(),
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
        if self.sees_everything() {
            return Ok(statements(self.db()).await?);
        }
        let usual = access_setting(&self.access);
        self.set(&[("teamlore.sees", &access_setting(&[Access::Everything]))]).await?;
        let outcome = statements(self.db()).await;
        let restored = self.set(&[("teamlore.sees", &usual)]).await;
        // If the statements failed, so did the restoring. Their error is the one that says why.
        let value = outcome?;
        restored?;
        Ok(value)
    }

    /// Starts a step that may be refused without ending the transaction.
    pub async fn savepoint(&mut self) -> Result<Savepoint> {
        // Steps may nest: a name means the latest savepoint that has it.
        sqlx::raw_sql("SAVEPOINT step").execute(self.db()).await?;
        Ok(Savepoint {
            event_count: self.events.len(),
            effect_count: self.journal.effects.len(),
            lock_ranks: self.lock_ranks.clone(),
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
            Ok(_) => {
                sqlx::raw_sql("RELEASE step").execute(self.db()).await?;
            }
            Err(_) => {
                self.events.truncate(savepoint.event_count);
                self.journal.effects.truncate(savepoint.effect_count);
                self.lock_ranks = savepoint.lock_ranks;
                self.live_memories_added = savepoint.live_memories_added;
                self.reuses_plans = savepoint.reuses_plans;
                sqlx::raw_sql("ROLLBACK TO step; RELEASE step").execute(self.db()).await?;
                // The rollback has taken the list of projects back too.
                self.searcher = None;
            }
        }
        Ok(outcome)
    }

    /// Writes what was saved up for the end, whose rows every other writer of the org also locks.
    async fn flush(&mut self) -> Result<()> {
        self.save_decision().await?;
        self.enforce_quota().await?;
        self.requests().mark_committed().await?;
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
        // The index is not updated after each part of a batch, which would only make many small updates.
        let is_one_write =
            (1..=MAX_PASSAGES_OF_ONE_WRITE).contains(&self.changed_passages.ids.len());
        let store = self.store.clone();
        self.flush().await?;
        self.global.commit().await?;
        if is_one_write {
            store.index_soon(self.org);
        }
        Ok(())
    }
}

impl WriteTx {
    pub(crate) async fn lock_org(mut tx: OrgTx) -> Result<Self> {
        tx.lock(Lock::Write).await?;
        // The lock's last holder may have made, restricted or merged a project.
        tx.relist_projects().await?;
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

//! Keeps the indexes of recently searched orgs in memory, and up to date.
//!
//! Each search reads the org's `index_version` in its own transaction. If the cached index is of
//! another version, the passages that changed are read first, so a write on any replica is found at once.
//!
//! They are read in that same transaction. Waiting for a second connection while holding one would
//! deadlock behind a pooler that has few.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use chrono::{DateTime, Utc};
use itertools::Itertools;
use moka::{policy::EvictionPolicy, sync::Cache};
use teamlore_core::{
    Error, Result,
    id::{MemberId, MemoryId, OrgId, ProjectId},
    memories::{Kind, Retired, Status, Visibility},
};
use teamlore_index::{Index, Passage, SharedFields, Source, memory_key};

use crate::{OrgShares, Store, Viewer, db::indexed::MAX_CHANGES, search::SearchStore};

const KILOBYTE: u64 = 1_024;
/// An index that nobody has searched for this long is dropped.
const MAX_IDLE: Duration = Duration::from_secs(24 * 3_600);

#[derive(Clone, Default)]
struct Cached {
    /// The org's `index_version` that this index has caught up with.
    version: i64,
    index: Arc<Index>,
    /// Set while a first reading is unfinished: the passages after this id are missing.
    read_up_to: Option<i64>,
    /// Passages that the last reader had itself changed. It may yet roll back, so they are read again.
    uncommitted: Vec<i64>,
}

pub(crate) struct Indexes {
    by_org: Cache<OrgId, Cached>,
    /// One update of an org runs at a time.
    updating: OrgShares,
}

impl Indexes {
    /// Makes a cache for about `budget_bytes` of indexes. It counts in kilobytes, since a weight is a `u32`.
    pub fn within(budget_bytes: u64) -> Self {
        // An index counts as half of the budget at most. So one that is too large is still kept, or each
        // of its searches would read it all again.
        let max_counted_bytes = budget_bytes / 2;
        // The division rounds down, and this makes up for it, so that no index weighs nothing.
        let rounding_up = 1;
        let weigh = move |_: &OrgId, cached: &Cached| {
            let counted_bytes = (cached.index.bytes() as u64).min(max_counted_bytes);
            (counted_bytes / KILOBYTE + rounding_up) as u32
        };
        // Two of the heaviest indexes fit, although each is rounded up.
        let capacity = budget_bytes / KILOBYTE + 2 * rounding_up;
        let by_org = Cache::builder()
            .eviction_policy(EvictionPolicy::lru())
            .max_capacity(capacity)
            .weigher(weigh)
            .time_to_idle(MAX_IDLE);
        Self { by_org: by_org.build(), updating: OrgShares::new(1) }
    }

    pub fn forget(&self, org: OrgId) {
        self.by_org.invalidate(&org);
    }

    /// Returns the cached index if it is complete, and of exactly this version.
    fn at_version(&self, org: OrgId, version: i64) -> Option<Arc<Index>> {
        let cached = self.by_org.get(&org)?;
        let is_whole = cached.read_up_to.is_none() && cached.uncommitted.is_empty();
        (is_whole && cached.version == version).then_some(cached.index)
    }
}

struct PassageRow {
    id: i64,
    memory_id: Option<MemoryId>,
    project_id: Option<ProjectId>,
    author_id: MemberId,
    current: bool,
    kind: Option<Kind>,
    visibility: Visibility,
    status: Status,
    retired: Option<Retired>,
    expires_at: Option<DateTime<Utc>>,
    model: Option<String>,
    length: i16,
    terms: Vec<u8>,
    /// A bit for each dimension of its embedding. `None` until it is embedded.
    signs: Option<Vec<u8>>,
}

impl From<PassageRow> for Passage {
    fn from(row: PassageRow) -> Self {
        // The index groups passages by their memory. A commit's passage has none, so its own id
        // makes it a group of one.
        let (source, memory) = match &row.memory_id {
            Some(memory_id) => (Source::Memory, memory_key(memory_id)),
            None => (Source::Commit, row.id as u64),
        };
        Self {
            id: row.id,
            memory,
            project: row.project_id,
            author: row.author_id,
            shared: SharedFields {
                source,
                is_current: row.current || source == Source::Commit,
                kind: row.kind,
                visibility: row.visibility,
                status: row.status,
                retired: row.retired,
                expires_at: row.expires_at,
                model: row.model,
            },
            length: row.length as u16,
            terms: row.terms,
            signs: row.signs.unwrap_or_default(),
        }
    }
}

impl Store {
    /// Updates the org's cached index in the background, after a transaction has changed passages, so
    /// that the next search need not wait for that.
    pub(crate) fn index_soon(&self, org: OrgId) {
        let Indexes { by_org, updating } = &self.shared.indexes;
        if by_org.contains_key(&org) && updating.has_room(org) {
            let store = self.clone();
            // An error is dropped here, since the next search meets it too.
            tokio::spawn(async move {
                let mut tx = store.begin(Viewer::Server(org), Utc::now()).await?;
                tx.search().index(None).await
            });
        }
    }
}

/// What to change in an index, by passage id: `Some` adds or replaces the passage, and `None` removes it.
type Changes = BTreeMap<i64, Option<Passage>>;

/// How to bring an index to the org's present version.
struct CatchUp {
    version: i64,
    reread: Reread,
}

/// The passages to read again.
enum Reread {
    Only(Vec<i64>),
    /// There is no index yet, the log does not say what changed, or too much did.
    All,
}

async fn apply(mut index: Arc<Index>, changes: Changes) -> Result<Arc<Index>> {
    let applied = tokio::task::spawn_blocking(move || {
        Arc::make_mut(&mut index).apply(changes);
        index
    });
    applied.await.map_err(Error::internal)
}

fn by_id(rows: Vec<PassageRow>) -> Changes {
    rows.into_iter().map(|row| (row.id, Some(row.into()))).collect()
}

impl SearchStore<'_> {
    /// Returns the org's index, with all that had been committed at `version`, or with `None` by now.
    pub(crate) async fn index(&mut self, version: Option<i64>) -> Result<Arc<Index>> {
        let (store, org) = (self.tx.store.clone(), self.tx.org);
        let indexes = &store.shared.indexes;
        let up_to_date = || version.and_then(|version| indexes.at_version(org, version));
        if let Some(index) = up_to_date() {
            return Ok(index);
        }
        let _only_update = indexes.updating.acquire(org).await;
        // Another search may have updated it while this one waited.
        if let Some(index) = up_to_date() {
            return Ok(index);
        }

        let cached = match indexes.by_org.get(&org) {
            Some(cached) => Some(self.finish_reading(cached).await?),
            None => None,
        };
        let known_version = cached.as_ref().map(|cached| cached.version);
        let CatchUp { version, reread } = self.catch_up_from(known_version).await?;
        let updated = match (cached, reread) {
            (Some(cached), Reread::Only(ids)) => self.update(cached, ids, version).await?,
            (None, _) | (_, Reread::All) => self.rebuild(version).await?,
        };
        Ok(updated.index)
    }

    async fn update(&mut self, cached: Cached, mut ids: Vec<i64>, version: i64) -> Result<Cached> {
        ids.extend(cached.uncommitted);
        let mut changes = self.passages_with_ids(&ids).await?;
        // A passage that has no row was deleted, so it leaves the index.
        for id in ids {
            changes.entry(id).or_insert(None);
        }
        let index = apply(cached.index, changes).await?;
        Ok(self.share(Cached { version, index, ..Cached::default() }))
    }

    async fn rebuild(&mut self, version: i64) -> Result<Cached> {
        let nothing_read = Cached { version, read_up_to: Some(i64::MIN), ..Cached::default() };
        self.finish_reading(nothing_read).await
    }

    /// Each page is kept as it is read, so a caller who gives up does not waste a long first reading.
    async fn finish_reading(&mut self, mut cached: Cached) -> Result<Cached> {
        while let Some(after) = cached.read_up_to {
            let page = self.passages_after(after).await?;
            let is_last_page = page.len() < Index::PAGE;
            let read_up_to = if is_last_page { None } else { page.keys().next_back().copied() };
            let index = apply(cached.index, page).await?;
            cached = self.share(Cached { index, read_up_to, ..cached });
        }
        Ok(cached)
    }

    /// Gives other searches what this transaction has read, unless its own changes are too many to list.
    fn share(&self, mut cached: Cached) -> Cached {
        if let Some(own) = self.tx.changed_passages.listed() {
            cached.uncommitted = cached.uncommitted.iter().chain(own).copied().unique().collect();
            self.tx.store.shared.indexes.by_org.insert(self.tx.org, cached.clone());
        }
        cached
    }

    /// Reads from the log `index_changes` what has changed since the version `known`.
    async fn catch_up_from(&mut self, known: Option<i64>) -> Result<CatchUp> {
        // One row more than `MAX_CHANGES` is enough to show that there are too many.
        let log = sqlx::query!(
            r#"SELECT c.index_version, l.earlier_version AS "earlier_version?", l.passage_ids
            FROM event_counters c
            LEFT JOIN index_changes l ON l.org_id = $1 AND l.version > $2
            WHERE c.org_id = $1 ORDER BY l.version LIMIT $3"#,
            self.tx.org.0,
            known.unwrap_or(i64::MAX),
            MAX_CHANGES as i64 + 1
        );
        let log = log.fetch_all(self.tx.db()).await?;
        let Some(first) = log.first() else {
            return Ok(CatchUp { version: 0, reread: Reread::All });
        };
        let version = first.index_version;
        if known == Some(version) {
            return Ok(CatchUp { version, reread: Reread::Only(Vec::new()) });
        }
        // After a restore or a long pause, the log does not go on from the known version.
        let has_gap = first.earlier_version != known;
        // A row has no list if any passage may have changed.
        let lists: Option<Vec<Vec<i64>>> = log.into_iter().map(|row| row.passage_ids).collect();
        let reread = match lists.map(|lists| lists.concat()) {
            Some(ids) if !has_gap && ids.len() <= MAX_CHANGES => Reread::Only(ids),
            _ => Reread::All,
        };
        Ok(CatchUp { version, reread })
    }

    async fn passages_with_ids(&mut self, ids: &[i64]) -> Result<Changes> {
        // `substr` leaves out the first four bytes of the bit string, which are its length.
        let rows = sqlx::query_as!(
            PassageRow,
            r#"SELECT id, memory_id AS "memory_id: _", project_id AS "project_id: _",
                author_id AS "author_id: _", current, kind AS "kind: _", visibility AS "visibility: _",
                status AS "status: _", retired AS "retired: _", expires_at, model, length, terms,
                substr(bit_send(binary_quantize(embedding)), 5) AS signs
            FROM passages WHERE org_id = $1 AND id = ANY ($2)"#,
            self.tx.org.0,
            ids
        );
        Ok(by_id(self.tx.unrestricted(async |db| rows.fetch_all(db).await).await?))
    }

    async fn passages_after(&mut self, after: i64) -> Result<Changes> {
        let rows = sqlx::query_as!(
            PassageRow,
            r#"SELECT id, memory_id AS "memory_id: _", project_id AS "project_id: _",
                author_id AS "author_id: _", current, kind AS "kind: _", visibility AS "visibility: _",
                status AS "status: _", retired AS "retired: _", expires_at, model, length, terms,
                substr(bit_send(binary_quantize(embedding)), 5) AS signs
            FROM passages WHERE org_id = $1 AND id > $2 ORDER BY id LIMIT $3"#,
            self.tx.org.0,
            after,
            Index::PAGE as i64
        );
        self.tx.reuse_plans(false).await?;
        let rows = self.tx.unrestricted(async |db| rows.fetch_all(db).await).await?;
        self.tx.reuse_plans(true).await?;
        Ok(by_id(rows))
    }
}

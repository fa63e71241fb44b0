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
use teamlore_index::{Index, Passage, Source, Standing, memory_key};

use crate::{OrgShares, Store, Viewer, db::indexed::MAX_CHANGES, search::SearchStore};

#[derive(Clone, Default)]
struct Cached {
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
    pub fn within(bytes: u64) -> Self {
        // An org that is too large is still kept, or each of its searches would read it all again.
        let weigh = move |_: &OrgId, cached: &Cached| {
            ((cached.index.bytes() as u64).min(bytes / 2) / 1_024 + 1) as u32
        };
        let by_org = Cache::builder()
            .eviction_policy(EvictionPolicy::lru())
            .max_capacity(bytes / 1_024 + 2)
            .weigher(weigh)
            .time_to_idle(Duration::from_secs(24 * 3_600));
        Self { by_org: by_org.build(), updating: OrgShares::new(1) }
    }

    pub fn forget(&self, org: OrgId) {
        self.by_org.invalidate(&org);
    }

    fn at(&self, org: OrgId, version: i64) -> Option<Arc<Index>> {
        let cached = self.by_org.get(&org)?;
        let is_whole = cached.read_up_to.is_none() && cached.uncommitted.is_empty();
        (is_whole && cached.version == version).then_some(cached.index)
    }
}

struct Row {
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
    signs: Option<Vec<u8>>,
}

impl From<Row> for Passage {
    fn from(row: Row) -> Self {
        let source = if row.memory_id.is_some() { Source::Memory } else { Source::Commit };
        Self {
            id: row.id,
            memory: row.memory_id.as_ref().map_or(row.id as u64, memory_key),
            project: row.project_id,
            author: row.author_id,
            standing: Standing {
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
    /// Starts to take in a commit that changed passages, so that the next search need not wait for that.
    pub(crate) fn index_soon(&self, org: OrgId) {
        let Indexes { by_org, updating } = &self.shared.indexes;
        if by_org.contains_key(&org) && updating.has_room(org) {
            let store = self.clone();
            // If it fails, that search meets the same error.
            tokio::spawn(async move {
                store.begin(Viewer::Server(org), Utc::now()).await?.search().index(None).await
            });
        }
    }
}

type Changes = BTreeMap<i64, Option<Passage>>;

async fn apply(mut index: Arc<Index>, changes: Changes) -> Result<Arc<Index>> {
    let applied = tokio::task::spawn_blocking(move || {
        Arc::make_mut(&mut index).apply(changes);
        index
    });
    applied.await.map_err(Error::internal)
}

fn by_id(rows: Vec<Row>) -> Changes {
    rows.into_iter().map(|row| (row.id, Some(row.into()))).collect()
}

impl SearchStore<'_> {
    /// Returns the org's index, with at least all that had been committed at `version`, or by now.
    pub(crate) async fn index(&mut self, version: Option<i64>) -> Result<Arc<Index>> {
        let (store, org) = (self.tx.store.clone(), self.tx.org);
        let indexes = &store.shared.indexes;
        let up_to_date = || indexes.at(org, version?);
        if let Some(index) = up_to_date() {
            return Ok(index);
        }
        let _only_update = indexes.updating.acquire(org).await;
        if let Some(index) = up_to_date() {
            return Ok(index);
        }

        let cached = match indexes.by_org.get(&org) {
            Some(cached) => Some(self.finish_reading(cached).await?),
            None => None,
        };
        let (version, changed) = self.changes_since(cached.as_ref().map(|it| it.version)).await?;
        let Some((cached, mut ids)) = cached.zip(changed) else {
            let unread = Cached { version, read_up_to: Some(i64::MIN), ..Cached::default() };
            return Ok(self.finish_reading(unread).await?.index);
        };
        ids.extend(cached.uncommitted);
        let mut changes = BTreeMap::from_iter(ids.iter().map(|&id| (id, None)));
        changes.extend(self.passages_with_ids(&ids).await?);
        let index = apply(cached.index, changes).await?;
        Ok(self.share(Cached { version, index, ..Cached::default() }).index)
    }

    /// Each page is kept as it is read, so a caller who gives up does not waste a long first reading.
    async fn finish_reading(&mut self, mut cached: Cached) -> Result<Cached> {
        while let Some(after) = cached.read_up_to {
            let page = self.passages_after(after).await?;
            let read_up_to = page.keys().next_back().copied().filter(|_| page.len() == Index::PAGE);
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

    /// Returns the present version, and the passages that changed after `known`, unless that is not on record.
    async fn changes_since(&mut self, known: Option<i64>) -> Result<(i64, Option<Vec<i64>>)> {
        let log = sqlx::query!(
            r#"SELECT c.index_version, l.earlier_version AS "earlier_version?", l.passage_ids FROM event_counters c
            LEFT JOIN index_changes l ON l.org_id = $1 AND l.version > $2
            WHERE c.org_id = $1 ORDER BY l.version LIMIT $3"#,
            self.tx.org.0,
            known.unwrap_or(i64::MAX),
            MAX_CHANGES as i64 + 1
        );
        let log = log.fetch_all(self.tx.db()).await?;
        let Some(first) = log.first() else { return Ok((0, None)) };
        let version = first.index_version;
        if known == Some(version) {
            return Ok((version, Some(Vec::new())));
        }
        // After a restore or a long pause, the log does not go on from the known version.
        let goes_on = first.earlier_version == known;
        let lists: Option<Vec<_>> = log.into_iter().map(|row| row.passage_ids).collect();
        Ok((
            version,
            lists.map(|lists| lists.concat()).filter(|ids| goes_on && ids.len() <= MAX_CHANGES),
        ))
    }

    async fn passages_with_ids(&mut self, ids: &[i64]) -> Result<Changes> {
        // The first four bytes of a bit string are its length.
        let rows = sqlx::query_as!(
            Row,
            r#"SELECT id, memory_id AS "memory_id: _", project_id AS "project_id: _",
                author_id AS "author_id: _", current,
                kind AS "kind: _", visibility AS "visibility: _", status AS "status: _",
                    retired AS "retired: _", expires_at,
                model, length, terms, substr(bit_send(binary_quantize(embedding)), 5) AS signs
            FROM passages WHERE org_id = $1 AND id = ANY ($2)"#,
            self.tx.org.0,
            ids
        );
        Ok(by_id(self.tx.unrestricted(async |db| rows.fetch_all(db).await).await?))
    }

    async fn passages_after(&mut self, after: i64) -> Result<Changes> {
        let rows = sqlx::query_as!(
            Row,
            r#"SELECT id, memory_id AS "memory_id: _", project_id AS "project_id: _",
                author_id AS "author_id: _", current,
                kind AS "kind: _", visibility AS "visibility: _", status AS "status: _",
                    retired AS "retired: _", expires_at,
                model, length, terms, substr(bit_send(binary_quantize(embedding)), 5) AS signs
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

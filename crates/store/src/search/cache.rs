//! Keeps the indexes of recently searched orgs in memory, and up to date.
//!
//! Each search reads the org's `index_version` in its own transaction. If the cached index is of
//! another version, the passages that changed are read first, so a write on any replica is found at once.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use chrono::{DateTime, Utc};
use moka::{policy::EvictionPolicy, sync::Cache};
use teamlore_core::{
    Error, Result,
    id::{MemberId, MemoryId, OrgId, ProjectId},
    memories::{Kind, Retired, Status, Visibility},
};
use teamlore_index::{Index, Passage, Source, Standing, memory_key};

use crate::{OrgShares, OrgTx, Store, db::indexed::MAX_CHANGES};

#[derive(Clone)]
struct Cached {
    version: i64,
    index: Arc<Index>,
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
        self.by_org.get(&org).filter(|cached| cached.version == version).map(|cached| cached.index)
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
    /// Returns the org's index, with at least all that had been committed at `version`.
    pub(crate) async fn index(&self, org: OrgId, version: i64) -> Result<Arc<Index>> {
        if let Some(index) = self.shared.indexes.at(org, version) {
            return Ok(index);
        }
        // In a task of its own, so that a caller who gives up does not waste a long first reading.
        let store = self.clone();
        let update = tokio::spawn(async move {
            let indexes = &store.shared.indexes;
            let _only_update = indexes.updating.acquire(org).await;
            if let Some(index) = indexes.at(org, version) {
                return Ok(index);
            }
            let updated = store.update(org, indexes.by_org.get(&org)).await?;
            indexes.by_org.insert(org, updated.clone());
            Ok(updated.index)
        });
        update.await.map_err(Error::internal)?
    }

    /// Starts to take in a commit that changed passages, so that the next search need not wait for that.
    pub(crate) fn index_soon(&self, org: OrgId) {
        if self.shared.indexes.by_org.contains_key(&org) {
            let store = self.clone();
            // No org is at this version. If it fails, that search meets the same error.
            tokio::spawn(async move { store.index(org, -1).await.ok() });
        }
    }

    async fn update(&self, org: OrgId, cached: Option<Cached>) -> Result<Cached> {
        let mut tx = self.begin_indexing(org).await?;
        let (version, changed) = tx.changes_since(cached.as_ref().map(|it| it.version)).await?;
        if let Some((cached, ids)) = cached.zip(changed) {
            let mut changes = BTreeMap::from_iter(ids.iter().map(|&id| (id, None)));
            changes.extend(tx.passages_with_ids(&ids).await?);
            drop(tx);
            return Ok(Cached {
                version,
                index: apply(Index::clone(&cached.index), changes).await?.into(),
            });
        }
        drop(tx);

        let mut index = Index::default();
        let mut after = i64::MIN;
        loop {
            // A transaction for each page lets other orgs' updates go between them.
            let page = self.begin_indexing(org).await?.passages_after(after).await?;
            let Some((&last, _)) = page.last_key_value() else {
                return Ok(Cached { version, index: index.into() });
            };
            after = last;
            index = apply(index, page).await?;
        }
    }
}

type Changes = BTreeMap<i64, Option<Passage>>;

async fn apply(mut index: Index, changes: Changes) -> Result<Index> {
    let applied = tokio::task::spawn_blocking(move || {
        index.apply(changes);
        index
    });
    applied.await.map_err(Error::internal)
}

fn by_id(rows: Vec<Row>) -> Changes {
    rows.into_iter().map(|row| (row.id, Some(row.into()))).collect()
}

impl OrgTx {
    /// Returns the present version, and the passages that changed after `known`, unless that is not on record.
    async fn changes_since(&mut self, known: Option<i64>) -> Result<(i64, Option<Vec<i64>>)> {
        let log = sqlx::query!(
            r#"SELECT c.index_version, l.earlier_version AS "earlier_version?", l.passage_ids FROM event_counters c
            LEFT JOIN index_changes l ON l.org_id = $1 AND l.version > $2
            WHERE c.org_id = $1 ORDER BY l.version LIMIT $3"#,
            self.org.0,
            known.unwrap_or(i64::MAX),
            MAX_CHANGES as i64 + 1
        );
        let log = log.fetch_all(self.db()).await?;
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
            r#"SELECT id, memory_id AS "memory_id: _", project_id AS "project_id: _", author_id AS "author_id: _", current,
                kind AS "kind: _", visibility AS "visibility: _", status AS "status: _", retired AS "retired: _", expires_at,
                model, length, terms, substr(bit_send(binary_quantize(embedding)), 5) AS signs
            FROM passages WHERE org_id = $1 AND id = ANY ($2)"#,
            self.org.0,
            ids
        );
        Ok(by_id(rows.fetch_all(self.db()).await?))
    }

    async fn passages_after(&mut self, after: i64) -> Result<Changes> {
        let rows = sqlx::query_as!(
            Row,
            r#"SELECT id, memory_id AS "memory_id: _", project_id AS "project_id: _", author_id AS "author_id: _", current,
                kind AS "kind: _", visibility AS "visibility: _", status AS "status: _", retired AS "retired: _", expires_at,
                model, length, terms, substr(bit_send(binary_quantize(embedding)), 5) AS signs
            FROM passages WHERE org_id = $1 AND id > $2 ORDER BY id LIMIT $3"#,
            self.org.0,
            after,
            Index::PAGE as i64
        );
        self.reuse_plans(false).await?;
        Ok(by_id(rows.fetch_all(self.db()).await?))
    }
}

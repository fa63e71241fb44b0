//! An HNSW index for each very large org, built in the background once a search has wanted it.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};
use tracing::instrument;

use moka::sync::Cache;
use sqlx::AssertSqlSafe;
use teamlore_core::{Result, id::OrgId, search::recall::Embedding, text::sha256};

use crate::{OrgTx, Store};

pub(crate) struct Known {
    is_ready: Cache<String, bool>,
    wanted: Mutex<BTreeMap<String, Wanted>>,
}

struct Wanted {
    org: OrgId,
    model: Arc<str>,
    dimensions: usize,
}

impl Default for Known {
    fn default() -> Self {
        Self {
            is_ready: Cache::builder()
                .max_capacity(10_000)
                .time_to_live(Duration::from_secs(60))
                .build(),
            wanted: Mutex::default(),
        }
    }
}

/// Returns the indexed expression. It casts `signs` to a fixed size, which an index needs and the
/// column lacks.
pub(crate) fn expression(dimensions: usize) -> String {
    format!("(signs::bit({dimensions}))")
}

fn prefix(org: OrgId) -> String {
    format!("vectors_{}_", org.0)
}

impl OrgTx {
    /// Returns whether the org has an HNSW index for this model. If so, sets up the next search for
    /// the `limit` closest passages to use it.
    pub(crate) async fn use_vector_index(
        &mut self,
        embedding: &Embedding,
        limit: usize,
    ) -> Result<bool> {
        let shared = self.shared.clone();
        let name = prefix(self.org) + &hex::encode(&sha256(&*embedding.model)[..4]);
        let is_ready = match shared.vector_indexes.is_ready.get(&name) {
            Some(known) => known,
            None => {
                let is_valid = sqlx::query_scalar!(
                    r#"SELECT EXISTS (SELECT FROM pg_index WHERE indexrelid = to_regclass($1) AND indisvalid) AS "any!""#,
                    name
                );
                let is_valid: bool = is_valid.fetch_one(self.db()).await?;
                shared.vector_indexes.is_ready.insert(name.clone(), is_valid);
                if !is_valid {
                    let mut wanted =
                        shared.vector_indexes.wanted.lock().unwrap_or_else(PoisonError::into_inner);
                    let model = Arc::clone(&embedding.model);
                    let dimensions = embedding.vector.len();
                    wanted.insert(name, Wanted { org: self.org, model, dimensions });
                }
                is_valid
            }
        };
        if is_ready {
            self.set(&[
                ("hnsw.ef_search", &limit.to_string()),
                ("hnsw.iterative_scan", "relaxed_order"),
            ])
            .await?;
        }
        Ok(is_ready)
    }
}

impl Store {
    /// Builds one index that a search has asked for, without blocking writes. It runs as the
    /// tables' owner, and reads no row back.
    #[instrument(level = "debug", skip_all)]
    pub async fn build_vector_index(&self) -> Result<()> {
        let known = &self.shared.vector_indexes;
        let Some((name, Wanted { org, model, dimensions })) =
            known.wanted.lock().unwrap_or_else(PoisonError::into_inner).pop_first()
        else {
            return Ok(());
        };
        // While another replica builds one, it looks like one that a crash left unfinished.
        let is_busy = sqlx::query_scalar!(
            r#"SELECT EXISTS (SELECT FROM pg_stat_progress_create_index WHERE relid = 'passages'::regclass) AS "any!""#
        );
        if is_busy.fetch_one(&self.pool).await? {
            return Ok(());
        }
        self.drop_vector_indexes(org, &name).await?;
        let create = sqlx::query_scalar!(
            r#"SELECT format('CREATE INDEX CONCURRENTLY IF NOT EXISTS %I ON passages USING hnsw (%s %s.bit_hamming_ops)
                 WHERE org_id = %s AND model = %L AND current', $1::text, $2::text, extnamespace::regnamespace, $3::bigint, $4::text) AS "statement!"
             FROM pg_extension WHERE extname = 'vector'"#,
            name,
            expression(dimensions),
            org.0,
            &*model
        );
        let create: String = create.fetch_one(&self.pool).await?;
        sqlx::raw_sql(AssertSqlSafe(create)).execute(&self.pool).await?;
        known.is_ready.invalidate(&name);
        Ok(())
    }

    /// Drops the org's vector indexes, except a finished one named `kept`.
    #[instrument(level = "debug", skip_all)]
    pub async fn drop_vector_indexes(&self, org: OrgId, kept: &str) -> Result<()> {
        let drops = sqlx::query_scalar!(
            r#"SELECT format('DROP INDEX CONCURRENTLY IF EXISTS %I', relname) AS "statement!"
            FROM pg_index JOIN pg_class c ON c.oid = indexrelid
            WHERE indrelid = 'passages'::regclass AND starts_with(relname, $1) AND NOT (relname = $2 AND indisvalid)"#,
            prefix(org),
            kept
        );
        let drops: Vec<String> = drops.fetch_all(&self.pool).await?;
        for statement in drops {
            sqlx::raw_sql(AssertSqlSafe(statement)).execute(&self.pool).await?;
        }
        Ok(())
    }
}

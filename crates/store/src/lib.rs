//! Every line of Teamlore's SQL, one module a subject.
//!
//! All tenant data is reached through a [`OrgTx`], which has entered an unprivileged role and one org.
//! Row-level security then decides what it sees, so queries here hold no visibility conditions.

mod activity;
mod archive;
mod code;
mod db;
mod graph;
mod identity;
mod memories;
mod projects;
mod review;
mod search;
mod sources;
mod tasks;

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use anyhow::Context;
use sqlx::{
    ConnectOptions, PgPool,
    postgres::{PgConnectOptions, PgPoolOptions},
};
use teamlore_core::{Code, Error, Result};

pub use self::{
    activity::usage::UsageEntry,
    archive::{Import, LEFT_OUT_OF_EXPORTS},
    code::{anchors::CheckedAnchor, failures::Resolution, notes::MergedNote},
    db::{
        idempotency::{Claim, SealedReply},
        jobs::{Job, Lease},
        journal::Effect,
        locks::Lock,
        transaction::{GlobalTx, OrgTx, Savepoint, WriteTx},
        viewer::Viewer,
    },
    identity::{
        accounts::Membership,
        orgs::Org,
        tickets::{Taken, Ticket},
    },
    memories::{VersionCause, Writer, purge::Copies},
    review::{
        decisions::LatestDecision,
        details::ReviewDetails,
        digest::Webhook,
        proposals::{EarlierProposal, Justification},
        queue::Waiting,
        votes::Subject,
    },
    search::{
        CandidateId, Holdings, KeywordCandidates, NeighbourQuery, Search, Size,
        passages::Unembedded, reembedding::Coverage, reindexing::OutdatedPassage,
    },
    sources::SourceFile,
};

#[derive(Clone, Debug)]
pub struct Options {
    pub max_connections: u32,
    /// Off for poolers that do not carry prepared statements between transactions.
    pub statement_cache: bool,
    /// Up to this many passages in scope are all scored; above it, search works from a shortlist.
    pub exact_scan_limit: i64,
    /// Run after the built-in migrations, to try one out on stored data.
    pub trial_migrations: Vec<sqlx::migrate::Migration>,
    /// The database has just been restored from a backup.
    pub is_restored: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            max_connections: 16,
            statement_cache: true,
            exact_scan_limit: 5_000,
            trial_migrations: Vec::new(),
            is_restored: false,
        }
    }
}

#[derive(Clone)]
pub struct Store {
    pool: PgPool,
    shared: Arc<Shared>,
}

struct Shared {
    tenant_role: String,
    search_path: String,
    exact_scan_limit: i64,
    statistics: search::Statistics,
    vector_indexes: search::vector_index::Known,
    queries: AtomicU64,
    /// Only keeps waiters off the pool; an advisory lock keeps replicas apart.
    write_permits: moka::sync::Cache<teamlore_core::id::OrgId, Arc<tokio::sync::Mutex<()>>>,
}

impl Store {
    /// Connects, checks pgvector, and brings the schema up to date.
    pub async fn open(url: &str, options: &Options) -> anyhow::Result<Self> {
        anyhow::ensure!(
            url.starts_with("postgres://") || url.starts_with("postgresql://"),
            "the database URL must start with postgres://"
        );
        let mut connection = url
            .parse::<PgConnectOptions>()
            .context("the database URL is not valid")?
            .application_name("teamlore")
            .extra_float_digits(None);
        if !options.statement_cache {
            connection = connection.statement_cache_capacity(0);
        }
        let first = tokio::time::timeout(Duration::from_secs(15), connection.connect()).await;
        let first = first.map_err(anyhow::Error::from).and_then(|first| Ok(first?));
        let first = first.with_context(|| {
            format!(
                "cannot connect to PostgreSQL at {}:{}",
                connection.get_host(),
                connection.get_port()
            )
        })?;
        let prepared = db::setup::prepare(first, &options.trial_migrations).await?;
        let shared = Shared {
            tenant_role: prepared.tenant_role,
            search_path: prepared.search_path,
            exact_scan_limit: options.exact_scan_limit,
            statistics: search::Statistics::default(),
            vector_indexes: search::vector_index::Known::default(),
            queries: AtomicU64::default(),
            write_permits: moka::sync::Cache::new(10_000),
        };
        let pool = PgPoolOptions::new()
            .max_connections(options.max_connections)
            .acquire_timeout(Duration::from_secs(10))
            .connect_lazy_with(connection);
        let store = Self { pool, shared: Arc::new(shared) };
        store.notice_restore(options.is_restored, chrono::Utc::now()).await?;
        Ok(store)
    }

    /// Returns how many queries have been sent inside transactions.
    pub fn queries(&self) -> u64 {
        self.shared.queries.load(Ordering::Relaxed)
    }

    pub fn connections_in_use(&self) -> usize {
        (self.pool.size() as usize).saturating_sub(self.pool.num_idle())
    }

    pub async fn ping(&self) -> Result<()> {
        sqlx::raw_sql("SELECT").execute(&self.pool).await?;
        Ok(())
    }

    pub async fn close(&self) {
        self.pool.close().await;
    }
}

/// Turns a violation of the named constraint into a conflict that says `detail`.
fn on_conflict(constraint: &str, detail: String) -> impl FnOnce(sqlx::Error) -> Error {
    move |error| match error.as_database_error().and_then(|error| error.constraint()) {
        Some(violated) if violated == constraint => Error::new(Code::AlreadyExists, detail),
        _ => error.into(),
    }
}

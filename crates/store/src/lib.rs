//! Every line of Teamlore's SQL, one module a subject.
//!
//! All tenant data is reached through an [`OrgTx`], which has entered an unprivileged role and one org.
//! Row-level security then decides what it sees, so queries here hold no visibility conditions.
//! Each subject borrows the transaction for its own few methods, as in `tx.plans().get(id)`.
//!
//! In `sqlx::query!`, an argument with `as _` is one whose type the macro does not check, such as an id.
//! A column named `"x!"` is never null, one named `"x?"` may be, and `"x: T"` is read as a `T`.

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
    ConnectOptions, PgConnection, PgPool,
    postgres::{PgConnectOptions, PgPoolOptions},
};
use teamlore_core::{Code, Error, Result};
pub use teamlore_index::Source;

pub use self::{
    activity::usage::UsageEntry,
    archive::{LEFT_OUT_OF_EXPORTS, OrgImport, TextToIndex},
    code::{
        anchors::{CheckedAnchor, CheckedCommit, Listed, ListingFacts},
        failures::{Resolution, WhichFailures},
        reported_files::{MergedItems, ReportedFile, ReportedRepository},
    },
    db::{
        idempotency::{Claim, SealedReply},
        jobs::{Job, Lease},
        journal::Effect,
        locks::Lock,
        org_filter::GLOBAL_TABLES,
        query::Order,
        sharding::Sharding,
        shares::OrgShares,
        transaction::{GlobalTx, OrgTx, Savepoint, WriteTx},
        viewer::Viewer,
    },
    identity::{
        accounts::{ConsoleSignIn, Membership},
        orgs::Org,
        tickets::{Taken, Ticket},
    },
    memories::{
        VersionCause, Writer,
        links::SourceLinks,
        purge::{Copies, OrphanedEntity},
    },
    review::{
        decisions::LatestDecision,
        details::ReviewDetails,
        digest::Webhook,
        proposals::{EarlierProposal, Justification},
        queue::Waiting,
        votes::Subject,
    },
    search::{
        CandidateId, Search, Shortlist, briefing::AnchorPaths, neighbours::NeighbourQuery,
        passages::Unembedded, reembedding::Coverage, reindexing::OutdatedPassage,
    },
    sources::{SourceFile, commits::Part},
};

const FIRST_CONNECTION_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Clone, Debug)]
pub struct Options {
    pub max_connections: u32,
    /// Off for poolers that do not carry prepared statements between transactions.
    pub statement_cache: bool,
    /// How much memory the search indexes of all orgs may take together.
    pub index_cache_megabytes: u64,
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
            index_cache_megabytes: 128,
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
    database: db::setup::Prepared,
    /// False if no statement stays prepared, or on Citus, which needs the org's id to make a plan.
    can_reuse_plans: bool,
    indexes: search::cache::Indexes,
    queries: AtomicU64,
    connection_shares: db::shares::ConnectionShares,
    /// Only keeps waiters off the pool; an advisory lock keeps replicas apart.
    write_permits: OrgShares,
}

impl Store {
    /// Connects, checks pgvector, and brings the schema up to date.
    pub async fn open(url: &str, options: &Options) -> anyhow::Result<Self> {
        let connect_options = connect_options(url, options.statement_cache)?;
        let first_connection = connect_first(&connect_options).await?;
        let database = db::setup::prepare(first_connection, &options.trial_migrations).await?;
        let vector_type = database.vector_type.clone();
        let pool = PgPoolOptions::new()
            .max_connections(options.max_connections)
            // `Store::begin_with` finds a dead connection without the round trip of a test.
            .test_before_acquire(false)
            .acquire_timeout(db::transaction::CONNECTION_TIMEOUT)
            .after_connect(move |connection, _| {
                Box::pin(db::setup::load_vector_type(connection, vector_type.clone()))
            })
            .connect_lazy_with(connect_options);
        let is_sharded = database.has_citus;
        let index_cache_bytes = options.index_cache_megabytes << 20;
        let shared = Shared {
            can_reuse_plans: options.statement_cache && !is_sharded,
            database,
            indexes: search::cache::Indexes::within(index_cache_bytes),
            queries: AtomicU64::default(),
            connection_shares: db::shares::ConnectionShares::of_pool(
                options.max_connections,
                is_sharded,
            ),
            write_permits: OrgShares::new(1),
        };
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
        self.begin_global(chrono::Utc::now()).await.map(drop)
    }

    pub async fn close(&self) {
        self.pool.close().await;
    }
}

fn connect_options(url: &str, statement_cache: bool) -> anyhow::Result<PgConnectOptions> {
    anyhow::ensure!(
        url.starts_with("postgres://") || url.starts_with("postgresql://"),
        "the database URL must start with postgres://"
    );
    let mut url = url.to_owned();
    // libpq reads `system` as the usual authorities, which are always trusted here. Like libpq,
    // then check the certificate.
    if url.contains("sslrootcert=system") {
        url = url.replace("sslrootcert=system", "sslmode=verify-full");
        // Of several modes, the last counts.
        url += "&sslmode=verify-full";
    }
    let options = url
        .parse::<PgConnectOptions>()
        .context("the database URL is not valid")?
        .application_name("teamlore")
        .extra_float_digits(None);
    Ok(if statement_cache { options } else { options.statement_cache_capacity(0) })
}

async fn connect_first(options: &PgConnectOptions) -> anyhow::Result<PgConnection> {
    let error = match tokio::time::timeout(FIRST_CONNECTION_TIMEOUT, options.connect()).await {
        Ok(Ok(connection)) => return Ok(connection),
        Ok(Err(failed)) => anyhow::Error::from(failed),
        Err(timed_out) => anyhow::Error::from(timed_out),
    };
    let (host, port) = (options.get_host(), options.get_port());
    let advice = certificate_advice(&format!("{error:#}"));
    Err(error.context(format!("cannot connect to PostgreSQL at {host}:{port}{advice}")))
}

/// The driver passes TLS faults on only as text.
fn certificate_advice(cause: &str) -> &'static str {
    if cause.contains("UnknownIssuer") {
        " (for a private certificate authority, add sslrootcert=FILE to the URL)"
    } else if cause.contains("UnsupportedCertVersion") {
        " (its certificate is of version 1, as the one that Citus makes is; give it one of version 3)"
    } else {
        ""
    }
}

/// Turns a violation of the named constraint into a conflict that says `detail`.
fn on_conflict(constraint: &str, detail: String) -> impl FnOnce(sqlx::Error) -> Error {
    // Citus names it only in the message, with the shard's number after it.
    move |error| match error.as_database_error() {
        Some(violation)
            if violation.is_unique_violation() && violation.message().contains(constraint) =>
        {
            Error::new(Code::AlreadyExists, detail)
        }
        _ => error.into(),
    }
}

//! What every area needs of the database: setup, transactions, locks, and building and reading statements.

mod backups;
pub(crate) mod events;
pub(crate) mod idempotency;
pub(crate) mod indexed;
pub(crate) mod isolation;
pub(crate) mod jobs;
pub(crate) mod journal;
pub(crate) mod locks;
pub(crate) mod migrations;
pub(crate) mod org_filter;
pub(crate) mod query;
pub(crate) mod quota;
pub(crate) mod restores;
pub(crate) mod rows;
pub(crate) mod setup;
pub(crate) mod sharding;
pub(crate) mod shares;
pub(crate) mod subject;
pub(crate) mod transaction;
pub(crate) mod viewer;

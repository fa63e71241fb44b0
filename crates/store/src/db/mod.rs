//! db

pub(crate) mod idempotency;
pub(crate) mod jobs;
pub(crate) mod locks;
pub(crate) mod migrations;
pub(crate) mod quota;
pub(crate) mod restores;
pub(crate) mod setup;
pub(crate) mod transaction;
pub(crate) mod viewer;

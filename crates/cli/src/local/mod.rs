//! What this machine knows without a server: the checkout's memory files, and the offline queue and copy.

pub mod changed_entries;
pub mod knowledge;
pub mod memory_files;
pub mod mending;
pub mod notes;
pub mod offline_queue;
pub mod remembering;
mod search;
mod snapshot;
mod store;

pub use self::store::{OfflineStore, is_down};

//! Operations on memories.

pub(crate) mod backlog;
mod browse;
pub(crate) mod changes;
mod edit;
pub(crate) mod feedback;
pub(crate) mod history;
pub(crate) mod links;
pub(crate) mod merge_authority;
pub(crate) mod merges;
pub(crate) mod neighbours;
mod new_file;
pub(crate) mod purge;
pub(crate) mod reconcile;
pub(crate) mod rejections;
mod remember;
mod retire;

pub(crate) use self::{
    browse::{browse, checksum, get, summary, templates},
    edit::{share, submit_revision},
    remember::{
        IfRejected, Learned, Linking, insert, live_duplicate, remember, remember_batch, store,
    },
    retire::{deprecate, forget, forget_by_id, restore, supersede},
};

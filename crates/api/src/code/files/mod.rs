//! Memory files and imported files: listing what the server has, taking in a report of the default
//! branch, and saying which files a checkout should write.

mod adding;
mod deleting;
mod editing;
mod imported;
mod listing;
pub(crate) mod notes;
mod report;
mod voting;

pub(crate) use self::{
    listing::list,
    report::{preview, report},
};

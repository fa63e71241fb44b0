//! Operations on conversations.

mod extract;
mod prepare;
mod reading;
mod sessions;

pub(crate) use self::{
    extract::extract,
    prepare::prepare,
    sessions::{get_session, list_sessions},
};

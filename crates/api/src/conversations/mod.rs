//! Operations on conversations.

mod extract;
mod prepare;
mod reading;
mod sessions;

pub(crate) use self::{extract::*, prepare::*, sessions::*};

//! Operations on memories.

mod browse;
mod change;
mod remember;
mod retire;

pub(crate) use self::{browse::*, change::*, remember::*, retire::*};

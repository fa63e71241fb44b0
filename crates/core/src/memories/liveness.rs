//! Whether a memory is still served. The SQL function `is_live` is this same rule, for queries.

use chrono::{DateTime, Utc};

use super::{Retired, Status};

/// Takes a memory's stored fields: expiry is worked out from `now`, since it is never stored.
pub fn is_live(
    status: Status,
    retired: Option<Retired>,
    expires_at: Option<DateTime<Utc>>,
    now: DateTime<Utc>,
) -> bool {
    status != Status::Rejected && retired.is_none() && expires_at.is_none_or(|end| end > now)
}

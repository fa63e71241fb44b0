//! The one error type, and its form on the wire.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use crate::text::secrets;
use crate::{apply, word_enum};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, for programs. These names are stable.
#[apply(word_enum)]
pub enum Code {
    InvalidInput,
    LimitExceeded,
    SecretDetected,
    Unauthenticated,
    InsufficientScope,
    Forbidden,
    NotFound,
    MethodNotAllowed,
    StaleVersion,
    InvalidState,
    AlreadyExists,
    AlreadyRejected,
    InProgress,
    BodyTooLarge,
    IdempotencyKeyReused,
    RateLimited,
    QuotaExceeded,
    Internal,
    Unavailable,
}

impl Code {
    pub fn http_status(self) -> u16 {
        match self {
            Self::InvalidInput | Self::LimitExceeded => 400,
            Self::Unauthenticated => 401,
            Self::InsufficientScope | Self::Forbidden | Self::QuotaExceeded => 403,
            Self::NotFound => 404,
            Self::MethodNotAllowed => 405,
            Self::StaleVersion
            | Self::InvalidState
            | Self::AlreadyExists
            | Self::AlreadyRejected
            | Self::InProgress => 409,
            Self::BodyTooLarge => 413,
            Self::SecretDetected | Self::IdempotencyKeyReused => 422,
            Self::RateLimited => 429,
            Self::Internal => 500,
            Self::Unavailable => 503,
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{detail}")]
pub struct Error {
    pub code: Code,
    detail: String,
    current: Option<Box<Value>>,
    /// The seconds after which it is worth trying again.
    pub retry_after: Option<u32>,
    /// Logged, never sent.
    #[source]
    cause: Option<Box<dyn std::error::Error + Send + Sync>>,
}

/// Fails unless the version that the caller `read` is still the `version`. The error holds `current`.
pub fn require_version(id: &str, version: i32, read: i32, current: &impl Serialize) -> Result<()> {
    if version == read {
        return Ok(());
    }
    let detail =
        format!("{id} is at version {version}, not {read}. Read it again, then give that version.");
    Err(Error::new(Code::StaleVersion, detail).with_current(current))
}

impl Error {
    /// Messages may quote the caller's input, so credentials are masked here, once.
    pub fn new(code: Code, detail: impl AsRef<str>) -> Self {
        Self {
            code,
            detail: secrets::mask(detail.as_ref()),
            current: None,
            retry_after: None,
            cause: None,
        }
    }

    pub fn invalid(detail: impl AsRef<str>) -> Self {
        Self::new(Code::InvalidInput, detail)
    }

    pub fn forbidden(detail: impl AsRef<str>) -> Self {
        Self::new(Code::Forbidden, detail)
    }

    pub fn not_found(detail: impl AsRef<str>) -> Self {
        Self::new(Code::NotFound, detail)
    }

    pub fn invalid_state(detail: impl AsRef<str>) -> Self {
        Self::new(Code::InvalidState, detail)
    }

    pub fn internal(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::new(Code::Internal, "The server failed. Try again; its log has the cause.")
            .caused_by(cause)
    }

    pub fn rate_limited(detail: impl AsRef<str>, wait: std::time::Duration) -> Self {
        Self {
            retry_after: Some(wait.as_secs_f64().ceil().max(1.0) as u32),
            ..Self::new(Code::RateLimited, detail)
        }
    }

    pub fn caused_by(mut self, cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        self.cause = Some(cause.into());
        self
    }

    /// Whether the request was at fault, and not the server or the database.
    pub fn is_refusal(&self) -> bool {
        self.code.http_status() < 500
    }

    /// Attaches the state that the request collided with, to save the caller a read.
    pub fn with_current(mut self, current: &impl Serialize) -> Self {
        self.current = serde_json::to_value(current).ok().map(Box::new);
        self
    }

    pub fn into_problem(self) -> Problem {
        Problem {
            title: self.code.to_string().replace('_', " "),
            status: self.code.http_status(),
            code: self.code,
            detail: self.detail,
            current: self.current.map(|current| *current),
        }
    }
}

impl From<serde_json::Error> for Error {
    fn from(cause: serde_json::Error) -> Self {
        Self::internal(cause)
    }
}

#[cfg(feature = "sqlx")]
impl From<sqlx::Error> for Error {
    fn from(cause: sqlx::Error) -> Self {
        match why_unavailable(&cause) {
            Some(detail) => Self::new(Code::Unavailable, detail).caused_by(cause),
            None => Self::internal(cause),
        }
    }
}

/// Says what is wrong with the database, or returns `None` if the fault is the server's own.
#[cfg(feature = "sqlx")]
fn why_unavailable(cause: &sqlx::Error) -> Option<&'static str> {
    // These are PostgreSQL's SQLSTATE codes.
    const DISK_FULL: &str = "53100";
    const READ_ONLY: &str = "25006";
    const DUPLICATE_STATEMENT: &str = "42P05";
    const UNKNOWN_STATEMENT: &str = "26000";

    let code = cause.as_database_error().and_then(|error| error.code());
    match code.as_deref() {
        Some(DISK_FULL) => Some("The database's disk is full. Its operator must free some space."),
        Some(READ_ONLY) => {
            Some("The database is read-only, as a standby is, or a hosted one that is full.")
        }
        Some(DUPLICATE_STATEMENT | UNKNOWN_STATEMENT) => Some(
            "The database's pooler loses prepared statements; set TEAMLORE_STATEMENT_CACHE=false",
        ),
        _ if is_transient(cause) => {
            Some("The database is busy or out of reach. Try again shortly.")
        }
        _ => None,
    }
}

/// Whether the same request may well succeed a moment later.
#[cfg(feature = "sqlx")]
fn is_transient(cause: &sqlx::Error) -> bool {
    const SQLSTATE_PREFIXES: [&str; 5] = [
        "08",    // The connection was lost.
        "40",    // The transaction was rolled back, as in a deadlock.
        "53",    // The database is out of resources.
        "57",    // It is shutting down, or cancelled the statement.
        "23503", // A row was deleted while this transaction came to refer to it.
    ];
    match cause {
        sqlx::Error::Io(_) | sqlx::Error::PoolTimedOut | sqlx::Error::PoolClosed => true,
        sqlx::Error::Database(error) => {
            let code = error.code().unwrap_or_default();
            // Citus has no code for a worker that fails in the middle of a transaction.
            error.message().starts_with("failure on connection")
                || SQLSTATE_PREFIXES.iter().any(|prefix| code.starts_with(prefix))
        }
        _ => false,
    }
}

/// An RFC 9457 problem.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    pub title: String,
    pub status: u16,
    pub code: Code,
    /// The cause, and what to do next.
    pub detail: String,
    /// On a 409, the state that the request collided with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Object>)]
    pub current: Option<Value>,
}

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

/// A stale version is answered with what is current.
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
        // SQLSTATE classes: lost connection, deadlock, out of resources, shutting down,
        // and a row that was deleted while this transaction came to refer to it.
        const PASSING: [&str; 5] = ["08", "40", "53", "57", "23503"];
        let passing = match &cause {
            sqlx::Error::Io(_) | sqlx::Error::PoolTimedOut | sqlx::Error::PoolClosed => true,
            sqlx::Error::Database(error) => {
                // Citus has no code for a worker that fails in the middle of a transaction.
                error.message().starts_with("failure on connection")
                    || error
                        .code()
                        .is_some_and(|code| PASSING.iter().any(|class| code.starts_with(class)))
            }
            _ => false,
        };
        let code = cause.as_database_error().and_then(|error| error.code());
        if code.as_deref() == Some("53100") {
            Self::new(
                Code::Unavailable,
                "The database's disk is full. Its operator must free some space.",
            )
            .caused_by(cause)
        } else if code.as_deref() == Some("25006") {
            Self::new(
                Code::Unavailable,
                "The database is read-only, as a standby is, or a hosted one that is full.",
            )
            .caused_by(cause)
        } else if code.is_some_and(|code| ["42P05", "26000"].contains(&code.as_ref())) {
            let detail = "The database's pooler loses prepared statements; set TEAMLORE_STATEMENT_CACHE=false";
            Self::new(Code::Unavailable, detail).caused_by(cause)
        } else if passing {
            Self::new(Code::Unavailable, "The database is busy or out of reach. Try again shortly.")
                .caused_by(cause)
        } else {
            Self::internal(cause)
        }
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

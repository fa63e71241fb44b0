//! What hooks have sent to agents unasked, and what that cost.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Result,
    access::Scope,
    id::MemoryId,
    limits,
    operation::{Effect, Method, Operation, Spec},
    projects::ProjectRef,
};
use crate::{apply, word_enum};

/// When a hook speaks.
#[apply(word_enum)]
pub enum SentAt {
    Start,
    Prompt,
    File,
    /// An edit matched a memory's `warn_on`.
    Warning,
    Failure,
    Stop,
}

impl SentAt {
    pub fn in_words(self) -> &'static str {
        match self {
            Self::Start => "at the start",
            Self::Prompt => "at a prompt",
            Self::File => "at a file",
            Self::Warning => "as a warning",
            Self::Failure => "at a failure",
            Self::Stop => "before stopping",
        }
    }
}

/// For hooks: add what an agent was sent unasked to the usage log.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct LogSent {
    pub project: Option<ProjectRef>,
    pub session: String,
    pub moment: SentAt,
    pub memory_ids: Vec<MemoryId>,
    pub tokens: u16,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Logged {}

impl Operation for LogSent {
    type Output = Logged;
    const SPEC: Spec = Spec {
        name: "log_sent",
        scope: Scope::Read,
        effect: Effect::Reads,
        method: Method::Post,
        path: "/v1/usage/hooks",
    };

    fn check(&mut self) -> Result<()> {
        limits::chars("session", self.session.as_str(), limits::NAME_CHARS)?;
        limits::items("memory_ids", &self.memory_ids, limits::LIST_ITEMS)
    }
}

/// Sum up what hooks have sent: in your own sessions, or with the `admin` scope in everyone's.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct HookReport {
    pub project: Option<ProjectRef>,
    /// How far back to look, from 1 to 3,650; default 30.
    pub days: Option<u32>,
}

impl HookReport {
    const DEFAULT_DAYS: u32 = 30;

    pub fn days(&self) -> u32 {
        self.days.unwrap_or(Self::DEFAULT_DAYS)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct HookUsage {
    pub days: u32,
    /// Those that were sent anything.
    pub sessions: i64,
    /// The mean over those sessions.
    pub tokens_per_session: i64,
    pub moments: Vec<MomentUsage>,
    /// The ten that were sent most often.
    pub most_sent: Vec<SentMemory>,
    /// The ten most sent of those that more members called not useful or wrong than useful.
    pub called_useless: Vec<SentMemory>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct MomentUsage {
    pub moment: SentAt,
    pub times: i64,
    pub tokens: i64,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct SentMemory {
    pub id: MemoryId,
    /// Its first 200 characters.
    pub content: String,
    pub times: i64,
    pub moments: Vec<SentAt>,
}

impl Operation for HookReport {
    type Output = HookUsage;
    const SPEC: Spec = Spec {
        name: "hook_report",
        scope: Scope::Read,
        effect: Effect::Reads,
        method: Method::Get,
        path: "/v1/usage/hooks",
    };

    fn check(&mut self) -> Result<()> {
        limits::within("days", self.days, 1..=3_650)
    }
}

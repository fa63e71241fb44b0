//! Readying a conversation for a model's next call.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Message, Reader, check_messages};
use crate::{
    Result,
    access::Scope,
    id::MemoryId,
    limits,
    memories::check_session,
    operation::{Effect, Method, Operation, Spec},
    projects::ProjectRef,
};

/// Add the persona and relevant memories to a conversation, and compact its oldest turns to fit a window.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Prepare {
    pub messages: Vec<Message>,
    /// The most tokens that the result may have.
    pub window: u32,
    /// The share of the window past which it compacts; default 0.8.
    pub threshold: Option<f64>,
    pub project: Option<ProjectRef>,
    /// The files that the conversation touches.
    #[serde(default)]
    pub paths: Vec<String>,
    /// Your label for this conversation.
    pub session: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct TokenUse {
    pub window: usize,
    /// Of the messages as they came.
    pub before: usize,
    pub system: usize,
    pub memory: usize,
    pub summary: usize,
    pub turns: usize,
    pub total: usize,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Prepared {
    /// Send these to the model. Pass them back next time, with the new turns.
    pub messages: Vec<Message>,
    pub tokens: TokenUse,
    pub memory_ids: Vec<MemoryId>,
    /// How many messages the summary replaces.
    pub compacted: usize,
    pub summarized_by: Option<Reader>,
}

impl Operation for Prepare {
    type Output = Prepared;
    const SPEC: Spec = Spec {
        name: "prepare",
        scope: Scope::Read,
        effect: Effect::Reads,
        method: Method::Post,
        path: "/v1/prepare",
    };

    fn check(&mut self) -> Result<()> {
        check_messages(&self.messages)?;
        limits::within("window", Some(self.window), 1..=10_000_000)?;
        limits::within("threshold", self.threshold, 0.1..=1.0)?;
        crate::text::paths::check_list("paths", &self.paths, limits::BRIEFING_PATHS)?;
        check_session(&mut self.session)
    }
}

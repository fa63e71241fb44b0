//! Editing and sharing memories.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use super::{Anchor, Kind, State, tidy_tags, tidy_when};
use crate::{
    Result,
    access::Scope,
    id::MemoryId,
    limits,
    memories::changes::Changed,
    operation::{Effect, Method, Operation, Spec},
    projects::ProjectRef,
    text::{secrets::screen_text, tidy},
};
use crate::{apply, word_enum};

/// What made a version. Events are named after it, as in `memory.confirmed`.
#[apply(word_enum)]
pub enum Change {
    Created,
    Edited,
    Confirmed,
    SentBack,
    Rejected,
    Forgotten,
    Restored,
    Reverted,
    Deprecated,
    Superseded,
    Merged,
    Unmerged,
    Shared,
    Rechecked,
    Reanchored,
    Purged,
}

/// Trims an optional note, turns a blank one into `None`, and checks its length.
pub(crate) fn check_note(field: &str, note: &mut Option<String>) -> Result<()> {
    *note = tidy(note.take());
    limits::chars(field, note.as_deref(), limits::NOTE_CHARS)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum OptionalField {
    Title,
    Context,
    SourceRef,
    Session,
    ExpiresAt,
    WarnOn,
}

/// Change the given fields of a memory. For a confirmed one, this proposes the change.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Revise {
    pub id: MemoryId,
    /// The version you read.
    pub version: i32,
    pub content: Option<String>,
    pub kind: Option<Kind>,
    pub title: Option<String>,
    pub context: Option<String>,
    pub tags: Option<Vec<String>>,
    pub importance: Option<i16>,
    /// Move it to this project, or with `*` to the whole org.
    pub project: Option<ProjectRef>,
    pub source_ref: Option<String>,
    pub session: Option<String>,
    pub anchors: Option<Vec<Anchor>>,
    #[schema(value_type = Option<Object>)]
    pub attributes: Option<Map<String, Value>>,
    pub pinned: Option<bool>,
    pub expires_at: Option<DateTime<Utc>>,
    pub when: Option<Vec<String>>,
    pub warn_on: Option<String>,
    /// Fields to unset. Over REST, `null` does the same.
    #[serde(default)]
    pub clear: Vec<OptionalField>,
    pub reason: Option<String>,
    /// What shows it, such as a commit or a log line.
    pub evidence: Option<String>,
    /// Also approve the new version. Needs the `review` scope.
    #[serde(default)]
    pub confirm: bool,
}

impl Revise {
    /// `state` with every field but the project changed as asked.
    pub fn apply(&self, state: &State) -> Result<State> {
        let is_cleared = |field| self.clear.contains(&field);
        let text = |field, new: &Option<String>, old: &Option<String>| {
            if is_cleared(field) { None } else { tidy(new.clone().or(old.clone())) }
        };
        let expires_at = if is_cleared(OptionalField::ExpiresAt) {
            None
        } else {
            self.expires_at.or(state.expires_at)
        };
        // A pattern is not trimmed as the texts are, since its spaces are part of what it matches.
        let warn_on = match self.warn_on.as_ref().or(state.warn_on.as_ref()) {
            Some(pattern) if pattern.trim().is_empty() || is_cleared(OptionalField::WarnOn) => None,
            pattern => pattern.cloned(),
        };
        let revised = State {
            content: self.content.as_ref().unwrap_or(&state.content).clone(),
            kind: self.kind.unwrap_or(state.kind),
            title: text(OptionalField::Title, &self.title, &state.title),
            context: text(OptionalField::Context, &self.context, &state.context),
            tags: self.tags.as_ref().unwrap_or(&state.tags).clone(),
            importance: self.importance.unwrap_or(state.importance),
            source_ref: text(OptionalField::SourceRef, &self.source_ref, &state.source_ref),
            session: text(OptionalField::Session, &self.session, &state.session),
            anchors: self.anchors.as_ref().unwrap_or(&state.anchors).clone(),
            attributes: self.attributes.as_ref().unwrap_or(&state.attributes).clone(),
            pinned: self.pinned.unwrap_or(state.pinned),
            expires_at,
            when: self.when.as_deref().map_or_else(|| state.when.clone(), tidy_when),
            warn_on,
            ..state.clone()
        };
        revised.check()?;
        Ok(revised)
    }
}

impl Operation for Revise {
    type Output = Changed;
    const SPEC: Spec = Spec {
        name: "revise",
        scope: Scope::Write,
        effect: Effect::Writes,
        method: Method::Patch,
        path: "/v1/memories/{id}",
    };
    const STATUSES: &'static [u16] = Changed::STATUSES;

    fn check(&mut self) -> Result<()> {
        self.tags = self.tags.as_deref().map(tidy_tags).transpose()?;
        limits::chars("content", self.content.as_deref(), limits::DOCUMENT_CHARS)?;
        check_note("evidence", &mut self.evidence)?;
        check_note("reason", &mut self.reason)
    }

    fn status(output: &Changed) -> u16 {
        output.status()
    }

    fn scope_for_input(&self) -> Option<Scope> {
        self.confirm.then_some(Scope::Review)
    }
}

/// Share one of your private memories with the team, as a draft.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Share {
    pub id: MemoryId,
    /// The version you read.
    pub version: i32,
    /// Move it to this project too, or with `*` to the whole org.
    pub project: Option<ProjectRef>,
}

impl Operation for Share {
    type Output = Changed;
    const SPEC: Spec = Spec {
        name: "share",
        scope: Scope::Write,
        effect: Effect::Writes,
        method: Method::Post,
        path: "/v1/memories/{id}/share",
    };
}

/// Checks a session's label, and screens it for credentials. The parser screens only the input of
/// writes, but reads store the label too, in the usage log.
pub fn check_session(label: &mut Option<String>) -> Result<()> {
    *label = tidy(label.take());
    limits::chars("session", label.as_deref(), limits::NAME_CHARS)?;
    screen_text(label.as_deref().unwrap_or_default(), "session")
}

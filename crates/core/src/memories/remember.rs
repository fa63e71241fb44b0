//! Storing new memories.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

use super::{
    Anchor, FileWish, GitHead, Kind, Memory, NewFile, Retired, State, Status, Template, Visibility,
    tidy_tags, tidy_when,
};
use crate::{
    Problem, Result,
    access::Scope,
    id::{MemoryId, ProposalId},
    limits,
    operation::{Effect, Method, Operation, Spec},
    projects::{ProjectRef, Slug},
    text::{paths, shorten, tidy},
};

/// A memory's importance unless its author says otherwise.
pub const DEFAULT_IMPORTANCE: i16 = 5;
/// An anchor that quotes more lines than this gets a warning.
const LONG_QUOTE_LINES: usize = 3;

/// Store one self-contained fact as a draft for a person to confirm. Never include credentials.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Remember {
    /// Markdown. Say what is so, and why.
    pub content: String,
    pub kind: Option<Kind>,
    pub title: Option<String>,
    /// What you were doing.
    pub context: Option<String>,
    #[serde(default)]
    pub tags: Vec<String>,
    /// 1 to 10; default 5.
    pub importance: Option<i16>,
    pub project: Option<ProjectRef>,
    /// A URL or commit.
    pub source_ref: Option<String>,
    /// Your label for this conversation.
    pub session: Option<String>,
    /// The code it is about.
    #[serde(default)]
    pub anchors: Vec<Anchor>,
    /// Up to 3 lines: what a teammate would ask or see when they need it.
    #[serde(default)]
    pub when: Vec<String>,
    /// A regex for an added line that repeats the mistake.
    pub warn_on: Option<String>,
    /// Your git branch.
    pub branch: Option<String>,
    /// The commit that you have checked out.
    pub commit: Option<String>,
    /// Its anchors hold on the default branch too.
    #[serde(default)]
    pub on_default_branch: bool,
    /// What only one kind has, such as a snippet's `language`.
    #[serde(default)]
    #[schema(value_type = Object)]
    pub attributes: Map<String, Value>,
    pub visibility: Option<Visibility>,
    #[serde(default)]
    pub pinned: bool,
    pub expires_at: Option<DateTime<Utc>>,
    /// A preset of kind and tags: `adr`, `bug`, `workaround`, `perf`, `security`, `api`, or a kind.
    pub template: Option<String>,
    /// The document or other memory that it was drawn from.
    pub derived_from: Option<MemoryId>,
    /// Ids of memories that this replaces, once it is confirmed.
    #[serde(default)]
    pub supersedes: Vec<MemoryId>,
    /// Store it although the same text was rejected. Needs the `review` scope.
    #[serde(default)]
    pub override_rejection: bool,
    /// `now` returns its file for `.teamlore/memory/`, and `never` keeps it out of the repository.
    pub file: Option<FileWish>,
    /// What `check` had to change, for the reply.
    #[serde(skip)]
    pub warnings: Vec<String>,
}

impl Remember {
    /// Where in git it was learned, if the caller's checkout is at `head`.
    pub fn learned_at(&self, head: &GitHead) -> GitHead {
        // The checkout's commit says nothing about another branch.
        if self.branch.is_some() && self.branch != head.branch {
            return GitHead { branch: self.branch.clone(), commit: self.commit.clone() };
        }
        GitHead { branch: head.branch.clone(), commit: self.commit.clone().or(head.commit.clone()) }
    }

    /// The first version, not yet placed in a project.
    pub fn draft(&self) -> State {
        State {
            content: self.content.clone(),
            title: tidy(self.title.clone()),
            kind: self.kind.unwrap_or_default(),
            status: Status::Draft,
            retired: None,
            superseded_by: None,
            project: None,
            project_id: None,
            visibility: self.visibility.unwrap_or_default(),
            context: tidy(self.context.clone()),
            tags: self.tags.clone(),
            importance: self.importance.unwrap_or(DEFAULT_IMPORTANCE),
            source_ref: tidy(self.source_ref.clone()),
            session: tidy(self.session.clone()),
            anchors: self.anchors.clone(),
            attributes: self.attributes.clone(),
            pinned: self.pinned,
            expires_at: self.expires_at,
            when: tidy_when(&self.when),
            warn_on: self.warn_on.clone().filter(|pattern| !pattern.trim().is_empty()),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Remembered {
    pub id: MemoryId,
    pub status: Status,
    pub version: i32,
    pub kind: Kind,
    /// Where it went; null is the whole org.
    pub project: Option<Slug>,
    pub visibility: Visibility,
    pub retired: Option<Retired>,
    pub created_at: DateTime<Utc>,
    /// The same text was already stored, and this is that memory, unchanged.
    pub existed: bool,
    /// It reads like an order to an agent to drop its instructions; the reviewer is told.
    pub flagged: bool,
    /// Keyword search finds it now; search by meaning will once it is embedded.
    pub embedding_pending: bool,
    /// The few live memories that this may replace or repeat.
    #[serde(default)]
    pub candidates: Vec<Neighbour>,
    /// What to call about the candidates.
    #[serde(default)]
    pub next_step: Option<String>,
    /// Close memories, rejected and retired ones too.
    #[serde(default)]
    pub similar: Vec<Neighbour>,
    /// Live memories that say otherwise. Both are marked until a reviewer settles it.
    #[serde(default)]
    pub conflicts: Vec<Neighbour>,
    /// One for each memory that it would supersede.
    #[serde(default)]
    pub proposals: Vec<ProposalId>,
    /// With `file: now`, what to write, if it is a team draft of the `Teamlore-Project` header's project.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<NewFile>,
    /// What is amiss with its anchors, and what a memory that existed did not take.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

impl Remembered {
    pub fn of(memory: Memory) -> Self {
        Self {
            id: memory.id,
            status: memory.state.status,
            version: memory.version,
            kind: memory.state.kind,
            project: memory.state.project,
            visibility: memory.state.visibility,
            retired: memory.state.retired,
            created_at: memory.created_at,
            existed: false,
            flagged: memory.flagged,
            embedding_pending: false,
            candidates: Vec::new(),
            next_step: None,
            similar: Vec::new(),
            conflicts: Vec::new(),
            proposals: Vec::new(),
            file: None,
            warnings: Vec::new(),
        }
    }
}

/// A memory shown beside another.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Neighbour {
    pub id: MemoryId,
    pub version: i32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// Its first 300 characters.
    pub content: String,
    /// Of their embeddings, from about 0 to 1 for any model. Close texts can still disagree.
    pub similarity: Option<f64>,
    pub status: Status,
    pub retired: Option<Retired>,
    pub project: Option<Slug>,
    /// Why it was rejected or retired, or how it conflicts.
    pub reason: Option<String>,
    pub created_at: DateTime<Utc>,
}

impl Neighbour {
    /// Returns its text after its title, since a title such as "Never" reverses what the text says.
    pub fn titled(&self) -> String {
        match &self.title {
            Some(title) => format!("{title}: {}", self.content),
            None => self.content.clone(),
        }
    }

    pub fn of(memory: &Memory, similarity: Option<f64>, reason: Option<String>) -> Self {
        Self {
            id: memory.id.clone(),
            version: memory.version,
            title: memory.state.title.clone(),
            content: shorten(&memory.state.content, super::Preview::CHARS),
            similarity,
            status: memory.state.status,
            retired: memory.state.retired,
            project: memory.state.project.clone(),
            reason,
            created_at: memory.created_at,
        }
    }
}

impl Operation for Remember {
    type Output = Remembered;
    const SPEC: Spec = Spec {
        name: "remember",
        scope: Scope::Write,
        effect: Effect::Writes,
        method: Method::Post,
        path: "/v1/memories",
    };
    const STATUSES: &'static [u16] = &[201, 200];
    const IS_REPEATABLE: bool = true;

    fn check(&mut self) -> Result<()> {
        if let Some(name) = tidy(self.template.take()) {
            let template = Template::named(&name)?;
            self.kind.get_or_insert(template.kind);
            self.tags.extend(template.tags);
        }
        self.tags = tidy_tags(&self.tags)?;
        for anchor in &mut self.anchors {
            // Line numbers go out of date, and only a client can turn them into a quote.
            let (path, lines) = paths::split_lines(anchor.path.trim());
            if lines.is_some() && anchor.quote.is_none() {
                self.warnings.push(format!(
                    "The server cannot read the lines of `{}`, so the anchor is the whole file. \
                     `revise` it with those lines as its `quote`.",
                    anchor.path
                ));
            }
            anchor.path = path.into();
            let quoted_lines =
                anchor.quote.as_ref().map_or(0, |quote| quote.trim().lines().count());
            if quoted_lines > LONG_QUOTE_LINES {
                self.warnings.push(format!(
                    "The quote in {0} is long, so any change there will put this in doubt. \
                     If it is about a function, type or setting, anchor it to `{0}#NAME` instead.",
                    anchor.path
                ));
            }
        }
        let mut head = GitHead { branch: self.branch.take(), commit: self.commit.take() };
        head.check()?;
        self.branch = head.branch;
        self.commit = head.commit;
        limits::items("supersedes", &self.supersedes, limits::SUPERSEDED)?;
        self.draft().check()
    }

    fn status(output: &Remembered) -> u16 {
        if output.existed { 200 } else { 201 }
    }

    fn scope_for_input(&self) -> Option<Scope> {
        self.override_rejection.then_some(Scope::Review)
    }
}

/// Store up to 500 memories. Each succeeds or fails on its own.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct RememberBatch {
    #[schema(value_type = Vec<Remember>)]
    pub items: Vec<Value>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct BatchResults {
    /// One for each item, in order.
    pub results: Vec<BatchResult>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(untagged)]
pub enum BatchResult {
    Stored(Remembered),
    Failed { error: Problem },
}

impl Operation for RememberBatch {
    type Output = BatchResults;
    const SPEC: Spec = Spec {
        name: "remember_batch",
        scope: Scope::Write,
        effect: Effect::Writes,
        method: Method::Post,
        path: "/v1/memories/batch",
    };
    const ITEMS_FAIL_ALONE: bool = true;
    const IS_REPEATABLE: bool = true;

    fn check(&mut self) -> Result<()> {
        limits::items("items", &self.items, limits::BATCH_ITEMS)
    }
}

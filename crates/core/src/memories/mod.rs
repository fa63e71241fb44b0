//! Memories: the one shape that all knowledge takes.

mod anchor;
mod branch;
mod browse;
pub mod changes;
mod edit;
pub mod feedback;
mod fields;
mod file;
mod filter;
pub mod history;
pub mod links;
mod liveness;
pub mod merges;
pub mod reconcile;
mod remember;
mod retire;
mod whole;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::ToSchema;

pub(crate) use self::edit::check_note;
pub use self::{
    anchor::{Anchor, Missing, Stale},
    branch::{GitHead, check_branch, check_commit, is_branch_only},
    browse::{BrowseMemory, GetMemory, ListTemplates, MemorySummary, Preview, Summary},
    edit::{Change, OptionalField, Revise, Share, check_session},
    fields::{
        Category, Kind, Retired, Status, Template, Visibility, compile_warn_on, tidy_tags,
        tidy_when,
    },
    file::{FileWish, NewFile},
    filter::{Filter, Liveness, ProjectScope, check_attribute_filter},
    liveness::is_live,
    remember::{
        BatchResult, BatchResults, DEFAULT_IMPORTANCE, Neighbour, Remember, RememberBatch,
        Remembered,
    },
    retire::{Deprecate, Forget, ForgetMemory, Forgetting, Restore, Supersede},
    whole::WholeMemory,
};
use crate::{
    Error, Result,
    id::{KeyId, MemberId, MemoryId, ProjectId},
    limits,
    memories::feedback::{NEUTRAL_CONFIDENCE, Tally, Tier},
    projects::{Project, Slug},
    text::{injection, paths, sha256},
};

/// Everything about a memory that can change. Each version is one of these.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct State {
    /// Markdown.
    pub content: String,
    pub title: Option<String>,
    pub kind: Kind,
    pub status: Status,
    /// Why it is no longer served; null while it is.
    pub retired: Option<Retired>,
    pub superseded_by: Option<MemoryId>,
    /// Null is the whole org.
    pub project: Option<Slug>,
    pub project_id: Option<ProjectId>,
    pub visibility: Visibility,
    /// What the author was doing.
    pub context: Option<String>,
    pub tags: Vec<String>,
    pub importance: i16,
    pub source_ref: Option<String>,
    pub session: Option<String>,
    pub anchors: Vec<Anchor>,
    #[schema(value_type = Object)]
    pub attributes: Map<String, Value>,
    pub pinned: bool,
    pub expires_at: Option<DateTime<Utc>>,
    /// What a teammate would ask or see when they need it. It is searched, and not briefed.
    #[serde(default)]
    pub when: Vec<String>,
    /// A regular expression for a line that repeats the mistake.
    pub warn_on: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Memory {
    pub id: MemoryId,
    pub version: i32,
    #[serde(flatten)]
    pub state: State,
    /// `content` is only the start of a long text, or long `attributes` are left out; read the memory by id for all of it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub excerpt: bool,
    /// It reads like an order to an agent to drop its instructions.
    pub flagged: bool,
    pub author: Author,
    /// The git branch that it was learned on.
    pub branch: Option<String>,
    /// The commit that was checked out then.
    pub commit: Option<String>,
    /// Its anchors have never held on the default branch, so other branches' briefings leave it out.
    #[serde(default)]
    pub branch_only: bool,
    /// Who last changed its words, if not the author.
    pub editor: Option<MemberId>,
    pub created_at: DateTime<Utc>,
    pub updated_at: DateTime<Utc>,
    /// When a recall last returned it.
    pub last_seen_at: Option<DateTime<Utc>>,
    pub recall_count: i64,
    pub tier: Tier,
    /// How many reviewers approved it as it stands.
    pub approvals: i16,
    pub feedback: Tally,
    /// From 0 to 1, by approvals, feedback and age.
    pub confidence: f64,
    /// Live memories that say otherwise, until a reviewer settles it.
    pub conflicts_with: Vec<MemoryId>,
    /// Null while its anchors hold.
    pub stale: Option<Stale>,
    /// What confirming it will retire.
    pub supersedes: Vec<MemoryId>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Author {
    pub member: MemberId,
    pub name: String,
    pub credential: Option<KeyId>,
    /// The program that made the request, as it named itself.
    pub client: Option<String>,
}

/// Whether any string in an attribute reads like an order to an agent to drop its instructions.
/// It looks at every depth, because a skill keeps its front matter and files there.
fn holds_an_order(value: &Value) -> bool {
    match value {
        Value::String(text) => injection::reads_like_an_order(text),
        Value::Array(items) => items.iter().any(holds_an_order),
        Value::Object(fields) => fields.values().any(holds_an_order),
        _ => false,
    }
}

/// Equal for texts that differ only in line endings and surrounding space.
pub fn content_hash(content: &str) -> Vec<u8> {
    sha256(content.trim().replace("\r\n", "\n"))
}

impl State {
    /// Whether it was live when it was read. This needs no clock, because the store sets `retired`
    /// to `Expired` when it reads a memory that is past its `expires_at`.
    pub fn is_live(&self) -> bool {
        self.status != Status::Rejected && self.retired.is_none()
    }

    /// Whether it is live at `now`. Use this for a state that may have expired since it was read.
    pub fn is_live_at(&self, now: DateTime<Utc>) -> bool {
        is_live(self.status, self.retired, self.expires_at, now)
    }

    pub fn is_private(&self) -> bool {
        self.visibility == Visibility::Private
    }

    /// Its anchors, less those that a report made from paths in its text.
    pub fn chosen_anchors(&self) -> Vec<Anchor> {
        let is_mention = |anchor: &Anchor| {
            anchor.quote.is_none() && paths::mentioned(&self.content).contains(&anchor.path)
        };
        self.anchors.iter().filter(|anchor| !is_mention(anchor)).cloned().collect()
    }

    /// A persona's priority, which is kept in its attributes. It is 0 if none is set.
    pub fn priority(&self) -> i64 {
        self.attributes.get("priority").and_then(Value::as_i64).unwrap_or(0)
    }

    pub fn move_to(&mut self, project: Option<&Project>) {
        self.project = project.map(|project| project.slug.clone());
        self.project_id = project.map(|project| project.id.clone());
    }

    /// Returns this state with the text, kind, tags, anchors and other details of `earlier`, as a
    /// revert needs. Only its status, retirement, project, visibility and expiry stay as they are.
    pub fn reverted_to(&self, earlier: Self) -> Self {
        Self {
            status: self.status,
            retired: self.retired,
            superseded_by: self.superseded_by.clone(),
            project: self.project.clone(),
            project_id: self.project_id.clone(),
            visibility: self.visibility,
            // An old date would retire it at once.
            expires_at: self.expires_at,
            ..earlier
        }
    }

    /// What is left of it after a purge.
    pub fn tombstone(&self) -> Self {
        let blank = self.reverted_to(Remember::default().draft());
        Self { retired: Some(Retired::Purged), superseded_by: None, expires_at: None, ..blank }
    }

    /// Whether any of its texts reads like an order to an agent to drop its instructions.
    pub fn reads_like_an_order(&self) -> bool {
        let quotes = self.anchors.iter().filter_map(|anchor| anchor.quote.as_ref());
        let mut texts = std::iter::once(&self.content)
            .chain(&self.title)
            .chain(&self.context)
            .chain(&self.when)
            .chain(quotes);
        texts.any(|text| injection::reads_like_an_order(text))
            || self.attributes.values().any(holds_an_order)
    }

    /// Words beside the content that keyword search also finds it by.
    pub fn labels(&self) -> String {
        let paths = self.anchors.iter().map(|anchor| &anchor.path);
        let labels: Vec<&str> =
            self.tags.iter().chain(paths).chain(&self.context).map(String::as_str).collect();
        labels.join("\n")
    }

    /// Whether the two say the same to an agent. A skill's scripts are among its attributes.
    pub fn is_worded_like(&self, other: &Self) -> bool {
        self.content == other.content
            && self.title == other.title
            && self.context == other.context
            && self.attributes == other.attributes
            && self.when == other.when
            && self.warn_on == other.warn_on
    }

    /// Whether the two are cut into the same passages.
    pub fn is_indexed_like(&self, other: &Self) -> bool {
        self.content == other.content && self.title == other.title && self.when == other.when
    }

    pub fn check(&self) -> Result<()> {
        limits::filled("content", &self.content, self.kind.content_limit())?;
        limits::chars("title", self.title.as_deref(), limits::TITLE_CHARS)?;
        limits::chars("context", self.context.as_deref(), limits::NOTE_CHARS)?;
        limits::chars("source_ref", self.source_ref.as_deref(), limits::NOTE_CHARS)?;
        limits::chars("session", self.session.as_deref(), limits::NAME_CHARS)?;
        limits::within("importance", Some(self.importance), 1..=10)?;
        limits::items("tags", &self.tags, limits::TAGS)?;
        for tag in &self.tags {
            limits::chars("tags[]", tag.as_str(), limits::TAG_CHARS)?;
        }
        limits::items("when", &self.when, limits::WHEN_LINES)?;
        for line in &self.when {
            limits::chars("when[]", line.as_str(), limits::TITLE_CHARS)?;
        }
        if let Some(pattern) = &self.warn_on {
            compile_warn_on(pattern)?;
        }
        limits::items("anchors", &self.anchors, limits::ANCHORS)?;
        self.anchors.iter().try_for_each(Anchor::check)?;
        if self.kind == Kind::Persona
            && self.attributes.get("priority").is_some_and(|priority| !priority.is_i64())
        {
            return Err(Error::invalid(
                "A persona's `attributes.priority` must be a whole number.",
            ));
        }
        let attributes = serde_json::to_string(&self.attributes)?;
        limits::chars("attributes", attributes.as_str(), self.kind.content_limit())
    }
}

impl Memory {
    /// A memory that no server has. It is searched as a confirmed one is, since the team trusts its files.
    pub fn from_file(id: MemoryId, state: State, modified_at: DateTime<Utc>) -> Self {
        Self {
            id,
            version: 1,
            excerpt: false,
            flagged: state.reads_like_an_order(),
            state: State { status: Status::Confirmed, ..state },
            author: Author {
                member: MemberId::derived_from(""),
                name: "this checkout".into(),
                credential: None,
                client: None,
            },
            branch: None,
            commit: None,
            branch_only: false,
            editor: None,
            created_at: modified_at,
            updated_at: modified_at,
            last_seen_at: None,
            recall_count: 0,
            tier: Tier::Hot,
            approvals: 0,
            feedback: Tally::default(),
            // Confidence comes from approvals and feedback, not from the status, and a file has neither.
            confidence: NEUTRAL_CONFIDENCE,
            conflicts_with: Vec::new(),
            stale: None,
            supersedes: Vec::new(),
        }
    }

    /// Returns its branch, if it holds only there and the caller is on another.
    pub fn other_branch(&self, callers_branch: Option<&str>) -> Option<&str> {
        let branch = self.branch.as_deref()?;
        if self.branch_only && Some(branch) != callers_branch { Some(branch) } else { None }
    }

    /// Whether this is a project's draft and `other` a confirmed org-wide memory, both the team's.
    /// A reviewer who keeps this one over `other` then makes an exception for that project alone:
    /// `other` is not retired, and still holds in every other project.
    pub fn is_exception_to(&self, other: &Self) -> bool {
        let own = &self.state;
        let other = &other.state;
        own.status == Status::Draft
            && other.status == Status::Confirmed
            && own.project.is_some()
            && other.project.is_none()
            && !own.is_private()
            && !other.is_private()
    }

    /// Whether it is of a kind that holds one piece of knowledge, rather than a whole text.
    pub fn is_short(&self) -> bool {
        self.state.kind.content_limit() == limits::CONTENT_CHARS
    }

    pub fn require_version(&self, version_read: i32) -> Result<()> {
        crate::require_version(self.id.as_str(), self.version, version_read, self)
    }

    pub fn require_live(&self) -> Result<()> {
        let detail = match (self.state.status, self.state.retired) {
            (_, Some(Retired::Purged)) => format!("{} was purged, which is final.", self.id),
            (Status::Rejected, _) => {
                format!("{} was rejected. A reviewer can store its text again.", self.id)
            }
            (_, Some(retired)) => format!("{} is {retired}; restore it first.", self.id),
            _ => return Ok(()),
        };
        Err(Error::invalid_state(detail).with_current(self))
    }
}

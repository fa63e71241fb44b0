//! What a pipeline asks about a project's anchors, and what it reports back.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{
    Error, Result,
    access::Scope,
    id::{MemoryId, ProposalId},
    limits,
    memories::{
        Anchor, Kind, Missing, Status, Visibility, changes::Changed, check_branch, check_commit,
        check_note,
    },
    operation::{Effect, Method, Operation, Spec},
    projects::ProjectRef,
    text::{paths, secrets},
};
use crate::{apply, word_enum};

pub const MAX_RESULTS: usize = 40_000;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct BrokenAnchor {
    pub anchor: Anchor,
    /// The lines that the change put in the quote's place.
    pub now: Option<String>,
}

/// An open proposal that would change a memory.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Proposed {
    pub id: ProposalId,
    pub retires: bool,
    /// The git branch that it was made on.
    pub branch: Option<String>,
    pub anchors: Vec<Anchor>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Anchored {
    pub id: MemoryId,
    pub status: Status,
    pub visibility: Visibility,
    pub kind: Kind,
    pub title: Option<String>,
    /// Its first 1,000 characters.
    pub content: String,
    pub anchors: Vec<Anchor>,
    /// The keys of those that have been seen on the default branch.
    pub seen: Vec<String>,
    /// What could be paths in its text.
    pub mentions: Vec<String>,
    pub proposals: Vec<Proposed>,
    pub warn_on: Option<String>,
    /// Its file in the repository.
    pub file: Option<String>,
}

impl Anchored {
    /// Its text under its title, which may turn an order into a ban.
    pub fn titled(&self) -> String {
        match &self.title {
            Some(title) => format!("{title}: {}", self.content),
            None => self.content.clone(),
        }
    }
}

/// List a project's live memories that have anchors or mention paths, for `teamlore check`.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct ListAnchors {
    pub project: Option<ProjectRef>,
    /// Only these memories.
    #[serde(default)]
    pub ids: Vec<MemoryId>,
    /// Only those that may be anchored to one of these files.
    #[serde(default)]
    pub paths: Vec<String>,
    /// Only the confirmed ones that have a `warn_on`.
    #[serde(default)]
    pub only_warning: bool,
    /// The files that have changed since the last report. In a large project, only what may stand otherwise now is then listed.
    pub changed_paths: Option<Vec<String>>,
    pub cursor: Option<String>,
    pub limit: Option<u32>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct AnchorList {
    /// The commit of the latest report.
    pub checked_commit: Option<String>,
    /// The imported files that are followed, unless `ids` is given.
    #[serde(default)]
    pub imported_files: Vec<String>,
    /// For the report's `checked_event`.
    #[serde(default)]
    pub last_event: i64,
    /// It leaves out the anchors that stand as they did at the last report.
    #[serde(default)]
    pub is_partial: bool,
    pub items: Vec<Anchored>,
    pub next_cursor: Option<String>,
}

impl Operation for ListAnchors {
    type Output = AnchorList;
    const SPEC: Spec = Spec {
        name: "list_anchors",
        scope: Scope::Read,
        effect: Effect::Reads,
        method: Method::Get,
        path: "/v1/anchors",
    };

    fn check(&mut self) -> Result<()> {
        paths::check_list("paths", &self.paths, limits::LIST_ITEMS)?;
        let changed = self.changed_paths.as_deref().unwrap_or_default();
        paths::check_list("changed_paths", changed, limits::LIST_ITEMS)?;
        limits::items("ids", &self.ids, limits::LIST_ITEMS)
    }
}

/// `pending` is missing, but has never been seen on the default branch. `mentioned` is a path in the text that exists.
#[apply(word_enum)]
pub enum Standing {
    Holds,
    Moved,
    Broken,
    Pending,
    Mentioned,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct AnchorResult {
    pub id: MemoryId,
    /// The anchor's.
    pub key: String,
    pub standing: Standing,
    /// Where it has moved to, or the path that is mentioned.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub missing: Option<Missing>,
    /// The lines that seem to have taken the quote's place.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub now: Option<String>,
    /// The author of the commit that broke it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changed_by: Option<String>,
}

/// Report how a project's anchors stand at a commit of its default branch.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ReportAnchors {
    pub project: Option<ProjectRef>,
    pub commit: String,
    pub committed_at: DateTime<Utc>,
    /// The last reported commit, if git knows that this one comes after it.
    pub after: Option<String>,
    /// The same, if git knows that this one comes before it.
    pub before: Option<String>,
    /// The default branch's name.
    pub branch: Option<String>,
    pub results: Vec<AnchorResult>,
    /// The list's `last_event`, if every anchor in it was tested.
    pub checked_event: Option<i64>,
}

/// Where a report's commit stands in the default branch's history.
pub struct ReportedCommit<'a> {
    pub commit: &'a str,
    pub committed_at: DateTime<Utc>,
    pub after: Option<&'a str>,
    pub before: Option<&'a str>,
}

impl ReportedCommit<'_> {
    /// What git knows counts first. A shallow clone knows nothing, and then the commits' times decide.
    pub fn is_older_than(&self, commit: &str, committed_at: DateTime<Utc>) -> bool {
        self.commit != commit
            && self.after != Some(commit)
            && (self.before == Some(commit) || self.committed_at < committed_at)
    }
}

impl ReportAnchors {
    pub fn reported_commit(&self) -> ReportedCommit<'_> {
        let Self { commit, committed_at, after, before, .. } = self;
        ReportedCommit {
            commit,
            committed_at: *committed_at,
            after: after.as_deref(),
            before: before.as_deref(),
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Reported {
    /// A newer commit has been reported, so nothing changed.
    pub outdated: bool,
    pub became_stale: Vec<MemoryId>,
    pub recovered: Vec<MemoryId>,
    /// They have a moved or a new anchor.
    pub reanchored: Vec<MemoryId>,
    /// They held only on their branch, and now hold for everyone.
    #[serde(default)]
    pub arrived: Vec<MemoryId>,
}

impl Operation for ReportAnchors {
    type Output = Reported;
    const SPEC: Spec = Spec {
        name: "report_anchors",
        scope: Scope::Report,
        effect: Effect::Writes,
        method: Method::Post,
        path: "/v1/anchors",
    };
    const REFUSES_SECRETS: bool = false;

    fn check(&mut self) -> Result<()> {
        check_commit(&self.commit)?;
        check_branch(&mut self.branch)?;
        limits::items("results", &self.results, MAX_RESULTS)?;
        // A detail that is too long or holds a credential is dropped, and the report still counts.
        let has_secret = |text: &str| !secrets::find(text).is_empty();
        for result in &mut self.results {
            result.now.take_if(|now| now.len() > limits::NOTE_CHARS || has_secret(now));
            result.changed_by.take_if(|name| name.len() > limits::NAME_CHARS || has_secret(name));
            result.path.take_if(|path| has_secret(path));
        }
        Ok(())
    }
}

/// Settle a memory whose code has changed. With only `id` it is still true, and follows the code.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Mend {
    pub id: MemoryId,
    /// The version you read.
    pub version: i32,
    pub content: Option<String>,
    /// In place of the broken ones.
    pub anchors: Option<Vec<Anchor>>,
    /// The keys of anchors that your change breaks, and no report has seen broken yet.
    #[serde(default)]
    pub broken: Vec<String>,
    /// It is no longer true.
    #[serde(default)]
    pub retire: bool,
    pub note: Option<String>,
}

impl Operation for Mend {
    type Output = Changed;
    const SPEC: Spec = Spec {
        name: "mend",
        scope: Scope::Write,
        effect: Effect::Writes,
        method: Method::Post,
        path: "/v1/memories/{id}/mend",
    };
    const ALSO_NEEDS: &'static [Scope] = &[Scope::Read];
    const STATUSES: &'static [u16] = &[200, 202];

    fn status(output: &Changed) -> u16 {
        output.status()
    }

    fn check(&mut self) -> Result<()> {
        if self.retire && (self.content.is_some() || self.anchors.is_some()) {
            return Err(Error::invalid("`retire` goes without `content` and `anchors`."));
        }
        limits::items("broken", &self.broken, limits::ANCHORS)?;
        check_note("note", &mut self.note)
    }
}

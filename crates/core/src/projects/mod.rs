//! Projects: usually one repository each, open to the org or restricted to listed members.

mod naming;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub use self::naming::{ProjectRef, Remote, Slug};
use crate::{
    Result,
    access::Scope,
    id::{MemberId, ProjectId},
    limits,
    operation::{Effect, Method, Operation, Spec},
    page::Page,
};
use crate::{apply, word_enum};

#[apply(word_enum)]
pub enum ProjectStatus {
    Active,
    Archived,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Project {
    pub id: ProjectId,
    pub slug: Slug,
    pub description: Option<String>,
    pub status: ProjectStatus,
    /// Only `members` and admins see a restricted project.
    pub restricted: bool,
    pub members: Vec<MemberId>,
    pub remotes: Vec<Remote>,
    /// Merging a memory's file counts as one approval of it.
    #[serde(default)]
    pub confirm_on_merge: bool,
    /// The only branch that may report.
    pub default_branch: Option<String>,
    pub created_at: DateTime<Utc>,
}

/// A project that a write made, since none had its remote. The write's reply lists these.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct CreatedProject {
    pub id: ProjectId,
    pub slug: Slug,
    pub remote: Remote,
}

impl CreatedProject {
    /// The reply's field.
    pub const FIELD: &str = "created_projects";
}

/// Create a project.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct CreateProject {
    pub slug: Slug,
    pub description: Option<String>,
    #[serde(default)]
    pub remotes: Vec<Remote>,
    /// Show it only to `members` and admins. Needs the `admin` scope.
    #[serde(default)]
    pub restricted: bool,
    #[serde(default)]
    pub members: Vec<MemberId>,
}

impl Operation for CreateProject {
    type Output = Project;
    const SPEC: Spec = Spec {
        name: "create_project",
        scope: Scope::Write,
        effect: Effect::Writes,
        method: Method::Post,
        path: "/v1/projects",
    };
    const STATUSES: &'static [u16] = &[201];

    fn check(&mut self) -> Result<()> {
        if !self.restricted && !self.members.is_empty() {
            return Err(crate::Error::invalid(
                "`members` limits nothing in an open project; set `restricted` too.",
            ));
        }
        limits::chars("description", self.description.as_deref(), limits::NOTE_CHARS)?;
        limits::items("remotes", &self.remotes, limits::LIST_ITEMS)?;
        limits::items("members", &self.members, limits::LIST_ITEMS)
    }

    fn scope_for_input(&self) -> Option<Scope> {
        self.restricted.then_some(Scope::Admin)
    }
}

/// List the projects you can see.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct ListProjects {
    pub cursor: Option<String>,
    pub limit: Option<u32>,
}

impl Operation for ListProjects {
    type Output = Page<Project>;
    const SPEC: Spec = Spec {
        name: "list_projects",
        scope: Scope::Read,
        effect: Effect::Reads,
        method: Method::Get,
        path: "/v1/projects",
    };
}

/// Read one project.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct GetProject {
    /// Its slug, id or a remote.
    pub project: ProjectRef,
}

impl Operation for GetProject {
    type Output = Project;
    const SPEC: Spec = Spec {
        name: "get_project",
        scope: Scope::Read,
        effect: Effect::Reads,
        method: Method::Get,
        path: "/v1/projects/{project}",
    };
}

/// Rename, describe, archive or restrict a project, or change its remotes or members.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct UpdateProject {
    /// Its slug, id or a remote.
    pub project: ProjectRef,
    pub slug: Option<Slug>,
    pub description: Option<String>,
    /// An archived project is read-only, and is searched only when named.
    pub status: Option<ProjectStatus>,
    pub restricted: Option<bool>,
    /// Count a merge as one approval of its memory files. This trusts whoever can push to the default branch.
    pub confirm_on_merge: Option<bool>,
    /// The only branch that may report.
    pub default_branch: Option<String>,
    #[serde(default)]
    pub add_remotes: Vec<Remote>,
    #[serde(default)]
    pub remove_remotes: Vec<Remote>,
    #[serde(default)]
    pub add_members: Vec<MemberId>,
    #[serde(default)]
    pub remove_members: Vec<MemberId>,
}

impl Operation for UpdateProject {
    type Output = Project;
    const SPEC: Spec = Spec {
        name: "update_project",
        scope: Scope::Admin,
        effect: Effect::Writes,
        method: Method::Patch,
        path: "/v1/projects/{project}",
    };

    fn check(&mut self) -> Result<()> {
        limits::chars("description", self.description.as_deref(), limits::NOTE_CHARS)?;
        self.default_branch = crate::text::tidy(self.default_branch.take());
        limits::chars("default_branch", self.default_branch.as_deref(), limits::BRANCH_CHARS)?;
        limits::items("add_remotes", &self.add_remotes, limits::LIST_ITEMS)?;
        limits::items("add_members", &self.add_members, limits::LIST_ITEMS)
    }
}

/// Move all of a project's memories, history and remotes into another with the same access.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct MergeProjects {
    /// The project that ceases to exist.
    pub project: ProjectRef,
    pub into: ProjectRef,
}

impl Operation for MergeProjects {
    type Output = Project;
    const SPEC: Spec = Spec {
        name: "merge_projects",
        scope: Scope::Admin,
        effect: Effect::Destroys,
        method: Method::Post,
        path: "/v1/projects/{project}/merge",
    };
}

//! Who is calling. Operations reach the store only through this.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use teamlore_core::{
    Result,
    access::Actor,
    id::KeyId,
    memories::GitHead,
    projects::{CreatedProject, ProjectRef},
    text::{invisible::visible, quote, tidy},
};
use teamlore_models::{ChatModel, Reranker};
use teamlore_store::{Job, OrgTx, Viewer, WriteTx};

use crate::{
    App, Settings,
    app::{dispatch::report, indexer::Indexer, rate_limits},
};

/// Who made a request, for its line in the log.
pub(crate) struct Caller {
    pub org: String,
    pub credential: KeyId,
}

tokio::task_local! {
    /// Set once the request that is being answered has been authenticated.
    pub(crate) static CALLER: Arc<OnceLock<Caller>>;
}

/// What an access token is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Resource {
    Mcp,
    /// REST as well as MCP.
    All,
}

/// The limits of an access token, which a token derived from it must keep within.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Bounds {
    pub resource: Resource,
    pub expires_at: DateTime<Utc>,
}

#[derive(Clone)]
pub(crate) struct Context {
    /// Only for work that the server does for itself on the caller's behalf, such as embedding.
    pub app: Arc<App>,
    pub actor: Actor,
    /// The access token's limits, if the caller used one.
    pub token: Option<Bounds>,
    pub(super) client: Option<String>,
    /// The hash of the request's `Idempotency-Key`.
    pub request: Option<Vec<u8>>,
    /// Marks the review decisions of one bulk request, which are undone together.
    pub bulk_decision: Option<String>,
    /// Its searches look at what others asked, so they are not logged as questions.
    pub is_looking_only: bool,
    /// For calls that name no project.
    pub default_project: Option<ProjectRef>,
    /// From the `Teamlore-Branch` and `Teamlore-Commit` headers.
    pub head: GitHead,
    /// The projects that this operation has made for unknown remotes, committed or not.
    pub new_projects: Arc<Mutex<Vec<CreatedProject>>>,
}

impl Context {
    pub fn of(app: Arc<App>, actor: Actor) -> Self {
        let caller = Caller { org: actor.org_slug.clone(), credential: actor.credential.clone() };
        // Outside a request there is no `CALLER`, and within one the first caller stays.
        CALLER.try_with(|known| known.set(caller).ok()).ok();
        Self {
            app,
            actor,
            token: None,
            client: None,
            request: None,
            bulk_decision: None,
            is_looking_only: false,
            default_project: None,
            head: GitHead::default(),
            new_projects: Arc::default(),
        }
    }

    /// Counts a request against the rate limit.
    pub fn counted(self) -> Result<Self> {
        let limiters = &self.app.limiters;
        let settings = &self.app.settings;
        limiters.count(&self.actor.credential, "A credential", settings.rate_limit)?;
        limiters.count(
            self.actor.org.0,
            "This org",
            rate_limits::org_limit(settings, &self.actor),
        )?;
        Ok(self)
    }

    /// Records the calling program's name for itself.
    pub fn name_client(&mut self, name: &str) {
        self.client = tidy(Some(quote(&visible(name)).replace(char::is_control, "")));
    }

    pub fn client(&self) -> &str {
        self.client.as_deref().unwrap_or_default()
    }

    fn viewer(&self) -> Viewer<'_> {
        Viewer::Member {
            actor: &self.actor,
            client: self.client.as_deref(),
            request: self.request.as_deref(),
        }
    }

    /// Begins a transaction that sees what the actor may see.
    pub async fn begin(&self) -> Result<OrgTx> {
        self.app.store.begin(self.viewer(), self.now()).await
    }

    /// Like [`Self::begin`], but first waits for the org's write lock.
    pub async fn begin_write(&self) -> Result<WriteTx> {
        self.app.store.begin_write(self.viewer(), || self.now()).await
    }

    /// Like [`Self::begin`], but sees one snapshot of the org, for a long read.
    pub async fn begin_snapshot(&self) -> Result<OrgTx> {
        self.app.store.begin_snapshot(self.viewer(), self.now()).await
    }

    /// Begins a transaction that sees nothing private or restricted.
    pub async fn begin_for_team(&self) -> Result<OrgTx> {
        self.app.store.begin(Viewer::Team(self.actor.org), self.now()).await
    }

    pub fn now(&self) -> DateTime<Utc> {
        self.app.clock.now()
    }

    pub fn indexer(&self) -> Indexer {
        self.app.indexer(self.actor.org)
    }

    /// Why the database takes no writes, if it does not.
    pub async fn write_fault(&self) -> Option<String> {
        // One at a time, so that a crowd of callers cannot fill the disk or the pool with probes.
        static PROBING: tokio::sync::Mutex<()> = tokio::sync::Mutex::const_new(());
        let _only_probe = PROBING.lock().await;
        self.app.store.probe_writes().await.err().map(|error| report(error).detail)
    }

    pub fn failing_job(&self) -> Option<Job> {
        self.app.failing_jobs.latest_in(self.actor.org)
    }

    pub fn settings(&self) -> &Settings {
        &self.app.settings
    }

    pub fn reranker(&self) -> Option<&Reranker> {
        self.app.models.reranker.as_ref()
    }

    /// Marks an import as running until the result is dropped. Background linking waits for it.
    pub fn importing(&self) -> Arc<()> {
        self.app.imports.start(self.actor.org)
    }

    pub fn chat(&self) -> Option<&ChatModel> {
        self.app.models.chat.as_ref()
    }

    pub fn note_new_project(&self, project: CreatedProject) {
        self.new_projects.lock().unwrap_or_else(PoisonError::into_inner).push(project);
    }

    /// Returns the new projects that still exist. A dry run or a refusal rolls its own back.
    pub async fn created_projects(&self) -> Result<Vec<CreatedProject>> {
        let noted = self.new_projects.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let mut created = Vec::new();
        for project in noted {
            if self.begin().await?.projects().named(project.id.as_str()).await?.is_some() {
                created.push(project);
            }
        }
        Ok(created)
    }

    pub fn branch_or_default(&self, named: &Option<String>) -> Option<String> {
        named.clone().or_else(|| self.head.branch.clone())
    }

    pub fn project_or_default<'a>(
        &'a self,
        named: &'a Option<ProjectRef>,
    ) -> Option<&'a ProjectRef> {
        named.as_ref().or(self.default_project.as_ref())
    }
}

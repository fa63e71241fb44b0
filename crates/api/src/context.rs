//! Who is calling. Operations reach the store only through this.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use teamlore_core::{
    Code, Error, Result,
    access::Actor,
    id::MemoryId,
    keys::Secret,
    memories::Place,
    projects::ProjectRef,
    text::{quote, secrets, shorten, tidy},
};
use teamlore_models::{ChatModel, Reranker};
use teamlore_store::{Job, OrgTx, Recollection, Viewer, WriteTx};

use crate::{
    App, Settings, backlog,
    dispatch::report,
    indexer::Indexer,
    limiting,
    oauth::tokens::{self, Bounds, Resource},
    trusts,
};

const LOGGED_QUERY_CHARS: usize = 500;

/// A recall or a briefing, for the usage log.
pub(crate) struct Use<'a> {
    pub query: &'a str,
    pub session: &'a Option<String>,
    pub memory_ids: Vec<MemoryId>,
    pub is_unanswered: bool,
    pub looks_back: bool,
}

#[derive(Clone)]
pub(crate) struct Context {
    app: Arc<App>,
    pub actor: Actor,
    /// If it came with an access token.
    pub token: Option<Bounds>,
    client: Option<String>,
    /// The hash of its `Idempotency-Key`.
    pub request: Option<Vec<u8>>,
    /// For calls that name no project.
    pub default_project: Option<ProjectRef>,
}

impl Context {
    /// With an API key, or an access token that is meant for `resource`.
    pub async fn authenticate(app: Arc<App>, secret: &Secret, resource: Resource) -> Result<Self> {
        let (actor, token) = match secret.expose().contains('.') {
            true if trusts::is_foreign(secret) => (Some(trusts::verify(&app, secret).await?), None),
            true => tokens::verify(&app, secret, resource).await?.unzip(),
            false => (app.store.actor(secret, app.clock.now()).await?, None),
        };
        let actor = actor.ok_or_else(|| {
            let detail = "This key or token is unknown, revoked or expired. Sign in again, or ask an admin for a new key.";
            Error::new(Code::Unauthenticated, detail)
        })?;
        Ok(Self { token, ..Self::of(app, actor) })
    }

    pub fn of(app: Arc<App>, actor: Actor) -> Self {
        Self { app, actor, token: None, client: None, request: None, default_project: None }
    }

    /// Counts a request against the rate limit.
    pub fn counted(self) -> Result<Self> {
        let (limiters, settings) = (&self.app.limiters, &self.app.settings);
        limiters.count(&self.actor.credential, "A credential", settings.rate_limit)?;
        limiters.count(self.actor.org.0, "This org", limiting::org_limit(settings, &self.actor))?;
        Ok(self)
    }

    /// Records the calling program's name for itself.
    pub fn name_client(&mut self, name: &str) {
        self.client = tidy(Some(quote(name).replace(char::is_control, "")));
    }

    fn viewer(&self) -> Viewer<'_> {
        Viewer::Member { actor: &self.actor, client: self.client.as_deref() }
    }

    /// A transaction that sees what the actor may see.
    pub async fn begin(&self) -> Result<OrgTx> {
        let mut tx = self.app.store.begin(self.viewer(), self.now()).await?;
        tx.request.clone_from(&self.request);
        Ok(tx)
    }

    /// The same, once the org's other changes are done.
    pub async fn begin_write(&self) -> Result<WriteTx> {
        let mut tx = self.app.store.begin_write(self.viewer(), || self.now()).await?;
        tx.request.clone_from(&self.request);
        Ok(tx)
    }

    /// The same, for a long read of one moment.
    pub async fn begin_snapshot(&self) -> Result<OrgTx> {
        self.app.store.begin_snapshot(self.viewer(), self.now()).await
    }

    /// One that sees nothing private or restricted.
    pub async fn begin_for_team(&self) -> Result<OrgTx> {
        self.app.store.begin(Viewer::Team(self.actor.org), self.now()).await
    }

    pub fn now(&self) -> DateTime<Utc> {
        self.app.clock.now()
    }

    pub fn indexer(&self) -> Indexer {
        self.app.indexer(self.actor.org)
    }

    /// Does for one memory, now, what the background would do later. If it fails, that still happens.
    pub async fn embed_and_link(&self, id: &MemoryId) {
        backlog::work(&self.app, self.actor.org, Some(id)).await.map_err(report).ok();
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

    /// While this is held, the background leaves the processor to the import.
    pub fn importing(&self) -> Arc<()> {
        self.app.imports.start(self.actor.org)
    }

    pub fn chat(&self) -> Option<&ChatModel> {
        self.app.models.chat.as_ref()
    }

    pub fn log_use(&self, place: &Place, used: Use) {
        let project_id = match place {
            Place::Project(id) | Place::ProjectAndOrgWide(id) => Some(id.clone()),
            _ => None,
        };
        let recall = Recollection {
            member_id: self.actor.member.clone(),
            credential_id: self.actor.credential.clone(),
            client: self.client.clone(),
            project_id,
            session: used.session.clone(),
            query: shorten(&secrets::mask(used.query.trim()), LOGGED_QUERY_CHARS),
            memory_ids: used.memory_ids,
            found: !used.is_unanswered,
            counts_as_use: !used.looks_back,
            created_at: self.now(),
        };
        self.app.usage.push(self.actor.org, recall);
    }

    pub fn project_or_default<'a>(
        &'a self,
        named: &'a Option<ProjectRef>,
    ) -> Option<&'a ProjectRef> {
        named.as_ref().or(self.default_project.as_ref())
    }
}

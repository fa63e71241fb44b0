//! Who is calling. Operations reach the store only through this.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use teamlore_core::{
    Code, Error, Result,
    access::Actor,
    keys::Secret,
    projects::ProjectRef,
    text::{quote, tidy},
};
use teamlore_store::{Tx, Viewer};

use crate::{App, background::UsageBuffer, indexing::Indexer};

#[derive(Clone)]
pub(crate) struct Context {
    app: Arc<App>,
    pub actor: Actor,
    client: Option<String>,
    /// For calls that name no project.
    pub default_project: Option<ProjectRef>,
}

impl Context {
    pub async fn authenticate(app: Arc<App>, secret: &Secret) -> Result<Self> {
        let actor = app.store.actor(secret, app.clock.now()).await?.ok_or_else(|| {
            let detail = "This key is unknown, revoked or expired. Ask an admin for a new one.";
            Error::new(Code::Unauthenticated, detail)
        })?;
        if let (Some(limiter), Some(limit)) = (&app.limiter, app.settings.rate_limit)
            && limiter.check_key(&actor.credential).is_err()
        {
            let detail = format!("A credential may make {limit} requests a minute. Slow down.");
            return Err(Error::new(Code::RateLimited, detail));
        }
        Ok(Self { app, actor, client: None, default_project: None })
    }

    /// Records the calling program's name for itself.
    pub fn name_client(&mut self, name: &str) {
        self.client = tidy(Some(quote(name).replace(char::is_control, "")));
    }

    /// A transaction that sees what the actor may see.
    pub async fn begin(&self) -> Result<Tx> {
        let viewer = Viewer::Member { actor: &self.actor, client: self.client.as_deref() };
        self.app.store.begin(viewer, self.now()).await
    }

    pub fn now(&self) -> DateTime<Utc> {
        self.app.clock.now()
    }

    pub fn indexer(&self) -> Indexer {
        self.app.indexer()
    }

    pub fn usage(&self) -> &UsageBuffer {
        &self.app.usage
    }

    pub fn project_or_default<'a>(
        &'a self,
        named: &'a Option<ProjectRef>,
    ) -> Option<&'a ProjectRef> {
        named.as_ref().or(self.default_project.as_ref())
    }
}

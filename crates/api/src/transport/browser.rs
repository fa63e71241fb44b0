//! How the console calls operations: as the signed-in person's member in the org.

use std::sync::Arc;

use futures::stream::BoxStream;
use teamlore_core::{
    Error, Result,
    activity::events::{Event, ListEvents},
    identity::keys::Secret,
    operation::Operation,
};

use super::follow::follow;
use crate::{App, app::context::Context, identity::sign_in::Person, operations};

async fn run<O: Operation>(cx: Context, input: O) -> Result<O::Output> {
    operations::call::<O>(cx, serde_json::to_value(input)?).await
}

impl Person {
    /// Calls an operation through the dispatcher, as their member in `org`.
    pub async fn call<O: Operation>(
        &self,
        app: &Arc<App>,
        org: &str,
        input: O,
    ) -> Result<O::Output> {
        run(self.context(app, org)?, input).await
    }

    /// Like [`call`](Self::call), for a look at someone's question, which must not count as asking it.
    pub async fn look<O: Operation>(
        &self,
        app: &Arc<App>,
        org: &str,
        input: O,
    ) -> Result<O::Output> {
        let mut cx = self.context(app, org)?;
        cx.is_looking_only = true;
        run(cx, input).await
    }

    fn context(&self, app: &Arc<App>, org: &str) -> Result<Context> {
        let mut cx = Context::of(Arc::clone(app), self.in_org(org)?.clone()).counted()?;
        cx.name_client("console");
        Ok(cx)
    }
}

/// Streams an org's events as they happen, for as long as this browser's session may see them.
pub async fn follow_events(
    app: Arc<App>,
    session: Secret,
    org: String,
    input: ListEvents,
) -> Result<BoxStream<'static, Vec<Event>>> {
    let authenticate = move |app: Arc<App>| {
        let session = session.clone();
        let org = org.clone();
        async move {
            let person = Person::in_session(&app, &session)
                .await?
                .ok_or_else(|| Error::forbidden("You are signed out."))?;
            Ok(Context::of(app, person.in_org(&org)?.clone()))
        }
    };
    follow(app, serde_json::to_value(input)?, authenticate).await
}

//! The way in for the console, which calls operations as the member that a signed-in person is.

use std::sync::Arc;

use futures::stream::BoxStream;
use serde_json::Value;
use teamlore_core::{
    Error, Result, activity::events::Event, identity::keys::Secret, operation::Operation,
};

use super::follow::follow;
use crate::{App, app::context::Context, identity::sign_in::Person, operations};

impl Person {
    /// Calls an operation through the dispatcher, as their member in `org`.
    pub async fn call<O: Operation>(
        &self,
        app: &Arc<App>,
        org: &str,
        input: Value,
    ) -> Result<O::Output> {
        Ok(serde_json::from_value(self.call_named(app, org, O::SPEC.name, input).await?)?)
    }

    pub async fn call_named(
        &self,
        app: &Arc<App>,
        org: &str,
        operation: &str,
        input: Value,
    ) -> Result<Value> {
        let mut cx = Context::of(Arc::clone(app), self.in_org(org)?.clone()).counted()?;
        cx.name_client("console");
        Ok(operations::named(operation)?.call(cx, input).await?.body)
    }
}

/// An org's events as they happen, for as long as this browser's session may see them.
pub async fn follow_events(
    app: Arc<App>,
    session: Secret,
    org: String,
    input: Value,
) -> Result<BoxStream<'static, Vec<Event>>> {
    let who = move |app: Arc<App>| {
        let session = session.clone();
        let org = org.clone();
        async move {
            let person = Person::in_session(&app, &session)
                .await?
                .ok_or_else(|| Error::forbidden("You are signed out."))?;
            Ok(Context::of(app, person.in_org(&org)?.clone()))
        }
    };
    follow(app, input, who).await
}

//! Turns the bearer credential of a request into the [`Context`] that operations run in.

use std::sync::Arc;

use teamlore_core::{Code, Error, Result, identity::keys::Secret};

use super::{oauth::tokens, trusts};
use crate::{
    App,
    app::context::{Context, Resource},
};

/// Takes an API key, a CI system's token, or an access token that is meant for `resource`.
pub(crate) async fn authenticate(
    app: Arc<App>,
    secret: &Secret,
    resource: Resource,
) -> Result<Context> {
    let is_a_jwt = secret.expose().contains('.');
    let (actor, token) = if !is_a_jwt {
        (app.store.actor(secret, app.clock.now()).await?, None)
    } else if trusts::is_foreign(secret) {
        (Some(trusts::verify(&app, secret).await?), None)
    } else {
        tokens::verify(&app, secret, resource).await?.unzip()
    };
    let actor = actor.ok_or_else(|| {
        let detail = "This key or token is unknown, revoked or expired. \
                      Sign in again, or ask an admin for a new key.";
        Error::new(Code::Unauthenticated, detail)
    })?;
    let mut cx = Context::of(app, actor);
    cx.token = token;
    Ok(cx)
}

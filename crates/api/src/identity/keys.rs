//! Making, listing and revoking API keys.

use teamlore_core::{
    Error, Result,
    access::{Role, Scope},
    identity::keys::{AgentToken, CreateKey, Key, ListKeys, NarrowToken, RevokeKey},
    page::{Page, PageRequest},
};

use crate::{app::context::Context, identity::oauth::tokens, projects};

pub(crate) async fn create(cx: Context, input: CreateKey) -> Result<Key> {
    let mut tx = cx.begin().await?;
    let owner = tx.members().get(input.member.as_ref().unwrap_or(&cx.actor.member)).await?;
    let mut limited_to = None;
    for name in input.projects.iter().flatten() {
        let project = projects::existing(&mut tx, name).await?;
        limited_to.get_or_insert_with(Vec::new).push(project.id);
    }
    let grant = input.grant(&cx.actor, &owner, limited_to, tx.now())?;
    let key = tx.keys().insert(&grant).await?;
    tx.commit().await?;
    Ok(key)
}

pub(crate) async fn list(cx: Context, input: ListKeys) -> Result<Page<Key>> {
    let page_request = PageRequest::new(input.cursor.as_deref(), input.limit)?;
    let only_own = (!cx.actor.can(Scope::Admin)).then_some(&cx.actor.member);
    cx.begin().await?.keys().list(only_own, page_request).await
}

pub(crate) async fn revoke(cx: Context, input: RevokeKey) -> Result<Key> {
    let mut tx = cx.begin().await?;
    let key = tx.keys().get(&input.id).await?;
    // A viewer has no `write`, but must be able to disconnect an app.
    if cx.actor.role != Role::Viewer {
        cx.actor.require(Scope::Write)?;
    }
    if !cx.actor.can(Scope::Admin) {
        if key.member != cx.actor.member {
            return Err(input.id.not_found());
        }
        if key.id != cx.actor.credential || cx.actor.is_narrowed {
            cx.actor.require_person("revoke another key")?;
        }
    }
    if key.revoked_at.is_some() {
        return Err(Error::invalid_state(format!("{} is already revoked.", key.id)));
    }
    let key = tx.keys().revoke(&key.id).await?;
    tx.commit().await?;
    Ok(key)
}

pub(crate) async fn narrow(cx: Context, _: NarrowToken) -> Result<AgentToken> {
    let mut tx = cx.begin().await?;
    let token = tokens::narrowed(&mut tx, cx.settings(), &cx.actor, cx.token).await?;
    tx.commit().await?;
    Ok(token)
}

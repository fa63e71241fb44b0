//! Reading and changing the org's policy.

use teamlore_core::{
    Error, Result,
    access::Role,
    policy::Policy,
    review::policy::{GetPolicy, UpdatePolicy},
};
use teamlore_store::Lock;

use crate::app::context::Context;

pub(crate) async fn get(cx: Context, _: GetPolicy) -> Result<Policy> {
    Ok(cx.actor.policy)
}

pub(crate) async fn update(cx: Context, input: UpdatePolicy) -> Result<Policy> {
    if input.allowed_domains.is_some() {
        cx.actor.require_powers_of(Role::Member)?;
    }
    if input.sso_only == Some(true) && cx.settings().providers.is_empty() {
        return Err(Error::invalid_state(
            "`sso_only` needs a single sign-on provider, and this server has none.",
        ));
    }
    let mut tx = cx.begin().await?;
    tx.lock(Lock::Members).await?;
    tx.lock(Lock::Policy).await?;
    let before = tx.this_org().policy().await?;
    let policy = input.apply(&before)?;
    tx.this_org().save_policy(&policy).await?;
    if policy.key_days != before.key_days || policy.sso_only != before.sso_only {
        if let Some(end) = policy.latest_expiry(tx.now()) {
            tx.keys().expire_all_by(end).await?;
        }
        if !tx.members().has_acting_admin().await? {
            return Err(Error::invalid_state(
                "This would lock out the last admin. First have an admin sign in to the console, \
                 through a provider if the org is to be `sso_only`.",
            ));
        }
    }
    tx.commit().await?;
    Ok(policy)
}

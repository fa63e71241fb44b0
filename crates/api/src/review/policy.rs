//! Reading and changing the org's policy.

use teamlore_core::{
    Result,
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
    let mut tx = cx.begin().await?;
    tx.lock(Lock::Policy).await?;
    let policy = input.apply(&tx.policy().await?)?;
    tx.save_policy(&policy).await?;
    tx.commit().await?;
    Ok(policy)
}

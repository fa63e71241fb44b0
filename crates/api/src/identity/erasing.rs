//! Erasing what a removed member has left that was theirs alone.

use teamlore_core::{
    Error, Result,
    activity::events::Audit,
    id::{AccountId, MemberId},
    identity::{
        accounts::domain_of,
        members::{EraseMember, ErasedMember},
    },
};
use teamlore_store::OrgTx;

use crate::{app::context::Context, identity::sign_in};

pub(crate) async fn erase(cx: Context, input: EraseMember) -> Result<ErasedMember> {
    let member = cx.begin().await?.members().present_or_removed(&input.id).await?;
    if member.removed_at.is_none() {
        return Err(Error::invalid_state(format!(
            "{} is still a member. Remove them first.",
            member.name
        )));
    }

    // The server does it as itself, since no admin can see a private memory.
    let mut tx = cx.app.begin_write(cx.actor.org).await?;
    let private = tx.erasures().private_memories_of(&member.id).await?;
    for id in &private {
        let memory = tx.memories().get(id).await?;
        tx.purge(&memory, None).await?;
    }
    tx.erasures().delete_private_history_of(&member.id).await?;
    tx.erasures().delete_usage_of(&member.id).await?;
    let account = tx.erasures().delete_membership(&member.id).await?;
    if let Some(account) = &account {
        block_rejoining(&cx, &mut tx, &member.id, account).await?;
    }
    tx.audit_for(&cx.actor, Audit::MemberErased, &member.id);
    let mut tx = OrgTx::from(tx).leave().await?;
    let mut account_deleted = false;
    if let Some(account) = account {
        (tx, account_deleted) = sign_in::delete_account_if_unused(tx, &account).await?;
    }
    tx.commit().await?;
    Ok(ErasedMember { member, private_memories: private.len(), account_deleted })
}

/// Joining by domain is refused to a removed member's account or address. The account is about to
/// go, so the member gets the address that they would join with.
async fn block_rejoining(
    cx: &Context,
    tx: &mut OrgTx,
    member: &MemberId,
    account: &AccountId,
) -> Result<()> {
    let addresses = tx.accounts().get(account).await?.verified_emails;
    match addresses.iter().find(|email| cx.actor.policy.allows_domain(domain_of(email))) {
        Some(email) => tx.members().set_email_of_removed(member, email).await,
        None => Ok(()),
    }
}

//! Erasing what a removed member has left that was theirs alone.

use teamlore_core::{
    Error, Result,
    activity::events::Audit,
    identity::{
        accounts::domain_of,
        members::{EraseMember, ErasedMember, Member},
    },
};

use crate::{app::context::Context, identity::sign_in};

pub(crate) async fn erase(cx: Context, input: EraseMember) -> Result<ErasedMember> {
    let mut tx = cx.begin().await?;
    let member = tx.present_or_removed_member(&input.id).await?;
    if member.removed_at.is_none() {
        return Err(Error::invalid_state(format!(
            "{} is still a member. Remove them first.",
            member.name
        )));
    }
    tx.audit(Audit::MemberErased, &member.id);
    tx.commit().await?;

    // The server does the rest as itself, since no admin can see a private memory.
    let mut tx = cx.app.begin_write(cx.actor.org).await?;
    let private = tx.private_memories_of(&member.id).await?;
    for id in &private {
        let memory = tx.memory(id).await?;
        tx.purge(&memory, None).await?;
    }
    tx.delete_private_history_of(&member.id).await?;
    tx.delete_usage_of(&member.id).await?;
    let account = tx.delete_membership(&member.id).await?;
    if let Some(account) = &account {
        // With the membership gone, only their address keeps them from joining again.
        let mut addresses = tx.account(account).await?.verified_emails.into_iter();
        if let Some(email) = addresses.find(|email| cx.actor.policy.allows_domain(domain_of(email)))
        {
            tx.save_member(&Member { email: Some(email), ..member.clone() }).await?;
        }
    }
    let mut tx = teamlore_store::OrgTx::from(tx).leave().await?;
    let mut account_deleted = false;
    if let Some(account) = account {
        (tx, account_deleted) = sign_in::delete_account_if_unused(tx, &account).await?;
    }
    tx.commit().await?;
    Ok(ErasedMember { member, private_memories: private.len(), account_deleted })
}

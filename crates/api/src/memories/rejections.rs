//! Text that a reviewer has rejected stays out, by whatever route it would come back.

use teamlore_core::{
    Code, Error, Result, limits,
    memories::{State, changes::ChangeSet},
};
use teamlore_store::OrgTx;

/// Fails if the text of `state` was rejected in its project.
pub(crate) async fn require_not_rejected(tx: &mut OrgTx, state: &State) -> Result<()> {
    let Some(id) = tx.memories().rejected_copy(state).await? else { return Ok(()) };
    // Where drafts are hidden, so are another member's rejected memory and the reason.
    let which = match tx.memories().by_id(&[&id], limits::NO_CONTENT).await?.get(&id) {
        Some(rejected) => {
            let reason = tx.memories().reason_for_removal(rejected).await?;
            format!(" as {id} ({})", reason.as_deref().unwrap_or("no reason given"))
        }
        None => String::new(),
    };
    let detail = format!(
        "The same text was rejected{which}. A reviewer can store it with `override_rejection`."
    );
    Err(Error::new(Code::AlreadyRejected, detail))
}

/// Fails if a change set would bring back rejected text: by an edit, a move, a merge, a share or a
/// restore.
pub(crate) async fn require_none_rejected(tx: &mut OrgTx, change_set: &ChangeSet) -> Result<()> {
    for step in change_set.steps.iter().filter(|step| step.serves_new_text()) {
        require_not_rejected(tx, &step.after).await?;
    }
    Ok(())
}

/// Fails if the text of `state` was purged. Only someone who stores it on purpose brings it back.
pub(crate) async fn require_not_purged(tx: &mut OrgTx, state: &State) -> Result<()> {
    if tx.purges().was_purged(state).await? {
        return Err(Error::new(Code::AlreadyRejected, "The same text was purged."));
    }
    Ok(())
}

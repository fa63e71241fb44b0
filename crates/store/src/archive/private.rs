//! Carries an org's private memories across the import of a file that cannot hold them.
//!
//! `teamlore export` shows an admin only their own private memories. When the org gets that file
//! back, everyone else's are set aside and then put back, with what hangs on them.

use std::{collections::HashSet, future::ready};

use teamlore_core::{Error, Result, id::MemoryId};
use teamlore_export::{
    Record,
    records::{Task, Vote},
};

use super::import::{OnDuplicate, insert};
use crate::WriteTx;

/// Returns the records of every memory that is or was private, and the rest that only an operator's export has.
pub(super) async fn set_aside(tx: &mut WriteTx) -> Result<Vec<Record>> {
    let ids: Vec<MemoryId> = sqlx::query_scalar!(
        r#"SELECT DISTINCT id AS "id: MemoryId" FROM memory_versions
        WHERE org_id = $1 AND visibility = 'private'"#,
        tx.org.0
    )
    .fetch_all(tx.db())
    .await?;
    let private = HashSet::<MemoryId>::from_iter(ids);
    let mut records = Vec::new();
    // Proposals are exported before their votes.
    let mut kept_proposals = HashSet::new();
    tx.export(|record| {
        let is_kept = match &record {
            Record::Project(_) | Record::Recall(_) => true,
            Record::Proposal(proposal) if proposal.only_for.is_some() => {
                kept_proposals.insert(proposal.id.clone());
                true
            }
            Record::Proposal(_) => false,
            Record::Vote(vote)
                if vote.proposal_id.as_ref().is_some_and(|id| kept_proposals.contains(id)) =>
            {
                true
            }
            Record::Event(event) if event.only_for.is_some() => true,
            other => memories_named(other).iter().any(|id| private.contains(id)),
        };
        if is_kept {
            records.push(record);
        }
        ready(Ok(()))
    })
    .await?;

    // A project that the file lacks comes back only if one of these memories is in it.
    let mut needed = HashSet::new();
    for record in &records {
        if let Record::Memory(memory) = record {
            needed.extend(memory.project_id.clone());
        }
    }
    records.retain(|record| match record {
        Record::Project(project) => needed.contains(&project.id),
        _ => true,
    });
    Ok(records)
}

fn memories_named(record: &Record) -> Vec<&MemoryId> {
    match record {
        Record::Memory(row) => vec![&row.id],
        Record::MemoryVersion(row) => vec![&row.id],
        Record::Vote(row) => Vec::from_iter(&row.memory_id),
        Record::Feedback(row) => vec![&row.memory_id],
        Record::Link(row) => vec![&row.from_id, &row.to_id],
        Record::MemoryToLink(row) => vec![&row.memory_id],
        Record::MemoryUsage(row) => vec![&row.memory_id],
        Record::PurgedText(row) => vec![&row.memory_id],
        Record::Origin(row) => vec![&row.memory_id],
        Record::SeenAnchor(row) => vec![&row.memory_id],
        Record::EntityMemory(row) => vec![&row.memory_id],
        Record::Event(row) => Vec::from_iter(&row.memory_id),
        Record::Task(row) => Vec::from_iter(&row.memory_ids),
        _ => Vec::new(),
    }
}

/// Call it once the file's records are in. Where the file has a row too, the file's stays.
pub(super) async fn put_back(tx: &mut WriteTx, records: Vec<Record>) -> Result<()> {
    for record in records {
        if let Record::Vote(vote) = &record
            && is_stored(tx, vote).await?
        {
            continue;
        }
        if let Record::Task(task) = &record {
            link_private_memories(tx, task).await?;
            continue;
        }
        // A link to a team memory that the file does not have is refused, and goes with that memory.
        let savepoint = tx.savepoint().await?;
        let outcome = insert(tx, std::slice::from_ref(&record), OnDuplicate::KeepStored).await;
        let inserted = tx.end_savepoint(savepoint, outcome).await?;
        if let (Err(error), Record::Memory(memory)) = (inserted, &record) {
            return Err(Error::invalid(format!(
                "The private memory {} could not be kept, so nothing was imported. {error}",
                memory.id
            )));
        }
    }
    // Where the file has the memory, it has gone back to the file's version.
    sqlx::query!(
        "DELETE FROM memory_versions v USING memories m
        WHERE v.org_id = $1 AND m.org_id = $1 AND m.id = v.id AND v.version > m.version",
        tx.org.0
    )
    .execute(tx.db())
    .await?;
    Ok(())
}

/// Votes have no key that would show a duplicate.
async fn is_stored(tx: &mut WriteTx, vote: &Vote) -> Result<bool> {
    let exists = sqlx::query_scalar!(
        r#"SELECT EXISTS (SELECT FROM votes
            WHERE org_id = $1 AND member_id = $2 AND created_at = $3 AND (memory_id = $4 OR proposal_id = $5))
            AS "any!""#,
        tx.org.0,
        vote.member_id as _,
        vote.created_at,
        vote.memory_id as _,
        vote.proposal_id as _
    );
    Ok(exists.fetch_one(tx.db()).await?)
}

/// The task is the file's; only its links to private memories are missing there.
async fn link_private_memories(tx: &mut WriteTx, task: &Task) -> Result<()> {
    let link = sqlx::query!(
        "UPDATE tasks t
        SET memory_ids = memory_ids || ARRAY(
            SELECT id FROM memories m
            WHERE m.org_id = $1 AND id = ANY ($3) AND visibility = 'private' AND id <> ALL (t.memory_ids)
        )
        WHERE org_id = $1 AND id = $2",
        tx.org.0,
        task.id as _,
        task.memory_ids as _
    );
    link.execute(tx.db()).await?;
    Ok(())
}

//! Running the curator, for a member or in the background.

mod assisted;

use std::collections::{BTreeMap, HashMap, HashSet};

use teamlore_core::{
    Result,
    id::MemoryId,
    limits,
    memories::{
        Memory, ProjectScope, WholeMemory,
        changes::{Action, ChangeSet, ProposalStatus},
        links::LinkKind,
    },
    review::{
        conflicts::are_duplicates,
        curator::{Curate, Curated, Finding, Suggestion},
    },
};
use teamlore_models::ChatModel;
use teamlore_store::{Justification, OrgTx, WriteTx};

use crate::{app::context::Context, projects};

/// The most findings about pairs of memories in one run, so that the review queue stays manageable.
const MAX_PAIRS: usize = 50;

pub(crate) async fn curate(cx: Context, input: Curate) -> Result<Curated> {
    let mut tx = cx.begin().await?;
    let project_scope =
        projects::scope_to_list(&cx, &mut tx, &input.project).await?.without_archived();
    if cx.actor.projects.is_some() && !matches!(project_scope, ProjectScope::Project(_)) {
        cx.actor.require_whole_org()?;
    }
    let findings = find(tx, cx.chat(), &project_scope).await?;
    if !input.execute {
        return Ok(Curated {
            results: findings.into_iter().map(|finding| finding.suggestion(None)).collect(),
        });
    }
    let mut tx = cx.begin_write().await?;
    let results = raise(&mut tx, findings).await?;
    tx.commit().await?;
    Ok(Curated { results })
}

/// Returns the curator's findings. Ends the transaction before it asks the chat model.
pub(crate) async fn find(
    mut tx: OrgTx,
    chat: Option<&ChatModel>,
    project_scope: &ProjectScope,
) -> Result<Vec<Finding>> {
    let (mut findings, unclear) = find_by_rules(&mut tx, project_scope).await?;
    if let Some(chat) = chat {
        let questions =
            assisted::Questions::gather(&mut tx, project_scope, &findings, unclear).await?;
        drop(tx);
        questions.ask(chat, &mut findings).await;
    }
    Ok(findings)
}

/// Raises a proposal for each finding, unless its memories have changed since, its text was
/// rejected, or an equal proposal is open.
pub(crate) async fn raise(tx: &mut WriteTx, findings: Vec<Finding>) -> Result<Vec<Suggestion>> {
    let mut suggestions = Vec::new();
    for finding in findings {
        let Finding { change_set, reason, evidence } = &finding;
        if can_be_raised(tx, change_set).await? {
            let justification = Justification {
                reason: Some(reason),
                evidence: Some(evidence),
                by_curator: true,
                ..Justification::default()
            };
            let id = tx.proposals().insert(change_set, justification).await?.id;
            suggestions.push(finding.suggestion(Some(id)));
        }
    }
    Ok(suggestions)
}

async fn can_be_raised(tx: &mut OrgTx, change_set: &ChangeSet) -> Result<bool> {
    let ids = Vec::from_iter(change_set.memories().map(|memory| &memory.id));
    let current = tx.memories().by_id(&ids, limits::NO_CONTENT).await?;
    for step in change_set.steps.iter().filter(|step| step.serves_new_text()) {
        if tx.memories().rejected_copy(&step.after).await?.is_some() {
            return Ok(false);
        }
    }
    let is_unchanged = |then: &Memory| {
        current.get(&then.id).is_some_and(|now| {
            now.version == then.version && now.state.project_id == then.state.project_id
        })
    };
    if !change_set.memories().all(is_unchanged) {
        return Ok(false);
    }
    let equal_proposals = tx.proposals().earlier(change_set).await?;
    Ok(equal_proposals.iter().all(|proposal| proposal.status != ProposalStatus::Open))
}

/// Returns what the rules find, and the close pairs that they cannot judge. A memory is in one
/// finding at most, since approving one would put the others out of date.
async fn find_by_rules(
    tx: &mut OrgTx,
    project_scope: &ProjectScope,
) -> Result<(Vec<Finding>, Vec<[WholeMemory; 2]>)> {
    let policy = tx.this_org().policy().await?;
    let mut taken = HashSet::new();
    let (mut findings, unclear) = find_among_pairs(tx, project_scope, &mut taken).await?;
    for memory in tx.curator().long_unmerged(project_scope).await? {
        if taken.insert(memory.id.clone()) {
            findings.push(Finding::unmerged(memory));
        }
    }
    let is_free = |memory: &WholeMemory| !taken.contains(&memory.id);

    let unused = tx.curator().long_unused(project_scope).await?.into_iter().filter(is_free);
    findings.extend(unused.map(|memory| Finding::unused(memory, policy.recheck_days)));
    // A batch for each project, because a proposal is seen only by those who see all of it.
    let mut old_drafts = BTreeMap::<_, Vec<WholeMemory>>::new();
    for draft in tx.curator().old_unused_drafts(project_scope).await?.into_iter().filter(is_free) {
        old_drafts.entry(draft.state.project_id.clone()).or_default().push(draft);
    }
    for drafts in old_drafts.into_values() {
        findings.push(Finding::old_drafts(drafts, policy.clear_drafts_days));
    }
    let much_used = tx.curator().much_used_private(project_scope).await?;
    findings.extend(much_used.into_iter().map(Finding::worth_sharing));
    Ok((findings, unclear))
}

async fn find_among_pairs(
    tx: &mut OrgTx,
    project_scope: &ProjectScope,
    taken: &mut HashSet<MemoryId>,
) -> Result<(Vec<Finding>, Vec<[WholeMemory; 2]>)> {
    let links = tx.curator().links_to_curate(project_scope).await?;
    let ids: Vec<&MemoryId> = links.iter().flat_map(|link| [&link.from, &link.to]).collect();
    let listed = tx.memories().by_id(&ids, limits::CONTENT_CHARS).await?;
    let memories: HashMap<MemoryId, WholeMemory> = listed
        .into_iter()
        .filter_map(|(id, memory)| Some((id, WholeMemory::new(memory)?)))
        .collect();
    let mut findings = Vec::new();
    let mut unclear = Vec::new();
    for link in &links {
        let is_free = |memory: &&WholeMemory| !taken.contains(&memory.id) && memory.is_short();
        let [Some(a), Some(b)] = [&link.from, &link.to].map(|id| memories.get(id).filter(is_free))
        else {
            continue;
        };
        let mut pair = [a.clone(), b.clone()];
        // A pair that cannot be merged or superseded is left for a person.
        let finding = if link.kind == LinkKind::Contradicts {
            pair.sort_by_key(|memory| memory.created_at);
            let [older, newer] = pair;
            let change_set = ChangeSet::supersede(older, &newer);
            change_set
                .ok()
                .map(|change_set| Finding::conflict(change_set, &newer, link.note.clone()))
        } else if are_duplicates(&a.state, &b.state) {
            Finding::duplicates(pair, link.similarity.unwrap_or_default()).ok()
        } else {
            unclear.push(pair);
            None
        };
        if let Some(finding) = finding
            && is_new(tx, &finding.change_set).await?
        {
            taken.extend([link.from.clone(), link.to.clone()]);
            findings.push(finding);
        }
        if findings.len() == MAX_PAIRS {
            break;
        }
    }
    Ok((findings, unclear))
}

/// Whether this change has never been proposed.
async fn is_new(tx: &mut OrgTx, change_set: &ChangeSet) -> Result<bool> {
    if !tx.proposals().earlier(change_set).await?.is_empty() {
        return Ok(false);
    }
    // A chat model words a merge differently each time, so an earlier one need not be equal.
    if change_set.action == Action::Merge {
        return Ok(!tx.curator().was_proposed(change_set).await?);
    }
    Ok(true)
}

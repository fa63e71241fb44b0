//! Records failures, and finds what fixed them before.

use itertools::Itertools;
use teamlore_core::{
    Error, Result,
    access::Scope,
    code::failures::{
        Failure, Failures, Fault, Fix, GetFailure, Gist, KnownError, KnownErrors, ListFailures,
        LookUpFailure, ReopenFailure, ReportFailures, ResolveFailure, logs, steady,
    },
    id::MemoryId,
    memories::{Memory, State, Status},
    page::{Page, PageRequest},
    search::recall::Hit,
    text::{secrets, shorten},
};
use teamlore_store::{Lock, OrgTx, Resolution};
use tokio::task::spawn_blocking;

use crate::{app::context::Context, projects, search};

const MAX_RECORDED: usize = 50;
const MAX_LOOKED_UP: usize = 10;
const MAX_FIXES: usize = 5;
const SIMILAR: f32 = 0.6;
const MIN_FRAGMENT: usize = 10;

/// The failures that errors are compared with.
struct Known(Vec<(Resolution, Gist)>);

impl Known {
    async fn around(tx: &mut OrgTx, signatures: Vec<String>, unfixed_too: bool) -> Result<Self> {
        let known = tx.failures().resolutions(&signatures, unfixed_too).await?;
        let with_gist = |it: Resolution| {
            let gist = Gist::of(if it.fix_ids.is_empty() { "" } else { &it.message });
            (it, gist)
        };
        spawn_blocking(move || Self(known.into_iter().map(with_gist).collect()))
            .await
            .map_err(Error::internal)
    }

    /// The memories that someone has detached from this failure, and that nobody has named as its fix.
    fn detached(&self, signature: &str) -> Vec<&MemoryId> {
        let same =
            || self.0.iter().map(|(known, _)| known).filter(|known| known.signature == signature);
        let is_fix = |id: &MemoryId| same().any(|known| known.fix_ids.contains(id));
        same().flat_map(|known| &known.detached_ids).filter(|id| !is_fix(id)).collect()
    }

    /// Adds the memories that quote the error, after those that resolved a failure. It opens transactions of its own.
    async fn add_quoting(
        &self,
        cx: &Context,
        signature: &str,
        message: &str,
        fixes: &mut Vec<Fix>,
    ) -> Result<()> {
        let detached = self.detached(signature);
        for memory in search::quoting::memories_quoting(cx, message).await? {
            let is_new =
                fixes.iter().all(|fix| fix.id != memory.id) && !detached.contains(&&memory.id);
            if is_new && fixes.len() < MAX_FIXES {
                fixes.push(fix_from(memory));
            }
        }
        Ok(())
    }

    /// Of the same failure in any project, then of the most similar ones.
    async fn fixes(&self, tx: &mut OrgTx, signature: &str, message: &str) -> Result<Vec<Fix>> {
        let gist = Gist::of(message);
        let likeness = |(it, theirs): &(Resolution, Gist)| {
            if it.signature == signature { 2.0 } else { gist.likeness(theirs) }
        };
        let mut alike = Vec::from_iter(
            self.0.iter().map(|it| (likeness(it), &it.0)).filter(|it| it.0 >= SIMILAR),
        );
        alike.sort_by(|a, b| b.0.total_cmp(&a.0));
        let offered = Vec::from_iter(
            alike
                .iter()
                .flat_map(|(_, it)| it.fix_ids.iter().map(move |id| (*it, id)))
                .take(10 * MAX_FIXES),
        );
        let mut memories = tx
            .memories()
            .by_id(&offered.iter().map(|it| it.1).collect::<Vec<&MemoryId>>(), Hit::WHOLE_CHARS)
            .await?;
        for memory in memories.values_mut() {
            follow_successors(tx, memory).await?;
        }
        // A build's log is read by the whole team.
        let detached = self.detached(signature);
        memories.retain(|_, it| {
            !detached.contains(&&it.id)
                && it.state.is_live()
                && it.state.status == Status::Confirmed
                && !it.state.is_private()
        });
        let fix = |(failure, id): (&Resolution, &MemoryId)| {
            Some(Fix {
                failure: Some(failure.id.clone()),
                exact: failure.signature == signature,
                ..fix_from(memories.remove(id)?)
            })
        };
        Ok(offered
            .into_iter()
            .filter_map(fix)
            .unique_by(|fix| fix.id.clone())
            .take(MAX_FIXES)
            .collect())
    }
}

/// Replaces a superseded memory with what took its place in the end.
async fn follow_successors(tx: &mut OrgTx, memory: &mut Memory) -> Result<()> {
    const MAX_SUCCESSORS: usize = 10;
    for _ in 0..MAX_SUCCESSORS {
        let Some(id) = memory.state.superseded_by.clone() else { break };
        let Some(successor) = tx.memories().by_id(&[&id], Hit::WHOLE_CHARS).await?.remove(&id)
        else {
            break;
        };
        *memory = successor;
    }
    Ok(())
}

fn fix_from(memory: Memory) -> Fix {
    let State { title, content, project, .. } = memory.state;
    Fix {
        id: memory.id,
        title,
        content,
        project,
        failure: None,
        exact: false,
        stale: memory.stale.is_some(),
    }
}

/// Gives each failure the fixes that a build is told of. It opens transactions of its own.
async fn add_fixes(cx: &Context, failures: &mut [Failure]) -> Result<()> {
    let mut tx = cx.begin().await?;
    let signatures = failures.iter().map(|failure| failure.signature.clone()).collect();
    let known = Known::around(&mut tx, signatures, false).await?;
    for failure in &mut *failures {
        failure.fixes = known.fixes(&mut tx, &failure.signature, &failure.message).await?;
    }
    drop(tx);
    for failure in failures.iter_mut().take(MAX_LOOKED_UP) {
        known.add_quoting(cx, &failure.signature, &failure.message, &mut failure.fixes).await?;
    }
    Ok(())
}

/// Ends the transaction, and returns the failure with its fixes.
async fn with_fixes(cx: &Context, mut tx: OrgTx, mut failure: Failure) -> Result<Failure> {
    failure.unconfirmed_fixes = tx.failures().unconfirmed_fixes(&failure.id).await?;
    tx.commit().await?;
    add_fixes(cx, std::slice::from_mut(&mut failure)).await?;
    Ok(failure)
}

pub(crate) async fn report(cx: Context, input: ReportFailures) -> Result<Failures> {
    let ReportFailures { project, log, junit, source_ref } = input;
    let read = move || {
        junit.map_or_else(
            || Ok(Fault::in_log(&log.unwrap_or_default())),
            |xml| Fault::in_junit(&xml),
        )
    };
    let faults = spawn_blocking(read).await.map_err(Error::internal)??;

    let mut tx = cx.begin().await?;
    let project =
        projects::project_for_write(&cx, &mut tx, cx.project_or_default(&project)).await?;
    let project = project
        .ok_or_else(|| Error::invalid("A failure belongs to a repository. Name its `project`."))?;
    // Parallel jobs report the same failures in different orders, which would deadlock.
    tx.lock(Lock::Failures(&project.id)).await?;
    let mut failures = Vec::new();
    for fault in faults.iter().take(MAX_RECORDED) {
        failures.push(tx.failures().record(&project.id, fault, source_ref.as_deref()).await?);
    }
    tx.commit().await?;
    if cx.actor.can(Scope::Read) {
        add_fixes(&cx, &mut failures).await?;
    }
    Ok(Failures { left_out: faults.len() - failures.len(), failures })
}

pub(crate) async fn look_up(
    cx: Context,
    LookUpFailure { log }: LookUpFailure,
) -> Result<KnownErrors> {
    let may_be_a_fragment = !log.trim().contains('\n');
    let read = move || match Fault::in_log(&log) {
        // Someone who pastes one line means that line, whatever its shape.
        none if none.is_empty() => vec![Fault {
            message: shorten(secrets::mask(&logs::clean(&log)).trim(), 500),
            ..Fault::default()
        }],
        found => found.into_iter().take(MAX_LOOKED_UP).collect(),
    };
    let faults = spawn_blocking(read).await.map_err(Error::internal)?;
    let mut tx = cx.begin().await?;
    let known = Known::around(&mut tx, faults.iter().map(Fault::signature).collect(), true).await?;
    let messages: Vec<String> = known.0.iter().map(|(it, _)| steady(&it.message)).collect();
    let mut known_as = Vec::new();
    let mut results = Vec::new();
    for fault in faults {
        let signature = fault.signature();
        let message = steady(&fault.message);
        let is_same = |(it, theirs): &(&Resolution, &String)| {
            it.signature == signature || fault.test.is_none() && **theirs == message
        };
        let seen = || known.0.iter().map(|it| &it.0).zip(&messages);
        let mut same = Vec::from_iter(seen().filter(is_same).map(|it| it.0));
        if same.is_empty() && may_be_a_fragment && message.len() >= MIN_FRAGMENT {
            same.extend(seen().filter(|it| it.1.contains(&message)).map(|it| it.0));
        }
        let same_signature = same.first().map_or(&signature, |it| &it.signature).clone();
        results.push(KnownError {
            count: same.iter().map(|it| it.count).sum(),
            seen_as: same.iter().take(MAX_LOOKED_UP).map(|it| it.id.clone()).collect(),
            fixes: known.fixes(&mut tx, &same_signature, &fault.message).await?,
            message: fault.message,
            signature,
        });
        known_as.push(same_signature);
    }
    drop(tx);
    for (error, signature) in results.iter_mut().zip(&known_as) {
        known.add_quoting(&cx, signature, &error.message, &mut error.fixes).await?;
    }
    Ok(KnownErrors { results })
}

pub(crate) async fn get(cx: Context, input: GetFailure) -> Result<Failure> {
    let mut tx = cx.begin().await?;
    let failure = tx.failures().get(&input.id).await?;
    with_fixes(&cx, tx, failure).await
}

pub(crate) async fn list(cx: Context, input: ListFailures) -> Result<Page<Failure>> {
    let page_request = PageRequest::new(input.cursor.as_deref(), input.limit)?;
    let mut tx = cx.begin().await?;
    let project_scope = projects::scope_to_list(&cx, &mut tx, &input.project).await?;
    // Health counts nothing as open in an archived project.
    let project_scope = if input.open { project_scope.without_archived() } else { project_scope };
    tx.failures().list(&input, &project_scope, page_request).await
}

pub(crate) async fn resolve(cx: Context, input: ResolveFailure) -> Result<Failure> {
    let mut tx = cx.begin().await?;
    let failure = tx.failures().get(&input.id).await?;
    projects::require_writable(&cx, &mut tx, failure.project_id.as_ref()).await?;
    if let Some(id) = &input.memory {
        let memory = tx.memories().get(id).await?;
        memory.require_live()?;
        if memory.state.is_private() {
            return Err(Error::invalid_state(format!(
                "{id} is private, so no build would be told of it. Share it first."
            )));
        }
    }
    let failure = tx.failures().resolve(&input.id, input.memory.as_ref()).await?;
    with_fixes(&cx, tx, failure).await
}

pub(crate) async fn reopen(cx: Context, input: ReopenFailure) -> Result<Failure> {
    let mut tx = cx.begin().await?;
    let failure = tx.failures().get(&input.id).await?;
    projects::require_writable(&cx, &mut tx, failure.project_id.as_ref()).await?;
    if let Some(id) = &input.detach {
        tx.memories().get(id).await?;
    }
    let failure = tx.failures().reopen(&input.id, input.detach.as_ref()).await?;
    with_fixes(&cx, tx, failure).await
}

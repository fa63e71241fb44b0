//! Records failures, and finds what fixed them before.

use itertools::Itertools;
use teamlore_core::{
    Error, Result,
    access::Scope,
    code::failures::{
        Failure, Failures, Fault, Fix, GetFailure, Gist, KnownError, KnownErrors, ListFailures,
        LookUpFailure, ReopenFailure, ReportFailures, ResolveFailure, logs, normalize,
    },
    id::MemoryId,
    memories::{Memory, State, Status},
    page::{Page, PageRequest},
    search::recall::Hit,
    text::{secrets, shorten},
};
use teamlore_store::{Lock, OrgTx, Resolution, WhichFailures};
use tokio::task::spawn_blocking;

use crate::{app::context::Context, projects, search};

const MAX_RECORDED: usize = 50;
const MAX_LOOKED_UP: usize = 10;
const MAX_FIXES: usize = 5;
/// More fixes are read than are offered, since some turn out to be retired, unconfirmed or private.
const MAX_FIXES_READ: usize = 10 * MAX_FIXES;
const MIN_LIKENESS: f32 = 0.6;
/// Likeness goes up to 1, so this puts the same failure before any similar one.
const SAME_SIGNATURE_LIKENESS: f32 = 2.0;
const MIN_FRAGMENT_BYTES: usize = 10;
const MAX_PASTED_CHARS: usize = 500;

/// The failures that errors are compared with.
struct KnownFailures {
    failures: Vec<Resolution>,
    /// The gist of each of `failures`. It is empty for one that has no fix to offer.
    gists: Vec<Gist>,
}

impl KnownFailures {
    async fn load(tx: &mut OrgTx, signatures: Vec<String>, which: WhichFailures) -> Result<Self> {
        let failures = tx.failures().resolutions(&signatures, which).await?;
        let gist_of = |failure: &Resolution| {
            Gist::of(if failure.fix_ids.is_empty() { "" } else { &failure.message })
        };
        let with_gists = move || Self { gists: failures.iter().map(gist_of).collect(), failures };
        spawn_blocking(with_gists).await.map_err(Error::internal)
    }

    /// The memories that someone has detached from this failure, and that nobody has named as its fix.
    fn detached(&self, signature: &str) -> Vec<&MemoryId> {
        let same =
            Vec::from_iter(self.failures.iter().filter(|known| known.signature == signature));
        let is_fix = |id: &MemoryId| same.iter().any(|known| known.fix_ids.contains(id));
        same.iter().flat_map(|known| &known.detached_ids).filter(|id| !is_fix(id)).collect()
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

    /// Returns the same failure in any project, and then the similar ones, the most similar first.
    fn most_alike(&self, signature: &str, message: &str) -> Vec<&Resolution> {
        let gist = Gist::of(message);
        let mut alike = Vec::new();
        for (failure, its_gist) in self.failures.iter().zip(&self.gists) {
            let likeness = if failure.signature == signature {
                SAME_SIGNATURE_LIKENESS
            } else {
                gist.likeness(its_gist)
            };
            if likeness >= MIN_LIKENESS {
                alike.push((likeness, failure));
            }
        }
        alike.sort_by(|(a, _), (b, _)| b.total_cmp(a));
        alike.into_iter().map(|(_, failure)| failure).collect()
    }

    /// Returns the fixes of the failures that are most like this one.
    async fn fixes(&self, tx: &mut OrgTx, signature: &str, message: &str) -> Result<Vec<Fix>> {
        let offered: Vec<(&Resolution, &MemoryId)> = self
            .most_alike(signature, message)
            .into_iter()
            .flat_map(|failure| failure.fix_ids.iter().map(move |id| (failure, id)))
            .take(MAX_FIXES_READ)
            .collect();
        let ids = Vec::from_iter(offered.iter().map(|&(_, id)| id));
        let mut memories = tx.memories().by_id(&ids, Hit::WHOLE_CHARS).await?;
        for memory in memories.values_mut() {
            follow_successors(tx, memory).await?;
        }
        let detached = self.detached(signature);
        memories.retain(|_, memory| {
            !detached.contains(&&memory.id)
                && memory.state.is_live()
                && memory.state.status == Status::Confirmed
                // A build's log is read by the whole team.
                && !memory.state.is_private()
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
    let known = KnownFailures::load(&mut tx, signatures, WhichFailures::EverFixed).await?;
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
    let read = move || match junit {
        Some(xml) => Fault::in_junit(&xml),
        None => Ok(Fault::in_log(&log.unwrap_or_default())),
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

fn faults_to_look_up(log: &str) -> Vec<Fault> {
    let mut faults = Fault::in_log(log);
    if faults.is_empty() {
        // Someone who pastes one line means that line, whatever its shape.
        let masked = secrets::mask(&logs::clean(log));
        let message = shorten(masked.trim(), MAX_PASTED_CHARS);
        return vec![Fault { message, ..Fault::default() }];
    }
    faults.truncate(MAX_LOOKED_UP);
    faults
}

pub(crate) async fn look_up(
    cx: Context,
    LookUpFailure { log }: LookUpFailure,
) -> Result<KnownErrors> {
    let may_be_a_fragment = !log.trim().contains('\n');
    let faults = spawn_blocking(move || faults_to_look_up(&log)).await.map_err(Error::internal)?;
    let mut tx = cx.begin().await?;
    let signatures = faults.iter().map(Fault::signature).collect();
    let known = KnownFailures::load(&mut tx, signatures, WhichFailures::All).await?;
    let known_messages =
        Vec::from_iter(known.failures.iter().map(|known| normalize(&known.message)));
    let mut known_signatures = Vec::new();
    let mut results = Vec::new();
    for fault in faults {
        let signature = fault.signature();
        let message = normalize(&fault.message);
        let mut same = Vec::new();
        for (failure, its_message) in known.failures.iter().zip(&known_messages) {
            if failure.signature == signature || (fault.test.is_none() && *its_message == message) {
                same.push(failure);
            }
        }
        if same.is_empty() && may_be_a_fragment && message.len() >= MIN_FRAGMENT_BYTES {
            for (failure, its_message) in known.failures.iter().zip(&known_messages) {
                if its_message.contains(&message) {
                    same.push(failure);
                }
            }
        }
        let known_signature = same.first().map_or(&signature, |first| &first.signature).clone();
        results.push(KnownError {
            count: same.iter().map(|failure| failure.count).sum(),
            seen_as: same.iter().take(MAX_LOOKED_UP).map(|failure| failure.id.clone()).collect(),
            fixes: known.fixes(&mut tx, &known_signature, &fault.message).await?,
            message: fault.message,
            signature,
        });
        known_signatures.push(known_signature);
    }
    drop(tx);
    for (error, signature) in results.iter_mut().zip(&known_signatures) {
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

//! What the curator asks a chat model. Only team memories are sent, and every answer is only a proposal.

use std::{collections::HashSet, ops::Deref, slice, time::Duration};

use rand::seq::SliceRandom;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use teamlore_core::{
    Result,
    id::MemoryId,
    memories::{
        Kind, Memory, ProjectScope, State, Status, WholeMemory,
        changes::{Action, ChangeSet, Step},
        merges, tidy_tags,
    },
    operation::schema,
    review::curator::Finding,
    text::{secrets, shorten},
};
use teamlore_models::ChatModel;
use teamlore_store::OrgTx;
use tokio::time::{Instant, timeout_at};
use utoipa::ToSchema;

/// The most questions of each kind in one run, which bounds the run's cost.
const MAX_QUESTIONS: usize = 5;
/// Short enough to end within a background job's lease.
const TIMEOUT: Duration = Duration::from_secs(90);
/// How many linked attempts are distilled into one fact.
const MIN_ATTEMPTS: usize = 3;
const MAX_ATTEMPTS: usize = 10;
const MAX_TAGS: usize = 3;
const MAX_REASON_CHARS: usize = 500;

#[derive(Deserialize, ToSchema)]
struct Text {
    text: String,
}

#[derive(Deserialize, ToSchema)]
struct Tags {
    #[schema(max_items = 3)]
    tags: Vec<String>,
}

#[derive(Deserialize, ToSchema)]
struct Judgement {
    reason: String,
    conflict: bool,
}

pub(super) struct Questions {
    /// For each conflict among the findings: its index there, and the newer memory.
    found_conflicts: Vec<(usize, WholeMemory)>,
    /// For each pair that the rules could not judge: a change set in which the newer memory
    /// supersedes the older, and the newer memory.
    unclear: Vec<(ChangeSet, WholeMemory)>,
    attempts: Vec<Vec<WholeMemory>>,
    untagged: Vec<WholeMemory>,
}

/// Adds the memories to `taken`, if all of them are short and none is in it yet. Returns whether it did.
fn try_take(taken: &mut HashSet<MemoryId>, memories: &[WholeMemory]) -> bool {
    let are_free = memories.iter().all(|memory| memory.is_short() && !taken.contains(&memory.id));
    if are_free {
        taken.extend(memories.iter().map(|memory| memory.id.clone()));
    }
    are_free
}

/// Returns groups of attempts that are linked and in one project. Each of `attempts` comes with the ids
/// that it is linked to.
fn take_attempt_groups(
    attempts: &[(WholeMemory, Vec<MemoryId>)],
    taken: &mut HashSet<MemoryId>,
) -> Vec<Vec<WholeMemory>> {
    let mut groups = Vec::new();
    for (attempt, linked) in attempts {
        let belongs = |other: &&WholeMemory| {
            (other.id == attempt.id || linked.contains(&other.id))
                && other.state.project_id == attempt.state.project_id
        };
        let all = attempts.iter().map(|(other, _)| other);
        let group = Vec::from_iter(all.filter(belongs).take(MAX_ATTEMPTS).cloned());
        if group.len() >= MIN_ATTEMPTS && try_take(taken, &group) {
            groups.push(group);
        }
        if groups.len() == MAX_QUESTIONS {
            break;
        }
    }
    groups
}

impl Questions {
    pub async fn gather(
        tx: &mut OrgTx,
        project_scope: &ProjectScope,
        findings: &[Finding],
        mut pairs: Vec<[WholeMemory; 2]>,
    ) -> Result<Self> {
        // A memory is in one finding at most, since approving one would put the others out of date.
        let mut taken = HashSet::new();
        let mut found_conflicts = Vec::new();
        for (index, Finding { change_set, .. }) in findings.iter().enumerate() {
            taken.extend(change_set.memories().map(|memory| memory.id.clone()));
            let Some(newer) = change_set.successor() else { continue };
            taken.insert(newer.clone());
            if found_conflicts.len() < MAX_QUESTIONS {
                found_conflicts.push((index, tx.memories().get(newer).await?));
            }
        }

        // Pairs that the model found compatible leave no trace, so each run takes others.
        pairs.shuffle(&mut rand::rng());
        let is_confirmed_claim = |memory: &WholeMemory| {
            memory.state.status == Status::Confirmed && memory.state.kind.states_a_claim()
        };
        pairs.retain(|pair| pair.iter().all(is_confirmed_claim));
        let mut unclear = Vec::new();
        for mut pair in pairs.into_iter().take(MAX_QUESTIONS) {
            pair.sort_by_key(|memory| memory.created_at);
            let [older, newer] = &pair;
            if let Ok(change_set) = ChangeSet::supersede(older.clone(), newer)
                && super::is_new(tx, &change_set).await?
                && try_take(&mut taken, &pair)
            {
                unclear.push((change_set, newer.clone()));
            }
        }

        let all_attempts = tx.curator().attempts(project_scope).await?;
        let attempts = take_attempt_groups(&all_attempts, &mut taken);

        let mut untagged = Vec::new();
        for memory in tx.curator().untagged(project_scope).await? {
            if untagged.len() < MAX_QUESTIONS && try_take(&mut taken, slice::from_ref(&memory)) {
                untagged.push(memory);
            }
        }
        Ok(Self { found_conflicts, unclear, attempts, untagged })
    }

    /// Asks the chat model and updates `findings`. If it fails, the rules' findings stay as they
    /// are.
    pub async fn ask(self, chat: &ChatModel, findings: &mut Vec<Finding>) {
        let model = Model { chat, deadline: Instant::now() + TIMEOUT };
        for (index, newer) in &self.found_conflicts {
            if let Some(Judgement { conflict, reason }) =
                model.judge(&findings[*index].change_set, newer).await
            {
                let verdict = if conflict { "agrees" } else { "thinks that both can hold" };
                findings[*index].evidence += &format!("\nThe chat model {verdict}: {reason}");
            }
        }
        let merges =
            findings.iter_mut().filter(|finding| finding.change_set.action == Action::Merge);
        for finding in merges.take(MAX_QUESTIONS) {
            model.reword_merge(finding).await;
        }
        for (change_set, newer) in self.unclear {
            if let Some(Judgement { conflict: true, reason }) =
                model.judge(&change_set, &newer).await
            {
                let note = format!("The chat model says: {}", reason.trim_end_matches('.'));
                findings.push(Finding::conflict(change_set, &newer, Some(note)));
            }
        }
        for attempts in self.attempts {
            findings.extend(model.distil(attempts).await);
        }
        for memory in self.untagged {
            findings.extend(model.tag(memory).await);
        }
    }
}

struct Model<'a> {
    chat: &'a ChatModel,
    deadline: Instant,
}

fn is_storable(state: &State) -> bool {
    state.check().is_ok() && secrets::find(&state.content).is_empty()
}

impl Model<'_> {
    async fn ask<'m, T: DeserializeOwned + ToSchema>(
        &self,
        task: &str,
        notes: impl IntoIterator<Item = &'m Memory>,
    ) -> Option<T> {
        let notes: Value = notes
            .into_iter()
            .map(|note| json!({ "title": note.state.title, "text": note.state.content }))
            .collect();
        let question = self.chat.ask(task, notes, schema::inlined::<T>());
        let answer = timeout_at(self.deadline, question).await.ok()?;
        answer.inspect_err(|error| tracing::warn!("The chat model failed: {error:#}")).ok()
    }

    async fn judge(&self, change_set: &ChangeSet, newer: &Memory) -> Option<Judgement> {
        const TASK: &str = "Two notes from an engineering team follow. They conflict if both cannot be true at once. \
            Notes about different things do not conflict. Give your reason in one sentence.";
        let older = change_set.steps[0].before.as_ref()?;
        let Judgement { reason, conflict } = self.ask(TASK, [older, newer]).await?;
        Some(Judgement { reason: shorten(&secrets::mask(&reason), MAX_REASON_CHARS), conflict })
    }

    async fn reword_merge(&self, finding: &mut Finding) {
        const TASK: &str = "These notes say nearly the same. Write one short note \
            that keeps every detail of them, and adds none.";
        let notes = Vec::from_iter(finding.change_set.memories());
        let Some(Text { text }) = self.ask(TASK, notes).await else { return };
        let merged = &mut finding.change_set.steps[0].after;
        let reworded = State { content: text.trim().into(), ..merged.clone() };
        if is_storable(&reworded) {
            *merged = reworded;
            finding.evidence += " The chat model drafted the merged text.";
        }
    }

    async fn distil(&self, attempts: Vec<WholeMemory>) -> Option<Finding> {
        const TASK: &str = "These notes record attempts at one problem. State what they show, in one or two sentences \
            that make sense alone. Keep exact names and errors, and add nothing.";
        let Text { text } =
            self.ask(TASK, Vec::from_iter(attempts.iter().map(Deref::deref))).await?;
        let reason = format!("{} attempts at one problem, distilled into a fact.", attempts.len());
        let mut change_set =
            merges::change_set(attempts, None, Some(text.trim().into()), None).ok()?;
        change_set.steps[0].after.kind = Kind::Fact;
        is_storable(&change_set.steps[0].after).then(|| Finding {
            change_set,
            reason,
            evidence: "The chat model drafted the text.".into(),
        })
    }

    async fn tag(&self, memory: WholeMemory) -> Option<Finding> {
        const TASK: &str = "Give one to three short lower-case tags for this engineering note: \
            the tools or areas it is about.";
        let Tags { mut tags } = self.ask(TASK, [&*memory]).await?;
        tags.truncate(MAX_TAGS);
        let tags = tidy_tags(&tags).ok()?;
        if tags.is_empty() {
            return None;
        }
        let after = State { tags, ..memory.state.clone() };
        is_storable(&after).then(|| Finding {
            change_set: ChangeSet::of(Action::Edit, Step::new(memory, after)),
            reason: "It has no tags.".into(),
            evidence: "The chat model suggested these.".into(),
        })
    }
}

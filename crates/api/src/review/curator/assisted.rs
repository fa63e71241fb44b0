//! What the curator asks a chat model. Only team memories are sent, and every answer is only a proposal.

use std::{collections::HashSet, ops::Deref, time::Duration};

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
const REPEATED: usize = 3;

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

impl Questions {
    pub async fn gather(
        tx: &mut OrgTx,
        project_scope: &ProjectScope,
        findings: &[Finding],
        mut pairs: Vec<[WholeMemory; 2]>,
    ) -> Result<Self> {
        let named = findings.iter().flat_map(|it| {
            it.change_set.memories().map(|it| &it.id).chain(it.change_set.successor())
        });
        let mut taken: HashSet<MemoryId> = named.cloned().collect();
        let mut take = |memories: &[WholeMemory]| {
            memories.iter().all(|it| it.is_short() && !taken.contains(&it.id)) && {
                taken.extend(memories.iter().map(|it| it.id.clone()));
                true
            }
        };
        let mut found_conflicts = Vec::new();
        for (index, id) in findings
            .iter()
            .enumerate()
            .filter_map(|(index, it)| Some((index, it.change_set.successor()?)))
            .take(MAX_QUESTIONS)
        {
            found_conflicts.push((index, tx.memories().get(id).await?));
        }

        // Pairs that the model found compatible leave no trace, so each run takes others.
        pairs.shuffle(&mut rand::rng());
        pairs.retain(|pair| {
            pair.iter()
                .all(|it| it.state.status == Status::Confirmed && it.state.kind.states_a_claim())
        });
        let mut unclear = Vec::new();
        for mut pair in pairs.into_iter().take(MAX_QUESTIONS) {
            pair.sort_by_key(|it| it.created_at);
            if let Ok(change_set) = ChangeSet::supersede(pair[0].clone(), &pair[1])
                && super::is_new(tx, &change_set).await?
                && take(&pair)
            {
                unclear.push((change_set, pair[1].clone()));
            }
        }

        let all = tx.curator().attempts(project_scope).await?;
        let around = |(attempt, linked): &(WholeMemory, Vec<MemoryId>)| -> Vec<WholeMemory> {
            let belongs = |it: &&WholeMemory| {
                (it.id == attempt.id || linked.contains(&it.id))
                    && it.state.project_id == attempt.state.project_id
            };
            all.iter().map(|(it, _)| it).filter(belongs).take(10).cloned().collect()
        };
        let attempts = all
            .iter()
            .map(around)
            .filter(|it| it.len() >= REPEATED && take(it))
            .take(MAX_QUESTIONS)
            .collect();
        let untagged = tx
            .curator()
            .untagged(project_scope)
            .await?
            .into_iter()
            .filter(|it| take(std::slice::from_ref(it)));
        Ok(Self {
            found_conflicts,
            unclear,
            attempts,
            untagged: untagged.take(MAX_QUESTIONS).collect(),
        })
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
        for finding in findings
            .iter_mut()
            .filter(|it| it.change_set.action == Action::Merge)
            .take(MAX_QUESTIONS)
        {
            model.reword_merge(finding).await;
        }
        for (change_set, newer) in self.unclear {
            if let Some(Judgement { conflict: true, reason }) =
                model.judge(&change_set, &newer).await
            {
                findings.push(Finding::conflict(
                    change_set,
                    &newer,
                    Some(format!("The chat model says: {}", reason.trim_end_matches('.'))),
                ));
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
            .map(|it| json!({ "title": it.state.title, "text": it.state.content }))
            .collect();
        let answer = timeout_at(self.deadline, self.chat.ask(task, notes, schema::inlined::<T>()))
            .await
            .ok()?;
        answer.inspect_err(|error| tracing::warn!("The chat model failed: {error:#}")).ok()
    }

    async fn judge(&self, change_set: &ChangeSet, newer: &Memory) -> Option<Judgement> {
        const TASK: &str = "Two notes from an engineering team follow. They conflict if both cannot be true at once. \
            Notes about different things do not conflict. Give your reason in one sentence.";
        let Judgement { reason, conflict } =
            self.ask(TASK, [change_set.steps[0].before.as_ref()?, newer]).await?;
        Some(Judgement { reason: shorten(&secrets::mask(&reason), 500), conflict })
    }

    async fn reword_merge(&self, finding: &mut Finding) -> Option<()> {
        const TASK: &str = "These notes say nearly the same. Write one short note that keeps every detail of them, and adds none.";
        let Text { text } = self.ask(TASK, Vec::from_iter(finding.change_set.memories())).await?;
        let merged = &mut finding.change_set.steps[0].after;
        *merged =
            Some(State { content: text.trim().into(), ..merged.clone() }).filter(is_storable)?;
        finding.evidence += " The chat model drafted the merged text.";
        Some(())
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
        const TASK: &str = "Give one to three short lower-case tags for this engineering note: the tools or areas it is about.";
        let Tags { mut tags } = self.ask(TASK, [&*memory]).await?;
        tags.truncate(3);
        let after = State {
            tags: tidy_tags(&tags).ok().filter(|it| !it.is_empty())?,
            ..memory.state.clone()
        };
        is_storable(&after).then(|| Finding {
            change_set: ChangeSet::of(Action::Edit, Step::new(memory, after)),
            reason: "It has no tags.".into(),
            evidence: "The chat model suggested these.".into(),
        })
    }
}

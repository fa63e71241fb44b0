//! The briefing: what an agent should know before a task, as one short prompt fragment.

mod changed;
mod compose;
mod documents;
mod known;
mod order;
mod parts;

use std::{cmp::Reverse, sync::LazyLock};

use itertools::Itertools;
use regex::regex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::ToSchema;

pub use self::{
    changed::describe_change,
    compose::{Offer, Section, as_data, compose, entry},
    documents::Document,
    known::BlockHash,
    parts::{CLOSING, Entry, OPENING, Parts},
};
use crate::{
    Result,
    access::Scope,
    code::failures::Failure,
    id::MemoryId,
    limits,
    memories::{Kind, Memory},
    operation::{Effect, Method, Operation, Spec, for_agents::ForAgents},
    projects::ProjectRef,
    search::ranking::{Ranked, STRONG},
    text::{
        paths::{self, Cover},
        private::without_private,
        terms::Terms,
        tidy,
    },
};

pub const DEFAULT_MAX_TOKENS: u32 = 2_000;
pub const MAX_TOKENS: u32 = 50_000;

/// The kinds that tell an agent how to act. Facts join them when they bear on the task.
pub const GUIDANCE: [Kind; 4] = [Kind::Convention, Kind::Decision, Kind::Gotcha, Kind::Playbook];

/// When a hook asks on an agent's behalf. Nobody asked for what it gets, so it gets little: at the `start`,
/// the persona, pins and its user's preferences; at a `prompt`, strong matches; at a `file`, what is anchored there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Occasion {
    Start,
    Prompt,
    File,
}

/// Get a short briefing of confirmed knowledge. Call it when you start a task.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
pub struct Brief {
    /// What you are about to do.
    pub task: Option<String>,
    pub project: Option<ProjectRef>,
    /// The files it touches.
    #[serde(default)]
    pub paths: Vec<String>,
    /// Your git branch.
    pub branch: Option<String>,
    pub occasion: Option<Occasion>,
    /// Default 2000.
    pub max_tokens: Option<u32>,
    /// Files you have read, such as CLAUDE.md; what was imported from them is left out, unless it has been reworded since.
    #[serde(default)]
    pub already_read: Vec<String>,
    /// What those files say now, by hash. A memory with the very words of one of these blocks is left out.
    #[serde(default)]
    pub known_blocks: Vec<BlockHash>,
    /// Memories that you already have.
    #[serde(default)]
    pub except: Vec<MemoryId>,
    /// Your label for this conversation.
    pub session: Option<String>,
    /// You test the entries against your checkout, so the reply has its `parts`, with other branches' memories among them.
    #[serde(default)]
    pub for_checkout: bool,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
// A reply over MCP leaves some fields out, but one over REST has the required ones.
#[serde(default)]
pub struct Briefing {
    /// Empty when there is nothing to say.
    #[schema(required = true)]
    pub text: String,
    #[schema(required = true)]
    pub tokens: usize,
    #[schema(required = true)]
    pub memory_ids: Vec<MemoryId>,
    /// How many more did not fit.
    #[schema(required = true)]
    pub left_out: usize,
    /// How many unreviewed drafts bear on the task.
    #[serde(default)]
    pub drafts_matching: usize,
    /// Those whose code your checkout has changed. The command line and the bridge fill it in.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub changed_here: Vec<MemoryId>,
    /// With `for_checkout`, what `text` is made of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parts: Option<Parts>,
}

/// The instruction files that a client reads unasked, by a word of the name that it gives.
const INSTRUCTION_FILES: [(&str, &[&str]); 5] = [
    ("claude-code", &["CLAUDE.md", ".claude/CLAUDE.md"]),
    ("codex", &["AGENTS.md"]),
    ("cursor", &["AGENTS.md"]),
    ("opencode", &["AGENTS.md"]),
    ("gemini", &["GEMINI.md"]),
];

/// Has a briefing leave out what the client's instruction files say, unless the call names those itself.
fn assume_instructions_read(input: &mut Value, client: &str) {
    let client = client.to_lowercase();
    let files = INSTRUCTION_FILES.iter().find(|(name, _)| client.contains(name));
    if let (Some((_, files)), Some(input)) = (files, input.as_object_mut())
        && !input.contains_key("known_blocks")
    {
        input.entry("already_read").or_insert(json!(files));
    }
}

impl Operation for Brief {
    type Output = Briefing;
    const FOR_AGENTS: ForAgents = ForAgents {
        defaults: assume_instructions_read,
        // The text has the ids.
        trim: |reply, _| reply["memory_ids"] = Value::Null,
        ..ForAgents::USUAL
    };
    const SPEC: Spec = Spec {
        name: "context",
        scope: Scope::Read,
        effect: Effect::Reads,
        method: Method::Post,
        path: "/v1/context",
    };

    fn check(&mut self) -> Result<()> {
        self.task = tidy(self.task.as_deref().map(without_private));
        limits::chars("task", self.task.as_deref(), limits::QUERY_CHARS)?;
        limits::within("max_tokens", self.max_tokens, 1..=MAX_TOKENS)?;
        paths::check_list("paths", &self.paths, limits::BRIEFING_PATHS)?;
        paths::check_list("already_read", &self.already_read, limits::LIST_ITEMS)?;
        limits::items("known_blocks", &self.known_blocks, limits::KNOWN_BLOCKS)?;
        limits::items("except", &self.except, limits::IMPORTED_BLOCKS)?;
        self.already_read =
            self.already_read.iter().flat_map(|path| paths::relative_candidates(path)).collect();
        crate::memories::check_branch(&mut self.branch)?;
        crate::memories::check_session(&mut self.session)
    }
}

/// The highest priority wins, then a project's over the org's, then the newer.
pub fn persona(personas: Vec<Memory>) -> Option<Memory> {
    personas.into_iter().max_by_key(|persona| {
        (persona.state.priority(), persona.state.project.is_some(), persona.created_at)
    })
}

/// Whether a prompt has only routine words. "Run the tests" shares all of its words with some memory,
/// and is about none.
pub fn is_idle(prompt: &Terms) -> bool {
    static ROUTINE: LazyLock<Terms> = LazyLock::new(|| {
        Terms::of(
            "hi hello hey thanks thank ok okay yes please go ahead continue proceed keep going try retry wait stop done good great \
             looks run test tests build lint check fix commit push open pr change changes now next still fail work",
        )
    });
    prompt.0.keys().all(|term| ROUTINE.0.contains_key(term))
}

/// Returns what to search a prompt for, until one finds something: all of it, and then each sentence, since
/// routine instructions around a request make the whole match less well.
pub fn requests_in(prompt: &str) -> Vec<&str> {
    const MAX_SENTENCES: usize = 4;
    const MIN_TERMS: usize = 3;
    let end_pattern = regex!(r"[.!?;]\s+|\n+|, (?:and )?then ");
    let says_enough = |text: &&str| {
        let terms = Terms::of(text);
        terms.0.len() >= MIN_TERMS && !is_idle(&terms)
    };
    let sentences = end_pattern
        .split(prompt)
        .filter(|sentence| sentence.len() < prompt.len())
        .filter(says_enough)
        .take(MAX_SENTENCES);
    let mut requests = Vec::new();
    if !is_idle(&Terms::of(prompt)) {
        requests.push(prompt);
    }
    requests.extend(sentences);
    requests
}

/// Returns which of the memories that are `anchored` at an opened file to send, and in what order. `ranked` are
/// those that match the session's task, and `warns` says whether one has a `warn_on`.
pub fn for_file<Id: PartialEq>(
    mut anchored: Vec<(Cover, Id)>,
    ranked: &[Ranked<Id>],
    warns: impl Fn(&Id) -> bool,
) -> Vec<Id> {
    // A rule for many files that can spot its own mistake waits until that is made.
    anchored.retain(|(cover, id)| *cover == Cover::Exact || !warns(id));
    let place = |id: &Id| ranked.iter().position(|found| found.memory == *id).unwrap_or(usize::MAX);
    anchored.sort_by_key(|(cover, id)| (place(id), Reverse(*cover)));
    anchored.into_iter().map(|(_, id)| id).collect()
}

/// Keeps only what is worth interrupting an agent with. For most prompts that is nothing.
pub fn strong_matches<Id>(mut ranked: Vec<Ranked<Id>>) -> Vec<Ranked<Id>> {
    const SHARE_OF_BEST: f32 = 0.85;
    const MAX_MATCHES: usize = 2;
    const MIN_TERMS: usize = 2;
    const CLOSE_COSINE: f64 = 0.5;
    let is_specific = |found: &Ranked<Id>| {
        found.parts.matched_terms.len() >= MIN_TERMS
            || found.parts.identifier > 0.0
            || found.parts.cosine.is_some_and(|cosine| cosine > CLOSE_COSINE)
    };
    let best_score = ranked.first().map_or(0.0, |best| best.score);
    ranked.retain(|found| {
        found.strength >= STRONG && is_specific(found) && found.score >= SHARE_OF_BEST * best_score
    });
    ranked.truncate(MAX_MATCHES);
    ranked
}

/// Whether an open failure has to do with the task or its files.
pub fn failure_bears_on(failure: &Failure, task: &Terms, paths: &[String]) -> bool {
    let is_in_paths = failure.file.as_ref().is_some_and(|file| paths::cover(file, paths).is_some());
    let texts = [Some(failure.message.as_str()), failure.test.as_deref(), failure.file.as_deref()];
    let about = Terms::of(&texts.into_iter().flatten().join(" "));
    let shared = Vec::from_iter(about.0.iter().filter(|(term, _)| task.0.contains_key(*term)));
    is_in_paths || shared.len() >= 2 || shared.iter().any(|(_, occurrence)| occurrence.identifier)
}

/// Drops what matches too loosely for a briefing that was asked for.
pub fn bearing_on_task<Id>(mut ranked: Vec<Ranked<Id>>) -> Vec<Ranked<Id>> {
    const CLEAR_STRENGTH: f32 = 0.46;
    const FAINT_STRENGTH: f32 = 0.42;
    const SHARE_OF_BEST: f32 = 0.6;
    let bears =
        |found: &Ranked<Id>, needed: f32| found.strength >= needed || found.parts.identifier > 0.0;
    // Once something clearly bears on the task, the task is about this project, and weaker matches may follow.
    if !ranked.iter().any(|found| bears(found, CLEAR_STRENGTH)) {
        return Vec::new();
    }
    let best_score = ranked[0].score;
    ranked
        .retain(|found| found.score >= SHARE_OF_BEST * best_score && bears(found, FAINT_STRENGTH));
    ranked
}

/// Keeps the few documents that are worth their room, which is more than a memory's.
/// One must have the strength `needed`.
pub fn best_sources<Id>(mut ranked: Vec<Ranked<Id>>, needed: f32) -> Vec<Ranked<Id>> {
    const SHARE_OF_BEST: f32 = 0.75;
    const MAX_SOURCES: usize = 3;
    /// The best may be this much weaker if it stands out.
    const SLACK: f32 = 0.12;
    /// The best stands out if the next has at most this share of its score.
    const STANDING_OUT: f32 = 0.85;
    let standing_out = match &ranked[..] {
        [best, next, ..]
            if best.strength >= needed - SLACK && next.score <= STANDING_OUT * best.score =>
        {
            Some(ranked.remove(0))
        }
        _ => None,
    };
    ranked.retain(|found| found.strength >= needed);
    if let Some(best) = standing_out {
        ranked.insert(0, best);
    }
    let best_score = ranked.first().map_or(0.0, |best| best.score);
    ranked.retain(|found| found.score >= SHARE_OF_BEST * best_score);
    ranked.truncate(MAX_SOURCES);
    ranked
}

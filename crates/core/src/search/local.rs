//! Search by keywords and anchors, with no server: over a checkout's memory files, or the offline copy.

use std::{cmp::Reverse, collections::HashMap};

use chrono::{DateTime, Utc};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::{
    Error, Result,
    code::mistakes::starts_of_matches,
    memories::{Memory, ProjectScope, State},
    search::{
        briefing::{self, Brief, Occasion, Offer, Section},
        ranking::{self, Candidate, Corpus, Keywords, Postings, QueryTerm, Ranked},
        recall::{Hit, Recall, Recalled, budget},
    },
    text::{
        paths::{Cover, Paths},
        terms::Terms,
    },
};

/// Of each section of a briefing.
const MAX_OFFERED: usize = 100;
/// How many memories are ranked for a task or a prompt.
const MAX_FOR_TASK: usize = 20;

/// What search needs of one memory. It is small, so that thousands can be kept on disk and read at once.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Indexed {
    /// Each term as often as it occurs, in order, with spaces between.
    terms: String,
    paths: Vec<String>,
    pinned: bool,
    importance: i16,
    /// A match of its `warn_on` starts with one of these. With no pattern there are none.
    pub warning_starts: Vec<String>,
}

impl Indexed {
    pub fn of(state: &State) -> Self {
        let title = state.title.as_deref().unwrap_or_default();
        let heading = format!("{}\n{title}", state.when.join("\n"));
        let terms = Terms::of_passage(&heading, &state.content, &state.labels());
        let repeated = terms
            .0
            .iter()
            .flat_map(|(term, occurrence)| std::iter::repeat_n(term, occurrence.count.into()));
        Self {
            terms: repeated.format(" ").to_string(),
            paths: state.anchors.iter().map(|anchor| anchor.path.clone()).collect(),
            pinned: state.pinned,
            importance: state.importance,
            warning_starts: state.warn_on.as_deref().map(starts_of_matches).unwrap_or_default(),
        }
    }

    pub fn cover(&self, paths: &Paths) -> Option<Cover> {
        self.paths.iter().filter_map(|anchor| paths.cover(anchor)).max()
    }
}

/// A client has no tokenizer, so it counts on the safe side: a token for every 2.5 bytes.
pub fn estimate_tokens(text: &str) -> usize {
    text.len() * 2 / 5
}

pub struct LocalSearch<'a> {
    pub indexed: Vec<&'a Indexed>,
    /// Returns the memory at a place in `indexed`. Only those that match are asked for.
    pub load: &'a dyn Fn(usize) -> Option<Memory>,
    pub now: DateTime<Utc>,
}

impl LocalSearch<'_> {
    /// By BM25 alone, with each memory as one passage.
    fn rank(&self, asked: &Terms, most: usize) -> Vec<Ranked<usize>> {
        let mut postings = HashMap::<&str, Vec<(i64, i16)>>::from_iter(
            asked.0.keys().map(|term| (term.as_str(), Vec::new())),
        );
        let mut candidates = Vec::new();
        let mut total_length = 0;
        for (place, memory) in self.indexed.iter().enumerate() {
            let passage = place as i64;
            let mut length = 0;
            let mut matches = false;
            for (count, term) in memory.terms.split(' ').dedup_with_count() {
                length += count;
                if let Some(holders) = postings.get_mut(term) {
                    holders.push((passage, count.try_into().unwrap_or(i16::MAX)));
                    matches = true;
                }
            }
            total_length += length;
            if matches {
                let length = length.try_into().unwrap_or(i16::MAX);
                candidates.push(Candidate {
                    passage,
                    memory: place,
                    length,
                    cosine: None,
                    is_confirmed: false,
                });
            }
        }
        let corpus = Corpus {
            passages: self.indexed.len() as i64,
            average_length: total_length as f32 / self.indexed.len().max(1) as f32,
        };
        let terms = asked.0.iter().map(|(text, occurrence)| QueryTerm {
            text: text.clone(),
            identifier: occurrence.identifier,
            frequency: postings[text.as_str()].len() as i64,
        });
        let keywords = Keywords::new(corpus, terms.collect());
        let postings =
            Postings::from_iter(postings.into_iter().map(|(term, holders)| (term.into(), holders)));
        let semantic_weight = 0.0;
        let reached_by_graph = HashMap::new();
        ranking::rank(&keywords, &candidates, &postings, semantic_weight, &reached_by_graph, most)
    }

    pub fn recall(&self, input: &Recall, project_scope: ProjectScope) -> Result<Recalled> {
        if input.as_of.is_some() {
            return Err(Error::invalid("Only the server has history, so `as_of` needs it."));
        }
        let filter = input.filter(project_scope, self.now);
        let asked = Terms::of(&input.query);
        let paths = Paths::new(&input.paths);
        let mut ranked = self.rank(&asked, self.indexed.len());
        if !input.paths.is_empty() {
            ranked.retain(|found| self.indexed[found.memory].cover(&paths).is_some());
        }
        let hit = |ranked: Ranked<usize>| {
            let memory =
                (self.load)(ranked.memory).filter(|memory| filter.matches(memory, self.now))?;
            Some(Hit::of(memory, None, ranked.score, ranked.matching()))
        };
        let results = ranked.into_iter().filter_map(hit).take(input.limit()).collect();
        let mut reply = Recalled { results, keyword_only: true, ..Recalled::default() };
        if input.only_strong {
            reply.keep_strong();
        }
        Ok(budget::fit(reply, &asked, input.max_tokens(), estimate_tokens))
    }

    /// Returns what is anchored to one of the files, then what bears on the task, then the rules for those folders.
    fn for_task(&self, input: &Brief) -> Vec<usize> {
        let task = input.task.as_deref().unwrap_or_default();
        let paths = Paths::new(&input.paths);
        let ranked = match input.occasion {
            Some(Occasion::File) => return self.for_file(task, &paths),
            Some(Occasion::Start | Occasion::Prompt) => self.strong_matches(task),
            None => briefing::bearing_on_task(self.rank(&Terms::of(task), MAX_FOR_TASK)),
        };
        let ranked = ranked.into_iter().map(|found| found.memory).collect();
        if input.paths.is_empty() {
            return ranked;
        }
        let anchored =
            |wanted: Cover| self.most_important(|memory| memory.cover(&paths) == Some(wanted));
        [anchored(Cover::Exact), ranked, anchored(Cover::Loose)].concat()
    }

    fn for_file(&self, task: &str, paths: &Paths) -> Vec<usize> {
        let ranked = self.rank(&Terms::of(task), self.indexed.len());
        let anchored = self
            .most_important(|memory| memory.cover(paths).is_some())
            .into_iter()
            .filter_map(|place| Some((self.indexed[place].cover(paths)?, place)));
        let warns = |&place: &usize| !self.indexed[place].warning_starts.is_empty();
        briefing::for_file(anchored.collect(), &ranked, warns)
    }

    /// Returns those of the first request in the prompt that has any.
    fn strong_matches(&self, prompt: &str) -> Vec<Ranked<usize>> {
        for request in briefing::requests_in(prompt) {
            let matches = briefing::strong_matches(self.rank(&Terms::of(request), MAX_FOR_TASK));
            if !matches.is_empty() {
                return matches;
            }
        }
        Vec::new()
    }

    /// Returns the places of the wanted memories, the most important first.
    fn most_important(&self, is_wanted: impl Fn(&&Indexed) -> bool) -> Vec<usize> {
        let places = self.indexed.iter().positions(is_wanted);
        places.sorted_by_key(|&place| Reverse(self.indexed[place].importance)).collect()
    }

    pub fn offer(&self, input: &Brief) -> Offer {
        let mut sections = Vec::new();
        if matches!(input.occasion, None | Some(Occasion::Start)) {
            sections.push((Section::Pinned, self.most_important(|memory| memory.pinned)));
        }
        if input.task.is_some() || !input.paths.is_empty() {
            sections.push((Section::Task, self.for_task(input)));
        } else if input.occasion.is_none() {
            sections.push((Section::Important, self.most_important(|_| true)));
        }
        let mut offer = Offer { is_unasked: input.occasion.is_some(), ..Offer::default() };
        let mut seen = input.except.clone();
        for (section, places) in sections {
            offer.more += places.len().saturating_sub(MAX_OFFERED);
            for memory in places.into_iter().take(MAX_OFFERED).filter_map(self.load) {
                if memory.state.is_live_at(self.now) && !seen.contains(&memory.id) {
                    seen.push(memory.id.clone());
                    offer.candidates.push((section, memory));
                }
            }
        }
        offer
    }
}

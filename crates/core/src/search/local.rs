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
const MAX_FOR_TASK: usize = 20;

/// What search needs of one memory. It is small, so that thousands can be kept on disk and read at once.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Indexed {
    /// Each term as often as it occurs, with spaces between.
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
        let repeated =
            terms.0.iter().flat_map(|(term, held)| std::iter::repeat_n(term, held.count.into()));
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

/// A client has no tokenizer, so it counts on the safe side.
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
        let mut all_terms = 0;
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
            all_terms += length;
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
            average_length: all_terms as f32 / self.indexed.len().max(1) as f32,
        };
        let terms = asked.0.iter().map(|(text, occurrence)| QueryTerm {
            text: text.clone(),
            identifier: occurrence.identifier,
            frequency: postings[text.as_str()].len() as i64,
        });
        let keywords = Keywords::new(corpus, terms.collect());
        let postings =
            Postings::from_iter(postings.into_iter().map(|(term, held)| (term.into(), held)));
        ranking::rank(&keywords, &candidates, &postings, 0.0, &HashMap::new(), most)
    }

    pub fn recall(&self, input: &Recall, project_scope: ProjectScope) -> Result<Recalled> {
        if input.as_of.is_some() {
            return Err(Error::invalid("Only the server has history, so `as_of` needs it."));
        }
        let filter = input.filter(project_scope, self.now);
        let asked = Terms::of(&input.query);
        let paths = Paths::new(&input.paths);
        let mut ranked = self.rank(&asked, self.indexed.len());
        ranked
            .retain(|it| input.paths.is_empty() || self.indexed[it.memory].cover(&paths).is_some());
        let hit = |ranked: Ranked<usize>| {
            let memory = (self.load)(ranked.memory).filter(|it| filter.matches(it, self.now))?;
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
        let terms = Terms::of(input.task.as_deref().unwrap_or_default());
        let ranked = match input.occasion {
            Some(Occasion::File) => self.rank(&terms, self.indexed.len()),
            Some(_) => {
                let requests = briefing::requests_in(input.task.as_deref().unwrap_or_default());
                let matches = requests.iter().map(|request| {
                    briefing::strong_matches(self.rank(&Terms::of(request), MAX_FOR_TASK))
                });
                matches.into_iter().find(|matches| !matches.is_empty()).unwrap_or_default()
            }
            None => briefing::bearing_on_task(self.rank(&terms, MAX_FOR_TASK)),
        };
        let paths = Paths::new(&input.paths);
        if input.occasion == Some(Occasion::File) {
            let anchored = self.most_important(|memory| memory.cover(&paths).is_some());
            let anchored = anchored
                .into_iter()
                .filter_map(|place| Some((self.indexed[place].cover(&paths)?, place)));
            return briefing::for_file(anchored.collect(), &ranked, |&place| {
                !self.indexed[place].warning_starts.is_empty()
            });
        }
        let anchored = |wanted: Cover| {
            let is_wanted = |memory: &&Indexed| memory.cover(&paths) == Some(wanted);
            if input.paths.is_empty() { Vec::new() } else { self.most_important(is_wanted) }
        };
        let ranked = ranked.into_iter().map(|it| it.memory).collect();
        [anchored(Cover::Exact), ranked, anchored(Cover::Loose)].concat()
    }

    fn most_important(&self, is_wanted: impl Fn(&&Indexed) -> bool) -> Vec<usize> {
        let places = self.indexed.iter().positions(is_wanted);
        places.sorted_by_key(|&place| Reverse(self.indexed[place].importance)).collect()
    }

    pub fn offer(&self, input: &Brief) -> Offer {
        let mut places = Vec::new();
        if matches!(input.occasion, None | Some(Occasion::Start)) {
            places.push((Section::Pinned, self.most_important(|memory| memory.pinned)));
        }
        if input.task.is_some() || !input.paths.is_empty() {
            places.push((Section::Task, self.for_task(input)));
        } else if input.occasion.is_none() {
            places.push((Section::Important, self.most_important(|_| true)));
        }
        let mut offer = Offer { is_unasked: input.occasion.is_some(), ..Offer::default() };
        let mut seen = input.except.clone();
        for (section, places) in places {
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

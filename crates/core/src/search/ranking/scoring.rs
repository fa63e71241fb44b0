//! Scores passages by cosine and BM25, and fuses the two.

use std::{
    collections::{HashMap, HashSet},
    hash::Hash,
};

use crate::{
    graph::reach::Reach,
    id::MemoryId,
    search::recall::{Explanation, Match, rounded},
};

/// BM25: how fast repeats stop counting, and how much length matters.
pub const K1: f32 = 1.2;
pub const B: f32 = 0.75;

const IDENTIFIER_WEIGHT: f32 = 0.15;
const GRAPH_WEIGHT: f32 = 0.3;
/// An identifier held by more passages than this is a topic, not a name.
const RARE_IDENTIFIER: i64 = 10;
/// A long query, such as a stack trace, is matched by its rarest terms.
const MAX_TERMS: usize = 64;

/// A hit needs this cosine, or this share of the query's keywords, or enough of both.
const CLOSE_COSINE: f32 = 0.28;
const WORTHY_COVERAGE: f32 = 0.45;

/// A hit of this [`Ranked::strength`] is more likely than not to answer the query.
pub const STRONG: f32 = 0.62;
/// This many confirmed memories are ranked even if more than a page of drafts match better.
const CONFIRMED_KEPT: usize = 3;

/// One org's passages, as BM25 needs them.
#[derive(Clone, Copy, Debug)]
pub struct Corpus {
    pub passages: i64,
    pub average_length: f32,
}

#[derive(Clone, Debug)]
pub struct QueryTerm {
    pub text: String,
    pub identifier: bool,
    /// How many passages hold it.
    pub frequency: i64,
}

#[derive(Clone, Debug)]
pub struct Keywords {
    pub corpus: Corpus,
    /// Those that some passage holds, rarest first.
    pub terms: Vec<QueryTerm>,
    /// Of every term, so that matching one word of five is seen to be weak.
    total_weight: f32,
}

impl Corpus {
    /// BM25's inverse document frequency: the fewer passages hold a term, the more it weighs.
    pub fn weight(&self, term: &QueryTerm) -> f32 {
        self.weight_at(term.frequency)
    }

    fn weight_at(&self, frequency: i64) -> f32 {
        let holding = frequency.max(1) as f32;
        let others = (self.passages as f32 - holding).max(0.0);
        (1.0 + (others + 0.5) / (holding + 0.5)).ln()
    }
}

impl Keywords {
    pub fn new(corpus: Corpus, mut terms: Vec<QueryTerm>) -> Self {
        let total_weight = terms.iter().map(|term| corpus.weight(term)).sum();
        terms.retain(|term| term.frequency > 0);
        terms.sort_by_key(|term| term.frequency);
        terms.truncate(MAX_TERMS);
        Self { corpus, terms, total_weight }
    }
}

#[derive(Clone, Debug)]
pub struct Candidate<Id = MemoryId> {
    pub passage: i64,
    /// What the passage is part of. A commit has one passage, and goes by that one's id.
    pub memory: Id,
    pub length: i16,
    /// On the standard scale.
    pub cosine: Option<f32>,
    pub is_confirmed: bool,
}

/// For each term, the passages that hold it and how often.
pub type Postings = HashMap<String, Vec<(i64, i16)>>;

#[derive(Clone, Debug)]
pub struct Ranked<Id = MemoryId> {
    pub memory: Id,
    pub passage: i64,
    pub score: f32,
    /// The share of the query's keywords that it holds, by their weight.
    pub coverage: f32,
    /// How well it matches, on a scale that depends on neither the model nor the other hits.
    pub strength: f32,
    pub parts: Explanation,
}

impl<Id> Ranked<Id> {
    pub fn matching(&self) -> Match {
        if self.strength >= STRONG { Match::Strong } else { Match::Weak }
    }
}

/// `unique_weight` is the weight of a term that only one passage holds.
fn strength(cosine: Option<f32>, found: &Overlap, coverage: f32, unique_weight: f32) -> f32 {
    const KEYWORD_WEIGHT: f32 = 0.4;
    const MAX_KEYWORDS: f32 = 1.2;
    /// What a passage with no embedding is taken to have.
    const USUAL_COSINE: f32 = 0.3;
    /// A passage is damped once its BM25 falls this far below its terms' weight.
    const DAMPING_SLACK: f32 = 1.3;
    // A few words of a long query count for little, and so does the whole of a query of common words.
    let keywords = (coverage * found.weight / unique_weight).sqrt();
    // A very long passage holds many words by chance, which BM25 allows for.
    let damping = (DAMPING_SLACK * found.bm25 / found.weight.max(f32::EPSILON)).min(1.0);
    cosine.unwrap_or(USUAL_COSINE) + KEYWORD_WEIGHT * (damping * keywords).min(MAX_KEYWORDS)
}

/// What one passage shares with the query.
#[derive(Default)]
struct Overlap<'a> {
    bm25: f32,
    /// The sum of the weights of `terms`.
    weight: f32,
    rare_identifiers: usize,
    terms: Vec<&'a str>,
}

fn is_rare_identifier(term: &QueryTerm) -> bool {
    term.identifier && term.frequency <= RARE_IDENTIFIER
}

/// Returns one for each candidate, in order.
fn overlaps<'a, Id>(
    keywords: &'a Keywords,
    candidates: &[Candidate<Id>],
    postings: &Postings,
) -> Vec<Overlap<'a>> {
    let places: HashMap<i64, usize> = candidates
        .iter()
        .enumerate()
        .map(|(place, candidate)| (candidate.passage, place))
        .collect();
    let mut overlaps: Vec<Overlap> = candidates.iter().map(|_| Overlap::default()).collect();
    for term in &keywords.terms {
        let weight = keywords.corpus.weight(term);
        for (passage, count) in postings.get(&term.text).into_iter().flatten() {
            let Some(&place) = places.get(passage) else { continue };
            let count = f32::from(*count);
            let length =
                f32::from(candidates[place].length) / keywords.corpus.average_length.max(1.0);
            let damping = K1 * (1.0 - B + B * length);
            let found = &mut overlaps[place];
            found.bm25 += weight * count * (K1 + 1.0) / (count + damping);
            found.weight += weight;
            found.rare_identifiers += usize::from(is_rare_identifier(term));
            found.terms.push(&term.text);
        }
    }
    overlaps
}

/// The `most` best memories, each by its best passage, and then those that the query asks the graph for
/// and the best that are confirmed. Irrelevant ones are left out.
pub fn rank<Id: Clone + Eq + Hash>(
    keywords: &Keywords,
    candidates: &[Candidate<Id>],
    postings: &Postings,
    semantic_weight: f32,
    reached: &HashMap<Id, Reach>,
    most: usize,
) -> Vec<Ranked<Id>> {
    let overlaps = overlaps(keywords, candidates, postings);
    let best_cosine =
        candidates.iter().filter_map(|candidate| candidate.cosine).fold(f32::EPSILON, f32::max);
    let best_bm25 = overlaps.iter().map(|found| found.bm25).fold(f32::EPSILON, f32::max);
    // When even the best passage holds little of the query, its words count for less.
    let full_bm25 = best_bm25.max((best_bm25 * keywords.total_weight).sqrt());
    let identifiers = keywords.terms.iter().filter(|term| is_rare_identifier(term)).count().max(1);

    let mut scored = Vec::new();
    for (candidate, found) in candidates.iter().zip(&overlaps) {
        let coverage = found.weight / keywords.total_weight.max(f32::EPSILON);
        let reach = reached.get(&candidate.memory).map(|reach| reach.closeness);
        if !is_relevant(candidate.cosine, coverage)
            && found.rare_identifiers == 0
            && reach.is_none()
        {
            continue;
        }
        let keyword = found.bm25 / full_bm25;
        // A passage that waits for its embedding is judged by its words alone.
        let semantic = candidate.cosine.map_or(keyword, |cosine| cosine.max(0.0) / best_cosine);
        let parts = ScoreParts {
            semantic: semantic_weight * semantic,
            keyword: (1.0 - semantic_weight) * keyword,
            identifier: IDENTIFIER_WEIGHT * found.rare_identifiers as f32 / identifiers as f32,
            graph: GRAPH_WEIGHT * reach.unwrap_or(0.0),
        };
        let score = parts.semantic + parts.keyword + parts.identifier + parts.graph;
        scored.push(Scored { score, parts, coverage, candidate, found });
    }
    // Of equals, the newer passage comes first.
    scored.sort_by(|a, b| {
        b.score.total_cmp(&a.score).then(b.candidate.passage.cmp(&a.candidate.passage))
    });
    best_memories(&scored, keywords.corpus, reached, most)
}

/// Makes [`rank`]'s choice from passages that are sorted best first. It has at most twice `most`.
fn best_memories<Id: Clone + Eq + Hash>(
    scored: &[Scored<Id>],
    corpus: Corpus,
    reached: &HashMap<Id, Reach>,
    most: usize,
) -> Vec<Ranked<Id>> {
    let mut ranked = Vec::new();
    let mut seen = HashSet::new();
    let mut confirmed = 0;
    for passage in scored {
        let candidate = passage.candidate;
        if ranked.len() == 2 * most {
            break;
        }
        if !seen.insert(&candidate.memory) {
            continue;
        }
        confirmed += usize::from(candidate.is_confirmed);
        let is_kept_as_confirmed = candidate.is_confirmed && confirmed <= CONFIRMED_KEPT;
        let is_asked = reached.get(&candidate.memory).is_some_and(|reach| reach.asked);
        if seen.len() <= most || is_kept_as_confirmed || is_asked {
            ranked.push(passage.ranked(corpus));
        }
    }
    ranked
}

/// What a passage's score is the sum of.
#[derive(Clone, Copy)]
struct ScoreParts {
    semantic: f32,
    keyword: f32,
    identifier: f32,
    graph: f32,
}

struct Scored<'a, Id> {
    score: f32,
    parts: ScoreParts,
    coverage: f32,
    candidate: &'a Candidate<Id>,
    found: &'a Overlap<'a>,
}

impl<Id: Clone> Scored<'_, Id> {
    fn ranked(&self, corpus: Corpus) -> Ranked<Id> {
        let Self { score, parts, coverage, candidate, found } = *self;
        Ranked {
            memory: candidate.memory.clone(),
            passage: candidate.passage,
            score,
            coverage,
            strength: strength(candidate.cosine, found, coverage, corpus.weight_at(1)),
            parts: Explanation {
                semantic: rounded(parts.semantic),
                keyword: rounded(parts.keyword),
                identifier: rounded(parts.identifier),
                graph: rounded(parts.graph),
                time: 0.0,
                nudge: 0.0,
                rerank: 0.0,
                cosine: candidate.cosine.map(rounded),
                bm25: rounded(found.bm25),
                matched_terms: found.terms.iter().map(|&term| term.to_owned()).collect(),
            },
        }
    }
}

fn is_relevant(cosine: Option<f32>, coverage: f32) -> bool {
    match cosine {
        None => coverage > 0.0,
        Some(cosine) => {
            // Each is a share of what would be enough by itself, and they add up as a right triangle's sides do.
            let both = (cosine / CLOSE_COSINE).max(0.0).hypot(coverage / WORTHY_COVERAGE);
            both >= 1.0
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn term(text: &str, frequency: i64, identifier: bool) -> QueryTerm {
        QueryTerm { text: text.into(), identifier, frequency }
    }

    /// Ranks passages 0, 1, … with the given cosines and terms.
    fn order(terms: Vec<QueryTerm>, passages: &[(Option<f32>, &[&str])]) -> Vec<i64> {
        let keywords = Keywords::new(Corpus { passages: 1000, average_length: 10.0 }, terms);
        let mut postings = Postings::new();
        let mut candidates = Vec::new();
        for (passage, &(cosine, held)) in (0..).zip(passages) {
            candidates.push(Candidate {
                passage,
                memory: MemoryId::random(),
                length: 10,
                cosine,
                is_confirmed: false,
            });
            for &term in held {
                postings.entry(term.into()).or_default().push((passage, 1));
            }
        }
        let ranked = rank(&keywords, &candidates, &postings, 0.6, &HashMap::new(), 10);
        ranked.iter().map(|hit| hit.passage).collect()
    }

    #[test]
    fn a_rare_identifier_beats_a_closer_vector() {
        let terms = vec![term("adr-086", 1, true), term("adr", 30, false)];
        assert_eq!(
            order(terms, &[(Some(0.6), &["adr"]), (Some(0.2), &["adr", "adr-086"])]),
            [1, 0]
        );
    }

    #[test]
    fn one_stray_word_and_a_far_vector_are_no_hit() {
        let terms =
            vec![term("recip", 3, false), term("banana", 0, false), term("bread", 0, false)];
        assert!(order(terms, &[(Some(0.1), &["recip"]), (Some(0.2), &[])]).is_empty());
    }

    #[test]
    fn a_passage_without_an_embedding_can_still_come_first() {
        let terms = vec![term("cach", 2, false), term("warm", 1, false)];
        assert_eq!(order(terms, &[(Some(0.5), &["cach"]), (None, &["cach", "warm"])]), [1, 0]);
    }
}

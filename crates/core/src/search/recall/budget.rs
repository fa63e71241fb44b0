//! Fits a recall's whole reply, metadata included, into a number of tokens.

use std::ops::Range;

use super::{Cut, Recalled};
use crate::text::{shorten, terms::Terms};

/// Room for a reply with no results.
pub const SMALLEST: u32 = 30;

/// A shorter stub would mislead more than it tells.
const MIN_CHARS: usize = 40;
/// What is left of the best result's `paths` in a reply that is too long.
const MAX_PATHS: usize = 3;
const PATH_CHARS: usize = 200;

/// Keeps the best results that fit whole. Only a first result that is too long is shortened.
pub fn fit(
    mut reply: Recalled,
    query: &Terms,
    max_tokens: usize,
    count_tokens: impl Fn(&str) -> usize,
) -> Recalled {
    let fits = |reply: &Recalled| {
        let json = serde_json::to_string(reply).expect("a reply is plain data");
        // No token is shorter than a byte, so most replies need no counting.
        json.len() <= max_tokens || count_tokens(&json) <= max_tokens
    };
    // Commits are only evidence, so they make room first.
    while !reply.commits.is_empty() && !fits(&reply) {
        reply.commits.pop();
    }
    if fits(&reply) {
        return reply;
    }
    // However many anchors the best result has, they must not crowd out its text.
    if let Some(best) = reply.results.first_mut() {
        best.paths =
            best.paths.iter().take(MAX_PATHS).map(|path| shorten(path, PATH_CHARS)).collect();
    }
    if fits(&reply) {
        return reply;
    }
    let Some(best) = reply.results.first() else { return first_results(&reply, 0) };
    let matching = best_sentence(&best.content, query);
    let best_length = best.content.chars().count();
    largest(1..reply.results.len(), |kept| first_results(&reply, kept), fits)
        .or_else(|| largest(MIN_CHARS..best_length, |chars| stub(&reply, &matching, chars), fits))
        .unwrap_or_else(|| first_results(&reply, 0))
}

/// Returns the reply with only its first `kept` results.
fn first_results(reply: &Recalled, kept: usize) -> Recalled {
    Recalled {
        note: if kept > 0 { reply.note.clone() } else { None },
        commits: Vec::new(),
        results: reply.results[..kept].to_vec(),
        cut: Some(Cut { results: reply.results.len() - kept, shortened: false }),
        keyword_only: reply.keyword_only,
        not_reranked: reply.not_reranked,
    }
}

/// Returns the reply with only its best result, shortened to `chars`. The text starts at the `matching`
/// sentence if that would otherwise be cut off.
fn stub(reply: &Recalled, matching: &Range<usize>, chars: usize) -> Recalled {
    let mut stub = first_results(reply, 1);
    let best = &mut stub.results[0];
    let reaches_match = best.content[..matching.end].chars().count() < chars;
    best.content = if reaches_match || matching.start == 0 {
        shorten(&best.content, chars)
    } else {
        shorten(&format!("…{}", best.content[matching.start..].trim_start()), chars)
    };
    best.excerpt = true;
    stub.cut = Some(Cut { results: reply.results.len() - 1, shortened: true });
    stub
}

/// Where the first of the sentences that hold the most of the query's terms is.
fn best_sentence(content: &str, query: &Terms) -> Range<usize> {
    let mut best = 0..0;
    let mut most = 0;
    let mut start = 0;
    for sentence in content.split_inclusive('\n').flat_map(|line| line.split_inclusive(". ")) {
        let held = Terms::of(sentence).0.keys().filter(|term| query.0.contains_key(*term)).count();
        if held > most {
            best = start..start + sentence.len();
            most = held;
        }
        start += sentence.len();
    }
    best
}

/// Bisects for the largest size whose reply fits. Whatever it returns was itself checked.
fn largest(
    mut sizes: Range<usize>,
    build: impl Fn(usize) -> Recalled,
    fits: impl Fn(&Recalled) -> bool,
) -> Option<Recalled> {
    let mut best = None;
    while !sizes.is_empty() {
        let size = sizes.start.midpoint(sizes.end);
        let reply = build(size);
        if fits(&reply) {
            best = Some(reply);
            sizes.start = size + 1;
        } else {
            sizes.end = size;
        }
    }
    best
}

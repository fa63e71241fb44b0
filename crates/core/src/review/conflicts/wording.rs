//! Tells whether one text only repeats another.

use std::collections::HashSet;

use super::statements::{Word, is_short, read};

/// A text that has less than this share of another's words says something else.
const MIN_SHARE: f32 = 0.7;

/// A text, read once so that it can be compared with many.
pub struct Wording<'a> {
    text: &'a str,
    words: Vec<Word>,
    negations: usize,
}

impl<'a> Wording<'a> {
    pub fn of(text: &'a str) -> Self {
        let statements = read(text);
        let negations = statements.iter().map(|statement| statement.negations).sum();
        let words = statements.into_iter().flat_map(|statement| statement.words);
        Self {
            text,
            words: words.filter(|word| !word.is_minor || word.key == "on").collect(),
            negations,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.words.is_empty()
    }

    /// Whether it says nothing that `earlier` does not: its words are there in the same order, with the
    /// same negations, and `earlier` adds no amount or name that would narrow it.
    pub fn is_covered_by(&self, earlier: &Wording) -> bool {
        if self.text.trim() == earlier.text.trim() {
            return true;
        }
        let mut unmatched = self.words.iter().peekable();
        for word in &earlier.words {
            if unmatched.peek().is_some_and(|own| own.key == word.key) {
                unmatched.next();
            } else if word.is_name || word.amount.is_some() {
                return false;
            }
        }
        unmatched.peek().is_none()
            && self.negations == earlier.negations
            && !self.is_empty()
            && self.words.len() as f32 >= MIN_SHARE * earlier.words.len() as f32
            && is_short(self.text)
    }

    /// Whether either of the two covers the other.
    pub fn repeats(&self, other: &Wording) -> bool {
        self.is_covered_by(other) || other.is_covered_by(self)
    }

    /// Whether it is mostly made of `other`'s words, in any order, and brings no amount or negation of its own.
    pub fn restates(&self, other: &Wording) -> bool {
        let theirs = HashSet::<&String>::from_iter(other.words.iter().map(|word| &word.key));
        let new_words =
            Vec::from_iter(self.words.iter().filter(|word| !theirs.contains(&word.key)));
        self.negations == other.negations
            && new_words.iter().all(|word| word.amount.is_none())
            && new_words.len() as f32 <= (1.0 - MIN_SHARE) * self.words.len() as f32
    }
}

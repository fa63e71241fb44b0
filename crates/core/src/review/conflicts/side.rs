//! One sentence of a comparison.

use std::collections::HashSet;

use super::{
    amounts::Amount,
    reading::{Sentence, Token},
};

/// A sentence, seen against the whole of the other text.
pub(super) struct Side<'a> {
    pub sentence: &'a Sentence,
    other_text: &'a [Sentence],
}

impl<'a> Side<'a> {
    pub fn new(sentence: &'a Sentence, other_text: &'a [Sentence]) -> Self {
        Self { sentence, other_text }
    }

    pub fn is_own(&self, token: &Token) -> bool {
        !self.other_text.iter().flat_map(|it| &it.tokens).any(|it| it.matches(token))
    }

    /// The tokens that the other text lacks.
    pub fn own(&self) -> impl Iterator<Item = &'a Token> {
        self.sentence.tokens.iter().filter(|token| self.is_own(token))
    }

    pub fn clause(&self, clause: usize) -> impl Iterator<Item = &'a Token> + Clone {
        self.sentence.tokens.iter().filter(move |token| token.clause == clause)
    }

    /// The share and count of its topical words, apart from those at issue, that the other text has.
    pub fn shared(&self, at_issue: &[&Token]) -> (f32, usize) {
        let others: Vec<&Token> = self.other_text.iter().flat_map(|it| &it.tokens).collect();
        covered(
            self.sentence.tokens.iter().filter(|it| !at_issue.iter().any(|name| name.matches(it))),
            &others,
        )
    }

    pub fn says_no(&self, clause: usize) -> bool {
        let is_no =
            |token: &&Token| token.sense.pole.is_some_and(|pole| pole.is_no && pole.negates);
        let negations = self.sentence.negated_clauses.iter().filter(|&&it| it == clause);
        (self.clause(clause).filter(is_no).count() + negations.count()) % 2 == 1
    }

    pub fn own_amounts(&self) -> Vec<Figure<'a>> {
        let tokens = &self.sentence.tokens;
        let figure = |(at, token): (usize, &'a Token)| {
            let before = at.checked_sub(1).map(|at| &tokens[at]);
            let label = before.filter(|it| it.is_name && token.adjacent);
            let counts = tokens.get(at + 1).filter(|it| it.adjacent && label.is_none());
            let thing = label.or(counts).or(before).or(tokens.get(at + 1));
            Some(Figure {
                token,
                amount: token.amount.as_ref().filter(|_| self.is_own(token))?,
                counts,
                is_of_a_shared_thing: thing.is_some_and(|it| !self.is_own(it)),
                is_listed: token.one_of_many && token.adjacent && counts.is_none(),
            })
        };
        tokens.iter().enumerate().filter_map(figure).collect()
    }
}

/// An amount in its sentence.
pub(super) struct Figure<'a> {
    pub token: &'a Token,
    pub amount: &'a Amount,
    /// "Threads", in "4 threads".
    pub counts: Option<&'a Token>,
    /// The other text also has the word that it counts or labels.
    pub is_of_a_shared_thing: bool,
    /// "Allows port 80" lists a value, where "allows 100 requests" sets a limit.
    pub is_listed: bool,
}

/// The share of the topical `tokens` that are among `others`, and their count.
pub(super) fn covered<'a>(
    tokens: impl Iterator<Item = &'a Token>,
    others: &[&Token],
) -> (f32, usize) {
    let keys: HashSet<&str> =
        tokens.filter(|it| it.is_topical()).map(|it| it.key.as_str()).collect();
    let shared = keys.iter().filter(|&&key| others.iter().any(|it| it.key == key)).count();
    (shared as f32 / keys.len().max(1) as f32, shared)
}

//! Tells whether two close texts disagree, by rules and with no language model.
//!
//! Two sentences conflict when they share their topic and differ in one way: an amount, a name, or
//! yes against no. A second difference, as between two services on two ports, means another subject.

mod amounts;
#[cfg(test)]
mod case_tests;
mod pair;
mod reading;
mod side;
mod vocabulary;

use itertools::Itertools;

use self::{
    pair::Pair,
    reading::{Sentence, read},
    side::Side,
};
use crate::{memories::State, text::terms::Terms};

/// Memories further apart than this cosine are not compared.
pub const CLOSE_ENOUGH: f32 = 0.55;
/// From this cosine up, two texts need fewer words in common to be about one thing.
const SAME_TOPIC: f32 = 0.65;
/// Two paragraphs have so many pairs of sentences that one may seem to clash by chance, so they must be closer.
const PARAGRAPH_BYTES: usize = 200;
const SAME_PARAGRAPH: f32 = 0.8;

/// Describes how two memories disagree, or returns `None`. Documents and code hold too many claims
/// to compare.
pub fn between(a: &State, b: &State, cosine: f32) -> Option<String> {
    let is_claim = |state: &State| state.kind.states_a_claim();
    let titles_differ =
        a.title.as_ref().zip(b.title.as_ref()).is_some_and(|(a, b)| names_another_thing(a, b));
    if !is_claim(a) || !is_claim(b) || titles_differ {
        return None;
    }
    let a = prose(&a.content);
    let b = prose(&b.content);
    let floor = if a.len().min(b.len()) > PARAGRAPH_BYTES { SAME_PARAGRAPH } else { CLOSE_ENOUGH };
    (cosine >= floor).then(|| difference(&a, &b, cosine))?
}

/// The text outside code fences.
fn prose(text: &str) -> String {
    text.split("```").step_by(2).join("\n\n")
}

fn names_another_thing(a: &str, b: &str) -> bool {
    let a = read(a);
    let b = read(b);
    a.first().zip(b.first()).is_some_and(|(x, y)| {
        let pair = Pair([Side::new(x, &b), Side::new(y, &a)]);
        pair.has_other_scope() || pair.swaps().iter().any(|swap| !swap.iter().all(|it| it.is_name))
    })
}

pub fn difference(a: &str, b: &str, cosine: f32) -> Option<String> {
    let a = read(a);
    let b = read(b);
    // A sentence that both texts hold is agreed on, whatever else they say.
    let agreed =
        |sentence: &Sentence, other: &[Sentence]| other.iter().any(|it| it.says_the_same(sentence));
    let mut pairs = (a.iter().filter(|x| !agreed(x, &b)))
        .flat_map(|x| b.iter().filter(|y| !agreed(y, &a)).map(move |y| (x, y)));
    pairs.find_map(|(x, y)| {
        Pair([Side::new(x, &b), Side::new(y, &a)]).difference(cosine >= SAME_TOPIC)
    })
}

/// A text, read once so that it can be compared with many.
pub struct Wording<'a> {
    text: &'a str,
    terms: Terms,
}

impl<'a> Wording<'a> {
    pub fn of(text: &'a str) -> Self {
        Self { text, terms: Terms::of(text) }
    }

    /// The share of its terms that `other` holds too.
    pub fn share_in(&self, other: &Wording) -> f32 {
        let shared = self.terms.0.keys().filter(|term| other.terms.0.contains_key(*term)).count();
        shared as f32 / self.terms.0.len().max(1) as f32
    }

    pub fn contradicts(&self, other: &Wording) -> bool {
        difference(self.text, other.text, 1.0).is_some()
    }

    /// Whether it says nothing that `earlier` does not: no further word that matters, and the same order.
    pub fn is_covered_by(&self, earlier: &Wording) -> bool {
        let terms = |text: &str| {
            let words = text.split(|c: char| !c.is_alphanumeric()).filter(|word| {
                !["always", "please", "must", "should"].contains(&word.to_lowercase().as_str())
            });
            Vec::from_iter(words.flat_map(|word| Terms::of(word).0.into_keys()))
        };
        self.repeats(earlier) && {
            let mut theirs = terms(earlier.text).into_iter();
            terms(self.text).into_iter().all(|term| theirs.any(|it| it == term))
        }
    }

    /// Whether it adds next to nothing to `earlier`.
    pub fn repeats(&self, earlier: &Wording) -> bool {
        self.text.trim() == earlier.text.trim()
            || self.share_in(earlier) >= 0.7 && are_duplicates(self.text, earlier.text)
    }
}

/// Whether two texts hold the same amounts and names, and differ in no subject and no claim.
pub fn are_duplicates(a: &str, b: &str) -> bool {
    let whole = |text| Sentence {
        tokens: read(text).into_iter().flat_map(|it| it.tokens).collect(),
        ..Sentence::default()
    };
    let x = [whole(a)];
    let y = [whole(b)];
    let pair = Pair([Side::new(&x[0], &y), Side::new(&y[0], &x)]);
    let adds_a_value = |side: &Side| side.own().any(|it| it.is_name || it.amount.is_some());
    let negations = |text| read(text).iter().map(|it| it.negated_clauses.len()).sum::<usize>();
    let rivals = |side: &Side| {
        let rivals = side.sentence.tokens.iter().filter(|it| it.sense.rivalry.is_some());
        Vec::from_iter(rivals.map(|it| it.key.clone()))
    };
    !pair.0.iter().any(adds_a_value)
        && rivals(&pair.0[0]) == rivals(&pair.0[1])
        && negations(a) == negations(b)
        && !pair.has_other_scope()
        && pair.swaps().is_empty()
        && pair.0.iter().any(|side| side.shared(&[]).0 >= 0.75)
        && difference(a, b, 1.0).is_none()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const TEXT: &str = "((the|not|can|owns|every|a|is|on|port|Redis|Kafka|before|after|k|pm|1|2\\.5|10:30|9{25}|%|-x|,|\\.|\\PC{1,3}) ?){0,30}";

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn any_two_texts_compare_and_none_conflicts_with_itself(a in TEXT, b in TEXT) {
            prop_assert!(!are_duplicates(&a, &b) || difference(&a, &b, 1.0).is_none());
            prop_assert_eq!(difference(&a, &a, 1.0), None);
        }

        #[test]
        fn another_amount_conflicts_and_the_same_in_other_units_does_not(minutes in 1..500_u32) {
            let says = |amount: String| format!("The lease lasts {amount}.");
            let stored = says(format!("{minutes} minutes"));
            prop_assert_eq!(difference(&stored, &says(format!("{}s", minutes * 60)), 0.9), None);
            let doubled = says(format!("{} minutes", minutes * 2));
            prop_assert!(difference(&stored, &doubled, 0.9).is_some());
        }
    }
}

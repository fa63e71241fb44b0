//! The rules that compare two sentences.

use similar::{Algorithm, DiffTag, capture_diff_slices};

use super::{
    amounts::Amount,
    reading::Token,
    side::{Figure, Side, covered},
    vocabulary::{COMMON_ACRONYMS, is_among},
};
use crate::text::shorten;

const DENIAL: &str = "One denies what the other says";

/// Whether one token is the verb for the other's noun, as in "orders are stored in" and "the orders
/// database is on".
fn is_verb_for_noun(a: &Token, b: &Token) -> bool {
    let is_noun = |token: &Token| token.adjacent && !token.is_name && !token.sense.verb;
    a.sense.verb && !a.adjacent && is_noun(b) || b.sense.verb && !b.adjacent && is_noun(a)
}

fn quoted([a, b]: [&Token; 2]) -> String {
    format!("“{}” against “{}”", shorten(&a.written, 60), shorten(&b.written, 60))
}

pub(super) struct Pair<'a>(pub [Side<'a>; 2]);

impl<'a> Pair<'a> {
    pub fn difference(&self, close: bool) -> Option<String> {
        if self.has_other_scope() {
            return None;
        }
        let swaps = self.swaps();
        let rivals = self.rivals();
        let opposition = self
            .opposition()
            .or_else(|| self.denial().filter(|_| close && self.shares_topic(&[], false)));
        match (&(if rivals.is_empty() { &swaps } else { &rivals })[..], opposition) {
            ([], Some(opposition)) => self.amounts().is_none().then_some(opposition),
            ([], None) => {
                let amounts = self.amounts().filter(|_| self.shares_topic(&[], close));
                amounts
                    .or_else(|| {
                        self.lone_names().filter(|names| close && self.are_claimed(names, false))
                    })
                    .map(quoted)
            }
            ([names], None)
                if names.iter().all(|it| it.is_name || it.in_compound && it.after_verb) =>
            {
                let only_swap =
                    swaps.iter().all(|swap| swap.iter().any(|it| it.is_name || it.in_compound))
                        && swaps.len() < 2;
                let one_difference = only_swap && (!rivals.is_empty() || self.amounts().is_none());
                (one_difference && self.are_claimed(names, close)).then(|| quoted(*names))
            }
            _ => None,
        }
    }

    /// Whether the names are what is claimed of one topic, and not the topics themselves.
    fn are_claimed(&self, names: &[&Token; 2], close: bool) -> bool {
        names.iter().any(|it| it.after_verb)
            && self.each_is_the_only_one(names)
            && self.shares_topic(names, close)
    }

    /// The one name of its own that each side has, in sentences that are built differently.
    fn lone_names(&self) -> Option<[&'a Token; 2]> {
        let lone = |side: &Side<'a>| {
            let mut names = side.own().filter(|token| {
                (token.is_name || token.may_be_name) && !is_among(COMMON_ACRONYMS, &token.written)
            });
            let first = names.next()?;
            names.all(|it| it.adjacent).then_some(first)
        };
        Some([lone(&self.0[0])?, lone(&self.0[1])?])
    }

    /// Finds a word that one side negates and the other asserts.
    fn denial(&self) -> Option<String> {
        let [a, b] = &self.0;
        let denies = |side: &Side, other: &Side| {
            let is_denied =
                |it: &&Token| it.is_negated || it.sense.pole.is_some_and(|pole| pole.negates);
            side.sentence.tokens.iter().filter(is_denied).filter(|it| side.says_no(it.clause)).any(
                |word| {
                    let is_same = |it: &&Token| {
                        it.matches(word) && (it.sense.pole == word.sense.pole || !it.is_topical())
                    };
                    let mut same = other.sentence.tokens.iter().filter(is_same).peekable();
                    let unshared = side.clause(word.clause).filter(|it| side.is_own(it)).count();
                    (unshared < 2 || 5 * unshared <= 2 * side.clause(word.clause).count())
                        && same.peek().is_some()
                        && same.all(|it| !other.says_no(it.clause))
                },
            )
        };
        (denies(a, b) || denies(b, a)).then(|| DENIAL.into())
    }

    /// Whether each name excludes the other. It does not in "supports A", in "never use A", or
    /// where one abbreviates the other.
    fn each_is_the_only_one(&self, names: &[&Token; 2]) -> bool {
        let asserted = |(side, name): (&Side, &&Token)| {
            // A program can need many things, but seldom two rivals.
            let is_needed =
                side.clause(name.clause).any(|it| it.sense.pole.is_some_and(|pole| pole.negates));
            !side.says_no(name.clause)
                && !name.one_of_many
                && (!is_needed || name.sense.rivalry.is_some())
        };
        let spells_out = |side: &Side, short: &Token| {
            let initials: String =
                side.sentence.tokens.iter().filter_map(|it| it.written.chars().next()).collect();
            short.written.len() > 1 && initials.contains(&short.written)
        };
        self.0.iter().zip(names).all(asserted)
            && !spells_out(&self.0[0], names[1])
            && !spells_out(&self.0[1], names[0])
    }

    /// Whether enough of the shorter side, apart from the words at issue, is in the longer.
    fn shares_topic(&self, at_issue: &[&Token], close: bool) -> bool {
        let enough = if close { 0.33 } else { 0.5 };
        let mut shares = self.0.iter().map(|side| side.shared(at_issue));
        shares.any(|(share, count)| share >= 0.99 || (share >= enough && count >= 2))
    }

    pub fn has_other_scope(&self) -> bool {
        let [a, b] = &self.0;
        a.own().any(|x| x.sense.scope.is_some() && b.own().any(|y| y.sense.scope == x.sense.scope))
    }

    fn rivals(&self) -> Vec<[&'a Token; 2]> {
        let [a, b] = &self.0;
        let rival =
            |x: &'a Token| b.own().find(|y| y.sense.rivalry == x.sense.rivalry).map(|y| [x, y]);
        a.own().filter(|x| x.sense.rivalry.is_some()).filter_map(rival).collect()
    }

    /// Places where each side has a word of its own in the same slot.
    pub fn swaps(&self) -> Vec<[&'a Token; 2]> {
        let [a, b] = &self.0;
        let xs = &a.sentence.tokens;
        let ys = &b.sentence.tokens;
        let own = |side: &Side, tokens: &'a [Token], name: bool| {
            tokens.iter().find(|it| it.is_topical() && it.is_name == name && side.is_own(it))
        };
        let any_own = |side, tokens| own(side, tokens, true).or(own(side, tokens, false));
        let keys = |tokens: &'a [Token]| Vec::from_iter(tokens.iter().map(|it| it.key.as_str()));
        let edits = capture_diff_slices(Algorithm::Myers, &keys(xs), &keys(ys));
        let aligned: usize = edits
            .iter()
            .filter(|it| it.tag() == DiffTag::Equal)
            .map(|it| it.old_range().len())
            .sum();
        let in_other_order =
            xs.iter().filter(|it| it.amount.is_some() || !a.is_own(it)).count() > aligned;
        if !in_other_order && 2 * aligned >= xs.len().max(ys.len()).saturating_sub(1) {
            let swaps = |edit: &similar::DiffOp| {
                let xs = &xs[edit.old_range()];
                let ys = &ys[edit.new_range()];
                let alike = [true, false].map(|name| own(a, xs, name).zip(own(b, ys, name)));
                let mixed = any_own(a, xs)
                    .zip(any_own(b, ys))
                    .filter(|_| alike.iter().all(Option::is_none));
                alike
                    .into_iter()
                    .chain([mixed])
                    .flatten()
                    .filter(|(x, y)| !is_verb_for_noun(x, y))
                    .map(<[_; 2]>::from)
            };
            return edits.iter().flat_map(swaps).collect();
        }
        // Sentences built differently are compared by the words that qualify one noun.
        let qualifiers = |side, tokens: &'a [Token]| -> Vec<&'a [Token]> {
            let qualifies = |it: &&[Token]| {
                it[1].adjacent && it[1].is_topical() && !it[1].sense.verb && !it[0].sense.verb
            };
            tokens
                .windows(2)
                .filter(qualifies)
                .filter(|it| any_own(side, &it[..1]).is_some())
                .collect()
        };
        let others = qualifiers(b, ys);
        let swap =
            |x: &'a [Token]| others.iter().find(|y| y[1].key == x[1].key).map(|y| [&x[0], &y[0]]);
        qualifiers(a, xs).into_iter().filter_map(swap).collect()
    }

    /// An amount of each side's own that measures or counts the same thing.
    fn amounts(&self) -> Option<[&'a Token; 2]> {
        let [a, b] = &self.0;
        let others = b.own_amounts();
        let disagree = |x: &Figure<'a>, y: &Figure<'a>| {
            let same_thing = match (x.amount, x.counts.zip(y.counts)) {
                (Amount::Measure(..), _) => true,
                (_, Some((first, second))) => first.matches(second),
                _ => {
                    (x.is_of_a_shared_thing || y.is_of_a_shared_thing)
                        && !(x.is_listed && y.is_listed)
                }
            };
            (same_thing && x.amount.is_comparable(y.amount)).then_some([x.token, y.token])
        };
        a.own_amounts().iter().find_map(|x| others.iter().find_map(|y| disagree(x, y)))
    }

    /// Finds best-matched clauses that say yes and no to the same thing.
    fn opposition(&self) -> Option<String> {
        let [a, b] = &self.0;
        let clauses = |side: &Side| 0..=side.sentence.tokens.last().map_or(0, |it| it.clause);
        let pairs = clauses(a).flat_map(|i| clauses(b).map(move |j| (i, j)));
        let shared =
            |&(i, j): &(usize, usize)| covered(a.clause(i), &Vec::from_iter(b.clause(j))).1;
        let (i, j) = pairs.rev().max_by_key(shared)?;
        let (xs, ys): (Vec<&Token>, Vec<&Token>) = (a.clause(i).collect(), b.clause(j).collect());

        let opposites = xs.iter().enumerate().find_map(|(at_x, x)| {
            let pole = x.sense.pole.filter(|pole| !pole.negates)?;
            let at_y = ys.iter().position(|y| y.key == x.key)?;
            let differs = !ys.iter().any(|y| y.sense.pole == Some(pole));
            // "A before B" agrees with "B after A".
            let follows =
                |tokens: &[&Token], at: usize| tokens.get(at + 1).map(|it| it.key.clone());
            let turned = ys[..at_y].iter().any(|y| Some(&y.key) == follows(&xs, at_x).as_ref());
            let is_order = ["before", "after"].contains(&x.written.to_lowercase().as_str());
            (differs && !(is_order && turned)).then(|| [*x, ys[at_y]])
        });
        let no_a = a.says_no(i);
        let no_b = b.says_no(j);
        let share_a = covered(xs.iter().copied(), &ys);
        let share_b = covered(ys.iter().copied(), &xs);
        match (no_a != no_b, opposites) {
            (false, Some(opposites)) => {
                (share_a.0.max(share_b.0) >= 0.6).then(|| quoted(opposites))
            }
            (true, None) => {
                // What one denies, the other must assert.
                let ((denied, count), (asserted, _)) =
                    if no_a { (share_a, share_b) } else { (share_b, share_a) };
                let same = denied >= 0.99 || (count >= 2 && (denied >= 0.66 || asserted >= 0.99));
                same.then(|| DENIAL.into())
            }
            _ => None,
        }
    }
}

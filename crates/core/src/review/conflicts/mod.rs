//! Finds the one kind of conflict that a rule is nearly always right about: the same statement with
//! another value, or denied. Whether reworded texts disagree is for the calling agent and a reviewer to say.

#[cfg(test)]
mod case_tests;
mod statements;
mod wording;

use std::sync::LazyLock;

use regex::Regex;

use self::statements::{Dimension, Statement, Word, is_among, read};
pub use self::wording::Wording;
use crate::{
    memories::State,
    text::{paths, pattern, terms::Terms},
};

// These lists hold words by their stems.

/// A statement with one of these names a member of a list, which may have others.
const LISTING: &str = "also includ support see fix exampl test accept contain offer list add expos";
/// A number after one of these says which thing is meant.
const LABELS: &str = "step item note phase stage issu pr ticket rule part section line row tabl option case code \
    node shard task templat number error status level region group";
/// A number or a name after one of these is a value.
const BEFORE_VALUES: &str =
    "be to at on of by after within everi with has have use run keep need requir port version";
const OPPOSITES: [(&str, &str); 8] = [
    ("enabl", "disabl"),
    ("true", "fals"),
    ("on", "off"),
    ("before", "after"),
    ("public", "privat"),
    ("requir", "option"),
    ("allow", "forbidden"),
    ("synchron", "asynchron"),
];

/// A heading such as "Never" or "Don't" makes a ban of what stands under it.
static BAN: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?i)\b(never|not|don['’]?ts?|avoid|forbidden|prohibited|banned|anti-?patterns?|bad|wrong)\b|❌",
    )
});

/// Whether both are blocks of one imported file. Its author wrote them to hold together.
pub fn are_from_one_file(a: &State, b: &State) -> bool {
    fn file(state: &State) -> Option<&str> {
        let (path, lines) = paths::split_lines(state.source_ref.as_deref()?);
        lines.map(|_| path)
    }
    file(a).is_some() && file(a) == file(b) && a.project_id == b.project_id
}

/// Whether each one's title names something that the other lacks, as "Staging" and "Production" do.
fn have_different_subjects(a: &State, b: &State) -> bool {
    let names_more_than = |state: &State, other: &State| {
        let theirs =
            Terms::of(&format!("{} {}", other.title.as_deref().unwrap_or_default(), other.content));
        let title = BAN.replace_all(state.title.as_deref().unwrap_or_default(), "");
        Terms::of(&title).0.keys().any(|term| !theirs.0.contains_key(term))
    };
    names_more_than(a, b) && names_more_than(b, a)
}

/// Whether two memories say the same. The same words under another heading are another memory.
pub fn are_duplicates(a: &State, b: &State) -> bool {
    is_ban(a) == is_ban(b)
        && !have_different_subjects(a, b)
        && Wording::of(&a.content).repeats(&Wording::of(&b.content))
}

fn is_ban(state: &State) -> bool {
    state.title.as_deref().is_some_and(|title| BAN.is_match(title))
}

/// Describes how two memories disagree, or returns `None`.
pub fn between(a: &State, b: &State) -> Option<String> {
    if !a.kind.states_a_claim() || !b.kind.states_a_claim() || are_from_one_file(a, b) {
        return None;
    }
    let claims = |state: &State| {
        let mut statements = read(&state.content);
        // A ban in the title negates each statement that is not negated already. It adds no second
        // negation, because it may only sum the text up, as "Do not cache" above "Never cache" does.
        if is_ban(state) {
            for statement in &mut statements {
                statement.negations = statement.negations.max(1);
            }
        }
        statements
    };
    let difference = clash(&claims(a), &claims(b))?;
    if have_different_subjects(a, b) { None } else { Some(difference) }
}

/// The texts must agree but for one statement. What only one of them goes on to say does not count.
fn clash(a: &[Statement], b: &[Statement]) -> Option<String> {
    let differing =
        a.iter().zip(b).filter(|(a, b)| a.negations != b.negations || !a.has_words_of(b));
    let (a, b) = only_item(differing)?;
    if a.is_lead_in || b.is_lead_in || a.words.len() != b.words.len() || a.words.len() < 2 {
        return None;
    }
    let negations = a.negations + b.negations;
    if a.has_words_of(b) {
        return (negations == 1).then(|| "one denies what the other says".into());
    }
    let differing_places =
        (0..a.words.len()).filter(|&place| a.words[place].key != b.words[place].key);
    let place = only_item(differing_places)?;
    // Two bans, such as of two versions, can both hold.
    let is_clash = negations == 0 && are_rivals(a, place, &b.words[place]);
    is_clash.then(|| format!("“{}” against “{}”", a.words[place].text, b.words[place].text))
}

/// Returns `None` unless there is exactly one item.
fn only_item<T>(mut items: impl Iterator<Item = T>) -> Option<T> {
    let first = items.next()?;
    if items.next().is_none() { Some(first) } else { None }
}

/// Whether the statement cannot be true both with its own word at `place` and with `other` there.
fn are_rivals(statement: &Statement, place: usize, other: &Word) -> bool {
    // At the start it says which thing is meant, as in "Public buckets are scanned".
    if place == 0 || statement.has(LISTING) {
        return false;
    }
    let own = &statement.words[place];
    let before = statement.words[place - 1].key.as_str();
    let after = statement.words.get(place + 1).map_or("", |word| &word.key);
    let is_last = after.is_empty();
    if is_opposite(own, other) || is_opposite(other, own) {
        return before == "be" || is_last || is_among(&own.key, "before after");
    }
    match (own.amount, other.amount) {
        (Some(Dimension::Unitless), Some(Dimension::Unitless)) => {
            let is_in_second_half = 2 * place >= statement.words.len();
            !is_among(before, LABELS) && (is_in_second_half || is_among(before, BEFORE_VALUES))
        }
        (Some(own), Some(other)) => own == other,
        (None, None) => {
            // "Use tabs for indentation" chooses one thing for a purpose.
            let is_a_choice = before == "use" && is_among(after, "for as");
            // "Is …", "owned by …" and "runs on …" have room for only one value.
            let takes_one_value = before == "be"
                || (before == "by" && statement.has("own"))
                || (is_among(before, "on to") && statement.has("run host default set"));
            let are_names =
                [own, other].iter().all(|word| word.is_name && !word.text.contains('/'));
            // A default branch cannot be both "main" and "master", but it can also be "protected".
            let are_defaults = statement.has("default")
                && is_last
                && [own, other].iter().all(|word| !word.text.ends_with("ed"));
            is_a_choice || (takes_one_value && (are_names || are_defaults))
        }
        _ => false,
    }
}

/// Whether the two are listed in `OPPOSITES` in this order, or `a` is `b` after "un" or "non-".
fn is_opposite(a: &Word, b: &Word) -> bool {
    OPPOSITES.contains(&(&a.key, &b.key))
        || ["un", "non-"].iter().any(|prefix| a.text == format!("{prefix}{}", b.text))
}

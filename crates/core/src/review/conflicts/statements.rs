//! Reads a text as plain statements, in a form that small changes of wording leave the same.

use regex::regex;

use crate::text::terms::Terms;

/// Longer texts hold too many claims to compare.
const MAX_WORDS: usize = 300;

/// They change how a statement sounds, and not what it says.
const FILLERS: &str =
    "a an the do does must should shall always please still now currently we our you ever longer";
const NEGATIONS: &str = "not never no cannot avoid";
const NUMBERS: &str = "zero one two three four five six seven eight nine ten eleven twelve";

/// Each unit's names, and its size in seconds or bytes.
const UNITS: [(&str, Dimension, f64); 10] = [
    ("ms millisecond", Dimension::Time, 0.001),
    ("s sec second", Dimension::Time, 1.0),
    ("min minute", Dimension::Time, 60.0),
    ("h hr hour", Dimension::Time, 3_600.0),
    ("d day", Dimension::Time, 86_400.0),
    ("week", Dimension::Time, 604_800.0),
    ("kb kib", Dimension::Size, 1_024.0),
    ("mb mib", Dimension::Size, 1_048_576.0),
    ("gb gib", Dimension::Size, 1_073_741_824.0),
    ("% percent", Dimension::Share, 1.0),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Dimension {
    Time,
    Size,
    Share,
    /// A count, a port or a version.
    Unitless,
}

#[derive(Debug)]
pub(super) struct Word {
    /// As it was written.
    pub text: String,
    /// Equal for words that mean the same, such as "deploys" and "deploying", or "60s" and "1 minute".
    pub key: String,
    /// What it measures, if it is a number.
    pub amount: Option<Dimension>,
    /// It is in backticks, or has a capital where a plain word would not.
    pub is_name: bool,
    /// It is one of the small words that search ignores.
    pub is_minor: bool,
}

#[derive(Debug, Default)]
pub(super) struct Statement {
    pub words: Vec<Word>,
    pub negations: usize,
    /// It ends in a colon, and so governs what follows.
    pub is_lead_in: bool,
}

/// Whether `word` is in `list`, which has a space between its words.
pub(super) fn is_among(word: &str, list: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

/// Returns the dimension and size of the unit with this name, which may be a plural.
fn unit(name: &str) -> Option<(Dimension, f64)> {
    let singular = name.strip_suffix('s').filter(|rest| rest.len() > 1).unwrap_or(name);
    UNITS
        .iter()
        .find(|(names, ..)| is_among(singular, names))
        .map(|&(_, dimension, size)| (dimension, size))
}

struct Amount {
    /// The [`Word::key`] of the number with its unit.
    key: String,
    dimension: Dimension,
    /// The unit was a word of its own, as in "60 seconds".
    took_next_word: bool,
}

/// Reads the lower-case word `lower` as an amount, whose unit may be the `next` word.
fn amount(lower: &str, next: &str) -> Option<Amount> {
    let number_pattern = regex!(r"^[v$~]?([0-9][0-9.,:]*)-?([a-z%]*)$");
    let spelled =
        NUMBERS.split(' ').position(|number| number == lower).map(|number| number.to_string());
    let found = number_pattern.captures(spelled.as_deref().unwrap_or(lower))?;
    let digits = found[1].replace(',', "");
    let suffix = &found[2];
    let unit = unit(if suffix.is_empty() { next } else { suffix });
    let (Ok(number), Some((dimension, size))) = (digits.parse::<f64>(), unit) else {
        let key = digits + suffix;
        return Some(Amount { key, dimension: Dimension::Unitless, took_next_word: false });
    };
    let key = format!("{:.3} {dimension:?}", number * size);
    Some(Amount { key, dimension, took_next_word: suffix.is_empty() })
}

fn without_punctuation(written: &str) -> &str {
    written.trim_matches(|c: char| "`*_\"'“”()[].,;:!?".contains(c))
}

/// Returns what is left of a negation: "is" of "isn't", and nothing of "never". Returns `None` for
/// any other word.
fn strip_negation(lower: &str) -> Option<&str> {
    match lower {
        "can't" | "cannot" => Some("can"),
        "won't" => Some("will"),
        _ if is_among(lower, NEGATIONS) => Some(""),
        _ => lower.strip_suffix("n't"),
    }
}

/// Gives a word that is no amount its stem as its key, and notes whether it is minor.
fn reduce_to_stem(word: &mut Word) {
    if is_among(&word.key, "is are be") {
        word.key = "be".into();
        word.is_minor = true;
    } else if word.key.chars().all(char::is_alphabetic) {
        let mut stems = Terms::of(&word.key).0.into_keys();
        match (stems.next(), stems.next()) {
            (Some(stem), None) => word.key = stem,
            // Search ignores a word that has no stem, but a few of those change what is said.
            (None, _) => word.is_minor = !word.is_name && !is_among(&word.key, "before after or"),
            _ => {}
        }
    }
}

fn statement(sentence: &[&str]) -> Statement {
    let is_lead_in = sentence.last().is_some_and(|last| last.trim_end_matches('*').ends_with(':'));
    let mut statement = Statement { is_lead_in, ..Statement::default() };
    let mut rest = sentence.iter().enumerate().peekable();
    while let Some((place, written)) = rest.next() {
        let is_first = place == 0;
        let text = without_punctuation(written);
        let mut lower = text.to_lowercase().replace('’', "'");
        if let Some(stripped) = strip_negation(&lower) {
            statement.negations += 1;
            lower = stripped.to_owned();
        }
        // Inside a sentence a capital "A" is a name, as in "Service A".
        let is_filler = is_among(&lower, FILLERS) && (is_first || text != "A");
        if is_filler || !lower.contains(char::is_alphanumeric) {
            continue;
        }
        // Any sentence starts with a capital, so that one does not make a name.
        let letters_to_skip = if is_first { 1 } else { 0 };
        let is_name =
            written.contains('`') || text.chars().skip(letters_to_skip).any(char::is_uppercase);
        let mut word =
            Word { text: text.into(), key: lower, amount: None, is_name, is_minor: false };
        let next = rest.peek().map_or("", |(_, next)| without_punctuation(next));
        if let Some(amount) = amount(&word.key, &next.to_lowercase()) {
            word.key = amount.key;
            word.amount = Some(amount.dimension);
            word.is_name = false;
            if amount.took_next_word {
                word.text += &format!(" {next}");
                rest.next();
            }
        } else {
            reduce_to_stem(&mut word);
        }
        statement.words.push(word);
    }
    statement
}

/// Reads the first `MAX_WORDS` words of a text, as one statement for each sentence or list item.
pub(super) fn read(text: &str) -> Vec<Statement> {
    let ends_a_sentence = |word: &&str| word.trim_end_matches('*').ends_with(['.', '!', '?', ':']);
    let mut statements = Vec::new();
    let mut words_left = MAX_WORDS;
    for block in text.split("\n\n").flat_map(|paragraph| paragraph.split("\n- ")) {
        let words = Vec::from_iter(block.split_whitespace().take(words_left));
        words_left -= words.len();
        for sentence in words.split_inclusive(ends_a_sentence) {
            let statement = statement(sentence);
            if !statement.words.is_empty() || statement.negations > 0 {
                statements.push(statement);
            }
        }
    }
    statements
}

/// Whether all of a text is read.
pub(super) fn is_short(text: &str) -> bool {
    text.split_whitespace().nth(MAX_WORDS).is_none()
}

impl Statement {
    /// Whether the two have the same words in the same order, whatever their negations.
    pub fn has_words_of(&self, other: &Self) -> bool {
        self.words.iter().map(|word| &word.key).eq(other.words.iter().map(|word| &word.key))
    }

    /// Whether it has any of `keys`, which have a space between them.
    pub fn has(&self, keys: &str) -> bool {
        self.words.iter().any(|word| is_among(&word.key, keys))
    }
}
